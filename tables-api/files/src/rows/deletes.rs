//! The three kinds of delete file, each reduced to the positions that it removes from a data file.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_buffer::BooleanBuffer;
use arrow_row::{RowConverter, SortField};
use crc_fast::CrcAlgorithm;
use iceberg::spec::{NestedField, PrimitiveType, Type};

use super::{Positions, RangeSource, Selection, SourceFile, malformed, unsupported};
use crate::{DELETED_PATH_ID, DELETED_POSITION_ID, Result};

const VECTOR_MAGIC: &[u8; 4] = &[0xd1, 0xd3, 0x39, 0x64];
/// A bitmap of two billion rows.
const MAX_VECTOR_BYTES: u64 = 256 << 20;
/// A table slot and an allocation, beyond the key itself.
const BYTES_PER_KEY: usize = 64;

pub(super) fn position_fields() -> [Arc<NestedField>; 2] {
    let field = |id, name, primitive| Arc::new(NestedField::required(id, name, Type::Primitive(primitive)));
    [
        field(DELETED_PATH_ID, "file_path", PrimitiveType::String),
        field(DELETED_POSITION_ID, "pos", PrimitiveType::Long),
    ]
}

/// The positions in a position delete file, by data file, for those that are `wanted`.
pub fn read_position_deletes(
    file: &SourceFile,
    wanted: impl Fn(&str) -> bool,
) -> Result<HashMap<String, Positions>> {
    let fields = position_fields();
    let selection = Selection::of_fields(&fields, &[DELETED_PATH_ID, DELETED_POSITION_ID], &BTreeMap::new())?;
    let mut found = HashMap::<String, Positions>::new();
    selection.visit(file, |_, columns| {
        let (paths, positions) = (columns[0].as_string::<i32>(), columns[1].as_primitive::<Int64Type>());
        let mut start = 0;
        while start < positions.len() {
            let path = paths.value(start);
            let end =
                (start..positions.len()).find(|row| paths.value(*row) != path).unwrap_or(positions.len());
            if wanted(path) {
                let run = positions.values()[start..end].iter().filter_map(|row| u64::try_from(*row).ok());
                found.entry(path.into()).or_default().extend(run);
            }
            start = end;
        }
        Ok(())
    })?;
    Ok(found)
}

/// Reads the deletion vector that lies at `offset` in a Puffin file.
pub fn read_vector(source: &dyn RangeSource, offset: i64, size: i64) -> Result<Positions> {
    let range = match (u64::try_from(offset), u64::try_from(size)) {
        (Ok(offset), Ok(size)) if offset + size <= source.size() => offset..offset + size,
        _ => return Err(malformed("a deletion vector lies outside its file")),
    };
    if range.end - range.start > MAX_VECTOR_BYTES {
        return Err(unsupported(format!("a deletion vector takes {size} bytes")));
    }
    let blob = source.read(range)?;
    let checked = blob.split_first_chunk::<4>().and_then(|(length, rest)| {
        let (body, crc) = rest.split_last_chunk::<4>()?;
        let is_whole = u32::from_be_bytes(*length) as usize == body.len()
            && crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, body) == u64::from(u32::from_be_bytes(*crc));
        body.strip_prefix(VECTOR_MAGIC).filter(|_| is_whole)
    });
    let bitmap =
        checked.ok_or_else(|| malformed("a deletion vector has the wrong length, magic or checksum"))?;
    Positions::deserialize_from(bitmap).map_err(|error| malformed(format!("a deletion vector: {error}")))
}

/// The keys of equality delete files that compare the same columns.
pub struct DeletedKeys {
    selection: Selection,
    converter: RowConverter,
    /// With the highest sequence number that deletes each.
    keys: HashMap<Box<[u8]>, i64>,
    bytes: usize,
}

impl DeletedKeys {
    pub fn new(selection: Selection) -> Result<Self> {
        let converter = RowConverter::new(selection.types().cloned().map(SortField::new).collect());
        Ok(Self { converter: converter.map_err(unsupported)?, selection, keys: HashMap::new(), bytes: 0 })
    }

    /// About the memory that the keys take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn clear(&mut self) {
        (self.keys, self.bytes) = (HashMap::new(), 0);
    }

    pub fn add(&mut self, deletes: &SourceFile, sequence_number: i64) -> Result<()> {
        self.selection.visit(deletes, |_, columns| {
            for key in &self.converter.convert_columns(columns).map_err(unsupported)? {
                let highest = self.keys.entry(key.data().into()).or_insert_with(|| {
                    self.bytes += key.data().len() + BYTES_PER_KEY;
                    sequence_number
                });
                *highest = sequence_number.max(*highest);
            }
            Ok(())
        })
    }

    /// The rows of a data file that a later delete names.
    pub fn matches(&self, data: &SourceFile, sequence_number: i64) -> Result<Positions> {
        self.selection.find(data, |columns| {
            let keys = self.converter.convert_columns(columns).map_err(unsupported)?;
            let is_deleted =
                |row| self.keys.get(keys.row(row).data()).is_some_and(|at| *at > sequence_number);
            Ok(BooleanBuffer::collect_bool(keys.num_rows(), is_deleted))
        })
    }
}
