//! Keeping memory bounded under any load. Large bodies share one budget, and a request that finds no room in it
//! is told to slow down.

mod download;
mod upload;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub use download::{Download, Hangup};
pub use upload::Upload;

/// A smaller body is not counted. The limit on requests bounds those.
const UNCOUNTED_BYTES: u64 = 128 << 10;
/// Beyond one for each connection, since HTTP/2 carries several.
const EXTRA_REQUESTS: usize = 1024;

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    pub buffer_bytes: u64,
    /// How long a client may leave a body unsent or unread.
    pub stall: Duration,
}

pub struct Budget {
    limits: Limits,
    kibibytes: Arc<Semaphore>,
    requests: Arc<Semaphore>,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        let kibibytes = Arc::new(Semaphore::new((limits.buffer_bytes >> 10) as usize));
        Self { limits, kibibytes, requests: Arc::new(Semaphore::new(limits.connections + EXTRA_REQUESTS)) }
    }

    pub fn admit(&self) -> Option<OwnedSemaphorePermit> {
        self.requests.clone().try_acquire_owned().ok()
    }

    /// Takes all that a body needs at once, so that no two wait for each other.
    fn take(
        &self,
        bytes: u64,
        patience: Duration,
    ) -> impl Future<Output = Option<OwnedSemaphorePermit>> + use<> {
        let (budget, wanted) = (self.kibibytes.clone(), (bytes.min(self.limits.buffer_bytes) >> 10) as u32);
        async move { tokio::time::timeout(patience, budget.acquire_many_owned(wanted)).await.ok()?.ok() }
    }
}

/// Raises the limit on open files as far as it goes, and gives the connections that fit: each may hold a file too.
pub fn connections_that_fit(wanted: usize) -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let files = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize);
    let fit = wanted.min(files / 3);
    if fit < wanted {
        tracing::warn!(
            files,
            connections = fit,
            "the limit on open files allows fewer connections than are set"
        );
    }
    fit
}
