//! The manifest lists of merged appends. Each builds on the one before, so they stay in memory until their
//! draft lands, and then share one sync with its metadata file.

use futures::future::join_all;
use nunatak_files::ManifestFile;
use nunatak_store::{KeySource, Pin};
use nunatak_table_metadata::Snapshot;

use crate::{Files, Location, Result};

pub(crate) struct UnwrittenList {
    pub path: String,
    pub location: Location,
    pub bytes: bytes::Bytes,
    pub encryption: Option<KeySource>,
    /// As read back from `bytes`.
    pub manifests: Vec<ManifestFile>,
}

#[derive(Default)]
pub(crate) struct UnwrittenLists(pub Vec<UnwrittenList>);

impl UnwrittenLists {
    pub fn get(&self, path: &str) -> Option<&[ManifestFile]> {
        self.0.iter().rev().find(|list| list.path == path).map(|list| &*list.manifests)
    }

    pub async fn manifests(&self, files: &Files, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        match snapshot.manifest_list.as_deref().and_then(|path| self.get(path)) {
            Some(manifests) => Ok(manifests.to_vec()),
            None => files.manifests(snapshot).await,
        }
    }

    /// The files are born pinned.
    pub async fn write(self, files: &Files, pin: Pin) -> Result<()> {
        let mut writes = Vec::new();
        for list in self.0 {
            writes.push(files.write_list(list, pin));
        }
        join_all(writes).await.into_iter().collect()
    }
}
