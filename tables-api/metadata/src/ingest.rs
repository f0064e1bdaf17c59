//! What upserts keep in a table's properties and in its snapshots' summaries.

use crate::{Snapshot, TableMetadata};

/// The field ids of the key, with commas between them, and that of the cursor.
pub const KEY_PROPERTY: &str = "nunatak.ingest.key";
pub const CURSOR_PROPERTY: &str = "nunatak.ingest.cursor";
/// A property and a summary's key. Its first line says which key and cursor it is for, and each other line is the
/// path of a file of deleted keys.
pub const DELETED_KEYS: &str = "nunatak.ingest.deleted-keys";

/// Hadoop's `s3a://` names the same files as `s3://`.
fn without_scheme(path: &str) -> &str {
    path.split_once("://").map_or(path, |(_, rest)| rest)
}

impl TableMetadata {
    /// The files that are reachable without a manifest: statistics, and deleted keys. One may come several times.
    pub fn attached_paths(&self) -> impl Iterator<Item = &str> {
        self.statistics_paths().chain(self.all_deleted_key_paths())
    }

    /// One may come several times.
    pub fn all_deleted_key_paths(&self) -> impl Iterator<Item = &str> {
        let listing = self.snapshots.iter().filter(|snapshot| snapshot.lists_deleted_keys);
        let summaries = listing.map(|snapshot| &snapshot.summary);
        let lists = summaries.chain([&self.properties]).filter_map(|entries| entries.get(DELETED_KEYS));
        lists.flat_map(|list| self.deleted_key_paths(list))
    }

    /// A list that was copied from another table names nothing.
    pub fn deleted_key_paths<'a>(&'a self, list: &'a str) -> impl Iterator<Item = &'a str> {
        let home = without_scheme(&self.location).trim_end_matches('/');
        let is_inside = move |path: &&str| {
            without_scheme(path).strip_prefix(home).is_some_and(|rest| rest.starts_with('/'))
        };
        list.lines().skip(1).filter(is_inside)
    }

    /// The list that holds for `head`: its own or its nearest ancestor's, or the property if that may have expired.
    pub fn deleted_keys_at(&self, head: &Snapshot) -> Option<&String> {
        if !self.properties.contains_key(KEY_PROPERTY) {
            return None;
        }
        let mut is_history_cut = false;
        for snapshot in self.ancestors(head.snapshot_id) {
            if let Some(list) = snapshot.summary.get(DELETED_KEYS) {
                return Some(list);
            }
            is_history_cut = snapshot.parent_snapshot_id.is_some();
        }
        self.properties.get(DELETED_KEYS).filter(|_| is_history_cut)
    }

    /// Makes the property main's list, before snapshots go. A rollback or a fast-forward has left it behind.
    pub(crate) fn settle_deleted_keys(&mut self) {
        if !self.properties.contains_key(KEY_PROPERTY) {
            return;
        }
        let list = self.current_snapshot().and_then(|head| self.deleted_keys_at(head));
        match list.filter(|list| list.lines().count() > 1).cloned() {
            Some(list) => self.properties.insert(DELETED_KEYS.into(), list),
            None => self.properties.remove(DELETED_KEYS),
        };
    }
}
