//! A figure that takes a walk of stored rows. A scrape starts the walk and never waits long for it, and a
//! server that nobody scrapes does not walk.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::page::Page;

/// So a small lake's figures are those of this scrape, and a large one's those of an earlier one.
pub const WAIT: Duration = Duration::from_millis(250);
/// A walk is followed by a pause this many times as long.
const REST_FACTOR: u32 = 50;
const REST_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// A figure, and when its walk began.
type Taken<T> = (Arc<T>, Instant);

pub struct Census<T> {
    name: &'static str,
    last: Arc<Mutex<Option<Taken<T>>>>,
    /// When the next walk may begin. A walk holds the lock.
    next: Arc<tokio::sync::Mutex<Instant>>,
}

impl<T: Send + Sync + 'static> Census<T> {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            last: Arc::new(Mutex::new(None)),
            next: Arc::new(tokio::sync::Mutex::new(Instant::now())),
        }
    }

    pub async fn refresh(&self, walk: BoxFuture<'static, anyhow::Result<T>>) {
        let Ok(mut next) = self.next.clone().try_lock_owned() else { return };
        let (started, census, last) = (Instant::now(), self.name, self.last.clone());
        if started < *next {
            return;
        }
        let walking = tokio::spawn(async move {
            let rest = match walk.await {
                Ok(figure) => {
                    *last.lock() = Some((Arc::new(figure), started));
                    started.elapsed() * REST_FACTOR
                }
                Err(error) => {
                    tracing::warn!(census, %error, "a count for the metrics failed");
                    REST_AFTER_FAILURE
                }
            };
            *next = Instant::now() + rest;
        });
        let _ = tokio::time::timeout(WAIT, walking).await;
    }

    /// The last figure. Its age goes on the page.
    pub fn read(&self, page: &mut Page) -> Option<Arc<T>> {
        let (figure, started) = self.last.lock().clone()?;
        page.gauge("nunatak_census_age_seconds", "How old the figures of a walk of stored rows are")
            .number(&[("census", self.name)], started.elapsed().as_secs_f64());
        Some(figure)
    }
}
