//! PutBucketReplication, GetBucketReplication and DeleteBucketReplication.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nunatak_auth::Remote;
use nunatak_store::StorageClass;
use nunatak_store::config::Versioning;
use nunatak_store::replication::{Destination, Replication, Rule};
use s3s::dto;
use serde::de::IgnoredAny;

use super::peer::Peer;
use crate::bucket_settings::missing;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::filters;

const MAX_RULES: usize = 1000;
const MAX_DESTINATIONS: usize = 28;
const MAX_ID_CHARACTERS: usize = 255;
const MAX_NAME_BYTES: usize = 2048;
const BUCKET_ARN: &str = "arn:aws:s3:::";
/// A remote that is down does not keep a bucket from being configured.
const CHECK_TIME: Duration = Duration::from_secs(5);

fn is_on(status: Option<&str>) -> Result<bool> {
    status.map_or(Ok(false), filters::is_enabled)
}

/// It becomes part of a URL.
fn bucket_name(arn: &str) -> Result<String> {
    let is_name = |name: &&str| {
        (3..=63).contains(&name.len())
            && name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let name = arn.strip_prefix(BUCKET_ARN).filter(is_name);
    name.map(String::from).ok_or_else(|| Error::argument("a destination has the form arn:aws:s3:::BUCKET"))
}

/// It becomes a header.
fn printable(what: &str, text: Option<String>) -> Result<Option<String>> {
    let is_fit = |text: &String| {
        (1..=MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
    };
    if !text.as_ref().is_none_or(is_fit) {
        return Err(Error::argument(format!("{what} has 1 to 2048 printable characters and no spaces")));
    }
    Ok(text)
}

fn require_built(rule: &dto::ReplicationRule) -> Result<()> {
    let destination = &rule.destination;
    let modifications =
        rule.source_selection_criteria.as_ref().and_then(|criteria| criteria.replica_modifications.as_ref());
    let unbuilt = [
        ("AccessControlTranslation", destination.access_control_translation.is_some()),
        ("Metrics", is_on(destination.metrics.as_ref().map(|metrics| metrics.status.as_str()))?),
        ("ReplicationTime", is_on(destination.replication_time.as_ref().map(|time| time.status.as_str()))?),
        ("ReplicaModifications", is_on(modifications.map(|modifications| modifications.status.as_str()))?),
    ];
    match unbuilt.into_iter().find(|(_, is_wanted)| *is_wanted) {
        Some((name, _)) => Err(Error::not_implemented(name)),
        None => Ok(()),
    }
}

fn parse_rule(call: &Call, wanted: dto::ReplicationRule) -> Result<Rule> {
    require_built(&wanted)?;
    let id = wanted.id.filter(|id| !id.is_empty());
    let id = id.unwrap_or_else(|| hex::encode(call.store().env().random::<12>()));
    if id.chars().count() > MAX_ID_CHARACTERS {
        return Err(Error::argument("a rule's id has at most 255 characters"));
    }
    let has_bare_prefix = wanted.filter.is_none();
    let filter = match (wanted.filter, wanted.prefix) {
        (Some(_), Some(_)) => return Err(Error::malformed_xml("a rule has a Filter or a Prefix, not both")),
        (Some(dto::ReplicationRuleFilter { and, prefix, tag }), None) => {
            let and = and.map(|and| dto::LifecycleRuleAndOperator {
                prefix: and.prefix,
                tags: and.tags,
                ..Default::default()
            });
            dto::LifecycleRuleFilter { and, prefix, tag, ..Default::default() }
        }
        (None, prefix) => dto::LifecycleRuleFilter { prefix, ..Default::default() },
    };
    let filter = filters::parse(filter)?;
    // The older form, without a Filter, replicates delete markers unless it says otherwise.
    let markers = wanted.delete_marker_replication.and_then(|markers| markers.status);
    let sends_markers = markers.map_or(Ok(has_bare_prefix), |status| filters::is_enabled(status.as_str()))?;
    if sends_markers && !filter.tags.is_empty() {
        return Err(Error::request("a rule that filters by tags cannot replicate delete markers"));
    }
    let kms_objects =
        wanted.source_selection_criteria.and_then(|criteria| criteria.sse_kms_encrypted_objects);
    let kms_key = wanted.destination.encryption_configuration.and_then(|wanted| wanted.replica_kms_key_id);
    if is_on(kms_objects.as_ref().map(|objects| objects.status.as_str()))? != kms_key.is_some() {
        return Err(Error::request("SseKmsEncryptedObjects and ReplicaKmsKeyID need each other"));
    }
    let parse_class = |class: dto::StorageClass| {
        let unknown =
            || Error::new(400, "InvalidStorageClass", format!("{} is not a storage class", class.as_str()));
        StorageClass::parse(class.as_str()).ok_or_else(unknown)
    };
    Ok(Rule {
        id,
        is_enabled: filters::is_enabled(wanted.status.as_str())?,
        priority: wanted.priority,
        filter,
        has_bare_prefix,
        sends_markers,
        sends_existing: is_on(
            wanted.existing_object_replication.as_ref().map(|existing| existing.status.as_str()),
        )?,
        bucket: bucket_name(&wanted.destination.bucket)?,
        account: printable("Account", wanted.destination.account)?,
        class: wanted.destination.storage_class.map(parse_class).transpose()?,
        kms_key: printable("ReplicaKmsKeyID", kms_key)?,
    })
}

fn parse_rules(call: &Call, wanted: Vec<dto::ReplicationRule>) -> Result<Vec<Rule>> {
    // s3s skips the elements that it does not know at the top, and only there.
    let elements: BTreeMap<String, IgnoredAny> = quick_xml::de::from_reader(&*call.document)
        .map_err(|error| Error::malformed_xml(error.to_string()))?;
    if let Some(name) =
        elements.keys().find(|name| !name.starts_with(['@', '$']) && *name != "Role" && *name != "Rule")
    {
        return Err(Error::not_implemented(format_args!("the element {name}")));
    }
    if wanted.len() > MAX_RULES {
        return Err(Error::malformed_xml("a bucket has at most 1000 replication rules"));
    }
    let rules = wanted.into_iter().map(|rule| parse_rule(call, rule)).collect::<Result<Vec<_>>>()?;
    let (mut ids, mut priorities) = (BTreeSet::new(), BTreeSet::new());
    for rule in &rules {
        if !ids.insert(rule.id.clone()) {
            return Err(Error::argument("two rules have the same id"));
        }
        if rule.priority.is_some_and(|priority| !priorities.insert(priority)) {
            return Err(Error::request("two rules have the same priority"));
        }
    }
    Ok(rules)
}

async fn check_destinations(call: &Call, remote: &Remote, names: &BTreeSet<String>) -> Result<()> {
    for name in names {
        let peer = Peer { env: call.store().env(), remote, bucket: name };
        if let Some(defect) = peer.defect().await {
            return Err(Error::request(format!("the bucket {name} of the remote {} {defect}", remote.name)));
        }
    }
    Ok(())
}

pub async fn put(
    call: &Call,
    input: dto::PutBucketReplicationInput,
) -> Result<dto::PutBucketReplicationOutput> {
    let bucket = call.bucket_for("s3:PutReplicationConfiguration")?;
    let dto::ReplicationConfiguration { role, rules } = input.replication_configuration;
    let remote =
        Remote::of_role(&call.shared.settings.remotes, &role).filter(|_| role.len() <= MAX_NAME_BYTES);
    let remote = remote.ok_or_else(|| {
        Error::argument("the role is not arn:aws:iam::ACCOUNT:role/NAME with the name of a configured remote")
    })?;
    remote.require_passable(&call.caller, call.shared.directory.root_account())?;
    let rules = parse_rules(call, rules)?;
    let names: BTreeSet<String> = rules.iter().map(|rule| rule.bucket.clone()).collect();
    if names.len() > MAX_DESTINATIONS {
        return Err(Error::request("a bucket has at most 28 destinations"));
    }
    tokio::time::timeout(CHECK_TIME, Box::pin(check_destinations(call, remote, &names)))
        .await
        .unwrap_or(Ok(()))?;
    call.configure(bucket, |config| {
        if config.versioning != Versioning::Enabled {
            return Err(Error::request("replication needs versioning to be enabled on the bucket"));
        }
        // A destination that stays keeps its queue.
        let old = config.replication.take().filter(|old| old.remote == remote.name);
        let kept = old.map(|old| old.destinations).unwrap_or_default();
        let mut destinations = Vec::new();
        for name in &names {
            let id = kept.iter().find(|kept| kept.bucket == *name).map(|kept| kept.id);
            let id = id.unwrap_or_else(|| call.store().env().random_u64());
            destinations.push(Destination { id, bucket: name.clone() });
        }
        let (role, remote, rules) = (role.clone(), remote.name.clone(), rules.clone());
        config.replication = Some(Replication { role, remote, destinations, rules });
        Ok(())
    })
    .await
}

fn render(rule: &Rule) -> dto::ReplicationRule {
    let dto::LifecycleRuleFilter { and, prefix, tag, .. } = filters::render(&rule.filter);
    let and = and.map(|and| dto::ReplicationRuleAndOperator { prefix: and.prefix, tags: and.tags });
    let (bare_prefix, filter) = if rule.has_bare_prefix {
        (prefix, None)
    } else {
        (None, Some(dto::ReplicationRuleFilter { and, prefix, tag }))
    };
    let markers = dto::DeleteMarkerReplicationStatus::from_static(filters::status(rule.sends_markers));
    let existing = dto::ExistingObjectReplicationStatus::from_static(filters::status(true));
    let kms_objects = dto::SseKmsEncryptedObjectsStatus::from_static(filters::status(true));
    dto::ReplicationRule {
        id: Some(rule.id.clone()),
        status: dto::ReplicationRuleStatus::from_static(filters::status(rule.is_enabled)),
        priority: rule.priority,
        prefix: bare_prefix,
        filter,
        delete_marker_replication: (!rule.has_bare_prefix || !rule.sends_markers)
            .then_some(dto::DeleteMarkerReplication { status: Some(markers) }),
        existing_object_replication: rule
            .sends_existing
            .then_some(dto::ExistingObjectReplication { status: existing }),
        source_selection_criteria: rule.kms_key.is_some().then_some(dto::SourceSelectionCriteria {
            replica_modifications: None,
            sse_kms_encrypted_objects: Some(dto::SseKmsEncryptedObjects { status: kms_objects }),
        }),
        destination: dto::Destination {
            bucket: format!("{BUCKET_ARN}{}", rule.bucket),
            account: rule.account.clone(),
            storage_class: rule.class.map(|class| dto::StorageClass::from_static(class.name())),
            encryption_configuration: rule
                .kms_key
                .clone()
                .map(|key| dto::EncryptionConfiguration { replica_kms_key_id: Some(key) }),
            ..Default::default()
        },
    }
}

pub async fn get(call: &Call, _: dto::GetBucketReplicationInput) -> Result<dto::GetBucketReplicationOutput> {
    let stored = call.bucket_for("s3:GetReplicationConfiguration")?.config.replication.as_ref();
    let stored = stored
        .ok_or_else(|| missing("ReplicationConfigurationNotFoundError", "replication configuration"))?;
    let (role, rules) = (stored.role.clone(), stored.rules.iter().map(render).collect());
    Ok(dto::GetBucketReplicationOutput {
        replication_configuration: Some(dto::ReplicationConfiguration { role, rules }),
    })
}

pub async fn delete(
    call: &Call,
    _: dto::DeleteBucketReplicationInput,
) -> Result<dto::DeleteBucketReplicationOutput> {
    call.set(call.bucket_for("s3:PutReplicationConfiguration")?, |config| config.replication = None).await
}
