//! A replica's life: it is made for one source, takes commits from nobody else, and may be promoted.

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{Millis, Txn};
use nunatak_store::{KeySource, StoreError};
use serde::{Deserialize, Serialize};

use super::snapshot_mark;
use crate::{Catalog, CatalogError, Origin, Pause, Result, Table, TableId, TableName, Unrestricted, keys};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Replica {
    source_id: TableId,
    pub source_arn: String,
    /// As it was at first. The paths here are derived from it, so they stay when the source moves.
    source_location: String,
    /// That of the last landing.
    pub(super) serial: u64,
    promoted: Option<Millis>,
}

/// How a source begins a pass.
#[derive(Serialize, Deserialize)]
pub struct Opening {
    /// The ARN of the table bucket at the destination.
    pub bucket: String,
    pub namespace: Vec<String>,
    pub name: String,
    /// By which the replica is found after the source has been renamed.
    pub replica_id: Option<TableId>,
    pub source_id: TableId,
    pub source_arn: String,
    pub source_location: String,
    pub encryption: Option<KeySource>,
    pub serial: u64,
}

/// What the replica has.
#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub id: TableId,
    pub arn: String,
    /// What the landing has to state.
    pub token: String,
    pub location: String,
    pub source_location: String,
    pub snapshot_marks: Vec<u64>,
    /// The manifest list of its current snapshot.
    pub current_list: Option<String>,
    /// Why it could not take the source's new name.
    pub misnamed: Option<String>,
}

impl Table {
    /// `None` for an ordinary table, also one that has been promoted.
    pub fn replica(&self) -> Option<&Replica> {
        self.replication.replica.as_deref().filter(|replica| replica.promoted.is_none())
    }

    pub fn refuse_if_replica(&self) -> Result<()> {
        let Some(Replica { source_arn, .. }) = self.replica() else { return Ok(()) };
        Err(CatalogError::Forbidden(format!(
            "{} is a read-only replica of {source_arn}: change its source, or run `nunatak table promote`",
            self.name
        )))
    }

    /// For what a source sends.
    pub fn require_replica(&self) -> Result<&Replica> {
        let cause = match self.replication.replica.as_deref() {
            Some(replica) if replica.promoted.is_none() => return Ok(replica),
            Some(_) => "was promoted, and no longer follows its source",
            None => "exists and is not a replica, so it is left alone",
        };
        Err(CatalogError::Conflict(format!("{} {cause}", self.name)))
    }

    pub fn require_replica_of(&self, opening: &Opening) -> Result<()> {
        let replica = self.require_replica()?;
        let cause = if replica.source_id != opening.source_id {
            format!("is a replica of another table, {}", replica.source_arn)
        } else if replica.serial > opening.serial {
            "is ahead of its source; if that was restored from a backup, promote the replica or delete it"
                .into()
        } else {
            return Ok(());
        };
        Err(CatalogError::Conflict(format!("{} {cause}", self.name)))
    }

    /// The table as it would be after a promotion, for judging the rights of those who may write a replica.
    pub fn as_if_promoted(&self) -> Self {
        let mut table = self.clone();
        table.replication.replica = None;
        table
    }
}

impl Catalog {
    /// The table that `opening` is about, whatever that is. `name` is the one that it asks for.
    pub async fn opened_table(
        &self,
        name: &TableName,
        opening: &Opening,
    ) -> Result<Option<Versioned<Table>>> {
        if let Some(id) = opening.replica_id
            && let Some(table) = self.table_by_id(id).await?
            && table.name.bucket == name.bucket
        {
            return Ok(Some(table));
        }
        match self.table(name).await {
            Err(CatalogError::NoSuchTable(_)) => Ok(None),
            table => table.map(Some),
        }
    }

    /// The source's encryption, unless the table bucket has a default, which a new table takes anyway.
    async fn replica_encryption(&self, name: &TableName, opening: &Opening) -> Result<Option<KeySource>> {
        if self.store.bucket(&name.bucket).await?.config.encryption.is_some() {
            return Ok(None);
        }
        match self.store.new_data_key(opening.encryption.as_ref(), None).await {
            Ok(_) => Ok(opening.encryption.clone()),
            Err(error @ (StoreError::NoSuchKmsKey(_) | StoreError::CustomerKeyMissing)) => {
                Err(CatalogError::Invalid(format!(
                    "the source is encrypted, and {error}: add the key, or give {} a default encryption",
                    name.bucket
                )))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// It has no metadata file until its first landing.
    pub async fn create_replica(&self, name: &TableName, opening: &Opening) -> Result<Versioned<Table>> {
        name.validate()?;
        let encryption = self.replica_encryption(name, opening).await?;
        let replica = Replica {
            source_id: opening.source_id,
            source_arn: opening.source_arn.clone(),
            source_location: opening.source_location.clone(),
            serial: 0,
            promoted: None,
        };
        let edit = |table: &mut Table| {
            table.replication.replica = Some(Box::new(replica.clone()));
            table.maintenance.pause = Some(Pause::Replica);
            table.encryption.clone_from(&encryption);
        };
        self.ensure_namespace(&name.bucket, &name.namespace).await?;
        self.create_table(name, Origin::Empty, &edit, &Unrestricted).await
    }

    pub async fn describe_replica(&self, table: Versioned<Table>, arn: String) -> Result<Opened> {
        let mut opened = Opened {
            id: table.id,
            arn,
            token: table.token.clone(),
            location: table.location.clone(),
            source_location: table.require_replica()?.source_location.clone(),
            snapshot_marks: Vec::new(),
            current_list: None,
            misnamed: None,
        };
        if table.metadata_location.is_some() {
            let metadata = self.load(table).await?.metadata;
            for snapshot in &metadata.snapshots {
                opened
                    .snapshot_marks
                    .push(snapshot_mark(snapshot.snapshot_id, snapshot.manifest_list.as_deref()));
            }
            opened.current_list = metadata.current_snapshot().and_then(|head| head.manifest_list.clone());
        }
        Ok(opened)
    }

    /// Makes a replica an ordinary table, and returns it. Promoting it again changes nothing.
    pub async fn promote(&self, table: &Table) -> Result<Versioned<Table>> {
        let (id, mut retries) = (table.id, self.retry_turns.retries(&*self.pointers, table.id));
        loop {
            let Versioned { record: mut now, version } = self.current(table).await?;
            let refusal = |cause: &str| CatalogError::Invalid(format!("{} {cause}", table.name));
            let replica =
                now.replication.replica.as_deref_mut().ok_or_else(|| refusal("is not a replica"))?;
            if replica.promoted.is_some() {
                return Ok(Versioned { record: now, version });
            }
            if now.metadata_location.is_none() {
                return Err(refusal("has not had its first copy yet, so there is nothing to promote"));
            }
            replica.promoted = Some(self.env.now());
            now.maintenance.pause = None;
            now.token = self.new_token();
            let mut txn = Txn::new();
            txn.expect(keys::pointer(id), Some(version)).put(keys::pointer(id), record::encode(&now));
            self.enlist_if_covered(&mut txn, &now).await?;
            let due = self.mark_changed(&mut txn, id);
            if retries.commit(txn).await? {
                self.agenda.add(id, due);
            }
        }
    }
}
