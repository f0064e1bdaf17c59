//! One version of an object, as stored. Listing decodes only the summary, which comes first in the row.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use minicbor::{Decode, Decoder, Encode};
use nunatak_meta::{Millis, record};
use serde::{Deserialize, Serialize};

use crate::body::Extent;
use crate::replication::Progress;
use crate::{
    Checksum, Encryption, Grant, MountedObject, Result, Storage, StorageClass, StoreError, UploadId,
};

#[derive(Debug, Clone, Default)]
pub struct Object {
    pub summary: Summary,
    pub detail: Detail,
}

#[derive(Debug, Clone, Default, Encode, Decode)]
pub struct Summary {
    /// Orders the versions of one key.
    #[n(0)]
    pub(crate) sequence: u64,
    /// Makes the version id unique for ever. The null version has none.
    #[n(1)]
    pub(crate) nonce: Option<u64>,
    #[n(2)]
    pub is_delete_marker: bool,
    #[n(3)]
    pub size: u64,
    /// Without quotes.
    #[n(4)]
    pub etag: String,
    #[n(5)]
    pub modified: Millis,
    /// The owning account.
    #[n(6)]
    pub owner: String,
    #[n(7)]
    pub checksum: Option<Checksum>,
    /// `None` is the default, which most rows have.
    #[n(8)]
    pub(crate) storage: Option<Storage>,
}

#[derive(Debug, Clone, Default, Encode, Decode)]
pub struct Detail {
    #[n(0)]
    pub(crate) extents: Vec<Extent>,
    #[n(1)]
    pub attributes: Attributes,
    /// Empty unless a multipart upload made the object.
    #[n(2)]
    pub parts: Vec<PartInfo>,
    #[n(3)]
    pub encryption: Option<Encryption>,
    /// Lets a resent completion succeed.
    #[n(4)]
    pub(crate) upload: Option<UploadId>,
    #[n(5)]
    pub(crate) replication: Option<Box<Progress>>,
    /// Stands in for the extents of an object in a mount.
    #[cbor(skip)]
    pub(crate) mounted: Option<Arc<MountedObject>>,
}

/// What a writer says about an object, beside its content.
#[derive(Debug, Clone, Default, PartialEq, Encode, Decode)]
pub struct Attributes {
    /// Content type, user metadata and the like, by lower-case header name.
    #[n(0)]
    pub headers: BTreeMap<String, String>,
    #[n(1)]
    pub tags: BTreeMap<String, String>,
    /// `None` is private.
    #[n(2)]
    pub acl: Option<Vec<Grant>>,
    #[n(3)]
    pub retention: Option<Retention>,
    #[n(4)]
    pub legal_hold: Option<bool>,
    /// The class to start in, if not the default. A stored object has its class in its summary.
    #[n(5)]
    pub class: Option<StorageClass>,
}

#[derive(Debug, Clone, Encode, Decode)]
pub struct PartInfo {
    #[n(0)]
    pub number: u32,
    #[n(1)]
    pub size: u64,
    #[n(2)]
    pub checksum: Option<Checksum>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct Retention {
    #[n(0)]
    pub mode: RetentionMode,
    #[n(1)]
    pub until: Millis,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode, Serialize, Deserialize)]
#[cbor(index_only)]
pub enum RetentionMode {
    #[n(0)]
    Governance,
    #[n(1)]
    Compliance,
}

impl Retention {
    /// Refuses while the retention runs, unless it is the kind that may be bypassed and is.
    pub(crate) fn release(self, now: Millis, bypass_governance: bool) -> Result<()> {
        match self.mode {
            _ if self.until <= now => Ok(()),
            RetentionMode::Governance if bypass_governance => Ok(()),
            RetentionMode::Governance => Err(StoreError::Locked("it is retained in governance mode")),
            RetentionMode::Compliance => Err(StoreError::Locked("it is retained in compliance mode")),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum VersionId {
    /// The one version of a key that is written while versioning is off.
    Null,
    Unique {
        sequence: u64,
        nonce: u64,
    },
}

impl VersionId {
    pub fn parse(text: &str) -> Option<Self> {
        if text == "null" {
            return Some(Self::Null);
        }
        let mut bytes = [0; 16];
        hex::decode_to_slice(text, &mut bytes).ok()?;
        let number = u128::from_be_bytes(bytes);
        Some(Self::Unique { sequence: (number >> 64) as u64, nonce: number as u64 })
    }
}

impl fmt::Display for VersionId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.write_str("null"),
            Self::Unique { sequence, nonce } => write!(out, "{sequence:016x}{nonce:016x}"),
        }
    }
}

impl Summary {
    pub fn version_id(&self) -> VersionId {
        self.nonce.map_or(VersionId::Null, |nonce| VersionId::Unique { sequence: self.sequence, nonce })
    }
}

/// Builds a stored value from CBOR items.
pub(crate) struct RowWriter(Vec<u8>);

impl RowWriter {
    pub fn new() -> Self {
        let mut value = Vec::with_capacity(256);
        value.push(record::FORMAT);
        Self(value)
    }

    pub fn with(mut self, item: &impl Encode<()>) -> Self {
        minicbor::encode(item, &mut self.0).expect("a vector has room");
        self
    }

    pub fn finish(self) -> Vec<u8> {
        self.0
    }
}

pub(crate) struct RowReader<'a>(Decoder<'a>);

impl<'a> RowReader<'a> {
    pub fn new(value: &'a [u8]) -> Result<Self> {
        Ok(Self(Decoder::new(record::content(value)?)))
    }

    pub fn item<T: Decode<'a, ()>>(&mut self) -> Result<T> {
        self.0.decode().map_err(|error| StoreError::Damaged(format!("an index row: {error}")))
    }

    pub fn object(&mut self) -> Result<Object> {
        Ok(Object { summary: self.item()?, detail: self.item()? })
    }
}

impl Object {
    pub(crate) fn row(&self) -> RowWriter {
        RowWriter::new().with(&self.summary).with(&self.detail)
    }
}
