//! A backup where it is kept: a folder, or a prefix in an object store.
//!
//! Large bodies are under `bodies/`, as in a data folder. All else is in chunks of rows, named by what they hold.
//! Nothing is overwritten but the manifest, which names the chunks and is written last.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, LocalBoxStream};
use futures::{StreamExt, TryStreamExt};
use nunatak_meta::Millis;
use nunatak_store::StoredBody;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Name;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};

use super::rows::{self, Row};
use super::steps::{Keys, body_in};
use crate::{Error, Result, require_format};

/// Holds all of a backup but its large bodies.
pub const PACKED_FOLDER: &str = "nunatak-backup";
const MANIFEST: &str = "nunatak-backup/complete.json";
/// The id of the store that is backed up here. It is written first.
const SOURCE: &str = "nunatak-backup/source";
const CHUNKS: &str = "nunatak-backup/rows";
const BODIES: &str = "bodies";
const DELETES_AT_ONCE: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// Of the cut.
    pub time: Millis,
    pub keys: Keys,
    pub index: Vec<String>,
    pub pointers: Vec<String>,
    /// Chunks of small bodies.
    pub packs: Vec<String>,
    /// For each folder of large bodies, the chunk that lists them.
    pub folders: BTreeMap<String, String>,
}

pub struct Archive {
    store: Arc<dyn ObjectStore>,
    /// For messages.
    pub(super) label: String,
}

pub fn body_name(body: StoredBody) -> String {
    format!("{BODIES}/{}", body.path())
}

async fn send(upload: &mut dyn MultipartUpload, mut parts: LocalBoxStream<'_, Result<Bytes>>) -> Result<()> {
    let mut next = parts.try_next().await?;
    while let Some(part) = next {
        let (sent, following) = futures::join!(upload.put_part(part.into()), parts.try_next());
        sent?;
        next = following?;
    }
    upload.complete().await?;
    Ok(())
}

impl Archive {
    pub fn in_store(store: Arc<dyn ObjectStore>, label: &str) -> Self {
        Self { store, label: label.into() }
    }

    /// The folder must exist.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let store = LocalFileSystem::new_with_prefix(folder)?.with_fsync(true).with_automatic_cleanup(true);
        Ok(Self::in_store(Arc::new(store), &folder.display().to_string()))
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        match self.store.get(&Name::from(name)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.bytes().await?)),
        }
    }

    async fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        Ok(self.store.put(&Name::from(name), bytes.into()).await.map(drop)?)
    }

    /// The sizes of the objects under a folder, by their whole names.
    async fn sizes(&self, folder: &str) -> Result<HashMap<String, u64>> {
        let listed = self.store.list(Some(&Name::from(folder)));
        Ok(listed.map_ok(|object| (object.location.to_string(), object.size)).try_collect().await?)
    }

    /// Takes the place for the store `id`. What a backup does not need is deleted, so nothing else may be there.
    pub(super) async fn claim(&self, id: &str) -> Result<()> {
        let refuse = |cause: &str| Err(Error::Refused(format!("{} {cause}", self.label)));
        match self.get(SOURCE).await? {
            Some(source) if source == id.as_bytes() => return Ok(()),
            Some(_) => return refuse("holds a backup of another server; choose an empty place"),
            None => {}
        }
        let mut listed = self.store.list(None);
        while let Some(object) = listed.try_next().await? {
            if object.location.as_ref() != "lock" {
                return refuse("is not empty, and holds no backup");
            }
        }
        self.put(SOURCE, Bytes::copy_from_slice(id.as_bytes())).await
    }

    /// `None` until a first backup is complete.
    pub(super) async fn manifest(&self) -> Result<Option<Manifest>> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let Some(text) = self.get(MANIFEST).await? else { return Ok(None) };
        // The parser's own report may quote a key.
        let damaged =
            |_: serde_json::Error| Error::Damaged(format!("{MANIFEST} in {} is damaged", self.label));
        let Head { format } = serde_json::from_slice(&text).map_err(damaged)?;
        require_format(&format!("the backup in {}", self.label), &format.to_string())?;
        serde_json::from_slice(&text).map(Some).map_err(damaged)
    }

    pub(super) async fn complete(&self, manifest: &Manifest) -> Result<()> {
        self.put(MANIFEST, serde_json::to_vec(manifest).expect("it has string keys").into()).await
    }

    pub(super) async fn chunk_names(&self) -> Result<HashSet<String>> {
        let names = self.sizes(CHUNKS).await?.into_keys();
        Ok(names.filter_map(|name| Some(name.rsplit_once('/')?.1.to_owned())).collect())
    }

    pub(super) async fn put_chunk(&self, name: &str, encoded: Bytes) -> Result<()> {
        self.put(&format!("{CHUNKS}/{name}"), encoded).await
    }

    pub(super) async fn chunk(&self, name: &str) -> Result<Vec<Row>> {
        let name = format!("{CHUNKS}/{name}");
        let rows = self.get(&name).await?.and_then(rows::decode);
        rows.ok_or_else(|| Error::Damaged(format!("{name} in {} is missing or damaged", self.label)))
    }

    /// The bodies that a folder's chunk lists.
    pub(super) async fn listed(&self, chunk: &str) -> Result<Vec<StoredBody>> {
        self.chunk(chunk).await?.iter().map(|(key, _)| body_in(key)).collect()
    }

    /// Those of one folder's bodies that are not here at their full size.
    pub(super) async fn lacking(&self, bodies: &[StoredBody]) -> Result<Vec<StoredBody>> {
        let Some(first) = bodies.first() else { return Ok(Vec::new()) };
        let sizes = self.sizes(&format!("{BODIES}/{}", first.folder())).await?;
        let is_lacking = |body: &StoredBody| sizes.get(&body_name(*body)) != Some(&body.stored_size());
        Ok(bodies.iter().copied().filter(is_lacking).collect())
    }

    pub(super) async fn read_body(&self, body: StoredBody, range: std::ops::Range<u64>) -> Result<Bytes> {
        Ok(self.store.get_range(&Name::from(body_name(body)), range).await?)
    }

    /// The file appears whole or not at all. Every part but the last has at least 5 MiB.
    pub(super) async fn write_body(
        &self,
        body: StoredBody,
        mut parts: LocalBoxStream<'_, Result<Bytes>>,
    ) -> Result<()> {
        let first = parts.try_next().await?.unwrap_or_default();
        if first.len() as u64 == body.stored_size() {
            return self.put(&body_name(body), first).await;
        }
        let mut upload = self.store.put_multipart(&Name::from(body_name(body))).await?;
        let sent = send(&mut *upload, stream::iter([Ok(first)]).chain(parts).boxed_local()).await;
        if sent.is_err() {
            // The first failure is the one to report.
            let _ = upload.abort().await;
        }
        sent
    }

    async fn delete(&self, names: Vec<Name>) -> Result<()> {
        let mut outcomes = self.store.delete_stream(stream::iter(names).map(Ok).boxed());
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Deletes the large bodies that `manifest` does not name. `lists` has its chunks. Returns how many went.
    pub(super) async fn prune_bodies(&self, manifest: &Manifest, lists: &Self) -> Result<u64> {
        let (mut folder, mut wanted) = (String::new(), HashSet::<String>::new());
        let (mut listed, mut unwanted, mut count) =
            (self.store.list(Some(&Name::from(BODIES))), Vec::new(), 0);
        while let Some(object) = listed.try_next().await? {
            let name = object.location.to_string();
            let path = name.split_once('/').map_or("", |(_, path)| path);
            let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
            if parent != folder {
                wanted.clear();
                if let Some(chunk) = manifest.folders.get(parent) {
                    wanted.extend(lists.listed(chunk).await?.into_iter().map(body_name));
                }
                parent.clone_into(&mut folder);
            }
            if !wanted.contains(&name) {
                unwanted.push(object.location);
                count += 1;
            }
            if unwanted.len() == DELETES_AT_ONCE {
                self.delete(std::mem::take(&mut unwanted)).await?;
            }
        }
        self.delete(unwanted).await.map(|()| count)
    }

    /// Deletes those of the `present` chunks that `manifest` does not name.
    pub(super) async fn prune_chunks(&self, manifest: &Manifest, mut present: HashSet<String>) -> Result<()> {
        let Manifest { index, pointers, packs, folders, .. } = manifest;
        for name in index.iter().chain(pointers).chain(packs).chain(folders.values()) {
            present.remove(name);
        }
        self.delete(present.iter().map(|name| Name::from(format!("{CHUNKS}/{name}"))).collect()).await
    }
}
