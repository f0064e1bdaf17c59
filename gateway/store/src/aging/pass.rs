//! The pass over what is due, and the walk of a bucket whose rules have changed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use futures::future::join_all;
use minicbor::{Decode, Encode};
use nunatak_meta::{KeyRange, MetaError, Millis, Txn, record};
use serde::{Deserialize, Serialize};

use super::{Aging, CONCURRENT_CHANGES};
use crate::object::{RowReader, RowWriter};
use crate::{Bucket, BucketRecord, Result, Store, StoreError, Upload, UploadId, keys};

/// One call examines at most this many batches, so that reads and rescans get their turn.
const BATCHES_A_CALL: usize = 16;

/// A row of the index of due times: a key, or one of its uploads.
#[derive(Encode, Decode)]
pub(crate) struct Due {
    #[n(0)]
    bucket: String,
    #[n(1)]
    bucket_id: u64,
    #[n(2)]
    key: String,
    #[n(3)]
    upload: Option<UploadId>,
}

impl Due {
    pub fn put(txn: &mut Txn, time: Millis, bucket: &BucketRecord, key: &str, upload: Option<UploadId>) {
        let due = Self { bucket: bucket.name.clone(), bucket_id: bucket.id, key: key.into(), upload };
        txn.put(keys::due(time, bucket.id, key, upload), RowWriter::new().with(&due).finish());
    }

    /// An upload's row outlasts the upload, and is dropped when it comes due.
    pub fn put_upload(txn: &mut Txn, store: &Store, bucket: &BucketRecord, key: &str, upload: &Upload) {
        if let Some(time) = abort_time(&store.aging, bucket, key, upload) {
            Self::put(txn, time.max(store.env.now()), bucket, key, Some(upload.id));
        }
    }
}

fn abort_time(aging: &Aging, bucket: &BucketRecord, key: &str, upload: &Upload) -> Option<Millis> {
    Some(bucket.config.lifecycle.as_ref()?.abortion(aging, key, upload.initiated)?.0)
}

#[derive(Serialize, Deserialize)]
struct Rescan {
    bucket: String,
    bucket_id: u64,
    /// The objects come first.
    is_at_uploads: bool,
    /// The first row that is not done.
    from: Vec<u8>,
}

pub(crate) fn queue_rescan(txn: &mut Txn, bucket: &BucketRecord) {
    let rescan =
        Rescan { bucket: bucket.name.clone(), bucket_id: bucket.id, is_at_uploads: false, from: Vec::new() };
    txn.put(keys::rescan(bucket.id), record::encode(&rescan));
}

impl Store {
    pub(super) async fn bucket_by_id(&self, name: &str, id: u64) -> Result<Option<Arc<Bucket>>> {
        match self.bucket(name).await {
            Err(StoreError::NoSuchBucket) => Ok(None),
            bucket => Ok(Some(bucket?).filter(|bucket| bucket.id == id)),
        }
    }

    /// Examines what has come due from `since` on. If it stops early, it returns the time to go on from.
    pub async fn age(&self, since: Millis) -> Result<Option<Millis>> {
        let mut range = keys::between(&[keys::DUE], since, self.env.now());
        for _ in 0..BATCHES_A_CALL {
            let started = Instant::now();
            let page = self.meta.scan(&range, CONCURRENT_CHANGES).await?;
            let Some((last, _)) = page.rows.last() else { return Ok(None) };
            range.resume_after(last);
            let mut visits = Vec::new();
            for (row, entry) in &page.rows {
                visits.push(self.visit(row, &entry.value));
            }
            for error in join_all(visits).await.into_iter().filter_map(Result::err) {
                tracing::warn!(%error, "a key that is due was not examined");
            }
            self.activity.examined.fetch_add(page.rows.len() as u64, Ordering::Relaxed);
            self.activity.examining_micros.fetch_add(started.elapsed().as_micros() as u64, Ordering::Relaxed);
            if !page.more {
                return Ok(None);
            }
        }
        Ok(Some(range.start[1..].first_chunk().map_or(since, |time| Millis::from_be_bytes(*time))))
    }

    async fn visit(&self, row: &[u8], value: &[u8]) -> Result<()> {
        let due: Due = RowReader::new(value)?.item()?;
        let mut txn = Txn::new();
        txn.delete(row);
        match (self.bucket_by_id(&due.bucket, due.bucket_id).await?, due.upload) {
            (Some(bucket), None) => return self.examine(&bucket, &due.key).await,
            (Some(bucket), Some(id)) => match self.visit_upload(&mut txn, &bucket, &due.key, id).await {
                Err(StoreError::NoSuchUpload) => {}
                outcome => outcome?,
            },
            (None, _) => {}
        }
        self.meta.commit(txn).await?;
        Ok(())
    }

    async fn visit_upload(&self, txn: &mut Txn, bucket: &Bucket, key: &str, id: UploadId) -> Result<()> {
        let upload = self.upload(bucket, key, id).await?;
        if abort_time(&self.aging, bucket, key, &upload).is_some_and(|time| time <= self.env.now()) {
            return self.abort_upload(bucket, key, id).await;
        }
        Due::put_upload(txn, self, bucket, key, &upload);
        Ok(())
    }

    /// Queues a walk of every bucket if the stored due times were worked out under other settings.
    pub async fn adopt_aging_settings(&self) -> Result<()> {
        let Aging { infrequent_after_days, archive_instant_after_days, min_object_size, .. } = self.aging;
        let settings =
            (self.aging.day_millis(), infrequent_after_days, archive_instant_after_days, min_object_size);
        let (key, settings) = (keys::note("aging"), record::encode(&settings));
        let known = self.meta.get(&key).await?;
        if known.as_ref().is_some_and(|entry| entry.value[..] == settings[..]) {
            return Ok(());
        }
        let mut txn = Txn::new();
        if known.is_some() {
            for bucket in self.own_buckets().await? {
                queue_rescan(&mut txn, &bucket);
            }
        }
        txn.put(key, settings);
        self.meta.commit(txn).await?;
        Ok(())
    }

    /// Takes one step of each walk. Returns whether there was any.
    pub async fn rescan(&self) -> Result<bool> {
        let rows = self.meta.scan_all(&KeyRange::prefix([keys::RESCANS])).await?;
        for (row, entry) in &rows {
            let mut txn = Txn::new();
            txn.expect(row.to_vec(), Some(entry.version));
            match self.rescan_step(&mut txn, record::decode(&entry.value)?).await? {
                Some(rest) => txn.put(row.to_vec(), record::encode(&rest)),
                None => txn.delete(row.to_vec()),
            };
            match self.meta.commit(txn).await {
                // The rules have changed again, and the walk starts anew.
                Ok(_) | Err(MetaError::Conflict) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(!rows.is_empty())
    }

    async fn rescan_step(&self, txn: &mut Txn, rescan: Rescan) -> Result<Option<Rescan>> {
        let Some(bucket) = self.bucket_by_id(&rescan.bucket, rescan.bucket_id).await? else {
            return Ok(None);
        };
        let space = if rescan.is_at_uploads { keys::uploads(bucket.id) } else { keys::objects(bucket.id) };
        let mut range = KeyRange::prefix(&*space);
        range.resume_at(rescan.from.clone());
        let page = self.meta.scan(&range, 2 * CONCURRENT_CHANGES).await?;
        let mut heads = Vec::new();
        for (row, entry) in &page.rows {
            range.resume_after(row);
            let (key, suffix) = keys::split(&row[space.len()..])?;
            if rescan.is_at_uploads {
                let upload: Upload = RowReader::new(&entry.value)?.item()?;
                Due::put_upload(txn, self, &bucket, &key, &upload);
            } else if suffix.is_empty() {
                heads.push(key);
            }
        }
        let mut examinations = Vec::new();
        for key in &heads {
            examinations.push(self.examine(&bucket, key));
        }
        join_all(examinations).await.into_iter().collect::<Result<Vec<()>>>()?;
        Ok(match (page.more, rescan.is_at_uploads) {
            (true, _) => Some(Rescan { from: range.start, ..rescan }),
            (false, false) => Some(Rescan { is_at_uploads: true, from: Vec::new(), ..rescan }),
            (false, true) => None,
        })
    }
}
