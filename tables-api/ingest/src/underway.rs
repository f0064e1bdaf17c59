//! The progress of imports and loads, which a client may ask any node about.

use std::sync::Arc;

use nunatak_catalog::TableName;
use serde::{Deserialize, Serialize};

use crate::import::Progress;
use crate::{Ingest, LoadProgress};

/// On one node.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Underway {
    imports: Vec<(String, Arc<Progress>)>,
    loads: Vec<(TableName, LoadProgress)>,
}

impl Ingest {
    pub fn underway_here(&self) -> Underway {
        Underway { imports: self.imports_here(), loads: self.loads_here() }
    }

    pub fn set_underway_elsewhere(&self, others: Vec<Underway>) {
        *self.elsewhere.lock() = others;
    }

    fn underway(&self) -> impl Iterator<Item = Underway> {
        let others = self.elsewhere.lock().clone();
        std::iter::once(self.underway_here()).chain(others)
    }

    /// Of the import or retry that a node last began for the table, while it runs.
    pub fn import_progress(&self, table: &TableName) -> Option<Arc<Progress>> {
        let table = table.to_string();
        self.underway().flat_map(|node| node.imports).find(|(name, _)| *name == table).map(|(_, files)| files)
    }

    /// The large loads that have been received for a table and are not yet committed.
    pub fn running_loads(&self, table: &TableName) -> Vec<LoadProgress> {
        let loads = self.underway().flat_map(|node| node.loads);
        loads.filter(|(name, _)| name == table).map(|(_, progress)| progress).collect()
    }
}
