//! The files that a source sends to its replica. None is visible before it is whole, and no reader needs one before
//! a landing names it.

use bytes::Bytes;
use futures::future::try_join_all;
use nunatak_store::{
    Algorithm, BodyWriter, Conditions, EtagMatch, Hasher, KeySource, Object, StoreError, Write,
};
use serde::{Deserialize, Serialize};

use super::MAX_WHOLE_BYTES;
use crate::{Catalog, CatalogError, Location, Result, Table};

/// It follows a file's bytes, which are streamed and so not signed.
pub const FILE_CHECKSUM: Algorithm = Algorithm::Crc64Nvme;
pub const FILE_CHECKSUM_BYTES: usize = 8;
/// Paths in one question.
pub const MAX_LOOKUPS: usize = 1000;
const CONCURRENT_LOOKUPS: usize = 32;
const MAX_FILE_BYTES: u64 = 5 << 40;
const ORIGINAL_HEADER: &str = "x-amz-meta-original";

pub struct NewFile {
    pub path: String,
    pub size: u64,
    /// The mark of the source's ETag, for a file that is copied as it is. A source may reuse a path.
    pub original: Option<u64>,
    /// Whether it has to be encrypted even if the replica is not.
    pub is_encrypted: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct HeldFile {
    pub size: i64,
    pub original: Option<u64>,
}

impl HeldFile {
    fn of(object: &Object) -> Self {
        let original = object.detail.attributes.headers.get(ORIGINAL_HEADER);
        Self { size: object.summary.size as i64, original: original.and_then(|mark| mark.parse().ok()) }
    }
}

/// A file on its way in.
pub struct Arrival {
    file: NewFile,
    location: Location,
    writer: BodyWriter,
    hasher: Hasher,
    bytes_left: u64,
    checksum: Vec<u8>,
}

impl Arrival {
    pub async fn write(&mut self, piece: &[u8]) -> Result<()> {
        let (content, checksum) = piece.split_at(self.bytes_left.min(piece.len() as u64) as usize);
        if self.checksum.len() + checksum.len() > FILE_CHECKSUM_BYTES {
            return Err(CatalogError::Invalid(format!("{} is longer than stated", self.file.path)));
        }
        self.checksum.extend_from_slice(checksum);
        self.bytes_left -= content.len() as u64;
        self.hasher.update(content);
        Ok(self.writer.write(content).await?)
    }
}

fn place_in(table: &Table, path: &str) -> Result<Location> {
    let file = Location::parse(path)?;
    if Location::parse(&table.location)?.contains(&file) && file.key.as_str() == &*file.tidy_key() {
        return Ok(file);
    }
    Err(CatalogError::Invalid(format!("{path} is not a file in the replica's location {}", table.location)))
}

impl Catalog {
    async fn held_file(&self, table: &Table, path: &str) -> Result<Option<HeldFile>> {
        place_in(table, path)?;
        Ok(self.files.find_all(path).await?.first().map(|file| HeldFile::of(&file.object)))
    }

    pub async fn held_files(&self, table: &Table, paths: &[String]) -> Result<Vec<Option<HeldFile>>> {
        if paths.len() > MAX_LOOKUPS {
            return Err(CatalogError::Invalid(format!("a question names at most {MAX_LOOKUPS} files")));
        }
        let mut held = Vec::new();
        for paths in paths.chunks(CONCURRENT_LOOKUPS) {
            let lookups: Vec<_> = paths.iter().map(|path| self.held_file(table, path)).collect();
            held.extend(try_join_all(lookups).await?);
        }
        Ok(held)
    }

    pub async fn read_held_file(&self, table: &Table, path: &str) -> Result<Bytes> {
        place_in(table, path)?;
        let object = self.files.find(path).await?.object;
        if object.summary.size > MAX_WHOLE_BYTES as u64 {
            return Err(CatalogError::Invalid(format!("{path} is larger than 256 MiB")));
        }
        Ok(self.store.read_bytes(&object, 0..object.summary.size).await?)
    }

    pub async fn begin_arrival(&self, table: &Table, file: NewFile) -> Result<Arrival> {
        let location = place_in(table, &file.path)?;
        if file.size > MAX_FILE_BYTES {
            return Err(CatalogError::Invalid(format!("{} is larger than 5 TiB", file.path)));
        }
        let of_bucket = self.bucket_of(&location).await?.config.encryption.clone();
        let encryption =
            table.encryption.clone().or(of_bucket).or(file.is_encrypted.then_some(KeySource::Managed));
        let writer = self.files.writer(&location, encryption.as_ref()).await?;
        let (hasher, bytes_left) = (Hasher::new(FILE_CHECKSUM), file.size);
        Ok(Arrival { file, location, writer, hasher, bytes_left, checksum: Vec::new() })
    }

    /// Returns the file that is here. A rewritten one never replaces another, whose size a manifest may state.
    pub async fn finish_arrival(&self, table: &Table, arrival: Arrival) -> Result<HeldFile> {
        let Arrival { file, location, writer, hasher, checksum, .. } = arrival;
        if hasher.finish().digest != checksum {
            return Err(CatalogError::Invalid(format!("{} was cut short or damaged on its way", file.path)));
        }
        let bucket = self.bucket_of(&location).await?;
        let mut write = Write::by_owner_of(&bucket);
        match self.held_file(table, &file.path).await? {
            Some(held) if file.original.is_none() || held.original == file.original => return Ok(held),
            Some(_) => {}
            None => write.conditions = Conditions { if_match: None, if_none_match: Some(EtagMatch::Any) },
        }
        if let Some(mark) = file.original {
            write.attributes.headers.insert(ORIGINAL_HEADER.into(), mark.to_string());
        }
        let content = writer.finish().await?;
        let cause = match self.store.put(&bucket, &location.key, content, &write).await {
            Err(StoreError::PreconditionFailed) => "was written by another pass",
            Err(StoreError::LiveFile(_)) => {
                "has other content at the source now, while the replica needs the old; delete the replica"
            }
            object => return Ok(HeldFile::of(&object?)),
        };
        Err(CatalogError::Conflict(format!("{} {cause}", file.path)))
    }
}
