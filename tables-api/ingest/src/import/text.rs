//! CSV and JSON sources, which are loaded as rows, each in a commit of its own.

use nunatak_catalog::{CatalogError, Result};
use nunatak_formats::{Inference, Options, RowError};
use nunatak_store::StoreError;

use super::RejectionKind;
use super::run::Run;
use super::triage::{Found, Tally};
use crate::target::Target;

impl Run<'_> {
    /// Takes or rejects the source. An error leaves it for another try.
    pub(super) async fn load_text(&mut self, target: &Target, found: &Found) -> Result<()> {
        let mut tally = Tally::new(self.ledger(target), &self.request);
        let outcome = match target.base.as_ref().filter(|_| !self.request.dry_run) {
            Some(base) => {
                let in_path = self.values_of(&found.candidate).into_iter().filter(|value| value.is_inside);
                let mut constants: Vec<(String, String)> =
                    in_path.filter_map(|value| Some((value.column, value.value?))).collect();
                constants
                    .extend(self.request.source_column.clone().map(|name| (name, found.file.to_string())));
                let mut riders = Tally::new(tally.ledger, &self.request);
                riders.take(found, true);
                let (object, options, rights) =
                    (found.object.clone(), Options::default(), self.file_rights());
                let outcome = self
                    .ingest
                    .load_object(&base.table, object, &options, constants, &rights, riders.txn.clone())
                    .await;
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
        let bridge = self.ingest.bridge(target);
        let counted = bridge.compute(move |bridge| -> Result<u64, RowError> {
            let rows = nunatak_formats::open(
                bridge.source(object),
                &Options::default(),
                table.as_deref(),
                Inference::Whole,
            )?;
            rows.batches.map(|batch| batch.map(|batch| batch.rows.num_rows() as u64)).sum()
        });
        counted.await?.map_err(|error| match error {
            RowError::Io(error) => StoreError::from(error).into(),
            error => CatalogError::Invalid(error.to_string()),
        })
    }
}
