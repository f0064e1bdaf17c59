//! The files of an Iceberg table: manifest lists, manifests, data and deletes.
//!
//! Everything here is synchronous, bytes in and bytes out. Callers fetch and store the objects.

mod avro;
mod error;
mod manifest;
mod memory;
pub mod rows;

pub use error::{FileError, Result};
pub use manifest::{
    DELETED_PATH_ID, DELETED_POSITION_ID, DataFile, FieldSummary, FileContent, ListHeader, Manifest,
    ManifestContent, ManifestEntry, ManifestFile, ManifestHeader, Metrics, PartitionValue, Status,
    normalize_partitions, read_manifest, read_manifest_list, relocate_manifest, relocate_manifest_list,
    write_manifest, write_manifest_list,
};
pub use memory::{ParseTurn, check_json, weigh_json};
