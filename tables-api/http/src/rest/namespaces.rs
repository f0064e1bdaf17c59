//! The namespace routes.

use std::collections::BTreeMap;

use nunatak_catalog::{Namespace, TableBucket};
use serde::Deserialize;
use serde_json::json;

use super::levels;
use crate::call::{no_content, ok, page_token};
use crate::{Call, Error, Kind, Response, Result};

type Properties = BTreeMap<String, String>;

pub async fn list(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    call.require_on_bucket("ListNamespaces", bucket, None)?;
    // Some clients escape the separator twice.
    let parent = call
        .query
        .get("parent")
        .filter(|parent| !parent.is_empty())
        .map(|parent| levels(&parent.replace("%1F", "\u{1f}")));
    let (after, limit) = call.paging("pageToken", "pageSize", usize::MAX)?;
    let page = call
        .catalog()
        .list_namespaces(&bucket.name, &parent.unwrap_or_default(), "", after.as_deref(), limit)
        .await?;
    let namespaces: Vec<_> = page.items.into_iter().map(|namespace| namespace.levels).collect();
    ok(&json!({ "namespaces": namespaces, "next-page-token": page_token(page.cursor) }))
}

pub async fn create(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        namespace: Vec<String>,
        properties: Option<Properties>,
    }
    let Body { namespace, properties } = call.json()?;
    let properties = properties.unwrap_or_default();
    call.require_on_bucket("CreateNamespace", bucket, Some(&namespace))?;
    if !call.is_replay {
        call.catalog()
            .create_namespace(&bucket.name, &namespace, properties.clone(), Properties::new())
            .await?;
    }
    ok(&json!({ "namespace": namespace, "properties": properties }))
}

pub async fn load(call: &Call<'_>, bucket: &TableBucket, levels: &[String]) -> Result<Response> {
    call.require_on_bucket("GetNamespace", bucket, Some(levels))?;
    let namespace = call.catalog().namespace(&bucket.name, levels).await?;
    if call.parts.method == "HEAD" {
        no_content()
    } else {
        ok(&json!({ "namespace": levels, "properties": namespace.properties }))
    }
}

pub async fn update(call: &Call<'_>, bucket: &TableBucket, levels: &[String]) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        removals: Option<Vec<String>>,
        updates: Option<Properties>,
    }
    call.require_on_bucket("CreateNamespace", bucket, Some(levels))?;
    let Body { removals, updates } = call.json()?;
    let (removals, updates) = (removals.unwrap_or_default(), updates.unwrap_or_default());
    if let Some(name) = removals.iter().find(|name| updates.contains_key(*name)) {
        return Err(Error::new(Kind::Contradictory, format!("the property {name} is both set and removed")));
    }
    let change = |namespace: &mut Namespace| {
        removals.iter().for_each(|name| _ = namespace.properties.remove(name));
        namespace.properties.extend(updates.clone());
        Ok(())
    };
    let before = if call.is_replay {
        None
    } else {
        Some(call.catalog().update_namespace(&bucket.name, levels, change).await?)
    };
    let (removed, missing): (Vec<_>, Vec<_>) =
        removals.iter().partition(|name| before.as_ref().is_none_or(|before| before.contains_key(*name)));
    ok(&json!({ "updated": updates.keys().collect::<Vec<_>>(), "removed": removed, "missing": missing }))
}

/// The specification has no way to create a function, so every namespace has none.
pub async fn functions(
    call: &Call<'_>,
    bucket: &TableBucket,
    levels: &[String],
    name: Option<&str>,
) -> Result<Response> {
    call.require_on_bucket("ListTables", bucket, Some(levels))?;
    call.catalog().namespace(&bucket.name, levels).await?;
    match name {
        Some(name) => Err(Error::new(Kind::NoSuchFunction, format!("Function does not exist: {name}"))),
        None => ok(&json!({ "identifiers": [] })),
    }
}

pub async fn drop(call: &Call<'_>, bucket: &TableBucket, levels: &[String]) -> Result<Response> {
    call.require_on_bucket("DeleteNamespace", bucket, Some(levels))?;
    call.catalog().drop_namespace(&bucket.name, levels).await?;
    no_content()
}
