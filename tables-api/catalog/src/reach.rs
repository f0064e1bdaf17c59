//! Which files a table can reach: from every snapshot in its metadata, its metadata log, its statistics and its
//! companion.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{Catalog, Companion, Loaded, Location, Result, TableId};

const CACHED_TABLES: usize = 32;

pub(crate) struct Cache(quick_cache::sync::Cache<TableId, Arc<Mutex<Reach>>>);

impl Default for Cache {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::new(CACHED_TABLES))
    }
}

/// Files are kept as hashes of their tidy paths, where a collision only keeps a file. What has been read is kept
/// by its path, since there a collision would hide files.
#[derive(Default)]
pub struct Reach {
    hasher: RandomState,
    metadata_location: String,
    side_files: HashSet<u64>,
    snapshot_files: HashSet<u64>,
    read_lists: HashSet<String>,
    read_manifests: HashSet<String>,
    companion_location: Option<String>,
    companion_files: HashSet<u64>,
}

impl Reach {
    fn hash(&self, file: &Location) -> u64 {
        self.hasher.hash_one((&file.bucket, file.tidy_key()))
    }

    pub fn contains(&self, file: &Location) -> bool {
        let hash = self.hash(file);
        [&self.snapshot_files, &self.side_files, &self.companion_files]
            .iter()
            .any(|files| files.contains(&hash))
    }

    fn add(&mut self, path: &str) {
        if let Ok(file) = Location::parse(path) {
            self.snapshot_files.insert(self.hash(&file));
        }
    }
}

impl Loaded {
    /// The reachable files that belong to no snapshot.
    pub fn side_files(&self) -> impl Iterator<Item = &str> {
        let logged = self.metadata.metadata_log.iter().map(|entry| &*entry.metadata_file);
        logged.chain(self.metadata.attached_paths()).chain([&*self.metadata_location])
    }
}

impl Catalog {
    /// Fails if any manifest cannot be read. Hold the result briefly: deletes of the table's files wait for it.
    pub async fn reach(&self, loaded: &Loaded) -> Result<OwnedMutexGuard<Reach>> {
        let slot = self
            .reach
            .0
            .get_or_insert_with(&loaded.table.id, || Ok::<_, crate::CatalogError>(Arc::default()))?;
        let mut cached = slot.lock_owned().await;
        if cached.metadata_location != loaded.metadata_location {
            // Taken out, so that a failure or a cancellation leaves nothing half-built behind.
            *cached = self.extend_reach(std::mem::take(&mut *cached), loaded).await?;
        }
        let companion = loaded.table.keying.companion.as_ref();
        let location = companion.map(|companion| companion.metadata_location.clone());
        if cached.companion_location != location {
            let files = match companion {
                Some(companion) => self.companion_files(&cached, companion).await?,
                None => HashSet::new(),
            };
            (cached.companion_location, cached.companion_files) = (location, files);
        }
        Ok(cached)
    }

    async fn companion_files(&self, reach: &Reach, companion: &Companion) -> Result<HashSet<u64>> {
        let hash = |path: &str| Location::parse(path).ok().map(|file| reach.hash(&file));
        let mut files: HashSet<_> = hash(&companion.metadata_location).into_iter().collect();
        let Some(list) = &companion.manifest_list else { return Ok(files) };
        files.extend(hash(list));
        for manifest in self.files.list_at(list).await? {
            files.extend(hash(&manifest.path));
            files.extend(
                self.files.entries(&manifest).await?.iter().filter_map(|entry| hash(&entry.file.path)),
            );
        }
        Ok(files)
    }

    async fn extend_reach(&self, mut reach: Reach, loaded: &Loaded) -> Result<Reach> {
        let snapshots = &loaded.metadata.snapshots;
        let lists: HashSet<_> = snapshots.iter().map(|snapshot| snapshot.manifest_list.as_ref()).collect();
        let only_grew =
            !lists.contains(&None) && reach.read_lists.iter().all(|list| lists.contains(&Some(list)));
        if !only_grew || reach.read_lists.is_empty() {
            reach = Reach::default();
        }
        for snapshot in snapshots {
            if let Some(list) = &snapshot.manifest_list {
                if !reach.read_lists.insert(list.clone()) {
                    continue;
                }
                reach.add(list);
            }
            for manifest in self.files.manifests(snapshot).await? {
                if !reach.read_manifests.contains(&manifest.path) {
                    let entries = self.files.entries(&manifest).await?;
                    entries
                        .iter()
                        .filter(|entry| entry.is_live())
                        .for_each(|entry| reach.add(&entry.file.path));
                    reach.add(&manifest.path);
                    reach.read_manifests.insert(manifest.path);
                }
            }
        }
        reach.side_files =
            loaded.side_files().filter_map(|path| Some(reach.hash(&Location::parse(path).ok()?))).collect();
        reach.metadata_location.clone_from(&loaded.metadata_location);
        Ok(reach)
    }
}
