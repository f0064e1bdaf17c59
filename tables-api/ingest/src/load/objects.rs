//! Loading the rows of a stored CSV or JSON object, for an import.

use std::sync::Arc;

use nunatak_catalog::{FileRights, Loaded, Result, Table, TableName};
use nunatak_files::rows::RangeSource;
use nunatak_formats::{Inference, Options};
use nunatak_maintenance::editing::source_of;
use nunatak_meta::Txn;
use nunatak_store::{Object, StoreError};

use super::plan::settle;
use super::{Failure, Job, Load};
use crate::Ingest;
use crate::commit::Edit;

fn plain(table: &TableName, options: &Options, partition_by: Option<&str>) -> Load {
    let (table, options, partition_by) = (table.clone(), options.clone(), partition_by.map(Into::into));
    Load { table, table_id: None, mode: None, options, branch: None, partition_by, is_dry_run: false }
}

impl Ingest {
    /// Appends, or upserts if the table has a key, in one commit with `riders`. Returns the number of records.
    pub(crate) async fn load_object(
        &self,
        table: &Table,
        source: Object,
        options: &Options,
        constants: Vec<(String, String)>,
        rights: &Arc<dyn FileRights>,
        riders: Txn,
    ) -> Result<u64> {
        let load = Load { table_id: Some(table.id), ..plain(&table.name, options, None) };
        let source = source_of(&self.maintenance, source);
        let job = Job { source, rights: rights.clone(), receipt: None, constants, riders };
        Ok(self.run_load(load, job).await?.records)
    }

    /// Creates an empty table with the object's columns. `None` if it has no records.
    pub(crate) async fn create_for_object(
        &self,
        name: &TableName,
        source: Object,
        options: &Options,
        partition_by: Option<&str>,
        rights: &Arc<dyn FileRights>,
    ) -> Result<Option<Loaded>> {
        let load = plain(name, options, partition_by);
        let ((mode, options), source): (_, Arc<dyn RangeSource>) =
            (settle(&load, None)?, source_of(&self.maintenance, source));
        let open = move || nunatak_formats::open(source, &options, None, Inference::Whole);
        let rows =
            tokio::task::spawn_blocking(open).await.map_err(StoreError::from)?.map_err(Failure::from)?;
        let columns = (rows.schema, &rows.key[..], rows.cursor);
        let Some(plan) = self.plan(&load, mode, None, columns, &[], rights).await? else { return Ok(None) };
        Ok(Some(self.commit(&plan.target, &Edit::default()).await?))
    }
}
