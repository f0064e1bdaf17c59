//! CSV and JSON sources, which are loaded as rows, each in a commit of its own.

use nunatak_catalog::metadata::TableMetadata;
use nunatak_catalog::{CatalogError, Result};
use nunatak_formats::{Inference, Options, RowError};
use nunatak_store::StoreError;

use super::RejectionKind;
use super::run::Run;
use super::triage::{Found, Tally};
use crate::target::Target;

/// `Invalid` rejects the source.
pub fn failure_of(error: RowError) -> CatalogError {
    match error {
        RowError::Io(error) => StoreError::from(error).into(),
        error => CatalogError::Invalid(error.to_string()),
    }
}

fn is_partition(table: &TableMetadata, name: &str) -> bool {
    let columns = &table.current_schema().fields;
    let Some(column) = columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)) else {
        return false;
    };
    table.spec(table.default_spec_id).is_some_and(|spec| {
        spec.fields.iter().any(|field| field.source_id == column.id && field.transform == "identity")
    })
}

impl Run<'_> {
    /// The path, and the source column, fill the columns that the records do not mention.
    fn options_for(&self, target: &Target, found: &Found) -> Options {
        let mut values = self.values_of(&found.candidate);
        values.retain(|value| value.is_inside || is_partition(&target.metadata, &value.column));
        let source = self.request.source_column.clone().map(|name| (name, Some(found.file.to_string())));
        let constants = values.into_iter().map(|value| (value.column, value.value)).chain(source).collect();
        Options { constants, ..Options::default() }
    }

    /// Takes or rejects the source. An error leaves it for another try.
    pub(super) async fn load_text(&mut self, target: &Target, found: &Found) -> Result<()> {
        let mut tally = Tally::new(self.ledger(target), &self.request);
        let outcome = match target.base.as_ref().filter(|_| !self.request.dry_run) {
            Some(base) => {
                let mut riders = Tally::new(tally.ledger, &self.request);
                riders.take(found, true);
                let (object, options, rights) =
                    (found.object.clone(), self.options_for(target, found), self.file_rights());
                let outcome =
                    self.ingest.load_object(&base.table, object, options, &rights, riders.txn.clone()).await;
                // An object without records may have needed no commit.
                if matches!(outcome, Ok(0)) && tally.ledger.taken(&found.file).await?.is_none() {
                    tally.txn = riders.txn;
                }
                outcome
            }
            None => self.count_rows(target, found).await,
        };
        match outcome {
            Ok(rows) => (tally.summary.imported, tally.summary.rows) = (1, rows),
            Err(CatalogError::Invalid(reason)) => {
                let kind =
                    if reason.contains("column") { RejectionKind::Schema } else { RejectionKind::Damaged };
                tally.reject(found, kind, &reason);
            }
            Err(error) => return Err(error),
        }
        if tally.txn.has_writes() && !self.request.dry_run {
            self.ingest.catalog.rows().commit(tally.txn).await?;
        }
        self.summary.absorb(tally.summary);
        Ok(())
    }

    async fn count_rows(&self, target: &Target, found: &Found) -> Result<u64> {
        let (object, table) = (found.object.clone(), target.base.as_ref().map(|base| base.metadata.clone()));
        let (bridge, options) = (self.ingest.bridge(target), self.options_for(target, found));
        let counted = bridge.compute(move |bridge| -> Result<u64, RowError> {
            let rows =
                nunatak_formats::open(bridge.source(object), &options, table.as_deref(), Inference::Whole)?;
            rows.batches.map(|batch| batch.map(|batch| batch.rows.num_rows() as u64)).sum()
        });
        counted.await?.map_err(failure_of)
    }
}
