//! What an operator sees of the server: Prometheus metrics, the audit log, and the description of its routes.

mod audit;
mod audit_file;
mod census;
mod lake;
mod operations;
mod page;
mod process;
mod requests;
mod safety;
mod table_buckets;
mod visit;

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{HeaderValue, Method};
use nunatak_auth::{Access, Caller};
use nunatak_catalog::Catalog;
use nunatak_tables_http::{Error, Kind, Request, Response, Result, TablesFront};
use nunatak_tiers::Tiers;
use prometheus_client::encoding::prometheus_text;

use crate::monitor_settings::AuditSettings;
use audit::Audit;
use lake::Lake;
pub use operations::Api;
use operations::Operations;
use page::Page;
use process::Process;
use requests::Requests;
use safety::Safety;
pub use safety::Sources;

const METRICS_PATH: &str = "/_nunatak/metrics";
const OPENAPI_PATH: &str = "/_nunatak/v1/openapi.json";
const OPENAPI: &str = include_str!("../openapi.json");

pub struct Settings {
    pub data: PathBuf,
    pub has_public_metrics: bool,
    pub audit: Option<AuditSettings>,
}

pub struct Monitor {
    operations: Operations,
    requests: Requests,
    lake: Lake,
    safety: Safety,
    process: Process,
    audit: Option<Audit>,
    has_public_metrics: bool,
}

fn respond(content_type: &'static str, body: Bytes) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Prometheus cannot sign, so a key pair may also come as Basic credentials.
async fn authorize_scrape(front: &TablesFront, request: Request) -> Result<()> {
    let directory = &front.directory;
    let caller = match Request::basic_keys(&request.parts) {
        Some(keys) => {
            let principal = directory.sign_in(&keys).await?;
            Caller::new(Some(principal), request.connection, &request.parts.headers, directory.env().now())
        }
        None => front.authenticate(request).await?.caller,
    };
    Ok(caller.require(&Access::new("nunatak:ReadMetrics", "*", directory.root_account()))?)
}

impl Monitor {
    pub fn start(
        catalog: Arc<Catalog>,
        tiers: Arc<Tiers>,
        sources: Sources,
        settings: Settings,
    ) -> anyhow::Result<Self> {
        let (operations, env) = (Operations::new(OPENAPI)?, catalog.env().clone());
        Ok(Self {
            requests: Requests::new(&operations),
            operations,
            lake: Lake::new(catalog, tiers),
            safety: Safety::new(sources),
            process: Process { started: env.now(), data: settings.data },
            audit: settings.audit.map(|audit| Audit::start(audit, env)).transpose()?,
            has_public_metrics: settings.has_public_metrics,
        })
    }

    /// Waits until the audit log holds every change so far.
    pub fn stop(&self) {
        if let Some(audit) = &self.audit {
            audit.stop();
        }
    }

    pub fn serves(request: &Parts) -> bool {
        request.method == Method::GET && [METRICS_PATH, OPENAPI_PATH].contains(&request.uri.path())
    }

    pub async fn serve(&self, front: &TablesFront, request: Request) -> Response {
        if request.parts.uri.path() == OPENAPI_PATH {
            return respond("application/json", Bytes::from_static(OPENAPI.as_bytes()));
        }
        Box::pin(self.scrape(front, request)).await.unwrap_or_else(|error| error.to_rest())
    }

    async fn scrape(&self, front: &TablesFront, request: Request) -> Result<Response> {
        if !self.has_public_metrics {
            authorize_scrape(front, request).await?;
        }
        let mut page = Page::default();
        self.lake.report(&mut page).await;
        self.safety.report(&mut page).await;
        self.requests.report(&self.operations, &mut page);
        self.process.report(&mut page);
        if let Some(audit) = &self.audit {
            audit.report(&mut page);
        }
        let text = page.encode().map_err(|error| Error::new(Kind::Internal, error.to_string()))?;
        Ok(respond(prometheus_text::CONTENT_TYPE, text.into()))
    }
}
