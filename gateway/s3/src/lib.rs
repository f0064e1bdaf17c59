//! The S3 and STS front ends: they parse, authorize, call the store and render.
//!
//! Operations whose subject is an XML document go through s3s (see `documents`). Those that carry content or
//! checksums read the request directly, because s3s models five of S3's ten checksum algorithms, refuses lists
//! of ETags and buffers POST uploads.

mod access;
mod acl;
mod attributes;
mod bucket_settings;
mod buckets;
mod call;
mod checksums;
mod conditions;
mod copy;
mod cors;
mod delete;
mod documents;
mod encryption;
mod error;
mod filters;
mod foresight;
mod front;
mod get;
mod lifecycle;
mod list;
mod lock;
mod lookup;
mod multipart;
mod naming;
mod notifications;
mod operations;
mod post;
mod post_policy;
mod put;
mod replication;
mod reply;
mod restore;
mod sandbox;
mod sts;
mod table_folders;
mod tags;
mod tiering;
mod webhooks;
mod write;

pub use front::{Incoming, S3Front, Settings};
pub use naming::{STS_OPERATIONS, s3_operations};
pub use s3s::Body;
pub use table_folders::{TableFolders, Touch};
pub use webhooks::Webhook;
