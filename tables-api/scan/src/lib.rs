//! Server-side scan planning: the files that a scan must read, and the deletes that apply to each.
//!
//! Pruning is inclusive. A file is left out only if its partition or its metrics prove that no row matches.
//!
//! `Predicate` builds on the same pruning, for work that removes rows and so must be exact.

mod columns;
mod filter;
mod key_ranges;
mod layout;
mod literal;
mod partitions;
mod predicate;
mod prune;
mod render;
mod request;
mod tasks;
#[cfg(test)]
mod tests;
mod transform;
mod value;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use nunatak_catalog::metadata::TableMetadata;
use nunatak_catalog::{Catalog, Result, invalid};
use nunatak_files::{ManifestContent, ManifestFile, Status};
use serde_json::Value;

pub use key_ranges::KeyRanges;
pub use partitions::describe_partition;
pub use predicate::{Judge, Matching, Predicate, time_columns};
pub use render::omit_null_partitions;
pub use request::ScanRequest;
pub use tasks::MAX_FILES;

use columns::Columns;
use layout::Layout;
use request::Scope;
use tasks::Tasks;

/// The `file-scan-tasks` and `delete-files` of a completed plan.
pub async fn plan(catalog: &Catalog, table: &TableMetadata, request: &ScanRequest) -> Result<Value> {
    let scope = request.scope(table)?;
    let columns = Columns::new(request.schema(table), request.is_case_sensitive());
    request.check_selection(table, &columns)?;
    // Every task carries one: PyIceberg takes a missing residual for `true`, and Java for a null.
    let residual = request.filter.clone().unwrap_or(Value::Bool(true));
    let filter = filter::bind(&residual, &columns)?;
    let mut tasks = Tasks::new(&residual, request.stats_ids(&columns)?);

    let (data, deletes): (Vec<ManifestFile>, Vec<ManifestFile>) = manifests(catalog, &scope)
        .await?
        .into_iter()
        .partition(|manifest| manifest.content == ManifestContent::Data);
    let mut layouts = HashMap::new();
    for manifest in data.iter().chain(&deletes) {
        if let Entry::Vacant(slot) = layouts.entry(manifest.spec_id) {
            slot.insert(Layout::new(table, manifest.spec_id, &columns, &filter)?);
        }
    }

    // Record counts say how many rows a scan returns only if nothing removes any.
    let counts_are_exact = deletes.is_empty() && residual.as_bool() == Some(true);
    let enough = request.min_rows_requested.filter(|rows| *rows > 0 && counts_are_exact);
    for manifest in &data {
        if tasks.has_rows(enough) {
            break;
        }
        let Some(layout) = layouts.get(&manifest.spec_id).filter(|layout| layout.admits(manifest)) else {
            continue;
        };
        for entry in catalog.files().entries(manifest).await? {
            let is_in_scope = match &scope {
                Scope::Snapshot(_) => entry.is_live(),
                Scope::Appends { ids, .. } => {
                    entry.status == Status::Added && ids.contains(&entry.snapshot_id)
                }
            };
            if is_in_scope && !tasks.has_rows(enough) {
                tasks.add_data(layout, entry)?;
            }
        }
    }

    if !deletes.is_empty() && !tasks.is_empty() {
        let index = tasks.index();
        for manifest in &deletes {
            let Some(layout) = layouts.get(&manifest.spec_id).filter(|layout| layout.admits(manifest)) else {
                continue;
            };
            for entry in catalog.files().entries(manifest).await? {
                if entry.is_live() {
                    tasks.add_delete(&index, layout, entry)?;
                }
            }
        }
    }
    Ok(tasks.finish(&residual))
}

/// The manifests that may hold a file of the scope, each once.
async fn manifests(catalog: &Catalog, scope: &Scope<'_>) -> Result<Vec<ManifestFile>> {
    let mut found = Vec::new();
    match scope {
        Scope::Snapshot(None) => {}
        Scope::Snapshot(Some(snapshot)) => found = catalog.files().manifests(snapshot).await?,
        Scope::Appends { snapshots, ids } => {
            let mut seen = HashSet::new();
            for snapshot in snapshots {
                for manifest in catalog.files().manifests(snapshot).await? {
                    let is_new =
                        snapshot.manifest_list.is_none() || ids.contains(&manifest.added_snapshot_id);
                    if is_new
                        && manifest.content == ManifestContent::Data
                        && seen.insert(manifest.path.clone())
                    {
                        found.push(manifest);
                    }
                }
            }
        }
    }
    found
        .retain(|manifest| manifest.added_files_count != Some(0) || manifest.existing_files_count != Some(0));
    Ok(found)
}
