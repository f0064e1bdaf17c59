//! The catalog that is pulled from: which tables it has, and their metadata and files.

mod aws;
mod calls;
mod connector;
mod files;
mod rest;
mod storage;

use std::time::Duration;

use nunatak_catalog::TableName;
use nunatak_catalog::metadata::TableMetadata;
use nunatak_meta::Env;
use tokio::sync::Mutex;

pub use files::{Download, SourceFiles};

use crate::error::{PullError, Result, failed, root_cause};
use crate::report::Status;
use crate::request::{Protocol, Request, base_url, fits};
use storage::Config;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For a whole answer of the catalog, and for silence within a file.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// Of a reply, or of a file that is held in memory.
const MAX_WHOLE_BYTES: u64 = 256 << 20;
const MAX_LISTED: usize = 10_000;

pub struct Source {
    pub request: Request,
    endpoint: String,
    client: reqwest::Client,
    env: Env,
    token: Mutex<Option<String>>,
    /// A REST catalog's defaults and overrides.
    config: Config,
}

pub struct SourceTable {
    pub namespace: Vec<String>,
    pub name: String,
}

impl SourceTable {
    pub fn dotted(&self) -> String {
        format!("{}.{}", self.namespace.join("."), self.name)
    }
}

pub struct Listed {
    pub table: SourceTable,
    /// Set for what cannot be copied, with the reason.
    pub verdict: Option<(Status, String)>,
}

/// The wanted tables.
struct Listing<'a> {
    request: &'a Request,
    found: Vec<Listed>,
}

impl Listing<'_> {
    fn add(&mut self, namespace: &[String], name: &str, skipped_as: Option<&str>) -> Result<()> {
        let table = SourceTable { namespace: namespace.to_vec(), name: name.into() };
        if !self.request.wants(&table.dotted()) {
            return Ok(());
        }
        if self.found.len() >= MAX_LISTED {
            return Err(failed(format!("a pull takes at most {MAX_LISTED} tables; name fewer")));
        }
        let base = TableName { bucket: String::new(), namespace: Vec::new(), name: name.into() }.of_base();
        let skipped_as = skipped_as.or(base.map(|_| "its name is that of a keyed table's companion"));
        self.found.push(Listed { table, verdict: skipped_as.map(|reason| (Status::Skipped, reason.into())) });
        Ok(())
    }

    fn fail(&mut self, namespace: &[String], name: &str, reason: String) {
        let table = SourceTable { namespace: namespace.to_vec(), name: name.into() };
        self.found.push(Listed { table, verdict: Some((Status::Failed, reason)) });
    }

    /// A namespace that the catalog refuses to list does not stop the others.
    fn survive(&mut self, namespace: &[String], listed: Result<()>) -> Result<()> {
        let Err(refusal @ PullError::Answered(..)) = listed else { return listed };
        self.fail(namespace, "*", refusal.to_string());
        Ok(())
    }
}

impl Source {
    pub async fn connect(request: Request, env: Env) -> Result<Self> {
        // Secrets go only where the administrator said, so redirects are not followed.
        let client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(READ_TIMEOUT)
            .build()
            .map_err(|error| failed(root_cause(&error)))?;
        let endpoint = base_url(&request.endpoint).ok_or_else(|| failed("the endpoint is not a URL"))?;
        let token = Mutex::new(request.token.clone());
        let mut source = Self { request, endpoint, client, env, token, config: Config::new() };
        if source.request.catalog == Protocol::Rest {
            source.config = source.rest_config().await?;
        }
        Ok(source)
    }

    pub async fn list(&self) -> Result<Vec<Listed>> {
        let mut listing = Listing { request: &self.request, found: Vec::new() };
        match self.request.catalog {
            Protocol::Rest => self.list_rest(&mut listing).await?,
            Protocol::S3Tables => self.list_s3tables(&mut listing).await?,
            Protocol::Glue => self.list_glue(&mut listing).await?,
        }
        listing.found.sort_by_cached_key(|listed| listed.table.dotted());
        let names: Vec<_> = listing.found.iter().map(|listed| listed.table.dotted()).collect();
        for pattern in &self.request.tables {
            if !names.iter().any(|name| fits(pattern, name) || fits(name, pattern)) {
                let (namespace, name) = pattern.rsplit_once('.').unwrap_or_default();
                listing.fail(&[namespace.into()], name, "the source lists no such table".into());
            }
        }
        Ok(listing.found)
    }

    /// `None` for a table that has no metadata file.
    pub async fn load<'a>(
        &'a self,
        table: &'a SourceTable,
    ) -> Result<Option<(TableMetadata, SourceFiles<'a>)>> {
        match self.request.catalog {
            Protocol::Rest => {
                let (metadata, vended) = self.load_rest(table, "all").await?;
                Ok(Some((metadata, SourceFiles::new(self, table, vended))))
            }
            Protocol::S3Tables | Protocol::Glue => self.load_by_pointer(table).await,
        }
    }
}
