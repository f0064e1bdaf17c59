//! Queueing versions long after their writes: the back-fill of existing ones, and the retry of failed ones.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, MetaError, Txn, Version};
use serde::{Deserialize, Serialize};

use super::{Identity, Route, Status, Tally, rows};
use crate::change::Change;
use crate::config::BucketConfig;
use crate::object::RowReader;
use crate::stack::Stack;
use crate::{Bucket, BucketRecord, Object, Result, Store, keys};

const PAGE: usize = 256;

#[derive(Default, Serialize, Deserialize)]
struct Walk {
    /// The last row that is done, if any is.
    after: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Backfill,
    Retry,
}

type Batch = BTreeMap<String, BTreeSet<Identity>>;

/// Writes the routes of a bucket's new configuration, and starts a back-fill wherever the rules ask anew.
pub(crate) fn queue_routes(txn: &mut Txn, old: &BucketConfig, bucket: &BucketRecord) {
    let Some(replication) = &bucket.config.replication else { return };
    for destination in &replication.destinations {
        let rules = replication.rules_to(destination);
        if old.destination(destination.id).is_some_and(|(old, same)| old.rules_to(same) == rules) {
            continue;
        }
        let route = Route {
            id: destination.id,
            bucket: bucket.name.clone(),
            remote: replication.remote.clone(),
            destination: destination.bucket.clone(),
        };
        txn.put(rows::route(route.id), record::encode(&route));
        let walk = rows::space(route.id, rows::BACKFILL);
        if rules.iter().any(|rule| rule.is_enabled && rule.sends_existing) {
            txn.put(walk, record::encode(&Walk::default()));
        } else {
            txn.delete(walk);
        }
    }
}

fn needs_backfill(config: &BucketConfig, route: &Route, key: &str, object: &Object) -> bool {
    let rule =
        config.destination(route.id).and_then(|(all, destination)| all.sender(destination, key, object));
    rule.is_some_and(|rule| rule.sends_existing)
        && object.delivery(route.id).is_none()
        && object.replication_status(config) != Some(Status::Replica)
}

impl Store {
    /// Has the route's failed versions queued again, in the background.
    pub async fn retry_replication(&self, route: &Route) -> Result<()> {
        let mut txn = Txn::new();
        txn.expect_present(rows::route(route.id));
        txn.put(rows::space(route.id, rows::RETRY), record::encode(&Walk::default()));
        Ok(self.meta.commit(txn).await.map(drop)?)
    }

    /// Takes one step of the retry. Returns whether there was any.
    pub async fn retry_step(&self, bucket: &Bucket, route: &Route) -> Result<bool> {
        let row = rows::space(route.id, rows::RETRY);
        let Some(walk) = record::load::<Walk>(&*self.meta, &row).await? else { return Ok(false) };
        let mut range = KeyRange::prefix(rows::space(route.id, rows::FAILED));
        range.resume_after(&walk.after);
        let (page, mut batch) = (self.meta.scan(&range, PAGE).await?, Batch::new());
        for (row, _) in &page.rows {
            let (key, identity) = rows::key_and_version(row)?;
            batch.entry(key).or_default().insert(identity);
        }
        self.queue_batch(bucket, route, batch, Purpose::Retry).await?;
        let last = page.rows.last().filter(|_| page.more).map(|(row, _)| row.to_vec());
        self.advance_walk(row, walk.version, last).await.map(|()| true)
    }

    /// Takes one step of the back-fill. Returns whether there was any.
    pub async fn backfill_step(&self, route: &Route) -> Result<bool> {
        let row = rows::space(route.id, rows::BACKFILL);
        let Some(Versioned { record: Walk { after }, version }) =
            record::load::<Walk>(&*self.meta, &row).await?
        else {
            return Ok(false);
        };
        // Read after the walk's row, so that the rules are no older than those that started it.
        let Some(bucket) = self.source_of(route).await? else { return Ok(false) };
        let space = keys::objects(bucket.id);
        let mut range = KeyRange::prefix(&*space);
        range.resume_after(&after);
        let (page, mut batch) = (self.meta.scan(&range, PAGE).await?, Batch::new());
        if let Some(rest) = after.get(space.len()..) {
            // A delete may have made an older version of the last key its head, which lies behind the walk.
            batch.insert(keys::split(rest)?.0, BTreeSet::new());
        }
        for (row, entry) in &page.rows {
            let (key, _) = keys::split(&row[space.len()..])?;
            let object = RowReader::new(&entry.value)?.object()?;
            if needs_backfill(&bucket.config, route, &key, &object) {
                batch.entry(key).or_default().insert(Identity::of(&object.summary));
            }
        }
        self.queue_batch(&bucket, route, batch, Purpose::Backfill).await?;
        let last = page.rows.last().filter(|_| page.more).map(|(row, _)| row.to_vec());
        self.advance_walk(row, version, last).await.map(|()| true)
    }

    async fn advance_walk(&self, row: Vec<u8>, read_at: Version, last: Option<Vec<u8>>) -> Result<()> {
        let mut txn = Txn::new();
        txn.expect(&*row, Some(read_at));
        match last {
            Some(after) => txn.put(row, record::encode(&Walk { after })),
            None => txn.delete(row),
        };
        match self.meta.commit(txn).await {
            // The walk has been started anew.
            Ok(_) | Err(MetaError::Conflict) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn queue_batch(
        &self,
        bucket: &Bucket,
        route: &Route,
        batch: Batch,
        purpose: Purpose,
    ) -> Result<()> {
        let mut changes = Vec::new();
        for (key, versions) in &batch {
            changes.push(self.queue_late(bucket, route, key, versions, purpose));
        }
        join_all(changes).await.into_iter().collect()
    }

    async fn queue_late(
        &self,
        bucket: &Bucket,
        route: &Route,
        key: &str,
        versions: &BTreeSet<Identity>,
        purpose: Purpose,
    ) -> Result<()> {
        let mut retries = self.turns.retries(&*self.meta, (bucket.id, key));
        loop {
            let mut change = Change::begin(self, bucket).await?;
            if change.bucket.config.destination(route.id).is_none() {
                return Ok(());
            }
            let mut stack = Stack::load(self, bucket, key).await?;
            let (mut versions, mut newest_queued) = (versions.clone(), None);
            if purpose == Purpose::Backfill {
                versions.extend(stack.head.as_ref().map(|head| Identity::of(&head.summary)));
            }
            for identity in versions {
                if purpose == Purpose::Retry && !change.take_failure(route, key, identity).await? {
                    continue;
                }
                let Some(mut object) = self.identified(bucket, &stack, identity).await? else { continue };
                if purpose == Purpose::Retry || needs_backfill(&change.bucket.config, route, key, &object) {
                    change.queue_content(route.id, key, &mut object);
                    stack.replace(&mut change, &object);
                    newest_queued = Some(identity.sequence);
                }
            }
            if let Some(sequence) = newest_queued
                && let Some(mut newer) = self.overtaken(bucket, route, &stack, sequence).await?
            {
                change.queue_content(route.id, key, &mut newer);
                stack.replace(&mut change, &newer);
            }
            if !change.txn.has_writes() && !stack.is_stale().await? {
                return Ok(());
            }
            stack.save(&mut change);
            if change.commit(&mut retries, None).await? {
                return Ok(());
            }
        }
    }

    /// The version that must be sent again to end up current, at a destination that makes the last arrival so.
    /// One that kept a version's id is a Nunatak, and orders versions by their ids.
    async fn overtaken(
        &self,
        bucket: &Bucket,
        route: &Route,
        stack: &Stack<'_>,
        sequence: u64,
    ) -> Result<Option<Object>> {
        let head = keys::head(bucket.id, stack.key);
        let mut newer = KeyRange { end: keys::older(&head, sequence), start: head };
        loop {
            let page = self.meta.scan(&newer, 16).await?;
            for (row, entry) in &page.rows {
                newer.resume_after(row);
                let object = RowReader::new(&entry.value)?.object()?;
                let delivery = object.delivery(route.id).filter(|delivery| delivery.status != Status::Failed);
                if let Some(delivery) = delivery.filter(|_| object.summary.sequence > sequence) {
                    let own_id = Identity::of(&object.summary).version_id().to_string();
                    let is_ordered = delivery.remote_version.as_ref() == Some(&own_id);
                    return Ok((!is_ordered).then_some(object));
                }
            }
            if !page.more {
                return Ok(None);
            }
        }
    }
}

impl Change<'_> {
    /// Returns whether the version was still listed as failed.
    async fn take_failure(&mut self, route: &Route, key: &str, identity: Identity) -> Result<bool> {
        let row = rows::version(rows::space(route.id, rows::FAILED), key, identity);
        let Some(entry) = self.store.meta.get(&row).await? else { return Ok(false) };
        self.txn.expect(&*row, Some(entry.version)).delete(row);
        self.count(route.id, Tally { failed: -1, ..Tally::default() });
        Ok(true)
    }
}
