//! The routes for plugins, under `/_nunatak/v1/`.

use nunatak_catalog::TableId;
use nunatak_plugins::{Plugin, PluginError, Plugins};
use nunatak_store::StoreError;
use nunatak_tables_http::{Call, Error, Kind, Result};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Evaluation {
    arguments: Vec<Value>,
}

fn refusal(error: PluginError) -> Error {
    match error {
        PluginError::Invalid(cause) => Error::invalid(cause),
        PluginError::NotFound(cause) => Error::new(Kind::NotFound, cause),
        PluginError::Exists(cause) => Error::new(Kind::Conflict, cause),
        PluginError::Failed(cause) => Error::new(Kind::Contradictory, cause),
        PluginError::Meta(error) => StoreError::from(error).into(),
    }
}

/// The caller is known to be an administrator.
pub async fn handle(plugins: &Plugins, call: &Call<'_>, path: &[&str]) -> Result<Value> {
    Ok(match (call.parts.method.as_str(), path) {
        ("GET", []) => {
            let listed = plugins.list().await.map_err(refusal)?;
            json!(listed)
        }
        ("POST", []) => {
            let plugin = plugins.add(call.body.to_vec()).await.map_err(refusal)?;
            let (name, sha256) = (plugin.declaration.name.as_str(), plugin.sha256.as_str());
            nunatak_auth::trail::note_resource(|| format!("/_nunatak/v1/plugins/{sha256}"));
            tracing::info!(name, sha256, by = call.principal.arn(), "a plugin was added");
            describe(plugins, call, &plugin).await?
        }
        ("GET", [name]) => {
            let plugin = plugins.find(name).await.map_err(refusal)?;
            describe(plugins, call, &plugin).await?
        }
        ("DELETE", [name]) => {
            let sha256 = plugins.remove(name).await.map_err(refusal)?;
            tracing::info!(sha256, by = call.principal.arn(), "a plugin was removed");
            json!({ "sha256": sha256 })
        }
        ("POST", [name, "eval"]) => {
            let Evaluation { arguments } = call.json()?;
            let plugin = plugins.find(name).await.map_err(refusal)?;
            let mut reply = json!({ "sha256": plugin.sha256 });
            let values = plugins.evaluate(plugin, arguments).await.map_err(refusal)?;
            reply["values"] = values.into();
            reply
        }
        _ => return Err(call.unknown_route()),
    })
}

async fn describe(plugins: &Plugins, call: &Call<'_>, plugin: &Plugin) -> Result<Value> {
    let mut tables = Vec::new();
    for holder in plugins.holders(&plugin.sha256).await.map_err(refusal)? {
        let id = TableId::from_bytes(holder);
        let table = call.front.catalog.table_by_id(id).await?;
        tables.push(table.map_or_else(|| format!("dropped:{id}"), |table| table.name.to_string()));
    }
    let mut described = json!(plugin.declaration);
    described["signature"] = plugin.declaration.to_string().into();
    described["sha256"] = plugin.sha256.as_str().into();
    described["size"] = plugin.size.into();
    described["pinned_by"] = tables.into();
    Ok(described)
}
