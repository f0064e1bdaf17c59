//! The routes under `/_nunatak/v1/tables/TABLE/imports`, behind `nunatak import`.

use std::net::IpAddr;
use std::sync::Arc;

use http::HeaderMap;
use nunatak_auth::{AuthError, Caller, Connection};
use nunatak_catalog::{CatalogError, TableName};
use nunatak_ingest::Authors;
use nunatak_ingest::import::{self, SourceRights};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{destination, find};
use crate::access::{ObjectRights, READ_TABLE, Subject, WRITE_TABLE};
use crate::call::{ok, page_token};
use crate::{Call, Error, Kind, Request, Response, Result, TablesFront};

const PAGE: usize = 1000;

/// Whose rights a watch acts with. Policies see the connection that set it up.
#[derive(Serialize, Deserialize)]
struct Author {
    user: String,
    id: String,
    address: IpAddr,
    is_tls: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Retry {
    rewrite_rejected: bool,
    dry_run: bool,
}

/// `path` follows `imports`.
pub async fn route(call: &Call<'_>, name: &str, path: &[&str]) -> Result<Response> {
    let ingest = &call.front.ingest;
    match (call.parts.method.as_str(), path) {
        ("POST", []) => {
            let (name, request) = (destination(call, name).await?, call.json::<import::Request>()?);
            let author = if request.watch { author(call)? } else { Value::Null };
            ok(&ingest.import(&name, request, call.rights.clone(), author).await?)
        }
        ("POST", ["retry"]) => {
            let (table, retry) = (find(call, WRITE_TABLE, name).await?, call.json::<Retry>()?);
            ok(&ingest
                .retry_import(&table, retry.rewrite_rejected, retry.dry_run, call.rights.clone())
                .await?)
        }
        ("GET", ["progress"]) => ok(&ingest.import_progress(&destination(call, name).await?)),
        ("GET", ["rejected"]) => {
            let (table, (after, limit)) = (find(call, READ_TABLE, name).await?, paging(call)?);
            let page = ingest.rejected_sources(&table, after, limit).await?;
            ok(&json!({ "sources": page.items, "next_page_token": page_token(page.cursor) }))
        }
        ("GET", []) => status(call, name).await,
        ("DELETE", ["watches"]) => {
            let name = destination(call, name).await?;
            match ingest.unwatch(&name).await? {
                sources if sources.is_empty() => {
                    Err(Error::new(Kind::NotFound, format!("{name} has no watch")))
                }
                sources => ok(&json!({ "unwatched": sources })),
            }
        }
        _ => Err(call.unknown_route()),
    }
}

fn paging(call: &Call<'_>) -> Result<(Option<Vec<u8>>, usize)> {
    call.paging("page_token", "page_size", PAGE).map(|(after, limit)| (after, limit.min(PAGE)))
}

async fn status(call: &Call<'_>, dotted: &str) -> Result<Response> {
    let (ingest, (after, limit)) = (&call.front.ingest, paging(call)?);
    let table = match find(call, READ_TABLE, dotted).await {
        // A watch may still be waiting for the file that creates its table.
        Err(missing) if missing.kind == Kind::NoSuchTable => {
            let watches = ingest.watches(&destination(call, dotted).await?).await?;
            if watches.is_empty() {
                return Err(missing);
            }
            return ok(&json!({ "watches": watches, "sources": [], "next_page_token": null }));
        }
        table => table?,
    };
    let (watches, page) =
        (ingest.watches(&table.name).await?, ingest.source_states(&table, after, limit).await?);
    ok(&json!({ "watches": watches, "sources": page.items, "next_page_token": page_token(page.cursor) }))
}

/// A watch would outlast temporary keys, and act beyond a session's policy.
fn author(call: &Call<'_>) -> Result<Value> {
    let (principal, user) = (&call.principal, call.principal.user());
    let has_temporary_keys = principal.is_temporary() && Request::bearer_token(&call.parts).is_none();
    if has_temporary_keys || principal.is_narrowed() || principal.arn() != user.arn() {
        return Err(Error::new(Kind::Forbidden, "a watch needs a user's own keys, and not temporary ones"));
    }
    let Connection { peer: address, is_tls } = call.caller.connection;
    Ok(json!(Author { user: user.name.clone(), id: user.id.clone(), address, is_tls }))
}

impl Authors for TablesFront {
    async fn rights(&self, author: &Value, name: &TableName) -> Result<Arc<dyn SourceRights>, CatalogError> {
        let author = Author::deserialize(author).map_err(|error| CatalogError::Invalid(error.to_string()))?;
        let principal = match self.directory.standing_principal(&author.user, &author.id).await {
            Ok(principal) => principal,
            Err(AuthError::Meta(error)) => return Err(error.into()),
            Err(_) => {
                return Err(CatalogError::Forbidden(format!("the user {} no longer exists", author.user)));
            }
        };
        let connection = Connection { peer: author.address, is_tls: author.is_tls };
        let caller = Caller::new(Some(principal), connection, &HeaderMap::new(), self.catalog.env().now());
        let bucket = self.catalog.bucket(&name.bucket).await?;
        let verdict = match self.catalog.table(name).await {
            Ok(table) => self.require(&caller, WRITE_TABLE, Subject::named(&bucket, name, Some(&table))),
            Err(CatalogError::NoSuchTable(_)) => {
                let has_namespace = match self.catalog.namespace(&name.bucket, &name.namespace).await {
                    Err(error @ CatalogError::Store(_)) => return Err(error),
                    found => found.is_ok(),
                };
                let actions: &[&str] =
                    if has_namespace { &["CreateTable"] } else { &["CreateTable", "CreateNamespace"] };
                let namespace = Subject { namespace: Some(&name.namespace), ..Subject::bucket(&bucket) };
                self.require(&caller, actions, namespace).and_then(|()| {
                    self.require(&caller, &["PutTableData"], Subject::named(&bucket, name, None))
                })
            }
            Err(error) => return Err(error),
        };
        verdict.map_err(|error| CatalogError::Forbidden(error.message))?;
        let rights: Arc<dyn SourceRights> = Arc::new(ObjectRights(caller));
        Ok(rights)
    }
}
