//! One batch of files, from their footers to their commit.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::{StreamExt, stream};
use nunatak_catalog::metadata::{PartitionSpec, Update};
use nunatak_catalog::{CatalogError, Result};
use nunatak_files::rows::VECTORIZED_READS;
use nunatak_files::{DataFile, PartitionValue};
use nunatak_maintenance::editing::Bridge;
use nunatak_store::StoreError;

use super::CONCURRENT_FOOTERS;
use super::content::rejection_of;
use super::examine::{Finding, Plan};
use super::landing::Additions;
use super::run::Run;
use super::source::Candidate;
use super::triage::{Found, Tally};
use crate::partitioning::new_field;
use crate::target::Target;

const ATTEMPTS: u32 = 5;
const PAUSE: Duration = Duration::from_millis(50);

/// The default spec with an identity field for each of `extra`, which is added to the table if it is new.
fn extended_spec(target: &mut Target, extra: &[i32]) -> Result<PartitionSpec> {
    let table = target.metadata.clone();
    let mut wanted = table.spec(table.default_spec_id).cloned().unwrap_or_default();
    if extra.is_empty() {
        return Ok(wanted);
    }
    let columns =
        extra.iter().filter_map(|id| table.current_schema().fields.iter().find(|column| column.id == *id));
    wanted.fields.extend(columns.map(|column| new_field(&column.name, "identity", column.id)));
    target.update(vec![Update::AddSpec { spec: wanted.clone() }])?;
    let added = target.metadata.partition_specs.iter().rev().find(|spec| spec.same_terms_as(&wanted));
    added.cloned().ok_or_else(|| CatalogError::Invalid("the table cannot take another partition spec".into()))
}

/// pyarrow writes such files by default, and a slower Spark is a smaller price than a copy of each.
fn turn_off_vectorized_reads(target: &mut Target, notes: &mut Vec<String>) -> Result<()> {
    if target.metadata.properties.contains_key(VECTORIZED_READS) {
        return Ok(());
    }
    notes.push(format!(
        "set {VECTORIZED_READS} to false, which Spark needs for these files' booleans; \
         remove it once compaction has replaced them"
    ));
    target.set_properties([(VECTORIZED_READS, Some("false".into()))])
}

fn is_final(error: &CatalogError) -> bool {
    matches!(error, CatalogError::Forbidden(_) | CatalogError::NoSuchTable(_))
}

impl<'a> Run<'a> {
    pub(super) async fn batch(&mut self, table: &Target, mut candidates: Vec<Candidate>) -> Result<()> {
        let (ingest, count) = (self.ingest, candidates.len() as u64);
        let _turn = ingest.imports.turns.take(table.metadata.table_uuid.clone()).await;
        for attempt in 1..=ATTEMPTS {
            if ingest.maintenance.is_stopping() {
                return Err(StoreError::from(io::Error::other("the server is stopping")).into());
            }
            // After the listing, so that nothing written after the end of a watch is taken.
            if let Some(rule) = &self.rule
                && ingest.catalog.rows().get(rule).await?.is_none()
            {
                return Err(CatalogError::Conflict("the watch has ended".into()));
            }
            match Box::pin(self.attempt(table, &candidates)).await {
                Ok((_, None)) => break,
                Ok((_, failure)) if attempt == ATTEMPTS => {
                    self.failure = failure;
                    break;
                }
                Ok((later, _)) => candidates = later,
                Err(error) if attempt == ATTEMPTS || is_final(&error) => return Err(error),
                Err(error) => tracing::debug!(%error, "a batch of an import starts again"),
            }
            tokio::time::sleep(PAUSE * attempt).await;
        }
        self.progress.done.fetch_add(count, Ordering::Relaxed);
        Ok(())
    }

    /// Gives the files that must be tried again, and why.
    async fn attempt(
        &mut self,
        table: &Target,
        candidates: &[Candidate],
    ) -> Result<(Vec<Candidate>, Option<CatalogError>)> {
        let mut target = match &table.base {
            Some(base) => self.reload(base.table.id, &table.name).await?,
            None => table.clone(),
        };
        let (mut tally, mut additions) =
            (Tally::new(self.ledger(&target), &self.request), Additions::default());
        let new = self.triage(&target, candidates, &mut tally).await?;
        let mut outcome = self.gather(&mut target, new, &mut tally, &mut additions).await;
        if outcome.is_ok() && !self.request.dry_run {
            outcome = self.commit(&target, &mut tally, &mut additions).await;
        }
        if outcome.is_err() {
            self.ingest.catalog.files().discard(&additions.written).await;
        }
        outcome?;
        self.summary.absorb(std::mem::take(&mut tally.summary));
        for found in additions.texts {
            match Box::pin(self.load_text(&target, &found)).await {
                Ok(()) => {}
                Err(error) if is_final(&error) => return Err(error),
                Err(error) => tally.postpone(found.candidate, error),
            }
        }
        Ok((tally.later, tally.failure))
    }

    /// Reads a file's footer, and copies the file if it fits and cannot stay where it is.
    async fn examine(
        &self,
        target: &Target,
        bridge: &Bridge,
        plan: &Arc<Plan>,
        found: &Found,
    ) -> Result<(Finding, Vec<String>)> {
        let (plan, source) = (plan.clone(), bridge.source(found.object.clone()));
        let (file, values) = (found.file.clone(), self.values_of(&found.candidate));
        let (mut finding, ignored) =
            match self.on_thread(move || plan.examine(source, &file, &values)).await? {
                Ok(examined) => examined,
                Err(error) => {
                    rejection_of(error).map(|(kind, reason)| (Finding::Rejected(kind, reason), Vec::new()))?
                }
            };
        if let Finding::Fits { file, .. } = &mut finding
            && !self.request.dry_run
            && self.must_copy(&found.file.key, &found.object)
        {
            file.path = self.copy(target, &found.object, &file.format).await?;
        }
        Ok((finding, ignored))
    }

    async fn gather(
        &self,
        target: &mut Target,
        new: Vec<Found>,
        tally: &mut Tally<'a>,
        additions: &mut Additions,
    ) -> Result<()> {
        if new.is_empty() {
            return Ok(());
        }
        let plan = Arc::new(Plan::new(target, &self.request)?);
        let findings: Vec<_> = {
            let (table, bridge) = (&*target, self.ingest.bridge(target));
            let reads = stream::iter(0..new.len()).map(|at| self.examine(table, &bridge, &plan, &new[at]));
            reads.buffered(CONCURRENT_FOOTERS).collect().await
        };
        let (mut specs, mut rewrites, mut sources) =
            (HashMap::<Vec<i32>, PartitionSpec>::new(), Vec::new(), Vec::new());
        for (found, finding) in new.into_iter().zip(findings) {
            let (finding, ignored) = match finding {
                Ok(examined) => examined,
                Err(error) => {
                    tally.postpone(found.candidate, error);
                    continue;
                }
            };
            let is_whole = ignored.is_empty();
            if !matches!(finding, Finding::Rejected(..)) {
                tally.summary.ignore_columns(ignored);
            }
            match finding {
                Finding::Rejected(kind, reason) => tally.reject(&found, kind, &reason),
                Finding::Text => additions.texts.push(found),
                Finding::Empty => {
                    tally.take(&found, is_whole);
                    tally.summary.imported += 1;
                }
                Finding::Rewrite { rows, .. } if self.request.dry_run => tally.summary.count_rewritten(rows),
                Finding::Rewrite { constants, rows } => {
                    sources.push((found.object.clone(), constants));
                    rewrites.push((found, rows, is_whole));
                }
                Finding::Fits { file, partition, extra, needs_plain_reads } => {
                    if needs_plain_reads {
                        turn_off_vectorized_reads(target, &mut tally.summary.notes)?;
                    }
                    if self.must_copy(&found.file.key, &found.object) && !self.request.dry_run {
                        additions.written.push(file.path.clone());
                    } else {
                        additions.in_place.insert(found.file.key.clone(), found.object.summary.etag.clone());
                    }
                    if !specs.contains_key(&extra) {
                        specs.insert(extra.clone(), extended_spec(target, &extra)?);
                    }
                    let spec = &specs[&extra];
                    let partition: Vec<(i32, PartitionValue)> =
                        spec.fields.iter().map(|field| field.field_id).zip(partition).collect();
                    tally.take(&found, is_whole);
                    tally.summary.count_imported(file.record_count);
                    additions.files.push((spec.spec_id, DataFile { partition, ..*file }));
                    additions.sources.push(found);
                }
            }
        }

        let rewritten = self.rewrite(target, &plan, sources).await?;
        for ((found, rows, is_whole), rewritten) in rewrites.into_iter().zip(rewritten) {
            let paths: Vec<String> = rewritten.files.iter().map(|file| file.path.clone()).collect();
            let Err(error) = rewritten.outcome else {
                tally.take(&found, is_whole);
                tally.summary.count_rewritten(rows);
                additions.written.extend(paths);
                additions
                    .files
                    .extend(rewritten.files.into_iter().map(|file| (target.metadata.default_spec_id, file)));
                additions.sources.push(found);
                continue;
            };
            self.ingest.catalog.files().discard(&paths).await;
            match rejection_of(error) {
                Ok((kind, reason)) => tally.reject(&found, kind, &reason),
                Err(error) => tally.postpone(found.candidate, error),
            }
        }
        Ok(())
    }
}
