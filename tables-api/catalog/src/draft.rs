//! A table on its way to its next pointer: changes are applied and checked one by one, then land in one swap.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{MetaError, Txn};
use nunatak_store::Pin;
use nunatak_table_metadata::{self as metadata, Snapshot, TableMetadata};

use crate::activity::note_branches;
use crate::guard::Named;
use crate::merge::{self, changes_rows};
use crate::unwritten::UnwrittenLists;
use crate::{Catalog, Change, Cleanup, FileRights, Loaded, Location, Result, StoredFile, Table, keys};

pub(crate) struct Draft {
    /// The record to store, with the version that the swap expects.
    pub table: Versioned<Table>,
    /// `None` before a table's first metadata file.
    pub base: Option<Loaded>,
    /// Set once something has changed.
    next: Option<Arc<TableMetadata>>,
    /// The file of `next`, if the client wrote it.
    file: Option<StoredFile>,
    pub named: Vec<Named>,
    /// Files that the server wrote for this draft.
    pub written: Vec<String>,
    pub lists: UnwrittenLists,
    pub cleanup: Cleanup,
    /// The move of the table's claim, if its location changes.
    relocation: Txn,
}

impl Draft {
    /// The table with the changes so far.
    pub fn current(&self) -> Option<Loaded> {
        let base = self.base.clone()?;
        Some(Loaded {
            table: self.table.clone(),
            metadata: self.next.clone().unwrap_or(base.metadata),
            ..base
        })
    }

    pub fn pin(&self) -> Pin {
        Pin { table: self.table.id.into_bytes(), base: Some(self.table.version) }
    }
}

impl Catalog {
    pub(crate) async fn draft(&self, table: &Table) -> Result<Draft> {
        let table = self.current(table).await?;
        table.refuse_if_replica()?;
        self.draft_of(table).await
    }

    pub(crate) async fn draft_of(&self, table: Versioned<Table>) -> Result<Draft> {
        let base = match table.metadata_location {
            Some(_) => Some(self.load(table.clone()).await?),
            None => None,
        };
        let (named, written, lists, cleanup, relocation) = Default::default();
        Ok(Draft { table, base, next: None, file: None, named, written, lists, cleanup, relocation })
    }

    /// A refusal leaves the draft as it was.
    pub(crate) async fn apply(&self, draft: &mut Draft, change: &Change) -> Result<()> {
        let current = match draft.current() {
            Some(current) => current,
            None => self.load(draft.table.clone()).await?,
        };
        // Before any check: a refusal makes the client delete files, which for a resend are live.
        if merge::is_replay(&current.metadata, &change.updates) {
            return Ok(());
        }
        let (already_written, already_listed) = (draft.written.len(), draft.lists.0.len());
        let outcome = self.apply_new(draft, &current, change).await;
        if outcome.is_err() {
            self.activity.note_refusal(&draft.table.location);
            draft.lists.0.truncate(already_listed);
            self.files.discard(&draft.written.split_off(already_written)).await;
        }
        outcome
    }

    async fn apply_new(&self, draft: &mut Draft, current: &Loaded, change: &Change) -> Result<()> {
        let merged = self.merge(draft, current, change).await?;
        let Change { requirements, updates, cleanup, rights, .. } = merged.as_ref().unwrap_or(change);
        let base = Some((&*current.metadata, &*current.metadata_location));
        let has_earlier =
            !current.metadata.metadata_log.is_empty() || current.table.keying.companion.is_some();
        let forgets = change.forgets_earlier_metadata && has_earlier;
        let next = metadata::commit(base, requirements, updates, self.env.now())?;
        let Some(mut next) = next.or_else(|| forgets.then(|| TableMetadata::clone(&current.metadata))) else {
            return Ok(());
        };
        // The changes of one draft share a file, so the file before it is logged once.
        if let Some(earlier) = &draft.next {
            next.metadata_log.clone_from(&earlier.metadata_log);
        }
        if change.forgets_earlier_metadata {
            next.metadata_log.clear();
        }
        self.advance(draft, Arc::new(next), &**rights).await?;
        draft.table.record.keying.companion.take_if(|_| change.forgets_earlier_metadata);
        draft.table.record.has_row_changes |=
            updates.iter().filter_map(|update| update.added_snapshot()).any(changes_rows);
        draft.cleanup.extend(cleanup.clone());
        crate::census::MERGED_APPENDS.add(u64::from(merged.is_some()));
        Ok(())
    }

    /// Makes a metadata file that the client wrote the table's next.
    pub(crate) async fn adopt(
        &self,
        draft: &mut Draft,
        file: StoredFile,
        metadata: Arc<TableMetadata>,
        rights: &dyn FileRights,
    ) -> Result<()> {
        metadata.validate()?;
        self.advance(draft, metadata.clone(), rights).await?;
        draft.table.record.has_row_changes |= metadata.snapshots.iter().any(changes_rows);
        draft.file = Some(file);
        Ok(())
    }

    pub(crate) async fn advance(
        &self,
        draft: &mut Draft,
        next: Arc<TableMetadata>,
        rights: &dyn FileRights,
    ) -> Result<()> {
        let claim = |location: &str| Location::parse(location).map(|location| keys::claim(&location));
        let (held, wanted) = (claim(&draft.table.location)?, claim(&next.location)?);
        let is_new_move = draft.next.as_ref().is_none_or(|earlier| earlier.location != next.location);
        let mut relocation = Txn::new();
        if is_new_move && held != wanted {
            // An assigned folder that the table leaves still holds its files, and anyone may take a free one.
            let leaves_assigned =
                Location::parse(&draft.table.location)?.is_assigned_in(&draft.table.name.bucket);
            if !leaves_assigned || wanted.starts_with(&held) {
                relocation.delete(held);
            }
            self.claim(&mut relocation, draft.table.id, &draft.table.name.bucket, &next.location, rights)
                .await?;
        }
        let current = draft.current();
        draft.named.extend(self.newly_named_beside(&draft.lists, current.as_ref(), &next, rights).await?);
        if let Some(Loaded { metadata: before, .. }) = &current {
            note_branches(&mut draft.table.record.branch_writes, before, &next, self.env.now());
            draft.table.record.keying.follow(before, &next);
            let is_new = |snapshot: &&Arc<Snapshot>| before.snapshot(snapshot.snapshot_id).is_none();
            if next.snapshots.last().filter(|snapshot| changes_rows(snapshot)).filter(is_new).is_some() {
                self.activity.note_row_change(&draft.table.location);
            }
        }
        if is_new_move {
            draft.relocation = relocation;
        }
        draft.next = Some(next);
        Ok(())
    }

    /// Swaps the pointers of all drafts in one commit with `txn`. Returns `None` if any pointer has moved.
    pub(crate) async fn land(
        &self,
        mut drafts: Vec<Draft>,
        mut txn: Txn,
    ) -> Result<Option<Vec<Versioned<Table>>>> {
        let swaps = join_all(drafts.iter_mut().map(|draft| self.prepare(draft))).await;
        if let Err(error) = swaps.into_iter().try_for_each(|swap| swap.map(|swap| txn.extend(swap))) {
            self.abandon(&drafts).await;
            return Err(error);
        }
        let committed = if txn.has_writes() { self.pointers.commit(txn).await.map(Some) } else { Ok(None) };
        if let Err(MetaError::Conflict) = committed {
            self.abandon(&drafts).await;
            return Ok(None);
        }
        let version = committed?;
        for draft in drafts.iter_mut().filter(|draft| draft.next.is_some()) {
            draft.table.version = version.unwrap_or(draft.table.version);
            self.agenda.add(draft.table.id, self.changed_now());
            crate::census::POINTER_SWAPS.add(1);
        }
        Ok(Some(drafts.into_iter().map(|draft| draft.table).collect()))
    }

    pub(crate) async fn abandon(&self, drafts: &[Draft]) {
        for draft in drafts {
            self.files.discard(&draft.written).await;
        }
    }

    /// Makes the draft's files durable and pinned, and gives its part of the swap.
    async fn prepare(&self, draft: &mut Draft) -> Result<Txn> {
        let (id, mut txn) = (draft.table.id, std::mem::take(&mut draft.relocation));
        txn.expect(keys::pointer(id), Some(draft.table.version));
        if let Some(base) = draft.base.as_ref().filter(|base| base.table.keying != draft.table.keying) {
            self.move_companion(&mut txn, &base.table, &draft.table);
            txn.put(keys::pointer(id), record::encode(&draft.table.record));
        }
        let Some(next) = draft.next.clone() else { return Ok(txn) };
        let named = std::mem::take(&mut draft.named);
        let (pin, lists) = (draft.pin(), std::mem::take(&mut draft.lists));
        draft.written.extend(lists.0.iter().map(|list| list.path.clone()));
        let (listed, path) = futures::join!(
            lists.write(&self.files, pin),
            self.secure(pin, &draft.table, &next, draft.file.as_ref(), named)
        );
        let path = path?;
        draft.written.extend(draft.file.is_none().then(|| path.clone()));
        listed?;

        let deletes_old = next.property("write.metadata.delete-after-commit.enabled") != Some(false);
        if let Some(base) = draft.base.as_ref().filter(|_| deletes_old) {
            let logged: HashSet<_> = next.metadata_log.iter().map(|entry| &entry.metadata_file).collect();
            let before = base.metadata.metadata_log.iter().map(|entry| &entry.metadata_file);
            draft.cleanup.files.extend(before.filter(|path| !logged.contains(path)).cloned());
        }
        self.queue_cleanup(&mut txn, id, &draft.cleanup);
        self.mark_changed(&mut txn, id);
        draft.table.queue_replication(&mut txn);
        let table = &mut draft.table.record;
        (table.location, table.metadata_location) = (next.location.clone(), Some(path));
        (table.token, table.modified) = (self.new_token(), self.env.now());
        txn.put(keys::pointer(id), record::encode(table));
        Ok(txn)
    }

    /// Pins what `metadata` newly names, writes its file unless the client has, and returns that file's path.
    pub(crate) async fn secure(
        &self,
        pin: Pin,
        table: &Table,
        metadata: &Arc<TableMetadata>,
        file: Option<&StoredFile>,
        mut named: Vec<Named>,
    ) -> Result<String> {
        if let Some(file) = file {
            named.push(file.into());
            return self.pin_all(pin, &named).await.map(|()| file.path.clone());
        }
        let location = self.next_metadata_location(
            &Location::parse(&metadata.location)?.join("metadata"),
            table.metadata_location.as_deref(),
        )?;
        // Together, so that they share a sync.
        match futures::join!(
            self.pin_all(pin, &named),
            self.files.write_metadata(&location, metadata, table, pin)
        ) {
            (Ok(()), written) => written.map(|()| location.to_string()),
            (Err(error), _) => {
                self.files.discard(&[location.to_string()]).await;
                Err(error)
            }
        }
    }

    pub(crate) fn next_metadata_location(
        &self,
        folder: &Location,
        previous: Option<&str>,
    ) -> Result<Location> {
        let number =
            previous.and_then(|path| path.rsplit('/').next()?.split('-').next()?.parse::<u32>().ok());
        let number = number.map_or(0, |number| number.saturating_add(1));
        Ok(folder.join(&format!("{number:05}-{}.metadata.json", self.new_uuid())))
    }
}
