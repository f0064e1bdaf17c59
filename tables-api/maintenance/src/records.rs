//! Record expiration: removing the rows whose time column is older than some days.

use std::collections::HashSet;
use std::sync::Arc;

use nunatak_catalog::metadata::TableMetadata;
use nunatak_catalog::{CatalogError, Removed, Result};
use nunatak_scan::{Matching, Predicate, time_columns};
use rayon::prelude::*;

use crate::bridge::Bridge;
use crate::replace::Purpose;
use crate::rewrite::Arrangement;
use crate::rewriter::{Rewriter, layout};
use crate::run::{Run, Trigger};
use crate::survey::{Input, Survey};
use crate::{RETRY_AFTER, count, writers};

const COLUMN_PROPERTY: &str = "nunatak.record-expiration.column";

/// The column that the table's property names, or else `chosen`, or else the only one that can be meant.
pub fn time_column(table: &TableMetadata, chosen: Option<i32>) -> Result<i32> {
    let columns = time_columns(table.current_schema());
    let refuse = |cause: &str| {
        CatalogError::Invalid(format!(
            "{cause}: set the table property {COLUMN_PROPERTY} to a date or timestamp column"
        ))
    };
    if let Some(wanted) = table.properties.get(COLUMN_PROPERTY) {
        let named = columns.iter().find(|(_, name)| name == wanted.trim());
        return named.map(|(id, _)| *id).ok_or_else(|| refuse(&format!("{wanted} is not a time column")));
    }
    let mut ids: Vec<_> =
        columns.iter().map(|(id, _)| *id).filter(|id| chosen.is_none_or(|chosen| chosen == *id)).collect();
    if ids.len() > 1 {
        let fields = || table.spec(table.default_spec_id).into_iter().flat_map(|spec| &spec.fields);
        ids.retain(|id| fields().any(|field| field.source_id == *id && field.transform != "void"));
    }
    match ids[..] {
        [only] => Ok(only),
        _ if chosen.is_some() => Err(refuse("the column by which records expire has been dropped")),
        _ => Err(refuse("it is not clear by which column records should expire")),
    }
}

pub async fn run(run: &mut Run<'_>) -> Result<()> {
    let planned = run.load().await?;
    let Some((days, chosen)) = planned
        .table
        .maintenance
        .record_expiry
        .as_ref()
        .and_then(|records| Some((records.days?, records.column_id)))
    else {
        return Ok(());
    };
    let (table, column) = (&planned.metadata, time_column(&planned.metadata, chosen)?);
    // Each run rewrites the files that span the cutoff, so there is one a day.
    if run.jobs.expired_by == Some((column, days)) && run.ran_today() {
        return Ok(());
    }
    let cutoff = run.started.saturating_sub(run.settings.days(days));
    let predicate = Arc::new(Predicate::older_than(table.current_schema(), column, cutoff)?);
    run.summary =
        if run.trigger == Trigger::DryRun { "would expire no records" } else { "expired no records" }.into();
    let Some(snapshot) = table.current_snapshot() else { return Ok(()) };

    let (bridge, judge, mut whole) =
        (Bridge::new(run.maintenance, table), predicate.judge(table)?, HashSet::new());
    let mut survey = Survey::read(&bridge, snapshot, |spec_id, entry, _| {
        let matching = judge.matching(spec_id, &entry.file);
        whole.extend((matching == Matching::AllRows).then(|| entry.file.path.clone()));
        matching != Matching::NoRows
    })
    .await?;
    survey.repeated.iter().for_each(|path| run.note(format!("left alone {path}: the table lists it twice")));
    let (whole, spanning): (Vec<_>, Vec<_>) =
        survey.inputs.drain(..).partition(|input| whole.contains(&input.file.path));
    let spanning = with_doomed_rows(run, &bridge, spanning, predicate).await?;
    run.jobs.expired_by = Some((column, days));
    if whole.is_empty() && spanning.is_empty() {
        return Ok(());
    }
    let work = format!("{} whole and part of {}", count(whole.len(), "file"), spanning.len());
    if run.trigger == Trigger::DryRun {
        run.summary = format!("would expire the records of {work}");
        return Ok(());
    }
    (run.reason, run.jobs.expired_by) =
        (format!("records older than {} in {work}", count(days, "day")), None);
    if writers::must_wait(run).await? {
        return Ok(());
    }

    let layout = layout(&planned, &survey).map_err(CatalogError::Invalid)?;
    let (mut rewriter, dropped) =
        (Rewriter::new(&planned, &survey, layout, Purpose::RecordExpiry), whole.len() as i64);
    run.progress.expect(spanning.iter().map(|input| input.file.rows).fold(0, i64::saturating_add));
    for input in whole {
        rewriter.drop_file(run, input).await?;
    }
    for input in spanning {
        rewriter.rewrite(run, vec![input], &Arrangement::default()).await?;
    }
    rewriter.commit(run).await?;
    let tally = &rewriter.tally;
    if rewriter.gave_way {
        run.again_at(run.now() + RETRY_AFTER);
    } else {
        run.jobs.expired_by = Some((column, days));
    }
    if tally.files_in() > 0 {
        run.removed =
            Removed { files: tally.files_in(), rows: tally.removed_rows, bytes: tally.bytes_freed().max(0) };
        let (rows, unread) =
            (count(tally.removed_rows, "record"), count(dropped.min(tally.files_in()), "file"));
        run.summary = format!(
            "expired {rows}: dropped {unread} whole and rewrote {}",
            (tally.files_in() - dropped).max(0)
        );
    }
    Ok(())
}

/// Reads the time column, and keeps the files that do have old rows.
async fn with_doomed_rows(
    run: &mut Run<'_>,
    bridge: &Bridge,
    inputs: Vec<Input>,
    predicate: Arc<Predicate>,
) -> Result<Vec<Input>> {
    let read = move |bridge: &Bridge| {
        let find = |input: Input| {
            (bridge.open(&input.file).and_then(|file| bridge.matches(&file, &predicate)), input)
        };
        inputs.into_par_iter().map(find).collect::<Vec<_>>()
    };
    let mut found = Vec::new();
    for (doomed, input) in bridge.compute(read).await? {
        match doomed {
            Ok(doomed) if doomed.is_empty() => {}
            Ok(doomed) => found.push(Input { doomed, ..input }),
            Err(error) => run.leave_alone(&input.file.path, &error),
        }
    }
    Ok(found)
}
