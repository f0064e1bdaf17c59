//! Reads a table's rows from Parquet, Avro and ORC files, and writes them as Parquet in its current schema.
//!
//! No row changes on the way: what cannot be copied faithfully is refused as `Unsupported`.
//! Everything here blocks, and spreads its work over the rayon pool that it is called in.

mod avro;
mod columns;
mod conform;
mod delete_files;
mod deletes;
mod dictionaries;
mod feed;
mod footer;
mod key;
mod layout;
mod merge;
mod metrics;
mod orc;
mod order;
mod parquet;
mod plain;
mod plan;
mod preview;
mod reader;
mod relocate;
mod rewrite;
mod selection;
mod sort;
#[cfg(test)]
mod tests;
mod transform;
mod values;
mod writer;

use std::io;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::RecordBatch;
use bytes::Bytes;

pub use delete_files::{write_position_deletes, write_vector};
pub use deletes::{DeletedKeys, read_position_deletes, read_vector};
pub use feed::Input;
pub use footer::{Described, Footer, Matcher, Misfit, VECTORIZED_READS, name_mapping};
pub use key::{Key, KeyFunction};
pub use layout::Layout;
pub use order::{Order, SortKey};
pub use plain::read_parquet;
pub use preview::Preview;
pub use reader::{Format, SourceFile};
pub use relocate::{relocate_position_deletes, relocate_vectors};
pub use rewrite::{Outputs, Pass, Rewrite};
pub use roaring::RoaringTreemap as Positions;
pub use selection::Selection;
pub use sort::{Spill, sorted_by};
pub use transform::Term;
pub use writer::Written;

use crate::{FileError, Result};

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// An immutable file that is read in pieces.
pub trait RangeSource: Send + Sync + 'static {
    fn size(&self) -> u64;

    /// Returns exactly the bytes of `range`, which lies within the file.
    fn read(&self, range: Range<u64>) -> io::Result<Bytes>;

    /// Called before a footer of this size is parsed. It may block.
    fn expect_footer(&self, _bytes: usize) {}
}

impl RangeSource for Bytes {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}

fn malformed(cause: impl ToString) -> FileError {
    FileError::Malformed(cause.to_string())
}

fn unsupported(reason: impl ToString) -> FileError {
    FileError::Unsupported(reason.to_string())
}

/// The Parquet and ORC decoders panic on some damaged input.
fn decode<T>(step: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|_| Err(malformed("the data cannot be decoded")))
}
