//! Maintenance configuration and job status.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use nunatak_catalog::{
    Compaction, Job, OrphanRemoval, SnapshotExpiry, Strategy, Table, TableBucket, TableName,
};
use nunatak_meta::iso_time;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ok;
use crate::call::no_content;
use crate::own::JobStatus;
use crate::{Call, Error, Response, Result};

const COMPACTION: &str = "icebergCompaction";
const EXPIRY: &str = "icebergSnapshotManagement";
const ORPHANS: &str = "icebergUnreferencedFileRemoval";
pub const POSITIVE: RangeInclusive<u32> = 1..=i32::MAX as u32;

pub fn status_word(enabled: bool) -> &'static str {
    if enabled { "enabled" } else { "disabled" }
}

pub fn is_enabled(status: Option<&str>) -> Result<bool> {
    match status {
        None | Some("enabled") => Ok(true),
        Some("disabled") => Ok(false),
        Some(other) => Err(Error::invalid(format!("the status is enabled or disabled, not {other}"))),
    }
}

fn describe(job: &str, enabled: bool, settings: Value) -> Value {
    json!({ "status": status_word(enabled), "settings": { job: settings } })
}

/// One job's part of a request.
struct Requested {
    enabled: bool,
    settings: BTreeMap<String, Value>,
}

impl Requested {
    fn read(call: &Call<'_>, job: &str, known: [&str; 2]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Configuration {
            status: Option<String>,
            #[serde(default)]
            settings: BTreeMap<String, BTreeMap<String, Value>>,
        }
        #[derive(Deserialize)]
        struct Body {
            value: Configuration,
        }
        let Body { value: Configuration { status, mut settings } } = call.json()?;
        let own = settings.remove(job).unwrap_or_default();
        if let Some(name) =
            settings.keys().chain(own.keys().filter(|name| !known.contains(&name.as_str()))).next()
        {
            return Err(Error::invalid(format!("{name} is not a setting of {job}")));
        }
        Ok(Self { enabled: is_enabled(status.as_deref())?, settings: own })
    }

    fn number(&self, name: &str, range: RangeInclusive<u32>, default: u32) -> Result<u32> {
        let number = self.settings.get(name).map_or(Some(default), |value| u32::deserialize(value).ok());
        number
            .filter(|number| range.contains(number))
            .ok_or_else(|| Error::invalid(format!("{name} is from {} to {}", range.start(), range.end())))
    }
}

impl Call<'_> {
    /// Reads a compaction strategy, which must suit the table.
    pub(crate) async fn strategy_for(&self, table: &Table, strategy: &Value) -> Result<Strategy> {
        let strategy = Strategy::deserialize(strategy)
            .map_err(|_| Error::invalid("the strategy is auto, binpack, sort or z-order"))?;
        if matches!(strategy, Strategy::Sort | Strategy::ZOrder) {
            let table = self.catalog().load(self.catalog().current(table).await?).await?.metadata;
            if table.sort_order(table.default_sort_order_id).is_none_or(|order| order.fields.is_empty()) {
                return Err(Error::invalid(
                    "sort and z-order take their columns from the table's sort order, and it has none",
                ));
            }
        }
        Ok(strategy)
    }
}

pub async fn get(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let table = call.table_for(&["GetTableMaintenanceConfiguration"], bucket, name).await?;
    let (compaction, expiry) = (&table.maintenance.compaction, &table.maintenance.expiry);
    let packing = json!({ "targetFileSizeMB": compaction.target_file_mb, "strategy": compaction.strategy });
    let keeping =
        json!({ "minSnapshotsToKeep": expiry.min_snapshots, "maxSnapshotAgeHours": expiry.max_age_hours });
    let configuration = json!({ COMPACTION: describe(COMPACTION, compaction.enabled, packing), EXPIRY: describe(EXPIRY, expiry.enabled, keeping) });
    ok(json!({ "tableARN": call.table_arn(bucket, table.public_id()), "configuration": configuration }))
}

pub async fn put(call: &Call<'_>, bucket: &TableBucket, name: &TableName, job: &str) -> Result<Response> {
    let table = call.table_for(&["PutTableMaintenanceConfiguration"], bucket, name).await?;
    let (mut compaction, mut expiry) = (None, None);
    match job {
        COMPACTION => {
            let (wanted, default) =
                (Requested::read(call, job, ["targetFileSizeMB", "strategy"])?, Compaction::default());
            let strategy = match wanted.settings.get("strategy") {
                Some(strategy) => call.strategy_for(&table, strategy).await?,
                None => default.strategy,
            };
            let target_file_mb = wanted.number("targetFileSizeMB", 1..=4096, default.target_file_mb)?;
            compaction = Some(Compaction { enabled: wanted.enabled, target_file_mb, strategy });
        }
        EXPIRY => {
            let (wanted, default) = (
                Requested::read(call, job, ["minSnapshotsToKeep", "maxSnapshotAgeHours"])?,
                SnapshotExpiry::default(),
            );
            expiry = Some(SnapshotExpiry {
                enabled: wanted.enabled,
                min_snapshots: wanted.number("minSnapshotsToKeep", POSITIVE, default.min_snapshots)?,
                max_age_hours: wanted.number("maxSnapshotAgeHours", POSITIVE, default.max_age_hours)?,
            });
        }
        _ => return Err(Error::invalid(format!("a table's jobs are {COMPACTION} and {EXPIRY}"))),
    }
    let change = |table: &mut Table| {
        compaction.iter().for_each(|compaction| table.maintenance.compaction = compaction.clone());
        expiry.iter().for_each(|expiry| table.maintenance.expiry = expiry.clone());
        Ok(())
    };
    call.catalog().update_table(&table, change).await?;
    no_content()
}

pub fn describe_status(status: &JobStatus<'_>) -> Value {
    let mut described = json!({ "status": status.word() });
    if let Some(last) = status.last {
        described["lastRunTimestamp"] = json!(iso_time(last.time));
    }
    if let Some(trouble) = status.trouble() {
        described["failureMessage"] = json!(trouble);
    }
    described
}

pub async fn status(call: &Call<'_>, bucket: &TableBucket, name: &TableName) -> Result<Response> {
    let table = call.table_for(&["GetTableMaintenanceJobStatus"], bucket, name).await?;
    let jobs = call.catalog().jobs(table.id).await?;
    let status: Value = [(COMPACTION, Job::Compaction), (EXPIRY, Job::Expiry), (ORPHANS, Job::Orphans)]
        .into_iter()
        .map(|(name, job)| (name, describe_status(&JobStatus::of(job, &table, bucket, &jobs))))
        .collect();
    ok(json!({ "tableARN": call.table_arn(bucket, table.public_id()), "status": status }))
}

pub fn get_of_bucket(call: &Call<'_>, bucket: &TableBucket) -> Result<Response> {
    call.require_on_bucket("GetTableBucketMaintenanceConfiguration", bucket, None)?;
    let periods = json!({ "unreferencedDays": bucket.orphan_removal.unreferenced_days, "nonCurrentDays": bucket.orphan_removal.noncurrent_days });
    ok(
        json!({ "tableBucketARN": call.arn(&bucket.owner, &bucket.name), "configuration": { ORPHANS: describe(ORPHANS, bucket.orphan_removal.enabled, periods) } }),
    )
}

pub async fn put_of_bucket(call: &Call<'_>, bucket: &TableBucket, job: &str) -> Result<Response> {
    call.require_on_bucket("PutTableBucketMaintenanceConfiguration", bucket, None)?;
    if job != ORPHANS {
        return Err(Error::invalid(format!("a table bucket's only job is {ORPHANS}")));
    }
    let (wanted, default) =
        (Requested::read(call, job, ["unreferencedDays", "nonCurrentDays"])?, OrphanRemoval::default());
    let periods = OrphanRemoval {
        enabled: wanted.enabled,
        unreferenced_days: wanted.number("unreferencedDays", POSITIVE, default.unreferenced_days)?,
        noncurrent_days: wanted.number("nonCurrentDays", POSITIVE, default.noncurrent_days)?,
    };
    let change = |bucket: &mut TableBucket| {
        bucket.orphan_removal = periods.clone();
        Ok(())
    };
    call.catalog().update_bucket(&bucket.name, change).await?;
    no_content()
}
