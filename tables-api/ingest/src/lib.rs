//! Getting data into tables: loading rows, and importing files in place.

mod commit;
mod target;

use std::sync::Arc;

use nunatak_catalog::Catalog;
use nunatak_maintenance::Maintenance;

pub struct Ingest {
    catalog: Arc<Catalog>,
    maintenance: Arc<Maintenance>,
}

impl Ingest {
    pub fn new(catalog: Arc<Catalog>, maintenance: Arc<Maintenance>) -> Self {
        Self { catalog, maintenance }
    }
}
