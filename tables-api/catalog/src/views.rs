//! Views. They share names with tables. A view's metadata is small, so its row holds it; the file is a copy for
//! clients, and losing it loses nothing.

use nunatak_meta::Txn;
use nunatak_meta::record::{self, Versioned};
use nunatak_table_metadata::view::{self, NewView, Requirement, Update, ViewMetadata};
use serde::{Deserialize, Serialize};

use crate::tables::{Kind, NameRow};
use crate::{Catalog, CatalogError, FileRights, Location, Result, TableId, TableName, keys};

const MAX_VIEW_BYTES: usize = 1 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct View {
    pub id: TableId,
    pub name: TableName,
    pub metadata_location: String,
    pub metadata: ViewMetadata,
    /// Whether the catalog wrote the file, and so may delete it.
    owns_file: bool,
}

impl Catalog {
    pub async fn view(&self, name: &TableName) -> Result<Versioned<View>> {
        let found = match record::load::<NameRow>(&*self.pointers, &keys::table_name(name)).await? {
            Some(row) => record::load::<View>(&*self.pointers, &keys::view(row.id)).await?,
            None => None,
        };
        found.filter(|view| view.name == *name).ok_or_else(|| CatalogError::NoSuchView(name.local()))
    }

    /// The same view as it is now, and not a later one of its name.
    async fn current_view(&self, view: &View) -> Result<Versioned<View>> {
        Some(self.view(&view.name).await?)
            .filter(|now| now.id == view.id)
            .ok_or_else(|| CatalogError::NoSuchView(view.name.local()))
    }

    async fn write_view_file(
        &self,
        id: TableId,
        name: &TableName,
        metadata: &ViewMetadata,
        previous: Option<&str>,
        rights: &dyn FileRights,
    ) -> Result<String> {
        let json = metadata.to_json();
        let folder = match metadata.properties.get("write.metadata.path") {
            Some(path) => Location::parse(path)?,
            None => Location::parse(&metadata.location)?.join("metadata"),
        };
        if json.len() > MAX_VIEW_BYTES {
            return Err(CatalogError::Invalid("a view's metadata is larger than 1 MiB".into()));
        }
        let is_own = Location::parse(&self.assign_location(name, id))?.contains(&folder);
        if !is_own && !rights.may_own(&*self.bucket_of(&folder).await?, &folder.folder()) {
            return Err(CatalogError::Forbidden(format!(
                "the caller may not read and write all of {folder}"
            )));
        }
        let location = self.next_metadata_location(&folder, previous)?;
        self.files.write(&location, &json, None, None).await.map(|_| location.to_string())
    }

    pub async fn create_view(
        &self,
        name: &TableName,
        new: NewView,
        location: Option<&str>,
        rights: &dyn FileRights,
    ) -> Result<View> {
        let id = self.new_uuid();
        self.take_name(&mut Txn::new(), id, name, Kind::View).await?;
        let location = location
            .map_or_else(|| self.assign_location(name, id), |given| given.trim_end_matches('/').into());
        let metadata = view::create(new, &id.to_string(), &location, self.env.now())?;
        let metadata_location = self.write_view_file(id, name, &metadata, None, rights).await?;
        let view = View { id, name: name.clone(), metadata_location, metadata, owns_file: true };
        let outcome = self.insert_view(&view).await;
        if outcome.as_ref().is_err_and(|error| !matches!(error, CatalogError::Store(_))) {
            self.discard_view_file(&view).await;
        }
        outcome.map(|()| view)
    }

    pub async fn register_view(&self, name: &TableName, path: &str, rights: &dyn FileRights) -> Result<View> {
        let id = self.new_uuid();
        self.take_name(&mut Txn::new(), id, name, Kind::View).await?;
        let file = self.files.find(path).await?;
        file.require_readable(rights)?;
        if file.object.summary.size > MAX_VIEW_BYTES as u64 {
            return Err(CatalogError::Invalid("a view's metadata is larger than 1 MiB".into()));
        }
        let view = View {
            id,
            name: name.clone(),
            metadata_location: path.into(),
            metadata: self.files.read_view(&file).await?,
            owns_file: false,
        };
        self.insert_view(&view).await.map(|()| view)
    }

    async fn insert_view(&self, view: &View) -> Result<()> {
        let mut retries = self.retry_turns.retries(&*self.pointers, view.id);
        loop {
            let mut txn = self.txn();
            self.take_name(
                txn.put(keys::view(view.id), record::encode(view)),
                view.id,
                &view.name,
                Kind::View,
            )
            .await?;
            if retries.commit(txn).await? {
                return Ok(());
            }
        }
    }

    async fn discard_view_file(&self, view: &View) {
        if view.owns_file {
            self.files.discard(std::slice::from_ref(&view.metadata_location)).await;
        }
    }

    pub async fn commit_view(
        &self,
        view: &View,
        requirements: &[Requirement],
        updates: &[Update],
        rights: &dyn FileRights,
    ) -> Result<View> {
        let mut retries = self.retry_turns.retries(&*self.pointers, view.id);
        loop {
            let Versioned { record: old, version } = self.current_view(view).await?;
            let Some(metadata) = view::commit(&old.metadata, requirements, updates, self.env.now())? else {
                return Ok(old);
            };
            let metadata_location = self
                .write_view_file(old.id, &old.name, &metadata, Some(&old.metadata_location), rights)
                .await?;
            let (new, mut txn) =
                (View { metadata_location, metadata, owns_file: true, ..old.clone() }, self.txn());
            txn.expect(keys::view(old.id), Some(version)).put(keys::view(old.id), record::encode(&new));
            if retries.commit(txn).await? {
                self.discard_view_file(&old).await;
                return Ok(new);
            }
            self.discard_view_file(&new).await;
        }
    }

    pub async fn rename_view(&self, view: &View, to: &TableName) -> Result<()> {
        let mut retries = self.retry_turns.retries(&*self.pointers, view.id);
        loop {
            let (Versioned { record: old, version }, mut txn) = (self.current_view(view).await?, self.txn());
            self.move_name(&mut txn, old.id, &old.name, to, Kind::View).await?;
            txn.expect(keys::view(old.id), Some(version))
                .put(keys::view(old.id), record::encode(&View { name: to.clone(), ..old }));
            if retries.commit(txn).await? {
                return Ok(());
            }
        }
    }

    /// The last file stays, so that the view can be registered again, until its table bucket is deleted.
    pub async fn drop_view(&self, view: &View) -> Result<()> {
        let mut retries = self.retry_turns.retries(&*self.pointers, view.id);
        loop {
            let (old, mut txn) = (self.current_view(view).await?, self.txn());
            txn.expect(keys::view(old.id), Some(old.version))
                .delete(keys::view(old.id))
                .delete(keys::table_name(&old.name));
            if old.owns_file && old.metadata.location == self.assign_location(&old.name, old.id) {
                txn.put(
                    [keys::view_remains(&old.name.bucket), old.id.as_bytes().into()].concat(),
                    record::encode(&old.metadata_location),
                );
            }
            if retries.commit(txn).await? {
                return Ok(());
            }
        }
    }

    pub(crate) async fn delete_view_remains(&self, bucket: &str) -> Result<()> {
        let mut txn = Txn::new();
        for (key, entry) in
            self.pointers.scan_all(&nunatak_meta::KeyRange::prefix(keys::view_remains(bucket))).await?
        {
            self.files.delete(&record::decode::<String>(&entry.value)?).await?;
            txn.delete(key.to_vec());
        }
        Ok(self.pointers.commit(txn).await.map(drop)?)
    }
}
