use std::io;

use nunatak_meta::MetaError;

use crate::VersionId;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the bucket does not exist")]
    NoSuchBucket,
    #[error("a bucket of this name exists")]
    BucketExists,
    #[error("the bucket is not empty")]
    BucketNotEmpty,
    #[error("a bucket name has 3 to 63 lower-case letters, digits, dots and hyphens, and is not an address")]
    InvalidBucketName,
    #[error("the key does not exist")]
    NoSuchKey,
    #[error("the key is longer than 1024 bytes")]
    KeyTooLong,
    #[error("the version does not exist")]
    NoSuchVersion,
    #[error("the version is a delete marker")]
    DeleteMarker(VersionId),
    #[error("the upload does not exist; it may have been completed or aborted")]
    NoSuchUpload,
    #[error("part {0} was not uploaded, or its ETag or checksum differs")]
    InvalidPart(u32),
    #[error("the parts are not listed in ascending order")]
    InvalidPartOrder,
    #[error("part {0} is smaller than 5 MiB and is not the last")]
    PartTooSmall(u32),
    #[error("the upload is larger than the limit of {0} bytes")]
    TooLarge(u64),
    #[error("the {0} does not match the content")]
    BadDigest(&'static str),
    #[error("{0}")]
    InvalidRequest(String),
    #[error("at least one of the preconditions does not hold")]
    PreconditionFailed,
    #[error("the object is protected by object lock: {0}")]
    Locked(&'static str),
    #[error("the table {0} can still reach this file")]
    LiveFile(String),
    #[error("the object is encrypted with a customer's key, and the request has none")]
    CustomerKeyMissing,
    #[error("the customer's key is not the one that encrypted the object")]
    CustomerKeyWrong,
    #[error("the keyring has no key {0}")]
    NoSuchKmsKey(String),
    #[error("the keyring already has a key {0}")]
    KmsKeyExists(String),
    /// The source of a copy, or a mounted object, was deleted or replaced while it was being read.
    #[error("the source changed while it was being read")]
    SourceGone,
    #[error("the object is archived, and must be restored first")]
    Archived,
    #[error("the object is not archived")]
    NotArchived,
    #[error("the object is already being restored")]
    RestoreInProgress,
    #[error("a restore needs Days, except that one from Intelligent-Tiering takes none")]
    RestoreDays,
    #[error("the bucket is a read-only mount")]
    ReadOnly,
    /// A tier or a mount's source does not answer. The request can be sent again.
    #[error("{0} is unavailable")]
    PlaceDown(String),
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error("storage failed: {0}")]
    Disk(#[source] io::Error),
    #[error(transparent)]
    Meta(#[from] MetaError),
}

impl StoreError {
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Disk(error) if matches!(error.kind(), StorageFull | QuotaExceeded))
    }
}

/// A disk that is not local wraps [`StoreError::PlaceDown`] in its errors.
impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(Self::Disk)
    }
}

impl From<tokio::task::JoinError> for StoreError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Disk(io::Error::other(error))
    }
}
