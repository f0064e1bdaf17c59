use nunatak_files::FileError;
use nunatak_meta::MetaError;
use nunatak_store::StoreError;
use nunatak_table_metadata::Refusal;

pub type Result<T, E = CatalogError> = std::result::Result<T, E>;

/// Every variant but `Store` is a refusal: nothing has changed, and a client may clean up after itself. Clients
/// match on some messages, so those are worded as Iceberg's own catalogs word them.
#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("Table bucket does not exist: {0}")]
    NoSuchBucket(String),
    #[error("Namespace does not exist: {0}")]
    NoSuchNamespace(String),
    #[error("Table does not exist: {0}")]
    NoSuchTable(String),
    #[error("View does not exist: {0}")]
    NoSuchView(String),
    #[error("{0}")]
    Exists(String),
    #[error("{0}")]
    NotEmpty(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
    #[error("the file {0} does not exist here")]
    MissingFile(String),
    #[error("{0}")]
    Forbidden(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub fn invalid(cause: impl Into<String>) -> CatalogError {
    CatalogError::Invalid(cause.into())
}

impl From<MetaError> for CatalogError {
    fn from(error: MetaError) -> Self {
        Self::Store(error.into())
    }
}

impl From<Refusal> for CatalogError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Conflict(cause) => Self::Conflict(cause),
            Refusal::Invalid(cause) => Self::Invalid(cause),
        }
    }
}

impl From<FileError> for CatalogError {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Io(error) => Self::Store(error.into()),
            error => Self::Invalid(error.to_string()),
        }
    }
}
