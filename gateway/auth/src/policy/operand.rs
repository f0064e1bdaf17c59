//! One value of a condition, parsed for its operator, and its comparison with a value of the request.

use std::cmp::Ordering;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};
use ipnet::IpNet;

use super::pattern::{Pattern, Style, Version};
use super::{Context, PolicyError, Result};

// AWS counts a wider range of addresses as the public.
const MIN_PRIVATE_PREFIX_V4: u8 = 8;
const MIN_PRIVATE_PREFIX_V6: u8 = 32;

/// Accepts or rejects the order of the request's value relative to the policy's.
type Relation = fn(Ordering) -> bool;

/// An operator without its negation, its set prefix and `IfExists`.
#[derive(Debug, Clone, Copy)]
pub(super) enum Comparison {
    Text(Style),
    Number(Relation),
    Date(Relation),
    Bool,
    Binary,
    Address,
}

#[derive(Debug, Clone)]
pub(super) enum Operand {
    Text(Pattern),
    Number(Relation, f64),
    Date(Relation, DateTime<Utc>),
    Bool(bool),
    Binary(Vec<u8>),
    Network(IpNet),
}

impl Operand {
    pub(super) fn parse(text: &str, comparison: Comparison, version: Version) -> Result<Operand> {
        let (operand, expected) = match comparison {
            Comparison::Text(style) => return Pattern::parse(text, style, version).map(Operand::Text),
            Comparison::Number(relation) => (number(text).map(|n| Operand::Number(relation, n)), "a number"),
            Comparison::Date(relation) => (date(text).map(|at| Operand::Date(relation, at)), "a date"),
            Comparison::Bool => (boolean(text).map(Operand::Bool), "true or false"),
            Comparison::Binary => (STANDARD.decode(text).ok().map(Operand::Binary), "base64"),
            Comparison::Address => (network(text).map(Operand::Network), "an IP address or a CIDR range"),
        };
        operand.ok_or_else(|| PolicyError(format!("{text:?} is not {expected}")))
    }

    /// A value of the wrong type matches nothing.
    pub(super) fn matches(&self, value: &str, context: &dyn Context) -> bool {
        match self {
            Operand::Text(pattern) => pattern.matches(value, context),
            Operand::Number(relation, bound) => {
                number(value).and_then(|found| found.partial_cmp(bound)).is_some_and(*relation)
            }
            Operand::Date(relation, bound) => {
                date(value).map(|found| found.cmp(bound)).is_some_and(*relation)
            }
            Operand::Bool(expected) => boolean(value) == Some(*expected),
            Operand::Binary(expected) => STANDARD.decode(value).is_ok_and(|found| found == *expected),
            // A dual-stack listener reports an IPv4 peer as ::ffff:a.b.c.d.
            Operand::Network(range) => value
                .parse::<IpAddr>()
                .is_ok_and(|found| range.contains(&found) || range.contains(&found.to_canonical())),
        }
    }

    /// Whether it picks out one known party, or a range of addresses too narrow to be the public.
    pub(super) fn is_narrow(&self) -> bool {
        match self {
            // "anonymous" is the account and the user id of every unsigned request.
            Operand::Text(pattern) => {
                pattern.is_fixed() && !pattern.source().eq_ignore_ascii_case("anonymous")
            }
            Operand::Network(IpNet::V4(range)) => range.prefix_len() >= MIN_PRIVATE_PREFIX_V4,
            Operand::Network(IpNet::V6(range)) => match range.network().to_ipv4_mapped() {
                Some(_) => range.prefix_len() >= 96 + MIN_PRIVATE_PREFIX_V4,
                None if range.network().is_unique_local() && range.broadcast().is_unique_local() => true,
                // A range that starts at :: and is wider than /96 may hold every mapped IPv4 address.
                None if range.network().is_unspecified() => range.prefix_len() >= 96,
                None => range.prefix_len() >= MIN_PRIVATE_PREFIX_V6,
            },
            _ => false,
        }
    }
}

fn number(text: &str) -> Option<f64> {
    text.parse::<f64>().ok().filter(|value| value.is_finite())
}

fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

fn network(text: &str) -> Option<IpNet> {
    text.parse::<IpNet>().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
}

/// The W3C profile of ISO 8601, from a bare year down to fractions of a second, or seconds since the epoch.
fn date(text: &str) -> Option<DateTime<Utc>> {
    let rfc3339 = |text: &str| DateTime::parse_from_rfc3339(text).ok().map(|at| at.with_timezone(&Utc));
    let completed = |suffix: &str| rfc3339(&format!("{text}{suffix}"));
    rfc3339(text)
        .or_else(|| ["T00:00:00Z", "-01T00:00:00Z", "-01-01T00:00:00Z"].into_iter().find_map(completed))
        .or_else(|| {
            let (minutes, zone) = text.split_at_checked("YYYY-MM-DDThh:mm".len())?;
            rfc3339(&format!("{minutes}:00{zone}"))
        })
        .or_else(|| DateTime::from_timestamp(text.parse().ok()?, 0))
}
