//! Making position deletes and deletion vectors name data files that have moved.

use std::collections::{BTreeMap, HashMap};
use std::iter::repeat_n;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use serde_json::Value;

use super::delete_files::{PUFFIN_MAGIC, finish_puffin, write_deleted_rows};
use super::deletes::position_fields;
use super::{Positions, Selection, SourceFile, malformed, unsupported};
use crate::{DELETED_PATH_ID, DELETED_POSITION_ID, Result};

const FOOTER_IS_COMPRESSED: u8 = 1;
/// It is parsed into a tree.
const MAX_FOOTER_BYTES: usize = 64 << 20;

/// What is deleted from one data file.
#[derive(Default)]
struct Deleted {
    positions: Positions,
    /// Kept, so that the record counts in manifests, lists and summaries stay true.
    repeats: HashMap<u64, usize>,
}

fn read_by_new_path(
    file: &SourceFile,
    new_path: impl Fn(&str) -> String,
) -> Result<BTreeMap<String, Deleted>> {
    let ids = [DELETED_PATH_ID, DELETED_POSITION_ID];
    let mut found = BTreeMap::<String, Deleted>::new();
    Selection::of_fields(&position_fields(), &ids, &BTreeMap::new())?.visit(file, |_, columns| {
        let (paths, positions) = (columns[0].as_string::<i32>(), columns[1].as_primitive::<Int64Type>());
        let mut row = 0;
        while row < positions.len() {
            let path = paths.value(row);
            let deleted = found.entry(new_path(path)).or_default();
            while row < positions.len() && paths.value(row) == path {
                let position = u64::try_from(positions.value(row))
                    .map_err(|_| malformed("a deleted position is negative"))?;
                if !deleted.positions.insert(position) {
                    *deleted.repeats.entry(position).or_default() += 1;
                }
                row += 1;
            }
        }
        Ok(())
    })?;
    Ok(found)
}

/// Gives a Parquet file, sorted by the new paths. The optional copies of the deleted rows are left out.
pub fn relocate_position_deletes(file: &SourceFile, new_path: impl Fn(&str) -> String) -> Result<Vec<u8>> {
    let found = read_by_new_path(file, new_path)?;
    let rows = found.iter().flat_map(|(path, deleted)| {
        deleted.positions.iter().flat_map(move |position| {
            let times = 1 + deleted.repeats.get(&position).copied().unwrap_or(0);
            repeat_n((path.as_str(), position as i64), times)
        })
    });
    let (bytes, _) = write_deleted_rows(rows)?;
    Ok(bytes)
}

/// Gives the Puffin file with a new footer. Every blob stays at its offset.
pub fn relocate_vectors(file: &[u8], new_path: impl Fn(&str) -> String) -> Result<Vec<u8>> {
    let parts = || {
        let (rest, flags) = file.strip_suffix(PUFFIN_MAGIC)?.split_last_chunk::<4>()?;
        let (rest, length) = rest.split_last_chunk::<4>()?;
        let (blobs, footer) = rest.split_at(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?);
        blobs.ends_with(PUFFIN_MAGIC).then_some((blobs, footer, flags))
    };
    let (blobs, footer, flags) = parts().ok_or_else(|| malformed("it has no Puffin footer"))?;
    if flags[0] & FOOTER_IS_COMPRESSED != 0 || footer.len() > MAX_FOOTER_BYTES {
        return Err(unsupported("its Puffin footer is compressed, or larger than 64 MiB"));
    }
    crate::check_json(footer, 8 * MAX_FOOTER_BYTES)?;
    let mut footer: Value = serde_json::from_slice(footer).map_err(malformed)?;
    for blob in footer.get_mut("blobs").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(Value::String(path)) = blob.pointer_mut("/properties/referenced-data-file") {
            *path = new_path(path.as_str());
        }
    }
    finish_puffin(blobs, &footer.to_string(), flags)
}
