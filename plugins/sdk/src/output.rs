//! How each kind of result is appended to an Arrow buffer.

use std::fmt::Display;

use crate::{Date, Text, Timestamp, Typed};

/// What a transform may return: any type that it may take, `String`, [`Text`] or `Vec<u8>`.
///
/// In an `Option`, `None` is null. In a `Result`, an error fails the whole call with its message, which suits
/// a constant that is out of range. For a row that has no key, return `None`.
pub trait Output: Typed {
    /// Returns false for a null.
    fn append(self, row: usize, values: &mut Vec<u8>) -> bool;

    /// Fills the place of a null.
    fn skip(_row: usize, _values: &mut Vec<u8>) {}
}

macro_rules! fixed_width {
    ($($kind:ty: $value:ident => $number:expr;)+) => {$(
        impl Output for $kind {
            #[inline]
            fn append(self, _row: usize, values: &mut Vec<u8>) -> bool {
                let $value = self;
                values.extend_from_slice(&$number.to_le_bytes());
                true
            }

            #[inline]
            fn skip(_row: usize, values: &mut Vec<u8>) {
                values.extend_from_slice(&[0; size_of::<$kind>()]);
            }
        }
    )+};
}

fixed_width! {
    i32: number => number;
    i64: number => number;
    f64: number => number;
    Date: date => date.0;
    Timestamp: time => time.0;
}

macro_rules! variable_width {
    ($($kind:ty),+) => {$(
        impl Output for $kind {
            #[inline]
            fn append(self, _row: usize, values: &mut Vec<u8>) -> bool {
                values.extend_from_slice(AsRef::<[u8]>::as_ref(&self));
                true
            }
        }
    )+};
}

variable_width!(&str, String, &[u8], Vec<u8>);

impl Output for bool {
    #[inline]
    fn append(self, row: usize, values: &mut Vec<u8>) -> bool {
        Self::skip(row, values);
        values[row / 8] |= u8::from(self) << (row % 8);
        true
    }

    #[inline]
    fn skip(row: usize, values: &mut Vec<u8>) {
        if values.len() <= row / 8 {
            values.push(0);
        }
    }
}

impl<const N: usize> Output for Text<N> {
    #[inline]
    fn append(self, _row: usize, values: &mut Vec<u8>) -> bool {
        // A short copy of a fixed size is a few stores, while any other is a call out of the sandbox.
        let end = values.len() + self.length;
        values.extend_from_slice(&self.bytes);
        values.truncate(end);
        true
    }
}

impl<T: Output> Output for Option<T> {
    #[inline]
    fn append(self, row: usize, values: &mut Vec<u8>) -> bool {
        match self {
            Some(value) => value.append(row, values),
            None => {
                T::skip(row, values);
                false
            }
        }
    }

    #[inline]
    fn skip(row: usize, values: &mut Vec<u8>) {
        T::skip(row, values);
    }
}

impl<T: Output, E: Display> Output for Result<T, E> {
    #[inline]
    fn append(self, row: usize, values: &mut Vec<u8>) -> bool {
        match self {
            Ok(value) => value.append(row, values),
            Err(error) => refuse(error),
        }
    }

    #[inline]
    fn skip(row: usize, values: &mut Vec<u8>) {
        T::skip(row, values);
    }
}

#[cold]
fn refuse(error: impl Display) -> ! {
    #[cfg(target_arch = "wasm32")]
    crate::abi::fail(error.to_string());
    #[cfg(not(target_arch = "wasm32"))]
    panic!("{error}");
}
