//! Reading a manifest, and what its entries inherit from the manifest list.

use bytes::Bytes;

use super::partition::{assumed_field_id, declared_field_ids};
use super::{
    DataFile, FileContent, ManifestContent, ManifestEntry, ManifestFile, PartitionValue, Status, required,
};
use crate::avro::{Container, Decoder, KnownIds, MAX_HEADER_TREE_BYTES, Type};
use crate::check_json;
use crate::error::{Result, malformed, unsupported};

pub(super) const KNOWN_IDS: KnownIds = &[
    ("status", 0),
    ("snapshot_id", 1),
    ("data_file", 2),
    ("sequence_number", 3),
    ("file_sequence_number", 4),
    ("file_path", 100),
    ("file_format", 101),
    ("partition", 102),
    ("record_count", 103),
    ("file_size_in_bytes", 104),
    ("column_sizes", 108),
    ("value_counts", 109),
    ("null_value_counts", 110),
    ("lower_bounds", 125),
    ("upper_bounds", 128),
    ("key_metadata", 131),
    ("split_offsets", 132),
    ("content", 134),
    ("equality_ids", 135),
    ("nan_value_counts", 137),
    ("sort_order_id", 140),
    ("first_row_id", 142),
    ("referenced_data_file", 143),
    ("content_offset", 144),
    ("content_size_in_bytes", 145),
];

/// Reads every entry, deleted ones included. Bounds and partition values share memory with the decompressed
/// blocks, so a caller that keeps a few entries for long should drop or copy those.
pub fn read_manifest(bytes: Bytes, listed: &ManifestFile) -> Result<Vec<ManifestEntry>> {
    Manifest::parse(bytes)?.into_entries(listed)
}

/// What a manifest says by itself, whichever list names it.
#[derive(Clone)]
pub struct Manifest {
    entries: Vec<StatedEntry>,
    has_sequence_numbers: bool,
    file_bytes: usize,
    decoded_bytes: usize,
}

#[derive(Clone)]
struct StatedEntry {
    status: Status,
    snapshot_id: Option<i64>,
    sequence_number: Option<i64>,
    file_sequence_number: Option<i64>,
    file: DataFile,
}

impl Manifest {
    pub fn parse(bytes: Bytes) -> Result<Self> {
        let file_bytes = bytes.len();
        let container = Container::open(bytes, KNOWN_IDS)?;
        if !container.has_field(2) {
            return Err(malformed("not a manifest: it has no data_file"));
        }
        let spec = container.header("partition-spec").unwrap_or_default();
        check_json(spec, MAX_HEADER_TREE_BYTES)?;
        let reader = EntryReader { spec_field_ids: declared_field_ids(spec) };
        let has_sequence_numbers = container.has_field(3);
        let (entries, decoded_bytes) = container.weighed_records(|decoder, ty| reader.entry(decoder, ty))?;
        Ok(Self { entries, has_sequence_numbers, file_bytes, decoded_bytes })
    }

    /// Uncompressed blocks keep the whole file alive.
    pub fn memory_bytes(&self) -> usize {
        self.file_bytes + self.decoded_bytes
    }

    /// The entries, with what they inherit from the manifest's row in a list.
    pub fn into_entries(self, listed: &ManifestFile) -> Result<Vec<ManifestEntry>> {
        // Avro has no footer, so a file cut between two blocks looks whole. A wrong length alone loses nothing.
        let counts = [listed.added_files_count, listed.existing_files_count, listed.deleted_files_count];
        let count: Option<i64> = counts.into_iter().map(|count| count.map(i64::from)).sum();
        if (self.file_bytes as i64) < listed.length && count != Some(self.entries.len() as i64) {
            return Err(malformed(format!("{} is shorter than its manifest list says", listed.path)));
        }
        let mut inheritance = Inheritance {
            manifest: listed,
            has_sequence_numbers: self.has_sequence_numbers,
            next_row_id: listed.first_row_id.filter(|_| listed.content == ManifestContent::Data),
        };
        self.entries.into_iter().map(|entry| inheritance.complete(entry)).collect()
    }
}

struct Inheritance<'a> {
    manifest: &'a ManifestFile,
    has_sequence_numbers: bool,
    next_row_id: Option<i64>,
}

impl Inheritance<'_> {
    fn complete(&mut self, entry: StatedEntry) -> Result<ManifestEntry> {
        let StatedEntry { status, snapshot_id, sequence_number, file_sequence_number, mut file } = entry;
        if file.content.belongs_in() != self.manifest.content {
            return Err(malformed(format!("{} is in the wrong kind of manifest", file.path)));
        }

        let listed = self.manifest.sequence_number;
        let inherited = (status == Status::Added || listed == 0).then_some(listed);
        let inherited = inherited.or((!self.has_sequence_numbers).then_some(0));
        let sequence_number = match sequence_number.or(inherited) {
            Some(number) => number,
            // Early writers left it out of deleted entries, where nothing depends on it.
            None if status == Status::Deleted => listed,
            None => return Err(malformed(format!("the existing file {} has no sequence number", file.path))),
        };
        // A deleted entry takes no row ids: the manifest's range is sized for its added and existing rows.
        if let Some(next) = self.next_row_id
            && status != Status::Deleted
            && file.first_row_id.is_none()
        {
            file.first_row_id = Some(next);
            let after = next.checked_add(file.record_count).filter(|after| *after >= next);
            self.next_row_id =
                Some(after.ok_or_else(|| malformed("a record count puts row ids out of range"))?);
        }
        Ok(ManifestEntry {
            status,
            snapshot_id: snapshot_id.unwrap_or(self.manifest.added_snapshot_id),
            sequence_number,
            file_sequence_number: file_sequence_number.or(inherited),
            file,
        })
    }
}

struct EntryReader {
    /// From the header's spec, for partition fields that carry no id of their own.
    spec_field_ids: Vec<Option<i32>>,
}

impl EntryReader {
    fn entry(&self, decoder: &mut Decoder, ty: &Type) -> Result<StatedEntry> {
        let (mut status, mut snapshot_id, mut file) = (None, None, None);
        let (mut sequence_number, mut file_sequence_number) = (None, None);
        decoder.record(ty, |d, field| {
            match field.id {
                Some(0) => status = d.int(&field.ty)?,
                Some(1) => snapshot_id = d.long(&field.ty)?,
                Some(2) => file = Some(self.data_file(d, &field.ty)?),
                Some(3) => sequence_number = d.long(&field.ty)?,
                Some(4) => file_sequence_number = d.long(&field.ty)?,
                _ => d.skip(&field.ty)?,
            }
            Ok(())
        })?;
        let status = match required(status, "status")? {
            0 => Status::Existing,
            1 => Status::Added,
            2 => Status::Deleted,
            other => return Err(malformed(format!("an entry has the unknown status {other}"))),
        };
        let file = required(file, "data_file")?;
        Ok(StatedEntry { status, snapshot_id, sequence_number, file_sequence_number, file })
    }

    fn data_file(&self, decoder: &mut Decoder, ty: &Type) -> Result<DataFile> {
        let mut file = DataFile::default();
        let (mut path, mut format, mut partition, mut record_count, mut size) =
            (None, None, None, None, None);
        decoder.record(ty, |d, field| {
            let ty = &field.ty;
            match field.id {
                Some(100) => path = d.string(ty)?,
                Some(101) => format = d.string(ty)?,
                Some(102) => partition = Some(self.partition(d, ty)?),
                Some(103) => record_count = d.long(ty)?,
                Some(104) => size = d.long(ty)?,
                Some(108) => file.metrics.column_sizes = column_map(d, ty, 117, Decoder::long)?,
                Some(109) => file.metrics.value_counts = column_map(d, ty, 119, Decoder::long)?,
                Some(110) => file.metrics.null_value_counts = column_map(d, ty, 121, Decoder::long)?,
                Some(137) => file.metrics.nan_value_counts = column_map(d, ty, 138, Decoder::long)?,
                Some(125) => file.metrics.lower_bounds = column_map(d, ty, 126, Decoder::bytes)?,
                Some(128) => file.metrics.upper_bounds = column_map(d, ty, 129, Decoder::bytes)?,
                Some(131) => file.key_metadata = d.bytes(ty)?,
                Some(132) => file.split_offsets = list(d, ty, Decoder::long)?,
                Some(134) => {
                    file.content = match d.int(ty)? {
                        None | Some(0) => FileContent::Data,
                        Some(1) => FileContent::PositionDeletes,
                        Some(2) => FileContent::EqualityDeletes,
                        Some(other) => return Err(unsupported(format!("file content {other}"))),
                    }
                }
                Some(135) => file.equality_ids = list(d, ty, Decoder::int)?,
                Some(140) => file.sort_order_id = d.int(ty)?,
                Some(142) => file.first_row_id = d.long(ty)?,
                Some(143) => file.referenced_data_file = d.string(ty)?,
                Some(144) => file.content_offset = d.long(ty)?,
                Some(145) => file.content_size = d.long(ty)?,
                _ => d.skip(ty)?,
            }
            Ok(())
        })?;
        file.path = required(path, "file_path")?;
        file.format = required(format, "file_format")?;
        file.format.make_ascii_uppercase();
        file.record_count = required(record_count, "record_count")?;
        file.size = required(size, "file_size_in_bytes")?;
        // Where the spec has no fields, an absent tuple can only mean the empty one.
        let unpartitioned = self.spec_field_ids.is_empty().then(Vec::new);
        file.partition = required(partition.or(unpartitioned), "partition")?;
        Ok(file)
    }

    fn partition(&self, decoder: &mut Decoder, ty: &Type) -> Result<Vec<(i32, PartitionValue)>> {
        let mut values = Vec::new();
        let ty = decoder.resolve(ty)?;
        if matches!(ty, Type::Null) && self.spec_field_ids.is_empty() {
            return Ok(values);
        }
        decoder.record(ty, |d, field| {
            let position = values.len();
            let id = field.declared_id.or_else(|| self.spec_field_ids.get(position).copied().flatten());
            let value = partition_value(d, &field.ty)?;
            d.keep(&mut values, (id.unwrap_or_else(|| assumed_field_id(position)), value))
        })?;
        Ok(values)
    }
}

fn partition_value(decoder: &mut Decoder, ty: &Type) -> Result<PartitionValue> {
    let ty = decoder.resolve(ty)?;
    let value = match ty {
        Type::Null => None,
        Type::Boolean => decoder.boolean(ty)?.map(PartitionValue::Bool),
        Type::Integer => decoder.long(ty)?.map(PartitionValue::Integer),
        Type::Float => {
            Some(PartitionValue::Float(f64::from(f32::from_le_bytes(decoder.take_array()?)).to_bits()))
        }
        Type::Double => Some(PartitionValue::Float(u64::from_le_bytes(decoder.take_array()?))),
        Type::Bytes | Type::Fixed(_) => decoder.bytes(ty)?.map(PartitionValue::Bytes),
        _ => return Err(unsupported("a partition value that is not a primitive")),
    };
    Ok(value.unwrap_or(PartitionValue::Null))
}

fn list<T>(
    decoder: &mut Decoder,
    ty: &Type,
    read: impl Fn(&mut Decoder, &Type) -> Result<Option<T>>,
) -> Result<Vec<T>> {
    Ok(decoder.array(ty, |d, item| required(read(d, item)?, "element"))?.unwrap_or_default())
}

/// In every such map, the id of the value follows that of the key.
fn column_map<T>(
    decoder: &mut Decoder,
    ty: &Type,
    key_id: i32,
    read: impl Fn(&mut Decoder, &Type) -> Result<Option<T>>,
) -> Result<Vec<(i32, T)>> {
    let pairs = decoder.array(ty, |decoder, pair| {
        let (mut key, mut value) = (None, None);
        decoder.record(pair, |d, field| {
            match field.id {
                Some(id) if id == key_id => key = d.int(&field.ty)?,
                Some(id) if id == key_id + 1 => value = read(d, &field.ty)?,
                _ if field.name == "key" => key = d.int(&field.ty)?,
                _ if field.name == "value" => value = read(d, &field.ty)?,
                _ => d.skip(&field.ty)?,
            }
            Ok(())
        })?;
        Ok((required(key, "key")?, required(value, "value")?))
    })?;
    Ok(pairs.unwrap_or_default())
}
