//! Object lock: the bucket's configuration, retention and legal holds.

use chrono::DateTime;
use http::HeaderMap;
use nunatak_meta::iso_time;
use nunatak_store::config::{ObjectLock, RetentionPeriod, Versioning};
use nunatak_store::{Attributes, Object, Retention, RetentionMode, Update};
use s3s::dto::*;

use crate::access::{ObjectAction, Subject};
use crate::bucket_settings::missing;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::reply::{SetHeader, millis, timestamp};

pub const MODE: &str = "x-amz-object-lock-mode";
pub const UNTIL: &str = "x-amz-object-lock-retain-until-date";
pub const LEGAL_HOLD: &str = "x-amz-object-lock-legal-hold";
const MAX_YEARS: i32 = 100;
/// No later time can be written in a response.
const YEAR_10000: i64 = 253_402_300_800_000;

fn parse_mode(text: &str) -> Option<RetentionMode> {
    [RetentionMode::Governance, RetentionMode::Compliance].into_iter().find(|mode| mode_name(*mode) == text)
}

pub fn mode_name(mode: RetentionMode) -> &'static str {
    match mode {
        RetentionMode::Governance => "GOVERNANCE",
        RetentionMode::Compliance => "COMPLIANCE",
    }
}

fn parse_hold(text: &str) -> Option<bool> {
    [true, false].into_iter().find(|on| hold_name(*on) == text)
}

pub fn hold_name(on: bool) -> &'static str {
    if on { "ON" } else { "OFF" }
}

fn require_enabled(call: &Call) -> Result<()> {
    call.bucket()?
        .config
        .object_lock
        .map(drop)
        .ok_or_else(|| Error::request("the bucket has no object lock configuration"))
}

fn in_future(call: &Call, retention: Retention) -> Result<Retention> {
    Some(retention)
        .filter(|retention| (call.caller.time + 1..YEAR_10000).contains(&retention.until))
        .ok_or_else(|| Error::argument("the retention must end in the future, before the year 10000"))
}

pub fn from_headers(call: &Call) -> Result<(Option<Retention>, Option<bool>)> {
    let [mode, until, hold] = [MODE, UNTIL, LEGAL_HOLD].map(|name| call.header(name));
    if mode.or(until).or(hold).is_none() {
        return Ok((None, None));
    }
    require_enabled(call)?;
    let parsed =
        mode.and_then(parse_mode).zip(until.and_then(|until| DateTime::parse_from_rfc3339(until).ok()));
    let retention = match parsed {
        Some((mode, until)) => Some(in_future(call, Retention { mode, until: until.timestamp_millis() })?),
        None if mode.or(until).is_none() => None,
        None => return Err(Error::argument("retention needs GOVERNANCE or COMPLIANCE and an ISO 8601 date")),
    };
    let hold = hold
        .map(|hold| parse_hold(hold).ok_or_else(|| Error::argument("a legal hold is ON or OFF")))
        .transpose()?;
    Ok((retention, hold))
}

pub fn describe(
    call: &Call,
    headers: &mut HeaderMap,
    subject: Subject<'_>,
    attributes: &Attributes,
) -> Result<()> {
    if let Some(retention) = attributes.retention
        && call.may("s3:GetObjectRetention", subject)?
    {
        headers.set(MODE, mode_name(retention.mode));
        headers.set(UNTIL, iso_time(retention.until));
    }
    if let Some(on) = attributes.legal_hold
        && call.may("s3:GetObjectLegalHold", subject)?
    {
        headers.set(LEGAL_HOLD, hold_name(on));
    }
    Ok(())
}

pub fn may_bypass(call: &Call, subject: Subject<'_>) -> Result<bool> {
    Ok(call.is_set("x-amz-bypass-governance-retention")
        && call.may("s3:BypassGovernanceRetention", subject)?)
}

/// Asks for `s3:PutObjectRetention`, with the keys by which a policy can bound the retention.
pub fn require_retention_right(
    call: &Call,
    subject: Subject<'_>,
    retention: Option<Retention>,
) -> Result<()> {
    let Some(Retention { mode, until }) = retention else {
        return call.require("s3:PutObjectRetention", subject);
    };
    let days = ((until - call.caller.time).max(0) as u64).div_ceil(86_400_000).to_string();
    let keys = &[
        ("s3:object-lock-mode", mode_name(mode)),
        ("s3:object-lock-retain-until-date", &iso_time(until)),
        ("s3:object-lock-remaining-retention-days", &days),
    ];
    call.require("s3:PutObjectRetention", Subject { keys, ..subject })
}

pub async fn get_configuration(
    call: &Call,
    _: GetObjectLockConfigurationInput,
) -> Result<GetObjectLockConfigurationOutput> {
    let lock = call.bucket_for("s3:GetBucketObjectLockConfiguration")?.config.object_lock;
    let lock =
        lock.ok_or_else(|| missing("ObjectLockConfigurationNotFoundError", "object lock configuration"))?;
    let rule = lock.default_retention.map(|(mode, period)| {
        let (days, years) = match period {
            RetentionPeriod::Days(days) => (Some(days.into()), None),
            RetentionPeriod::Years(years) => (None, Some(years.into())),
        };
        let mode = Some(ObjectLockRetentionMode::from_static(mode_name(mode)));
        ObjectLockRule { default_retention: Some(DefaultRetention { days, mode, years }) }
    });
    let object_lock_enabled = Some(ObjectLockEnabled::from_static(ObjectLockEnabled::ENABLED));
    Ok(GetObjectLockConfigurationOutput {
        object_lock_configuration: Some(ObjectLockConfiguration { object_lock_enabled, rule }),
    })
}

fn parse_default(default: DefaultRetention) -> Result<(RetentionMode, RetentionPeriod)> {
    let mode = default.mode.and_then(|mode| parse_mode(mode.as_str()));
    let period = match (default.days, default.years) {
        (Some(days), None) if (1..=MAX_YEARS * 365).contains(&days) => RetentionPeriod::Days(days as u16),
        (None, Some(years)) if (1..=MAX_YEARS).contains(&years) => RetentionPeriod::Years(years as u16),
        (Some(_), None) | (None, Some(_)) => {
            return Err(Error::new(400, "InvalidRetentionPeriod", "the period is from one day to 100 years"));
        }
        _ => return Err(Error::malformed_xml("the period is in Days or in Years")),
    };
    Ok((mode.ok_or_else(|| Error::malformed_xml("the mode is GOVERNANCE or COMPLIANCE"))?, period))
}

pub async fn put_configuration(
    call: &Call,
    input: PutObjectLockConfigurationInput,
) -> Result<PutObjectLockConfigurationOutput> {
    let bucket = call.bucket_for("s3:PutBucketObjectLockConfiguration")?;
    let wanted = input.object_lock_configuration.unwrap_or_default();
    if wanted.object_lock_enabled.is_none_or(|enabled| enabled.as_str() != ObjectLockEnabled::ENABLED) {
        return Err(Error::malformed_xml("ObjectLockEnabled must be Enabled"));
    }
    let default_retention =
        wanted.rule.and_then(|rule| rule.default_retention).map(parse_default).transpose()?;
    call.configure(bucket, |config| {
        if config.versioning != Versioning::Enabled {
            return Err(Error::new(409, "InvalidBucketState", "object lock needs versioning to be enabled"));
        }
        config.object_lock = Some(ObjectLock { default_retention });
        Ok(())
    })
    .await
}

async fn locked_object(call: &Call, action: &'static str, keys: &[(&str, &str)]) -> Result<Object> {
    let subject = Subject { version: call.version()?, keys, ..Subject::new(call.bucket()?, &call.key) };
    let object = call.find(ObjectAction(action, action), subject).await?;
    require_enabled(call).map(|()| object)
}

fn not_set(what: &str) -> Error {
    Error::new(404, "NoSuchObjectLockConfiguration", format!("the object has no {what}"))
}

pub async fn get_retention(call: &Call, _: GetObjectRetentionInput) -> Result<GetObjectRetentionOutput> {
    let object = locked_object(call, "s3:GetObjectRetention", &[]).await?;
    let Retention { mode, until } = object.detail.attributes.retention.ok_or_else(|| not_set("retention"))?;
    let mode = Some(ObjectLockRetentionMode::from_static(mode_name(mode)));
    Ok(GetObjectRetentionOutput {
        retention: Some(ObjectLockRetention { mode, retain_until_date: Some(timestamp(until)) }),
    })
}

pub async fn put_retention(call: &Call, input: PutObjectRetentionInput) -> Result<PutObjectRetentionOutput> {
    let ObjectLockRetention { mode, retain_until_date } = input.retention.unwrap_or_default();
    let retention = match (mode.map(|mode| parse_mode(mode.as_str())), retain_until_date) {
        (None, None) => None,
        (Some(Some(mode)), Some(until)) => Some(Retention { mode, until: millis(until) }),
        _ => return Err(Error::malformed_xml("retention needs GOVERNANCE or COMPLIANCE and a date")),
    };
    let (bucket, version) = (call.bucket()?, call.version()?);
    let object = call.store().version(bucket, &call.key, version).await?;
    let subject = Subject { version, object: object.as_ref(), ..Subject::new(bucket, &call.key) };
    require_retention_right(call, subject, retention)?;
    require_enabled(call)?;
    let retention = retention.map(|retention| in_future(call, retention)).transpose()?;
    let update = Update::Retention { retention, bypass_governance: may_bypass(call, subject)? };
    call.update(&crate::access::existing(bucket, version, object)?, update).await.map(|_| Default::default())
}

pub async fn get_legal_hold(call: &Call, _: GetObjectLegalHoldInput) -> Result<GetObjectLegalHoldOutput> {
    let object = locked_object(call, "s3:GetObjectLegalHold", &[]).await?;
    let on = object.detail.attributes.legal_hold.ok_or_else(|| not_set("legal hold"))?;
    let status = Some(ObjectLockLegalHoldStatus::from_static(hold_name(on)));
    Ok(GetObjectLegalHoldOutput { legal_hold: Some(ObjectLockLegalHold { status }) })
}

pub async fn put_legal_hold(call: &Call, input: PutObjectLegalHoldInput) -> Result<PutObjectLegalHoldOutput> {
    let on = input.legal_hold.and_then(|hold| parse_hold(hold.status?.as_str()));
    let on = on.ok_or_else(|| Error::malformed_xml("a legal hold is ON or OFF"))?;
    let object =
        locked_object(call, "s3:PutObjectLegalHold", &[("s3:object-lock-legal-hold", hold_name(on))]).await?;
    call.update(&object, Update::LegalHold(on)).await.map(|_| Default::default())
}
