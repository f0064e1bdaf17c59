//! Creating tables, and claiming their locations. No two tables' locations overlap.

use std::sync::Arc;

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, MetaError, Txn};
use nunatak_store::{Pin, StoreError};
use nunatak_table_metadata::{self as metadata, NewTable, Requirement, TableMetadata, Update};
use serde::{Deserialize, Serialize};

use crate::commit::MAX_ATTEMPTS;
use crate::rebase::is_replay;
use crate::{
    Catalog, CatalogError, FileRights, Loaded, Location, MaintenanceSettings, Result, Table, TableId,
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
    fn assign_location(&self, name: &TableName, id: TableId) -> String {
        format!("s3://{}/{id}", name.bucket)
    }

    /// Whether a table of this name could be created at `location` now.
    pub async fn check_free(&self, name: &TableName, location: &str, rights: &dyn FileRights) -> Result<()> {
        let (id, mut trial) = (self.new_uuid(), Txn::new());
        self.take_name(&mut trial, id, name).await?;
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
        match self.create_table(name, Origin::Metadata(Box::new(metadata)), rights).await {
            Err(exists @ CatalogError::Exists(_)) => {
                // It may be the same request, sent twice.
                let loaded = self.load(self.table(name).await?).await?;
                if is_replay(&loaded.metadata, &updates) { Ok(loaded) } else { Err(exists) }
            }
            table => self.load(table?).await,
        }
    }

    pub async fn create_table(
        &self,
        name: &TableName,
        origin: Origin,
        rights: &dyn FileRights,
    ) -> Result<Versioned<Table>> {
        let (metadata, file) = match origin {
            Origin::Empty => (None, None),
            Origin::Metadata(metadata) => (Some(Arc::from(metadata)), None),
            Origin::File(path) => {
                let file = self.files.find(&path).await?;
                file.require_readable(rights)?;
                (Some(self.files.read_metadata(&file).await?), Some(file))
            }
        };
        for _ in 0..MAX_ATTEMPTS {
            let (id, now, mut txn) = (self.new_uuid(), self.env.now(), Txn::new());
            let location = metadata
                .as_ref()
                .map_or_else(|| self.assign_location(name, id), |metadata| metadata.location.clone());
            self.take_name(&mut txn, id, name).await?;
            self.claim(&mut txn, id, &name.bucket, &location, rights).await?;
            let pin = Pin { table: id.into_bytes(), base: None };
            let metadata_location = match &metadata {
                Some(metadata) => Some(self.secure(pin, None, metadata, file.as_ref(), rights).await?),
                None => None,
            };
            let (name, token, maintenance) = (name.clone(), self.new_token(), MaintenanceSettings::default());
            let table = Table {
                id,
                name,
                location,
                metadata_location,
                token,
                recent_swaps: Vec::new(),
                created: now,
                modified: now,
                maintenance,
            };
            txn.expect(keys::pointer(id), None).put(keys::pointer(id), record::encode(&table));
            let has_rows = metadata.as_ref().is_some_and(|metadata| !metadata.snapshots.is_empty());
            let due = has_rows.then(|| self.mark_changed(&mut txn, id));
            match self.pointers.commit(txn).await {
                Err(MetaError::Conflict) if file.is_none() => {
                    self.files.discard(table.metadata_location.as_slice()).await
                }
                Err(MetaError::Conflict) => {}
                version => {
                    due.into_iter().for_each(|due| self.agenda.add(id, due));
                    return Ok(Versioned { record: table, version: version? });
                }
            }
        }
        Err(MetaError::Conflict.into())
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
        let bucket = match self.store.bucket(&place.bucket).await {
            Err(StoreError::NoSuchBucket) => return Err(invalid("is in no bucket of this server")),
            bucket => bucket?,
        };
        let mut is_own = place.is_assigned_in(table_bucket);
        let overlaps = || invalid("overlaps another table's");

        let (key, mut inside) = (keys::claim(&place), KeyRange::prefix(keys::claim(&place)));
        inside.resume_after(&key);
        if !self.pointers.scan(&inside, 1).await?.rows.is_empty() {
            return Err(overlaps());
        }
        let around = [0]
            .into_iter()
            .chain(folder.match_indices('/').map(|(at, _)| at + 1))
            .filter(|end| *end < folder.len());
        for outer in around.map(|end| [keys::claims(&place.bucket), folder[..end].into()].concat()) {
            if self.pointers.get(&outer).await?.is_some() {
                return Err(overlaps());
            }
            txn.expect(outer, None);
        }
        let held = record::load::<Claim>(&*self.pointers, &key).await?;
        if let Some(held) = &held {
            // The files of a table that was dropped without a purge can be taken up again, by those who may read them.
            let dropped =
                self.dropped(held.table).await?.filter(|dropped| !dropped.purge).ok_or_else(overlaps)?;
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
