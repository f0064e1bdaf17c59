//! Bin-pack compaction: plan on one snapshot, rewrite group by group, and commit in batches.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use nunatak_catalog::metadata::{MAIN_BRANCH, RefKind};
use nunatak_catalog::{CatalogError, Loaded, Location, Result, StoredFile, Table};
use nunatak_files::parquet_rewrite::Layout;
use nunatak_files::{DataFile, FileError};
use nunatak_meta::Millis;
use nunatak_store::{KeySource, StoreError};
use tokio::runtime::Handle;

use crate::plan::{self, Input, Partition};
use crate::replace::{self, Rewritten};
use crate::rewrite::{self, Bridge, Copied};
use crate::{Findings, Maintenance, Trigger};

/// Unasked, a partition is compacted once it has this many small files.
const MIN_SMALL_FILES: usize = 5;
/// Work is committed at these sizes, so that a crash or a conflict wastes little.
const BATCH_FILES: usize = 2000;
const BATCH_BYTES: i64 = 4 << 30;
/// A group is tried again without a file that failed halfway, this often.
const MAX_PASSES: usize = 4;

struct Job<'a> {
    maintenance: &'a Maintenance,
    planned: &'a Loaded,
    layout: Arc<Layout>,
    findings: &'a mut Findings,
    batch: Vec<Rewritten>,
    files_in: usize,
    files_out: usize,
}

pub async fn run(
    maintenance: &Maintenance,
    table: &Table,
    trigger: Trigger,
    findings: &mut Findings,
) -> Result<()> {
    let catalog = &*maintenance.catalog;
    let planned = catalog.load(catalog.current(table).await?).await?;
    findings.summary = "nothing to compact".into();
    let Some(snapshot) = planned.metadata.current_snapshot() else { return Ok(()) };
    let layout = match layout(&planned) {
        Ok(layout) => Arc::new(layout),
        Err(cause) => {
            findings.note(format!("the table was left alone: {cause}"));
            return Ok(());
        }
    };
    if let Some((branch, stale_at)) = staging_branch(maintenance, &planned, trigger) {
        findings.summary = format!("waiting for the writer of the branch {branch}");
        findings.wait_until = Some(stale_at);
        return Ok(());
    }
    let target = i64::from(table.maintenance.compaction.target_file_mb) << 20;
    let survey = plan::survey(catalog, &planned.metadata, snapshot, target).await?;
    for (count, kind) in
        [(survey.with_deletes, "that have deletes"), (survey.not_parquet, "that are not plain Parquet")]
    {
        if count > 0 {
            findings.note(format!("left alone {count} data files {kind}"));
        }
    }

    let mut job = Job {
        maintenance,
        planned: &planned,
        layout,
        findings,
        batch: Vec::new(),
        files_in: 0,
        files_out: 0,
    };
    for (partition, mut files) in survey.small_files {
        if trigger == Trigger::Schedule {
            if files.len() < MIN_SMALL_FILES {
                continue;
            }
            plan::drop_dwarfing(&mut files);
        }
        if maintenance.is_stopping.load(Ordering::Relaxed) {
            break;
        }
        // One partition's trouble must not cost the others their finished work.
        if files.len() > 1
            && let Err(error) = job.compact_partition(&partition, files, target).await
        {
            job.findings.fail(&error);
        }
    }
    job.commit().await
}

/// A branch that is being written, and when it will count as stale. Its writer is about to fast-forward main or
/// replace it, and some then tell their own files by name, so unasked compaction keeps its hands off meanwhile.
fn staging_branch(maintenance: &Maintenance, loaded: &Loaded, trigger: Trigger) -> Option<(String, Millis)> {
    let (table, hour) = (&loaded.metadata, maintenance.settings.day.as_millis() as Millis / 24);
    let branches = table
        .refs
        .iter()
        .filter(|(name, reference)| *name != MAIN_BRANCH && reference.kind == RefKind::Branch);
    let written = branches
        .filter_map(|(name, reference)| Some((name, table.snapshot(reference.snapshot_id)?.timestamp_ms)));
    let (name, time) = written.max_by_key(|(_, time)| *time).filter(|_| trigger == Trigger::Schedule)?;
    // A writer's clock may be ahead, but the branch was not written after the table's last commit.
    Some((name.clone(), time.min(loaded.table.modified) + hour))
        .filter(|(_, stale_at)| *stale_at > maintenance.catalog.env().now())
}

fn layout(planned: &Loaded) -> Result<Layout, String> {
    let metadata = &planned.metadata;
    if metadata.format_version >= 3 {
        return Err("compaction does not handle the row lineage and deletes of format 3".into());
    }
    if metadata.current_snapshot().is_some_and(|snapshot| snapshot.manifest_list.is_none()) {
        return Err("its current snapshot has no manifest list".into());
    }
    let schema = metadata.current_schema().to_iceberg().map_err(|error| error.to_string())?;
    Layout::new(&schema, &metadata.properties).map_err(|error| error.to_string())
}

impl Job<'_> {
    async fn compact_partition(
        &mut self,
        partition: &Partition,
        files: Vec<Input>,
        target: i64,
    ) -> Result<()> {
        let Some(constants) = self.identity_columns(partition) else {
            self.findings.note(format!(
                "left alone the files of partition spec {}, whose source column is gone",
                partition.spec_id
            ));
            return Ok(());
        };
        // Files are packed only with those under the same key, and their rows stay under it.
        let mut by_encryption: Vec<(Option<KeySource>, Vec<Input>)> = Vec::new();
        for file in files {
            let encryption = self.maintenance.catalog.files().find(&file.path).await?.encryption();
            match by_encryption.iter_mut().find(|(other, _)| *other == encryption) {
                Some((_, files)) => files.push(file),
                None => by_encryption.push((encryption, vec![file])),
            }
        }
        for (encryption, files) in by_encryption {
            if encryption == Some(KeySource::Customer) {
                self.findings.note("left alone data files that are encrypted with a customer's key".into());
                continue;
            }
            for group in plan::pack(files, target) {
                self.compact_group(partition, &constants, group, encryption.as_ref()).await?;
                let inputs = || self.batch.iter().flat_map(|rewritten| &rewritten.inputs);
                if inputs().count() >= BATCH_FILES
                    || inputs().map(|input| input.size).sum::<i64>() >= BATCH_BYTES
                {
                    self.commit().await?;
                }
            }
        }
        Ok(())
    }

    fn identity_columns(&self, partition: &Partition) -> Option<HashSet<i32>> {
        let metadata = &self.planned.metadata;
        let (spec, schema) =
            (metadata.spec(partition.spec_id)?, metadata.current_schema().to_iceberg().ok()?);
        let identities =
            spec.fields.iter().filter(|field| field.transform == "identity").map(|field| field.source_id);
        spec.fields
            .iter()
            .all(|field| field.transform == "void" || schema.field_by_id(field.source_id).is_some())
            .then(|| identities.collect())
    }

    async fn compact_group(
        &mut self,
        partition: &Partition,
        constants: &HashSet<i32>,
        mut group: Vec<Input>,
        encryption: Option<&KeySource>,
    ) -> Result<()> {
        let catalog = &*self.maintenance.catalog;
        let output = Location::parse(&self.planned.table.location)?
            .join(&format!("data/{}.parquet", catalog.new_uuid()));
        for _ in 0..MAX_PASSES {
            let mut files: Vec<(StoredFile, i64)> = Vec::new();
            for input in &group {
                files.push((catalog.files().find(&input.path).await?, input.rows));
            }
            let is_stopping = self.maintenance.is_stopping.clone();
            let bridge = Bridge { runtime: Handle::current(), store: catalog.store().clone(), is_stopping };
            let (layout, constants, writer) =
                (self.layout.clone(), constants.clone(), catalog.files().writer(&output, encryption).await?);
            let pass = tokio::task::spawn_blocking(move || {
                rewrite::rewrite(&bridge, &layout, &constants, files, writer)
            });
            let pass = pass.await.map_err(StoreError::from)??;
            for (position, error) in pass.refused.into_iter().rev() {
                let path = group.remove(position).path;
                match error {
                    FileError::Unsupported(_) => self.findings.note(format!("left alone {path}: {error}")),
                    error => self.findings.fail(&CatalogError::Invalid(format!("{path}: {error}"))),
                }
            }
            if group.len() < 2 {
                break;
            }
            let Some(Copied { writer, written }) = pass.copied else { continue };
            catalog.files().publish(&output, writer, None).await?;
            let output = DataFile {
                path: output.to_string(),
                format: "PARQUET".into(),
                partition: partition.values.clone(),
                record_count: written.rows,
                size: written.size,
                metrics: written.metrics,
                split_offsets: written.split_offsets,
                ..DataFile::default()
            };
            self.batch.push(Rewritten { spec_id: partition.spec_id, inputs: group, output });
            break;
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        let (catalog, batch) = (&*self.maintenance.catalog, std::mem::take(&mut self.batch));
        if batch.is_empty() {
            return Ok(());
        }
        let outcome = replace::commit(catalog, self.planned, &batch).await;
        let landed = outcome.as_deref().unwrap_or_default();
        // The guard keeps an output that a commit of unknown outcome did name.
        let unused = batch.iter().enumerate().filter(|(position, _)| !landed.contains(position));
        catalog
            .files()
            .discard(&unused.map(|(_, rewritten)| rewritten.output.path.clone()).collect::<Vec<_>>())
            .await;
        if outcome.is_ok() && landed.len() < batch.len() {
            self.findings
                .note("gave way to a writer that changed files while they were being compacted".into());
        }
        for position in outcome? {
            self.files_in += batch[position].inputs.len();
            self.files_out += 1;
            self.findings.summary = format!("compacted {} files into {}", self.files_in, self.files_out);
        }
        tracing::info!(table = %self.planned.table.name, self.files_in, self.files_out, "compacted");
        Ok(())
    }
}
