//! Making manifests and their lists name files that have moved.
//!
//! They are edited and not written anew, so what an entry inherits it goes on inheriting. That matters because
//! two lists can give one manifest different row ids.

use bytes::Bytes;

use super::{DataFile, FileContent, ManifestEntry, ManifestFile, list, read};
use crate::avro::{Datum, edit_records};
use crate::error::Result;

const DATA_FILE_ID: i32 = 2;

/// `manifests` are the list's rows as read, with new paths and lengths.
pub fn relocate_manifest_list(bytes: Bytes, manifests: &[ManifestFile]) -> Result<Vec<u8>> {
    edit_records(bytes, list::KNOWN_IDS, None, manifests, |manifest, id| match id {
        500 => Some(Datum::Bytes(manifest.path.as_bytes())),
        501 => Some(Datum::Integer(manifest.length)),
        _ => None,
    })
}

/// `entries` are the manifest's as read, with new paths. Position deletes are rewritten when they move, so their
/// format, size, metrics, split offsets and referenced file are taken too.
pub fn relocate_manifest(bytes: Bytes, entries: &[ManifestEntry]) -> Result<Vec<u8>> {
    edit_records(bytes, read::KNOWN_IDS, Some(DATA_FILE_ID), entries, |entry, id| new_value(&entry.file, id))
}

fn new_value(file: &DataFile, id: i32) -> Option<Datum<'_>> {
    Some(match id {
        100 => Datum::Bytes(file.path.as_bytes()),
        _ if file.content != FileContent::PositionDeletes => return None,
        101 => Datum::Bytes(file.format.as_bytes()),
        104 => Datum::Integer(file.size),
        108 => counts(&file.metrics.column_sizes),
        109 => counts(&file.metrics.value_counts),
        110 => counts(&file.metrics.null_value_counts),
        137 => counts(&file.metrics.nan_value_counts),
        125 => bounds(&file.metrics.lower_bounds),
        128 => bounds(&file.metrics.upper_bounds),
        132 => Datum::List(file.split_offsets.iter().copied().map(Datum::Integer).collect()),
        143 => file.referenced_data_file.as_ref().map_or(Datum::Null, |path| Datum::Bytes(path.as_bytes())),
        _ => return None,
    })
}

fn counts(counts: &[(i32, i64)]) -> Datum<'_> {
    Datum::List(counts.iter().map(|(id, count)| Datum::Pair(*id, Box::new(Datum::Integer(*count)))).collect())
}

fn bounds(bounds: &[(i32, Bytes)]) -> Datum<'_> {
    Datum::List(bounds.iter().map(|(id, bound)| Datum::Pair(*id, Box::new(Datum::Bytes(bound)))).collect())
}
