//! Multipart uploads. Every part rewrites the upload's row, so completing and aborting, which check that
//! row's version, see all parts or lose the race.

use std::collections::BTreeMap;
use std::fmt;

use minicbor::{Decode, Encode};
use nunatak_meta::record::Versioned;
use nunatak_meta::{KeyRange, Millis};

use crate::aging::Due;
use crate::body::Extent;
use crate::change::Change;
use crate::limits::{MAX_KEY_BYTES, MAX_OBJECT_BYTES, MAX_PARTS, MIN_PART_BYTES};
use crate::object::{RowReader, RowWriter};
use crate::{
    Algorithm, Attributes, Bucket, Checksum, Conditions, Content, Detail, Encryption, EventKind, Object,
    Origin, PartInfo, Result, Store, StoreError, Summary, Tier, Write, keys,
};

/// Sorts by the time of creation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct UploadId(#[cbor(n(0), with = "minicbor::bytes")] pub(crate) [u8; 24]);

impl UploadId {
    pub fn parse(text: &str) -> Option<Self> {
        let mut bytes = [0; 24];
        hex::decode_to_slice(text, &mut bytes).ok().map(|()| Self(bytes))
    }
}

impl fmt::Display for UploadId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&hex::encode(self.0))
    }
}

/// What the finished object will be.
#[derive(Debug, Clone, Default, Encode, Decode)]
pub struct NewUpload {
    #[n(0)]
    pub owner: String,
    #[n(1)]
    pub initiator: String,
    #[n(2)]
    pub attributes: Attributes,
    #[n(3)]
    pub encryption: Option<Encryption>,
    #[n(4)]
    pub algorithm: Option<Algorithm>,
    /// Whether the object's checksum is one of the parts' checksums, and not of its content.
    #[n(5)]
    pub is_composite: bool,
    /// What policies saw of the creating request, and see again for each part.
    #[n(6)]
    pub condition_keys: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Encode, Decode)]
pub struct Upload {
    #[n(0)]
    pub id: UploadId,
    #[n(1)]
    pub initiated: Millis,
    #[n(2)]
    pub plan: NewUpload,
}

impl Upload {
    /// Every part needs a checksum of this kind.
    pub fn algorithm(&self) -> Algorithm {
        self.plan.algorithm.unwrap_or(Algorithm::DEFAULT)
    }
}

#[derive(Debug, Clone, Encode, Decode)]
pub struct Part {
    #[n(0)]
    pub number: u32,
    #[n(1)]
    pub size: u64,
    #[n(2)]
    pub etag: String,
    #[n(3)]
    pub modified: Millis,
    #[n(4)]
    pub checksums: Vec<Checksum>,
    #[n(5)]
    pub(crate) extents: Vec<Extent>,
}

impl Part {
    pub fn checksum(&self, algorithm: Algorithm) -> Option<&Checksum> {
        self.checksums.iter().find(|checksum| checksum.algorithm == algorithm)
    }
}

#[derive(Debug, Clone)]
pub struct CompletedPart {
    pub number: u32,
    pub etag: String,
    pub checksums: Vec<Checksum>,
}

#[derive(Debug, Clone, Default)]
pub struct Completion {
    pub parts: Vec<CompletedPart>,
    pub expected_checksum: Option<Checksum>,
    pub expected_size: Option<u64>,
    pub conditions: Conditions,
    pub origin: Origin,
}

impl Completion {
    fn etag(&self) -> String {
        let digests: Vec<u8> =
            self.parts.iter().flat_map(|part| hex::decode(&part.etag).unwrap_or_default()).collect();
        format!("{}-{}", hex::encode(Algorithm::Md5.digest(&digests).digest), self.parts.len())
    }

    fn choose<'p>(&self, uploaded: &'p BTreeMap<u32, Part>) -> Result<Vec<&'p Part>> {
        if !self.parts.is_sorted_by(|a, b| a.number < b.number) {
            return Err(StoreError::InvalidPartOrder);
        }
        let find = |listed: &CompletedPart| {
            let agrees = |part: &&Part| {
                let known = |sum: &Checksum| part.checksum(sum.algorithm) == Some(sum);
                part.etag == listed.etag && listed.checksums.iter().all(known)
            };
            uploaded.get(&listed.number).filter(agrees).ok_or(StoreError::InvalidPart(listed.number))
        };
        let chosen = self.parts.iter().map(find).collect::<Result<Vec<_>>>()?;
        let (_, before_last) = chosen.split_last().ok_or(StoreError::InvalidPart(1))?;
        match before_last.iter().find(|part| part.size < MIN_PART_BYTES) {
            Some(part) => Err(StoreError::PartTooSmall(part.number)),
            None => Ok(chosen),
        }
    }

    fn assemble(&self, upload: &Upload, uploaded: &BTreeMap<u32, Part>) -> Result<Object> {
        let chosen = self.choose(uploaded)?;
        let size = chosen.iter().map(|part| part.size).sum();
        if size > MAX_OBJECT_BYTES {
            return Err(StoreError::TooLarge(MAX_OBJECT_BYTES));
        }
        if let Some(expected) = self.expected_size.filter(|expected| *expected != size) {
            return Err(StoreError::InvalidRequest(format!("the parts hold {size} bytes, not {expected}")));
        }
        let whole = |algorithm: Algorithm, is_composite: bool| {
            let sums: Option<Vec<_>> =
                chosen.iter().map(|part| Some((part.checksum(algorithm)?, part.size))).collect();
            if is_composite {
                Some(Checksum::composite(algorithm, &sums?))
            } else {
                Checksum::combined(algorithm, &sums?)
            }
        };
        if let Some(expected) = &self.expected_checksum {
            let is_composite = upload.plan.is_composite || expected.composite_of.is_some();
            if whole(expected.algorithm, is_composite).is_none_or(|actual| actual.digest != expected.digest) {
                return Err(StoreError::BadDigest(expected.algorithm.name()));
            }
        }
        let describe = |part: &&Part| PartInfo {
            number: part.number,
            size: part.size,
            checksum: part.checksum(upload.algorithm()).cloned(),
        };
        let checksum = whole(upload.algorithm(), upload.plan.is_composite);
        Ok(Object {
            summary: Summary { size, etag: self.etag(), checksum, ..Summary::default() },
            detail: Detail {
                extents: chosen.iter().flat_map(|part| &part.extents).copied().collect(),
                parts: chosen.iter().map(describe).collect(),
                encryption: upload.plan.encryption.clone(),
                upload: Some(upload.id),
                ..Detail::default()
            },
        })
    }
}

impl Store {
    pub async fn create_upload(&self, bucket: &Bucket, key: &str, plan: NewUpload) -> Result<Upload> {
        if key.len() > MAX_KEY_BYTES {
            return Err(StoreError::KeyTooLong);
        }
        let mut id = self.env.random::<24>();
        // A run's ids follow the order of time, but those of several nodes' runs do not.
        if self.duties().is_shared() {
            id[..8].copy_from_slice(&((self.env.now() as u64) << 20).to_be_bytes());
        } else {
            id[..16].copy_from_slice(&self.bodies.next_id().to_bytes());
        }
        let upload = Upload { id: UploadId(id), initiated: self.env.now(), plan };
        let mut retries = self.turns.retries(&*self.meta, upload.id);
        loop {
            let mut change = Change::begin(self, bucket).await?;
            change.txn.put(keys::upload(bucket.id, key, upload.id), RowWriter::new().with(&upload).finish());
            Due::put_upload(&mut change.txn, self, &change.bucket, key, &upload);
            if change.commit(&mut retries, None).await? {
                return Ok(upload);
            }
        }
    }

    pub async fn upload(&self, bucket: &Bucket, key: &str, id: UploadId) -> Result<Versioned<Upload>> {
        let entry =
            self.meta.get(&keys::upload(bucket.id, key, id)).await?.ok_or(StoreError::NoSuchUpload)?;
        Ok(Versioned { record: RowReader::new(&entry.value)?.item()?, version: entry.version })
    }

    pub async fn put_part(
        &self,
        (bucket, key): (&Bucket, &str),
        id: UploadId,
        number: u32,
        mut content: Content,
    ) -> Result<Part> {
        let (size, etag, modified) = (content.size, content.etag(), self.env.now());
        let part =
            Part { number, size, etag, modified, checksums: content.checksums, extents: content.extents };
        let (upload_row, part_row) = (keys::upload(bucket.id, key, id), keys::part(id, number));
        let mut retries = self.turns.retries(&*self.meta, (id, number));
        loop {
            let mut change = Change::begin(self, bucket).await?;
            let upload = self.meta.get(&upload_row).await?.ok_or(StoreError::NoSuchUpload)?;
            change.txn.expect_present(&*upload_row).put(&*upload_row, upload.value);
            let replaced = self.meta.get(&part_row).await?;
            if let Some(replaced) = &replaced {
                change.release(&RowReader::new(&replaced.value)?.item::<Part>()?.extents, Tier::Hot);
            }
            change.reference(&part.extents, Tier::Hot);
            change.txn.expect(&*part_row, replaced.map(|entry| entry.version));
            change.txn.put(&*part_row, RowWriter::new().with(&part).finish());
            if change.commit(&mut retries, content.new_body.as_mut()).await? {
                return Ok(part);
            }
        }
    }

    /// Up to `limit` parts with numbers above `after`.
    pub async fn list_parts(&self, upload: &Upload, after: u32, limit: usize) -> Result<Vec<Part>> {
        let mut range = KeyRange::prefix(keys::parts(upload.id));
        range.resume_after(&keys::part(upload.id, after));
        let mut parts = Vec::new();
        loop {
            let page = self.meta.scan(&range, limit - parts.len()).await?;
            for (row, entry) in &page.rows {
                range.resume_after(row);
                parts.push(RowReader::new(&entry.value)?.item()?);
            }
            if !page.more || parts.len() == limit {
                return Ok(parts);
            }
        }
    }

    /// Removes the upload and its parts in `change`, and returns the parts.
    async fn close(
        &self,
        change: &mut Change<'_>,
        key: &str,
        upload: &Versioned<Upload>,
    ) -> Result<Vec<Part>> {
        let row = keys::upload(change.bucket.id, key, upload.id);
        change.txn.expect(&*row, Some(upload.version)).delete(row);
        let parts = self.list_parts(upload, 0, MAX_PARTS as usize).await?;
        for part in &parts {
            change.release(&part.extents, Tier::Hot);
            change.txn.delete(keys::part(upload.id, part.number));
        }
        Ok(parts)
    }

    pub async fn abort_upload(&self, bucket: &Bucket, key: &str, id: UploadId) -> Result<()> {
        let mut retries = self.turns.retries(&*self.meta, id);
        loop {
            let mut change = Change::begin(self, bucket).await?;
            self.close(&mut change, key, &self.upload(bucket, key, id).await?).await?;
            if change.commit(&mut retries, None).await? {
                return Ok(());
            }
        }
    }

    /// Publishes the listed parts as one object. Sent again, it gives the same object while that is current.
    pub async fn complete_upload(
        &self,
        (bucket, key): (&Bucket, &str),
        id: UploadId,
        completion: &Completion,
    ) -> Result<Object> {
        let mut retries = self.turns.retries(&*self.meta, (bucket.id, key));
        loop {
            let mut change = Change::begin(self, bucket).await?;
            let upload = match self.upload(bucket, key, id).await {
                Err(StoreError::NoSuchUpload) => {
                    let is_result = |object: &Object| {
                        object.detail.upload == Some(id) && object.summary.etag == completion.etag()
                    };
                    return self.object(bucket, key).await?.filter(is_result).ok_or(StoreError::NoSuchUpload);
                }
                upload => upload?,
            };
            let parts = self.close(&mut change, key, &upload).await?;
            let parts = parts.into_iter().map(|part| (part.number, part)).collect();
            let mut object = match completion.assemble(&upload, &parts) {
                // A twin of this request may have finished between the two reads.
                Err(_) if self.upload(bucket, key, id).await.is_err() => continue,
                object => object?,
            };
            let write = Write {
                owner: upload.plan.owner.clone(),
                attributes: upload.plan.attributes.clone(),
                conditions: completion.conditions.clone(),
                event: EventKind::CompleteUpload,
                origin: completion.origin.clone(),
                pin: None,
            };
            change.publish(key, &mut object, &write).await?;
            if change.commit(&mut retries, None).await? {
                self.followers.tell(&bucket.name, key);
                return Ok(object);
            }
        }
    }
}
