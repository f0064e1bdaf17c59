//! Rebuilding a lost catalog from the tables' metadata files, while no server runs.

mod candidates;
mod roster;

use std::collections::BTreeMap;

use nunatak_catalog::{Catalog, CatalogError, Location, Table, TableId, TableName, Vetted};
use nunatak_meta::engine::Engine;
use nunatak_meta::{Meta, Millis, Version, load_rows, record};
use nunatak_store::StoreError;
use serde::Serialize;

pub use roster::Roster;

use crate::{Error, Result};
use candidates::Candidate;

/// Of the tables whose names are not known.
const NAMESPACE: &str = "recovered";

#[derive(Clone, Copy)]
pub struct RebuildOptions {
    pub is_dry_run: bool,
    /// Whether to go on without the tables, and the newest files, that cannot be used.
    pub accepts_losses: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    /// The catalog was seen to point at the file, and no commit was tried later.
    Confirmed,
    /// A commit pinned the file, and may have failed.
    Unconfirmed,
    Dropped,
    Failed,
}

#[derive(Serialize)]
struct Outcome {
    table: Option<String>,
    id: TableId,
    state: State,
    metadata_location: Option<String>,
    /// Of an unconfirmed file: the snapshot that was current in the file before it.
    earlier_snapshot_id: Option<i64>,
    problems: Vec<String>,
}

#[derive(Serialize)]
pub struct Rebuilt {
    tables: Vec<Outcome>,
    /// With namespaces and views.
    problems: Vec<String>,
    /// Whether a server can start.
    pub is_done: bool,
}

/// Pins hold versions of the lost pointers, and count on later ones being higher. No store has given out a version
/// for every microsecond.
pub fn outrun_lost_versions(pointers: &dyn Engine, now: Millis) -> Result<()> {
    Ok(load_rows(pointers, &[], now.max(0) as Version * 1000)?)
}

/// Tells what is wrong with one table from what would fail the others too.
fn as_problem(error: CatalogError) -> Result<String> {
    match error {
        CatalogError::Store(error @ StoreError::Meta(_)) => Err(error.into()),
        error => Ok(error.to_string()),
    }
}

struct Rebuild<'a> {
    catalog: &'a Catalog,
    index: &'a dyn Meta,
    options: RebuildOptions,
    problems: Vec<String>,
}

impl Rebuild<'_> {
    async fn reinstate_rows(&mut self, space: u8) -> Result<()> {
        for (key, entry) in roster::copied_rows(self.index, space).await? {
            if let Some(entry) = entry.filter(|_| !self.options.is_dry_run)
                && let Err(error) = self.catalog.reinstate_row(&key, entry.value).await
            {
                self.problems.push(as_problem(error)?);
            }
        }
        Ok(())
    }

    async fn ensure_bucket(&self, name: &str, owner: &str) -> Result<(), CatalogError> {
        if self.options.is_dry_run || self.catalog.bucket(name).await.is_ok() {
            return Ok(());
        }
        self.catalog.create_bucket(name, owner, None, BTreeMap::new()).await.map(drop)
    }

    /// In the table bucket that holds its file, or else in one for the account that owns the file's bucket.
    async fn invent_name(&self, id: TableId, file: &str) -> Result<TableName, CatalogError> {
        let home = self.catalog.store().bucket(&Location::parse(file)?.bucket).await?;
        let bucket =
            if home.config.holds_tables { home.name.clone() } else { format!("{NAMESPACE}-{}", home.owner) };
        self.ensure_bucket(&bucket, &home.owner).await?;
        Ok(TableName { bucket, namespace: vec![NAMESPACE.into()], name: format!("t_{}", id.simple()) })
    }

    /// The newest of `paths` that can be used. The others' faults go to `outcome`.
    async fn choose(&self, table: &Table, paths: &[&str], outcome: &mut Outcome) -> Result<Option<Vetted>> {
        for &path in paths {
            match Box::pin(self.catalog.vet(table, path)).await {
                Ok(vetted) => {
                    outcome.metadata_location = Some(path.into());
                    return Ok(Some(vetted));
                }
                Err(error) => outcome.problems.push(format!("{path} cannot be used: {}", as_problem(error)?)),
            }
        }
        Ok(None)
    }

    async fn earlier_snapshot(&self, table: &Table, vetted: &Vetted) -> Option<i64> {
        let mut earlier = record::Versioned { record: table.clone(), version: 0 };
        earlier.record.metadata_location = Some(vetted.metadata.metadata_log.last()?.metadata_file.clone());
        self.catalog.load(earlier).await.ok()?.metadata.current_snapshot_id()
    }

    /// `later` are the files that were pinned after `table` was copied.
    async fn table(&self, mut table: Table, later: &[Candidate], outcome: &mut Outcome) -> Result<()> {
        let known = table.metadata_location.clone();
        let mut paths: Vec<&str> = later.iter().map(|file| file.path.as_str()).collect();
        paths.extend(known.as_deref());
        let vetted = self.choose(&table, &paths, outcome).await?;
        let can_fall_back = vetted.is_some() && self.options.accepts_losses;
        if !outcome.problems.is_empty() && !can_fall_back {
            return Ok(());
        }
        let mut state = State::Confirmed;
        if let Some(vetted) = vetted.as_ref().filter(|_| outcome.metadata_location != known) {
            state = State::Unconfirmed;
            outcome.earlier_snapshot_id = self.earlier_snapshot(&table, vetted).await;
        }
        if let Some(done) = self.catalog.table_by_id(table.id).await? {
            outcome.table = Some(done.name.to_string());
        } else if !self.options.is_dry_run {
            // The copy may have caught two tables in the middle of trading names.
            if self.catalog.holder_of_name(&table.name).await?.is_some() {
                table.name.namespace = vec![NAMESPACE.into()];
                table.name.name = format!("t_{}", table.id.simple());
                outcome.table = Some(table.name.to_string());
            }
            Box::pin(self.catalog.reinstate(table, vetted)).await?;
        }
        outcome.state = state;
        Ok(())
    }

    async fn outcome(&self, id: TableId, known: Option<Table>, later: &[Candidate]) -> Result<Outcome> {
        let mut outcome = Outcome::of(id, State::Failed);
        let attempt = async {
            let table = match (known, later.first()) {
                (Some(table), _) => table,
                (None, newest) => {
                    Table::bare(id, &self.invent_name(id, newest.map_or("", |file| &file.path)).await?)?
                }
            };
            outcome.table = Some(table.name.to_string());
            self.table(table, later, &mut outcome).await
        };
        match Box::pin(attempt).await {
            Err(Error::Catalog(error)) => outcome.problems.push(as_problem(error)?),
            other => other?,
        }
        Ok(outcome)
    }
}

impl Outcome {
    fn of(id: TableId, state: State) -> Self {
        Self {
            table: None,
            id,
            state,
            metadata_location: None,
            earlier_snapshot_id: None,
            problems: Vec::new(),
        }
    }
}

/// It can be run again after a failure or a crash.
pub async fn rebuild(catalog: &Catalog, index: &dyn Meta, options: RebuildOptions) -> Result<Rebuilt> {
    if !catalog.is_lost().await? {
        return Err(Error::Refused(
            "the catalog is not lost; if it is damaged, move the folder `catalog` out of the data folder first"
                .into(),
        ));
    }
    let [table_buckets, namespaces, pointers, dropped, views] = Catalog::DEFINING_ROWS;
    let mut rebuild = Rebuild { catalog, index, options, problems: Vec::new() };
    let buckets = catalog.store().bucket_records().await?;
    rebuild.reinstate_rows(table_buckets).await?;
    for bucket in buckets.iter().filter(|bucket| bucket.config.holds_tables) {
        rebuild.ensure_bucket(&bucket.name, &bucket.owner).await?;
    }
    rebuild.reinstate_rows(namespaces).await?;

    let (mut files, mut tables) = (candidates::find(index, &buckets).await?, Vec::<Outcome>::new());
    let mut gone = roster::copied_rows(index, dropped).await?;
    for (key, entry) in roster::copied_rows(index, pointers).await? {
        let known = entry.as_ref().map(|entry| record::decode::<Option<Table>>(&entry.value)).transpose()?;
        let Some(table) = known.flatten() else {
            gone.push((key, None));
            continue;
        };
        let (mut later, version) =
            (files.remove(&table.id).unwrap_or_default(), entry.map(|entry| entry.version));
        later.retain(|file| file.base >= version && table.metadata_location.as_ref() != Some(&file.path));
        tables.push(rebuild.outcome(table.id, Some(table), &later).await?);
    }
    for id in gone.iter().filter_map(|(key, _)| Table::id_in_row(key)) {
        let last = files.remove(&id).and_then(|all| all.into_iter().next());
        tables.extend(
            last.map(|last| Outcome {
                metadata_location: Some(last.path),
                ..Outcome::of(id, State::Dropped)
            }),
        );
    }
    for (id, all) in &files {
        tables.push(rebuild.outcome(*id, None, all).await?);
    }
    rebuild.reinstate_rows(views).await?;

    let is_whole = rebuild.problems.is_empty() && tables.iter().all(|table| table.state != State::Failed);
    let is_done = !options.is_dry_run && (is_whole || options.accepts_losses);
    if is_done {
        catalog.end_rebuild().await?;
    }
    Ok(Rebuilt { tables, problems: rebuild.problems, is_done })
}
