//! Copies the rows of many Parquet files into one that has the table's current schema.
//!
//! No row changes on the way: what cannot be copied faithfully is refused as `Unsupported`.
//! Everything here blocks.

mod columns;
mod conform;
mod input;
mod layout;
mod metrics;
mod plan;
mod rewriter;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;

use bytes::Bytes;

pub use input::Input;
pub use layout::Layout;
pub use rewriter::{Rewriter, Written};

use crate::FileError;

/// An immutable file that is read in pieces.
pub trait RangeSource: Send + Sync + 'static {
    fn size(&self) -> u64;

    /// Returns exactly the bytes of `range`, which lies within the file.
    fn read(&self, range: Range<u64>) -> io::Result<Bytes>;
}

fn malformed(cause: impl ToString) -> FileError {
    FileError::Malformed(cause.to_string())
}

fn unsupported(reason: impl ToString) -> FileError {
    FileError::Unsupported(reason.to_string())
}
