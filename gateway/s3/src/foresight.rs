//! The rows that a request will read, as far as its head tells.

use http::Method;
use nunatak_meta::Foresight;
use nunatak_store::ObjectUse;

use crate::front::address;
use crate::{Incoming, S3Front};

impl S3Front {
    pub fn foresee(&self, foresight: &mut Foresight<'_>, request: &Incoming) {
        let Incoming { parts, signature, .. } = request;
        if let Ok(Some(signature)) = signature {
            self.shared.directory.foresee(foresight, signature);
        }
        let Ok((bucket, key)) = address(parts.uri.path(), self.host_bucket(parts).as_deref()) else { return };
        let object_use = match parts.method {
            Method::GET => ObjectUse::Read,
            Method::PUT | Method::DELETE => ObjectUse::Replace,
            _ => ObjectUse::Describe,
        };
        self.shared.store.foresee(foresight, &bucket, &key, object_use);
    }
}
