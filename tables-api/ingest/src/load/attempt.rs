//! One commit for a group of inputs, tried again when a late row or another writer calls for it.

use std::sync::Arc;

use nunatak_catalog::metadata::{DELETED_KEYS, MAIN_BRANCH, TableMetadata};
use nunatak_catalog::{CatalogError, Result, Turn};
use nunatak_formats::{Batch, Inference, Options, RowError, Rows};

use super::plan::{Plan, settle};
use super::write::{Batches, Writing, Written};
use super::{Failure, Job, LOAD_MARK, Load, LoadSummary, Mode};
use crate::Ingest;
use crate::commit::{Edit, Removal};
use crate::target::Target;

/// After this many lost races, other writers wait for the load.
const OPTIMISTIC_ATTEMPTS: usize = 2;
const MAX_ATTEMPTS: usize = 6;
/// The decoded rows of a group, which are all in memory.
const GROUP_BYTES: usize = 16 << 20;

pub enum Outcome {
    Done(Result<LoadSummary>),
    /// It must be streamed, in a commit of its own.
    TooLarge,
}

struct Attempt<'a> {
    load: &'a Load,
    jobs: &'a [Job],
    is_group: bool,
    inference: Inference,
    /// Whether the table's plugin, if it has one, is to key the rows.
    runs_plugin: bool,
    turn: Option<&'a Turn<'a>>,
}

impl Ingest {
    /// Gives an outcome for the first of `jobs` and for as many more as can share its commit.
    pub(super) async fn load_all(&self, load: &Load, jobs: &[Job], is_group: bool) -> Result<Vec<Outcome>> {
        let (mut inference, mut lost, mut rows_turn, mut runs_plugin) = (Inference::Sample, 0, None, true);
        loop {
            let found = self.open(&load.table, &jobs[0].rights).await?;
            let table = found.as_ref().and_then(|found| Some(found.base.as_ref()?.table.record.clone()));
            let (mode, _) = settle(load, found.as_ref().map(|found| &*found.metadata))?;
            if let Some(table) =
                table.as_ref().filter(|_| mode == Mode::Upsert && !load.is_dry_run && rows_turn.is_none())
            {
                rows_turn = Some(self.maintenance.row_turns.take(table.id).await);
            }
            let turn = match table.as_ref().filter(|_| lost >= OPTIMISTIC_ATTEMPTS) {
                Some(table) => Some(self.catalog.turn(table).await),
                None => None,
            };
            // Every other commit now waits for this load, and none may wait for a plugin.
            runs_plugin &= turn.is_none();
            let attempt = Attempt { load, jobs, is_group, inference, runs_plugin, turn: turn.as_ref() };
            match self.attempt(attempt).await {
                Err(Failure::Atypical) if inference == Inference::Sample => inference = Inference::Whole,
                Err(Failure::Plugin(_)) if runs_plugin => runs_plugin = false,
                Err(Failure::Catalog(CatalogError::Conflict(_) | CatalogError::Exists(_)))
                    if lost < MAX_ATTEMPTS =>
                {
                    lost += 1
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    async fn attempt(&self, attempt: Attempt<'_>) -> Result<Vec<Outcome>, Failure> {
        let Attempt { load, jobs, .. } = attempt;
        let found = self.open(&load.table, &jobs[0].rights).await?;
        let table = found.as_ref().map(|found| found.metadata.clone());
        let (mode, options) = settle(load, table.as_deref())?;
        let (source, inference, first_options) = (jobs[0].source.clone(), attempt.inference, options.clone());
        let rows =
            blocking(move || nunatak_formats::open(source, &first_options, table.as_deref(), inference))
                .await??;
        let is_new = found.is_none();
        let mut first = LoadSummary { mode, schema_changes: rows.changes.clone(), ..LoadSummary::default() };
        let (rights, constants) = (&jobs[0].rights, &jobs[0].constants);
        let Rows { schema, key, cursor, batches, .. } = rows;
        let Some(plan) = self.plan(load, mode, found, (schema, &key, cursor), constants, rights).await?
        else {
            return Ok(vec![Outcome::Done(Ok(first))]);
        };
        first.created = is_new;

        let (inputs, refusals) = match attempt.is_group {
            false => (vec![batches], vec![None]),
            true => {
                let (others, table) = (jobs[1..].to_vec(), plan.target.metadata.clone());
                let Some(gathered) = blocking(move || gather(batches, &others, &options, &table)).await??
                else {
                    return Ok(vec![Outcome::TooLarge]);
                };
                gathered
                    .into_iter()
                    .map(|input| match input {
                        Ok(batches) => (Box::new(batches.into_iter().map(Ok)) as Batches, None),
                        Err(cause) => (Box::new(std::iter::empty()) as Batches, Some(cause)),
                    })
                    .unzip()
            }
        };
        let mut summaries = vec![LoadSummary { mode, ..LoadSummary::default() }; inputs.len()];
        summaries[0] = first;
        let constants = jobs.iter().map(|job| job.constants.clone());
        let summaries = self
            .write_and_commit(
                &attempt,
                plan,
                inputs.into_iter().zip(constants).collect(),
                summaries,
                &refusals,
            )
            .await?;
        let outcome = |(summary, refusal): (_, Option<String>)| {
            Outcome::Done(refusal.map_or(Ok(summary), |cause| Err(CatalogError::Invalid(cause))))
        };
        Ok(summaries.into_iter().zip(refusals).map(outcome).collect())
    }

    async fn write_and_commit(
        &self,
        attempt: &Attempt<'_>,
        Plan { mut target, mode, key }: Plan,
        inputs: Vec<(Batches, Vec<(String, String)>)>,
        summaries: Vec<LoadSummary>,
        refusals: &[Option<String>],
    ) -> Result<Vec<LoadSummary>, Failure> {
        let load = attempt.load;
        let branch = load.branch.as_deref().unwrap_or(MAIN_BRANCH);
        let head = crate::commit::head_of(&target.metadata, branch)?.cloned();
        let had_rows = head.is_some();
        let writing = Writing {
            layout: if attempt.runs_plugin { self.keyed_layout(&target).await? } else { target.layout()? },
            settings: self.maintenance.settings.clone(),
            encryption: target.encryption.clone(),
            target_bytes: target.target_bytes(),
            head: head.filter(|_| mode == Mode::Upsert),
            key,
            is_dry_run: load.is_dry_run,
        };
        let (mut written, outcome) =
            self.bridge(&target).compute(move |bridge| writing.run(bridge, inputs, summaries)).await?;
        let committed = async {
            outcome?;
            if load.is_dry_run {
                return Ok(());
            }
            let edit = self.edit(attempt, &mut target, (mode, had_rows), &mut written, refusals)?;
            match attempt.turn {
                Some(turn) if target.base.is_some() => self.commit_in(Some(turn), &target, &edit).await?,
                _ => self.commit(&target, &edit).await?,
            };
            Ok::<_, Failure>(())
        };
        let committed = committed.await;
        // The guard keeps a file that a commit of unknown outcome did name.
        self.catalog.files().discard(&written.unused(committed.is_ok())).await;
        committed.map(|()| written.summaries)
    }

    fn edit(
        &self,
        attempt: &Attempt<'_>,
        target: &mut Target,
        (mode, had_rows): (Mode, bool),
        written: &mut Written,
        refusals: &[Option<String>],
    ) -> Result<Edit> {
        let branch = attempt.load.branch.clone().filter(|branch| branch != MAIN_BRANCH);
        let mut edit = Edit { has_read_rows: mode == Mode::Upsert, branch, ..Edit::default() };
        let starts_branch =
            edit.branch.as_ref().is_some_and(|branch| !target.metadata.refs.contains_key(branch));
        if written.has_files() || starts_branch || (mode == Mode::Overwrite && had_rows) {
            edit.snapshot_id = Some(self.new_snapshot_id());
            edit.added = written.added();
            edit.removal = match mode {
                Mode::Overwrite => Removal::Everything,
                _ => Removal::DeleteFiles(written.deletes.replaced.clone()),
            };
            edit.summary.push((LOAD_MARK.into(), mode.name().into()));
            let list = written.deleted_keys.clone().or((mode == Mode::Overwrite).then(|| "none".into()));
            if let Some(list) = list {
                if edit.branch.is_none() {
                    let names_files = list.lines().count() > 1;
                    target.set_properties([(DELETED_KEYS, names_files.then(|| list.clone()))])?;
                }
                edit.summary.push((DELETED_KEYS.into(), list));
            }
        }
        for ((job, summary), refusal) in attempt.jobs.iter().zip(&mut written.summaries).zip(refusals) {
            summary.snapshot_id = edit.snapshot_id;
            if refusal.is_none() {
                edit.riders.extend(job.riders.clone());
                let (uuid, now) = (&target.metadata.table_uuid, self.catalog.env().now());
                job.receipt.iter().for_each(|receipt| receipt.sign(&mut edit.riders, uuid, summary, now));
            }
        }
        Ok(edit)
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(nunatak_store::StoreError::from)?)
}

/// An input's rows, or why it is refused.
type Gathered = Result<Vec<Batch>, String>;

/// Reads the first input, and those after it for as long as they need no other schema and there is room.
/// `None` if there is no room for the first.
fn gather(
    first: Batches,
    others: &[Job],
    options: &Options,
    table: &Arc<TableMetadata>,
) -> Result<Option<Vec<Gathered>>, RowError> {
    let mut room = GROUP_BYTES;
    let Some(first) = collect(first, &mut room)? else { return Ok(None) };
    let mut gathered = vec![Ok(first)];
    for job in others {
        let rows = nunatak_formats::open(job.source.clone(), options, Some(table), Inference::Sample);
        let is_column = |(name, _): &(String, String)| {
            table.current_schema().fields.iter().any(|field| field.name == *name)
        };
        let batches = rows.and_then(|rows| match rows.schema.as_ref() == Some(table.current_schema()) {
            true if job.constants.iter().all(is_column) => collect(rows.batches, &mut room),
            _ => Ok(None),
        });
        match batches {
            Ok(Some(batches)) => gathered.push(Ok(batches)),
            Err(RowError::Invalid(cause)) => gathered.push(Err(cause)),
            _ => break,
        }
    }
    Ok(Some(gathered))
}

fn collect(batches: Batches, room: &mut usize) -> Result<Option<Vec<Batch>>, RowError> {
    let mut collected = Vec::new();
    for batch in batches {
        let Some(left) = room.checked_sub(collected.push_mut(batch?).rows.get_array_memory_size()) else {
            return Ok(None);
        };
        *room = left;
    }
    Ok(Some(collected))
}
