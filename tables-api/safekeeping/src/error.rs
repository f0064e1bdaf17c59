use nunatak_catalog::CatalogError;
use nunatak_meta::MetaError;
use nunatak_store::StoreError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Refused(String),
    /// Another backup is in the way, or has taken this one's place.
    #[error("{0}")]
    Conflict(String),
    #[error("{0} is not implemented")]
    NotImplemented(&'static str),
    /// Bytes that a backup needs are not what was written.
    #[error("{0}")]
    Damaged(String),
    /// The server, or the place of a backup, has failed.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Catalog(error.into())
    }
}

impl From<MetaError> for Error {
    fn from(error: MetaError) -> Self {
        Self::Catalog(error.into())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
