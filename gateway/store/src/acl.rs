//! Access control lists, as stored. The front end decides what they allow.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode, Serialize, Deserialize)]
pub struct Grant {
    #[n(0)]
    pub grantee: Grantee,
    #[n(1)]
    pub permission: Permission,
}

#[derive(Debug, Clone, PartialEq, Eq, Encode, Decode, Serialize, Deserialize)]
pub enum Grantee {
    #[n(0)]
    Account(#[n(0)] String),
    #[n(1)]
    Everyone,
    #[n(2)]
    Authenticated,
    #[n(3)]
    LogDelivery,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Encode, Decode, Serialize, Deserialize)]
#[cbor(index_only)]
pub enum Permission {
    #[n(0)]
    FullControl,
    #[n(1)]
    Read,
    #[n(2)]
    Write,
    #[n(3)]
    ReadAcl,
    #[n(4)]
    WriteAcl,
}

impl Grant {
    pub fn is_public(&self) -> bool {
        matches!(self.grantee, Grantee::Everyone | Grantee::Authenticated)
    }
}
