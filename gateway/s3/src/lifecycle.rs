//! A bucket's lifecycle rules, and the headers that say when they will act.

use std::collections::BTreeSet;

use http::HeaderMap;
use nunatak_store::rules::{Filter, Lifecycle, Noncurrent, Rule, When};
use nunatak_store::{Aging, Object, StorageClass, Upload};
use s3s::dto;

use crate::bucket_settings::missing;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::filters;
use crate::reply::{SetHeader, http_time, millis, timestamp};

const MAX_RULES: usize = 1000;
const MAX_ID_CHARACTERS: usize = 255;
const MAX_SPARED_VERSIONS: i32 = 100;
const CALENDAR_DAY: i64 = 86_400_000;
const SMALL_OBJECTS: &str = "x-amz-transition-default-minimum-object-size";
const NO_SMALL_OBJECTS: &str = "all_storage_classes_128K";
const ARCHIVES_SMALL_OBJECTS: &str = "varies_by_storage_class";

fn days(days: Option<i32>, least: i32, action: &str) -> Result<u32> {
    match days {
        None => Err(Error::malformed_xml(format!("{action} needs a number of days"))),
        Some(days) if days < least => {
            Err(Error::argument(format!("the days of {action} are at least {least}")))
        }
        Some(days) => Ok(days.unsigned_abs()),
    }
}

fn when(count: Option<i32>, date: Option<dto::Timestamp>, least: i32, action: &str) -> Result<When> {
    match (count, date.map(millis)) {
        (count, None) => days(count, least, action).map(When::Days),
        (None, Some(date)) if date >= 0 && date % CALENDAR_DAY == 0 => Ok(When::Date(date)),
        (None, Some(_)) => Err(Error::argument(format!("the date of {action} is not at midnight UTC"))),
        (Some(_), Some(_)) => Err(Error::malformed_xml(format!("{action} has days or a date, not both"))),
    }
}

fn noncurrent(count: Option<i32>, spared: Option<i32>, least: i32, action: &str) -> Result<Noncurrent> {
    if spared.is_some_and(|spared| !(1..=MAX_SPARED_VERSIONS).contains(&spared)) {
        return Err(Error::argument("NewerNoncurrentVersions is from 1 to 100"));
    }
    Ok(Noncurrent { days: days(count, least, action)?, spared: spared.map(i32::unsigned_abs) })
}

fn target(class: Option<dto::TransitionStorageClass>) -> Result<StorageClass> {
    let class = class.and_then(|class| StorageClass::parse(class.as_str()));
    let class = class.filter(|class| *class >= StorageClass::StandardIa);
    class.ok_or_else(|| Error::malformed_xml("a transition needs a storage class below STANDARD"))
}

fn repeats_a_class<T>(transitions: &[(T, StorageClass)]) -> bool {
    transitions.iter().map(|(_, class)| *class).collect::<BTreeSet<_>>().len() < transitions.len()
}

fn parse_actions(rule: &mut Rule, wanted: dto::LifecycleRule) -> Result<()> {
    match wanted.expiration {
        Some(dto::LifecycleExpiration { days: None, date: None, expired_object_delete_marker: Some(on) }) => {
            rule.removes_lone_markers = Some(on);
        }
        Some(dto::LifecycleExpiration { expired_object_delete_marker: Some(true), .. }) => {
            return Err(Error::malformed_xml("ExpiredObjectDeleteMarker goes with neither days nor a date"));
        }
        Some(expiration) => rule.expiration = Some(when(expiration.days, expiration.date, 1, "Expiration")?),
        None => {}
    }
    for transition in wanted.transitions.into_iter().flatten() {
        let time = when(transition.days, transition.date, 0, "Transition")?;
        rule.transitions.push((time, target(transition.storage_class)?));
    }
    if let Some(old) = wanted.noncurrent_version_expiration {
        let action = "NoncurrentVersionExpiration";
        rule.noncurrent_expiration =
            Some(noncurrent(old.noncurrent_days, old.newer_noncurrent_versions, 1, action)?);
    }
    for old in wanted.noncurrent_version_transitions.into_iter().flatten() {
        let wait =
            noncurrent(old.noncurrent_days, old.newer_noncurrent_versions, 0, "NoncurrentVersionTransition")?;
        rule.noncurrent_transitions.push((wait, target(old.storage_class)?));
    }
    if let Some(abort) = wanted.abort_incomplete_multipart_upload {
        rule.abort_after_days = Some(days(abort.days_after_initiation, 1, "AbortIncompleteMultipartUpload")?);
    }
    Ok(())
}

fn parse(call: &Call, mut wanted: dto::LifecycleRule) -> Result<Rule> {
    let id = wanted.id.take().filter(|id| !id.is_empty());
    let id = id.unwrap_or_else(|| hex::encode(call.store().env().random::<16>()));
    if id.chars().count() > MAX_ID_CHARACTERS {
        return Err(Error::argument("a rule's ID has at most 255 characters"));
    }
    let has_bare_prefix = wanted.prefix.is_some();
    let filter = match (wanted.prefix.take(), wanted.filter.take()) {
        (Some(_), Some(_)) => return Err(Error::malformed_xml("a rule has a Prefix or a Filter, not both")),
        (prefix, filter) => filter.unwrap_or(dto::LifecycleRuleFilter { prefix, ..Default::default() }),
    };
    let (is_enabled, filter) = (filters::is_enabled(wanted.status.as_str())?, filters::parse(filter)?);
    let idle = Rule { id, is_enabled, filter, has_bare_prefix, ..Rule::default() };
    let mut rule = idle.clone();
    parse_actions(&mut rule, wanted)?;
    let has_tags = !rule.filter.tags.is_empty();
    let fault = if rule == idle {
        "a rule needs at least one action"
    } else if repeats_a_class(&rule.transitions) || repeats_a_class(&rule.noncurrent_transitions) {
        "a rule has two transitions to one storage class"
    } else if has_tags && rule.removes_lone_markers == Some(true) {
        "ExpiredObjectDeleteMarker cannot go with a filter on tags"
    } else if rule.abort_after_days.is_some() && (has_tags || rule.filter.limits_size()) {
        "AbortIncompleteMultipartUpload cannot go with a filter on tags or sizes"
    } else {
        return Ok(rule);
    };
    Err(Error::request(fault))
}

fn split(when: Option<When>) -> (Option<i32>, Option<dto::Timestamp>) {
    match when {
        Some(When::Days(days)) => (Some(days as i32), None),
        Some(When::Date(date)) => (None, Some(timestamp(date))),
        None => (None, None),
    }
}

fn render(rule: &Rule) -> dto::LifecycleRule {
    let class = |class: StorageClass| Some(dto::TransitionStorageClass::from_static(class.name()));
    let transitions = rule.transitions.iter().map(|(when, target)| {
        let (days, date) = split(Some(*when));
        dto::Transition { days, date, storage_class: class(*target) }
    });
    let old_transitions =
        rule.noncurrent_transitions.iter().map(|(wait, target)| dto::NoncurrentVersionTransition {
            noncurrent_days: Some(wait.days as i32),
            newer_noncurrent_versions: wait.spared.map(u32::cast_signed),
            storage_class: class(*target),
        });
    let (days, date) = split(rule.expiration);
    let expiration =
        dto::LifecycleExpiration { days, date, expired_object_delete_marker: rule.removes_lone_markers };
    let Filter { prefix, .. } = &rule.filter;
    dto::LifecycleRule {
        id: Some(rule.id.clone()),
        status: dto::ExpirationStatus::from_static(filters::status(rule.is_enabled)),
        prefix: prefix.clone().filter(|_| rule.has_bare_prefix),
        filter: (!rule.has_bare_prefix).then(|| filters::render(&rule.filter)),
        expiration: (rule.expiration.is_some() || rule.removes_lone_markers.is_some()).then_some(expiration),
        transitions: Some(transitions.collect()),
        noncurrent_version_expiration: rule.noncurrent_expiration.map(|wait| {
            dto::NoncurrentVersionExpiration {
                noncurrent_days: Some(wait.days as i32),
                newer_noncurrent_versions: wait.spared.map(u32::cast_signed),
            }
        }),
        noncurrent_version_transitions: Some(old_transitions.collect()),
        abort_incomplete_multipart_upload: rule
            .abort_after_days
            .map(|days| dto::AbortIncompleteMultipartUpload { days_after_initiation: Some(days as i32) }),
    }
}

fn small_objects(lifecycle: &Lifecycle) -> Option<dto::TransitionDefaultMinimumObjectSize> {
    let name = if lifecycle.archives_small_objects { ARCHIVES_SMALL_OBJECTS } else { NO_SMALL_OBJECTS };
    Some(dto::TransitionDefaultMinimumObjectSize::from_static(name))
}

pub async fn get(
    call: &Call,
    _: dto::GetBucketLifecycleConfigurationInput,
) -> Result<dto::GetBucketLifecycleConfigurationOutput> {
    let lifecycle = call.bucket_for("s3:GetLifecycleConfiguration")?.config.lifecycle.as_ref();
    let lifecycle = lifecycle.ok_or_else(|| missing("NoSuchLifecycleConfiguration", "lifecycle rules"))?;
    Ok(dto::GetBucketLifecycleConfigurationOutput {
        rules: Some(lifecycle.rules.iter().map(render).collect()),
        transition_default_minimum_object_size: small_objects(lifecycle),
    })
}

pub async fn put(
    call: &Call,
    input: dto::PutBucketLifecycleConfigurationInput,
) -> Result<dto::PutBucketLifecycleConfigurationOutput> {
    let bucket = call.bucket_for("s3:PutLifecycleConfiguration")?;
    let archives_small_objects = match call.header(SMALL_OBJECTS) {
        None | Some(NO_SMALL_OBJECTS) => false,
        Some(ARCHIVES_SMALL_OBJECTS) => true,
        Some(other) => return Err(Error::argument(format!("{other} is not a value of {SMALL_OBJECTS}"))),
    };
    let wanted = input.lifecycle_configuration.map(|wanted| wanted.rules).unwrap_or_default();
    if !(1..=MAX_RULES).contains(&wanted.len()) {
        return Err(Error::malformed_xml("a configuration has from 1 to 1000 rules"));
    }
    let rules = wanted.into_iter().map(|rule| parse(call, rule)).collect::<Result<Vec<_>>>()?;
    if rules.iter().map(|rule| &rule.id).collect::<BTreeSet<_>>().len() < rules.len() {
        return Err(Error::argument("two rules have the same ID"));
    }
    let lifecycle = Lifecycle { rules, archives_small_objects };
    call.set::<()>(bucket, |config| config.lifecycle = Some(lifecycle.clone())).await?;
    Ok(dto::PutBucketLifecycleConfigurationOutput {
        transition_default_minimum_object_size: small_objects(&lifecycle),
    })
}

pub async fn delete(
    call: &Call,
    _: dto::DeleteBucketLifecycleInput,
) -> Result<dto::DeleteBucketLifecycleOutput> {
    call.set(call.bucket_for("s3:PutLifecycleConfiguration")?, |config| config.lifecycle = None).await
}

fn rules(call: &Call) -> Option<&Lifecycle> {
    call.bucket.as_ref()?.config.lifecycle.as_ref()
}

/// For the current version of the request's key.
pub fn describe_expiry(call: &Call, headers: &mut HeaderMap, object: &Object) {
    if let Some((time, id)) = rules(call).and_then(|rules| rules.expiry(&call.key, object)) {
        let id = percent_encoding::utf8_percent_encode(id, nunatak_auth::sigv4::ESCAPED_IN_PATH);
        headers
            .set("x-amz-expiration", format_args!("expiry-date=\"{}\", rule-id=\"{id}\"", http_time(time)));
    }
}

pub fn describe_abortion(call: &Call, headers: &mut HeaderMap, upload: &Upload) {
    let calendar = Aging::default();
    if let Some((time, id)) =
        rules(call).and_then(|rules| rules.abortion(&calendar, &call.key, upload.initiated))
    {
        headers.set("x-amz-abort-date", http_time(time));
        headers.set("x-amz-abort-rule-id", id);
    }
}
