//! Event notifications: queued in the commit of the write that causes them, removed once delivered.

use bytes::Bytes;
use nunatak_meta::{KeyRange, Millis, Txn, Version, record};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::change::Change;
use crate::config::Versioning;
use crate::replication::Mark;
use crate::{Result, Store, Summary, keys};

const PAGE: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    Put,
    Post,
    Copy,
    CompleteUpload,
    Delete,
    DeleteMarkerCreated,
    TagsPut,
    TagsDeleted,
    AclPut,
    Expired,
    ExpiredWithMarker,
    Transition,
    Archived,
    RestoreRequested,
    RestoreCompleted,
    RestoreEnded,
}

impl EventKind {
    pub const ALL: [Self; 16] = [
        Self::Put,
        Self::Post,
        Self::Copy,
        Self::CompleteUpload,
        Self::Delete,
        Self::DeleteMarkerCreated,
        Self::TagsPut,
        Self::TagsDeleted,
        Self::AclPut,
        Self::Expired,
        Self::ExpiredWithMarker,
        Self::Transition,
        Self::Archived,
        Self::RestoreRequested,
        Self::RestoreCompleted,
        Self::RestoreEnded,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Put => "ObjectCreated:Put",
            Self::Post => "ObjectCreated:Post",
            Self::Copy => "ObjectCreated:Copy",
            Self::CompleteUpload => "ObjectCreated:CompleteMultipartUpload",
            Self::Delete => "ObjectRemoved:Delete",
            Self::DeleteMarkerCreated => "ObjectRemoved:DeleteMarkerCreated",
            Self::TagsPut => "ObjectTagging:Put",
            Self::TagsDeleted => "ObjectTagging:Delete",
            Self::AclPut => "ObjectAcl:Put",
            Self::Expired => "LifecycleExpiration:Delete",
            Self::ExpiredWithMarker => "LifecycleExpiration:DeleteMarkerCreated",
            Self::Transition => "LifecycleTransition",
            Self::Archived => "IntelligentTiering",
            Self::RestoreRequested => "ObjectRestore:Post",
            Self::RestoreCompleted => "ObjectRestore:Completed",
            Self::RestoreEnded => "ObjectRestore:Delete",
        }
    }
}

/// Who asked for a change. Empty for the server's own work.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Origin {
    pub principal: String,
    pub address: String,
    pub request_id: String,
    /// Set when the change repeats one made at another site.
    #[serde(skip)]
    pub replica: Option<Mark>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event {
    pub name: String,
    pub rule_id: String,
    pub time: Millis,
    pub bucket: String,
    pub bucket_owner: String,
    pub key: String,
    /// Size and ETag, unless the object was removed.
    pub content: Option<(u64, String)>,
    pub version_id: Option<String>,
    pub origin: Origin,
    /// Kept here once the event has left the row that its write gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sequencer: Option<Version>,
}

pub struct QueuedEvent {
    pub event: Event,
    /// Of two events on one key, the later has the higher number.
    pub sequencer: Version,
    row: Bytes,
}

impl Change<'_> {
    pub(crate) fn announce(&mut self, kind: EventKind, key: &str, summary: &Summary, origin: &Origin) {
        let config = &self.bucket.config;
        for rule in config.notifications.iter().filter(|rule| rule.matches(kind.name(), key)) {
            let is_removal = matches!(
                kind,
                EventKind::Delete
                    | EventKind::DeleteMarkerCreated
                    | EventKind::Expired
                    | EventKind::ExpiredWithMarker
            );
            let event = Event {
                name: kind.name().into(),
                rule_id: rule.id.clone(),
                time: self.store.env.now(),
                bucket: self.bucket.name.clone(),
                bucket_owner: self.bucket.owner.clone(),
                key: key.into(),
                content: (!is_removal).then(|| (summary.size, summary.etag.clone())),
                version_id: (config.versioning != Versioning::Never)
                    .then(|| summary.version_id().to_string()),
                origin: origin.clone(),
                sequencer: None,
            };
            self.txn.put(self.store.new_event_row(rule.target()), record::encode(&event));
            self.queues_events = true;
        }
    }
}

impl Store {
    fn new_event_row(&self, target: &str) -> Vec<u8> {
        let mut row = keys::events(target);
        // Ids follow the order of time only within one run.
        if self.duties().is_shared() {
            row.extend(((self.env.now() as u64) << 20).to_be_bytes());
        }
        row.extend(self.bodies.next_id().to_bytes());
        row
    }

    /// Changes whenever an event, or a version to replicate, may have been queued.
    pub fn watch_events(&self) -> watch::Receiver<()> {
        self.events_queued.subscribe()
    }

    /// The oldest events that wait for `target`.
    pub async fn queued_events(&self, target: &str, limit: usize) -> Result<Vec<QueuedEvent>> {
        let rows = self.meta.scan(&KeyRange::prefix(keys::events(target)), limit).await?.rows.into_iter();
        rows.map(|(row, entry)| {
            let event: Event = record::decode(&entry.value)?;
            Ok(QueuedEvent { sequencer: event.sequencer.unwrap_or(entry.version), event, row })
        })
        .collect()
    }

    /// Removes the events that are `done`, and moves the `refused` ones to the end of the queue `aside`.
    pub async fn settle_events(
        &self,
        done: &[QueuedEvent],
        refused: &[QueuedEvent],
        aside: &str,
    ) -> Result<()> {
        let mut txn = Txn::new();
        for queued in done.iter().chain(refused) {
            txn.delete(queued.row.to_vec());
        }
        for queued in refused {
            let event = Event { sequencer: Some(queued.sequencer), ..queued.event.clone() };
            txn.put(self.new_event_row(aside), record::encode(&event));
        }
        if txn.has_writes() {
            self.meta.commit(txn).await?;
        }
        Ok(())
    }

    /// Drops the oldest events of each queue that has more than `most`. Returns how many went from which.
    pub async fn trim_events(&self, most: usize) -> Result<Vec<(String, usize)>> {
        let (mut rest, mut trimmed) = (KeyRange::prefix([keys::EVENTS]), Vec::new());
        while let Some((first, _)) = self.meta.scan(&rest, 1).await?.rows.pop() {
            let name = first[1..].split(|byte| *byte == 0).next().unwrap_or_default();
            let target = String::from_utf8_lossy(name).into_owned();
            let queue = KeyRange::prefix(keys::events(&target));
            rest.resume_after(&first);
            rest.resume_at(queue.end.clone());
            let excess = self.count_events(queue.clone()).await?.saturating_sub(most);
            if excess > 0 {
                self.drop_events(queue, excess).await?;
                trimmed.push((target, excess));
            }
        }
        Ok(trimmed)
    }

    async fn count_events(&self, mut queue: KeyRange) -> Result<usize> {
        let mut count = 0;
        loop {
            let page = self.meta.scan(&queue, PAGE).await?;
            count += page.rows.len();
            match page.rows.last() {
                Some((row, _)) if page.more => queue.resume_after(row),
                _ => return Ok(count),
            }
        }
    }

    async fn drop_events(&self, mut queue: KeyRange, mut count: usize) -> Result<()> {
        while count > 0 {
            let (page, mut txn) = (self.meta.scan(&queue, count.min(PAGE)).await?, Txn::new());
            for (row, _) in &page.rows {
                queue.resume_after(row);
                txn.delete(row.to_vec());
            }
            self.meta.commit(txn).await?;
            count = if page.more { count - page.rows.len() } else { 0 };
        }
        Ok(())
    }
}
