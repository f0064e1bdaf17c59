//! Copying every file that a table's snapshots reach: leaves first, then manifests, then their lists.

mod content;
mod destination;
mod ends;

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use futures::future::try_join_all;
use nunatak_catalog::metadata::{DELETED_KEYS, Snapshot, TableMetadata};
use nunatak_files::{
    DataFile, ManifestEntry, ManifestFile, read_manifest, read_manifest_list, relocate_manifest,
    relocate_manifest_list,
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use destination::Destination;
pub use ends::{Ends, Inbound, require_size};

use crate::error::{Result, decoding, failed};
use crate::paths::Paths;
use content::{Content, PathRange};

const SNAPSHOTS_AT_ONCE: usize = 16;
const MANIFESTS_AT_ONCE: usize = 32;
/// As stored. Decoded, they take many times this.
const MANIFEST_BYTES_AT_ONCE: i64 = 8 << 20;

pub struct Copier<'a> {
    ends: &'a dyn Ends,
    paths: &'a Paths,
    /// The manifests that have been copied with all their files, by the path of the copy.
    lengths: Mutex<HashMap<String, i64>>,
    /// The data files that each copied position delete file names, where its entry does not say.
    ranges: Mutex<HashMap<String, PathRange>>,
    /// A permit for each MiB of the delete files in memory.
    rewrites: Semaphore,
}

struct List {
    /// The source's path and bytes. Early snapshots of format 1 have no file.
    file: Option<(String, Bytes)>,
    manifests: Vec<ManifestFile>,
}

struct Manifest {
    path: String,
    bytes: Bytes,
    entries: Vec<ManifestEntry>,
}

pub fn require_relocatable(source: &TableMetadata) -> Result<()> {
    if !source.encryption_keys.is_empty() || source.properties.contains_key("encryption.key-id") {
        return Err(failed("the table uses Iceberg's encryption, so its paths cannot be rewritten"));
    }
    Ok(())
}

impl<'a> Copier<'a> {
    pub fn new(ends: &'a dyn Ends, paths: &'a Paths) -> Self {
        let (lengths, ranges) = Default::default();
        Self { ends, paths, lengths, ranges, rewrites: Semaphore::new(content::REWRITE_MIB as usize) }
    }

    /// `copy` is `source` with the destination's paths, and `held` what the table there has now.
    pub async fn copy(
        &self,
        source: &TableMetadata,
        copy: &TableMetadata,
        held: Option<&TableMetadata>,
    ) -> Result<()> {
        let mut known = HashMap::<i64, &Snapshot>::new();
        for snapshot in held.map_or(&[][..], |held| &held.snapshots) {
            known.insert(snapshot.snapshot_id, snapshot);
        }
        let mut new = Vec::<&Snapshot>::new();
        for (snapshot, relocated) in source.snapshots.iter().zip(&copy.snapshots) {
            if known.get(&snapshot.snapshot_id).copied() != Some(&**relocated) {
                new.push(snapshot);
            }
        }
        let mut held_lists = Vec::new();
        for snapshot in &new {
            let parent = snapshot.parent_snapshot_id.and_then(|id| known.remove(&id));
            held_lists.extend(parent.and_then(|parent| parent.manifest_list.clone()));
        }
        self.copy_new(source, new, held_lists).await
    }

    /// Copies the snapshots `new`, and the files that belong to no snapshot. What `held_lists` name is passed over,
    /// so the table at the destination must reach them. Any other manifest there is not pinned, and may have lost a
    /// file.
    pub async fn copy_new(
        &self,
        source: &TableMetadata,
        mut new: Vec<&Snapshot>,
        held_lists: Vec<String>,
    ) -> Result<()> {
        // Oldest first, so that a file has arrived before the entry that says it was deleted.
        new.sort_by_key(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms));
        for list in held_lists {
            let bytes = self.ends.read_copy(&list).await?;
            let manifests = decoding(&list, move || read_manifest_list(bytes)).await?;
            self.lengths.lock().extend(manifests.into_iter().map(|listed| (listed.path, listed.length)));
        }
        for snapshots in new.chunks(SNAPSHOTS_AT_ONCE) {
            self.copy_snapshots(snapshots).await?;
        }
        self.copy_contents(self.deleted_keys(source, &new)).await?;
        self.copy_contents(self.statistics(source)).await
    }

    /// The files in which Nunatak keeps the keys that upserts have deleted. Nothing states their sizes.
    fn deleted_keys(&self, table: &TableMetadata, new: &[&Snapshot]) -> Vec<Content> {
        let summaries = new.iter().map(|snapshot| &snapshot.summary);
        let lists = summaries.chain([&table.properties]).filter_map(|entries| entries.get(DELETED_KEYS));
        let paths: HashSet<&str> = lists.flat_map(|list| table.deleted_key_paths(list)).collect();
        let content = |path: &str| Content {
            local: self.paths.of_data(path),
            file: DataFile { path: path.into(), ..DataFile::default() },
            stated: None,
        };
        paths.into_iter().map(content).collect()
    }

    fn statistics(&self, table: &TableMetadata) -> Vec<Content> {
        let of_table = table.statistics.iter().map(|file| (&file.statistics_path, file.file_size_in_bytes));
        let of_partitions =
            table.partition_statistics.iter().map(|file| (&file.statistics_path, file.file_size_in_bytes));
        let content = |(path, size): (&String, i64)| Content {
            local: self.paths.of_metadata(path),
            file: DataFile { path: path.clone(), ..DataFile::default() },
            stated: Some(size),
        };
        of_table.chain(of_partitions).map(content).collect()
    }

    async fn copy_snapshots(&self, snapshots: &[&Snapshot]) -> Result<()> {
        let reads: Vec<_> = snapshots.iter().map(|snapshot| self.read_list(snapshot)).collect();
        let lists = try_join_all(reads).await?;
        for batch in self.missing_manifests(&lists) {
            let reads: Vec<_> = batch.into_iter().map(|listed| self.read_manifest(listed)).collect();
            let manifests = try_join_all(reads).await?;
            self.copy_contents(self.live_files(&manifests)).await?;
            let writes: Vec<_> =
                manifests.into_iter().map(|manifest| self.write_manifest(manifest)).collect();
            try_join_all(writes).await?;
        }
        let writes: Vec<_> = lists.into_iter().map(|list| self.write_list(list)).collect();
        try_join_all(writes).await.map(drop)
    }

    /// In batches that fit in memory together.
    fn missing_manifests(&self, lists: &[List]) -> Vec<Vec<ManifestFile>> {
        let (lengths, mut seen) = (self.lengths.lock(), HashSet::new());
        let (mut batches, mut bytes) = (Vec::<Vec<ManifestFile>>::new(), 0_i64);
        for listed in lists.iter().flat_map(|list| &list.manifests) {
            if !seen.insert(&listed.path) || lengths.contains_key(&self.paths.of_metadata(&listed.path)) {
                continue;
            }
            bytes = bytes.saturating_add(listed.length);
            match batches.last_mut() {
                Some(batch) if batch.len() < MANIFESTS_AT_ONCE && bytes <= MANIFEST_BYTES_AT_ONCE => {
                    batch.push(listed.clone());
                }
                _ => {
                    batches.push(vec![listed.clone()]);
                    bytes = listed.length;
                }
            }
        }
        batches
    }

    /// The file of a deleted entry is live in an earlier snapshot, or else has expired with it.
    fn live_files(&self, manifests: &[Manifest]) -> Vec<Content> {
        let live = manifests.iter().flat_map(|manifest| &manifest.entries).filter(|entry| entry.is_live());
        live.map(|entry| Content::of(&entry.file, self.paths)).collect()
    }

    async fn read_list(&self, snapshot: &Snapshot) -> Result<List> {
        let Some(path) = snapshot.manifest_list.clone() else {
            let bare = |path: &String| ManifestFile { path: path.clone(), ..ManifestFile::default() };
            return Ok(List { file: None, manifests: snapshot.manifests.iter().map(bare).collect() });
        };
        let bytes = self.ends.read_original(&path, None).await?;
        let file = Some((path.clone(), bytes.clone()));
        Ok(List { file, manifests: decoding(&path, move || read_manifest_list(bytes)).await? })
    }

    async fn read_manifest(&self, listed: ManifestFile) -> Result<Manifest> {
        let path = listed.path.clone();
        let bytes = self.ends.read_original(&path, None).await?;
        let stored = bytes.clone();
        let entries = decoding(&path, move || read_manifest(stored, &listed)).await?;
        Ok(Manifest { path, bytes, entries })
    }

    async fn write_manifest(&self, Manifest { path, bytes, mut entries }: Manifest) -> Result<()> {
        let (local, fetched) = (self.paths.of_metadata(&path), bytes.len() as u64);
        let length = match self.ends.size_of(&local).await? {
            Some(length) => length,
            None if self.ends.only_counts(&local, fetched) => 0,
            None => {
                for entry in &mut entries {
                    self.relocate(&mut entry.file).await?;
                }
                let written = decoding(&path, move || relocate_manifest(bytes, &entries)).await?;
                self.ends.write(&local, written, fetched).await?
            }
        };
        self.lengths.lock().insert(local, length);
        Ok(())
    }

    async fn write_list(&self, List { file, mut manifests }: List) -> Result<()> {
        let Some((path, bytes)) = file else { return Ok(()) };
        let (local, fetched) = (self.paths.of_metadata(&path), bytes.len() as u64);
        if self.ends.size_of(&local).await?.is_some() || self.ends.only_counts(&local, fetched) {
            return Ok(());
        }
        for listed in &mut manifests {
            listed.path = self.paths.of_metadata(&listed.path);
            let length = self.lengths.lock().get(&listed.path).copied();
            listed.length = length.ok_or_else(|| failed(format!("{} was not copied", listed.path)))?;
        }
        let written = decoding(&path, move || relocate_manifest_list(bytes, &manifests)).await?;
        self.ends.write(&local, written, fetched).await.map(drop)
    }
}
