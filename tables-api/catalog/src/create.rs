//! Creating tables, and claiming their locations. No two tables' locations overlap.

use std::sync::Arc;

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, MetaError, Txn};
use nunatak_store::{Bucket, ListQuery, Pin, StoreError};
use nunatak_table_metadata::{self as metadata, NewTable, Requirement, TableMetadata, Update};
use serde::{Deserialize, Serialize};

use crate::commit::MAX_ATTEMPTS;
use crate::merge::{changes_rows, is_replay};
use crate::tables::Kind;
use crate::{
    Catalog, CatalogError, FileRights, Loaded, Location, MaintenanceSettings, Pause, Result, Table, TableId,
    TableName, keys,
};

/// Leaves room in a key for partition folders and file names.
const MAX_LOCATION_BYTES: usize = 512;

#[derive(Serialize, Deserialize)]
pub(crate) struct Claim {
    pub table: TableId,
}

/// What a new table starts from.
pub enum Origin {
    /// Nothing: the client writes the first metadata file itself.
    Empty,
    /// Metadata that the catalog writes.
    Metadata(Box<TableMetadata>),
    /// A metadata file that exists.
    File(String),
}

impl Catalog {
    pub(crate) async fn bucket_of(&self, location: &Location) -> Result<Arc<Bucket>> {
        match self.store.bucket(&location.bucket).await {
            Err(StoreError::NoSuchBucket) => {
                Err(CatalogError::Invalid(format!("the location {location} is in no bucket of this server")))
            }
            bucket => Ok(bucket?),
        }
    }

    pub fn assign_location(&self, name: &TableName, id: TableId) -> String {
        format!("s3://{}/{id}", name.bucket)
    }

    /// Whether a table of this name could be created at `location` now.
    pub async fn check_free(&self, name: &TableName, location: &str, rights: &dyn FileRights) -> Result<()> {
        let (id, mut trial) = (self.new_uuid(), Txn::new());
        self.take_name(&mut trial, id, name, Kind::Table).await?;
        self.claim(&mut trial, id, &name.bucket, location, rights).await
    }

    /// The metadata that a new table would have. Nothing is stored, so this is also a staged creation.
    pub async fn stage_table(
        &self,
        name: &TableName,
        new: NewTable,
        location: Option<&str>,
        rights: &dyn FileRights,
    ) -> Result<TableMetadata> {
        let id = self.new_uuid();
        let location = location
            .map_or_else(|| self.assign_location(name, id), |given| given.trim_end_matches('/').into());
        self.check_free(name, &location, rights).await?;
        Ok(metadata::create(new, &id.to_string(), &location, self.env.now())?)
    }

    /// Ends a staged creation. The client's files already carry the ids, so none is renumbered.
    pub async fn create_by_commit(
        &self,
        name: &TableName,
        requirements: &[Requirement],
        updates: &[Update],
        rights: &dyn FileRights,
    ) -> Result<Loaded> {
        let id = self.new_uuid();
        let defaults = [
            Update::AssignUuid { uuid: id.to_string() },
            Update::SetLocation { location: self.assign_location(name, id) },
        ];
        let updates = [&defaults, updates].concat();
        let metadata = metadata::commit(None, requirements, &updates, self.env.now())?;
        let metadata = metadata.ok_or_else(|| CatalogError::Invalid("the commit creates nothing".into()))?;
        match self.create_table(name, Origin::Metadata(Box::new(metadata)), &|_| {}, rights).await {
            Err(exists @ CatalogError::Exists(_)) => {
                // It may be the same request, sent twice.
                let table = match self.table(name).await {
                    Err(CatalogError::NoSuchTable(_)) => return Err(exists),
                    table => table?,
                };
                let loaded = self.load(table).await?;
                if is_replay(&loaded.metadata, &updates) { Ok(loaded) } else { Err(exists) }
            }
            table => self.load(table?).await,
        }
    }

    /// `edit` gives the table its first settings.
    pub async fn create_table(
        &self,
        name: &TableName,
        origin: Origin,
        edit: &(dyn Fn(&mut Table) + Sync),
        rights: &dyn FileRights,
    ) -> Result<Versioned<Table>> {
        self.take_name(&mut Txn::new(), TableId::nil(), name, Kind::Table).await?;
        let (metadata, file) = match origin {
            Origin::Empty => (None, None),
            Origin::Metadata(metadata) => (Some(Arc::from(metadata)), None),
            Origin::File(path) => {
                let file = self.files.find(&path).await?;
                file.require_readable(rights)?;
                let metadata = self.files.read_metadata(&file).await?;
                metadata.validate()?;
                (Some(metadata), Some(file))
            }
        };
        // An engine that creates a table through Glue brings a file too, but one with no past.
        let has_history = |table: &&Arc<TableMetadata>| {
            file.is_some() && table.snapshots.len() > usize::from(table.metadata_log.is_empty())
        };
        let pause = metadata.as_ref().filter(has_history).map(|_| Pause::Registered);
        for _ in 0..MAX_ATTEMPTS {
            let (id, now, mut txn) = (self.new_uuid(), self.env.now(), self.txn());
            let location = metadata
                .as_ref()
                .map_or_else(|| self.assign_location(name, id), |metadata| metadata.location.clone());
            self.take_name(&mut txn, id, name, Kind::Table).await?;
            self.claim(&mut txn, id, &name.bucket, &location, rights).await?;
            let mut table = Table {
                id,
                name: name.clone(),
                location,
                metadata_location: None,
                token: self.new_token(),
                recent_swaps: Vec::new(),
                created: now,
                modified: now,
                maintenance: MaintenanceSettings { pause, ..MaintenanceSettings::default() },
                branch_writes: Default::default(),
                has_row_changes: metadata.iter().flat_map(|metadata| &metadata.snapshots).any(changes_rows),
                policy: None,
                tags: Default::default(),
                encryption: None,
                storage_class: None,
                glue: Default::default(),
                keying: Default::default(),
                replication: Default::default(),
                is_companion: false,
            };
            edit(&mut table);
            self.enlist_if_covered(&mut txn, &table).await?;
            // As in S3 Tables, a table keeps the default that its bucket had when it was made.
            let home = Location::parse(&table.location)?;
            if table.encryption.is_none() && home.is_assigned_in(&name.bucket) {
                table.encryption.clone_from(&self.bucket_of(&home).await?.config.encryption);
            }
            if table.storage_class.is_none() {
                table.storage_class = Some(self.bucket_of(&home).await?.config.default_class);
            }
            if let Some(metadata) = &metadata {
                let (pin, named) = (
                    Pin { table: id.into_bytes(), base: None },
                    self.newly_named(None, metadata, rights).await?,
                );
                table.metadata_location =
                    Some(self.secure(pin, &table, metadata, file.as_ref(), named).await?);
            }
            txn.expect(keys::pointer(id), None).put(keys::pointer(id), record::encode(&table));
            let due = self.mark_changed(&mut txn, id);
            match self.pointers.commit(txn).await {
                Err(MetaError::Conflict) if file.is_none() => {
                    self.files.discard(table.metadata_location.as_slice()).await
                }
                Err(MetaError::Conflict) => {}
                version => {
                    self.agenda.add(id, due);
                    if let Some(pause) = table.maintenance.pause {
                        tracing::info!(table = %name, "{}", pause.reason());
                    }
                    return Ok(Versioned { record: table, version: version? });
                }
            }
        }
        Err(MetaError::Conflict.into())
    }

    /// A crash between a new table's first metadata file and its pointer leaves the file with no owner. Deletes
    /// such files, if the table bucket holds nothing else.
    pub(crate) async fn delete_unborn_tables(&self, bucket: &Bucket) -> Result<()> {
        let mut paths = Vec::new();
        for listed in self.store.list_objects(bucket, &ListQuery::all("")).await?.items {
            if !self.is_of_unborn_table(bucket, &listed.key).await? {
                return Ok(());
            }
            paths.push(format!("s3://{}/{}", bucket.name, listed.key));
        }
        self.files.discard(&paths).await;
        Ok(())
    }

    /// The store still refuses to delete a file that a live table can reach.
    async fn is_of_unborn_table(&self, bucket: &Bucket, key: &str) -> Result<bool> {
        let Some((folder, _)) = key.split_once("/metadata/00000-") else { return Ok(false) };
        let folder = Location { bucket: bucket.name.clone(), key: folder.into() };
        let pins = self.store.pins_on(bucket, key).await?;
        let &[Pin { table, base: None }] = pins.as_slice() else { return Ok(false) };
        Ok(folder.is_assigned_in(&bucket.name) && self.dropped(TableId::from_bytes(table)).await?.is_none())
    }

    /// Adds to `txn` the claim of `location` for table `id`.
    pub(crate) async fn claim(
        &self,
        txn: &mut Txn,
        id: TableId,
        table_bucket: &str,
        location: &str,
        rights: &dyn FileRights,
    ) -> Result<()> {
        let invalid = |cause: &str| CatalogError::Invalid(format!("the location {location} {cause}"));
        let place = Location::parse(location)?;
        let folder = place.folder();
        if location.len() > MAX_LOCATION_BYTES || place.key.trim_end_matches('/') != place.tidy_key() {
            return Err(invalid("is longer than 512 bytes or has an empty segment"));
        }
        let bucket = self.bucket_of(&place).await?;
        let mut is_own = place.is_assigned_in(table_bucket);
        let overlaps = async |holder: TableId| match self.dropped(holder).await {
            Ok(Some(_)) => invalid("overlaps that of a dropped table, until `nunatak table purge` frees it"),
            _ => invalid("overlaps another table's"),
        };

        let (key, mut inside) = (keys::claim(&place), KeyRange::prefix(keys::claim(&place)));
        inside.resume_after(&key);
        // A table that moves may overlap the place that it leaves.
        for (inner, entry) in self.pointers.scan(&inside, 2).await?.rows {
            let Claim { table: holder } = record::decode(&entry.value)?;
            if holder != id {
                return Err(overlaps(holder).await);
            }
            txn.expect_empty(KeyRange { start: inside.start.clone(), end: inner.to_vec() });
            inside.resume_after(&inner);
        }
        let around = [0]
            .into_iter()
            .chain(folder.match_indices('/').map(|(at, _)| at + 1))
            .filter(|end| *end < folder.len());
        for outer in around.map(|end| [keys::claims(&place.bucket), folder[..end].into()].concat()) {
            let held = record::load::<Claim>(&*self.pointers, &outer).await?;
            if let Some(held) = held.as_ref().filter(|held| held.table != id) {
                return Err(overlaps(held.table).await);
            }
            txn.expect(outer, held.map(|held| held.version));
        }
        let held = record::load::<Claim>(&*self.pointers, &key).await?;
        if let Some(held) = held.as_ref().filter(|held| held.table != id) {
            // The files of a dropped table can be taken up again, by those who may read them.
            let Some(dropped) = self.dropped(held.table).await?.filter(|dropped| !dropped.is_condemned)
            else {
                return Err(overlaps(held.table).await);
            };
            txn.expect(keys::dropped(held.table), Some(dropped.version)).delete(keys::dropped(held.table));
            is_own = false;
        }
        if !is_own && !rights.may_own(&bucket, &folder) {
            return Err(CatalogError::Forbidden(format!(
                "the caller may not read and write all of {location}"
            )));
        }
        txn.expect_empty(inside)
            .expect(&*key, held.map(|held| held.version))
            .put(key, record::encode(&Claim { table: id }));
        Ok(())
    }
}
