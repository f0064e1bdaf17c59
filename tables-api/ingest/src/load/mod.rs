//! Loading rows: appending them, replacing a table's with them, or upserting them by key.
//!
//! An input is received whole before any of it is parsed. A slow sender then holds up nobody, and a load can start
//! again, when a late row needs a wider type or another writer gets in first.

mod attempt;
mod delete_files;
mod deleted_keys;
mod encoding;
mod inputs;
mod objects;
mod plan;
mod publish;
mod queue;
mod receipts;
mod spool;
mod upsert;
mod winners;
mod write;

use std::io;
use std::sync::Arc;

use nunatak_catalog::{CatalogError, FileRights, Loaded, Result, TableId, TableName};
use nunatak_files::FileError;
use nunatak_files::rows::RangeSource;
use nunatak_formats::{Options, RowError};
use nunatak_meta::Txn;
use serde::{Deserialize, Serialize};

pub use queue::LoadProgress;
pub(crate) use queue::Loads;
pub use spool::{Received, Spool};

use crate::Ingest;
use receipts::Receipt;

/// In the summary of a load's snapshot, with its mode.
const LOAD_MARK: &str = "nunatak.load";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Append,
    Overwrite,
    Upsert,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Append => "append",
            Self::Overwrite => "overwrite",
            Self::Upsert => "upsert",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Load {
    pub table: TableName,
    /// The table that the sender may write, whatever its name becomes. With `None` the sender may only create one,
    /// and the load is refused with `Exists` if another has done so.
    pub table_id: Option<TableId>,
    /// `None` upserts if there is a key, and otherwise appends.
    pub mode: Option<Mode>,
    pub options: Options,
    pub branch: Option<String>,
    pub partition_by: Option<String>,
    pub is_dry_run: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LoadSummary {
    pub mode: Mode,
    pub records: u64,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    /// Records that changed no row: a higher cursor or a later record beat them, or they deleted an absent key.
    pub stale: u64,
    pub snapshot_id: Option<i64>,
    pub created: bool,
    pub schema_changes: Vec<String>,
    pub replayed: bool,
}

/// One input, with what belongs to its sender.
#[derive(Clone)]
struct Job {
    source: Arc<dyn RangeSource>,
    rights: Arc<dyn FileRights>,
    receipt: Option<Receipt>,
    riders: Txn,
}

impl Ingest {
    /// Returns once the load is durable. `idempotency` is the sender's name and its key.
    pub async fn load(
        &self,
        load: Load,
        input: &Received,
        idempotency: Option<(&str, &str)>,
        rights: Arc<dyn FileRights>,
    ) -> Result<LoadSummary> {
        let mut receipt = idempotency.map(|(sender, key)| Receipt::new(&load, sender, key, input.digest));
        let _resend = match &receipt {
            Some(receipt) => Some(self.loads.resends.take(receipt.row.clone()).await),
            None => None,
        };
        if let Some(receipt) = &mut receipt
            && let Some(summary) = self.earlier_load(&load, receipt).await?
        {
            return Ok(summary);
        }
        let source = input.source.clone();
        self.run_load(load, Job { source, rights, receipt, riders: Txn::new() }).await
    }

    /// `None` if the load is to create its table.
    async fn table_of(&self, load: &Load) -> Result<Option<Loaded>> {
        let Some(id) = load.table_id else {
            return match self.catalog.holder_of_name(&load.table).await? {
                Some(kind) => {
                    Err(CatalogError::Exists(format!("{kind:?} already exists: {}", load.table.local())))
                }
                None => Ok(None),
            };
        };
        let table = self.catalog.table_by_id(id).await?;
        self.catalog.load(table.ok_or_else(|| CatalogError::NoSuchTable(load.table.local()))?).await.map(Some)
    }
}

/// Why an attempt at a load ended.
enum Failure {
    /// The types that the first rows suggested do not hold.
    Atypical,
    /// The table's plugin failed, which leaves the rows unkeyed.
    Plugin(String),
    Catalog(CatalogError),
}

impl From<CatalogError> for Failure {
    fn from(error: CatalogError) -> Self {
        Self::Catalog(error)
    }
}

impl From<RowError> for Failure {
    fn from(error: RowError) -> Self {
        match error {
            RowError::Atypical => Self::Atypical,
            RowError::Invalid(cause) => CatalogError::Invalid(cause).into(),
            RowError::Io(error) => CatalogError::from(FileError::Io(error)).into(),
        }
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Io(error) => error.downcast::<RowError>().unwrap_or_else(RowError::Io).into(),
            FileError::Key(cause) => Self::Plugin(cause),
            error => CatalogError::from(error).into(),
        }
    }
}

impl From<Failure> for CatalogError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Atypical => Self::Invalid("the input changed while it was read".into()),
            Failure::Plugin(cause) => Self::Invalid(cause),
            Failure::Catalog(error) => error,
        }
    }
}

/// Takes a reader's error through the writer, which knows only those of files.
fn carried(error: RowError) -> FileError {
    FileError::Io(io::Error::other(error))
}

fn unsupported(error: impl ToString) -> FileError {
    FileError::Unsupported(error.to_string())
}
