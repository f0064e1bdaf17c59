//! Getting data into tables: loading rows, and importing files in place.

mod commit;
pub mod import;
mod load;
mod partitioning;
mod target;
mod underway;
mod watch;

use std::sync::Arc;

use nunatak_catalog::Catalog;
use nunatak_maintenance::Maintenance;

pub use load::{Load, LoadProgress, LoadSummary, Mode, Received, Spool};
pub use nunatak_formats::Options as RowOptions;
pub use underway::Underway;
pub use watch::{Arrived, Authors, WatchStatus};

pub struct Ingest {
    loads: load::Loads,
    catalog: Arc<Catalog>,
    maintenance: Arc<Maintenance>,
    imports: import::Shared,
    relay: watch::Relay,
    elsewhere: parking_lot::Mutex<Vec<Underway>>,
}

impl Ingest {
    pub fn new(catalog: Arc<Catalog>, maintenance: Arc<Maintenance>) -> Self {
        let (loads, imports, relay, elsewhere) = Default::default();
        Self { loads, catalog, maintenance, imports, relay, elsewhere }
    }
}
