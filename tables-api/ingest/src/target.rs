//! The table that data goes into, as it will be once the changes so far are committed.

use std::sync::Arc;

use nunatak_catalog::metadata::{self, NewTable, TableMetadata, Update};
use nunatak_catalog::{CatalogError, Compaction, FileRights, Loaded, Result, TableName};
use nunatak_files::rows::Layout;
use nunatak_maintenance::editing::{Bridge, target_bytes};
use nunatak_store::KeySource;

use crate::Ingest;

#[derive(Clone)]
pub struct Target {
    pub name: TableName,
    /// `None` for a table that its first commit will create.
    pub base: Option<Loaded>,
    /// With `updates` applied.
    pub metadata: Arc<TableMetadata>,
    pub updates: Vec<Update>,
    /// For new files. `None` is the bucket's default.
    pub encryption: Option<KeySource>,
    pub rights: Arc<dyn FileRights>,
}

impl Target {
    /// Adds changes of schema, spec or properties to the next commit.
    pub fn update(&mut self, updates: Vec<Update>) -> Result<()> {
        let base = Some((&*self.metadata, ""));
        if let Some(mut next) = metadata::commit(base, &[], &updates, self.metadata.last_updated_ms)? {
            next.metadata_log.clone_from(&self.metadata.metadata_log);
            self.metadata = Arc::new(next);
            self.updates.extend(updates);
        }
        Ok(())
    }

    /// `None` removes a property.
    pub fn set_properties<'a>(
        &mut self,
        wanted: impl IntoIterator<Item = (&'a str, Option<String>)>,
    ) -> Result<()> {
        let changed =
            wanted.into_iter().filter(|(name, value)| self.metadata.properties.get(*name) != value.as_ref());
        let update = |(name, value): (&str, _)| match value {
            Some(value) => Update::SetProperties { updates: [(name.into(), value)].into() },
            None => Update::RemoveProperties { removals: vec![name.into()] },
        };
        let updates: Vec<_> = changed.map(update).collect();
        if updates.is_empty() { Ok(()) } else { self.update(updates) }
    }

    /// For new rows, which inherit their lineage.
    pub fn layout(&self) -> Result<Layout> {
        Ok(Layout::new(self.metadata.current_schema().to_iceberg()?, &self.metadata.properties, false)?)
    }

    pub fn target_bytes(&self) -> i64 {
        let settings = self.base.as_ref().map(|base| &base.table.maintenance.compaction);
        target_bytes(settings.unwrap_or(&Compaction::default()), &self.metadata)
    }
}

impl Ingest {
    /// `None` if there is no such table.
    pub(crate) async fn open(
        &self,
        name: &TableName,
        rights: &Arc<dyn FileRights>,
    ) -> Result<Option<Target>> {
        match self.catalog.table(name).await {
            Err(CatalogError::NoSuchTable(_)) => Ok(None),
            table => self.target_of(self.catalog.load(table?).await?, rights).await.map(Some),
        }
    }

    pub(crate) async fn target_of(&self, base: Loaded, rights: &Arc<dyn FileRights>) -> Result<Target> {
        let encryption = match &base.table.encryption {
            Some(encryption) => Some(encryption.clone()),
            None => self.catalog.files().find(&base.metadata_location).await?.encryption(),
        };
        Ok(Target {
            name: base.table.name.clone(),
            metadata: base.metadata.clone(),
            base: Some(base),
            updates: Vec::new(),
            encryption,
            rights: rights.clone(),
        })
    }

    /// A table that does not exist yet. Nothing is stored. Its ids are assigned afresh, in Java's order.
    pub(crate) async fn stage(
        &self,
        name: &TableName,
        new: NewTable,
        rights: &Arc<dyn FileRights>,
    ) -> Result<Target> {
        name.validate()?;
        self.catalog.bucket(&name.bucket).await?;
        let (id, now) = (self.catalog.new_uuid(), self.catalog.env().now());
        let metadata = metadata::create(new, &id.to_string(), &self.catalog.assign_location(name, id), now)?;
        Ok(Target {
            name: name.clone(),
            base: None,
            metadata: Arc::new(metadata),
            updates: Vec::new(),
            encryption: self.catalog.store().bucket(&name.bucket).await?.config.encryption.clone(),
            rights: rights.clone(),
        })
    }

    /// As [`Target::layout`], and with the table's key if it has one whose plugin can be had.
    pub(crate) async fn keyed_layout(&self, target: &Target) -> Result<Layout> {
        let Some(pin) = target.base.as_ref().and_then(|base| base.table.keying.pin.as_ref()) else {
            return target.layout();
        };
        self.maintenance.keyed_layout(pin, &target.metadata, false).await.or_else(|_| target.layout())
    }

    pub(crate) fn bridge(&self, target: &Target) -> Bridge {
        Bridge::new(&self.maintenance, &target.metadata)
    }
}
