//! Writing position delete files and deletion vectors.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::Schema;
use crc_fast::CrcAlgorithm;
use serde_json::json;

use super::deletes::{VECTOR_MAGIC, position_fields};
use super::writer::FileWriter;
use super::{Layout, Positions, Written, unsupported};
use crate::Result;

const BATCH_ROWS: usize = 8192;
pub(super) const PUFFIN_MAGIC: &[u8; 4] = b"PFA1";
/// The reserved id of the column `_pos`.
const ROW_POSITION_ID: i32 = 2_147_483_645;

/// A Parquet file that deletes rows of the data file `path`.
pub fn write_position_deletes(path: &str, positions: &Positions) -> Result<(Vec<u8>, Written)> {
    write_deleted_rows(positions.iter().map(|position| (path, position as i64)))
}

/// `rows` are paths and positions, sorted.
pub(super) fn write_deleted_rows<'a>(
    mut rows: impl Iterator<Item = (&'a str, i64)>,
) -> Result<(Vec<u8>, Written)> {
    let schema =
        iceberg::spec::Schema::builder().with_fields(position_fields()).build().map_err(unsupported)?;
    // Engines find a delete file's target in its bounds, which must be whole for that.
    let properties = BTreeMap::from([("write.metadata.metrics.default".into(), "full".into())]);
    let layout = Layout::new(schema, &properties, false)?;
    let schema = Arc::new(Schema::new(layout.fields()));
    let mut writer = FileWriter::new(&layout, Vec::new(), &[], Vec::new())?;
    loop {
        let (paths, positions): (Vec<&str>, Vec<i64>) = rows.by_ref().take(BATCH_ROWS).unzip();
        if paths.is_empty() {
            return writer.finish();
        }
        let columns: Vec<ArrayRef> =
            vec![Arc::new(StringArray::from(paths)), Arc::new(Int64Array::from(positions))];
        writer.write(&[RecordBatch::try_new(schema.clone(), columns).map_err(unsupported)?], usize::MAX)?;
    }
}

/// A Puffin file with the deletion vector of the data file `path`, and that vector's offset and size.
///
/// The format allows several in one file, but DuckDB 1.5 then applies the wrong one when it has the file cached.
pub fn write_vector(path: &str, positions: &Positions) -> Result<(Vec<u8>, i64, i64)> {
    let mut body = VECTOR_MAGIC.to_vec();
    positions.serialize_into(&mut body)?;
    let length = u32::try_from(body.len()).map_err(unsupported)?.to_be_bytes();
    let crc = (crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, &body) as u32).to_be_bytes();
    let (offset, blob) = (PUFFIN_MAGIC.len(), [&length[..], &body, &crc].concat());
    let described = json!({
        "type": "deletion-vector-v1",
        "fields": [ROW_POSITION_ID],
        "snapshot-id": -1,
        "sequence-number": -1,
        "offset": offset,
        "length": blob.len(),
        "properties": { "referenced-data-file": path, "cardinality": positions.len().to_string() },
    });
    let footer = json!({ "blobs": [described], "properties": { "created-by": "Nunatak" } }).to_string();
    let file = finish_puffin(&[&PUFFIN_MAGIC[..], &blob[..], &PUFFIN_MAGIC[..]].concat(), &footer, &[0; 4])?;
    Ok((file, offset as i64, blob.len() as i64))
}

/// `blobs` is the file up to and including the magic that opens its footer.
pub(super) fn finish_puffin(blobs: &[u8], footer: &str, flags: &[u8; 4]) -> Result<Vec<u8>> {
    let length = i32::try_from(footer.len()).map_err(unsupported)?.to_le_bytes();
    Ok([blobs, footer.as_bytes(), &length[..], &flags[..], &PUFFIN_MAGIC[..]].concat())
}
