//! The catalog: table buckets, namespaces, and a pointer to each table's metadata file.
//!
//! Pointers live in their own metadata store and files in the object store, and no change needs both to commit
//! together: files are durable and pinned before a pointer names them, and deleted only after it has let go.

mod activity;
mod agenda;
mod buckets;
pub mod census;
mod commit;
mod companion;
mod create;
mod draft;
mod dropped;
mod error;
mod files;
mod guard;
mod jobs;
mod keying;
mod keys;
mod location;
mod marks;
mod merge;
mod names;
mod namespaces;
mod reach;
mod receipts;
mod recovery;
pub mod replication;
mod riders;
mod settings;
mod snapshot_files;
mod tables;
mod unwritten;
mod views;

use std::sync::{Arc, Weak};

pub use nunatak_files::check_json;
use nunatak_meta::{Env, Meta, Turns, Txn};
use nunatak_store::{LiveFiles, Store};
pub use nunatak_table_metadata as metadata;

pub use activity::{Activity, BranchWrite, Sighting, Signs, Upload};
pub use agenda::{Cleanup, Due, QueuedCleanup};
pub use buckets::{Page, TableBucket};
pub use commit::{Change, Swap, Turn};
pub use companion::{COMPANION_FOLDER, Companion, paired_id};
pub use create::Origin;
pub use dropped::Dropped;
pub use error::{CatalogError, Result, invalid};
pub use files::{Files, MAX_JSON_TREE_BYTES, StoredFile, gunzip};
pub use guard::{FileRights, Unrestricted, delete_target};
pub use jobs::{Job, JobOutcome, JobReport, Jobs, KeyFailure, Removed, Unerased};
pub use keying::{KEY_REQUEST, KeyArgument, KeyPin, Keying, key_sources};
pub use location::Location;
pub use marks::OrphanMark;
pub use merge::{COMPACTION_MARK, REMOVAL_MARK};
pub use names::TableName;
pub use namespaces::Namespace;
pub use reach::Reach;
pub use receipts::{RECEIPT_LIFETIME, Receipt};
pub use recovery::Vetted;
pub use riders::Space;
pub use settings::{
    Compaction, JobState, MaintenanceSettings, OrphanRemoval, Pause, RecordExpiry, SnapshotExpiry, Strategy,
};
pub use snapshot_files::{ENTRIES_PER_MANIFEST, SnapshotFiles, may_have_live_files};
pub use tables::{Kind, Loaded, Table, TableId};
pub use views::View;

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// Whether a commit is refused for naming a data file that is missing here or has another size.
    pub check_files: bool,
}

/// Clones share everything but the receipt and the riders.
#[derive(Clone)]
pub struct Catalog {
    pointers: Arc<dyn Meta>,
    store: Arc<Store>,
    files: Arc<Files>,
    env: Env,
    settings: Settings,
    /// These queue the commits of one table, resent requests, and the retries of other changes.
    table_turns: Arc<Turns>,
    receipt_turns: Arc<Turns>,
    retry_turns: Arc<Turns>,
    queues: Arc<commit::Queues>,
    reach: Arc<reach::Cache>,
    agenda: Arc<agenda::Agenda>,
    activity: Arc<Activity>,
    receipt: Option<Receipt>,
    riders: Txn,
}

impl Catalog {
    /// Opens the catalog, and has the store ask it before deleting a file that a table has named.
    pub async fn open(pointers: Arc<dyn Meta>, store: Arc<Store>, settings: Settings) -> Result<Arc<Self>> {
        let catalog = Arc::new(Self {
            agenda: Arc::new(agenda::Agenda::load(&*pointers).await?),
            activity: Arc::new(Activity::new(store.env(), pointers.duties().is_shared())),
            pointers,
            files: Arc::new(Files::new(store.clone())),
            env: store.env().clone(),
            store,
            settings,
            table_turns: Arc::default(),
            receipt_turns: Arc::default(),
            retry_turns: Arc::default(),
            queues: Arc::default(),
            reach: Arc::default(),
            receipt: None,
            riders: Txn::new(),
        });
        catalog.store.guard_with(Arc::downgrade(&catalog) as Weak<dyn LiveFiles>);
        Ok(catalog)
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn activity(&self) -> &Activity {
        &self.activity
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    pub fn new_uuid(&self) -> uuid::Uuid {
        uuid::Builder::from_random_bytes(self.env.random()).into_uuid()
    }

    pub fn new_snapshot_id(&self) -> i64 {
        (self.env.random_u64() >> 1) as i64
    }
}
