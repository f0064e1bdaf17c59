//! The object store: buckets, versions, multipart uploads and bodies, written against the metadata seam.
//!
//! Every change is one conditional commit. A body is durable before the commit that names it, and is freed
//! only after the commit that drops its last reference.

mod acl;
mod body;
mod bucket;
mod change;
mod checksum;
mod collector;
pub mod config;
mod copy;
mod delete;
mod disk;
mod error;
mod events;
mod keyring;
mod keys;
pub mod limits;
mod list;
mod multipart;
mod object;
mod pins;
mod put;
mod stack;
mod update;

use std::sync::{Arc, OnceLock, Weak};

use nunatak_meta::record::ParsedCache;
use nunatak_meta::{Env, Meta, SealingKey, Turns};
use tokio::sync::watch;

pub use acl::{Grant, Grantee, Permission};
pub use body::{BodyStream, BodyWriter, Content};
pub use bucket::{Bucket, BucketRecord};
pub use checksum::{Algorithm, Checksum, Hasher};
pub use copy::Source;
pub use delete::{DeleteRequest, Deleted};
pub use disk::{Disk, DiskFile, LocalDisk};
pub use error::{Result, StoreError};
pub use events::{Event, EventKind, Origin, QueuedEvent};
pub use keyring::{DataKey, Encryption, KeySource};
pub use list::{ListQuery, Listed, Listing};
pub use multipart::{CompletedPart, Completion, NewUpload, Part, Upload, UploadId};
pub use object::{Attributes, Detail, Object, PartInfo, Retention, RetentionMode, Summary, VersionId};
pub use pins::{LiveFiles, Pin};
pub use put::{Conditions, EtagMatch, Write};
pub use update::Update;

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
        })
    }

    pub fn env(&self) -> &Env {
        &self.env
    }
}
