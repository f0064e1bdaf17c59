//! Erasure: removing matching rows from every branch, then the history and the files that held them.
//!
//! The predicate holds personal data, so it is neither stored nor logged.

mod outsiders;
mod remains;
mod taint;

use nunatak_catalog::metadata::RefKind;
use nunatak_catalog::{CatalogError, Change, Job, Removed, Result, Table};
use nunatak_scan::Predicate;
use serde::Serialize;

use crate::bridge::Bridge;
use crate::replace::Purpose;
use crate::rewrite::Arrangement;
use crate::rewriter::{Rewriter, layout};
use crate::run::{Run, Trigger};
use crate::survey::{Input, Survey};
use crate::{Maintenance, cleanup, count, expiry};
use remains::Remains;
use taint::Taint;

/// A branch is cleaned again this often if writers get in between.
const MAX_ROUNDS: usize = 5;

#[derive(Debug, Default, Serialize)]
pub struct Erasure {
    /// Live rows, added up over the branches. A dry run also counts those that delete files already hide.
    pub rows: i64,
    pub files_rewritten: i64,
    pub snapshots_removed: usize,
    /// Object versions, each counted once.
    pub files_deleted: usize,
    pub complete: bool,
    pub obstacles: Vec<String>,
}

impl Maintenance {
    pub async fn erase(&self, table: &Table, condition: &str, is_dry_run: bool) -> Result<Erasure> {
        let work = Box::pin(self.erase_now(table, condition, is_dry_run));
        if is_dry_run { work.await } else { self.alone_on(table.id, work).await }
    }

    async fn erase_now(&self, table: &Table, condition: &str, is_dry_run: bool) -> Result<Erasure> {
        let _looking = if is_dry_run { Some(self.looking.acquire().await) } else { None };
        let mut jobs = self.catalog.jobs(table.id).await?;
        let trigger = if is_dry_run { Trigger::DryRun } else { Trigger::Request };
        let mut run = Run::begin(self, table, Job::Erase, trigger, &mut jobs);
        let loaded = run.load().await?;
        let predicate = Predicate::parse(condition, loaded.metadata.current_schema())?;
        let mut eraser = Eraser { taint: Taint::new(predicate), report: Erasure::default() };
        if let Err(error) = eraser.erase(&mut run).await {
            run.fail(&error);
        }

        let obstacles = run.problems();
        let report = Erasure { complete: obstacles.is_empty(), obstacles, ..eraser.report };
        if !is_dry_run {
            let Erasure { rows, files_rewritten: files, snapshots_removed, files_deleted, .. } = report;
            (run.reason, run.removed) =
                ("an erasure was asked for".into(), Removed { files, rows, bytes: 0 });
            let (snapshots, deleted) = (count(snapshots_removed, "snapshot"), count(files_deleted, "file"));
            run.summary = format!("erased {}, removed {snapshots} and deleted {deleted}", count(rows, "row"));
            run.jobs.key_failure = None;
            let news = run.end();
            self.catalog.save_jobs(table.id, &jobs, news.into_iter().collect()).await?;
        }
        Ok(report)
    }
}

struct Eraser {
    taint: Taint,
    report: Erasure,
}

impl Eraser {
    async fn erase(&mut self, run: &mut Run<'_>) -> Result<()> {
        let loaded = run.load().await?;
        let branches = loaded.metadata.refs.iter().filter(|(_, reference)| reference.kind == RefKind::Branch);
        for (branch, _) in branches {
            self.clean_branch(run, branch).await?;
        }
        if !cleanup::may_delete_files(&loaded.metadata) {
            run.note(
                "the table property gc.enabled is false, so no snapshot was removed and no file deleted"
                    .into(),
            );
            // It may still show rows that main lost before, and that no rewrite has therefore met.
            if run.trigger != Trigger::DryRun {
                run.catalog.withdraw_companion(&loaded.table).await?;
            }
            return Ok(());
        }
        self.remove_history(run).await?;
        let loaded = run.load().await?;
        self.report.files_deleted = Remains::new(run, &loaded, &self.taint).await?.delete(run).await?;
        Ok(())
    }

    async fn clean_branch(&mut self, run: &mut Run<'_>, branch: &str) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let planned = run.load().await?;
            let table = &planned.metadata;
            let Some(head) = table.refs.get(branch).and_then(|head| table.snapshot(head.snapshot_id)) else {
                break;
            };
            self.taint.spread_to_keys(run, table).await?;
            if !self.taint.holds_rows(run, table, head).await? {
                break;
            }
            let bridge = Bridge::new(run.maintenance, table);
            // A delete file can go only with every data file that it applies to.
            let taint = &self.taint;
            let mut survey = Survey::read(&bridge, head, |_, entry, deletes| {
                taint.has(&entry.file.path) || deletes.all().any(|delete| taint.has(&delete.file.path))
            })
            .await?;
            let with_rows = |input: Input| Input { doomed: taint.rows_of(&input.file.path), ..input };
            let inputs: Vec<_> = survey.inputs.drain(..).map(with_rows).collect();
            if run.trigger == Trigger::DryRun {
                self.report.rows += inputs.iter().map(|input| input.doomed.len() as i64).sum::<i64>();
                self.report.files_rewritten += inputs.len() as i64;
                break;
            }
            let layout = layout(&planned, &survey).map_err(CatalogError::Invalid)?;
            let mut rewriter = Rewriter::new(&planned, &survey, layout, Purpose::Erasure(branch));
            run.progress.expect(inputs.iter().map(|input| input.file.rows).fold(0, i64::saturating_add));
            for input in inputs {
                rewriter.rewrite(run, vec![input], &Arrangement::default()).await?;
            }
            rewriter.commit(run).await?;
            self.report.rows += rewriter.tally.removed_rows;
            self.report.files_rewritten += rewriter.tally.files_in();
            if !rewriter.gave_way && rewriter.tally.files_in() == 0 {
                break;
            }
        }
        Ok(())
    }

    async fn remove_history(&mut self, run: &mut Run<'_>) -> Result<()> {
        // Writers wait during the second look, which has only their newest files to read.
        let before = run.load().await?;
        self.taint.snapshots(run, &before.metadata).await?;
        let turn = run.catalog.turn(run.table).await;
        let loaded = turn.load().await?;
        let mut going = self.taint.snapshots(run, &loaded.metadata).await?;
        outsiders::name(run, &loaded, &self.taint).await?;
        let held =
            loaded.metadata.refs.iter().filter(|(_, reference)| going.contains(&reference.snapshot_id));
        for (name, reference) in held.collect::<Vec<_>>() {
            let id = reference.snapshot_id;
            match reference.kind {
                RefKind::Tag => {
                    run.note(format!("the tag {name} keeps snapshot {id}, which holds such rows"))
                }
                RefKind::Branch if run.trigger == Trigger::DryRun => continue,
                RefKind::Branch => run.note(format!("the branch {name} still holds such rows")),
            }
            going.retain(|other| *other != id);
        }
        self.report.snapshots_removed = going.len();
        if run.trigger == Trigger::DryRun {
            return Ok(());
        }
        // Earlier metadata files hold the summaries of old snapshots, and so perhaps partition values.
        let removal = expiry::removal(&loaded.metadata, Vec::new(), going);
        turn.commit(&Change { forgets_earlier_metadata: true, ..removal }).await
    }
}
