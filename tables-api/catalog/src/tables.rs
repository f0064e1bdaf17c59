//! Table pointers: finding, listing, renaming and configuring tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{Millis, Txn};
use nunatak_store::{KeySource, StorageClass};
use nunatak_table_metadata::TableMetadata;
use serde::{Deserialize, Serialize};

use crate::create::Claim;
use crate::{
    BranchWrite, Catalog, CatalogError, Keying, Location, MaintenanceSettings, Page, Result, TableName, keys,
};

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
    /// Whether a snapshot has ever overwritten or deleted rows. It outlasts that snapshot's expiry.
    #[serde(default)]
    pub(crate) has_row_changes: bool,
    #[serde(default)]
    pub branch_writes: BTreeMap<String, BranchWrite>,
    /// A resource policy's text.
    #[serde(default)]
    pub policy: Option<String>,
    #[serde(default)]
    pub tags: BTreeMap<String, String>,
    /// For the files in its assigned folder, in place of the bucket's default.
    #[serde(default)]
    pub encryption: Option<KeySource>,
    /// For the data files in its assigned folder. `None` is the standard class.
    #[serde(default)]
    pub storage_class: Option<StorageClass>,
    /// What Glue clients said about the table beyond its metadata location.
    #[serde(default)]
    pub glue: serde_json::Map<String, serde_json::Value>,
    #[serde(default)]
    pub keying: Keying,
    #[serde(default)]
    pub replication: crate::replication::Replicating,
    /// The record stands for the read-only companion of the table that has its id.
    #[serde(skip)]
    pub is_companion: bool,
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

/// What a name stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Table,
    View,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NameRow {
    pub kind: Kind,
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

    /// The same table as it is now. Every change starts here, so none reaches a base through its companion.
    pub async fn current(&self, table: &Table) -> Result<Versioned<Table>> {
        table.refuse_if_companion()?;
        self.table_by_id(table.id).await?.ok_or_else(|| CatalogError::NoSuchTable(table.name.local()))
    }

    pub async fn load(&self, table: Versioned<Table>) -> Result<Loaded> {
        let no_metadata =
            || CatalogError::NoSuchTable(format!("{} has no metadata file yet", table.name.local()));
        let metadata_location = table.metadata_location.clone().ok_or_else(no_metadata)?;
        // The pointer's own file was valid, so trouble with it is ours and never the client's.
        let metadata = self.files.metadata(&metadata_location).await.map_err(|error| match error {
            CatalogError::Store(error) => error,
            error => nunatak_store::StoreError::Damaged(error.to_string()),
        })?;
        Ok(Loaded { table, metadata_location, metadata })
    }

    /// The table whose location is exactly `location`.
    pub async fn table_at(&self, location: &Location) -> Result<Option<Versioned<Table>>> {
        match record::load::<Claim>(&*self.pointers, &keys::claim(location)).await? {
            Some(claim) => self.table_by_id(claim.table).await,
            None => Ok(None),
        }
    }

    /// The tables or views of a namespace, or of a whole bucket, whose names start with `prefix`. A companion is
    /// listed with the id of its base.
    pub async fn list(
        &self,
        kind: Kind,
        bucket: &str,
        namespace: Option<&[String]>,
        prefix: &str,
        after: Option<&[u8]>,
        limit: usize,
    ) -> Result<Page<(TableId, TableName)>> {
        if let Some(levels) = namespace {
            self.namespace(bucket, levels).await?;
        }
        let keep = |row: &NameRow| row.kind == kind && row.name.name.starts_with(prefix);
        let Page { items, cursor } =
            self.page(keys::table_names(bucket, namespace), after, limit, keep).await?;
        Ok(Page { items: items.into_iter().map(|row| (row.id, row.name)).collect(), cursor })
    }

    pub(crate) fn new_token(&self) -> String {
        // Digits, because Glue's clients see it as a VersionId.
        (self.env.random_u64() >> 1).to_string()
    }

    /// Adds to `txn` the taking of a free name in a namespace that exists.
    pub(crate) async fn take_name(
        &self,
        txn: &mut Txn,
        id: TableId,
        name: &TableName,
        kind: Kind,
    ) -> Result<()> {
        name.validate()?;
        self.namespace(&name.bucket, &name.namespace).await?;
        if let Some(held) = self.holder_of_name(name).await? {
            let same_name = if held == kind { "" } else { " with same name" };
            return Err(CatalogError::Exists(format!(
                "{held:?}{same_name} already exists: {}",
                name.local()
            )));
        }
        txn.expect_present(keys::namespace(&name.bucket, &name.namespace))
            .expect(keys::table_name(name), None);
        txn.put(keys::table_name(name), record::encode(&NameRow { kind, id, name: name.clone() }));
        Ok(())
    }

    pub async fn holder_of_name(&self, name: &TableName) -> Result<Option<Kind>> {
        Ok(record::load::<NameRow>(&*self.pointers, &keys::table_name(name)).await?.map(|row| row.kind))
    }

    pub(crate) async fn move_name(
        &self,
        txn: &mut Txn,
        id: TableId,
        from: &TableName,
        to: &TableName,
        kind: Kind,
    ) -> Result<()> {
        if let Some(held) = self.holder_of_name(to).await? {
            return Err(CatalogError::Exists(format!(
                "Cannot rename {} to {}. {held:?} already exists",
                from.local(),
                to.local()
            )));
        }
        self.take_name(txn.delete(keys::table_name(from)), id, to, kind).await
    }

    pub async fn rename_table(&self, table: &Table, to: &TableName, token: Option<&str>) -> Result<()> {
        let mut retries = self.retry_turns.retries(&*self.pointers, table.id);
        loop {
            let Versioned { record: now, version } = self.current(table).await?;
            if now.name != table.name {
                return Err(CatalogError::NoSuchTable(table.name.local()));
            }
            now.require_token(token)?;
            let mut txn = self.txn();
            self.move_name(&mut txn, now.id, &now.name, to, Kind::Table).await?;
            let renamed =
                Table { name: to.clone(), token: self.new_token(), modified: self.env.now(), ..now.clone() };
            self.move_companion(&mut txn, &now, &renamed);
            self.enlist_if_covered(&mut txn, &renamed).await?;
            txn.expect(keys::pointer(table.id), Some(version))
                .put(keys::pointer(table.id), record::encode(&renamed));
            if retries.commit(txn).await? {
                return Ok(());
            }
        }
    }

    /// Changes a table's settings. `change` may run more than once, and may refuse.
    pub async fn update_table(&self, table: &Table, change: impl Fn(&mut Table) -> Result<()>) -> Result<()> {
        let mut retries = self.retry_turns.retries(&*self.pointers, table.id);
        loop {
            let Versioned { record: mut now, version } = self.current(table).await?;
            change(&mut now)?;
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
}
