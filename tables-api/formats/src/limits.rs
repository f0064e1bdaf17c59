//! The sizes that bound a load's memory.

/// Text is read in pieces of this size.
pub const PIECE_BYTES: usize = 1 << 20;
/// Types are first inferred from the rows that take this much memory.
pub const SAMPLE_BYTES: usize = 4 << 20;
pub const BATCH_BYTES: usize = 4 << 20;
pub const BATCH_ROWS: usize = 32_768;

pub const MAX_RECORD_BYTES: usize = 16 << 20;
pub const MAX_COLUMNS: usize = 4096;
pub const MAX_NAME_BYTES: usize = 1024;
pub const MAX_JSON_DEPTH: usize = 128;
/// The memory for a part of a record that is parsed whole, such as the schema in a change event.
pub const MAX_JSON_TREE_BYTES: usize = 64 << 20;
pub const MAX_TYPE_DEPTH: usize = 30;
/// The members of one nested column in one batch.
pub const MAX_NESTED_VALUES: usize = 16 << 20;
/// What must be held whole: a gzipped Parquet or Arrow file, an Arrow batch, its dictionaries.
pub const MAX_HELD_BYTES: usize = 256 << 20;
