//! The rows that checking a signature will read.

use nunatak_meta::{Foresight, record};

use crate::directory::{ACCESS_KEYS, ROOT, USERS, row};
use crate::{Directory, Signature};

impl Directory {
    pub fn foresee(&self, foresight: &mut Foresight<'_>, signature: &Signature) {
        let (access_key, token) = match signature {
            Signature::V4(signed) => (&signed.credential.access_key, signed.token.as_deref()),
            Signature::V2(signed) => (&signed.access_key, None),
        };
        let session = token.and_then(|token| self.sessions.get(token.split_once('.')?.0));
        let access_key = session.as_ref().map_or(access_key, |session| &session.origin_key);
        if *access_key != self.root_keys.access_key {
            let known = foresight.recall(row(ACCESS_KEYS, access_key));
            if let Some(name) = known.and_then(|value| record::decode::<String>(&value).ok()) {
                foresight.want(row(USERS, &name));
            }
        }
        if let Some(session) = session.as_ref().filter(|session| session.user != ROOT) {
            foresight.want(row(USERS, &session.user));
        }
    }
}
