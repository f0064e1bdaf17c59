//! Committing to a table: apply the change, pin the files that it names, write the metadata, swap the pointer.

use std::collections::HashSet;
use std::sync::Arc;

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{MetaError, Txn};
use nunatak_store::{Algorithm, Pin};
use nunatak_table_metadata::{self as metadata, Requirement, TableMetadata, Update};
use tokio::sync::MutexGuard;

use crate::rebase::is_replay;
use crate::{Catalog, CatalogError, Cleanup, FileRights, Loaded, Location, Result, StoredFile, Table, keys};

/// Swaps are lost only to other changes of the same pointer, and commits in one process take turns.
pub(crate) const MAX_ATTEMPTS: usize = 50;
const REMEMBERED_SWAPS: usize = 64;

/// While this is held, no other commit of this process moves the table.
pub struct Turn<'a> {
    catalog: &'a Catalog,
    table: &'a Table,
    _guard: MutexGuard<'a, ()>,
}

impl Turn<'_> {
    pub async fn load(&self) -> Result<Loaded> {
        self.catalog.load(self.catalog.current(self.table).await?).await
    }

    /// `cleanup` is queued in the same commit as the pointer.
    pub async fn commit(
        &self,
        requirements: &[Requirement],
        updates: &[Update],
        cleanup: &Cleanup,
        rights: &dyn FileRights,
    ) -> Result<Loaded> {
        let catalog = self.catalog;
        for _ in 0..MAX_ATTEMPTS {
            let base = self.load().await?;
            // Before any check: a refusal makes the client delete files, which for a resend are live.
            if is_replay(&base.metadata, updates) {
                return Ok(base);
            }
            let apply = |requirements, updates| {
                metadata::commit(
                    Some((&base.metadata, &base.metadata_location)),
                    requirements,
                    updates,
                    catalog.env.now(),
                )
            };
            let mut cleanup = cleanup.clone();
            let rebased = catalog.rebase(&base, requirements, updates, rights).await?;
            let changed = match &rebased {
                Some(rebased) => {
                    cleanup.files.push(rebased.replaced_list.clone());
                    apply(&rebased.requirements, &rebased.updates)?
                }
                None => apply(requirements, updates)?,
            };
            let Some(metadata) = changed.map(Arc::new) else { return Ok(base) };
            if let Some(loaded) =
                catalog.swap(&base.table, Some(&base), metadata, None, cleanup, rights).await?
            {
                return Ok(loaded);
            }
        }
        Err(MetaError::Conflict.into())
    }
}

impl Catalog {
    pub async fn turn<'a>(&'a self, table: &'a Table) -> Turn<'a> {
        Turn { catalog: self, table, _guard: self.table_turns.take(table.id).await }
    }

    pub async fn commit(
        &self,
        table: &Table,
        requirements: &[Requirement],
        updates: &[Update],
        rights: &dyn FileRights,
    ) -> Result<Loaded> {
        self.turn(table).await.commit(requirements, updates, &Cleanup::default(), rights).await
    }

    /// Points a table at a metadata file that the client wrote, if `token` is still the table's.
    pub async fn set_metadata_location(
        &self,
        table: &Table,
        token: &str,
        path: &str,
        rights: &dyn FileRights,
    ) -> Result<Table> {
        let digest = Algorithm::XxHash3.digest(format!("{token} {path}").as_bytes()).digest;
        let fingerprint = digest.into_iter().fold(0, |number, byte| number << 8 | u64::from(byte));
        let _turn = self.turn(table).await;
        for _ in 0..MAX_ATTEMPTS {
            let mut table = self.current(table).await?;
            if table.recent_swaps.contains(&fingerprint) {
                return Ok(table.record);
            }
            table.require_token(Some(token))?;
            let base = match table.metadata_location {
                Some(_) => Some(self.load(table.clone()).await?),
                None => None,
            };
            table.record.recent_swaps.insert(0, fingerprint);
            table.record.recent_swaps.truncate(REMEMBERED_SWAPS);
            let (file, home) = (self.files.find(path).await?, Location::parse(&table.location)?);
            if !home.contains(&file.location) {
                return Err(CatalogError::Invalid(format!(
                    "{path} is not inside the table's location {home}"
                )));
            }
            let metadata = self.files.read_metadata(&file).await?;
            if Location::parse(&metadata.location)?.join("") != home.join("") {
                return Err(CatalogError::Invalid(format!(
                    "{path} describes a table at {}",
                    metadata.location
                )));
            }
            if let Some(loaded) =
                self.swap(&table, base.as_ref(), metadata, Some(&file), Cleanup::default(), rights).await?
            {
                return Ok(loaded.table.record);
            }
        }
        Err(MetaError::Conflict.into())
    }

    /// Returns `None` if the pointer has moved. `file` is the metadata's file, if the client wrote one.
    async fn swap(
        &self,
        table: &Versioned<Table>,
        base: Option<&Loaded>,
        metadata: Arc<TableMetadata>,
        file: Option<&StoredFile>,
        mut cleanup: Cleanup,
        rights: &dyn FileRights,
    ) -> Result<Option<Loaded>> {
        let (id, mut txn) = (table.id, Txn::new());
        let old_claim = keys::claim(&Location::parse(&table.location)?);
        if keys::claim(&Location::parse(&metadata.location)?) != old_claim {
            self.claim(txn.delete(old_claim), id, &table.name.bucket, &metadata.location, rights).await?;
        }
        let pin = Pin { table: id.into_bytes(), base: Some(table.version) };
        let metadata_location = self.secure(pin, base, &metadata, file, rights).await?;

        if let Some(base) =
            base.filter(|_| metadata.property("write.metadata.delete-after-commit.enabled") != Some(false))
        {
            let logged: HashSet<_> = metadata.metadata_log.iter().map(|entry| &entry.metadata_file).collect();
            let before = base.metadata.metadata_log.iter().map(|entry| &entry.metadata_file);
            cleanup.files.extend(before.filter(|path| !logged.contains(path)).cloned());
        }
        self.queue_cleanup(&mut txn, id, &cleanup);
        let due = self.mark_changed(&mut txn, id);
        let record = Table {
            location: metadata.location.clone(),
            metadata_location: Some(metadata_location.clone()),
            token: self.new_token(),
            modified: self.env.now(),
            ..table.record.clone()
        };
        txn.expect(keys::pointer(id), Some(table.version)).put(keys::pointer(id), record::encode(&record));
        match self.pointers.commit(txn).await {
            Err(MetaError::Conflict) if file.is_some() => Ok(None),
            Err(MetaError::Conflict) => {
                self.files.discard(&[metadata_location]).await;
                Ok(None)
            }
            version => {
                self.agenda.add(id, due);
                Ok(Some(Loaded {
                    table: Versioned { record, version: version? },
                    metadata_location,
                    metadata,
                }))
            }
        }
    }

    /// Makes everything that `metadata` newly names durable and pinned, and returns the path of its own file.
    pub(crate) async fn secure(
        &self,
        pin: Pin,
        base: Option<&Loaded>,
        metadata: &Arc<TableMetadata>,
        file: Option<&StoredFile>,
        rights: &dyn FileRights,
    ) -> Result<String> {
        let mut named = self.newly_named(base, metadata, rights).await?;
        if let Some(file) = file {
            named.push(file.into());
            return self.pin_all(pin, &named).await.map(|()| file.path.clone());
        }
        let previous = base.map(|base| &*base.metadata_location);
        let number =
            previous.and_then(|path| path.rsplit('/').next()?.split('-').next()?.parse::<u32>().ok());
        let name = format!(
            "metadata/{:05}-{}.metadata.json",
            number.map_or(0, |number| number.saturating_add(1)),
            self.new_uuid()
        );
        let location = Location::parse(&metadata.location)?.join(&name);
        // Together, so that they share a sync.
        match futures::join!(
            self.pin_all(pin, &named),
            self.files.write_metadata(&location, metadata, previous, pin)
        ) {
            (Ok(()), written) => written.map(|()| location.to_string()),
            (Err(error), _) => {
                self.files.discard(&[location.to_string()]).await;
                Err(error)
            }
        }
    }
}
