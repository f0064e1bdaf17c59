//! The routes for checks and backups, under `/_nunatak/v1/`, and the settings of the scrub.

use std::sync::Arc;

use anyhow::ensure;
use bytes::Bytes;
use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use nunatak_auth::Access;
use nunatak_catalog::Catalog;
use nunatak_meta::{Cuts, Meta};
use nunatak_safekeeping::{Backups, Checker, Keys, Report, Roster, Scrub};
use nunatak_tables_http::{Call, Error, Kind, Response, Result, json_response};
use serde::Deserialize;
use serde_json::json;

use crate::settings::duration;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScrubSection {
    enabled: Option<bool>,
    interval: Option<String>,
    rate_mb: Option<u64>,
    cold_tiers: Option<bool>,
}

impl ScrubSection {
    pub fn resolve(self) -> anyhow::Result<Scrub> {
        let (interval, rate_mb) =
            (duration("scrub.interval", self.interval, "30d")?, self.rate_mb.unwrap_or(16));
        ensure!((1..=65_536).contains(&rate_mb), "scrub.rate_mb is from 1 to 65536");
        Ok(Scrub {
            interval: self.enabled.unwrap_or(true).then_some(interval),
            bytes_per_second: rate_mb << 20,
            reads_cold_tiers: self.cold_tiers.unwrap_or(true),
        })
    }
}

pub struct Safekeeping {
    pub checker: Arc<Checker>,
    /// A cluster has none: its catalog cannot be lost apart from its index.
    pub roster: Option<Arc<Roster>>,
    backups: Backups,
}

fn refusal(error: nunatak_safekeeping::Error) -> Error {
    use nunatak_safekeeping::Error as Cause;
    match error {
        Cause::Catalog(error) => error.into(),
        Cause::Refused(cause) => Error::invalid(cause),
        Cause::Conflict(cause) => Error::new(Kind::Conflict, cause),
        Cause::NotImplemented(what) => Error::not_implemented(what),
        Cause::Damaged(cause) | Cause::Failed(cause) => Error::new(Kind::Internal, cause),
    }
}

fn secret_bytes(bytes: Bytes) -> Response {
    let mut response = Response::new(bytes);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

impl Safekeeping {
    /// Refuses a catalog that has been lost, so call it before anything runs that could delete a table's files.
    pub async fn open(
        catalog: &Arc<Catalog>,
        index: Arc<dyn Meta>,
        cuts: Option<Arc<dyn Cuts>>,
        keys: Keys,
        scrub: Scrub,
    ) -> anyhow::Result<Self> {
        ensure!(
            !catalog.is_lost().await?,
            "the catalog is lost, and without it nothing guards the tables' files: restore a backup, or run \
             `nunatak rebuild-catalog` with the same --data and --config"
        );
        let store_id = nunatak_tiers::store_id(catalog.store()).await?;
        Ok(Self {
            roster: (!catalog.store().duties().is_shared())
                .then(|| Arc::new(Roster::new(catalog.clone(), index.clone()))),
            backups: Backups::new(catalog.store().clone(), store_id, keys, cuts.clone()),
            checker: Arc::new(Checker::new(catalog.clone(), index, cuts, scrub)),
        })
    }

    pub async fn handle(&self, call: &Call<'_>, route: &str) -> Result<Response> {
        call.caller.require(&Access::new("nunatak:Administer", "*", call.front.directory.root_account()))?;
        match (call.parts.method.as_str(), route) {
            ("POST", "check") => {
                let number = self.checker.request().await.map_err(refusal)?;
                Ok(json_response(200, &json!({ "number": number })))
            }
            ("GET", "check") => {
                let running = self.checker.running().await.map_err(refusal)?;
                let running = running.map(|report| Report { findings: Vec::new(), ..report });
                let last = self.checker.last().await.map_err(refusal)?;
                Ok(json_response(200, &json!({ "running": running, "last": last })))
            }
            ("POST", "backup") => {
                let step = call.json()?;
                Box::pin(self.backups.answer(step)).await.map(secret_bytes).map_err(refusal)
            }
            _ => Err(call.unknown_route()),
        }
    }
}
