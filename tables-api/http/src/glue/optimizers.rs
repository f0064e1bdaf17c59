//! Table optimizers, as a view of the table's maintenance settings. Every table has all three from the start, so
//! creating one sets it and deleting one turns it off.

use nunatak_catalog::{Job, JobOutcome, JobReport, MaintenanceSettings, Strategy, Table};
use serde_json::{Value, json};

use super::{Input, error_detail, seconds};
use crate::{Call, Error, Result};

const MAX_BATCH: usize = 100;

/// Each type of optimizer, with its section of a configuration.
const OPTIMIZERS: [(&str, &str, Job); 3] = [
    ("compaction", "compactionConfiguration", Job::Compaction),
    ("retention", "retentionConfiguration", Job::Expiry),
    ("orphan_file_deletion", "orphanFileDeletionConfiguration", Job::Orphans),
];

async fn find(input: &Input<'_>, action: &str) -> Result<(Table, &'static str, Job)> {
    let table =
        input.call.table_for(&[action], &input.bucket, &input.named_table("TableName").await?).await?;
    let wanted: &str = input.member("Type")?;
    let optimizer = OPTIMIZERS.into_iter().find(|(name, ..)| *name == wanted);
    let (_, section, job) =
        optimizer.ok_or_else(|| Error::invalid(format!("{wanted} is not a type of optimizer")))?;
    Ok((table.record, section, job))
}

fn describe_run(report: &JobReport) -> Value {
    json!({
        "eventType": if report.outcome == JobOutcome::Failed { "failed" } else { "completed" },
        "startTimestamp": seconds(report.time - report.duration),
        "endTimestamp": seconds(report.time),
        "error": (!report.problems.is_empty()).then(|| report.problems.join("; ")),
    })
}

async fn describe(input: &Input<'_>) -> Result<Value> {
    let (table, section, job) = find(input, "GetTableMaintenanceConfiguration").await?;
    let MaintenanceSettings { compaction, expiry, .. } = &table.maintenance;
    let orphans = table.maintenance.orphan_removal(&input.bucket);
    let (enabled, settings) = match job {
        // Glue has no word for following the table's sort order.
        Job::Compaction if compaction.strategy == Strategy::Auto => {
            (compaction.enabled, json!({ "strategy": "binpack" }))
        }
        Job::Compaction => (compaction.enabled, json!({ "strategy": compaction.strategy })),
        Job::Orphans => {
            (orphans.enabled, json!({ "orphanFileRetentionPeriodInDays": orphans.unreferenced_days }))
        }
        _ => (
            expiry.enabled,
            json!({
                "snapshotRetentionPeriodInDays": expiry.max_age_hours.div_ceil(24),
                "numberOfSnapshotsToRetain": expiry.min_snapshots,
                "cleanExpiredFiles": true,
            }),
        ),
    };
    let configuration = json!({ "enabled": enabled, section: { "icebergConfiguration": settings } });
    let last_run = input.call.catalog().jobs(table.id).await?.last(job).map(describe_run);
    Ok(json!({ "type": input.body["Type"], "configuration": configuration, "lastRun": last_run }))
}

fn reply(input: &Input<'_>, member: &str, value: Value) -> Value {
    json!({ "CatalogId": input.bucket.owner, "DatabaseName": input.body["DatabaseName"], "TableName": input.body["TableName"], member: value })
}

pub async fn get(input: &Input<'_>) -> Result<Value> {
    Ok(reply(input, "TableOptimizer", describe(input).await?))
}

pub async fn runs(input: &Input<'_>) -> Result<Value> {
    let ((table, _, job), catalog) =
        (find(input, "GetTableMaintenanceJobStatus").await?, input.call.catalog());
    let (jobs, history) = (catalog.jobs(table.id).await?, catalog.job_history(table.id).await?);
    let earlier = history.iter().filter(|(other, _)| *other == job).map(|(_, report)| report);
    let mut runs: Vec<_> = jobs.last(job).into_iter().chain(earlier).map(describe_run).collect();
    runs.dedup();
    Ok(reply(input, "TableOptimizerRuns", runs.into()))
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

/// What a request sets. The rest stays as it is.
#[derive(Default)]
struct Wanted {
    enabled: bool,
    days: Option<u32>,
    count: Option<u32>,
    strategy: Option<Strategy>,
}

/// `roleArn` and `vpcConfiguration` say where Glue would run the job, which here is always the server itself.
pub async fn put(input: &Input<'_>) -> Result<Value> {
    let (table, section, job) = find(input, "PutTableMaintenanceConfiguration").await?;
    let configuration = &input.body["TableOptimizerConfiguration"];
    let mut wanted = Wanted { enabled: configuration["enabled"] != false, ..Wanted::default() };
    for (name, value) in configuration[section]["icebergConfiguration"].as_object().into_iter().flatten() {
        let number =
            || value.as_u64().filter(|number| (1..=1_000_000).contains(number)).map(|number| number as u32);
        let number = || number().ok_or_else(|| Error::invalid(format!("{name} is from 1 to 1000000")));
        match (job, name.as_str()) {
            (Job::Expiry, "snapshotRetentionPeriodInDays")
            | (Job::Orphans, "orphanFileRetentionPeriodInDays") => {
                wanted.days = Some(number()?);
            }
            (Job::Expiry, "numberOfSnapshotsToRetain") => wanted.count = Some(number()?),
            (Job::Compaction, "strategy") => {
                wanted.strategy = Some(input.call.strategy_for(&table, value).await?)
            }
            (Job::Expiry, "cleanExpiredFiles") if value == true => {}
            (Job::Orphans, "location")
                if value.as_str().map(|at| at.trim_end_matches('/')) == Some(&table.location) => {}
            _ => return Err(Error::not_implemented(format_args!("the optimizer setting {name} = {value}"))),
        }
    }
    configure(input, &table, job, wanted).await
}

pub async fn delete(input: &Input<'_>) -> Result<Value> {
    let (table, _, job) = find(input, "PutTableMaintenanceConfiguration").await?;
    configure(input, &table, job, Wanted::default()).await
}

async fn configure(input: &Input<'_>, table: &Table, job: Job, wanted: Wanted) -> Result<Value> {
    let Wanted { enabled, days, count, strategy } = wanted;
    let change = |table: &mut Table| {
        let MaintenanceSettings { compaction, expiry, orphans, .. } = &mut table.maintenance;
        match job {
            Job::Compaction => {
                (compaction.enabled, compaction.strategy) =
                    (enabled, strategy.unwrap_or(compaction.strategy));
            }
            Job::Orphans => {
                let orphans = orphans.get_or_insert_with(|| input.bucket.orphan_removal.clone());
                (orphans.enabled, orphans.unreferenced_days) =
                    (enabled, days.unwrap_or(orphans.unreferenced_days));
            }
            _ => {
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
