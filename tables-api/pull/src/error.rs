use std::fmt::Display;

use nunatak_catalog::CatalogError;
use nunatak_files::FileError;
use nunatak_meta::MetaError;
use nunatak_store::StoreError;

pub type Result<T, E = PullError> = std::result::Result<T, E>;

const MAX_QUOTED_CHARACTERS: usize = 300;

#[derive(Debug, thiserror::Error)]
pub enum PullError {
    /// A file is missing at the source or withheld, as it is once its snapshot has expired.
    #[error("{0}")]
    Gone(String),
    #[error("the catalog answered {0}: {1}")]
    Answered(u16, String),
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Local(#[from] CatalogError),
}

impl From<StoreError> for PullError {
    fn from(error: StoreError) -> Self {
        Self::Local(error.into())
    }
}

impl From<MetaError> for PullError {
    fn from(error: MetaError) -> Self {
        Self::Local(error.into())
    }
}

pub fn failed(cause: impl Display) -> PullError {
    PullError::Failed(cause.to_string())
}

/// The start of what a source said. Further down, AWS repeats the request with its session token.
pub fn quoted(message: &str) -> String {
    message.lines().next().unwrap_or_default().chars().take(MAX_QUOTED_CHARACTERS).collect()
}

pub fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

/// Does work on a file's bytes off the async threads, and names the file if it fails.
pub async fn decoding<T: Send + 'static>(
    path: &str,
    work: impl FnOnce() -> Result<T, FileError> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await.map_err(StoreError::from)?;
    outcome.map_err(|error| failed(format!("{path}: {error}")))
}
