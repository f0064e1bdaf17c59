//! Version 1 of the ABI, as `export!` uses it.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::{ptr, slice};

use crate::{Date, Output, Timestamp, Typed};

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Column {
    length: usize,
    offsets: *const usize,
    values: *const u8,
    size: usize,
}

/// One column for each argument follows it.
#[repr(C)]
pub struct Call {
    rows: usize,
    validity: *mut u8,
    message: *const u8,
    message_size: usize,
    result: Column,
}

thread_local! {
    static CALL: Cell<*mut Call> = const { Cell::new(ptr::null_mut()) };
    /// The last result's offsets and values, whose memory the next call uses again.
    static BUFFERS: Cell<(Vec<usize>, Vec<u8>)> = const { Cell::new((Vec::new(), Vec::new())) };
}

pub fn some_value<T>(_: PhantomData<T>) -> T {
    unreachable!()
}

pub fn parameter_type<T: Typed>(_: PhantomData<T>) -> &'static str {
    T::NAME
}

pub fn result_type<T: Typed>(_: impl FnOnce() -> T) -> &'static str {
    T::NAME
}

/// The description and the vectors are JSON already.
pub fn describe(
    name: &str,
    description: &str,
    parameters: &[(&str, &str)],
    result: &str,
    vectors: &[&str],
) -> *const u8 {
    let parameters: Vec<_> =
        parameters.iter().map(|(name, kind)| format!(r#"{{"name":"{name}","type":"{kind}"}}"#)).collect();
    let (parameters, vectors) = (parameters.join(","), vectors.join(","));
    let mut json = format!(r#"{{"abi":1,"name":"{name}","description":{description},"#);
    json += &format!(r#""parameters":[{parameters}],"result":"{result}","vectors":[{vectors}]}}"#);
    json.push('\0');
    json.leak().as_ptr()
}

pub fn allocate(size: usize) -> *mut u8 {
    ManuallyDrop::new(Vec::<u64>::with_capacity(size.div_ceil(8))).as_mut_ptr().cast()
}

/// Ends the call, and leaves `message` for the host.
pub(crate) fn fail(message: String) -> ! {
    let (call, message) = (CALL.get(), message.leak());
    if !call.is_null() {
        // SAFETY: it is the call in progress, and nothing holds a reference to it.
        unsafe {
            (*call).message = message.as_ptr();
            (*call).message_size = message.len();
        }
    }
    core::arch::wasm32::unreachable()
}

/// A type that a transform may take.
pub trait Input<'a>: Typed {
    /// # Safety
    ///
    /// The column has this type and a value at `index`, and stays unchanged for `'a`.
    unsafe fn read(column: Column, index: usize) -> Self;
}

macro_rules! fixed_width {
    ($($kind:ty: $stored:ty => $wrap:expr;)+) => {$(
        impl Input<'_> for $kind {
            #[inline]
            unsafe fn read(column: Column, index: usize) -> Self {
                $wrap(unsafe { column.values.cast::<$stored>().add(index).read() })
            }
        }
    )+};
}

fixed_width! {
    i32: i32 => i32::from_le;
    i64: i64 => i64::from_le;
    f64: u64 => f64::from_bits;
    Date: i32 => Date;
    Timestamp: i64 => Timestamp;
}

impl Input<'_> for bool {
    #[inline]
    unsafe fn read(column: Column, index: usize) -> Self {
        let byte = unsafe { column.values.add(index / 8).read() };
        byte & (1 << (index % 8)) != 0
    }
}

impl<'a> Input<'a> for &'a [u8] {
    #[inline]
    unsafe fn read(column: Column, index: usize) -> Self {
        unsafe {
            let (start, end) = (column.offsets.add(index).read(), column.offsets.add(index + 1).read());
            slice::from_raw_parts(column.values.add(start), end - start)
        }
    }
}

impl<'a> Input<'a> for &'a str {
    #[inline]
    unsafe fn read(column: Column, index: usize) -> Self {
        unsafe { std::str::from_utf8_unchecked(<&'a [u8] as Input<'a>>::read(column, index)) }
    }
}

pub struct Argument<'a, T> {
    column: Column,
    /// Zero for a constant, so that every row reads its one value without a branch.
    row_mask: usize,
    kind: PhantomData<(&'a Slice, T)>,
}

impl<'a, T: Input<'a>> Argument<'a, T> {
    /// # Safety
    ///
    /// `row` is one of the slice's.
    #[inline]
    pub unsafe fn get(&self, row: usize) -> T {
        unsafe { T::read(self.column, row & self.row_mask) }
    }
}

/// The rows of one call.
pub struct Slice(*mut Call);

impl Slice {
    /// # Safety
    ///
    /// `call` comes from the host, and the slice is dropped before the host's call returns.
    pub unsafe fn open(call: *mut Call) -> Self {
        if CALL.replace(call).is_null() {
            std::panic::set_hook(Box::new(|panic| fail(panic.to_string())));
        }
        Self(call)
    }

    /// # Safety
    ///
    /// The declaration has a parameter of type `T` at `position`.
    #[inline]
    pub unsafe fn next_argument<'a, T: Input<'a>>(&'a self, position: &mut usize) -> Argument<'a, T> {
        let column = unsafe { self.0.add(1).cast::<Column>().add(*position).read() };
        *position += 1;
        Argument { column, row_mask: if column.length == 1 { 0 } else { usize::MAX }, kind: PhantomData }
    }

    /// Makes the result from the value for each row that is not null.
    #[inline]
    pub fn fill<T: Output>(&self, transform: impl Fn(usize) -> T) {
        // SAFETY: the host gives a bit for each row, in memory that nothing else refers to.
        let (rows, validity) = unsafe {
            let rows = (*self.0).rows;
            (rows, slice::from_raw_parts_mut((*self.0).validity, rows.div_ceil(8)))
        };
        let (mut offsets, mut values) = BUFFERS.take();
        offsets.resize(rows + 1, 0);
        values.clear();
        values.reserve(rows * 16);
        for (row, end) in offsets[1..].iter_mut().enumerate() {
            let (byte, bit) = (&mut validity[row / 8], 1_u8 << (row % 8));
            if *byte & bit == 0 {
                T::skip(row, &mut values);
            } else if !transform(row).append(row, &mut values) {
                *byte &= !bit;
            }
            if T::HAS_OFFSETS {
                *end = values.len();
            }
        }
        let result =
            Column { length: rows, offsets: offsets.as_ptr(), values: values.as_ptr(), size: values.len() };
        // SAFETY: it is the call in progress, and the buffers stay where they are until the next.
        unsafe { (*self.0).result = result };
        BUFFERS.set((offsets, values));
    }
}
