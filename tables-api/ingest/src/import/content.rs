//! Telling what kind of file a source is.

use std::sync::Arc;

use nunatak_catalog::Result;
use nunatak_files::FileError;
use nunatak_files::rows::{Footer, RangeSource};
use nunatak_store::StoreError;

use super::RejectionKind;
use super::run::Run;

pub enum Content {
    Columns(Box<Footer>),
    /// CSV or JSON, gzipped or not.
    Text,
}

/// Streams often deliver JSON under a name without an ending, so the first bytes count too.
pub fn content_of(source: Arc<dyn RangeSource>, key: &str) -> Result<Content, FileError> {
    let name = key.to_ascii_lowercase();
    let ending =
        name.trim_end_matches(".gz").trim_end_matches(".gzip").rsplit('.').next().unwrap_or_default();
    if ["csv", "tsv", "json", "jsonl", "ndjson"].contains(&ending) {
        return Ok(Content::Text);
    }
    if let Some(footer) = Footer::read(source.clone())? {
        return Ok(Content::Columns(Box::new(footer)));
    }
    let start = source.read(0..source.size().min(2))?;
    if !["parquet", "orc", "avro"].contains(&ending) && matches!(start[..], [0x1f, 0x8b] | [b'{', _]) {
        return Ok(Content::Text);
    }
    Err(FileError::Malformed("it is not Parquet, ORC or Avro, and is not named as CSV or JSON".into()))
}

/// Trouble that may pass stays an error.
pub fn rejection_of(error: FileError) -> Result<(RejectionKind, String)> {
    match error {
        FileError::Malformed(cause) => Ok((RejectionKind::Damaged, cause)),
        FileError::Unsupported(cause) => Ok((RejectionKind::Schema, format!("unsupported: {cause}"))),
        FileError::Io(_) | FileError::Key(_) => Err(error.into()),
    }
}

impl Run<'_> {
    /// Runs a short read of one file on a thread that may block.
    pub(super) async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let _permit = self.ingest.imports.footers.acquire().await;
        Ok(tokio::task::spawn_blocking(work).await.map_err(StoreError::from)?)
    }
}
