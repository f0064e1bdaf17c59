//! Record expiration.

use nunatak_catalog::{Job, RecordExpiry, Table, TableBucket};
use nunatak_maintenance::time_column;
use serde::Deserialize;
use serde_json::json;

use super::maintenance::{POSITIVE, describe_status, is_enabled, status_word};
use super::{ok, tables};
use crate::call::no_content;
use crate::own::JobStatus;
use crate::{Call, Error, Response, Result};

async fn find(call: &Call<'_>, actions: &[&str]) -> Result<(TableBucket, Table)> {
    let arn = call.query.get("tableArn").ok_or_else(|| Error::invalid("tableArn is missing"))?;
    let (bucket, table) = tables::by_arn(call, arn).await?;
    call.require_on_table(actions, &bucket, &table.name, Some(&table))?;
    Ok((bucket, table))
}

pub async fn put(call: &Call<'_>) -> Result<Response> {
    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Settings {
        days: Option<u32>,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Configuration {
        status: Option<String>,
        #[serde(default)]
        settings: Settings,
    }
    #[derive(Deserialize)]
    struct Body {
        value: Configuration,
    }
    let (_, table) = find(call, &["PutTableRecordExpirationConfiguration"]).await?;
    let Body { value: Configuration { status, settings: Settings { days } } } = call.json()?;
    let enabled = is_enabled(status.as_deref())?;
    if days.map_or(enabled, |days| !POSITIVE.contains(&days)) {
        return Err(Error::invalid(format!("days is from 1 to {}", POSITIVE.end())));
    }
    let column_id = match enabled {
        true => Some(time_column(
            &call.catalog().load(call.catalog().current(&table).await?).await?.metadata,
            None,
        )?),
        false => None,
    };
    let change = |table: &mut Table| {
        table.maintenance.record_expiry = Some(RecordExpiry { enabled, days, column_id });
        Ok(())
    };
    call.catalog().update_table(&table, change).await?;
    no_content()
}

pub async fn get(call: &Call<'_>) -> Result<Response> {
    let (_, table) = find(call, &["GetTableRecordExpirationConfiguration"]).await?;
    let records = table.maintenance.record_expiry.as_ref();
    let mut configuration = json!({ "status": status_word(records.is_some_and(|records| records.enabled)) });
    if let Some(days) = records.and_then(|records| records.days) {
        configuration["settings"] = json!({ "days": days });
    }
    ok(json!({ "configuration": configuration }))
}

pub async fn status(call: &Call<'_>) -> Result<Response> {
    let (bucket, table) = find(call, &["GetTableRecordExpirationJobStatus"]).await?;
    let jobs = call.catalog().jobs(table.id).await?;
    let status = JobStatus::of(Job::RecordExpiry, &table, &bucket, &jobs);
    let mut reply = describe_status(&status);
    // This call alone spells the word without underscores.
    reply["status"] = json!(status.word().replace('_', ""));
    reply["metrics"] = json!(status.last.map(|last| {
        let removed = last.removed;
        json!({ "deletedDataFiles": removed.files, "deletedRecords": removed.rows, "removedFilesSize": removed.bytes })
    }));
    ok(reply)
}
