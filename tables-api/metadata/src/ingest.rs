//! What upserts keep in a table's properties and in its snapshots' summaries.

use crate::TableMetadata;

/// The field ids of the key, with commas between them, and that of the cursor.
pub const KEY_PROPERTY: &str = "nunatak.ingest.key";
pub const CURSOR_PROPERTY: &str = "nunatak.ingest.cursor";
/// A property and a summary's key. Its first line says which key and cursor it is for, and each other line is the
/// path of a file of deleted keys.
pub const DELETED_KEYS: &str = "nunatak.ingest.deleted-keys";

impl TableMetadata {
    /// The files that are reachable without a manifest: statistics, and deleted keys. One may come several times.
    pub fn attached_paths(&self) -> impl Iterator<Item = &str> {
        let summaries = self.snapshots.iter().map(|snapshot| &snapshot.summary);
        let lists = summaries.chain([&self.properties]).filter_map(|entries| entries.get(DELETED_KEYS));
        self.statistics_paths().chain(lists.flat_map(|list| self.deleted_key_paths(list)))
    }

    /// A list that was copied from another table names nothing.
    pub fn deleted_key_paths<'a>(&'a self, list: &'a str) -> impl Iterator<Item = &'a str> {
        list.lines().skip(1).filter(|path| path.starts_with(&self.location))
    }
}
