//! The store's part in replication: what each version owes to which destination, and how a replica lands.
//!
//! A write queues its version in its own commit, and touches no row that another write does. Sending is the
//! S3 front end's job.

mod queue;
mod report;
mod rows;
mod rules;
mod versions;
mod walks;

use minicbor::{Decode, Encode};
use nunatak_meta::Millis;

pub use queue::{Cursor, Outcome, Task, Work};
pub use report::{Failure, LastError, Report, Tally};
pub use rules::{Destination, Replication, Route, Rule};

pub(crate) use walks::queue_routes;

use crate::config::BucketConfig;
use crate::{Object, Summary, VersionId};

/// Leaves room on both sides for the versions that follow or make way.
const SEQUENCES: std::ops::Range<u64> = 1 << 32..1 << 62;

/// A version with several destinations shows the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Status {
    #[n(0)]
    Completed,
    #[n(1)]
    Pending,
    #[n(2)]
    Failed,
    #[n(3)]
    Replica,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Completed => "COMPLETED",
            Self::Pending => "PENDING",
            Self::Failed => "FAILED",
            Self::Replica => "REPLICA",
        }
    }
}

/// The id of a version at both sites. The null version has one too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    sequence: u64,
    nonce: u64,
}

impl Identity {
    fn of(summary: &Summary) -> Self {
        Self { sequence: summary.sequence, nonce: summary.nonce.unwrap_or(0) }
    }

    fn version_id(self) -> VersionId {
        VersionId::Unique { sequence: self.sequence, nonce: self.nonce }
    }
}

/// Says that a change repeats one that another site made to one of its versions.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    identity: Identity,
    modified: Millis,
    revision: u64,
}

impl Mark {
    /// From `VERSION.MODIFIED.REVISION`.
    pub fn parse(text: &str) -> Option<Self> {
        let (version, rest) = text.split_once('.')?;
        let (modified, revision) = rest.split_once('.')?;
        let VersionId::Unique { sequence, nonce } = VersionId::parse(version)? else { return None };
        let (modified, revision): (Millis, u64) = (modified.parse().ok()?, revision.parse().ok()?);
        let is_sound = SEQUENCES.contains(&sequence) && (0..1 << 47).contains(&modified);
        is_sound.then_some(Self { identity: Identity { sequence, nonce }, modified, revision })
    }
}

impl std::fmt::Display for Mark {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}.{}.{}", self.identity.version_id(), self.modified, self.revision)
    }
}

/// Which attributes of a version have ever changed since it was first queued.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Encode, Decode)]
pub struct Changed {
    #[n(0)]
    pub tags: bool,
    #[n(1)]
    pub retention: bool,
    #[n(2)]
    pub legal_hold: bool,
}

/// What the row of a version holds about its replication.
#[derive(Debug, Clone, Default, Encode, Decode)]
pub(crate) struct Progress {
    #[n(0)]
    is_replica: bool,
    /// Counts the changes of its attributes. A replica has its source's count.
    #[n(1)]
    revision: u64,
    #[n(2)]
    changed: Changed,
    #[n(3)]
    deliveries: Vec<Delivery>,
}

#[derive(Debug, Clone, Encode, Decode)]
struct Delivery {
    #[n(0)]
    destination: u64,
    #[n(1)]
    status: Status,
    /// When it was last queued.
    #[n(2)]
    since: Millis,
    /// Whether the content is there, so that only attributes can be owed.
    #[n(3)]
    is_sent: bool,
    #[n(4)]
    remote_version: Option<String>,
}

impl Object {
    /// What is owed to a destination that the bucket no longer has does not count.
    pub fn replication_status(&self, config: &BucketConfig) -> Option<Status> {
        let progress = self.detail.replication.as_deref()?;
        if progress.is_replica {
            return Some(Status::Replica);
        }
        let counts = |delivery: &&Delivery| {
            delivery.status == Status::Completed || config.destination(delivery.destination).is_some()
        };
        progress.deliveries.iter().filter(counts).map(|delivery| delivery.status).max()
    }

    pub(crate) fn awaits_replication(&self, config: &BucketConfig) -> bool {
        matches!(self.replication_status(config), Some(Status::Pending | Status::Failed))
    }

    fn delivery(&self, destination: u64) -> Option<&Delivery> {
        let progress = self.detail.replication.as_deref()?;
        progress.deliveries.iter().find(|delivery| delivery.destination == destination)
    }

    fn delivery_mut(&mut self, destination: u64) -> Option<&mut Delivery> {
        let progress = self.detail.replication.as_deref_mut()?;
        progress.deliveries.iter_mut().find(|delivery| delivery.destination == destination)
    }

    fn revision(&self) -> u64 {
        self.detail.replication.as_deref().map_or(0, |progress| progress.revision)
    }
}
