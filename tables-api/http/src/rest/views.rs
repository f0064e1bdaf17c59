//! The view routes. Views are authorized by the actions of tables, on the ARN that ends in `/table/*`.

use nunatak_catalog::metadata::view::{NewView, Requirement, Update};
use nunatak_catalog::{TableBucket, TableName, View};
use serde::Deserialize;
use serde_json::json;

use super::tables::{Registration, Renaming};
use crate::access::{READ_TABLE, WRITE_TABLE};
use crate::call::{no_content, ok};
use crate::{Call, Error, Kind, Response, Result};

fn reply(view: &View) -> Result<Response> {
    ok(&json!({ "metadata-location": view.metadata_location, "metadata": view.metadata, "config": {} }))
}

async fn view_for(call: &Call<'_>, actions: &[&str], bucket: &TableBucket, name: &TableName) -> Result<View> {
    call.require_on_table(actions, bucket, name, None)?;
    Ok(call.catalog().view(name).await?.record)
}

pub async fn create(call: &Call<'_>, bucket: &TableBucket, namespace: Vec<String>) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        name: String,
        location: Option<String>,
    }
    let (Body { name, location }, new) = (call.json()?, call.json::<NewView>()?);
    let name = TableName { bucket: bucket.name.clone(), namespace, name };
    call.require_to_create(bucket, &name)?;
    if call.is_replay {
        return load(call, bucket, &name).await;
    }
    let created = call
        .catalog()
        .create_view(&name, new, location.as_deref().filter(|location| !location.is_empty()), &*call.rights)
        .await;
    // Java's clients tell a bad definition by this type.
    let retype = |error: Error| {
        if error.kind == Kind::Invalid { Error { kind: Kind::IllegalArgument, ..error } } else { error }
    };
    reply(&created.map_err(|error| retype(error.into()))?)
}

pub async fn register(call: &Call<'_>, bucket: &TableBucket, namespace: Vec<String>) -> Result<Response> {
    let Registration { name, metadata_location, .. } = call.json()?;
    let name = TableName { bucket: bucket.name.clone(), namespace, name };
    call.require_to_create(bucket, &name)?;
    if call.is_replay {
        return load(call, bucket, &name).await;
    }
    reply(&call.catalog().register_view(&name, &metadata_location, &*call.rights).await?)
}

pub async fn load(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    reply(&view_for(call, READ_TABLE, bucket, name).await?)
}

pub async fn exists(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    view_for(call, &["GetTable"], bucket, name).await.and(no_content())
}

pub async fn commit(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    #[derive(Deserialize)]
    struct Body {
        requirements: Option<Vec<Requirement>>,
        updates: Vec<Update>,
    }
    let (view, Body { requirements, updates }) =
        (view_for(call, WRITE_TABLE, bucket, name).await?, call.json()?);
    if call.is_replay {
        return reply(&view);
    }
    reply(
        &call
            .catalog()
            .commit_view(&view, &requirements.unwrap_or_default(), &updates, &*call.rights)
            .await?,
    )
}

pub async fn drop(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    call.catalog().drop_view(&view_for(call, &["DeleteTable"], bucket, name).await?).await?;
    no_content()
}

pub async fn rename(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    let [from, to] = call.json::<Renaming>()?.names(bucket);
    call.require_on_table(&["RenameTable"], bucket, &to, None)?;
    call.catalog().rename_view(&view_for(call, &["RenameTable"], bucket, &from).await?, &to).await?;
    no_content()
}
