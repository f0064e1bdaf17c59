//! A table's key: setting it, and saying how far keying has come.

use nunatak_catalog::{KEY_REQUEST, Loaded};
use nunatak_maintenance::Health;
use nunatak_meta::iso_time;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::ok;
use crate::{Call, Response, Result};

/// Null for a table that neither has a key nor asks for one.
pub fn describe(Loaded { table, metadata, .. }: &Loaded, health: &Health) -> Value {
    let (request, keying) = (metadata.properties.get(KEY_REQUEST), &table.keying);
    if request.is_none() && keying.pin.is_none() {
        return Value::Null;
    }
    let companion = keying.companion.as_ref().map(|companion| {
        json!({
            "table": table.name.of_companion().to_string(),
            "source_snapshot_id": companion.source_snapshot_id,
            "is_current": companion.source_snapshot_id == metadata.current_snapshot_id(),
            "published": iso_time(companion.published),
        })
    });
    json!({
        "partition_by": request,
        "pin": keying.pin,
        "unkeyed_files": keying.pin.as_ref().map_or(health.contents.data_files, |_| health.unkeyed_files),
        "companion": companion,
        "error": health.key_error,
    })
}

pub async fn set(call: &Call<'_>, table: &Loaded) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        key: String,
    }
    change(call, table, Some(&call.json::<Body>()?.key)).await
}

pub async fn change(call: &Call<'_>, table: &Loaded, request: Option<&str>) -> Result<Response> {
    call.front.maintenance.partition_by(table, request, call.rights.clone()).await?;
    let table = call.catalog().current(&table.table).await?;
    let companion = table.keying.pin.as_ref().map(|_| table.name.of_companion().to_string());
    ok(&json!({ "table": table.name.to_string(), "pin": table.keying.pin, "companion": companion }))
}
