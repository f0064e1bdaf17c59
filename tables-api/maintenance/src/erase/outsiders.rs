//! Files with matching rows that lie outside the table's own folders. They are their owner's to delete.
//!
//! They are remembered before the table stops naming them, so that no later erasure takes them for gone.

use nunatak_catalog::{Loaded, Location, Result, Unerased};

use super::taint::{Taint, is_pinned};
use crate::orphans::own_folders;
use crate::run::{Run, Trigger};

const MAX_REMEMBERED: usize = 1000;

pub async fn name(run: &mut Run<'_>, table: &Loaded, taint: &Taint) -> Result<()> {
    let home = Location::parse(&table.table.location)?;
    let is_own = |file: Location| {
        file.bucket == home.bucket && own_folders(&home).iter().any(|folder| file.key.starts_with(folder))
    };
    let mut outsiders = run.jobs.unerased.clone();
    outsiders.retain(|known| !taint.has(&known.path));
    for path in taint.paths().filter(|path| !Location::parse(path).is_ok_and(is_own)) {
        if is_pinned(run, path).await? {
            outsiders.push(Unerased { path: path.clone(), partition_columns: taint.partition_columns(path) });
        }
    }
    let mut left = Vec::new();
    for outsider in outsiders {
        let path = &outsider.path;
        let Some(file) = run.catalog.files().find_all(path).await?.into_iter().next() else { continue };
        // The file itself need not hold the columns that its partition gave it.
        let tests_partition =
            taint.predicate.column_ids().iter().any(|id| outsider.partition_columns.contains(id));
        if taint.has(path) {
            run.note(format!("the imported file {path} holds such rows, and is its owner's to delete"));
        } else if tests_partition || taint.is_in(run, table, file.object).await? != Ok(false) {
            run.note(format!("the imported file {path}, which an earlier erasure named, may hold such rows"));
        }
        left.push(outsider);
    }
    left.truncate(MAX_REMEMBERED);
    if run.trigger != Trigger::DryRun {
        run.jobs.unerased = left;
        run.catalog.save_jobs(run.table.id, run.jobs, Vec::new()).await?;
    }
    Ok(())
}
