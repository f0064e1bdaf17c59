//! Noticing that the pointers' store has been lost, and putting its records back.

use std::sync::Arc;

use bytes::Bytes;
use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, MetaError, Txn};
use nunatak_store::{Pin, StoreError};
use nunatak_table_metadata::TableMetadata;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::guard::Named;
use crate::merge::changes_rows;
use crate::{
    Catalog, CatalogError, Kind, Pause, Result, StoredFile, Table, TableId, TableName, Unrestricted, View,
    keys,
};

const STATE: [u8; 2] = [keys::SHARED, b'!'];
const NAMESPACES: u8 = b'N';
const POINTERS: u8 = b'P';
const VIEWS: u8 = b'V';

#[derive(PartialEq, Serialize, Deserialize)]
enum State {
    Whole,
    Lost,
}

/// A metadata file that a table can be pointed at.
pub struct Vetted {
    file: StoredFile,
    pub metadata: Arc<TableMetadata>,
    unpinned: Vec<Named>,
}

impl Table {
    /// The id in the key of a table's pointer, or of its record as a dropped one. Other rows have none.
    pub fn id_in_row(key: &[u8]) -> Option<TableId> {
        let (&(POINTERS | keys::DROPPED), id) = key.split_first()? else { return None };
        TableId::from_slice(id).ok()
    }

    /// A record with default settings, for a table of which nothing else is known.
    pub fn bare(id: TableId, name: &TableName) -> Result<Self> {
        let fields =
            json!({ "id": id, "name": name, "location": "", "token": "", "created": 0, "modified": 0 });
        serde_json::from_value(fields).map_err(|error| CatalogError::Invalid(error.to_string()))
    }
}

impl Catalog {
    /// The first bytes of the rows that say what exists, each before those that depend on it.
    pub const DEFINING_ROWS: [u8; 5] = [keys::BUCKETS, NAMESPACES, POINTERS, keys::DROPPED, VIEWS];

    /// Whether commits must name data files that exist here.
    pub fn checks_files(&self) -> bool {
        self.settings.check_files
    }

    /// The next id, in any account, that may be a table's.
    pub async fn table_id_after(&self, id: Option<TableId>) -> Result<Option<TableId>> {
        let mut range = KeyRange::prefix([POINTERS]);
        if let Some(id) = id {
            range.resume_after(&keys::pointer(id));
        }
        Ok(self.pointers.scan(&range, 1).await?.rows.first().and_then(|(key, _)| Table::id_in_row(key)))
    }

    /// Whether the object store has table buckets that this catalog never knew. Nothing guards their files then.
    /// The first answer is stored, so it holds through a rebuild that stops half-way.
    pub async fn is_lost(&self) -> Result<bool> {
        if let Some(state) = record::load::<State>(&*self.pointers, &STATE).await? {
            return Ok(state.record == State::Lost);
        }
        let is_blank = self.pointers.scan(&KeyRange::prefix([keys::BUCKETS]), 1).await?.rows.is_empty();
        let buckets = if is_blank { self.store.bucket_records().await? } else { Vec::new() };
        let is_lost = buckets.iter().any(|bucket| bucket.config.holds_tables);
        self.store_state(if is_lost { State::Lost } else { State::Whole }).await.map(|()| is_lost)
    }

    pub async fn end_rebuild(&self) -> Result<()> {
        self.store_state(State::Whole).await
    }

    async fn store_state(&self, state: State) -> Result<()> {
        let mut txn = Txn::new();
        txn.put(STATE, record::encode(&state));
        Ok(self.pointers.commit(txn).await.map(drop)?)
    }

    /// Puts back the row of a table bucket, a namespace or a view, unless it is there or what held it is gone.
    pub async fn reinstate_row(&self, key: &[u8], value: Bytes) -> Result<()> {
        let Some((&space, path)) = key.split_first() else { return Ok(()) };
        let mut txn = Txn::new();
        let bucket = if space == VIEWS {
            record::decode::<View>(&value)?.name.bucket
        } else {
            String::from_utf8_lossy(path).split('\u{1}').next().unwrap_or_default().to_owned()
        };
        let holds_tables = match self.store.bucket(&bucket).await {
            Err(StoreError::NoSuchBucket) => false,
            found => found?.config.holds_tables,
        };
        if !holds_tables || self.pointers.get(key).await?.is_some() {
            return Ok(());
        }
        if space == VIEWS {
            let View { id, name, .. } = record::decode(&value)?;
            self.ensure_namespace(&name.bucket, &name.namespace).await?;
            self.take_name(&mut txn, id, &name, Kind::View).await?;
        }
        txn.put(key, value);
        Ok(self.pointers.commit(txn).await.map(drop)?)
    }

    /// Refuses a file that a commit to `table` would be refused for.
    pub async fn vet(&self, table: &Table, path: &str) -> Result<Vetted> {
        let file = self.files.find(path).await?;
        let metadata = self.files.read_metadata(&file).await?;
        metadata.validate()?;
        // What the table is known to have reached is pinned, and a file lost from it is no reason to lose more.
        let base = self.load(Versioned { record: table.clone(), version: 0 }).await.ok();
        let unpinned = self.newly_named(base.as_ref(), &metadata, &Unrestricted).await?;
        Ok(Vetted { file, metadata, unpinned })
    }

    /// Creates a table under the id that its files' pins have. No client may be connected: the pins of the lost
    /// catalog would not fail this commit for a delete.
    pub async fn reinstate(&self, mut table: Table, vetted: Option<Vetted>) -> Result<()> {
        let (id, now, mut txn) = (table.id, self.env.now(), Txn::new());
        if let Some(Vetted { file, metadata, mut unpinned }) = vetted {
            unpinned.push((&file).into());
            self.pin_all(Pin { table: id.into_bytes(), base: None }, &unpinned).await?;
            table.has_row_changes |= metadata.snapshots.iter().any(changes_rows);
            table.location.clone_from(&metadata.location);
            table.metadata_location = Some(file.path);
        }
        self.ensure_namespace(&table.name.bucket, &table.name.namespace).await?;
        self.take_name(&mut txn, id, &table.name, Kind::Table).await?;
        self.claim(&mut txn, id, &table.name.bucket, &table.location, &Unrestricted).await?;
        table.maintenance.pause.get_or_insert(Pause::Registered);
        table.keying.companion = None;
        (table.token, table.modified) = (self.new_token(), now);
        if table.created == 0 {
            table.created = now;
        }
        txn.expect(keys::pointer(id), None).put(keys::pointer(id), record::encode(&table));
        self.mark_changed(&mut txn, id);
        match self.pointers.commit(txn).await {
            Err(MetaError::Conflict) => Err(CatalogError::Conflict("the table's id is in use".into())),
            outcome => Ok(outcome.map(drop)?),
        }
    }
}
