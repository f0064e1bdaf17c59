//! The ways to commit: one table's queue, several tables at once, and a bare swap of the pointer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use nunatak_files::ManifestFile;
use nunatak_meta::{MetaError, SharedTurn, Txn};
use nunatak_store::Algorithm;
use nunatak_table_metadata::{Requirement, Update};
use parking_lot::Mutex;
use tokio::sync::{MutexGuard, oneshot};

use crate::files::may_be_cached;
use crate::{Catalog, CatalogError, Cleanup, FileRights, Loaded, Location, Receipt, Result, Table, TableId};

/// Swaps are lost only to other changes of the same pointer, and commits in one process take turns.
pub(crate) const MAX_ATTEMPTS: usize = 50;
const REMEMBERED_SWAPS: usize = 64;
/// Commits that share one metadata file and one swap.
const MAX_GROUP: usize = 64;
const MAX_TABLES_TOGETHER: usize = 100;

#[derive(Clone)]
pub struct Change {
    pub requirements: Vec<Requirement>,
    pub updates: Vec<Update>,
    /// Queued in the same commit as the pointer.
    pub cleanup: Cleanup,
    pub rights: Arc<dyn FileRights>,
    /// Empties the metadata log and withdraws the companion, so that their files can go.
    pub forgets_earlier_metadata: bool,
}

impl Change {
    pub fn new(requirements: Vec<Requirement>, updates: Vec<Update>, rights: Arc<dyn FileRights>) -> Self {
        Self { requirements, updates, cleanup: Cleanup::default(), rights, forgets_earlier_metadata: false }
    }
}

struct Waiting {
    change: Change,
    receipt: Option<Receipt>,
    reply: oneshot::Sender<Result<Loaded>>,
}

/// The commits that wait for their table's turn. Whoever gets the turn commits them all.
#[derive(Default)]
pub(crate) struct Queues(Mutex<HashMap<TableId, Vec<Waiting>>>);

impl Queues {
    fn take(&self, id: TableId) -> Vec<Waiting> {
        let mut queues = self.0.lock();
        let mut group = queues.remove(&id).unwrap_or_default();
        if group.len() > MAX_GROUP {
            queues.insert(id, group.split_off(MAX_GROUP));
        }
        group
    }
}

/// While this is held, no other commit of this process moves the table, and other nodes hold theirs back.
pub struct Turn<'a> {
    catalog: &'a Catalog,
    table: &'a Table,
    _shared: Option<SharedTurn>,
    _guard: MutexGuard<'a, ()>,
}

impl Turn<'_> {
    pub async fn load(&self) -> Result<Loaded> {
        self.catalog.load(self.catalog.current(self.table).await?).await
    }

    pub async fn commit(&self, change: &Change) -> Result<()> {
        self.catalog.commit_all(&[(self.table, change)]).await
    }

    /// `riders` commit together with the pointer.
    pub async fn commit_with(&self, change: &Change, riders: Txn) -> Result<()> {
        self.catalog.with_riders(riders).commit_all(&[(self.table, change)]).await
    }

    /// Lands the changes that hold, and says which did. No refusal is given out before the swap, since it may rest
    /// on an earlier change of the group.
    async fn commit_group(&self, group: &[Waiting]) -> Result<(Loaded, Vec<Result<()>>)> {
        let catalog = self.catalog;
        for _ in 0..MAX_ATTEMPTS {
            let (mut draft, mut txn, mut verdicts) =
                (catalog.draft(self.table).await?, Txn::new(), Vec::new());
            for waiting in group {
                let verdict = catalog.apply(&mut draft, &waiting.change).await;
                waiting
                    .receipt
                    .into_iter()
                    .filter(|_| verdict.is_ok())
                    .for_each(|receipt| catalog.sign(&mut txn, receipt));
                verdicts.push(verdict);
            }
            if let Some(table) = catalog.land(vec![draft], txn).await?.and_then(|mut tables| tables.pop()) {
                return Ok((catalog.load(table).await?, verdicts));
            }
        }
        Err(MetaError::Conflict.into())
    }

    async fn serve(&self, group: Vec<Waiting>) {
        let mut groups = vec![group];
        while let Some(mut group) = groups.pop() {
            match self.commit_group(&group).await {
                Ok((loaded, verdicts)) => {
                    for (waiting, verdict) in group.into_iter().zip(verdicts) {
                        let _ = waiting.reply.send(verdict.map(|()| loaded.clone()));
                    }
                }
                Err(CatalogError::Store(error)) => {
                    for waiting in group {
                        let _ = waiting.reply.send(Err(MetaError::OutcomeUnknown(error.to_string()).into()));
                    }
                }
                // A refusal comes before the swap. It may be one change's, so each gets an answer of its own.
                Err(_) if group.len() > 1 => {
                    groups.extend(group.into_iter().rev().map(|waiting| vec![waiting]))
                }
                Err(error) => {
                    if let Some(waiting) = group.pop() {
                        let _ = waiting.reply.send(Err(error));
                    }
                }
            }
        }
    }
}

/// What a bare swap expects and brings.
pub struct Swap<'a> {
    /// The version token that the client saw, if it states one.
    pub token: Option<&'a str>,
    pub path: &'a str,
    /// Whether the file must be inside the table's location and keep that location.
    pub stays_home: bool,
    pub edit: &'a (dyn Fn(&mut Table) + Sync),
    pub rights: &'a dyn FileRights,
}

impl Catalog {
    pub async fn turn<'a>(&'a self, table: &'a Table) -> Turn<'a> {
        let (_guard, duties) = (self.table_turns.take(table.id).await, self.pointers.duties());
        Turn { catalog: self, table, _shared: duties.turn(table.id.as_bytes()).await, _guard }
    }

    /// Commits to one table, together with whatever else waits for it. The future should run to its end: if it is
    /// dropped while it serves others, they learn only that their outcome is unknown.
    pub async fn commit(&self, table: &Table, change: Change) -> Result<Loaded> {
        let is_contended = self.queues.0.lock().contains_key(&table.id);
        if is_contended {
            // It only fills caches. The turn finds any fault again, and reports it.
            let _ = self.read_ahead(table, &change).await;
        }
        let (reply, mut outcome) = oneshot::channel();
        self.queues.0.lock().entry(table.id).or_default().push(Waiting {
            change,
            receipt: self.receipt,
            reply,
        });
        loop {
            tokio::select! {
                biased;
                outcome = &mut outcome => {
                    return outcome.unwrap_or_else(|_| Err(MetaError::OutcomeUnknown("the commit was interrupted".into()).into()));
                }
                turn = self.turn(table) => turn.serve(self.queues.take(table.id)).await,
            }
        }
    }

    /// Commits are applied one at a time, so what can be parsed before the turn shortens every writer's wait.
    async fn read_ahead(&self, table: &Table, change: &Change) -> Result<()> {
        let Some(sent) = change.updates.iter().find_map(Update::added_snapshot) else { return Ok(()) };
        let Some(list) = &sent.manifest_list else { return Ok(()) };
        let (files, home, rights) = (&self.files, Location::parse(&table.location)?, &*change.rights);
        let listed = files.read_list(&files.find_nameable(list, &home, rights).await?).await?;
        let is_new = |manifest: &&ManifestFile| manifest.added_snapshot_id == sent.snapshot_id;
        if let Some(manifest) = listed.iter().find(is_new).filter(|manifest| may_be_cached(manifest)) {
            files.read_entries(&files.find_nameable(&manifest.path, &home, rights).await?, manifest).await?;
        }
        Ok(())
    }

    /// Commits to several tables in one swap: all change, or none.
    pub async fn commit_together(&self, changes: &[(&Table, &Change)]) -> Result<()> {
        let ids: HashSet<_> = changes.iter().map(|(table, _)| table.id).collect();
        if ids.len() < changes.len() || ids.len() > MAX_TABLES_TOGETHER {
            return Err(CatalogError::Invalid(format!(
                "a transaction changes at most {MAX_TABLES_TOGETHER} tables, each once"
            )));
        }
        let _turns = self.table_turns.take_all(ids).await;
        self.commit_all(changes).await
    }

    async fn commit_all(&self, changes: &[(&Table, &Change)]) -> Result<()> {
        for _ in 0..MAX_ATTEMPTS {
            let mut drafts = Vec::new();
            for (table, change) in changes {
                let applied = async {
                    let mut draft = self.draft(table).await?;
                    self.apply(&mut draft, change).await.map(|()| draft)
                };
                match applied.await {
                    Ok(draft) => drafts.push(draft),
                    Err(refusal) => {
                        self.abandon(&drafts).await;
                        return Err(self.unless_resent(changes, refusal).await?);
                    }
                }
            }
            if self.land(drafts, self.txn()).await?.is_some() {
                return Ok(());
            }
        }
        Err(MetaError::Conflict.into())
    }

    /// A refusal is not true of a transaction whose snapshot is already in one of its tables.
    async fn unless_resent(
        &self,
        changes: &[(&Table, &Change)],
        refusal: CatalogError,
    ) -> Result<CatalogError> {
        for (table, change) in changes {
            let table = self.table_by_id(table.id).await?.filter(|table| table.metadata_location.is_some());
            if let Some(table) = table
                && crate::merge::is_replay(&self.load(table).await?.metadata, &change.updates)
            {
                return Ok(
                    MetaError::OutcomeUnknown("part of this transaction has landed before".into()).into()
                );
            }
        }
        Ok(refusal)
    }

    /// Points a table at a metadata file that the client wrote.
    pub async fn swap(
        &self,
        table: &Table,
        Swap { token, path, stays_home, edit, rights }: Swap<'_>,
    ) -> Result<Table> {
        let fingerprint = token.map(|token| {
            let digest = Algorithm::XxHash3.digest(format!("{token} {path}").as_bytes()).digest;
            digest.into_iter().fold(0, |number, byte| number << 8 | u64::from(byte))
        });
        let _turn = self.turn(table).await;
        for _ in 0..MAX_ATTEMPTS {
            let mut draft = self.draft(table).await?;
            if fingerprint.is_some_and(|fingerprint| draft.table.recent_swaps.contains(&fingerprint)) {
                return Ok(draft.table.record);
            }
            let note_refusal = |_: &CatalogError| self.activity.note_refusal(&draft.table.location);
            draft.table.require_token(token).inspect_err(note_refusal)?;
            let (file, home) = (self.files.find(path).await?, Location::parse(&draft.table.location)?);
            if stays_home && !home.contains(&file.location) {
                return Err(CatalogError::Invalid(format!(
                    "{path} is not inside the table's location {home}"
                )));
            }
            file.require_nameable(&home, rights)?;
            let metadata = self.files.read_metadata(&file).await?;
            if stays_home && Location::parse(&metadata.location)?.join("") != home.join("") {
                return Err(CatalogError::Invalid(format!(
                    "{path} describes a table at {}",
                    metadata.location
                )));
            }
            self.adopt(&mut draft, file, metadata, rights).await?;
            let record = &mut draft.table.record;
            record.recent_swaps.splice(..0, fingerprint);
            record.recent_swaps.truncate(REMEMBERED_SWAPS);
            edit(record);
            if let Some(table) = self.land(vec![draft], self.txn()).await?.and_then(|mut tables| tables.pop())
            {
                return Ok(table.record);
            }
        }
        Err(MetaError::Conflict.into())
    }
}
