//! Requests to the bodies' object store.
//!
//! They run on threads of their own. Callers block threads of the server's pool, and a request may need such a
//! thread too, for a host's name or a file, so on one runtime enough callers would wait for ever.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use nunatak_store::StoreError;
use object_store::path::Path as Name;
use object_store::{Error, GetOptions, GetRange, PutMode, PutOptions, PutPayload};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::Backend;
use crate::address::READ_TIMEOUT;

/// While the store is down, further callers fail at once and leave the pool's threads to other work.
const CALLERS_WHILE_DOWN: usize = 32;
const BETWEEN_PROBES: Duration = Duration::from_secs(1);

pub type Call<T> = JoinHandle<io::Result<T>>;

pub struct Link {
    pub backend: Backend,
    /// What the marker must say.
    pub marker: OnceLock<Bytes>,
    is_down: AtomicBool,
    callers_while_down: Semaphore,
    probing: Arc<Semaphore>,
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Drop for Link {
    fn drop(&mut self) {
        // The default waits, which an async thread must not do.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn unavailable() -> io::Error {
    io::Error::other(StoreError::PlaceDown("the object store".into()))
}

pub fn wait<T>(call: Call<T>) -> io::Result<T> {
    futures::executor::block_on(call).map_err(io::Error::other)?
}

impl Link {
    pub fn new(backend: Backend) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread().thread_name("bodies").enable_all().build()?;
        Ok(Self {
            backend,
            marker: OnceLock::new(),
            is_down: AtomicBool::new(false),
            callers_while_down: Semaphore::new(CALLERS_WHILE_DOWN),
            probing: Arc::new(Semaphore::new(1)),
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    pub fn start<T: Send + 'static>(
        self: &Arc<Self>,
        limit: Duration,
        work: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> Call<T> {
        let link = self.clone();
        self.handle.spawn(async move {
            tokio::time::timeout(limit, work).await.unwrap_or_else(|elapsed| Err(link.mark_down(&elapsed)))
        })
    }

    /// Blocks for `limit` at most.
    pub fn call<T: Send + 'static>(
        self: &Arc<Self>,
        limit: Duration,
        work: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let _turn = if self.is_down.load(Ordering::Relaxed) {
            Some(self.callers_while_down.try_acquire().map_err(|_| unavailable())?)
        } else {
            None
        };
        wait(self.start(limit, work))
    }

    /// As of the last request. A node that a proxy has taken out sends none, so asking also starts a probe.
    pub fn is_up(self: &Arc<Self>) -> bool {
        if let Ok(turn) = self.probing.clone().try_acquire_owned() {
            let link = self.clone();
            let probe = self.start(READ_TIMEOUT, async move { link.require_marker().await });
            self.handle.spawn(async move {
                let _ = probe.await;
                tokio::time::sleep(BETWEEN_PROBES).await;
                drop(turn);
            });
        }
        !self.is_down.load(Ordering::Relaxed)
    }

    /// The cause goes only to the log: it may name hosts and paths.
    fn mark_down(&self, cause: &dyn Display) -> io::Error {
        if !self.is_down.swap(true, Ordering::Relaxed) {
            tracing::warn!(%cause, "the object store is unavailable");
        }
        unavailable()
    }

    /// Takes any failure for an outage.
    pub fn settle<T>(&self, outcome: object_store::Result<T>) -> io::Result<T> {
        let value = outcome.map_err(|error| self.mark_down(&error))?;
        if self.is_down.swap(false, Ordering::Relaxed) {
            tracing::info!("the object store is available again");
        }
        Ok(value)
    }

    /// Gives the size of the whole object too.
    async fn request(&self, name: &Name, range: Option<Range<u64>>) -> object_store::Result<(Bytes, u64)> {
        let options = GetOptions { range: range.map(GetRange::Bounded), ..GetOptions::default() };
        let found = self.backend.store.get_opts(name, options).await?;
        let size = found.meta.size;
        Ok((found.bytes().await?, size))
    }

    async fn request_size(&self, name: &Name) -> object_store::Result<u64> {
        let options = GetOptions { head: true, ..GetOptions::default() };
        Ok(self.backend.store.get_opts(name, options).await?.meta.size)
    }

    /// As much of `range` as there is, and the size of the whole object.
    pub async fn get(self: Arc<Self>, name: Name, range: Range<u64>) -> io::Result<(Bytes, u64)> {
        match self.request(&name, Some(range.clone())).await {
            Err(Error::NotFound { .. }) => Err(self.missing().await),
            // A range beyond the end has no error of its own.
            Err(error) => match self.request_size(&name).await {
                Ok(size) if size <= range.start => Err(io::ErrorKind::UnexpectedEof.into()),
                _ => Err(self.mark_down(&error)),
            },
            found => self.settle(found),
        }
    }

    pub async fn size(self: Arc<Self>, name: Name) -> io::Result<u64> {
        match self.request_size(&name).await {
            Err(Error::NotFound { .. }) => Err(self.missing().await),
            outcome => self.settle(outcome),
        }
    }

    pub async fn put(self: Arc<Self>, name: Name, payload: PutPayload) -> io::Result<()> {
        self.settle(self.backend.store.put_opts(&name, payload, PutOptions::default()).await)?;
        self.require_mounted().await
    }

    pub async fn delete(self: Arc<Self>, names: Vec<Name>) -> io::Result<()> {
        let names: Vec<object_store::Result<Name>> = names.into_iter().map(Ok).collect();
        let mut outcomes = self.backend.store.delete_stream(stream::iter(names).boxed());
        while let Some(outcome) = outcomes.next().await {
            if !matches!(outcome, Err(Error::NotFound { .. })) {
                self.settle(outcome)?;
            }
        }
        self.require_mounted().await
    }

    /// The objects and folders that are directly in `folder`.
    pub async fn list(self: Arc<Self>, folder: Name) -> io::Result<Vec<String>> {
        let found = self.settle(self.backend.store.list_with_delimiter(Some(&folder)).await)?;
        let names = found.common_prefixes.iter().chain(found.objects.iter().map(|object| &object.location));
        Ok(names.filter_map(|name| name.filename().map(String::from)).collect())
    }

    fn marker_name(&self) -> Name {
        self.backend.prefix.clone().join("marker")
    }

    pub async fn read_marker(&self) -> io::Result<Option<Bytes>> {
        match self.request(&self.marker_name(), None).await {
            Err(Error::NotFound { .. }) => Ok(None),
            outcome => self.settle(outcome).map(|(bytes, _)| Some(bytes)),
        }
    }

    /// Leaves alone a marker that is there, if the store can.
    pub async fn create_marker(self: Arc<Self>, text: Bytes) -> io::Result<()> {
        let name = self.marker_name();
        let outcome = self.backend.store.put_opts(&name, text.clone().into(), PutMode::Create.into()).await;
        let outcome = match outcome {
            Err(Error::AlreadyExists { .. }) => return Ok(()),
            Err(Error::NotImplemented { .. }) => {
                self.backend.store.put_opts(&name, text.into(), PutOptions::default()).await
            }
            outcome => outcome,
        };
        self.settle(outcome).map(drop)
    }

    async fn require_marker(&self) -> io::Result<()> {
        match self.read_marker().await? {
            Some(found) if self.marker.get() == Some(&found) => Ok(()),
            _ => Err(self.mark_down(&"its marker is missing, or is another deployment's")),
        }
    }

    /// A body is missing only if the rest is still there.
    async fn missing(&self) -> io::Error {
        self.require_marker().await.err().unwrap_or_else(|| io::ErrorKind::NotFound.into())
    }

    /// Writes and deletes in a folder whose disk has been unmounted succeed, on the bare mount point.
    pub async fn require_mounted(&self) -> io::Result<()> {
        if self.backend.folder.is_some() { self.require_marker().await } else { Ok(()) }
    }
}
