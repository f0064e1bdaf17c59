//! The routes under `/_nunatak/v1/pulls`. A pull makes the server call out, so they are an administrator's.

use nunatak_store::StoreError;
use nunatak_tables_http::{Call, Error, Kind, Result};
use serde_json::{Value, json};

use super::router::Router;

/// `path` follows `pulls`.
pub async fn handle(call: &Call<'_>, router: &Router, path: &[&str]) -> Result<Value> {
    let (pulls, catalog) = (&router.pulls, &call.front.catalog);
    let id = match (call.parts.method.as_str(), path) {
        ("POST", []) => {
            let id = pulls.start(call.json()?).await?;
            if let Some(cluster) = &router.cluster {
                cluster.pulls.announce(catalog, &id).await.map_err(StoreError::from)?;
            }
            return Ok(json!({ "id": id }));
        }
        ("GET", [id]) => id,
        ("DELETE", [id]) => {
            pulls.stop(id);
            id
        }
        _ => return Err(call.unknown_route()),
    };
    let unknown = || Error::new(Kind::NotFound, "the server knows no such pull; run it again to carry on");
    let report = match (pulls.report(id).await, &router.cluster) {
        (None, Some(cluster)) => {
            let stops = call.parts.method == "DELETE";
            cluster.pulls.report(catalog, id, stops).await.map_err(StoreError::from)?
        }
        (report, _) => report.map(|report| json!(report)),
    };
    report.ok_or_else(unknown)
}
