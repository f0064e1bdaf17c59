//! `<table>__keyed`: a read-only table over the same data files, whose schema has the key.
//!
//! It is part of its base's pointer, so any commit to the base can withdraw it, and its files are pinned by the base.

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, MetaError, Millis, Txn};
use nunatak_table_metadata::{Snapshot, TableMetadata};
use serde::{Deserialize, Serialize};

use crate::commit::MAX_ATTEMPTS;
use crate::guard::Named;
use crate::tables::NameRow;
use crate::{
    Catalog, CatalogError, Cleanup, Keying, Kind, Loaded, Location, REMOVAL_MARK, Result, Space, Table,
    TableId, TableName, Unrestricted, keys,
};

pub(crate) const SUFFIX: &str = "__keyed";
/// Of its metadata files, which tools that look for a table's newest one must not come upon.
pub const COMPANION_FOLDER: &str = "metadata/keyed";
const RETIRED_PER_STEP: usize = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Companion {
    pub metadata_location: String,
    pub(crate) manifest_list: Option<String>,
    token: String,
    pub published: Millis,
    /// The base's snapshot whose rows it shows. `None` if the base had none.
    pub source_snapshot_id: Option<i64>,
    pub source_schema_id: i32,
}

/// The id of a table's companion, and the other way round.
pub fn paired_id(id: TableId) -> TableId {
    TableId::from_u128(id.as_u128() ^ u128::from(u32::MAX))
}

impl TableName {
    pub fn of_companion(&self) -> Self {
        Self { name: format!("{}{SUFFIX}", self.name), ..self.clone() }
    }

    /// The name of the base, if this is one that a companion would have.
    pub fn of_base(&self) -> Option<Self> {
        Some(Self { name: self.name.strip_suffix(SUFFIX)?.into(), ..self.clone() })
    }
}

impl Table {
    /// The id in its ARN. A companion's `id` is its base's, whose policy and files it shares.
    pub fn public_id(&self) -> TableId {
        if self.is_companion { paired_id(self.id) } else { self.id }
    }

    pub fn refuse_if_companion(&self) -> Result<()> {
        match self.name.of_base().filter(|_| self.is_companion) {
            Some(base) => Err(CatalogError::Forbidden(format!(
                "{} is read-only: change {} instead",
                self.name.local(),
                base.local()
            ))),
            None => Ok(()),
        }
    }

    /// A record to read from. It is never stored.
    pub fn companion(&self) -> Option<Table> {
        let companion = self.keying.companion.as_ref()?;
        Some(Table {
            name: self.name.of_companion(),
            metadata_location: Some(companion.metadata_location.clone()),
            token: companion.token.clone(),
            modified: companion.published,
            glue: Default::default(),
            keying: Keying::default(),
            is_companion: true,
            ..self.clone()
        })
    }
}

fn is_erasure(snapshot: &Snapshot) -> bool {
    snapshot.summary.get(REMOVAL_MARK).is_some_and(|purpose| purpose == "erase")
}

/// Whether main is at snapshot `id` or has come from it, with no erasure on the way.
fn follows(table: &TableMetadata, id: Option<i64>) -> bool {
    let mut line = table.current_snapshot_id().into_iter().flat_map(|head| table.ancestors(head));
    let is_next = |snapshot: &Snapshot| snapshot.parent_snapshot_id == id;
    let end =
        line.find(|snapshot| Some(snapshot.snapshot_id) == id || is_next(snapshot) || is_erasure(snapshot));
    id.is_none() || end.is_some_and(|snapshot| Some(snapshot.snapshot_id) == id || !is_erasure(snapshot))
}

impl Keying {
    /// Withdraws the companion if the step from `before` to `next` takes away what it shows.
    pub(crate) fn follow(&mut self, before: &TableMetadata, next: &TableMetadata) {
        let (Some(pin), Some(companion)) = (&self.pin, &self.companion) else { return };
        // The source itself may have expired, so a step forward is judged from the head before it.
        let holds =
            follows(next, before.current_snapshot_id()) || follows(next, companion.source_snapshot_id);
        if !holds || !pin.suits(next) {
            self.companion = None;
        }
    }
}

impl Catalog {
    /// For reading. [`Self::table`] finds no companion.
    pub async fn table_or_companion(&self, name: &TableName) -> Result<Versioned<Table>> {
        let (found, base) = (self.table(name).await, name.of_base());
        let (Err(CatalogError::NoSuchTable(_)), Some(base)) = (&found, base) else { return found };
        match self.table(&base).await {
            Ok(Versioned { record: base, version }) => match base.companion() {
                Some(record) => Ok(Versioned { record, version }),
                None => found,
            },
            Err(CatalogError::NoSuchTable(_)) => found,
            Err(error) => Err(error),
        }
    }

    /// The table or the companion that an entry of [`Self::list`] stands for.
    pub async fn listed(&self, id: TableId, name: &TableName) -> Result<Option<Versioned<Table>>> {
        let Some(table) = self.table_by_id(id).await? else { return Ok(None) };
        if *name != table.name.of_companion() {
            return Ok(Some(table));
        }
        Ok(table.companion().map(|record| Versioned { record, version: table.version }))
    }

    /// Adds to `txn` what follows for the companion from a change of its base's record: its name in listings, and
    /// the retirement of a version that is no longer served.
    pub(crate) fn move_companion(&self, txn: &mut Txn, before: &Table, after: &Table) {
        let [old, new] = [before, after].map(|table| table.keying.companion.as_ref());
        let [old_name, new_name] =
            [before, after].map(|table| table.keying.companion.as_ref().map(|_| table.name.of_companion()));
        if old_name != new_name {
            if let Some(name) = old_name {
                txn.delete(keys::table_name(&name));
            }
            if let Some(name) = new_name {
                let key = keys::table_name(&name);
                txn.expect(&*key, None)
                    .put(key, record::encode(&NameRow { kind: Kind::Table, id: after.id, name }));
            }
        }
        if let Some(old) = old.filter(|_| old != new) {
            let cleanup = Cleanup {
                manifest_lists: old.manifest_list.iter().cloned().collect(),
                manifests: Vec::new(),
                files: vec![old.metadata_location.clone()],
            };
            let now = self.env.now();
            let key =
                [Space::Companions.of_table(before.id), now.to_be_bytes().into(), old.token.clone().into()];
            txn.put(key.concat(), record::encode(&(now, cleanup)));
        }
    }

    /// Serves `metadata`, which was made on `seen` and shows the snapshot `source`. Returns false if the table has
    /// since left that snapshot or its pin. The caller discards its files unless this succeeds.
    pub async fn publish_companion(
        &self,
        seen: &Loaded,
        metadata: &TableMetadata,
        source: Option<i64>,
        written: &mut Vec<String>,
    ) -> Result<bool> {
        let folder = Location::parse(&metadata.location)?.join(COMPANION_FOLDER);
        let previous = seen.table.keying.companion.as_ref().map(|companion| &*companion.metadata_location);
        let location = self.next_metadata_location(&folder, previous)?;
        let encryption = self.files.find(&seen.metadata_location).await?.encryption();
        written.push(location.to_string());
        self.files.write(&location, &metadata.to_json(), encryption.as_ref(), None).await?;
        // The files of `source` are passed over here. They stay pinned for as long as the table has that snapshot.
        let mut named = self.newly_named(Some(seen), metadata, &Unrestricted).await?;
        named.push(Named::from(&self.files.find(&location.to_string()).await?));

        let companion = Companion {
            metadata_location: location.to_string(),
            manifest_list: metadata.current_snapshot().and_then(|snapshot| snapshot.manifest_list.clone()),
            token: self.new_token(),
            published: self.env.now(),
            source_snapshot_id: source,
            source_schema_id: seen.metadata.current_schema_id,
        };
        let _turn = self.turn(&seen.table).await;
        for _ in 0..MAX_ATTEMPTS {
            let mut draft = self.draft(&seen.table).await?;
            let (Some(head), Some(pin)) = (&draft.base, &seen.table.keying.pin) else { return Ok(false) };
            let has_source = source.is_none_or(|id| head.metadata.snapshot(id).is_some());
            let is_same = head.table.keying == seen.table.keying && pin.suits(&head.metadata);
            if !(is_same && has_source && follows(&head.metadata, source)) {
                return Ok(false);
            }
            self.pin_all(draft.pin(), &named).await?;
            draft.table.record.keying.companion = Some(companion.clone());
            if self.land(vec![draft], Txn::new()).await?.is_some() {
                return Ok(true);
            }
        }
        Err(MetaError::Conflict.into())
    }

    /// Does nothing if another version has been published since `seen`.
    pub async fn withdraw_companion(&self, seen: &Table) -> Result<()> {
        let _turn = self.turn(seen).await;
        let mut draft = self.draft(seen).await?;
        draft.table.record.keying.companion.take_if(|held| Some(&*held) == seen.keying.companion.as_ref());
        self.land(vec![draft], Txn::new()).await.map(drop)
    }

    /// Queues for clean-up the versions that were retired by `time`. Returns when the oldest other one was.
    pub async fn release_companions(&self, id: TableId, time: Millis) -> Result<Option<Millis>> {
        let range = KeyRange::prefix(Space::Companions.of_table(id));
        loop {
            let (page, mut txn, mut waiting) =
                (self.pointers.scan(&range, RETIRED_PER_STEP).await?, Txn::new(), None);
            for (key, entry) in &page.rows {
                let (retired, cleanup): (Millis, Cleanup) = record::decode(&entry.value)?;
                if retired > time {
                    waiting = Some(retired);
                    break;
                }
                self.queue_cleanup(txn.delete(key.to_vec()), id, &cleanup);
            }
            if txn.has_writes() {
                self.pointers.commit(txn).await?;
            }
            if waiting.is_some() || !page.more {
                return Ok(waiting);
            }
        }
    }
}
