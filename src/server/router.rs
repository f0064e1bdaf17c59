//! Which protocol a request belongs to. The signature decides before the path does, so that buckets named
//! `iceberg` or `tables` work like any other.

use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response};
use hyper::body::Incoming;
use nunatak_auth::{
    AuthError, Caller, Connection, Payload, Query, RequestBody, Signature, TableGrant, trail,
};
use nunatak_catalog::CatalogError;
use nunatak_cluster::as_request;
use nunatak_plugins::Plugins;
use nunatak_pull::Pulls;
use nunatak_replication::Replication;
use nunatak_s3::{Body, S3Front, TableFolders, Touch};
use nunatak_store::{KeySource, Store, StoreError};
use nunatak_tables_http::{self as tables, Error, FolderRules, Kind, TablesFront, json_response};
use serde_json::json;

use super::cluster::Cluster;
use super::monitor::{self, Monitor};
use super::overload::{Budget, Download, Hangup, Upload};
use super::safekeeping::Safekeeping;
use super::tiers::TierRoutes;
use super::{admin, console};

const REST_CATALOG: &str = "/iceberg/v1/";

pub struct Router {
    pub s3: S3Front,
    pub tables: Arc<TablesFront>,
    pub tiers: TierRoutes,
    pub pulls: Pulls,
    pub plugins: Arc<Plugins>,
    pub replication: Arc<Replication>,
    pub cluster: Option<Cluster>,
    pub safekeeping: Safekeeping,
    pub monitor: Monitor,
    pub budget: Budget,
}

/// Lets S3 ask the catalog, which it does not know.
pub struct Folders(pub Arc<TablesFront>);

#[async_trait::async_trait]
impl TableFolders for Folders {
    async fn rules(
        &self,
        caller: &Caller,
        bucket: &str,
        key: &str,
    ) -> Result<(Option<TableGrant>, Option<KeySource>), StoreError> {
        match self.0.folder_rules(caller, bucket, key).await {
            Ok(FolderRules { grant, encryption }) => Ok((grant, encryption)),
            Err(CatalogError::Store(error)) => Err(error),
            Err(_) => Ok((None, None)),
        }
    }

    fn observe(&self, bucket: &str, key: &str, touch: Touch) {
        let (activity, now) = (self.0.catalog.activity(), self.0.catalog.env().now());
        match touch {
            Touch::Read => activity.note_read(bucket, key, now),
            Touch::UploadBegun => activity.note_upload(bucket, key, false, now),
            Touch::Written => activity.note_upload(bucket, key, true, now),
        }
    }
}

#[derive(Clone, Copy)]
enum Protocol {
    S3,
    Sts,
    Json(Api),
}

#[derive(Clone, Copy)]
enum Api {
    S3Tables,
    Glue,
    RestCatalog,
    Own,
    Unknown,
}

impl Protocol {
    fn label(self) -> monitor::Api {
        match self {
            Self::S3 => monitor::Api::S3,
            Self::Sts => monitor::Api::Sts,
            Self::Json(Api::S3Tables) => monitor::Api::S3Tables,
            Self::Json(Api::Glue) => monitor::Api::Glue,
            Self::Json(Api::RestCatalog) => monitor::Api::Iceberg,
            Self::Json(Api::Own) => monitor::Api::Own,
            Self::Json(Api::Unknown) => monitor::Api::Unknown,
        }
    }

    fn id_header(self) -> &'static str {
        if matches!(self, Self::S3) { "x-amz-request-id" } else { "x-amzn-requestid" }
    }

    fn slow_down(self, method: &Method, path: &str, request_id: &str) -> Response<Body> {
        let error = Error::from(AuthError::Overloaded);
        match self {
            Self::S3 | Self::Sts => S3Front::slow_down(path, request_id),
            Self::Json(Api::S3Tables | Api::Glue | Api::Unknown) => {
                error.during_commit().to_s3tables().map(Body::from)
            }
            Self::Json(_) if method.is_safe() => error.to_rest().map(Body::from),
            Self::Json(_) => error.during_commit().to_rest().map(Body::from),
        }
    }
}

impl Router {
    pub fn store(&self) -> &Arc<Store> {
        self.tables.catalog.store()
    }

    async fn protocol(&self, request: &Parts, service: Option<&str>) -> Protocol {
        let path = request.uri.path();
        let is_special = path.starts_with("/_nunatak/") || path.starts_with(REST_CATALOG);
        match service {
            Some("sts") => Protocol::Sts,
            Some("s3tables") if !is_special => Protocol::Json(Api::S3Tables),
            Some("glue") if !is_special => Protocol::Json(Api::Glue),
            Some("s3") | None if !is_special || self.s3.host_bucket(request).is_some() => Protocol::S3,
            _ if path.starts_with("/_nunatak/") => Protocol::Json(Api::Own),
            Some("s3") => Protocol::S3,
            None if tables::Request::bearer_token(request).is_none()
                && path != "/iceberg/v1/oauth/tokens" =>
            {
                // An anonymous request is the catalog's to refuse, unless it may be for a public bucket.
                let bucket = self.store().bucket("iceberg").await;
                let has_bucket = !matches!(bucket, Err(StoreError::NoSuchBucket));
                if has_bucket { Protocol::S3 } else { Protocol::Json(Api::RestCatalog) }
            }
            _ if is_special => Protocol::Json(Api::RestCatalog),
            _ => Protocol::Json(Api::Unknown),
        }
    }

    pub async fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
        connection: Connection,
        hangup: Option<Hangup>,
    ) -> Response<Body> {
        let (parts, body) = request.into_parts();
        let (started, method, uri) = (Instant::now(), parts.method.clone(), parts.uri.clone());
        let id = self.tables.catalog.env().random_u64();
        let request_id = hex::encode_upper(id.to_be_bytes());
        let query = Query::parse(uri.query().unwrap_or_default());
        let signature = Signature::find(&parts, &query);
        let service = signature.as_ref().ok().and_then(Option::as_ref).map(Signature::service);

        let (protocol, mut admission) = (self.protocol(&parts, service).await, self.budget.admit());
        let is_streamed = matches!(protocol, Protocol::S3) && method == Method::PUT;
        let (body, mut share) = Upload::new(body, &self.budget, is_streamed);
        let mut response = match protocol {
            _ if admission.is_none() => protocol.slow_down(&method, uri.path(), &request_id),
            Protocol::Json(api) => {
                let request = tables::Request {
                    parts,
                    query,
                    signature,
                    connection,
                    body: RequestBody::new(body, Payload::plain()),
                };
                // On a task of its own, so that a client that hangs up does not stop a commit between its steps.
                let lost =
                    |_| Error::new(Kind::CommitStateUnknown, "the request failed unexpectedly").to_rest();
                let held = (admission.take(), share.take());
                let work = Box::pin(self.clone().json(api, request).inspect(move |_| drop(held)));
                let work = as_request(trail::follow(id, work));
                tokio::spawn(work).await.unwrap_or_else(lost).map(Body::from)
            }
            protocol => {
                let request = nunatak_s3::Incoming {
                    parts,
                    query,
                    signature,
                    connection,
                    request_id: request_id.clone(),
                };
                trail::follow(id, self.xml(protocol, request, body)).await
            }
        };
        drop(share);
        // A change that has been made is always answered.
        if let Some(need) =
            Download::need(response.body(), hangup.is_some()).filter(|_| method == Method::GET)
        {
            match Box::pin(Download::wrap(std::mem::take(response.body_mut()), need, &self.budget, hangup))
                .await
            {
                Some(body) => *response.body_mut() = body,
                None => response = protocol.slow_down(&method, uri.path(), &request_id),
            }
        }
        // The query is left out: it may hold a signature or a token.
        let (path, status) = (uri.path(), response.status().as_u16());
        if response.status().is_server_error() && status != 501 {
            tracing::warn!(request_id, %method, path, status, "a request failed");
        } else {
            tracing::debug!(request_id, %method, path, status, micros = started.elapsed().as_micros() as u64, "request");
        }
        if let Ok(id) = HeaderValue::try_from(request_id) {
            response.headers_mut().insert(protocol.id_header(), id);
        }
        if method == Method::HEAD {
            *response.body_mut() = Body::empty();
        }
        response
    }

    async fn xml(&self, protocol: Protocol, request: nunatak_s3::Incoming, body: Upload) -> Response<Body> {
        let visit = self.monitor.begin(protocol.label(), &request.parts, request.connection);
        let response = match (protocol, &self.cluster) {
            (Protocol::Sts, _) => Box::pin(self.s3.handle_sts(request, body)).await,
            (_, Some(node)) => Box::pin(node.serve_s3(&self.s3, request, body)).await,
            (_, None) => self.s3.handle(request, body).await,
        };
        visit.end(&response);
        response
    }

    /// Much works without the object store, so its outage counts only for a caller that asks.
    fn health(&self, query: &Query) -> tables::Response {
        let cause = if !self.cluster.as_ref().is_none_or(Cluster::can_serve) {
            "this node cannot reach the database"
        } else if query.has("objects") && !self.store().are_bodies_available() {
            "this node cannot reach the object store"
        } else {
            return json_response(200, &json!({ "status": "ok" }));
        };
        Error::new(Kind::Unavailable, cause).to_rest()
    }

    async fn json(self: Arc<Self>, api: Api, request: tables::Request) -> tables::Response {
        let visit = self.monitor.begin(Protocol::Json(api).label(), &request.parts, request.connection);
        let response = match api {
            Api::S3Tables => self.tables.handle_s3tables(request).await,
            Api::Glue => self.tables.handle_glue(request).await,
            Api::RestCatalog => self.tables.handle_rest(request).await,
            Api::Own if request.parts.uri.path() == "/_nunatak/health" => self.health(&request.query),
            Api::Own if console::pages::is_page(request.parts.uri.path()) => {
                console::pages::serve(&request.parts, self.tables.catalog.env())
            }
            Api::Own if Monitor::serves(&request.parts) => self.monitor.serve(&self.tables, request).await,
            Api::Own => admin::handle(&self, request).await.unwrap_or_else(|error| error.to_rest()),
            Api::Unknown => {
                Error::not_implemented("the service that the request is signed for").to_s3tables()
            }
        };
        visit.end_json(response)
    }
}
