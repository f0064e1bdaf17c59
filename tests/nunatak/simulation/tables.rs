//! Clients that share two tables' names, and the check of those tables.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use nunatak_catalog::metadata::{NewTable, TableMetadata};
use nunatak_catalog::{Catalog, CatalogError, Change, Location, Origin, Table, TableName, Unrestricted};
use nunatak_ingest::{Ingest, Load, Mode, RowOptions};
use nunatak_store::{DeleteRequest, ListQuery, StorageClass, StoreError};
use serde_json::json;

use super::chores::ask_for_jobs;
use super::flaws::{Flaw, strip_checks};
use super::history::{History, Outcome};
use super::machine::Server;
use super::models::{NameModel, NameRequest, Rows};
use super::table_files::{fetch, parquet_of, read_all, rows, stage};
use super::violation::{Checked, Promise};
use super::world::World;

pub const BUCKET: &str = "lake";
const NAMESPACE: &str = "simulated";
/// The first takes appends, and the second upserts.
pub const NAMES: [&str; 2] = ["events", "accounts"];
const REQUESTS: usize = 12;
/// Upserts share these ids. Every other row has one of its own.
const SHARED_IDS: usize = 5;

pub fn table_name(name: &str) -> TableName {
    TableName { bucket: BUCKET.into(), namespace: vec![NAMESPACE.into()], name: name.into() }
}

struct Slot {
    name: TableName,
    is_keyed: bool,
    history: History<NameModel>,
}

pub struct Tables {
    world: Arc<World>,
    flaw: Option<Flaw>,
    slots: Vec<Slot>,
    last_number: Cell<i64>,
    /// Clients may delete a dropped table's files, and it comes back without its earlier metadata.
    ever_dropped: RefCell<BTreeSet<String>>,
    compactions: RefCell<BTreeSet<i64>>,
}

fn outcome<T>(result: Result<T, CatalogError>) -> Outcome<Option<(String, Rows)>> {
    match result {
        Ok(_) => Outcome::Done,
        Err(CatalogError::Exists(_)) => Outcome::Refused,
        Err(CatalogError::Store(error)) => Outcome::Unknown(error.to_string()),
        Err(refusal) => Outcome::NoEffect(refusal.to_string()),
    }
}

impl Tables {
    pub fn new(world: Arc<World>, flaw: Option<Flaw>) -> Self {
        let slot = |name: &str| Slot {
            name: table_name(name),
            is_keyed: name == NAMES[1],
            history: History::new(world.clone(), name.to_owned(), NameModel::default()),
        };
        let slots = Vec::from(NAMES.map(slot));
        Self {
            world,
            flaw,
            slots,
            last_number: Cell::new(100),
            ever_dropped: RefCell::default(),
            compactions: RefCell::default(),
        }
    }

    pub async fn prepare(catalog: &Catalog) -> Checked {
        catalog.create_bucket(BUCKET, "owner", None, BTreeMap::new()).await?;
        Ok(catalog.ensure_namespace(BUCKET, &[NAMESPACE.to_owned()]).await?)
    }

    /// Clients of the same `taste` send most of their requests to one table.
    pub async fn client(&self, server: &Server, taste: usize) -> Checked {
        let (catalog, dice) = (&*server.catalog, &self.world.dice);
        for _ in 0..REQUESTS {
            let slot = &self.slots[(taste + usize::from(dice.chance(0.2))) % self.slots.len()];
            if slot.history.is_crowded() {
                continue;
            }
            let found = catalog.table(&slot.name).await.ok();
            let request = match (found.as_deref(), dice.below(25)) {
                (None, 0..15) => self.undrop(catalog, slot).boxed_local(),
                (None, _) => self.create(catalog, slot).boxed_local(),
                (Some(table), 0) if dice.chance(0.5) => self.drop_table(catalog, slot, table).boxed_local(),
                (Some(table), 0..3) => ask_for_jobs(&self.world, server, table.id).boxed_local(),
                (Some(table), 3..7) => self.delete_a_file(catalog, table).boxed_local(),
                (Some(_), 7..11) => self.overwrite(catalog, slot).boxed_local(),
                (Some(table), 11..21) if !slot.is_keyed => self.append(catalog, slot, table).boxed_local(),
                (Some(table), _) => self.load(&server.ingest, slot, table).boxed_local(),
            };
            request.await?;
        }
        Ok(())
    }

    /// Each table is one that the answers allow, row for row. Gives the files that they reach, all of them read.
    pub async fn check(&self, catalog: &Catalog) -> Checked<BTreeSet<String>> {
        let mut reached = BTreeSet::new();
        for slot in &self.slots {
            let found = match catalog.table(&slot.name).await {
                Err(CatalogError::NoSuchTable(_)) => None,
                table => {
                    let table = table?.record;
                    let read = self.read_whole(catalog, &table, &mut reached).await;
                    let read = read.map_err(|error| Promise::LiveFiles.broken(format!("{error:#}")))?;
                    Some((table.location, read))
                }
            };
            slot.history.recover(Promise::Rows, &found, &|state: &NameModel| state.seen() == found)?;
        }
        Ok(reached)
    }

    async fn read_whole(
        &self,
        catalog: &Catalog,
        table: &Table,
        reached: &mut BTreeSet<String>,
    ) -> anyhow::Result<Rows> {
        let metadata = metadata_of(catalog, table).await?;
        reached.extend(table.metadata_location.clone());
        for snapshot in metadata.snapshots.iter().filter(|snapshot| snapshot.operation() == "replace") {
            if self.compactions.borrow_mut().insert(snapshot.snapshot_id) {
                self.world.tally("compaction whose table was read back".into());
            }
        }
        let was_dropped = self.ever_dropped.borrow().contains(&table.location);
        for earlier in &metadata.metadata_log {
            if !was_dropped {
                fetch(catalog, &earlier.metadata_file).await?;
            }
            reached.insert(earlier.metadata_file.clone());
        }
        for path in metadata.attached_paths() {
            fetch(catalog, path).await?;
            reached.insert(path.to_owned());
        }
        reached.extend(read_all(catalog, &metadata).await?);
        rows(catalog, &metadata).await
    }

    fn number(&self) -> i64 {
        self.last_number.replace(self.last_number.get() + 1)
    }

    fn new_rows(&self, shares_ids: bool) -> Rows {
        let (dice, mut new) = (&self.world.dice, BTreeMap::new());
        for _ in 0..=dice.below(3) {
            let value = self.number();
            new.insert(if shares_ids { dice.below(SHARED_IDS) as i64 } else { value }, value);
        }
        new.into_iter().collect()
    }

    async fn create(&self, catalog: &Catalog, slot: &Slot) -> Checked {
        let dice = &self.world.dice;
        let format = dice.pick(&["2", "3"]);
        let class =
            dice.pick(&[StorageClass::Standard, StorageClass::Standard, StorageClass::IntelligentTiering]);
        let new: NewTable = serde_json::from_value(json!({
            "schema": { "type": "struct", "fields": [
                { "id": 1, "name": "id", "required": false, "type": "long" },
                { "id": 2, "name": "value", "required": false, "type": "long" },
            ] },
            "properties": {
                "format-version": format,
                "nunatak.merge-appends": "true",
                "write.metadata.previous-versions-max": "3",
            },
        }))?;
        let Ok(staged) = catalog.stage_table(&slot.name, new, None, &Unrestricted).await else {
            return Ok(());
        };
        let ticket = slot.history.begin("creation", NameRequest::Create(staged.location.clone()));
        let edit = |table: &mut Table| table.storage_class = Some(class);
        let origin = Origin::Metadata(Box::new(staged));
        let created = catalog.create_table(&slot.name, origin, &edit, &Unrestricted).await;
        slot.history.end(ticket, outcome(created))
    }

    async fn drop_table(&self, catalog: &Catalog, slot: &Slot, table: &Table) -> Checked {
        self.ever_dropped.borrow_mut().insert(table.location.clone());
        let purge = self.world.dice.chance(0.5);
        let ticket = slot.history.begin("drop", NameRequest::Drop(table.location.clone()));
        slot.history.end(ticket, outcome(catalog.drop_table(table, purge, None).await))
    }

    async fn undrop(&self, catalog: &Catalog, slot: &Slot) -> Checked {
        let dropped = catalog.list_dropped(|dropped| dropped.table.name == slot.name).await?;
        let Some(last) = dropped.first() else { return Ok(()) };
        let ticket = slot.history.begin("undrop", NameRequest::Undrop(last.table.location.clone()));
        slot.history.end(ticket, outcome(catalog.undrop(last.table.id, &slot.name, &Unrestricted).await))
    }

    /// Any file in the table's folder, and often the newest, which a commit may be about to name.
    async fn delete_a_file(&self, catalog: &Catalog, table: &Table) -> Checked {
        let (store, dice) = (catalog.store(), &self.world.dice);
        let (bucket, folder) = (store.bucket(BUCKET).await?, Location::parse(&table.location)?.folder());
        let mut files = store.list_objects(&bucket, &ListQuery::all(&folder)).await?.items;
        files.sort_by_key(|file| file.item.modified);
        let Some(newest) = files.len().checked_sub(1) else { return Ok(()) };
        let file = &files[if dice.chance(0.5) { newest } else { dice.below(newest + 1) }];
        let deleted = store.delete(&bucket, &file.key, &DeleteRequest::default()).await;
        match deleted {
            Ok(_) => self.world.count("acknowledged delete in a table's folder"),
            Err(StoreError::LiveFile(_)) => self.world.count("refused delete of a live file"),
            Err(_) => {}
        }
        Ok(())
    }

    /// `None` if a fault got in the way. Some data files are large enough to go to the disk.
    async fn write_files(
        &self,
        catalog: &Catalog,
        base: &TableMetadata,
        operation: &str,
        new: &[(i64, i64)],
    ) -> Option<Change> {
        let data = parquet_of(new, if self.world.dice.chance(0.2) { 132_000 } else { 0 }).unwrap();
        stage(catalog, base, operation, &data, new.len()).await.ok()
    }

    async fn append(&self, catalog: &Catalog, slot: &Slot, table: &Table) -> Checked {
        let (Ok(base), new) = (metadata_of(catalog, table).await, self.new_rows(false)) else {
            return Ok(());
        };
        let Some(change) = self.write_files(catalog, &base, "append", &new).await else { return Ok(()) };
        let id = change.updates[0].added_snapshot().unwrap().snapshot_id;
        let ticket = slot.history.begin("append", NameRequest::Write(table.location.clone(), new));
        let committed = catalog.commit(table, change).boxed_local().await;
        if let Ok(loaded) = &committed
            && let Some(landed) = loaded.metadata.snapshot(id)
            && landed.parent_snapshot_id != base.current_snapshot_id()
        {
            self.world.count("merged append");
        }
        slot.history.end(ticket, outcome(committed))
    }

    /// Reads the rows, and writes them back with one exchanged. Of two that race, only one may land.
    async fn overwrite(&self, catalog: &Catalog, slot: &Slot) -> Checked {
        let ticket = slot.history.begin("table read", NameRequest::Read);
        let table = match catalog.table(&slot.name).await {
            Err(CatalogError::NoSuchTable(_)) => return slot.history.end(ticket, Outcome::Saw(None)),
            table => table?.record,
        };
        let reading = async {
            let base = metadata_of(catalog, &table).await?;
            let read = rows(catalog, &base).await?;
            anyhow::Ok((base, read))
        };
        // The snapshot may expire while it is read.
        let (base, read) = match reading.await {
            Ok(found) => found,
            Err(error) => return slot.history.end(ticket, Outcome::NoEffect(error.to_string())),
        };
        slot.history.end(ticket, Outcome::Saw(Some((table.location.clone(), read.clone()))))?;

        let number = self.number();
        let written: Rows = read.iter().skip(1).copied().chain([(number, number)]).collect();
        let Some(mut change) = self.write_files(catalog, &base, "overwrite", &written).await else {
            return Ok(());
        };
        if self.flaw == Some(Flaw::UncheckedRequirements) {
            strip_checks(&mut change);
        }
        let request = NameRequest::Overwrite { table: table.location.clone(), read, written };
        let ticket = slot.history.begin("overwrite", request);
        slot.history.end(ticket, outcome(catalog.commit(&table, change).boxed_local().await))
    }

    async fn load(&self, ingest: &Ingest, slot: &Slot, table: &Table) -> Checked {
        let new = self.new_rows(slot.is_keyed);
        let lines: Vec<String> =
            new.iter().map(|row| json!({ "id": row.0, "value": row.1 }).to_string()).collect();
        let Ok(mut spool) = ingest.spool(&slot.name, Arc::new(Unrestricted)).await else { return Ok(()) };
        spool.write(lines.join("\n").as_bytes()).await?;
        let input = spool.finish().await?;
        let (kind, mode, key) = if slot.is_keyed {
            ("upsert", Mode::Upsert, vec!["id".to_owned()])
        } else {
            ("load", Mode::Append, Vec::new())
        };
        let load = Load {
            table: slot.name.clone(),
            table_id: Some(table.id),
            mode: Some(mode),
            options: RowOptions { key, ..RowOptions::default() },
            branch: None,
            partition_by: None,
            is_dry_run: false,
        };
        let ticket = slot.history.begin(kind, NameRequest::Write(table.location.clone(), new));
        let loaded = ingest.load(load, &input, None, Arc::new(Unrestricted)).boxed_local().await;
        slot.history.end(ticket, outcome(loaded))
    }
}

async fn metadata_of(catalog: &Catalog, table: &Table) -> anyhow::Result<TableMetadata> {
    let json = fetch(catalog, table.metadata_location.as_deref().unwrap_or_default()).await?;
    Ok(TableMetadata::parse(&json)?)
}
