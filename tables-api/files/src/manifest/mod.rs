//! Manifests and manifest lists, in format versions 1 to 3.
//!
//! Readers go by the fields that a file has, never by the version that its header claims. A required field
//! that is missing is an error and never a default, because clean-up deletes whatever these files omit.

mod fields;
mod list;
mod partition;
mod read;
mod relocate;
#[cfg(test)]
mod tests;
mod write;

use bytes::Bytes;

use crate::error::{Result, malformed, unsupported};

pub use list::{ListHeader, read_manifest_list, write_manifest_list};
pub use partition::normalize_partitions;
pub use read::{Manifest, read_manifest};
pub use relocate::{relocate_manifest, relocate_manifest_list};
pub use write::{ManifestHeader, write_manifest};

/// The reserved ids of a position delete file's columns.
pub const DELETED_PATH_ID: i32 = 2_147_483_546;
pub const DELETED_POSITION_ID: i32 = 2_147_483_545;

#[derive(Default, Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ManifestContent {
    #[default]
    Data = 0,
    Deletes = 1,
}

/// One row of a manifest list. A count that is `None` must be taken as non-zero.
#[derive(Default, Clone, Debug, PartialEq)]
pub struct ManifestFile {
    pub path: String,
    pub length: i64,
    pub spec_id: i32,
    pub content: ManifestContent,
    pub sequence_number: i64,
    pub min_sequence_number: i64,
    pub added_snapshot_id: i64,
    pub added_files_count: Option<i32>,
    pub existing_files_count: Option<i32>,
    pub deleted_files_count: Option<i32>,
    pub added_rows_count: Option<i64>,
    pub existing_rows_count: Option<i64>,
    pub deleted_rows_count: Option<i64>,
    /// One for each field of the partition spec.
    pub partitions: Option<Vec<FieldSummary>>,
    pub key_metadata: Option<Bytes>,
    pub first_row_id: Option<i64>,
}

/// The range of a partition field in a manifest. Absent bounds say that every value is null or NaN.
#[derive(Default, Clone, Debug, PartialEq)]
pub struct FieldSummary {
    pub contains_null: bool,
    pub contains_nan: Option<bool>,
    pub lower_bound: Option<Bytes>,
    pub upper_bound: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// One row of a manifest, with everything that it inherits filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct ManifestEntry {
    pub status: Status,
    pub snapshot_id: i64,
    /// The data sequence number, which decides the deletes that apply.
    pub sequence_number: i64,
    /// Unknown for entries carried over by writers older than the field.
    pub file_sequence_number: Option<i64>,
    pub file: DataFile,
}

impl ManifestEntry {
    pub fn is_live(&self) -> bool {
        self.status != Status::Deleted
    }
}

#[derive(Default, Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FileContent {
    #[default]
    Data = 0,
    PositionDeletes = 1,
    EqualityDeletes = 2,
}

impl FileContent {
    pub fn belongs_in(self) -> ManifestContent {
        match self {
            Self::Data => ManifestContent::Data,
            Self::PositionDeletes | Self::EqualityDeletes => ManifestContent::Deletes,
        }
    }
}

/// A data or delete file. Its lists are empty where the manifest has a null.
#[derive(Default, Clone, Debug, PartialEq)]
pub struct DataFile {
    pub content: FileContent,
    pub path: String,
    /// In upper case: `PARQUET`, `AVRO`, `ORC` or `PUFFIN`.
    pub format: String,
    /// Values by partition field id.
    pub partition: Vec<(i32, PartitionValue)>,
    pub record_count: i64,
    pub size: i64,
    pub metrics: Metrics,
    pub key_metadata: Option<Bytes>,
    pub split_offsets: Vec<i64>,
    pub equality_ids: Vec<i32>,
    pub sort_order_id: Option<i32>,
    pub first_row_id: Option<i64>,
    pub referenced_data_file: Option<String>,
    pub content_offset: Option<i64>,
    pub content_size: Option<i64>,
}

/// Statistics by column id. Bounds are in Iceberg's single-value form.
#[derive(Default, Clone, Debug, PartialEq)]
pub struct Metrics {
    pub column_sizes: Vec<(i32, i64)>,
    pub value_counts: Vec<(i32, i64)>,
    pub null_value_counts: Vec<(i32, i64)>,
    pub nan_value_counts: Vec<(i32, i64)>,
    pub lower_bounds: Vec<(i32, Bytes)>,
    pub upper_bounds: Vec<(i32, Bytes)>,
}

/// A partition value as it is stored. The order serves for grouping and is not Iceberg's sort order.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum PartitionValue {
    Null,
    Bool(bool),
    /// An int, long, date, time or timestamp.
    Integer(i64),
    /// The bits of an `f64`. A float is widened first.
    Float(u64),
    /// A string, binary, fixed, UUID or big-endian unscaled decimal.
    Bytes(Bytes),
}

fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| malformed(format!("the required field {name} is missing")))
}

fn check_version(format_version: u8, content: ManifestContent) -> Result<()> {
    match (format_version, content) {
        (1, ManifestContent::Deletes) => Err(unsupported("delete files in format version 1")),
        (1..=3, _) => Ok(()),
        _ => Err(unsupported(format!("format version {format_version}"))),
    }
}
