//! Dropped tables: listing them, bringing one back, and deleting its files early.

use nunatak_catalog::{CatalogError, Dropped, TableBucket};
use nunatak_meta::iso_time;
use serde::Deserialize;
use serde_json::json;

use super::parse_name;
use crate::access::READ_TABLE;
use crate::call::ok;
use crate::{Call, Error, Response, Result};

pub async fn list(call: &Call<'_>) -> Result<Response> {
    let account = call.require_in_account("ListTableBuckets", "*")?;
    let buckets = call.catalog().list_buckets(account, "", None, usize::MAX).await?.items;
    let is_visible = |Dropped { table, .. }: &Dropped| {
        let bucket =
            buckets.iter().find(|bucket| bucket.name == table.name.bucket && bucket.created <= table.created);
        bucket.is_some_and(|bucket| {
            call.require_on_bucket("ListTables", bucket, Some(&table.name.namespace)).is_ok()
        })
    };
    let describe = |dropped: &Dropped| {
        let until = call.front.maintenance.grace_ends(dropped).map(iso_time);
        json!({
            "table": dropped.table.name.to_string(),
            "dropped": iso_time(dropped.time),
            "purge_at": until.as_ref().filter(|_| dropped.purge),
            "restorable_until": until,
        })
    };
    ok(&call.catalog().list_dropped(is_visible).await?.iter().map(describe).collect::<Vec<_>>())
}

/// The table of that name that was dropped last, if the caller may do `actions` on it.
async fn find(call: &Call<'_>, actions: &[&str], dotted: &str) -> Result<(TableBucket, Dropped)> {
    let name = parse_name(dotted)?;
    let bucket = call.catalog().bucket(&name.bucket).await?.record;
    // An earlier table bucket of this name may have had another owner.
    let is_meant =
        |Dropped { table, .. }: &Dropped| table.name.to_string() == dotted && bucket.created <= table.created;
    let found = call.catalog().list_dropped(is_meant).await?.into_iter().next();
    let table = found.as_ref().map(|dropped| &dropped.table);
    call.require_on_table(actions, &bucket, table.map_or(&name, |table| &table.name), table)?;
    let missing =
        || CatalogError::NoSuchTable(format!("no dropped table {dotted} is within its grace period"));
    Ok((bucket, found.ok_or_else(missing)?))
}

pub async fn undrop(call: &Call<'_>, dotted: &str) -> Result<Response> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        #[serde(rename = "as")]
        new_name: Option<String>,
    }
    let (Body { new_name }, (bucket, Dropped { table, .. })) =
        (call.json()?, find(call, READ_TABLE, dotted).await?);
    let name = new_name.as_deref().map_or(Ok(table.name.clone()), parse_name)?;
    if name.bucket != bucket.name {
        return Err(Error::invalid("a table comes back in the table bucket that it was dropped from"));
    }
    call.require_to_create(&bucket, &name)?;
    if name != table.name {
        call.require_on_table(&["RenameTable"], &bucket, &table.name, Some(&table))?;
    }
    call.catalog().undrop(table.id, &name, &*call.rights).await?;
    ok(&json!({ "table": name.to_string() }))
}

pub async fn purge(call: &Call<'_>, dotted: &str) -> Result<Response> {
    let (_, dropped) = find(call, &["DeleteTable"], dotted).await?;
    let is_complete = call.front.maintenance.purge(dropped.table.id).await?;
    ok(&json!({ "table": dotted, "files_remain": !is_complete }))
}
