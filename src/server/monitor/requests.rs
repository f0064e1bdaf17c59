//! The series of requests. All exist from the start, so recording one is a few atomic additions.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use nunatak_meta::meters::{Counter, Timings};

use super::Api;
use super::operations::Operations;
use super::page::Page;

pub const STATUSES: [&str; 5] = ["2xx", "3xx", "4xx", "5xx", "abandoned"];

pub type ByStatus = [Counter; STATUSES.len()];

/// A place in [`STATUSES`].
pub fn class_of(status: Option<u16>) -> usize {
    status.map_or(4, |status| usize::from(status / 100).clamp(2, 5) - 2)
}

#[derive(Default)]
struct OfOperation {
    requests: ByStatus,
    timings: Timings,
}

#[derive(Default)]
struct OfApi {
    /// The last is for the requests that are no known operation.
    operations: Vec<OfOperation>,
    received: Counter,
    sent: Counter,
    conflicts: Counter,
}

pub struct Requests {
    apis: [OfApi; Api::COUNT],
    in_flight: AtomicU64,
}

impl Requests {
    pub fn new(operations: &Operations) -> Self {
        let of_api = |api: Api| OfApi {
            operations: (0..=operations.count(api)).map(|_| OfOperation::default()).collect(),
            ..OfApi::default()
        };
        Self { apis: Api::ALL.map(of_api), in_flight: AtomicU64::new(0) }
    }

    pub fn enter(&self) {
        self.in_flight.fetch_add(1, Ordering::Relaxed);
    }

    pub fn leave(&self, api: Api, operation: usize, status: Option<u16>, took: Duration) {
        let all = &self.apis[api as usize].operations;
        let series = &all[operation.min(all.len() - 1)];
        series.requests[class_of(status)].add(1);
        series.timings.record(took);
        self.in_flight.fetch_sub(1, Ordering::Relaxed);
    }

    pub fn count_bytes(&self, api: Api, received: u64, sent: u64) {
        let series = &self.apis[api as usize];
        if received > 0 {
            series.received.add(received);
        }
        if sent > 0 {
            series.sent.add(sent);
        }
    }

    pub fn count_conflict(&self, api: Api) {
        self.apis[api as usize].conflicts.add(1);
    }

    /// An operation shows once it has been called, and then with every status.
    pub fn report(&self, operations: &Operations, page: &mut Page) {
        for (api, of_api) in Api::ALL.into_iter().zip(&self.apis) {
            let api_label = ("api", api.name());
            for (place, series) in of_api.operations.iter().enumerate() {
                if series.requests.iter().all(|counter| counter.get() == 0) {
                    continue;
                }
                let operation = ("operation", operations.name(api, place));
                for (status, counter) in STATUSES.into_iter().zip(&series.requests) {
                    page.counter("nunatak_requests", "Requests that have ended")
                        .count(&[api_label, operation, ("status", status)], counter.get());
                }
                page.histogram("nunatak_request_duration_seconds", "Time until a response's headers")
                    .timings(&[api_label, operation], &series.timings);
            }
            page.counter("nunatak_received_bytes", "Stated lengths of successful requests' bodies")
                .count(&[api_label], of_api.received.get());
            page.counter("nunatak_sent_bytes", "Stated lengths of successful responses' bodies")
                .count(&[api_label], of_api.sent.get());
            page.counter("nunatak_conflicts", "Changes refused for a failed condition or a lost race")
                .count(&[api_label], of_api.conflicts.get());
        }
        page.gauge("nunatak_requests_in_flight", "Requests that have no response yet")
            .count(&[], self.in_flight.load(Ordering::Relaxed));
    }
}
