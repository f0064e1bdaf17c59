//! Finding, listing, renaming and deleting tables, and their metadata location.

use nunatak_catalog::{CatalogError, Kind, Swap, Table, TableBucket, TableId, TableName, paired_id};
use nunatak_meta::iso_time;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{bucket_at, levels, ok, paging, require_plain_name, table_name};
use crate::access::WRITE_TABLE;
use crate::call::{no_content, page_token};
use crate::{Call, Error, Response, Result};

async fn summary(call: &Call<'_>, bucket: &TableBucket, table: &Table) -> Result<Value> {
    let mut summary = json!({
        "name": table.name.name,
        "namespace": [table.name.namespace.join(".")],
        "type": "customer",
        "tableARN": call.table_arn(bucket, table.public_id()),
        "createdAt": iso_time(table.created),
        "modifiedAt": iso_time(table.modified),
        "namespaceId": call.catalog().namespace(&bucket.name, &table.name.namespace).await?.id,
        "tableBucketId": bucket.id,
    });
    super::replication::describe_replica(table, &mut summary);
    Ok(summary)
}

pub async fn by_arn(call: &Call<'_>, arn: &str) -> Result<(TableBucket, Table)> {
    let (bucket, id) =
        arn.split_once("/table/").ok_or_else(|| Error::invalid(format!("{arn} is not a table's ARN")))?;
    let (bucket, missing) = (bucket_at(call, bucket).await?, || CatalogError::NoSuchTable(arn.into()));
    let id = TableId::try_parse(id).map_err(|_| missing())?;
    let table = match call.catalog().table_by_id(id).await? {
        Some(table) => Some(table.record),
        None => call.catalog().table_by_id(paired_id(id)).await?.and_then(|base| base.companion()),
    };
    let table = table.filter(|table| table.name.bucket == bucket.name).ok_or_else(missing)?;
    Ok((bucket, table))
}

pub async fn get_by_query(call: &Call<'_>) -> Result<Response> {
    match ["tableArn", "tableBucketARN", "namespace", "name"].map(|name| call.query.get(name)) {
        [Some(arn), None, None, None] => {
            let (bucket, table) = by_arn(call, arn).await?;
            get(call, &bucket, &table.name).await
        }
        [None, Some(bucket), Some(namespace), Some(name)] => {
            let bucket = bucket_at(call, bucket).await?;
            get(call, &bucket, &table_name(call, &bucket, namespace, name).await).await
        }
        _ => Err(Error::invalid("a table is named by tableArn, or by tableBucketARN, namespace and name")),
    }
}

pub async fn get(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let table = call.table_for(&["GetTable"], bucket, name).await?;
    let mut reply = summary(call, bucket, &table).await?;
    for account in ["createdBy", "modifiedBy", "ownerAccountId"] {
        reply[account] = json!(bucket.owner);
    }
    reply["format"] = json!("ICEBERG");
    reply["versionToken"] = json!(table.token);
    reply["metadataLocation"] = json!(table.metadata_location);
    reply["warehouseLocation"] = json!(table.location);
    ok(reply)
}

pub async fn list(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    let namespace = match call.query.get("namespace") {
        Some(namespace) => Some(levels(call, bucket, namespace).await),
        None => None,
    };
    call.require_on_bucket("ListTables", bucket, namespace.as_deref())?;
    let (prefix, (after, limit)) = (call.query.get("prefix").unwrap_or_default(), paging(call, "maxTables")?);
    let page = call
        .catalog()
        .list(Kind::Table, &bucket.name, namespace.as_deref(), prefix, after.as_deref(), limit)
        .await?;
    let mut tables = Vec::new();
    for (id, name) in page.items {
        if let Some(table) = call.catalog().listed(id, &name).await? {
            tables.push(summary(call, bucket, &table).await?);
        }
    }
    ok(json!({ "tables": tables, "continuationToken": page_token(page.cursor) }))
}

/// As in AWS, the table's files go with it.
pub async fn delete(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let table = call.table_for(&["DeleteTable"], bucket, name).await?;
    call.catalog().drop_table(&table, true, call.query.get("versionToken")).await?;
    no_content()
}

pub async fn rename(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Body {
        new_namespace_name: Option<String>,
        new_name: Option<String>,
        version_token: Option<String>,
    }
    let (table, body) = (call.table_for(&["RenameTable"], bucket, name).await?, call.json::<Body>()?);
    if body.new_name.is_none() && body.new_namespace_name.is_none() {
        return Err(Error::invalid("a rename needs newName or newNamespaceName"));
    }
    body.new_name.as_deref().map(require_plain_name).transpose()?;
    let mut to = TableName { name: body.new_name.unwrap_or_else(|| name.name.clone()), ..name.clone() };
    if let Some(namespace) = body.new_namespace_name {
        to.namespace = levels(call, bucket, &namespace).await;
    }
    call.require_on_table(&["RenameTable"], bucket, &to, Some(&table))?;
    call.catalog().rename_table(&table, &to, body.version_token.as_deref()).await?;
    no_content()
}

pub async fn get_metadata_location(
    call: &Call<'_>,
    bucket: &TableBucket,
    name: &TableName,
) -> Result<Response> {
    let table = call.table_for(&["GetTableMetadataLocation"], bucket, name).await?;
    ok(
        json!({ "versionToken": table.token, "metadataLocation": table.metadata_location, "warehouseLocation": table.location }),
    )
}

pub async fn update_metadata_location(
    call: &Call<'_>,
    bucket: &TableBucket,
    name: &TableName,
) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Body {
        version_token: String,
        metadata_location: String,
    }
    let (table, body) = (call.table_for(WRITE_TABLE, bucket, name).await?, call.json::<Body>()?);
    let swap = Swap {
        token: Some(&body.version_token),
        path: &body.metadata_location,
        stays_home: true,
        edit: &|_| {},
        rights: &*call.rights,
    };
    let table = call.catalog().swap(&table, swap).await?;
    ok(json!({
        "name": name.name,
        "namespace": [name.namespace.join(".")],
        "tableARN": call.table_arn(bucket, table.id),
        "versionToken": table.token,
        "metadataLocation": table.metadata_location,
    }))
}
