//! The policy document of a POST upload.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::DateTime;
use nunatak_meta::Millis;
use serde::Deserialize;
use serde_json::Value;

use crate::error::{Error, Result};

/// A form's fields by lower-case name.
pub type Fields = BTreeMap<String, String>;

const NEED_NO_CONDITION: [&str; 4] = ["awsaccesskeyid", "policy", "signature", "x-amz-signature"];

#[derive(Deserialize)]
struct Document {
    expiration: String,
    conditions: Vec<Value>,
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(400, "InvalidPolicyDocument", format!("the form's policy is malformed: {cause}"))
}

fn size(value: &Value) -> Result<u64> {
    value
        .as_u64()
        .or_else(|| value.as_str()?.parse().ok())
        .ok_or_else(|| malformed("a length is not a whole number"))
}

/// Checks the fields against the policy, and gives the sizes that it allows for the file.
pub fn check(policy: &str, fields: &Fields, now: Millis) -> Result<RangeInclusive<u64>> {
    let text = BASE64_STANDARD.decode(policy).map_err(malformed)?;
    // A dollar sign may be escaped here, though not in JSON.
    let unescaped = |_| serde_json::from_str(&String::from_utf8_lossy(&text).replace("\\$", "$"));
    let document: Document = serde_json::from_slice(&text).or_else(unescaped).map_err(malformed)?;
    let expiration = DateTime::parse_from_rfc3339(&document.expiration)
        .ok()
        .filter(|_| !document.expiration.contains(' '));
    let expiration = expiration.ok_or_else(|| malformed("the expiration is not an ISO 8601 time"))?;

    let (mut sizes, mut tests) = (0..=u64::MAX, Vec::new());
    for condition in &document.conditions {
        match (condition.as_object(), condition.as_array().map(Vec::as_slice)) {
            (Some(pairs), _) if !pairs.is_empty() => {
                tests.extend(pairs.iter().map(|(name, value)| (false, &**name, value)))
            }
            (_, Some([Value::String(operator), first, second])) => {
                let name = || {
                    first
                        .as_str()
                        .and_then(|name| name.strip_prefix('$'))
                        .ok_or_else(|| malformed("a field has no $"))
                };
                match operator.to_ascii_lowercase().as_str() {
                    "content-length-range" => {
                        sizes = size(first)?.max(*sizes.start())..=size(second)?.min(*sizes.end())
                    }
                    "eq" => tests.push((false, name()?, second)),
                    "starts-with" => tests.push((true, name()?, second)),
                    _ => return Err(malformed(format_args!("the operator {operator} is unknown"))),
                }
            }
            _ => return Err(malformed("a condition is an object, or a list of three")),
        }
    }
    if expiration.timestamp_millis() <= now {
        return Err(Error::denied("the form's policy has expired"));
    }
    for (is_prefix, name, wanted) in &tests {
        let wanted = wanted.as_str().ok_or_else(|| malformed("a condition's value is not a string"))?;
        let name = name.to_ascii_lowercase();
        let actual = fields.get(&name).map_or("", |value| value);
        let holds = match is_prefix {
            // Browsers go by the last of several types, so each must pass.
            true if name == "content-type" => actual.split(',').all(|kind| kind.trim().starts_with(wanted)),
            true => actual.starts_with(wanted),
            false => actual == wanted,
        };
        if !holds {
            return Err(Error::denied(format!("the field {name} fails the form's policy")));
        }
    }
    let is_covered = |field: &str| {
        NEED_NO_CONDITION.contains(&field)
            || field.starts_with("x-ignore-")
            || tests.iter().any(|(_, name, _)| name.eq_ignore_ascii_case(field))
    };
    match fields.keys().find(|field| !is_covered(field)) {
        Some(field) => Err(Error::denied(format!("the form's policy has no condition on the field {field}"))),
        None => Ok(sizes),
    }
}
