//! One commit for a group of inputs, tried again when a late row or another writer calls for it.

use std::sync::Arc;

use nunatak_catalog::metadata::{DELETED_KEYS, MAIN_BRANCH};
use nunatak_catalog::{CatalogError, FileRights, Result, Turn};
use nunatak_formats::{Inference, Rows};
use nunatak_store::StoreError;

use super::inputs::{Batches, Inputs, common_rights};
use super::plan::{Plan, settle};
use super::write::{Writing, Written};
use super::{Failure, Job, LOAD_MARK, Load, LoadSummary, Mode};
use crate::Ingest;
use crate::commit::{Edit, Removal, head_of};
use crate::target::Target;

/// After this many lost races, other writers wait for the load.
const OPTIMISTIC_ATTEMPTS: usize = 2;
const MAX_ATTEMPTS: usize = 6;

pub enum Outcome {
    Done(Result<LoadSummary>),
    /// It must be streamed, in a commit of its own.
    TooLarge,
}

struct Attempt<'a> {
    ingest: &'a Ingest,
    load: &'a Load,
    jobs: &'a [Job],
    is_group: bool,
    rights: Arc<dyn FileRights>,
    inference: Inference,
    /// Whether the table's plugin, if it has one, is to key the rows.
    runs_plugin: bool,
}

impl Ingest {
    /// Gives an outcome for the first of `jobs` and for as many more as can share its commit.
    pub(super) async fn load_all(&self, load: &Load, jobs: &[Job], is_group: bool) -> Result<Vec<Outcome>> {
        let found = self.table_of(load).await?;
        let (mode, _) = settle(load, found.as_ref().map(|found| &*found.metadata))?;
        let table = found.map(|found| found.table.record);
        let _upserts = match &table {
            Some(table) if mode == Mode::Upsert && !load.is_dry_run => {
                Some(self.maintenance.row_turns.take(table.id).await)
            }
            _ => None,
        };
        let (rights, inference, mut lost) = (common_rights(jobs), Inference::Sample, 0);
        let mut attempt =
            Attempt { ingest: self, load, jobs, is_group, rights, inference, runs_plugin: true };
        loop {
            let turn = match &table {
                Some(table) if lost >= OPTIMISTIC_ATTEMPTS => Some(self.catalog.turn(table).await),
                _ => None,
            };
            // Every other commit now waits for this load, and none may wait for a plugin.
            attempt.runs_plugin &= turn.is_none();
            let outcome = attempt.run(turn.as_ref()).await;
            match outcome {
                Err(Failure::Atypical) if attempt.inference == Inference::Sample => {
                    attempt.inference = Inference::Whole
                }
                Err(Failure::Plugin(_)) if attempt.runs_plugin => attempt.runs_plugin = false,
                Err(Failure::Catalog(CatalogError::Conflict(_))) if lost < MAX_ATTEMPTS => lost += 1,
                outcome => return Ok(outcome?),
            }
        }
    }
}

impl Attempt<'_> {
    async fn run(&self, turn: Option<&Turn<'_>>) -> Result<Vec<Outcome>, Failure> {
        let Self { ingest, load, jobs, inference, .. } = *self;
        let found = match ingest.table_of(load).await? {
            Some(table) => Some(ingest.target_of(table, &self.rights).await?),
            None => None,
        };
        let table = found.as_ref().map(|found| found.metadata.clone());
        let (mode, options) = settle(load, table.as_deref())?;
        let (source, first_options) = (jobs[0].source.clone(), options.clone());
        let open = move || nunatak_formats::open(source, &first_options, table.as_deref(), inference);
        let Rows { schema, changes, key, cursor, batches } = blocking(open).await??;

        let columns = (schema, &key[..], cursor);
        let Some(plan) = ingest.plan(load, mode, found, columns, &self.rights).await? else {
            return Ok(vec![Outcome::Done(Ok(LoadSummary { mode, ..LoadSummary::default() }))]);
        };
        let inputs = if self.is_group {
            let (jobs, table) = (jobs.to_vec(), plan.target.metadata.clone());
            blocking(move || Inputs::gathered(&jobs, batches, &options, &table)).await??
        } else {
            Some(Inputs::streamed(batches))
        };
        let Some(Inputs { accepted, refusals }) = inputs else { return Ok(vec![Outcome::TooLarge]) };

        let (mut written, mut outcome) = self.write(&plan, accepted).await?;
        if outcome.is_ok() {
            written.summaries.iter_mut().for_each(|summary| summary.mode = mode);
            written.summaries[0].created = plan.target.base.is_none();
            written.summaries[0].schema_changes = changes;
            if !load.is_dry_run {
                outcome = self.commit(turn, plan, &mut written, &refusals).await.map_err(Failure::from);
            }
        }
        // The guard keeps a file that a commit of unknown outcome did name.
        let unused = written.unused(outcome.is_ok());
        ingest.catalog.files().discard(&unused).await;
        outcome?;

        let mut summaries = written.summaries.into_iter();
        let answer = |refusal: Option<String>| match refusal {
            Some(cause) => Some(Err(CatalogError::Invalid(cause))),
            None => summaries.next().map(Ok),
        };
        Ok(refusals.into_iter().filter_map(answer).map(Outcome::Done).collect())
    }

    fn branch(&self) -> &str {
        self.load.branch.as_deref().unwrap_or(MAIN_BRANCH)
    }

    /// Gives the files that were written, after a failure too.
    async fn write(&self, plan: &Plan, inputs: Vec<Batches>) -> Result<(Written, Result<(), Failure>)> {
        let (ingest, target) = (self.ingest, &plan.target);
        let head = head_of(&target.metadata, self.branch())?.cloned();
        let writing = Writing {
            layout: if self.runs_plugin { ingest.keyed_layout(target).await? } else { target.layout()? },
            settings: ingest.maintenance.settings.clone(),
            encryption: target.encryption.clone(),
            target_bytes: target.target_bytes(),
            head: head.filter(|_| plan.mode == Mode::Upsert),
            key: plan.key.clone(),
            is_dry_run: self.load.is_dry_run,
        };
        let (written, outcome) =
            ingest.bridge(target).compute(move |bridge| writing.run(bridge, inputs)).await?;
        Ok((written, outcome.map_err(Failure::from)))
    }

    async fn commit(
        &self,
        turn: Option<&Turn<'_>>,
        Plan { mut target, mode, .. }: Plan,
        written: &mut Written,
        refusals: &[Option<String>],
    ) -> Result<()> {
        let mut edit = self.edit(&mut target, mode, written)?;
        self.add_riders(&mut edit, &target, &mut written.summaries, refusals);
        match turn {
            Some(_) => self.ingest.commit_in(turn, &target, &edit).await.map(drop),
            None => self.ingest.commit(&target, &edit).await.map(drop),
        }
    }

    fn edit(&self, target: &mut Target, mode: Mode, written: &Written) -> Result<Edit> {
        let branch = self.load.branch.clone().filter(|branch| branch != MAIN_BRANCH);
        let starts_branch = branch.as_ref().is_some_and(|branch| !target.metadata.refs.contains_key(branch));
        let empties = mode == Mode::Overwrite && head_of(&target.metadata, self.branch())?.is_some();
        let mut edit = Edit { has_read_rows: mode == Mode::Upsert, branch, ..Edit::default() };
        if !(written.has_files() || starts_branch || empties) {
            return Ok(edit);
        }
        edit.snapshot_id = Some(self.ingest.catalog.new_snapshot_id());
        edit.added = written.added();
        edit.removal = match mode {
            Mode::Overwrite => Removal::Everything,
            _ => Removal::DeleteFiles(written.deletes.replaced.clone()),
        };
        edit.summary.push((LOAD_MARK.into(), mode.name().into()));
        // An overwrite without a key must hide the lists of its ancestors too.
        if let Some(list) = written.deleted_keys.clone().or((mode == Mode::Overwrite).then(|| "none".into()))
        {
            if edit.branch.is_none() {
                let names_files = list.lines().count() > 1;
                target.set_properties([(DELETED_KEYS, names_files.then(|| list.clone()))])?;
            }
            edit.summary.push((DELETED_KEYS.into(), list));
        }
        Ok(edit)
    }

    /// Completes the answers of the accepted jobs, and has their riders and receipts commit with the rows.
    fn add_riders(
        &self,
        edit: &mut Edit,
        target: &Target,
        summaries: &mut [LoadSummary],
        refusals: &[Option<String>],
    ) {
        let now = self.ingest.catalog.env().now();
        let accepted = self.jobs.iter().zip(refusals).filter(|(_, refusal)| refusal.is_none());
        for ((job, _), summary) in accepted.zip(summaries) {
            summary.snapshot_id = edit.snapshot_id;
            edit.riders.extend(job.riders.clone());
            if let Some(receipt) = &job.receipt {
                receipt.sign(&mut edit.riders, &target.metadata.table_uuid, summary, now);
            }
        }
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(StoreError::from)?)
}
