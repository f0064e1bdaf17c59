//! A walk of everything that names bodies: each version of each object, then each unfinished upload.

use bytes::Bytes;
use nunatak_meta::{Entry, KeyRange, Meta, Millis, Version};

use crate::body::Extent;
use crate::object::RowReader;
use crate::stack::KeyState;
use crate::{BucketRecord, Part, Pin, Result, Store, StoredBody, Tier, Upload, UploadId, VersionId, keys};

const OBJECTS_A_PAGE: usize = 1000;
/// Each may have 10,000 parts.
const UPLOADS_A_PAGE: usize = 16;

/// A version or an upload.
#[derive(Default)]
pub struct Holder {
    /// Where a walk goes on from.
    pub row: Bytes,
    row_version: Version,
    pub bucket_id: u64,
    pub key: String,
    pub version_id: Option<VersionId>,
    pub upload_id: Option<UploadId>,
    /// Whether it is the newest version of its key.
    pub is_latest: bool,
    pub modified: Millis,
    pub pins: Vec<Pin>,
    /// One for each extent.
    pub bodies: Vec<StoredBody>,
    /// Where it wants them.
    pub(crate) tier: Tier,
    /// Why its record cannot be read, in which case the other fields may be empty.
    pub damage: Option<String>,
}

impl Holder {
    fn add(&mut self, extents: &[Extent], is_encrypted: bool) {
        self.bodies.extend(extents.iter().map(|extent| StoredBody { body: extent.body, is_encrypted }));
    }

    /// Returns whether the row's key ends with the object's.
    fn read_name(&mut self) -> Result<bool> {
        let (bucket, rest) = self.row[1..].split_first_chunk::<8>().unwrap_or((&[0; 8], &[][..]));
        let (key, suffix) = keys::split(rest)?;
        let is_head = suffix.is_empty();
        (self.bucket_id, self.key) = (u64::from_be_bytes(*bucket), key);
        Ok(is_head)
    }

    fn read_object(&mut self, value: &[u8]) -> Result<()> {
        self.is_latest = self.read_name()?;
        let mut reader = RowReader::new(value)?;
        let object = reader.object()?;
        self.version_id = Some(object.summary.version_id());
        self.modified = object.summary.modified;
        self.tier = object.summary.storage().home();
        self.add(&object.detail.extents, object.detail.encryption.is_some());
        if self.is_latest {
            self.pins = reader.item::<KeyState>()?.pins;
        }
        Ok(())
    }

    fn read_upload(&mut self, value: &[u8], parts: &[(Bytes, Entry)]) -> Result<()> {
        self.read_name()?;
        let upload: Upload = RowReader::new(value)?.item()?;
        self.upload_id = Some(upload.id);
        for (_, entry) in parts {
            let part: Part = RowReader::new(&entry.value)?.item()?;
            self.add(&part.extents, upload.plan.encryption.is_some());
        }
        Ok(())
    }

    /// The next ones in `index` after the row `after`, which is empty at first. There are none at the end.
    pub async fn page(index: &dyn Meta, after: &[u8]) -> Result<Vec<Self>> {
        let mut holders = Vec::new();
        for (space, limit) in [(keys::OBJECTS, OBJECTS_A_PAGE), (keys::UPLOADS, UPLOADS_A_PAGE)] {
            let mut range = KeyRange::prefix([space]);
            range.resume_after(after);
            if !holders.is_empty() || range.is_empty() {
                continue;
            }
            for (row, entry) in index.scan(&range, limit).await?.rows {
                let upload = UploadId(row.last_chunk().copied().unwrap_or_default());
                let mut holder = Self { row, row_version: entry.version, ..Self::default() };
                let read = if space == keys::OBJECTS {
                    holder.read_object(&entry.value)
                } else {
                    let parts = index.scan_all(&KeyRange::prefix(keys::parts(upload))).await?;
                    holder.read_upload(&entry.value, &parts)
                };
                holder.damage = read.err().map(|error| error.to_string());
                holders.push(holder);
            }
        }
        Ok(holders)
    }
}

impl Store {
    /// Whether its row has been rewritten or deleted since it was read.
    pub async fn has_changed(&self, holder: &Holder) -> Result<bool> {
        Ok(self.meta.get(&holder.row).await?.map(|entry| entry.version) != Some(holder.row_version))
    }

    /// Of every account, mounts included.
    pub async fn bucket_records(&self) -> Result<Vec<BucketRecord>> {
        self.all_buckets().await
    }
}
