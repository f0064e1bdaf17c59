//! The store on one of several nodes.

use nunatak_meta::{Duties, Foresight, PAYLOAD_PREFIX, record};
use serde::Deserialize;

use crate::{Store, keys};

/// What a request is likely to do with the object at its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ObjectUse {
    Describe,
    Read,
    Replace,
}

#[derive(Deserialize)]
struct BucketId {
    id: u64,
}

impl Store {
    pub fn duties(&self) -> Duties {
        self.meta.duties()
    }

    /// The bucket's row, the key's head row, and what the request needs of the object's first body.
    pub fn foresee(&self, foresight: &mut Foresight<'_>, bucket: &str, key: &str, object_use: ObjectUse) {
        let known = foresight.recall(keys::bucket(bucket)).filter(|_| !key.is_empty());
        let Some(BucketId { id }) = known.and_then(|row| record::decode::<BucketId>(&row).ok()) else {
            return;
        };
        foresight.want(keys::head(id, key));
        foresight.follow = match object_use {
            ObjectUse::Describe => None,
            ObjectUse::Read => Some(PAYLOAD_PREFIX),
            ObjectUse::Replace => Some(keys::REFERENCES),
        };
    }
}
