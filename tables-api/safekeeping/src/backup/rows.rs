//! Rows as they travel and as a backup keeps them: for each a version, then a key and a value after their lengths,
//! and at the end a checksum of it all.

use bytes::{Buf, BufMut, Bytes};
use nunatak_meta::Entry;
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

pub type Row = (Bytes, Entry);

const USUAL_CHUNK_BYTES: u64 = 2 << 20;
const LARGEST_CHUNK_BYTES: u64 = 8 << 20;

/// A row whose version means nothing.
pub fn plain(key: Vec<u8>, value: Bytes) -> Row {
    (key.into(), Entry { value, version: 0 })
}

pub fn encode(rows: &[Row]) -> Bytes {
    let size: usize = rows.iter().map(|(key, entry)| 16 + key.len() + entry.value.len()).sum();
    let mut bytes = Vec::with_capacity(size + 8);
    for (key, entry) in rows {
        bytes.put_u64(entry.version);
        for field in [key, &entry.value] {
            bytes.put_u32(field.len() as u32);
            bytes.extend_from_slice(field);
        }
    }
    let checksum = xxh3_64(&bytes);
    bytes.put_u64(checksum);
    bytes.into()
}

fn field(bytes: &mut Bytes) -> Option<Bytes> {
    let length = bytes.try_get_u32().ok()? as usize;
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

/// Gives `None` for damage.
pub fn decode(mut bytes: Bytes) -> Option<Vec<Row>> {
    let checksum = bytes.split_off(bytes.len().checked_sub(8)?).get_u64();
    if checksum != xxh3_64(&bytes) {
        return None;
    }
    let mut rows = Vec::new();
    while !bytes.is_empty() {
        let version = bytes.try_get_u64().ok()?;
        let (key, value) = (field(&mut bytes)?, field(&mut bytes)?);
        rows.push((key, Entry { value, version }));
    }
    Some(rows)
}

/// Users choose what rows hold, so the hash has to resist them.
pub fn name(content: &[u8]) -> String {
    hex::encode(&Sha256::digest(content)[..20])
}

/// Groups items into chunks whose ends depend on the keys there, so that a change leaves the other chunks as they
/// were in the last backup.
pub struct Chunker<T> {
    items: Vec<T>,
    bytes: u64,
}

impl<T> Chunker<T> {
    pub fn new() -> Self {
        Self { items: Vec::new(), bytes: 0 }
    }

    /// Gives the chunk if the item ends it.
    pub fn push(&mut self, key: &[u8], bytes: u64, item: T) -> Option<Vec<T>> {
        self.items.push(item);
        self.bytes += bytes;
        let is_end = xxh3_64(key) % USUAL_CHUNK_BYTES < bytes || self.bytes >= LARGEST_CHUNK_BYTES;
        if is_end { self.finish() } else { None }
    }

    pub fn finish(&mut self) -> Option<Vec<T>> {
        self.bytes = 0;
        Some(std::mem::take(&mut self.items)).filter(|items| !items.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_come_back_and_any_flip_or_cut_is_noticed() {
        let rows = vec![
            plain(b"key".to_vec(), Bytes::new()),
            (Bytes::new(), Entry { value: Bytes::from_static(b"value"), version: u64::MAX }),
        ];
        let encoded = encode(&rows);
        assert_eq!(decode(encoded.clone()), Some(rows));
        for at in 0..encoded.len() {
            let mut flipped = encoded.to_vec();
            flipped[at] ^= 1;
            assert_eq!(decode(flipped.into()), None);
            assert_eq!(decode(encoded.slice(..at)), None);
        }
    }

    #[test]
    fn a_removed_item_changes_few_chunks() {
        let chunks = |left_out: u32| -> Vec<Vec<u32>> {
            let mut chunker = Chunker::new();
            let items = (0..10_000_u32).filter(|item| *item != left_out);
            items.filter_map(|item| chunker.push(&item.to_be_bytes(), 20_000, item)).collect()
        };
        let (before, after) = (chunks(u32::MAX), chunks(10));
        let changed = after.iter().filter(|chunk| !before.contains(chunk)).count();
        assert!(before.len() > 50 && (1..=3).contains(&changed), "{changed} of {}", before.len());
    }
}
