//! The settings that connect each client, for the Connect page and for `nunatak connect`.
//!
//! They hold no key: each reads the pair from `NUNATAK_ACCESS_KEY` and `NUNATAK_SECRET_KEY`.

use nunatak_tables_http::{Call, Error, Result};
use serde_json::{Value, json};

/// The table bucket that the catalog makes on first use.
const DEFAULT_WAREHOUSE: &str = "default";

/// A client's name, its title, and its text.
const SNIPPETS: [(&str, &str, &str); 5] = [
    ("aws-cli", "AWS CLI", include_str!("../../../console/snippets/aws-cli.txt")),
    ("pyiceberg", "PyIceberg", include_str!("../../../console/snippets/pyiceberg.txt")),
    ("duckdb", "DuckDB", include_str!("../../../console/snippets/duckdb.txt")),
    ("spark", "Spark", include_str!("../../../console/snippets/spark.txt")),
    ("trino", "Trino", include_str!("../../../console/snippets/trino.txt")),
];

/// A snippet is pasted into a shell, Python or SQL, so what goes into it must need quoting in none of them.
fn require_plain(what: &str, text: &str, signs: &str) -> Result<()> {
    if text.chars().all(|sign| sign.is_ascii_alphanumeric() || signs.contains(sign)) {
        return Ok(());
    }
    Err(Error::invalid(format!("{what} may hold only letters, digits and signs from {signs}")))
}

pub async fn snippets(call: &Call<'_>) -> Result<Value> {
    let warehouse: String = match call.query.get("warehouse").filter(|name| !name.is_empty()) {
        Some(name) => name.into(),
        None => call.first_table_bucket().await?.unwrap_or_else(|| DEFAULT_WAREHOUSE.into()),
    };
    let (url, region) = (call.own_url(), call.front.settings.region.as_str());
    require_plain("a table bucket's name", &warehouse, "-._")?;
    require_plain("the server's address", &url, "-._:/[]")?;
    require_plain("the region", region, "-._")?;
    let clients = SNIPPETS.map(|(client, title, template)| {
        let text = template.replace("{{url}}", &url).replace("{{region}}", region);
        json!({ "client": client, "title": title, "text": text.replace("{{warehouse}}", &warehouse) })
    });
    Ok(json!({ "url": url, "warehouse": warehouse, "clients": clients }))
}
