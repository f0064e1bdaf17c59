//! Iceberg table metadata, formats 1 to 3, and the function that commits changes to it.
//!
//! Nothing here reads a file, a clock or a random number; times are milliseconds since the epoch. Each
//! record keeps the fields that it does not model in `extra`, so they survive a round trip.

mod commit;
mod create;
mod format;
mod ingest;
mod json;
mod layout;
mod metadata;
mod requirement;
mod retention;
mod schema;
mod snapshot;
#[cfg(test)]
mod tests;
mod types;
mod update;
pub mod view;

pub use commit::commit;
pub use create::{NewTable, create};
pub use ingest::{CURSOR_PROPERTY, DELETED_KEYS, KEY_PROPERTY};
pub use json::Extra;
pub use layout::{Direction, NullOrder, PartitionField, PartitionSpec, SortField, SortOrder};
pub use metadata::{
    BlobMetadata, EncryptedKey, MetadataLogEntry, PartitionStatisticsFile, SnapshotLogEntry, StatisticsFile,
    TableMetadata,
};
pub use requirement::Requirement;
pub use retention::{Expiry, Retention, expirable};
pub use schema::{KEY_FIELD_IDS, Schema};
pub use snapshot::{MAIN_BRANCH, RefKind, Snapshot, SnapshotRef};
pub use types::{Field, Nested, Type};
pub use update::{LAST_ADDED, Update, is_replay};

/// Why metadata or a change to it was not accepted. Nothing has changed in either case.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The table moved on; the client may reload it and try again.
    #[error("{0}")]
    Conflict(String),
    /// The input is wrong, and will be wrong the next time too.
    #[error("{0}")]
    Invalid(String),
}

/// Returns `Refusal::Invalid` with the message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Refusal::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
