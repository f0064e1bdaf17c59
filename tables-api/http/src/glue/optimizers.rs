//! Table optimizers, as a view of the table's maintenance settings. Every table has both from the start, so
//! creating one sets it and deleting one turns it off.

use nunatak_catalog::{JobOutcome, JobReport, Table};
use serde_json::{Value, json};

use super::{Input, error_detail, seconds};
use crate::{Call, Error, Result};

const MAX_BATCH: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Optimizer {
    Compaction,
    Retention,
}

impl Optimizer {
    fn parse(name: &str) -> Result<Self> {
        match name {
            "compaction" => Ok(Self::Compaction),
            "retention" => Ok(Self::Retention),
            "orphan_file_deletion" => Err(Error::not_implemented("the optimizer orphan_file_deletion")),
            _ => Err(Error::invalid(format!("{name} is not a type of optimizer"))),
        }
    }
}

async fn find(input: &Input<'_>, action: &str) -> Result<(Table, Optimizer)> {
    let table =
        input.call.table_for(&[action], &input.bucket, &input.named_table("TableName").await?).await?;
    Ok((table.record, Optimizer::parse(input.member("Type")?)?))
}

async fn last_run(input: &Input<'_>, table: &Table, optimizer: Optimizer) -> Result<Option<Value>> {
    let jobs = input.call.catalog().jobs(table.id).await?;
    let describe = |report: JobReport| {
        let has_failed = report.outcome == JobOutcome::Failed;
        let error = (!report.problems.is_empty()).then(|| report.problems.join("; "));
        json!({ "eventType": if has_failed { "failed" } else { "completed" }, "endTimestamp": seconds(report.time), "error": error })
    };
    Ok(if optimizer == Optimizer::Compaction { jobs.compaction } else { jobs.expiry }.map(describe))
}

async fn describe(input: &Input<'_>) -> Result<Value> {
    let (table, optimizer) = find(input, "GetTableMaintenanceConfiguration").await?;
    let expiry = &table.maintenance.expiry;
    let configuration = match optimizer {
        Optimizer::Compaction => json!({
            "enabled": table.maintenance.compaction.enabled,
            "compactionConfiguration": { "icebergConfiguration": { "strategy": "binpack" } },
        }),
        Optimizer::Retention => json!({
            "enabled": expiry.enabled,
            "retentionConfiguration": { "icebergConfiguration": {
                "snapshotRetentionPeriodInDays": expiry.max_age_hours.div_ceil(24),
                "numberOfSnapshotsToRetain": expiry.min_snapshots,
                "cleanExpiredFiles": true,
            } },
        }),
    };
    Ok(
        json!({ "type": input.body["Type"], "configuration": configuration, "lastRun": last_run(input, &table, optimizer).await? }),
    )
}

fn reply(input: &Input<'_>, member: &str, value: Value) -> Value {
    json!({ "CatalogId": input.bucket.owner, "DatabaseName": input.body["DatabaseName"], "TableName": input.body["TableName"], member: value })
}

pub async fn get(input: &Input<'_>) -> Result<Value> {
    Ok(reply(input, "TableOptimizer", describe(input).await?))
}

pub async fn runs(input: &Input<'_>) -> Result<Value> {
    let (table, optimizer) = find(input, "GetTableMaintenanceJobStatus").await?;
    Ok(reply(input, "TableOptimizerRuns", last_run(input, &table, optimizer).await?.into_iter().collect()))
}

pub async fn get_many(call: &Call<'_>, body: &Value) -> Result<Value> {
    let entries = body["Entries"]
        .as_array()
        .filter(|entries| entries.len() <= MAX_BATCH && entries.iter().all(Value::is_object));
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    for entry in entries.ok_or_else(|| Error::invalid("Entries is a list of at most 100 optimizers"))? {
        let single = json!({ "CatalogId": entry["catalogId"], "DatabaseName": entry["databaseName"], "TableName": entry["tableName"], "Type": entry["type"] });
        let mut item = entry.clone();
        match async { describe(&Input::new(call, single).await?).await }.await {
            Ok(optimizer) => {
                item["tableOptimizer"] = optimizer;
                found.push(item);
            }
            Err(error) => {
                item["error"] = error_detail(&error);
                failures.push(item);
            }
        }
    }
    Ok(json!({ "TableOptimizers": found, "Failures": failures }))
}

/// `roleArn` and `vpcConfiguration` say where Glue would run the job, which here is always the server itself.
pub async fn put(input: &Input<'_>) -> Result<Value> {
    let (table, optimizer) = find(input, "PutTableMaintenanceConfiguration").await?;
    let wanted = &input.body["TableOptimizerConfiguration"];
    let section =
        if optimizer == Optimizer::Compaction { "compactionConfiguration" } else { "retentionConfiguration" };
    let (mut days, mut count) = (None, None);
    for (name, value) in wanted[section]["icebergConfiguration"].as_object().into_iter().flatten() {
        let number =
            || value.as_u64().filter(|number| (1..=1_000_000).contains(number)).map(|number| number as u32);
        let number = || number().ok_or_else(|| Error::invalid(format!("{name} is from 1 to 1000000")));
        match name.as_str() {
            "snapshotRetentionPeriodInDays" => days = Some(number()?),
            "numberOfSnapshotsToRetain" => count = Some(number()?),
            "strategy" if value == "binpack" => {}
            "cleanExpiredFiles" if value == true => {}
            _ => return Err(Error::not_implemented(format_args!("the optimizer setting {name} = {value}"))),
        }
    }
    configure(input, &table, optimizer, wanted["enabled"] != false, (days, count)).await
}

pub async fn delete(input: &Input<'_>) -> Result<Value> {
    let (table, optimizer) = find(input, "PutTableMaintenanceConfiguration").await?;
    configure(input, &table, optimizer, false, (None, None)).await
}

async fn configure(
    input: &Input<'_>,
    table: &Table,
    optimizer: Optimizer,
    enabled: bool,
    (days, count): (Option<u32>, Option<u32>),
) -> Result<Value> {
    let change = |table: &mut Table| {
        let expiry = &mut table.maintenance.expiry;
        match optimizer {
            Optimizer::Compaction => table.maintenance.compaction.enabled = enabled,
            Optimizer::Retention => {
                expiry.enabled = enabled;
                expiry.max_age_hours = days.map_or(expiry.max_age_hours, |days| days * 24);
                expiry.min_snapshots = count.unwrap_or(expiry.min_snapshots);
            }
        }
        Ok(())
    };
    input.call.catalog().update_table(table, change).await?;
    Ok(json!({}))
}
