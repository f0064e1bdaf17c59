//! The tables that replication has to look at. A row is written in the commit that makes the work, and the rows sort
//! by when they are due, so one short scan finds all that there is to do.

use bytes::Bytes;
use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, MetaError, Millis, Txn, Version};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Rule;
use crate::{Catalog, CatalogError, Kind, Page, Result, Space, Table, TableBucket, TableId, keys};

const AT_ONCE: Millis = 0;
const ENLISTED_PER_STEP: usize = 1000;

#[derive(Serialize, Deserialize)]
pub enum Work {
    Table,
    /// Its rule has changed, so each of its tables after the cursor needs a look.
    Bucket {
        name: String,
        after: Option<Vec<u8>>,
    },
}

pub struct Task {
    /// Of the table or the table bucket.
    pub id: Uuid,
    pub work: Work,
    /// Its place in the queue.
    pub key: Bytes,
    version: Version,
}

/// A table that a rule covers.
pub struct Followed {
    pub table: Table,
    pub rule: Rule,
    /// The account that owns its table bucket.
    pub owner: String,
}

fn key(due: Millis, id: Uuid) -> Vec<u8> {
    [&[keys::REPLICATION][..], &due.to_be_bytes()[..], &id.as_bytes()[..]].concat()
}

/// These rows list the tables that a rule may cover.
fn listing_key(id: TableId) -> Vec<u8> {
    [Space::Replication.prefix(), id.as_bytes().to_vec()].concat()
}

fn add(txn: &mut Txn, due: Millis, id: Uuid, work: &Work) {
    txn.put(key(due, id), record::encode(&(id, work)));
}

pub(super) fn enlist(txn: &mut Txn, id: TableId) {
    add(txn, AT_ONCE, id, &Work::Table);
    txn.put(listing_key(id), record::encode(&id));
}

pub(super) fn enlist_bucket(txn: &mut Txn, bucket: &TableBucket) {
    add(txn, AT_ONCE, bucket.id, &Work::Bucket { name: bucket.name.clone(), after: None });
}

impl Table {
    /// Records in `txn` that the table's replicas will be behind.
    pub(crate) fn queue_replication(&self, txn: &mut Txn) {
        if self.replication.is_followed {
            add(txn, AT_ONCE, self.id, &Work::Table);
        }
    }
}

impl Catalog {
    /// For a table that appears under a name in `txn`, where a walk over its table bucket may have passed already.
    pub(crate) async fn enlist_if_covered(&self, txn: &mut Txn, table: &Table) -> Result<()> {
        let bucket = self.bucket(&table.name.bucket).await?;
        txn.expect(keys::bucket(&bucket.name), Some(bucket.version));
        if table.replication_rule(&bucket).is_some() {
            enlist(txn, table.id);
        }
        Ok(())
    }

    /// The tasks that are due, after the one with the key `after`.
    pub async fn replication_tasks(&self, after: Option<&[u8]>, limit: usize) -> Result<Page<Task>> {
        let mut range =
            KeyRange { start: vec![keys::REPLICATION], end: key(self.env.now() + 1, Uuid::nil()) };
        if let Some(after) = after {
            range.resume_after(after);
        }
        if range.is_empty() {
            return Ok(Page { items: Vec::new(), cursor: None });
        }
        let (page, mut items) = (self.pointers.scan(&range, limit).await?, Vec::new());
        for (key, entry) in page.rows {
            let (id, work) = record::decode::<(Uuid, Work)>(&entry.value)?;
            items.push(Task { id, work, key, version: entry.version });
        }
        let cursor = items.last().filter(|_| page.more).map(|task| task.key.to_vec());
        Ok(Page { items, cursor })
    }

    /// Commits `txn` unless something that it expects has changed.
    async fn commit_unless_overtaken(&self, txn: Txn) -> Result<()> {
        match self.pointers.commit(txn).await {
            Ok(_) | Err(MetaError::Conflict) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The task stays if a commit has written it again since it was read.
    pub async fn finish_replication(&self, task: &Task, again: Option<Millis>) -> Result<()> {
        let mut txn = Txn::new();
        txn.expect(task.key.to_vec(), Some(task.version)).delete(task.key.to_vec());
        if let Some(due) = again {
            add(&mut txn, due, task.id, &Work::Table);
        }
        self.commit_unless_overtaken(txn).await
    }

    /// Does one step of a task that is a [`Work::Bucket`].
    pub async fn enlist_tables(&self, task: &Task, bucket: &str, after: Option<&[u8]>) -> Result<()> {
        let page = self.list(Kind::Table, bucket, None, "", after, ENLISTED_PER_STEP).await?;
        let mut txn = Txn::new();
        txn.expect(task.key.to_vec(), Some(task.version)).delete(task.key.to_vec());
        for (id, _) in page.items {
            enlist(&mut txn, id);
        }
        if page.cursor.is_some() {
            add(&mut txn, AT_ONCE, task.id, &Work::Bucket { name: bucket.into(), after: page.cursor });
        }
        self.commit_unless_overtaken(txn).await
    }

    /// The table, if a rule covers it. From here on its commits queue it, or else they no longer do.
    pub async fn follow(&self, id: TableId) -> Result<Option<Followed>> {
        let mut retries = self.retry_turns.retries(&*self.pointers, id);
        loop {
            let mut txn = Txn::new();
            let Some(Versioned { record: mut table, version }) = self.table_by_id(id).await? else {
                txn.expect(keys::pointer(id), None).delete(listing_key(id));
                return self.commit_unless_overtaken(txn).await.map(|()| None);
            };
            let bucket = self.bucket(&table.name.bucket).await?;
            let rule = table.replication_rule(&bucket).cloned();
            txn.expect(keys::pointer(id), Some(version))
                .expect(keys::bucket(&bucket.name), Some(bucket.version));
            if rule.is_none() {
                txn.delete(listing_key(id));
            }
            if table.replication.is_followed != rule.is_some() {
                table.replication.is_followed = rule.is_some();
                txn.put(keys::pointer(id), record::encode(&table));
            }
            if !txn.has_writes() || retries.commit(txn).await? {
                return Ok(rule.map(|rule| Followed { table, rule, owner: bucket.record.owner }));
            }
        }
    }

    /// The ids of the tables that a rule may cover.
    pub async fn enlisted_tables(&self, after: Option<&[u8]>, limit: usize) -> Result<Page<TableId>> {
        self.page(Space::Replication.prefix(), after, limit, |_: &TableId| true).await
    }

    /// As [`Self::follow`], and changes nothing.
    pub async fn followed(&self, id: TableId) -> Result<Option<Followed>> {
        let Some(Versioned { record: table, .. }) = self.table_by_id(id).await? else { return Ok(None) };
        let bucket = match self.bucket(&table.name.bucket).await {
            Err(CatalogError::NoSuchBucket(_)) => return Ok(None),
            bucket => bucket?.record,
        };
        let rule = table.replication_rule(&bucket).cloned();
        Ok(rule.map(|rule| Followed { table, rule, owner: bucket.owner }))
    }
}
