//! Nunatak's own API under `/_nunatak/v1/`: users, the keyring, and the way to the table routes.

use nunatak_auth::{Access, KeyPair, NewUser, User, canonical_id, trail};

use nunatak_store::DeleteRequest;
use nunatak_tables_http::{Call, Error, Request, Response, Result, json_response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::router::Router;

pub async fn handle(router: &Router, request: Request) -> Result<Response> {
    let front = &router.tables;
    if !request.parts.uri.path().starts_with("/_nunatak/v1/") {
        return Err(Error::not_implemented(request.parts.uri.path()));
    }
    if request.is_load() {
        return front.handle_load(request).await;
    }
    if request.is_for_replica() {
        return Box::pin(front.handle_replica(request)).await;
    }
    let call = front.authenticate(request).await?;
    let segments = call.segments(2)?;
    match &segments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        path @ (["session" | "connect" | "preview"] | ["tables", _, "sample"]) => {
            Box::pin(super::console::route(&call, &router.s3, path)).await
        }
        ["tables", rest @ ..] => call.route_tables(rest).await,
        [route @ ("check" | "backup")] => router.safekeeping.handle(&call, route).await,
        path => Ok(json_response(200, &administer(&call, router, path).await?)),
    }
}

/// These routes change who can do what, so they belong to the root account and have one action.
async fn administer(call: &Call<'_>, router: &Router, path: &[&str]) -> Result<Value> {
    let Router { tiers, plugins, cluster, .. } = router;
    let (directory, store) = (&call.front.directory, call.front.catalog.store());
    call.caller.require(&Access::new("nunatak:Administer", "*", directory.root_account()))?;
    Ok(match (call.parts.method.as_str(), path) {
        ("GET", ["users"]) => directory.list_users().await?.iter().map(describe).collect(),
        ("POST", ["users"]) => {
            let user = call.json::<NewUser>()?;
            trail::note_resource(|| format!("/_nunatak/v1/users/{}", user.name));
            with_keys(directory.add_user(user).await?)
        }
        ("DELETE", ["users", name]) => directory.remove_user(name).await.map(|()| json!({ "name": name }))?,
        ("PUT", ["users", name, "policy"]) => {
            #[derive(Deserialize)]
            struct Body {
                policy: String,
            }
            directory
                .set_policy(name, Some(call.json::<Body>()?.policy))
                .await
                .map(|()| json!({ "name": name }))?
        }
        ("POST", ["users", name, "keys"]) => with_keys(directory.add_key(name).await?),
        ("DELETE", ["users", name, "keys", key]) => {
            directory.remove_key(name, key).await.map(|()| json!({ "name": name }))?
        }
        ("GET", ["kms"]) => {
            store.kms_key_names().await?.iter().map(|name| describe_key(call, name)).collect()
        }
        ("PUT", ["kms", name]) => store.add_kms_key(name).await.map(|()| describe_key(call, name))?,
        ("POST", ["force-delete"]) => force_delete(call).await?,
        ("GET", ["cluster"]) => {
            cluster.as_ref().ok_or_else(|| Error::invalid("this server is a single node"))?.status().await?
        }
        (_, ["plugins", rest @ ..]) => super::plugins::handle(plugins, call, rest).await?,
        (_, ["tiers" | "mounts", ..]) => tiers.handle(call, path).await?,
        (_, ["pulls", rest @ ..]) => super::pulls::handle(call, router, rest).await?,
        (_, ["replication", rest @ ..]) => {
            Box::pin(super::replication::handle(call, &router.replication, rest)).await?
        }
        _ => return Err(call.unknown_route()),
    })
}

fn describe(user: &User) -> Value {
    json!({
        "name": user.name,
        "account": user.account,
        "arn": user.arn(),
        "canonical_id": canonical_id(&user.account),
        "email": user.email,
        "access_keys": user.access_keys().collect::<Vec<_>>(),
        "policy": user.policy,
    })
}

fn with_keys((user, keys): (User, KeyPair)) -> Value {
    let mut described = describe(&user);
    described["access_key"] = keys.access_key.into();
    described["secret_key"] = keys.secret_key.into();
    described
}

fn describe_key(call: &Call<'_>, name: &str) -> Value {
    let (region, account) = (&call.front.settings.region, call.front.directory.root_account());
    json!({ "name": name, "arn": format!("arn:aws:kms:{region}:{account}:key/{name}") })
}

/// Deletes an object even though a table can reach it. Object lock still holds.
async fn force_delete(call: &Call<'_>) -> Result<Value> {
    #[derive(Deserialize)]
    struct Body {
        path: String,
    }
    let (Body { path }, catalog) = (call.json()?, &call.front.catalog);
    trail::note_resource(|| path.clone());
    let file = catalog.files().find(&path).await?;
    let request = DeleteRequest { ignores_tables: true, ..DeleteRequest::default() };
    catalog.store().delete(&file.bucket, &file.location.key, &request).await?;
    tracing::warn!(path, by = call.principal.arn(), "an object was deleted without the guard on live files");
    Ok(json!({ "deleted": path }))
}
