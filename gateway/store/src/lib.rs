//! The object store: buckets, versions, multipart uploads and bodies, written against the metadata seam.
//!
//! Every change is one conditional commit. A body is durable before the commit that names it, and is freed
//! only after the commit that drops its last reference.

mod acl;
mod aging;
mod arrivals;
mod body;
mod bucket;
mod change;
mod checksum;
mod class;
mod collector;
pub mod config;
mod copy;
mod delete;
mod disk;
mod error;
mod events;
mod holders;
mod holds;
mod keyring;
mod keys;
pub mod limits;
mod list;
mod mount;
mod moves;
mod multipart;
mod notes;
mod object;
mod peers;
mod pins;
mod put;
mod recount;
mod references;
pub mod replication;
mod stack;
pub mod transplant;
mod update;
mod usage;

use std::sync::{Arc, OnceLock, Weak};

use nunatak_meta::record::ParsedCache;
use nunatak_meta::{Env, Meta, SealingKey, Turns};
use tokio::sync::watch;

pub use acl::{Grant, Grantee, Permission};
pub use aging::{Aging, rules};
pub use arrivals::Arrivals;
pub use body::{
    Blocks, BodyStream, BodyWriter, CRC_BYTES, ColdBytes, Content, Placement, StoredBody, transfer,
};
pub use bucket::{Bucket, BucketRecord};
pub use checksum::{Algorithm, Checksum, Hasher};
pub use class::{Restore, Storage, StorageClass, Tier};
pub use copy::Source;
pub use delete::{DeleteRequest, Deleted};
pub use disk::{Disk, DiskFile, LocalDisk};
pub use error::{Result, StoreError};
pub use events::{Event, EventKind, Origin, QueuedEvent};
pub use holders::Holder;
pub use holds::{HOLD_LIFETIME, Hold};
pub use keyring::{DataKey, Encryption, KeySource};
pub use list::{ListQuery, Listed, Listing};
pub use mount::{MOUNT_CHUNK_BYTES, MountedBytes, MountedObject, SourceObject};
pub use moves::{Discard, Move, QueuedMove};
pub use multipart::{CompletedPart, Completion, NewUpload, Part, Upload, UploadId};
pub use object::{Attributes, Detail, Object, PartInfo, Retention, RetentionMode, Summary, VersionId};
pub use peers::ObjectUse;
pub use pins::{LiveFiles, Pin};
pub use put::{Conditions, EtagMatch, Write};
pub use recount::{Miscount, recount};
pub use update::Update;
pub use usage::{Amount, Usage};

use aging::Activity;
use body::Bodies;

const CACHED_BUCKETS: usize = 1024;

pub struct Store {
    meta: Arc<dyn Meta>,
    env: Env,
    bodies: Arc<Bodies>,
    master_key: SealingKey,
    buckets: ParsedCache<BucketRecord>,
    turns: Turns,
    live_files: OnceLock<Weak<dyn LiveFiles>>,
    events_queued: watch::Sender<()>,
    followers: arrivals::Followers,
    aging: Aging,
    activity: Activity,
    mounts: OnceLock<Arc<dyn MountedBytes>>,
}

impl Store {
    /// Opens the store. Nothing needs repair first: [`Store::sweep`] finds what a crash left behind.
    pub async fn open(
        meta: Arc<dyn Meta>,
        disk: Arc<dyn Disk>,
        master_key: SealingKey,
        env: Env,
    ) -> Result<Self> {
        Ok(Self {
            bodies: Arc::new(Bodies::open(meta.clone(), disk, &env).await?),
            meta,
            env,
            master_key,
            buckets: ParsedCache::new(CACHED_BUCKETS),
            turns: Turns::default(),
            live_files: OnceLock::new(),
            events_queued: watch::Sender::new(()),
            followers: arrivals::Followers::default(),
            aging: Aging::default(),
            activity: Activity::default(),
            mounts: OnceLock::new(),
        })
    }

    /// See [`Disk::is_available`].
    pub fn are_bodies_available(&self) -> bool {
        self.bodies.disk.is_available()
    }

    pub fn env(&self) -> &Env {
        &self.env
    }
}
