//! The web console: its pages, and the routes that exist for its sake.

mod connect;
pub mod pages;
mod previews;

use nunatak_auth::Access;
use nunatak_s3::S3Front;
use nunatak_tables_http::{Call, Response, Result, json_response};
use serde_json::{Value, json};

/// `path` follows `/_nunatak/v1/`.
pub async fn route(call: &Call<'_>, s3: &S3Front, path: &[&str]) -> Result<Response> {
    let reply = match (call.parts.method.as_str(), path) {
        ("GET", ["session"]) => session(call),
        ("GET", ["connect"]) => connect::snippets(call).await?,
        ("GET", ["preview"]) => previews::object(call, s3).await?,
        ("GET", ["tables", name, "sample"]) => previews::table(call, s3, name).await?,
        _ => return Err(call.unknown_route()),
    };
    Ok(json_response(200, &reply))
}

fn session(call: &Call<'_>) -> Value {
    let administer = Access::new("nunatak:Administer", "*", call.front.directory.root_account());
    json!({
        "user": call.principal.user().name,
        "arn": call.principal.arn(),
        "is_administrator": call.caller.may(&administer),
        "region": call.front.settings.region,
        "version": env!("CARGO_PKG_VERSION"),
    })
}
