//! Getting data into tables: loading rows, and importing files in place.

mod commit;
pub mod import;
mod load;
mod partitioning;
mod target;
mod watch;

use std::sync::Arc;

use nunatak_catalog::Catalog;
use nunatak_maintenance::Maintenance;

pub use load::{Load, LoadProgress, LoadSummary, Mode, Received, Spool};
pub use nunatak_formats::Options as RowOptions;
pub use watch::{Authors, WatchStatus};

pub struct Ingest {
    loads: load::Loads,
    catalog: Arc<Catalog>,
    maintenance: Arc<Maintenance>,
    imports: import::Shared,
}

impl Ingest {
    pub fn new(catalog: Arc<Catalog>, maintenance: Arc<Maintenance>) -> Self {
        Self { loads: load::Loads::default(), imports: import::Shared::default(), catalog, maintenance }
    }
}
