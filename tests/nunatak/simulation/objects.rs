//! Clients that share a few keys, and the check of those keys.

use std::cell::RefCell;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use nunatak_meta::MetaError;
use nunatak_store::config::{BucketConfig, Versioning};
use nunatak_store::limits::MIN_PART_BYTES;
use nunatak_store::{
    Algorithm, Attributes, Bucket, CompletedPart, Completion, Conditions, Content, DataKey, DeleteRequest,
    EtagMatch, KeySource, ListQuery, NewUpload, Object, Source, StorageClass, Store, StoreError, UploadId,
    Write,
};

use super::history::{History, Outcome};
use super::models::{KeyModel, KeyRequest, WriteId};
use super::violation::{Checked, Promise};
use super::world::{Power, World};

pub const BUCKETS: [(&str, Versioning); 2] =
    [("plain", Versioning::Never), ("versioned", Versioning::Enabled)];
/// Takes only conditional puts of fresh content, so that an ETag stands for one write.
const LOCK: &str = "lock";
const WRITE_HEADER: &str = "x-amz-meta-write";
const REQUESTS: usize = 20;
/// The last two are files.
const SIZES: [usize; 5] = [0, 900, 20_000, 131_073, 150_000];
const PART_BYTES: usize = MIN_PART_BYTES as usize;
const CLASSES: [StorageClass; 5] = [
    StorageClass::Standard,
    StorageClass::Standard,
    StorageClass::IntelligentTiering,
    StorageClass::StandardIa,
    StorageClass::GlacierIr,
];

struct Key {
    bucket: &'static str,
    name: &'static str,
    history: History<KeyModel>,
    /// Those whose parts are all acknowledged. They wait here, across outages, for a client to end them.
    uploads: RefCell<Vec<(WriteId, UploadId, Completion)>>,
}

pub struct Objects {
    world: Arc<World>,
    keys: Vec<Key>,
    /// By write.
    contents: RefCell<Vec<Bytes>>,
}

fn write_of(object: &Object) -> WriteId {
    object.detail.attributes.headers[WRITE_HEADER].parse().unwrap()
}

fn outcome<T>(result: Result<T, StoreError>) -> Outcome<Option<WriteId>> {
    match result {
        Ok(_) => Outcome::Done,
        Err(StoreError::PreconditionFailed | StoreError::NoSuchKey) => Outcome::Refused,
        Err(StoreError::Meta(MetaError::OutcomeUnknown(cause))) => Outcome::Unknown(cause),
        Err(error) => Outcome::NoEffect(error.to_string()),
    }
}

async fn content(store: &Store, bytes: &[u8], key: Option<DataKey>) -> Result<Content, StoreError> {
    let mut writer = store.body_writer(&[Algorithm::DEFAULT], key);
    writer.write(bytes).await?;
    writer.finish().await
}

impl Objects {
    pub fn new(world: Arc<World>) -> Self {
        let mut keys = Vec::new();
        for (bucket, versioning) in BUCKETS {
            for name in ["a", "b", LOCK] {
                let start =
                    KeyModel { is_versioned: versioning == Versioning::Enabled, versions: Vec::new() };
                let history = History::new(world.clone(), format!("{bucket}/{name}"), start);
                keys.push(Key { bucket, name, history, uploads: RefCell::default() });
            }
        }
        Self { world, keys, contents: RefCell::default() }
    }

    pub async fn prepare(store: &Store) -> Checked {
        for (name, versioning) in BUCKETS {
            store
                .create_bucket(name, "owner", BucketConfig { versioning, ..BucketConfig::default() })
                .await?;
        }
        Ok(())
    }

    /// Clients of the same `taste` send half of their requests to one key.
    pub async fn client(&self, store: &Store, taste: usize) -> Checked {
        let (dice, count) = (&self.world.dice, self.keys.len());
        for _ in 0..REQUESTS {
            let key = &self.keys[if dice.chance(0.5) { taste % count } else { dice.below(count) }];
            if key.history.is_crowded() {
                continue;
            }
            let held = store.bucket(key.bucket).await?;
            let bucket: &Bucket = &held;
            let request = match dice.below(20) {
                0..2 => self.delete(store, bucket, key).boxed_local(),
                2..4 => self.delete_version(store, bucket, key).boxed_local(),
                4..6 => self.download(store, bucket, key).boxed_local(),
                _ if key.name == LOCK => self.put_if_unchanged(store, bucket, key).boxed_local(),
                6..12 => self.put(store, bucket, key).boxed_local(),
                12..15 => self.copy(store, bucket, key).boxed_local(),
                _ if key.uploads.borrow().is_empty() => self.start_upload(store, bucket, key).boxed_local(),
                15 => self.abort_upload(store, bucket, key).boxed_local(),
                _ => self.complete_upload(store, bucket, key).boxed_local(),
            };
            request.await?;
        }
        Ok(())
    }

    /// Every version of every key is one that the answers allow, byte for byte.
    pub async fn check(&self, store: &Store) -> Checked {
        for key in &self.keys {
            let (bucket, mut found) = (store.bucket(key.bucket).await?, Vec::new());
            let listing = store.list_versions(&bucket, &ListQuery::all(key.name), None).await?;
            for listed in listing.items.iter().rev() {
                let version = store.version(&bucket, key.name, Some(listed.item.version_id())).await?;
                let object =
                    version.ok_or_else(|| Promise::Durability.broken("a listed version is missing"))?;
                if object.summary.is_delete_marker {
                    found.push(None);
                } else {
                    self.verify(store, &object).await?;
                    found.push(Some(write_of(&object)));
                }
            }
            key.history.recover(Promise::Durability, &found, &|state: &KeyModel| state.versions == found)?;
        }
        Ok(())
    }

    pub async fn complete_uploads(&self, store: &Store) -> Checked {
        for key in &self.keys {
            let bucket = store.bucket(key.bucket).await?;
            let waiting = key.uploads.borrow().len();
            for _ in 0..waiting {
                self.complete_upload(store, &bucket, key).await?;
            }
        }
        Ok(())
    }

    async fn verify(&self, store: &Store, object: &Object) -> Checked {
        let write = write_of(object);
        let expected = self.contents.borrow()[write].clone();
        match store.read_bytes(object, 0..object.summary.size).await {
            Ok(bytes) if bytes == expected => Ok(()),
            Ok(_) => Err(Promise::Durability.broken(format!("write {write} has other bytes"))),
            Err(StoreError::PlaceDown(_)) if self.world.power() != Power::Steady => Ok(()),
            Err(error) => Err(Promise::Durability.broken(format!("write {write} cannot be read: {error}"))),
        }
    }

    fn new_write(&self, bytes: Bytes) -> (WriteId, Attributes) {
        let mut contents = self.contents.borrow_mut();
        let write = contents.len();
        contents.push(bytes);
        let headers = [(WRITE_HEADER.to_owned(), write.to_string())].into();
        (write, Attributes { headers, class: Some(self.world.dice.pick(&CLASSES)), ..Attributes::default() })
    }

    /// At least `least` bytes, in which each word tells the next write and its own place.
    fn fresh_bytes(&self, least: usize) -> Bytes {
        let size = least + self.world.dice.pick(&SIZES);
        let mark = (self.contents.borrow().len() as u64) << 32;
        let mut bytes = Vec::with_capacity(size + 8);
        for word in 0..size.div_ceil(8) as u64 {
            bytes.extend_from_slice(&(mark | word).to_le_bytes());
        }
        bytes.truncate(size);
        bytes.into()
    }

    async fn maybe_key(&self, store: &Store) -> Checked<Option<DataKey>> {
        let source = self.world.dice.chance(0.2).then_some(KeySource::Managed);
        Ok(store.new_data_key(source.as_ref(), None).await?)
    }

    async fn look_up(&self, store: &Store, bucket: &Bucket, key: &Key) -> Checked<Option<Object>> {
        let ticket = key.history.begin("read", KeyRequest::Read);
        let found = store.object(bucket, key.name).await?;
        key.history.end(ticket, Outcome::Saw(found.as_ref().map(write_of)))?;
        Ok(found)
    }

    async fn download(&self, store: &Store, bucket: &Bucket, key: &Key) -> Checked {
        match self.look_up(store, bucket, key).await? {
            Some(object) => self.verify(store, &object).await,
            None => Ok(()),
        }
    }

    async fn put(&self, store: &Store, bucket: &Bucket, key: &Key) -> Checked {
        let bytes = self.fresh_bytes(0);
        let (id, attributes) = self.new_write(bytes.clone());
        let Ok(body) = content(store, &bytes, self.maybe_key(store).await?).await else { return Ok(()) };
        let write = Write { attributes, ..Write::by_owner_of(bucket) };
        let ticket = key.history.begin("put", KeyRequest::Put(id));
        key.history.end(ticket, outcome(store.put(bucket, key.name, body, &write).await))
    }

    async fn put_if_unchanged(&self, store: &Store, bucket: &Bucket, key: &Key) -> Checked {
        let seen = self.look_up(store, bucket, key).await?;
        let conditions = Conditions {
            if_match: seen.as_ref().map(|seen| EtagMatch::OneOf(vec![seen.summary.etag.clone()])),
            if_none_match: seen.is_none().then_some(EtagMatch::Any),
        };
        let bytes = self.fresh_bytes(8);
        let (id, attributes) = self.new_write(bytes.clone());
        let Ok(body) = content(store, &bytes, None).await else { return Ok(()) };
        let write = Write { attributes, conditions, ..Write::by_owner_of(bucket) };
        let request = KeyRequest::PutIf { current: seen.as_ref().map(write_of), write: id };
        let ticket = key.history.begin("conditional put", request);
        key.history.end(ticket, outcome(store.put(bucket, key.name, body, &write).await))
    }

    async fn copy(&self, store: &Store, bucket: &Bucket, key: &Key) -> Checked {
        let from = &self.keys[self.world.dice.below(self.keys.len())];
        let from_bucket = store.bucket(from.bucket).await?;
        let Some(object) = self.look_up(store, &from_bucket, from).await? else { return Ok(()) };
        let bytes = self.contents.borrow()[write_of(&object)].clone();
        let (id, attributes) = self.new_write(bytes);
        let write = Write { attributes, ..Write::by_owner_of(bucket) };
        let source =
            Source { object: &object, key: store.data_key(object.detail.encryption.as_ref(), None).await? };
        let data_key = self.maybe_key(store).await?;
        let ticket = key.history.begin("copy", KeyRequest::Put(id));
        key.history.end(ticket, outcome(store.copy(source, (bucket, key.name), None, data_key, &write).await))
    }

    async fn delete(&self, store: &Store, bucket: &Bucket, key: &Key) -> Checked {
        let ticket = key.history.begin("delete", KeyRequest::Delete);
        let deleted = store.delete(bucket, key.name, &DeleteRequest::default()).await;
        key.history.end(ticket, outcome(deleted))
    }

    async fn delete_version(&self, store: &Store, bucket: &Bucket, key: &Key) -> Checked {
        let mut versions = store.list_versions(bucket, &ListQuery::all(key.name), None).await?.items;
        versions.retain(|listed| !listed.item.is_delete_marker);
        if bucket.config.versioning == Versioning::Never || versions.is_empty() {
            return Ok(());
        }
        let version = Some(versions[self.world.dice.below(versions.len())].item.version_id());
        let Some(object) = store.version(bucket, key.name, version).await? else { return Ok(()) };
        let request = DeleteRequest { version, ..DeleteRequest::default() };
        let ticket = key.history.begin("delete of a version", KeyRequest::DeleteVersion(write_of(&object)));
        key.history.end(ticket, outcome(store.delete(bucket, key.name, &request).await))
    }

    /// The first part is sent twice. Two parts take 5 MiB, so they are rare.
    async fn start_upload(&self, store: &Store, bucket: &Bucket, key: &Key) -> Checked {
        let bytes = self.fresh_bytes(if self.world.dice.chance(0.03) { PART_BYTES + 1 } else { 1 });
        let (write, attributes) = self.new_write(bytes.clone());
        let plan = NewUpload { attributes, ..NewUpload::default() };
        let Ok(upload) = store.create_upload(bucket, key.name, plan).await else { return Ok(()) };
        let mut pieces: Vec<(u32, &[u8])> = vec![(1, b"replaced".as_slice())];
        pieces.extend((1_u32..).zip(bytes.chunks(PART_BYTES)));
        let mut completion = Completion::default();
        for (number, piece) in pieces {
            let Ok(body) = content(store, piece, None).await else { return Ok(()) };
            let Ok(part) = store.put_part((bucket, key.name), upload.id, number, body).await else {
                return Ok(());
            };
            self.world.count("acknowledged part");
            completion.parts.retain(|earlier| earlier.number != number);
            completion.parts.push(CompletedPart { number, etag: part.etag, checksums: Vec::new() });
        }
        key.uploads.borrow_mut().push((write, upload.id, completion));
        Ok(())
    }

    async fn abort_upload(&self, store: &Store, bucket: &Bucket, key: &Key) -> Checked {
        let waiting = key.uploads.borrow_mut().pop();
        if let Some((_, id, _)) = waiting
            && store.abort_upload(bucket, key.name, id).await.is_ok()
        {
            self.world.count("acknowledged abort");
        }
        Ok(())
    }

    async fn complete_upload(&self, store: &Store, bucket: &Bucket, key: &Key) -> Checked {
        let waiting = key.uploads.borrow_mut().pop();
        let Some((write, id, completion)) = waiting else { return Ok(()) };
        let ticket = key.history.begin("completion", KeyRequest::Put(write));
        match store.complete_upload((bucket, key.name), id, &completion).await {
            Err(error @ (StoreError::NoSuchUpload | StoreError::InvalidPart(_))) => {
                Err(Promise::Durability.broken(format!("the upload of write {write}: {error}")))
            }
            completed => key.history.end(ticket, outcome(completed)),
        }
    }
}
