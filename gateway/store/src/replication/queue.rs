//! A destination's queue: putting versions in, finding the next of a key, and recording what became of it.

use nunatak_meta::{KeyRange, Millis, Txn, Version, record};
use serde::{Deserialize, Serialize};

use super::{Changed, Delivery, Failure, Identity, Mark, Route, Rule, Status, Tally, rows};
use crate::change::Change;
use crate::stack::Stack;
use crate::{Object, Result, Store, Summary, keys};

const PAGE: usize = 256;
/// How far a row's time may lie before its commit, by a slow sync or another node's clock, and still be seen
/// by the next pass.
const LATENESS: Millis = 5_000;
const FULL_PASS_EVERY: Millis = 30_000;

/// The value of a row of `BY_KEY`. The version itself may be deleted first.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Waiting {
    since: Millis,
    size: u64,
}

/// A row of `BY_KEY` as it was read. If it is written again, the version must be sent again.
#[derive(Clone, Copy)]
struct Ticket {
    identity: Identity,
    waiting: Waiting,
    read_at: Version,
}

pub enum Work {
    Content,
    Attributes { changed: Changed, remote_version: Option<String> },
}

/// The next thing that one key owes to a destination.
pub struct Task {
    pub key: String,
    pub object: Object,
    pub is_newest: bool,
    pub rule: Rule,
    pub work: Work,
    pub mark: Mark,
    ticket: Ticket,
}

pub enum Outcome {
    /// The content has arrived, as this version if the destination has versions.
    Sent(Option<String>),
    Updated,
    Refused(String),
}

/// A place in rows that are ordered by time. Most passes skip the distant past, where the engine would step
/// over every row that it has deleted.
#[derive(Default)]
pub struct Cursor {
    pub(super) from: Millis,
    after: Vec<u8>,
    /// The oldest time that this pass has met, or its start.
    oldest: Millis,
    last_full_pass: Millis,
    is_at_end: bool,
}

impl Cursor {
    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    pub fn rewind(&mut self, now: Millis) {
        let is_full = (now - self.last_full_pass).abs() >= FULL_PASS_EVERY;
        let (from, last_full_pass) =
            if is_full { (0, now) } else { (self.oldest - LATENESS, self.last_full_pass) };
        *self = Self { from, after: Vec::new(), oldest: now, last_full_pass, is_at_end: false };
    }
}

impl Change<'_> {
    /// Makes a delivery pending. One that is so already keeps its place, but an attempt in flight is void.
    pub(super) fn enqueue(&mut self, key: &str, summary: &Summary, delivery: &mut Delivery) {
        let (id, identity, size) = (delivery.destination, Identity::of(summary), summary.size);
        if delivery.status != Status::Pending {
            delivery.status = Status::Pending;
            delivery.since = self.store.env.now();
            let by_time = rows::version(rows::at(id, rows::BY_TIME, delivery.since), key, identity);
            self.txn.put(by_time, vec![record::FORMAT]);
            self.count(id, Tally { pending: 1, bytes: size.cast_signed(), failed: 0 });
        }
        let waiting = record::encode(&Waiting { since: delivery.since, size });
        self.txn.put(rows::version(rows::space(id, rows::BY_KEY), key, identity), waiting);
        self.queues_events = true;
    }

    /// Queues the whole of a version. The caller stores `object`.
    pub(super) fn queue_content(&mut self, destination: u64, key: &str, object: &mut Object) {
        // Any status but pending makes it join the queue.
        let (status, since) =
            object.delivery(destination).map_or((Status::Failed, 0), |old| (old.status, old.since));
        let mut delivery = Delivery { destination, status, since, is_sent: false, remote_version: None };
        self.enqueue(key, &object.summary, &mut delivery);
        let config = &self.bucket.config;
        let deliveries = &mut object.detail.replication.get_or_insert_default().deliveries;
        deliveries
            .retain(|old| old.destination != destination && config.destination(old.destination).is_some());
        deliveries.push(delivery);
    }

    fn dequeue(&mut self, destination: u64, key: &str, ticket: Ticket) {
        let Ticket { identity, waiting, .. } = ticket;
        self.txn.delete(rows::version(rows::space(destination, rows::BY_KEY), key, identity));
        self.txn.delete(rows::version(rows::at(destination, rows::BY_TIME, waiting.since), key, identity));
        self.count(destination, Tally { pending: -1, bytes: -waiting.size.cast_signed(), failed: 0 });
    }

    /// Records an outcome in the version, which is pending. The caller stores `object`.
    fn record_outcome(&mut self, destination: u64, task: &Task, object: &mut Object, outcome: &Outcome) {
        let (revision, version_id) = (object.revision(), object.summary.version_id().to_string());
        let Some(delivery) = object.delivery_mut(destination) else { return };
        delivery.status = match outcome {
            Outcome::Sent(remote_version) => {
                delivery.is_sent = true;
                delivery.remote_version.clone_from(remote_version);
                // The destination may have kept an earlier attempt, with the attributes of that time.
                if revision == 0 { Status::Completed } else { Status::Pending }
            }
            Outcome::Updated if revision == task.mark.revision => Status::Completed,
            Outcome::Updated => Status::Pending,
            Outcome::Refused(reason) => {
                let failure = Failure { key: task.key.clone(), version_id, reason: reason.clone() };
                let row =
                    rows::version(rows::space(destination, rows::FAILED), &task.key, task.ticket.identity);
                self.txn.put(row, record::encode(&failure));
                self.count(destination, Tally { failed: 1, ..Tally::default() });
                Status::Failed
            }
        };
        if delivery.status != Status::Pending {
            self.dequeue(destination, &task.key, task.ticket);
        }
    }
}

impl Store {
    /// The next keys with a version that waits, oldest first. A key comes once for each.
    pub async fn waiting_keys(&self, route: &Route, cursor: &mut Cursor) -> Result<Vec<String>> {
        let mut range = KeyRange::prefix(rows::space(route.id, rows::BY_TIME));
        range.resume_at(rows::at(route.id, rows::BY_TIME, cursor.from));
        range.resume_after(&cursor.after);
        let page = self.meta.scan(&range, PAGE).await?;
        let mut waiting = Vec::new();
        for (row, _) in &page.rows {
            let (time, key) = rows::time_and_key(row)?;
            cursor.oldest = cursor.oldest.min(time);
            cursor.after = row.to_vec();
            waiting.push(key);
        }
        cursor.is_at_end = !page.more;
        Ok(waiting)
    }

    /// The task of the oldest version of `key` that waits. Versions that were deleted leave the queue here.
    pub async fn next_task(&self, route: &Route, key: &str) -> Result<Option<Task>> {
        let range = KeyRange::prefix(keys::of(rows::space(route.id, rows::BY_KEY), key));
        loop {
            let Some((row, entry)) = self.meta.scan(&range, 1).await?.rows.pop() else { return Ok(None) };
            let (_, identity) = rows::key_and_version(&row)?;
            let ticket = Ticket { identity, waiting: record::decode(&entry.value)?, read_at: entry.version };
            let Some(bucket) = self.source_of(route).await? else { return Ok(None) };
            let stack = Stack::load(self, &bucket, key).await?;
            let found = self.identified(&bucket, &stack, identity).await?;
            let Some(object) = found.filter(|object| is_pending(object, route)) else {
                self.settle_ticket(route, key, ticket, None).await?;
                continue;
            };
            let configured = bucket.config.destination(route.id);
            let rule = configured.and_then(|(all, destination)| all.closest(destination, key, &object));
            let Some(rule) = rule.cloned() else { return Ok(None) };
            let work = match (object.delivery(route.id), object.detail.replication.as_deref()) {
                (Some(delivery), Some(progress)) if delivery.is_sent => Work::Attributes {
                    changed: progress.changed,
                    remote_version: delivery.remote_version.clone(),
                },
                _ => Work::Content,
            };
            let mark = Mark { identity, modified: object.summary.modified, revision: object.revision() };
            let is_newest = stack.is_head(object.summary.version_id());
            return Ok(Some(Task { key: key.into(), object, is_newest, rule, work, mark, ticket }));
        }
    }

    /// Does nothing if another node has settled the task, or the version has been queued anew.
    pub async fn settle_task(&self, route: &Route, task: &Task, outcome: &Outcome) -> Result<()> {
        self.settle_ticket(route, &task.key, task.ticket, Some((task, outcome))).await
    }

    async fn settle_ticket(
        &self,
        route: &Route,
        key: &str,
        ticket: Ticket,
        done: Option<(&Task, &Outcome)>,
    ) -> Result<()> {
        let Some(bucket) = self.source_of(route).await? else { return Ok(()) };
        let row = rows::version(rows::space(route.id, rows::BY_KEY), key, ticket.identity);
        let mut retries = self.turns.retries(&*self.meta, (bucket.id, key));
        loop {
            let mut change = Change::begin(self, &bucket).await?;
            let is_current = self.meta.get(&row).await?.is_some_and(|entry| entry.version == ticket.read_at);
            if !is_current || change.bucket.config.destination(route.id).is_none() {
                return Ok(());
            }
            change.txn.expect(&*row, Some(ticket.read_at));
            let mut stack = Stack::load(self, &bucket, key).await?;
            let found = self.identified(&bucket, &stack, ticket.identity).await?;
            match (found.filter(|object| is_pending(object, route)), done) {
                (None, _) => change.dequeue(route.id, key, ticket),
                (Some(_), None) => return Ok(()),
                (Some(mut object), Some((task, outcome))) => {
                    change.record_outcome(route.id, task, &mut object, outcome);
                    stack.replace(&mut change, &object);
                }
            }
            stack.save(&mut change);
            if change.commit(&mut retries, None).await? {
                return Ok(());
            }
        }
    }

    /// Removes the rows of a route whose bucket no longer has it. No write can add to them any more.
    pub async fn clear_route(&self, route: &Route) -> Result<()> {
        if self.source_of(route).await?.is_some() {
            return Ok(());
        }
        let all = KeyRange::prefix(rows::all(route.id));
        let mut rest = all.clone();
        loop {
            let (page, mut txn) = (self.meta.scan(&rest, 1000).await?, Txn::new());
            if page.rows.is_empty() {
                txn.expect_empty(all).delete(rows::route(route.id));
                return Ok(self.meta.commit(txn).await.map(drop)?);
            }
            for (row, _) in &page.rows {
                rest.resume_after(row);
                txn.delete(row.to_vec());
            }
            self.meta.commit(txn).await?;
        }
    }
}

fn is_pending(object: &Object, route: &Route) -> bool {
    object.delivery(route.id).is_some_and(|delivery| delivery.status == Status::Pending)
}
