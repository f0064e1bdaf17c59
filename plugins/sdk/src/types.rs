//! The Rust types that stand for a table's.

use std::fmt;

/// Days since 1970-01-01.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Date(pub i32);

/// Microseconds since 1970-01-01 00:00:00.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub i64);

/// A string of up to `N` bytes, which unlike a `String` costs no allocation. Fill it with `write!`.
#[derive(Clone, Copy)]
pub struct Text<const N: usize> {
    pub(crate) bytes: [u8; N],
    pub(crate) length: usize,
}

impl<const N: usize> Text<N> {
    /// The first `length` of `bytes`. The server refuses a result that is not UTF-8.
    #[inline]
    pub fn from_prefix(bytes: [u8; N], length: usize) -> Self {
        Self { bytes, length: length.min(N) }
    }

    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl<const N: usize> Default for Text<N> {
    fn default() -> Self {
        Self { bytes: [0; N], length: 0 }
    }
}

impl<const N: usize> fmt::Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let end = self.length + text.len();
        self.bytes.get_mut(self.length..end).ok_or(fmt::Error)?.copy_from_slice(text.as_bytes());
        self.length = end;
        Ok(())
    }
}

/// A type with a name in the ABI.
pub trait Typed {
    const NAME: &'static str;
    /// Whether values differ in size, and so come with offsets.
    const HAS_OFFSETS: bool;
}

macro_rules! typed {
    ($($kind:ty => $name:literal, $has_offsets:literal;)+) => {$(
        impl Typed for $kind {
            const NAME: &'static str = $name;
            const HAS_OFFSETS: bool = $has_offsets;
        }
    )+};
}

typed! {
    bool => "boolean", false;
    i32 => "int", false;
    i64 => "long", false;
    f64 => "double", false;
    Date => "date", false;
    Timestamp => "timestamp", false;
    &str => "string", true;
    String => "string", true;
    &[u8] => "binary", true;
    Vec<u8> => "binary", true;
}

impl<const N: usize> Typed for Text<N> {
    const NAME: &'static str = "string";
    const HAS_OFFSETS: bool = true;
}

impl<T: Typed> Typed for Option<T> {
    const NAME: &'static str = T::NAME;
    const HAS_OFFSETS: bool = T::HAS_OFFSETS;
}

impl<T: Typed, E> Typed for Result<T, E> {
    const NAME: &'static str = T::NAME;
    const HAS_OFFSETS: bool = T::HAS_OFFSETS;
}
