//! The two ends of a copy. A pull reads from another server and writes here, and replication does the opposite.

use async_trait::async_trait;
use bytes::Bytes;

use super::Destination;
use crate::error::{Result, failed};
use crate::source::{Download, SourceFiles};

/// A `path` is the source's, and a `copy` the destination's. `stated` is the size that the table gives a file.
#[async_trait]
pub trait Ends: Sync {
    /// A whole file of the source, to be rewritten.
    async fn read_original(&self, path: &str, stated: Option<i64>) -> Result<Bytes>;

    /// Says which copies the next questions are about, for a destination that is far away.
    async fn look_ahead(&self, _copies: Vec<String>) -> Result<()> {
        Ok(())
    }

    async fn size_of(&self, copy: &str) -> Result<Option<i64>>;

    async fn read_copy(&self, copy: &str) -> Result<Bytes>;

    /// `fetched` is the size of the original. Returns that of the copy, which may be an earlier one.
    async fn write(&self, copy: &str, bytes: Vec<u8>, fetched: u64) -> Result<i64>;

    /// Copies a file as it is, unless that has been done.
    async fn carry(&self, path: &str, copy: &str, stated: Option<i64>) -> Result<()>;

    /// Whether this is a dry run, which then counts the file.
    fn only_counts(&self, _copy: &str, _bytes: u64) -> bool {
        false
    }
}

pub fn require_size(path: &str, size: u64, stated: Option<i64>) -> Result<()> {
    match stated {
        Some(stated) if u64::try_from(stated) != Ok(size) => {
            Err(failed(format!("{path} has {size} bytes, and is listed with {stated}")))
        }
        _ => Ok(()),
    }
}

/// The ends of a pull.
pub struct Inbound<'a> {
    pub source: &'a SourceFiles<'a>,
    pub here: &'a Destination<'a>,
}

impl Inbound<'_> {
    async fn open(&self, path: &str, stated: Option<i64>) -> Result<Download<'_>> {
        let download = self.source.open(path).await?;
        require_size(path, download.size, stated).map(|()| download)
    }
}

#[async_trait]
impl Ends for Inbound<'_> {
    async fn read_original(&self, path: &str, stated: Option<i64>) -> Result<Bytes> {
        self.open(path, stated).await?.whole().await
    }

    async fn size_of(&self, copy: &str) -> Result<Option<i64>> {
        self.here.size_of(copy).await
    }

    async fn read_copy(&self, copy: &str) -> Result<Bytes> {
        self.here.read(copy).await
    }

    async fn write(&self, copy: &str, bytes: Vec<u8>, fetched: u64) -> Result<i64> {
        self.here.write(copy, &bytes, fetched).await
    }

    async fn carry(&self, path: &str, copy: &str, stated: Option<i64>) -> Result<()> {
        match (self.here.size_of(copy).await?, stated) {
            (Some(size), Some(stated)) if size != stated => {
                return Err(failed(format!(
                    "{path} was copied with {size} bytes, and is now listed with {stated}"
                )));
            }
            (Some(_), _) => return Ok(()),
            (None, Some(stated)) if self.here.only_counts(copy, stated.max(0) as u64) => return Ok(()),
            (None, _) => {}
        }
        let download = self.open(path, stated).await?;
        if self.here.only_counts(copy, download.size) {
            return Ok(());
        }
        self.here.stream(copy, download).await
    }

    fn only_counts(&self, copy: &str, bytes: u64) -> bool {
        self.here.only_counts(copy, bytes)
    }
}
