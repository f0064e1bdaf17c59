//! Stored values: one byte of format version, then the content. Rarely written records are JSON.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Meta, MetaError, Result, Version};

pub const FORMAT: u8 = 1;

/// A record with the version that it was read at, for a later conditional commit.
#[derive(Debug, Clone)]
pub struct Versioned<T> {
    pub record: T,
    pub version: Version,
}

impl<T> std::ops::Deref for Versioned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.record
    }
}

/// The content of a stored value, after its format version.
pub fn content(value: &[u8]) -> Result<&[u8]> {
    match value {
        [FORMAT, content @ ..] => Ok(content),
        [other, ..] => Err(MetaError::Damaged(format!("a record has the unknown format {other}"))),
        [] => Err(MetaError::Damaged("a record is empty".into())),
    }
}

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    let mut value = vec![FORMAT];
    serde_json::to_writer(&mut value, record).expect("records have string keys and a vector has room");
    value
}

pub fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T> {
    serde_json::from_slice(content(value)?).map_err(|error| MetaError::Damaged(error.to_string()))
}

pub async fn load<T: DeserializeOwned>(meta: &dyn Meta, key: &[u8]) -> Result<Option<Versioned<T>>> {
    let Some(entry) = meta.get(key).await? else { return Ok(None) };
    Ok(Some(Versioned { record: decode(&entry.value)?, version: entry.version }))
}

/// Saves parsing, never a read: every load asks the store for the current version.
pub struct ParsedCache<T>(quick_cache::sync::Cache<Vec<u8>, Arc<Versioned<T>>>);

impl<T: DeserializeOwned> ParsedCache<T> {
    pub fn new(capacity: usize) -> Self {
        Self(quick_cache::sync::Cache::new(capacity))
    }

    pub async fn load(&self, meta: &dyn Meta, key: &[u8]) -> Result<Option<Arc<Versioned<T>>>> {
        let Some(entry) = meta.get(key).await? else { return Ok(None) };
        if let Some(parsed) = self.0.get(key).filter(|parsed| parsed.version == entry.version) {
            return Ok(Some(parsed));
        }
        let parsed = Arc::new(Versioned { record: decode::<T>(&entry.value)?, version: entry.version });
        self.0.insert(key.to_vec(), parsed.clone());
        Ok(Some(parsed))
    }
}
