//! Copies. Between unencrypted objects they share bodies and write no content.

use std::ops::Range;

use futures::TryStreamExt;
use tokio::task::spawn_blocking;

use crate::body::{Hashes, slice};
use crate::{Algorithm, Bucket, Content, DataKey, Detail, Object, Result, Store, Write};

/// A part made of more pieces than this is written afresh, which bounds the size of an object's row.
const MAX_SHARED_EXTENTS: usize = 4;

/// An object to copy from, with the key that opens it.
pub struct Source<'a> {
    pub object: &'a Object,
    pub key: Option<DataKey>,
}

impl Source<'_> {
    fn is_shareable(&self) -> bool {
        self.key.is_none() && self.object.detail.mounted.is_none()
    }
}

impl Store {
    /// Copies a whole object. With no `algorithm` the copy keeps the source's.
    pub async fn copy(
        &self,
        source: Source<'_>,
        (bucket, key): (&Bucket, &str),
        algorithm: Option<Algorithm>,
        data_key: Option<DataKey>,
        write: &Write,
    ) -> Result<Object> {
        let Object { summary, detail } = source.object;
        let current = summary.checksum.as_ref().map(|checksum| checksum.algorithm);
        if source.is_shareable() && data_key.is_none() && algorithm.is_none() {
            let detail = Detail { upload: None, ..detail.clone() };
            return self.publish(bucket, key, Object { summary: summary.clone(), detail }, None, write).await;
        }
        let algorithm = algorithm.or(current).unwrap_or(Algorithm::DEFAULT);
        let content = self.copy_range(source, 0..summary.size, &[algorithm], data_key).await?;
        self.put(bucket, key, content, write).await
    }

    /// Reads `range` to hash it, and writes it again only if it cannot be shared.
    pub async fn copy_range(
        &self,
        source: Source<'_>,
        range: Range<u64>,
        algorithms: &[Algorithm],
        data_key: Option<DataKey>,
    ) -> Result<Content> {
        let extents = slice(&source.object.detail.extents, range.clone());
        let can_share = source.is_shareable() && data_key.is_none() && extents.len() <= MAX_SHARED_EXTENTS;
        let length = range.end - range.start;
        let mut pieces = self.read(source.object, range, source.key);
        if can_share {
            let mut hashes = Hashes::new(algorithms);
            while let Some(piece) = pieces.try_next().await? {
                hashes = spawn_blocking(move || hashes.with(&piece)).await?;
            }
            return Ok(hashes.into_content(extents));
        }
        let mut writer = self.body_writer(algorithms, data_key);
        writer.expect_bytes(length);
        while let Some(piece) = pieces.try_next().await? {
            writer.write(&piece).await?;
        }
        writer.finish().await
    }
}
