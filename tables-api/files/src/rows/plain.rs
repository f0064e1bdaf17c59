//! Reading a Parquet file that belongs to no table.

use std::sync::Arc;

use arrow_schema::Fields;

use super::parquet::ParquetFile;
use super::{Batches, RangeSource};
use crate::Result;

/// Every column of the file, in the types that its footer gives them.
pub fn read_parquet(source: Arc<dyn RangeSource>) -> Result<(Fields, Batches)> {
    let file = ParquetFile::open(source)?;
    let fields = file.fields().clone();
    let every: Vec<usize> = (0..fields.len()).collect();
    Ok((fields, file.batches(&every)?))
}
