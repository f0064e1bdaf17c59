//! The catalog: table buckets, namespaces, and a pointer to each table's metadata file.
//!
//! Pointers live in their own metadata store and files in the object store, and no change needs both to commit
//! together: files are durable and pinned before a pointer names them, and deleted only after it has let go.

mod agenda;
mod buckets;
mod commit;
mod create;
mod error;
mod files;
mod guard;
mod keys;
mod location;
mod names;
mod namespaces;
mod reach;
mod rebase;
mod settings;
mod tables;

use std::sync::{Arc, Weak};

use nunatak_meta::{Env, Meta, Turns};
use nunatak_store::{LiveFiles, Store};
pub use nunatak_table_metadata as metadata;

pub use agenda::{Cleanup, Due, JobOutcome, JobReport, Jobs, QueuedCleanup};
pub use buckets::{Page, TableBucket};
pub use commit::Turn;
pub use create::Origin;
pub use error::{CatalogError, Result};
pub use files::{Contents, Files, StoredFile};
pub use guard::{FileRights, Unrestricted};
pub use location::Location;
pub use names::TableName;
pub use namespaces::Namespace;
pub use reach::Reach;
pub use rebase::{COMPACTION_MARK, may_have_live_files};
pub use settings::{Compaction, MaintenanceSettings, OrphanRemoval, SnapshotExpiry};
pub use tables::{Dropped, Loaded, Table, TableId};

pub struct Catalog {
    pointers: Arc<dyn Meta>,
    store: Arc<Store>,
    files: Files,
    env: Env,
    /// Queues the commits of one table, and the retries of other changes. For speed only.
    table_turns: Turns,
    retry_turns: Turns,
    reach: reach::Cache,
    agenda: agenda::Agenda,
}

impl Catalog {
    /// Opens the catalog, and has the store ask it before deleting a file that a table has named.
    pub async fn open(pointers: Arc<dyn Meta>, store: Arc<Store>) -> Result<Arc<Self>> {
        let catalog = Arc::new(Self {
            agenda: agenda::Agenda::load(&*pointers).await?,
            pointers,
            files: Files::new(store.clone()),
            env: store.env().clone(),
            store,
            table_turns: Turns::default(),
            retry_turns: Turns::default(),
            reach: reach::Cache::default(),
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

    pub fn env(&self) -> &Env {
        &self.env
    }

    pub fn new_uuid(&self) -> uuid::Uuid {
        uuid::Builder::from_random_bytes(self.env.random()).into_uuid()
    }
}
