//! Avro container files, decoded by the writer's own schema and without regard to logical types.
//!
//! The `iceberg` crate's reader does not suit a server that carries entries from one manifest to another. It
//! trusts the `format-version` header, which some writers omit, and then zeroes every sequence number. It
//! also re-types bounds and partition values, whereas a carried entry must be kept exactly.

mod container;
mod decode;
mod edit;
mod encode;
mod schema;
mod stream;
#[cfg(test)]
mod tests;

pub(crate) use container::{Container, write_container};
pub(crate) use decode::Decoder;
pub(crate) use edit::{Datum, edit_records};
pub(crate) use encode::Encoder;
pub(crate) use schema::{KnownIds, Type};
pub(crate) use stream::BlockStream;

/// Nesting of types, references included. It bounds recursion; a manifest needs seven levels.
pub(crate) const MAX_DEPTH: usize = 32;
/// Decompressed bytes in one block.
const MAX_BLOCK_BYTES: usize = 64 << 20;
/// Decompressed bytes in one file.
const MAX_FILE_BYTES: usize = 512 << 20;
/// Memory for the items decoded from one file, each of which can be far larger than its encoding.
const MAX_DECODED_BYTES: usize = 1 << 30;
/// Text of the schema, which is parsed into a tree.
const MAX_SCHEMA_BYTES: usize = 4 << 20;
/// Memory for that tree, and for that of any other JSON in a header.
pub(crate) const MAX_HEADER_TREE_BYTES: usize = 32 << 20;
/// A file that has come to take this much memory goes on only when no other heavy parse runs.
const HEAVY_BYTES: usize = 96 << 20;
/// Nulls and empty records take no bytes, so a file's size alone does not bound the work of reading it. A
/// file may visit this many values, and `STEPS_PER_BYTE` more for each decompressed byte.
const FREE_STEPS: usize = 1 << 16;
const STEPS_PER_BYTE: usize = 4;
