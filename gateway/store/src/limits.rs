//! The sizes that the store accepts, as AWS documents them for S3.

pub const MAX_KEY_BYTES: usize = 1024;
/// The most that one PUT, one part or one copy may carry.
pub const MAX_BODY_BYTES: u64 = 5 << 30;
pub const MAX_OBJECT_BYTES: u64 = 5 << 40;
/// The least size of every part but the last.
pub const MIN_PART_BYTES: u64 = 5 << 20;
pub const MAX_PARTS: u32 = 10_000;
