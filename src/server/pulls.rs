//! The routes under `/_nunatak/v1/pulls`. A pull makes the server call out, so they are an administrator's.

use nunatak_pull::Pulls;
use nunatak_tables_http::{Call, Error, Kind, Result};
use serde_json::{Value, json};

/// `path` follows `pulls`.
pub async fn handle(call: &Call<'_>, pulls: &Pulls, path: &[&str]) -> Result<Value> {
    let id = match (call.parts.method.as_str(), path) {
        ("POST", []) => {
            let id = pulls.start(call.json()?).await?;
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
    Ok(json!(pulls.report(id).await.ok_or_else(unknown)?))
}
