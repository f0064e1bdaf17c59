//! Writing a manifest, and the row that lists it.

use iceberg::spec::Schema;

use super::partition::Partitioning;
use super::{DataFile, ManifestContent, ManifestEntry, ManifestFile, Status, check_version, fields};
use crate::avro::{Encoder, write_container};
use crate::error::{Result, malformed, unsupported};

/// Version 1 requires a block size, which no reader uses.
const V1_BLOCK_SIZE: i64 = 64 << 20;

#[derive(Clone, Copy, Debug)]
pub struct ManifestHeader<'a> {
    pub format_version: u8,
    pub content: ManifestContent,
    /// A schema as the table's metadata has it.
    pub schema_json: &'a str,
    /// Has that schema's id, and at least the spec's source columns.
    pub schema: &'a Schema,
    pub spec_id: i32,
    /// The `fields` array of the partition spec.
    pub spec_fields_json: &'a str,
    /// The snapshot that adds the manifest.
    pub snapshot_id: i64,
    pub sequence_number: i64,
}

/// Returns the file and its row for a manifest list, whose `first_row_id` is left for the caller to assign.
/// Snapshot ids and sequence numbers are written as given, so none is inherited when the file is read.
pub fn write_manifest(
    header: &ManifestHeader<'_>,
    path: &str,
    entries: &[ManifestEntry],
) -> Result<(Vec<u8>, ManifestFile)> {
    let version = header.format_version;
    check_version(version, header.content)?;
    let mut partitioning = Partitioning::new(header.schema, header.spec_fields_json)?;
    let schema = fields::manifest_entry(version, partitioning.avro_fields());
    let mut keys = vec![
        ("schema", header.schema_json.to_owned()),
        ("schema-id", header.schema.schema_id().to_string()),
        ("partition-spec", header.spec_fields_json.to_owned()),
        ("partition-spec-id", header.spec_id.to_string()),
        ("format-version", version.to_string()),
    ];
    if version > 1 {
        let content = if header.content == ManifestContent::Data { "data" } else { "deletes" };
        keys.push(("content", content.to_owned()));
    }
    let bytes = write_container(&schema, &keys, path, entries, |out, entry| {
        if entry.file.content.belongs_in() != header.content {
            return Err(malformed(format!("{} is in the wrong kind of manifest", entry.file.path)));
        }
        out.int(entry.status as i32);
        if version == 1 {
            out.long(entry.snapshot_id);
        } else {
            out.optional(Some(entry.snapshot_id), Encoder::long);
            out.optional(Some(entry.sequence_number), Encoder::long);
            out.optional(entry.file_sequence_number, Encoder::long);
        }
        write_file(out, version, &mut partitioning, &entry.file)
    })?;

    let (added_files, added_rows) = totals(entries, Status::Added)?;
    let (existing_files, existing_rows) = totals(entries, Status::Existing)?;
    let (deleted_files, deleted_rows) = totals(entries, Status::Deleted)?;
    let oldest = entries.iter().filter(|entry| entry.is_live()).map(|entry| entry.sequence_number).min();
    let (sequence_number, min_sequence_number) = match version {
        1 => (0, 0),
        _ => (header.sequence_number, oldest.unwrap_or(header.sequence_number)),
    };
    let row = ManifestFile {
        path: path.to_owned(),
        length: bytes.len() as i64,
        spec_id: header.spec_id,
        content: header.content,
        sequence_number,
        min_sequence_number,
        added_snapshot_id: header.snapshot_id,
        added_files_count: Some(added_files),
        existing_files_count: Some(existing_files),
        deleted_files_count: Some(deleted_files),
        added_rows_count: Some(added_rows),
        existing_rows_count: Some(existing_rows),
        deleted_rows_count: Some(deleted_rows),
        partitions: partitioning.summaries(),
        key_metadata: None,
        first_row_id: None,
    };
    Ok((bytes, row))
}

/// The files and rows that have a status.
fn totals(entries: &[ManifestEntry], status: Status) -> Result<(i32, i64)> {
    entries
        .iter()
        .filter(|entry| entry.status == status)
        .try_fold((0i32, 0i64), |(files, rows), entry| {
            Some((files.checked_add(1)?, rows.checked_add(entry.file.record_count)?))
        })
        .ok_or_else(|| malformed("a manifest's record counts overflow"))
}

fn write_file(
    out: &mut Encoder,
    version: u8,
    partitioning: &mut Partitioning,
    file: &DataFile,
) -> Result<()> {
    if version < 3 && file.content_offset.is_some() {
        return Err(unsupported(format!("the deletion vector in {} needs format version 3", file.path)));
    }
    if version > 1 {
        out.int(file.content as i32);
    }
    out.string(&file.path);
    out.string(&file.format);
    partitioning.write(out, file)?;
    out.long(file.record_count);
    out.long(file.size);
    if version == 1 {
        out.long(V1_BLOCK_SIZE);
    }
    let metrics = &file.metrics;
    for counts in
        [&metrics.column_sizes, &metrics.value_counts, &metrics.null_value_counts, &metrics.nan_value_counts]
    {
        out.array_or_null(counts.as_slice(), |out, (column, count)| {
            out.int(*column);
            out.long(*count);
        });
    }
    for bounds in [&metrics.lower_bounds, &metrics.upper_bounds] {
        out.array_or_null(bounds.as_slice(), |out, (column, bound)| {
            out.int(*column);
            out.bytes(bound);
        });
    }
    out.optional(file.key_metadata.as_deref(), Encoder::bytes);
    out.array_or_null(file.split_offsets.as_slice(), |out, offset| out.long(*offset));
    if version > 1 {
        out.array_or_null(file.equality_ids.as_slice(), |out, column| out.int(*column));
    }
    out.optional(file.sort_order_id, Encoder::int);
    if version > 2 {
        out.optional(file.first_row_id, Encoder::long);
    }
    if version > 1 {
        out.optional(file.referenced_data_file.as_deref(), Encoder::string);
    }
    if version > 2 {
        out.optional(file.content_offset, Encoder::long);
        out.optional(file.content_size, Encoder::long);
    }
    Ok(())
}
