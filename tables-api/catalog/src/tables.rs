//! Table pointers: finding, listing, renaming, configuring and dropping tables.

use std::sync::Arc;

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, Millis, Txn};
use nunatak_table_metadata::TableMetadata;
use serde::{Deserialize, Serialize};

use crate::create::Claim;
use crate::{Catalog, CatalogError, Due, Location, MaintenanceSettings, Page, Result, TableName, keys};

/// Never reused, and kept through renames.
pub type TableId = uuid::Uuid;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Table {
    pub id: TableId,
    pub name: TableName,
    pub location: String,
    /// `None` for a table that S3 Tables created without a schema, until its first swap.
    pub metadata_location: Option<String>,
    /// S3 Tables' version token. It changes with the metadata location and the name.
    pub token: String,
    /// Fingerprints of the last swaps by token, by which a resent one is known.
    #[serde(default)]
    pub(crate) recent_swaps: Vec<u64>,
    pub created: Millis,
    pub modified: Millis,
    #[serde(default)]
    pub maintenance: MaintenanceSettings,
}

impl Table {
    pub(crate) fn require_token(&self, token: Option<&str>) -> Result<()> {
        match token {
            Some(token) if token != self.token => {
                Err(CatalogError::Conflict("the version token is not the table's".into()))
            }
            _ => Ok(()),
        }
    }
}

/// A table with its metadata.
#[derive(Clone)]
pub struct Loaded {
    pub table: Versioned<Table>,
    pub metadata_location: String,
    pub metadata: Arc<TableMetadata>,
}

/// A dropped table whose files are still there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Dropped {
    pub table: Table,
    /// Whether the files are to be deleted.
    pub purge: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NameRow {
    pub id: TableId,
    pub name: TableName,
}

impl Catalog {
    /// `None` also for an id that was fenced off before its table came to exist.
    pub async fn table_by_id(&self, id: TableId) -> Result<Option<Versioned<Table>>> {
        let found = record::load::<Option<Table>>(&*self.pointers, &keys::pointer(id)).await?;
        Ok(found.and_then(|found| Some(Versioned { record: found.record?, version: found.version })))
    }

    pub async fn table(&self, name: &TableName) -> Result<Versioned<Table>> {
        let found = match record::load::<NameRow>(&*self.pointers, &keys::table_name(name)).await? {
            Some(row) => self.table_by_id(row.id).await?,
            None => None,
        };
        found.filter(|table| table.name == *name).ok_or_else(|| CatalogError::NoSuchTable(name.local()))
    }

    /// The same table as it is now.
    pub async fn current(&self, table: &Table) -> Result<Versioned<Table>> {
        self.table_by_id(table.id).await?.ok_or_else(|| CatalogError::NoSuchTable(table.name.local()))
    }

    pub async fn load(&self, table: Versioned<Table>) -> Result<Loaded> {
        let no_metadata =
            || CatalogError::NoSuchTable(format!("{}, or its first metadata file,", table.name.local()));
        let metadata_location = table.metadata_location.clone().ok_or_else(no_metadata)?;
        // The pointer's own file was valid, so trouble with it is ours and never the client's.
        let metadata = self.files.metadata(&metadata_location).await.map_err(|error| match error {
            CatalogError::Store(error) => error,
            error => nunatak_store::StoreError::Damaged(error.to_string()),
        })?;
        Ok(Loaded { table, metadata_location, metadata })
    }

    /// The tables of a namespace, or of a whole bucket, whose names start with `prefix`.
    pub async fn list_tables(
        &self,
        bucket: &str,
        namespace: Option<&[String]>,
        prefix: &str,
        after: Option<&[u8]>,
        limit: usize,
    ) -> Result<Page<(TableId, TableName)>> {
        if let Some(levels) = namespace {
            self.namespace(bucket, levels).await?;
        }
        let keep = |row: &NameRow| row.name.name.starts_with(prefix);
        let Page { items, cursor } =
            self.page(keys::table_names(bucket, namespace), after, limit, keep).await?;
        Ok(Page { items: items.into_iter().map(|row| (row.id, row.name)).collect(), cursor })
    }

    pub(crate) fn new_token(&self) -> String {
        hex::encode(self.env.random::<10>())
    }

    /// Adds to `txn` the taking of a free name in a namespace that exists.
    pub(crate) async fn take_name(&self, txn: &mut Txn, id: TableId, name: &TableName) -> Result<()> {
        name.validate()?;
        self.namespace(&name.bucket, &name.namespace).await?;
        if self.pointers.get(&keys::table_name(name)).await?.is_some() {
            return Err(CatalogError::Exists(format!("the table {}", name.local())));
        }
        txn.expect_present(keys::namespace(&name.bucket, &name.namespace))
            .expect(keys::table_name(name), None);
        txn.put(keys::table_name(name), record::encode(&NameRow { id, name: name.clone() }));
        Ok(())
    }

    pub async fn rename_table(&self, table: &Table, to: &TableName, token: Option<&str>) -> Result<()> {
        let mut retries = self.retry_turns.retries(&*self.pointers, table.id);
        loop {
            let Versioned { record: now, version } = self.current(table).await?;
            if now.name != table.name {
                return Err(CatalogError::NoSuchTable(table.name.local()));
            }
            now.require_token(token)?;
            let mut txn = Txn::new();
            self.take_name(txn.delete(keys::table_name(&now.name)), now.id, to).await?;
            let renamed =
                Table { name: to.clone(), token: self.new_token(), modified: self.env.now(), ..now };
            txn.expect(keys::pointer(table.id), Some(version))
                .put(keys::pointer(table.id), record::encode(&renamed));
            if retries.commit(txn).await? {
                return Ok(());
            }
        }
    }

    pub async fn configure_table(
        &self,
        table: &Table,
        change: impl Fn(&mut MaintenanceSettings),
    ) -> Result<()> {
        let mut retries = self.retry_turns.retries(&*self.pointers, table.id);
        loop {
            let Versioned { record: mut now, version } = self.current(table).await?;
            change(&mut now.maintenance);
            let mut txn = Txn::new();
            txn.expect(keys::pointer(table.id), Some(version))
                .put(keys::pointer(table.id), record::encode(&now));
            let due = self.mark_changed(&mut txn, table.id);
            if retries.commit(txn).await? {
                self.agenda.add(table.id, due);
                return Ok(());
            }
        }
    }

    /// Drops a table. With `purge`, the same commit queues the deletion of its files.
    pub async fn drop_table(&self, table: &Table, purge: bool, token: Option<&str>) -> Result<()> {
        let (id, mut retries) = (table.id, self.retry_turns.retries(&*self.pointers, table.id));
        loop {
            let Versioned { record: table, version } = self.current(table).await?;
            table.require_token(token)?;
            let location = Location::parse(&table.location)?;
            let mut txn = Txn::new();
            txn.expect(keys::pointer(id), Some(version)).delete(keys::pointer(id));
            txn.delete(keys::table_name(&table.name)).delete(keys::jobs(id));
            // An assigned folder stays claimed, so that deleting the table bucket knows whose files are in it.
            if purge || location.is_assigned_in(&table.name.bucket) {
                txn.put(keys::dropped(id), record::encode(&Dropped { table, purge }));
            } else {
                txn.delete(keys::claim(&location));
            }
            self.mark_changed(&mut txn, id);
            if retries.commit(txn).await? {
                self.agenda.add(id, Due::At(0));
                return Ok(());
            }
        }
    }

    pub async fn dropped(&self, id: TableId) -> Result<Option<Versioned<Dropped>>> {
        Ok(record::load(&*self.pointers, &keys::dropped(id)).await?)
    }

    /// Marks for purging every dropped table that left files in `bucket`, and returns them.
    pub async fn condemn_dropped(&self, bucket: &str) -> Result<Vec<TableId>> {
        let mut condemned = Vec::new();
        for (_, entry) in self.pointers.scan_all(&KeyRange::prefix(keys::claims(bucket))).await? {
            let Claim { table: id } = record::decode(&entry.value)?;
            if let Some(Versioned { record: dropped, version }) = self.dropped(id).await? {
                let mut txn = Txn::new();
                txn.expect(keys::dropped(id), Some(version));
                self.mark_changed(
                    txn.put(keys::dropped(id), record::encode(&Dropped { purge: true, ..dropped })),
                    id,
                );
                self.pointers.commit(txn).await?;
                condemned.push(id);
            }
        }
        Ok(condemned)
    }

    /// Ends a purge, and frees the location.
    pub async fn forget_dropped(&self, dropped: &Versioned<Dropped>) -> Result<()> {
        let (key, mut txn) = (keys::dropped(dropped.table.id), Txn::new());
        txn.expect(&*key, Some(dropped.version))
            .delete(key)
            .delete(keys::claim(&Location::parse(&dropped.table.location)?));
        Ok(self.pointers.commit(txn).await.map(drop)?)
    }
}
