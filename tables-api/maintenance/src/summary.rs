//! Counting what a commit changes, for its snapshot's summary and the job's report.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use nunatak_catalog::metadata::Snapshot;
use nunatak_files::{DataFile, FileContent};

/// Each total of a summary, with the counts that raise and lower it.
const TOTALS: [(&str, &str, &str); 6] = [
    ("total-data-files", "added-data-files", "deleted-data-files"),
    ("total-records", "added-records", "deleted-records"),
    ("total-files-size", "added-files-size", "removed-files-size"),
    ("total-delete-files", "added-delete-files", "removed-delete-files"),
    ("total-position-deletes", "added-position-deletes", "removed-position-deletes"),
    ("total-equality-deletes", "added-equality-deletes", "removed-equality-deletes"),
];

#[derive(Default)]
pub struct Tally {
    /// By their names in a summary.
    counts: BTreeMap<&'static str, i64>,
    /// Live rows that are gone.
    pub removed_rows: i64,
    pub manifests_replaced: i64,
    pub manifests_created: i64,
}

impl Tally {
    fn raise(&mut self, counts: impl IntoIterator<Item = (&'static str, i64)>) {
        for (name, by) in counts {
            self.counts.insert(name, self.get(name).saturating_add(by));
        }
    }

    /// By its name in a summary.
    pub fn get(&self, name: &str) -> i64 {
        self.counts.get(name).copied().unwrap_or(0)
    }

    pub fn add(&mut self, file: &DataFile) {
        let (files, rows) = match file.content {
            FileContent::Data => ("added-data-files", "added-records"),
            FileContent::EqualityDeletes => ("added-equality-delete-files", "added-equality-deletes"),
            FileContent::PositionDeletes if file.content_offset.is_some() => {
                ("added-dvs", "added-position-deletes")
            }
            FileContent::PositionDeletes => ("added-position-delete-files", "added-position-deletes"),
        };
        let size = file.content_size.unwrap_or(file.size);
        self.raise([(files, 1), (rows, file.record_count), ("added-files-size", size)]);
        self.raise((file.content != FileContent::Data).then_some(("added-delete-files", 1)));
    }

    pub fn remove(&mut self, file: &DataFile) {
        let (files, rows) = match file.content {
            FileContent::Data => ("deleted-data-files", "deleted-records"),
            FileContent::EqualityDeletes => ("removed-equality-delete-files", "removed-equality-deletes"),
            FileContent::PositionDeletes if file.content_offset.is_some() => {
                ("removed-dvs", "removed-position-deletes")
            }
            FileContent::PositionDeletes => ("removed-position-delete-files", "removed-position-deletes"),
        };
        let size = file.content_size.unwrap_or(file.size);
        self.raise([(files, 1), (rows, file.record_count), ("removed-files-size", size)]);
        self.raise((file.content != FileContent::Data).then_some(("removed-delete-files", 1)));
    }

    pub fn files_in(&self) -> i64 {
        self.get("deleted-data-files")
    }

    pub fn files_out(&self) -> i64 {
        self.get("added-data-files")
    }

    pub fn delete_files(&self) -> i64 {
        self.get("removed-delete-files")
    }

    pub fn bytes_freed(&self) -> i64 {
        self.get("removed-files-size").saturating_sub(self.get("added-files-size"))
    }

    pub(crate) fn summary(&self, parent: Option<&Snapshot>) -> BTreeMap<String, String> {
        let totals = TOTALS.into_iter().filter_map(|(total, added, removed)| {
            let before: i64 = parent.map_or(Some(0), |parent| parent.summary.get(total)?.parse().ok())?;
            Some((total, before.checked_add(self.get(added))?.checked_sub(self.get(removed))?))
        });
        let manifests =
            [("manifests-created", self.manifests_created), ("manifests-replaced", self.manifests_replaced)];
        let counts = self.counts.iter().map(|(name, count)| (*name, *count)).chain(manifests).chain(totals);
        counts.map(|(name, count)| (name.into(), count.to_string())).collect()
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.raise(other.counts);
        self.removed_rows += other.removed_rows;
        self.manifests_replaced += other.manifests_replaced;
        self.manifests_created += other.manifests_created;
    }
}
