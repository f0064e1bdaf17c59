//! Reading one table's files at the source.

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use nunatak_catalog::Location;
use object_store::aws::AmazonS3;
use object_store::path::Path as Name;
use object_store::{Error, GetOptions, GetRange, GetResult, ObjectStore};
use tokio::sync::Mutex;

use super::storage::Vended;
use super::{MAX_WHOLE_BYTES, Source, SourceTable};
use crate::error::{PullError, Result, failed, quoted, root_cause};

const MAX_RENEWALS: usize = 2;
/// In a row, with no byte between them.
const MAX_BREAKS: usize = 3;

pub struct SourceFiles<'a> {
    source: &'a Source,
    table: &'a SourceTable,
    /// With the number of renewals so far, by which the reads that fail together share one.
    access: Mutex<(u64, Vended)>,
}

/// Only the message of S3's error document: the rest can repeat the request's session token.
fn cause_of(error: &Error) -> String {
    let text = root_cause(error);
    let message = text.split_once("<Message>").map_or(text.as_str(), |(_, message)| message);
    quoted(message.split('<').next().unwrap_or_default())
}

fn unreadable(path: &str, error: &Error) -> PullError {
    let cause = format!("{path} cannot be read at the source: {}", cause_of(error));
    match error {
        Error::NotFound { .. } => PullError::Gone(format!("{path} is missing at the source")),
        // S3 says this of a missing key, to a caller that may not list the bucket.
        Error::PermissionDenied { .. } => PullError::Gone(cause),
        _ => PullError::Failed(cause),
    }
}

impl<'a> SourceFiles<'a> {
    pub(super) fn new(source: &'a Source, table: &'a SourceTable, vended: Vended) -> Self {
        Self { source, table, access: Mutex::new((0, vended)) }
    }

    async fn client(&self, file: &Location) -> Result<(u64, Arc<AmazonS3>)> {
        let mut access = self.access.lock().await;
        Ok((access.0, access.1.client(self.source, file)?))
    }

    /// Whether there are newer keys than those that failed. Loading the table is the way that every catalog has.
    async fn renew(&self, failed_at: u64) -> bool {
        let mut access = self.access.lock().await;
        if access.0 == failed_at
            && access.1.has_keys()
            && let Ok((_, vended)) = self.source.load_rest(self.table, "refs").await
        {
            *access = (failed_at + 1, vended);
        }
        access.0 != failed_at
    }

    async fn get(&self, path: &str, options: GetOptions) -> Result<GetResult> {
        let file = Location::parse(path)?;
        let name = Name::parse(file.tidy_key()).map_err(failed)?;
        let mut renewals = 0;
        loop {
            let (generation, client) = self.client(&file).await?;
            let error = match client.get_opts(&name, options.clone()).await {
                Ok(found) => return Ok(found),
                Err(error) => error,
            };
            // Stores differ in the status that they give expired keys.
            let is_final = matches!(error, Error::NotFound { .. }) || renewals == MAX_RENEWALS;
            if is_final || !self.renew(generation).await {
                return Err(unreadable(path, &error));
            }
            renewals += 1;
        }
    }

    pub async fn open(&self, path: &str) -> Result<Download<'_>> {
        let found = self.get(path, GetOptions::default()).await?;
        let (size, etag) = (found.meta.size, found.meta.e_tag.clone());
        Ok(Download { files: self, path: path.into(), size, etag, offset: 0, body: found.into_stream() })
    }

    pub async fn read(&self, path: &str) -> Result<Bytes> {
        self.open(path).await?.whole().await
    }
}

/// A file on its way. If the connection breaks, it carries on from the same byte of the same version.
pub struct Download<'a> {
    files: &'a SourceFiles<'a>,
    path: String,
    pub size: u64,
    etag: Option<String>,
    offset: u64,
    body: BoxStream<'static, object_store::Result<Bytes>>,
}

impl Download<'_> {
    /// `None` once exactly `size` bytes have come.
    pub async fn next_piece(&mut self) -> Result<Option<Bytes>> {
        let mut breaks = 0;
        while self.offset < self.size {
            let piece = self.body.next().await;
            match piece {
                Some(Ok(piece)) if piece.len() as u64 <= self.size - self.offset => {
                    self.offset += piece.len() as u64;
                    return Ok(Some(piece));
                }
                Some(Err(_)) | None if breaks < MAX_BREAKS => breaks += 1,
                Some(Err(error)) => return Err(unreadable(&self.path, &error)),
                _ => {
                    return Err(failed(format!(
                        "{} does not have the length that the source stated",
                        self.path
                    )));
                }
            }
            let range = Some(GetRange::Offset(self.offset));
            let options = GetOptions { range, if_match: self.etag.clone(), ..GetOptions::default() };
            self.body = self.files.get(&self.path, options).await?.into_stream();
        }
        Ok(None)
    }

    pub async fn whole(mut self) -> Result<Bytes> {
        if self.size > MAX_WHOLE_BYTES {
            return Err(failed(format!(
                "{} is larger than 256 MiB, and must be rewritten in memory",
                self.path
            )));
        }
        let mut bytes = Vec::with_capacity(self.size as usize);
        while let Some(piece) = self.next_piece().await? {
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes.into())
    }
}
