//! Loading the rows of a stored CSV or JSON object, for an import.

use std::sync::Arc;

use nunatak_catalog::{FileRights, Result, Table};
use nunatak_formats::Options;
use nunatak_maintenance::editing::source_of;
use nunatak_meta::Txn;
use nunatak_store::Object;

use super::{Job, Load};
use crate::Ingest;

impl Ingest {
    /// Appends, or upserts if the table has a key, in one commit with `riders`. Returns the number of records.
    pub(crate) async fn load_object(
        &self,
        table: &Table,
        source: Object,
        options: Options,
        rights: &Arc<dyn FileRights>,
        riders: Txn,
    ) -> Result<u64> {
        let source = source_of(&self.maintenance, source);
        let load = Load {
            table: table.name.clone(),
            table_id: Some(table.id),
            mode: None,
            options,
            branch: None,
            partition_by: None,
            is_dry_run: false,
        };
        let job = Job { source, rights: rights.clone(), receipt: None, riders };
        Ok(self.run_load(load, job).await?.records)
    }
}
