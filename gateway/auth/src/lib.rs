//! Who is calling, and what they may do: signatures for every service, users, sessions, and the one policy
//! evaluator.

mod access;
mod directory;
mod error;
mod foresight;
mod payload;
pub mod policy;
mod principal;
mod remote;
mod session;
mod signature;
mod sigv2;
pub mod sigv4;
pub mod trail;

pub use access::{Access, AclMatch, Caller, Connection, NoKeys};
pub use directory::{Directory, KeyPair, NewUser};
pub use error::{AuthError, Result};
pub use payload::{Payload, RequestBody, WireBody};
pub use principal::{Principal, User, account_of_canonical_id, canonical_id};
pub use remote::Remote;
pub use session::{SessionKeys, SessionTerms, TableGrant};
pub use signature::{Place, Query, Signature, Signing};
