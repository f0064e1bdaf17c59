//! Bodies in an object store, with the local disk as a cache only.
//!
//! Under the address's prefix, `marker` says whose they are, and `bodies/` holds one object for each body.

mod cache;
mod claim;
mod download;
mod link;
mod upload;

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nunatak_store::{Disk, DiskFile, Result};
use object_store::path::Path as Name;

pub use claim::require_local_bodies;
pub(crate) use claim::{HOME, Home};

use crate::Address;
use crate::address::READ_TIMEOUT;
use cache::Cache;
use download::Download;
use link::Link;
use upload::Upload;

/// For listing a folder, or deleting a batch. No client waits for either.
const CHORE_TIMEOUT: Duration = Duration::from_secs(120);

pub struct ObjectDisk {
    link: Arc<Link>,
    cache: Option<Arc<Cache>>,
}

impl ObjectDisk {
    /// Sends no request. Call [`Self::claim`] before any body is read or written.
    pub fn new(address: &Address) -> Result<Self> {
        Ok(Self { link: Arc::new(Link::new(address.backend()?)?), cache: None })
    }

    /// Keeps up to `capacity` bytes in `folder`, and deletes what an earlier start kept there.
    pub fn with_cache(self, folder: PathBuf, capacity: u64) -> Result<Self> {
        let cache = Cache::open(folder, capacity)?;
        Ok(Self { cache: (capacity > 0).then(|| Arc::new(cache)), ..self })
    }

    fn name(&self, path: &Path) -> Name {
        let mut name = self.link.backend.prefix.clone().join("bodies");
        for part in path {
            name = name.join(part.to_string_lossy().into_owned());
        }
        name
    }
}

impl Disk for ObjectDisk {
    /// Nothing is there until the file is synced.
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Upload::new(self.link.clone(), self.cache.clone(), self.name(path))))
    }

    /// Sends no request, so a missing file fails only when it is used.
    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(Download { link: self.link.clone(), cache: self.cache.clone(), name: self.name(path) }))
    }

    /// Does not wait, since an abandoned upload is dropped on an async thread. The sweep makes up for a failure.
    fn remove(&self, path: &Path) -> io::Result<()> {
        let name = self.name(path);
        if let Some(cache) = &self.cache {
            cache.forget(&name, 0..1);
        }
        drop(self.link.start(READ_TIMEOUT, self.link.clone().delete(vec![name])));
        Ok(())
    }

    fn remove_all(&self, paths: &[PathBuf]) -> io::Result<()> {
        let names: Vec<Name> = paths.iter().map(|path| self.name(path)).collect();
        if let Some(cache) = &self.cache {
            cache.forget_bodies(&names.iter().collect::<HashSet<_>>());
        }
        self.link.call(CHORE_TIMEOUT, self.link.clone().delete(names))
    }

    fn forget_cached(&self, path: &Path, range: Range<u64>) {
        if let Some(cache) = &self.cache {
            cache.forget(&self.name(path), range);
        }
    }

    fn create_folder(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_folder(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.link.call(CHORE_TIMEOUT, self.link.clone().list(self.name(folder)))
    }

    fn is_local(&self) -> bool {
        false
    }

    fn is_uncached(&self) -> bool {
        self.cache.is_none()
    }

    fn is_available(&self) -> bool {
        self.link.is_up()
    }
}
