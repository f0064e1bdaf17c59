//! Manifest lists.

use bytes::Bytes;

use super::{FieldSummary, ManifestContent, ManifestFile, check_version, fields, required};
use crate::avro::{Container, Decoder, Encoder, KnownIds, Type, write_container};
use crate::error::{Result, malformed, unsupported};

pub(super) const KNOWN_IDS: KnownIds = &[
    ("manifest_path", 500),
    ("manifest_length", 501),
    ("partition_spec_id", 502),
    ("added_snapshot_id", 503),
    ("added_files_count", 504),
    ("added_data_files_count", 504),
    ("existing_files_count", 505),
    ("existing_data_files_count", 505),
    ("deleted_files_count", 506),
    ("deleted_data_files_count", 506),
    ("partitions", 507),
    ("contains_null", 509),
    ("lower_bound", 510),
    ("upper_bound", 511),
    ("added_rows_count", 512),
    ("existing_rows_count", 513),
    ("deleted_rows_count", 514),
    ("sequence_number", 515),
    ("min_sequence_number", 516),
    ("content", 517),
    ("contains_nan", 518),
    ("key_metadata", 519),
    ("first_row_id", 520),
];

/// The snapshot that a manifest list belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ListHeader {
    pub format_version: u8,
    pub snapshot_id: i64,
    pub parent_snapshot_id: Option<i64>,
    pub sequence_number: i64,
    pub first_row_id: Option<i64>,
}

pub fn read_manifest_list(bytes: Bytes) -> Result<Vec<ManifestFile>> {
    let container = Container::open(bytes, KNOWN_IDS)?;
    // Without this, any Avro file with no records would pass for an empty snapshot.
    if !container.has_field(500) {
        return Err(malformed("not a manifest list: it has no manifest_path"));
    }
    container.records(read_row)
}

fn read_row(decoder: &mut Decoder, ty: &Type) -> Result<ManifestFile> {
    let mut row = ManifestFile::default();
    let (mut path, mut length, mut spec_id, mut snapshot_id) = (None, None, None, None);
    decoder.record(ty, |d, field| {
        let ty = &field.ty;
        match field.id {
            Some(500) => path = d.string(ty)?,
            Some(501) => length = d.long(ty)?,
            Some(502) => spec_id = d.int(ty)?,
            Some(503) => snapshot_id = d.long(ty)?,
            Some(504) => row.added_files_count = d.int(ty)?,
            Some(505) => row.existing_files_count = d.int(ty)?,
            Some(506) => row.deleted_files_count = d.int(ty)?,
            Some(507) => row.partitions = d.array(ty, read_summary)?,
            Some(512) => row.added_rows_count = d.long(ty)?,
            Some(513) => row.existing_rows_count = d.long(ty)?,
            Some(514) => row.deleted_rows_count = d.long(ty)?,
            Some(515) => row.sequence_number = d.long(ty)?.unwrap_or(0),
            Some(516) => row.min_sequence_number = d.long(ty)?.unwrap_or(0),
            Some(517) => {
                row.content = match d.int(ty)? {
                    None | Some(0) => ManifestContent::Data,
                    Some(1) => ManifestContent::Deletes,
                    Some(other) => return Err(unsupported(format!("manifest content {other}"))),
                }
            }
            Some(519) => row.key_metadata = d.bytes(ty)?,
            Some(520) => row.first_row_id = d.long(ty)?,
            _ => d.skip(ty)?,
        }
        Ok(())
    })?;
    row.path = required(path, "manifest_path")?;
    row.length = required(length, "manifest_length")?;
    row.spec_id = required(spec_id, "partition_spec_id")?;
    row.added_snapshot_id = required(snapshot_id, "added_snapshot_id")?;
    Ok(row)
}

fn read_summary(decoder: &mut Decoder, ty: &Type) -> Result<FieldSummary> {
    let mut summary = FieldSummary::default();
    let mut contains_null = None;
    decoder.record(ty, |d, field| {
        match field.id {
            Some(509) => contains_null = d.boolean(&field.ty)?,
            Some(510) => summary.lower_bound = d.bytes(&field.ty)?,
            Some(511) => summary.upper_bound = d.bytes(&field.ty)?,
            Some(518) => summary.contains_nan = d.boolean(&field.ty)?,
            _ => d.skip(&field.ty)?,
        }
        Ok(())
    })?;
    summary.contains_null = required(contains_null, "contains_null")?;
    Ok(summary)
}

/// Writes the rows as they are: the caller has already given them sequence numbers and first row ids.
pub fn write_manifest_list(header: &ListHeader, manifests: &[ManifestFile]) -> Result<Vec<u8>> {
    let version = header.format_version;
    check_version(version, ManifestContent::Data)?;
    let parent = header.parent_snapshot_id.map_or_else(|| "null".to_owned(), |id| id.to_string());
    let mut keys = vec![
        ("snapshot-id", header.snapshot_id.to_string()),
        ("parent-snapshot-id", parent),
        ("format-version", version.to_string()),
    ];
    if version > 1 {
        keys.push(("sequence-number", header.sequence_number.to_string()));
    }
    if let (3, Some(first_row_id)) = (version, header.first_row_id) {
        keys.push(("first-row-id", first_row_id.to_string()));
    }
    write_container(&fields::manifest_file(version), &keys, "", manifests, |out, row| {
        write_row(out, version, row)
    })
}

fn write_row(out: &mut Encoder, version: u8, row: &ManifestFile) -> Result<()> {
    check_version(version, row.content)?;
    out.string(&row.path);
    out.long(row.length);
    out.int(row.spec_id);
    if version > 1 {
        out.int(row.content as i32);
        out.long(row.sequence_number);
        out.long(row.min_sequence_number);
    }
    out.long(row.added_snapshot_id);
    for count in [
        row.added_files_count.map(i64::from),
        row.existing_files_count.map(i64::from),
        row.deleted_files_count.map(i64::from),
        row.added_rows_count,
        row.existing_rows_count,
        row.deleted_rows_count,
    ] {
        match count {
            _ if version == 1 => out.optional(count, Encoder::long),
            Some(count) => out.long(count),
            // A zero in its place would make readers skip the manifest.
            None => {
                return Err(unsupported(format!(
                    "{} lacks counts that version {version} requires",
                    row.path
                )));
            }
        }
    }
    out.optional(row.partitions.as_deref(), |out, summaries| out.array(summaries, write_summary));
    out.optional(row.key_metadata.as_deref(), Encoder::bytes);
    if version > 2 {
        out.optional(row.first_row_id, Encoder::long);
    }
    Ok(())
}

fn write_summary(out: &mut Encoder, summary: &FieldSummary) {
    out.boolean(summary.contains_null);
    out.optional(summary.contains_nan, Encoder::boolean);
    out.optional(summary.lower_bound.as_deref(), Encoder::bytes);
    out.optional(summary.upper_bound.as_deref(), Encoder::bytes);
}
