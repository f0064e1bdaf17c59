//! What the seam remembers for the length of one request.
//!
//! Rows that were fetched ahead answer reads only until the request first goes to the database again. So they
//! are as if those reads had all happened at the moment of the fetch.
//!
//! After an outage has failed one call, the request's later calls fail too. Code that takes a failed look-up for
//! a missing row therefore cannot go on to act on that.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use nunatak_meta::{Entry, Fence, MetaError, Result};
use parking_lot::Mutex;
use serde::Serialize;

use crate::commits::lease_lost;

/// A long upload is judged by rows that are read at its end.
const FETCHED_LASTS: Duration = Duration::from_secs(2);

tokio::task_local! {
    static REQUEST: Mutex<Request>;
}

/// By the key as it is stored.
pub(crate) type Fetched = Vec<(Vec<u8>, Option<Entry>)>;

#[derive(Default)]
struct Request {
    fetched: Option<(Instant, Fetched)>,
    outage: Option<MetaError>,
    round_trips: u64,
}

/// Since the node started.
#[derive(Serialize)]
pub struct RoundTrips {
    /// With those of background work. A group of commits counts once.
    pub total: u64,
    pub s3_requests: u64,
    /// Those that S3 requests waited for before their answers began.
    pub for_s3: u64,
}

#[derive(Default)]
pub(crate) struct S3Counts {
    pub requests: AtomicU64,
    pub round_trips: AtomicU64,
}

impl S3Counts {
    pub fn add_this_request(&self) {
        self.requests.fetch_add(1, Ordering::Relaxed);
        self.round_trips.fetch_add(with(|request| request.round_trips).unwrap_or(0), Ordering::Relaxed);
    }
}

/// Marks the length of a request. It has no effect on the embedded stores.
pub fn as_request<F: Future>(work: F) -> impl Future<Output = F::Output> {
    REQUEST.scope(Mutex::default(), work)
}

fn with<T>(look: impl FnOnce(&mut Request) -> T) -> Option<T> {
    REQUEST.try_with(|request| look(&mut request.lock())).ok()
}

pub(crate) fn keep(rows: Fetched) {
    with(|request| request.fetched = Some((Instant::now(), rows)));
}

/// `None` if the row has to be read.
pub(crate) fn fetched(key: &[u8]) -> Option<Option<Entry>> {
    with(|request| {
        let (_, rows) = request.fetched.as_ref().filter(|(time, _)| time.elapsed() < FETCHED_LASTS)?;
        rows.iter().find(|(other, _)| other == key).map(|(_, entry)| entry.clone())
    })?
}

/// Call it before going to the database.
pub(crate) fn depart() -> Result<()> {
    if Fence::current().0.is_some_and(|lease| lease.has_ended()) {
        return Err(lease_lost());
    }
    let outage = with(|request| {
        request.fetched = None;
        request.round_trips += u64::from(request.outage.is_none());
        request.outage.clone()
    });
    outage.flatten().map_or(Ok(()), Err)
}

/// Call it with what the database said.
pub(crate) fn arrive<T>(outcome: Result<T>) -> Result<T> {
    if let Err(MetaError::Unavailable(cause) | MetaError::OutcomeUnknown(cause)) = &outcome {
        with(|request| request.outage = Some(MetaError::Unavailable(cause.clone())));
    }
    outcome
}
