//! An Iceberg REST catalog.

use nunatak_catalog::metadata::TableMetadata;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::calls::{Call, Paging, escaped};
use super::storage::{Config, Vended};
use super::{Listing, MAX_LISTED, Source, SourceTable};
use crate::error::{PullError, Result, failed};

const PAGE_SIZE: u32 = 100;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct TableReply {
    metadata: Box<RawValue>,
    #[serde(default)]
    config: Value,
    #[serde(default)]
    storage_credentials: Value,
}

fn config_of(json: &Value) -> Config {
    let members = json.as_object().into_iter().flatten();
    members.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect()
}

fn paging(items: &'static str) -> Paging {
    Paging { items, token_sent: "pageToken", token_returned: "next-page-token" }
}

fn levels_of(json: &Value) -> Option<Vec<String>> {
    json.as_array()?.iter().map(|level| level.as_str().map(String::from)).collect()
}

fn name_of(identifier: &Value) -> Option<String> {
    identifier["name"].as_str().map(String::from)
}

impl Source {
    pub(super) async fn rest_config(&self) -> Result<Config> {
        let call = Call::get("v1/config".into()).with("warehouse", self.request.warehouse.as_deref());
        let reply = self.json(&call).await?;
        Ok(config_of(&reply["defaults"]).into_iter().chain(config_of(&reply["overrides"])).collect())
    }

    /// Catalogs hand out their prefix already escaped.
    fn route(&self, path: &str) -> Call {
        let prefix = self.config.get("prefix").map(|prefix| prefix.trim_matches('/')).unwrap_or_default();
        Call::get(if prefix.is_empty() { format!("v1/{path}") } else { format!("v1/{prefix}/{path}") })
    }

    fn joined(&self, namespace: &[String]) -> String {
        let separator = self.config.get("namespace-separator").map_or("%1F", String::as_str);
        namespace.join(&*percent_decode_str(separator).decode_utf8_lossy())
    }

    fn route_in(&self, namespace: &[String], path: &str) -> Call {
        self.route(&format!("namespaces/{}/{path}", escaped(&self.joined(namespace))))
    }

    /// The namespaces directly under `parent` that may hold a wanted table.
    async fn children(&self, parent: &[String]) -> Result<Vec<Vec<String>>> {
        let named = (!parent.is_empty()).then(|| self.joined(parent));
        let call = self.route("namespaces").with("parent", named).with("pageSize", PAGE_SIZE);
        // A catalog that does not nest either refuses the parent or ignores it.
        let mut children = match self.pages(call, paging("namespaces"), levels_of).await {
            Err(PullError::Answered(400 | 404 | 406 | 501, _)) if !parent.is_empty() => Vec::new(),
            children => children?,
        };
        children.retain(|child| {
            child.len() == parent.len() + 1 && child.starts_with(parent) && self.request.may_want_in(child)
        });
        Ok(children)
    }

    async fn names_in(&self, namespace: &[String], kind: &str) -> Result<Vec<String>> {
        let call = self.route_in(namespace, kind).with("pageSize", PAGE_SIZE);
        self.pages(call, paging("identifiers"), name_of).await
    }

    async fn list_namespace(
        &self,
        namespace: &[String],
        listing: &mut Listing<'_>,
        waiting: &mut Vec<Vec<String>>,
    ) -> Result<()> {
        for name in self.names_in(namespace, "tables").await? {
            listing.add(namespace, &name, None)?;
        }
        // Many catalogs have no views, and say so in many ways.
        for name in self.names_in(namespace, "views").await.unwrap_or_default() {
            listing.add(namespace, &name, Some("it is a view"))?;
        }
        waiting.extend(self.children(namespace).await?);
        Ok(())
    }

    pub(super) async fn list_rest(&self, listing: &mut Listing<'_>) -> Result<()> {
        let (mut waiting, mut visited) = (self.children(&[]).await?, 0);
        while let Some(namespace) = waiting.pop() {
            visited += 1;
            if visited + waiting.len() > MAX_LISTED {
                return Err(failed(format!("a pull looks into at most {MAX_LISTED} namespaces; name fewer")));
            }
            let listed = self.list_namespace(&namespace, listing, &mut waiting).await;
            listing.survive(&namespace, listed)?;
        }
        Ok(())
    }

    /// `snapshots` is `all` or `refs`.
    pub(super) async fn load_rest(
        &self,
        table: &SourceTable,
        snapshots: &str,
    ) -> Result<(TableMetadata, Vended)> {
        let call = (self.route_in(&table.namespace, &format!("tables/{}", escaped(&table.name))))
            .with("snapshots", snapshots)
            .header("x-iceberg-access-delegation", "vended-credentials".into());
        let reply: TableReply = serde_json::from_slice(&self.send(&call).await?)
            .map_err(|error| failed(format!("the catalog's reply is not a table: {error}")))?;
        let metadata = TableMetadata::parse(reply.metadata.get().as_bytes()).map_err(failed)?;

        let config = self.config.clone().into_iter().chain(config_of(&reply.config)).collect();
        let mut vended = Vended::new(config, &metadata.location);
        for credential in reply.storage_credentials.as_array().into_iter().flatten() {
            vended.grant(credential["prefix"].as_str().unwrap_or_default(), config_of(&credential["config"]));
        }
        Ok((metadata, vended))
    }
}
