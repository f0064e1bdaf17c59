//! The files of an Iceberg table: manifest lists, manifests and Parquet data.
//!
//! Everything here is synchronous, bytes in and bytes out. Callers fetch and store the objects.

mod avro;
mod error;
mod manifest;
pub mod parquet_rewrite;

pub use error::{FileError, Result};
pub use manifest::{
    DataFile, FieldSummary, FileContent, ListHeader, ManifestContent, ManifestEntry, ManifestFile,
    ManifestHeader, Metrics, PartitionValue, Status, normalize_partitions, read_manifest, read_manifest_list,
    write_manifest, write_manifest_list,
};
