//! The replication configurations of tables and table buckets, and a table's status.

use std::collections::HashSet;

use nunatak_auth::Remote;
use nunatak_catalog::replication::Rule;
use nunatak_catalog::{Table, TableBucket, TableName};
use nunatak_meta::iso_time;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{bucket_at, ok, tables};
use crate::call::no_content;
use crate::{Call, Error, Kind, Response, Result};

const MAX_DESTINATIONS: usize = 5;
const MAX_ARN_BYTES: usize = 256;
const SERVICE: &str = "replication.s3tables.amazonaws.com";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Configuration {
    role: String,
    rules: [Destinations; 1],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Destinations {
    destinations: Vec<Destination>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Destination {
    #[serde(rename = "destinationTableBucketARN")]
    arn: String,
}

/// What a description of a table says in addition if that is a replica.
pub fn describe_replica(table: &Table, reply: &mut Value) {
    if let Some(replica) = table.replica() {
        reply["managedByService"] = json!(SERVICE);
        reply["managedTableInformation"] =
            json!({ "replicationInformation": { "sourceTableARN": replica.source_arn } });
    }
}

fn parameter<'a>(call: &'a Call<'_>, name: &str) -> Result<&'a str> {
    call.query.get(name).ok_or_else(|| Error::invalid(format!("{name} is missing")))
}

fn missing() -> Error {
    Error::new(Kind::NotFound, "there is no replication configuration")
}

fn destination_name(arn: &str) -> Option<&str> {
    let parts: Vec<&str> = arn.split(':').collect();
    let ["arn", _, "s3tables", _, account, resource] = parts[..] else { return None };
    let name = resource.strip_prefix("bucket/")?;
    let is_account = account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit());
    let is_name = (3..=63).contains(&name.len())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
    (arn.len() <= MAX_ARN_BYTES && is_account && is_name).then_some(name)
}

/// The request's rule, if the caller may pass its role.
fn requested_rule(call: &Call<'_>) -> Result<Rule> {
    #[derive(Deserialize)]
    struct Body {
        configuration: Configuration,
    }
    let Configuration { role, rules: [Destinations { destinations }] } = call.json::<Body>()?.configuration;
    let unknown =
        || Error::invalid(format!("the role {role} is not the name of one of the server's remotes"));
    let remote = Remote::of_role(&call.front.remotes, &role).ok_or_else(unknown)?;
    remote.require_passable(&call.caller, call.front.directory.root_account())?;

    if !(1..=MAX_DESTINATIONS).contains(&destinations.len()) {
        return Err(Error::invalid(format!("a rule has 1 to {MAX_DESTINATIONS} destinations")));
    }
    let mut names = HashSet::new();
    for Destination { arn } in &destinations {
        let name = destination_name(arn)
            .ok_or_else(|| Error::invalid(format!("{arn} is not a table bucket's ARN")))?;
        if !names.insert(name) {
            return Err(Error::invalid(format!("the destination {name} is named twice")));
        }
    }
    let arns = destinations.into_iter().map(|destination| destination.arn).collect();
    Ok(call.catalog().new_replication_rule(role, arns))
}

fn describe(rule: Option<&Rule>) -> Result<Response> {
    let rule = rule.ok_or_else(missing)?;
    let destinations: Vec<_> =
        rule.destinations.iter().map(|arn| json!({ "destinationTableBucketARN": arn })).collect();
    ok(json!({
        "versionToken": rule.token,
        "configuration": { "role": rule.role, "rules": [{ "destinations": destinations }] },
    }))
}

fn accepted(rule: &Rule) -> Result<Response> {
    ok(json!({ "versionToken": rule.token, "status": "Success" }))
}

pub async fn of_bucket(call: &Call<'_>, method: &str) -> Result<Response> {
    let bucket = bucket_at(call, parameter(call, "tableBucketARN")?).await?;
    let (held, token) = (bucket.replication.as_deref(), call.query.get("versionToken"));
    match method {
        "GET" => {
            call.require_on_bucket("GetTableBucketReplication", &bucket, None)?;
            describe(held)
        }
        "PUT" => {
            call.require_on_bucket("PutTableBucketReplication", &bucket, None)?;
            // Replication must not become a way to read a table.
            let every =
                TableName { bucket: bucket.name.clone(), namespace: vec!["*".into()], name: "*".into() };
            call.require_on_table(&["GetTableData"], &bucket, &every, None)?;
            let rule = requested_rule(call)?;
            call.catalog().replicate_bucket(&bucket.name, Some(&rule), token).await?;
            accepted(&rule)
        }
        "DELETE" => {
            call.require_on_bucket("DeleteTableBucketReplication", &bucket, None)?;
            held.ok_or_else(missing)?;
            call.catalog().replicate_bucket(&bucket.name, None, token).await?;
            no_content()
        }
        _ => Err(call.unknown_route()),
    }
}

async fn find(call: &Call<'_>, actions: &[&str]) -> Result<(TableBucket, Table)> {
    let (bucket, table) = tables::by_arn(call, parameter(call, "tableArn")?).await?;
    call.require_on_table(actions, &bucket, &table.name, Some(&table))?;
    Ok((bucket, table))
}

pub async fn of_table(call: &Call<'_>, method: &str) -> Result<Response> {
    match method {
        "GET" => {
            let (_, table) = find(call, &["GetTableReplication"]).await?;
            describe(table.replication.rule.as_deref().filter(|_| !table.is_companion))
        }
        "PUT" => {
            let (_, table) = find(call, &["PutTableReplication", "GetTableData"]).await?;
            let rule = requested_rule(call)?;
            call.catalog().replicate_table(&table, Some(&rule), call.query.get("versionToken")).await?;
            accepted(&rule)
        }
        "DELETE" => {
            let (_, table) = find(call, &["DeleteTableReplication"]).await?;
            let token = parameter(call, "versionToken")?;
            table.replication.rule.as_ref().ok_or_else(missing)?;
            call.catalog().replicate_table(&table, None, Some(token)).await?;
            no_content()
        }
        _ => Err(call.unknown_route()),
    }
}

pub async fn status(call: &Call<'_>) -> Result<Response> {
    let (bucket, table) = find(call, &["GetTableReplicationStatus"]).await?;
    let (rule, mut destinations) = (table.replication_rule(&bucket).ok_or_else(missing)?, Vec::new());
    for arn in &rule.destinations {
        let progress = call.catalog().replication_progress(table.id, rule, arn).await?;
        let mut status =
            json!({ "replicationStatus": progress.state(&table), "destinationTableBucketArn": arn });
        if let Some(replica) = &progress.replica_arn {
            status["destinationTableArn"] = json!(replica);
        }
        if let Some(sent) = &progress.sent {
            status["lastSuccessfulReplicatedUpdate"] =
                json!({ "metadataLocation": sent.metadata_location, "timestamp": iso_time(sent.time) });
        }
        if let Some(failure) = &progress.failure {
            status["failureMessage"] = json!(failure.cause);
        }
        destinations.push(status);
    }
    ok(json!({ "sourceTableArn": call.table_arn(&bucket, table.id), "destinations": destinations }))
}
