//! Translations of one catalog: the Iceberg REST catalog, the S3 Tables API, Glue, and Nunatak's own table routes.

mod access;
mod call;
mod error;
mod glue;
mod own;
mod rest;
mod s3tables;
mod tags;

use std::sync::Arc;
use std::time::Duration;

use nunatak_auth::Directory;
use nunatak_catalog::Catalog;
use nunatak_ingest::Ingest;
use nunatak_maintenance::Maintenance;

pub use access::FolderRules;
pub use call::{Call, Request, Response, json_response};
pub use error::{Error, Kind, Result};

pub struct Settings {
    pub region: String,
    /// The S3 endpoint to hand to clients. Without one, they get the address that they called.
    pub public_url: Option<String>,
    /// Of bearer tokens and vended keys.
    pub token_lifetime: Duration,
}

pub struct TablesFront {
    pub catalog: Arc<Catalog>,
    pub maintenance: Arc<Maintenance>,
    pub ingest: Arc<Ingest>,
    pub directory: Arc<Directory>,
    pub remotes: Vec<nunatak_auth::Remote>,
    pub settings: Settings,
}
