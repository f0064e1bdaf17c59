//! Event notifications: queued in the commit of the write that causes them, removed once delivered.

use bytes::Bytes;
use nunatak_meta::{KeyRange, Millis, Txn, Version, record};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::change::Change;
use crate::config::Versioning;
use crate::{Result, Store, Summary, keys};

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
            };
            let mut row = keys::events(rule.target());
            // Ids follow the order of time only within one run.
            if self.store.duties().is_shared() {
                row.extend(((event.time as u64) << 20).to_be_bytes());
            }
            row.extend(self.store.bodies.next_id().to_bytes());
            self.txn.put(row, record::encode(&event));
            self.queues_events = true;
        }
    }
}

impl Store {
    /// Changes whenever an event may have been queued.
    pub fn watch_events(&self) -> watch::Receiver<()> {
        self.events_queued.subscribe()
    }

    /// The oldest events that wait for `target`.
    pub async fn queued_events(&self, target: &str, limit: usize) -> Result<Vec<QueuedEvent>> {
        let rows = self.meta.scan(&KeyRange::prefix(keys::events(target)), limit).await?.rows.into_iter();
        rows.map(|(row, entry)| {
            Ok(QueuedEvent { event: record::decode(&entry.value)?, sequencer: entry.version, row })
        })
        .collect()
    }

    pub async fn mark_delivered(&self, events: &[QueuedEvent]) -> Result<()> {
        let mut txn = Txn::new();
        for event in events {
            txn.delete(event.row.to_vec());
        }
        Ok(self.meta.commit(txn).await.map(drop)?)
    }
}
