//! Dropping tables, and bringing them back.

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, MetaError, Millis, Txn};
use nunatak_store::Pin;
use serde::{Deserialize, Serialize};

use crate::commit::MAX_ATTEMPTS;
use crate::create::Claim;
use crate::{
    Catalog, CatalogError, Due, FileRights, Kind, Location, Result, Table, TableId, TableName, keys,
};

/// A dropped table whose files are still there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dropped {
    pub table: Table,
    /// Whether the files are to be deleted, once the grace period is over.
    pub purge: bool,
    #[serde(default)]
    pub time: Millis,
    /// The purge has begun, so there is no way back.
    #[serde(default)]
    pub is_condemned: bool,
}

impl Dropped {
    /// An assigned folder stays claimed, so that deleting the table bucket knows whose files are in it.
    pub fn keeps_location(&self) -> bool {
        self.purge
            || Location::parse(&self.table.location)
                .is_ok_and(|home| home.is_assigned_in(&self.table.name.bucket))
    }
}

impl Catalog {
    /// Drops a table. With `purge`, the same commit queues the deletion of its files.
    pub async fn drop_table(&self, table: &Table, purge: bool, token: Option<&str>) -> Result<()> {
        let (id, mut retries) = (table.id, self.retry_turns.retries(&*self.pointers, table.id));
        loop {
            let Versioned { record: table, version } = self.current(table).await?;
            table.require_token(token)?;
            let mut txn = self.txn();
            txn.expect(keys::pointer(id), Some(version)).delete(keys::pointer(id));
            txn.delete(keys::table_name(&table.name)).delete(keys::jobs(id)).delete(keys::job_history(id));
            table.queue_replication(&mut txn);
            let mut last = table.clone();
            last.keying.companion = None;
            self.move_companion(&mut txn, &table, &last);
            let dropped = Dropped { table: last, purge, time: self.env.now(), is_condemned: false };
            if !dropped.keeps_location() {
                txn.delete(keys::claim(&Location::parse(&dropped.table.location)?));
            }
            self.mark_changed(txn.put(keys::dropped(id), record::encode(&dropped)), id);
            if retries.commit(txn).await? {
                self.agenda.add(id, Due::At(0));
                return Ok(());
            }
        }
    }

    pub async fn dropped(&self, id: TableId) -> Result<Option<Versioned<Dropped>>> {
        Ok(record::load(&*self.pointers, &keys::dropped(id)).await?)
    }

    /// Those that pass `keep`, the last dropped first.
    pub async fn list_dropped(&self, keep: impl Fn(&Dropped) -> bool) -> Result<Vec<Dropped>> {
        let mut found = self.page(vec![keys::DROPPED], None, usize::MAX, keep).await?.items;
        found.sort_by_key(|dropped| std::cmp::Reverse(dropped.time));
        Ok(found)
    }

    /// Brings a dropped table back under `name`, with its id and settings, if all its files are still there.
    pub async fn undrop(&self, id: TableId, name: &TableName, rights: &dyn FileRights) -> Result<()> {
        for _ in 0..MAX_ATTEMPTS {
            let dropped = self.dropped(id).await?.filter(|dropped| !dropped.is_condemned);
            let dropped = dropped.ok_or_else(|| CatalogError::NoSuchTable(name.local()))?;
            let mut txn = Txn::new();
            self.take_name(&mut txn, id, name, Kind::Table).await?;
            if !dropped.keeps_location() {
                self.claim(&mut txn, id, &name.bucket, &dropped.table.location, rights).await?;
            }
            // An empty pointer gives the pins a version to expect, which a racing delete can move.
            let mut fence = Txn::new();
            fence.expect(keys::dropped(id), Some(dropped.version));
            fence.put(keys::pointer(id), record::encode(&None::<Table>));
            let version = match self.pointers.commit(fence).await {
                Err(MetaError::Conflict) => continue,
                version => version?,
            };
            if let Some(path) = &dropped.table.metadata_location {
                let file = self.files.find(path).await?;
                let metadata = self.files.read_metadata(&file).await?;
                let (pin, named) = (
                    Pin { table: id.into_bytes(), base: Some(version) },
                    self.newly_named(None, &metadata, rights).await?,
                );
                self.secure(pin, &dropped.table, &metadata, Some(&file), named).await?;
            }
            let (token, modified) = (self.new_token(), self.env.now());
            let table = Table { name: name.clone(), token, modified, ..dropped.record.table };
            self.enlist_if_covered(&mut txn, &table).await?;
            txn.expect(keys::dropped(id), Some(dropped.version)).delete(keys::dropped(id));
            txn.expect(keys::pointer(id), Some(version)).put(keys::pointer(id), record::encode(&table));
            let due = self.mark_changed(&mut txn, id);
            match self.pointers.commit(txn).await {
                Err(MetaError::Conflict) => {}
                outcome => return Ok(outcome.map(|_| self.agenda.add(id, due))?),
            }
        }
        Err(MetaError::Conflict.into())
    }

    /// Ends the grace period of a dropped table, whose files are then to be deleted. `None` if it is not dropped.
    pub async fn condemn(&self, id: TableId) -> Result<Option<Versioned<Dropped>>> {
        let mut retries = self.retry_turns.retries(&*self.pointers, id);
        loop {
            let found = self.dropped(id).await?;
            let Some(dropped) = found.as_ref().filter(|dropped| !dropped.is_condemned) else {
                return Ok(found);
            };
            let condemned = Dropped { purge: true, is_condemned: true, ..dropped.record.clone() };
            let mut txn = Txn::new();
            txn.expect(keys::dropped(id), Some(dropped.version))
                .put(keys::dropped(id), record::encode(&condemned));
            self.mark_changed(&mut txn, id);
            retries.commit(txn).await?;
        }
    }

    /// Ends a purge that had to leave files. The table then counts as dropped without one.
    pub async fn reprieve(&self, dropped: &Versioned<Dropped>) -> Result<()> {
        let (key, mut txn) = (keys::dropped(dropped.table.id), Txn::new());
        let kept = Dropped { purge: false, is_condemned: false, ..dropped.record.clone() };
        txn.expect(&*key, Some(dropped.version)).put(key, record::encode(&kept));
        Ok(self.pointers.commit(txn).await.map(drop)?)
    }

    /// The dropped tables that left files in `bucket`.
    pub async fn dropped_in(&self, bucket: &str) -> Result<Vec<TableId>> {
        let mut found = Vec::new();
        for (_, entry) in self.pointers.scan_all(&KeyRange::prefix(keys::claims(bucket))).await? {
            let Claim { table: id } = record::decode(&entry.value)?;
            found.extend(self.dropped(id).await?.map(|_| id));
        }
        Ok(found)
    }

    /// Forgets a dropped table, and frees its location.
    pub async fn forget_dropped(&self, dropped: &Versioned<Dropped>) -> Result<()> {
        let (id, mut txn) = (dropped.table.id, Txn::new());
        txn.expect(keys::dropped(id), Some(dropped.version)).delete(keys::dropped(id));
        let key = keys::claim(&Location::parse(&dropped.table.location)?);
        if let Some(claim) =
            record::load::<Claim>(&*self.pointers, &key).await?.filter(|claim| claim.table == id)
        {
            txn.expect(&*key, Some(claim.version)).delete(key);
        }
        self.pointers.commit(txn).await?;
        self.forget_table_rows(id).await
    }
}
