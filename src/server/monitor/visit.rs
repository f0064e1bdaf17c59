//! One request, from its start to its place in the metrics and the audit log.

use std::net::IpAddr;
use std::time::Instant;

use http::header::CONTENT_LENGTH;
use http::request::Parts;
use http::{HeaderMap, Method};
use nunatak_auth::Connection;
use nunatak_auth::trail::{self, Change, Resource, Trail};
use nunatak_tables_http::Response;
use serde_json::Value;

use super::audit::{Entry, Outcome};
use super::{Api, Monitor};

const NOT_IMPLEMENTED: u16 = 501;

/// It is recorded when it is dropped, so a request whose client hangs up counts too.
pub struct Visit<'a> {
    monitor: &'a Monitor,
    api: Api,
    started: Instant,
    peer: IpAddr,
    is_change: bool,
    is_head: bool,
    /// What the audit log names if the front end notes no resource.
    path: Option<String>,
    received: u64,
    sent: u64,
    status: Option<u16>,
    outcome: Outcome,
}

fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

impl Monitor {
    /// For a request that has a trail.
    pub fn begin(&self, api: Api, request: &Parts, connection: Connection) -> Visit<'_> {
        let (operation, is_change) = self.operations.identify(api, request);
        let is_audited = is_change && self.audit.is_some();
        trail::with(|trail| {
            trail.operation = operation;
            trail.change = is_audited.then(Change::default);
        });
        self.requests.enter();
        Visit {
            monitor: self,
            api,
            started: Instant::now(),
            peer: connection.peer,
            is_change,
            is_head: request.method == Method::HEAD,
            path: (is_audited && api != Api::S3).then(|| request.uri.path().to_owned()),
            received: if request.method.is_safe() {
                0
            } else {
                content_length(&request.headers).unwrap_or(0)
            },
            sent: 0,
            status: None,
            outcome: Outcome::Unknown,
        }
    }
}

impl Visit<'_> {
    fn answer(&mut self, status: u16, sent: u64) {
        self.status = Some(status);
        self.outcome = Outcome::of(status);
        self.sent = if self.is_head { 0 } else { sent };
    }

    pub fn end(mut self, response: &http::Response<impl http_body::Body>) {
        let sent = response.body().size_hint().exact().or_else(|| content_length(response.headers()));
        self.answer(response.status().as_u16(), sent.unwrap_or(0));
    }

    /// Also puts the request's id into the body of an error.
    pub fn end_json(mut self, mut response: Response) -> Response {
        let status = response.status().as_u16();
        self.answer(status, response.body().len() as u64);
        if status < 400 {
            return response;
        }
        let Ok(mut body) = serde_json::from_slice::<Value>(response.body()) else { return response };
        let header = response.headers().get("x-amzn-errortype").and_then(|name| name.to_str().ok());
        match header.or(body["__type"].as_str()).or(body["error"]["type"].as_str()) {
            Some("CommitFailedException" | "ConflictException" | "ConcurrentModificationException") => {
                self.outcome = Outcome::Conflict;
            }
            Some("AccessDeniedException" | "UnrecognizedClientException") => self.outcome = Outcome::Denied,
            _ => {}
        }
        // Iceberg's specification allows no member beside `error`.
        let holder = if body["error"].is_object() { &mut body["error"] } else { &mut body };
        let name = if matches!(self.api, Api::Iceberg | Api::Own) { "request_id" } else { "RequestId" };
        if let Some((members, id)) = holder.as_object_mut().zip(trail::with(|trail| trail.request_id)) {
            members.insert(name.into(), format!("{id:016X}").into());
        }
        *response.body_mut() = body.to_string().into();
        response
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        let Monitor { operations, requests, lake, audit, .. } = self.monitor;
        let (api, status, outcome) = (self.api, self.status, self.outcome);
        let noted = trail::with(|trail| Trail { change: trail.change.take(), ..*trail });
        let Trail { request_id, operation, table_bucket, change } = noted.unwrap_or_default();
        // What is not built has no name here, and may have been taken for a plainer operation.
        let is_built = status != Some(NOT_IMPLEMENTED);
        let operation = operation.filter(|_| is_built).unwrap_or(usize::MAX);

        requests.leave(api, operation, status, self.started.elapsed());
        match outcome {
            Outcome::Succeeded => requests.count_bytes(api, self.received, self.sent),
            Outcome::Conflict if self.is_change => requests.count_conflict(api),
            _ => {}
        }
        if let Some(number) = table_bucket {
            lake.table_buckets.count(number, api, status);
        }
        if let (Some(audit), Some(mut change), true) = (audit, change, is_built) {
            if change.resources.is_empty() {
                let name = self.path.take().unwrap_or_default();
                change.resources.push(Resource { name, ..Resource::default() });
            }
            let (time, operation) = (audit.now(), operations.name(api, operation));
            audit.record(Entry {
                time,
                request_id,
                api,
                operation,
                peer: self.peer,
                status,
                outcome,
                change,
            });
        }
    }
}
