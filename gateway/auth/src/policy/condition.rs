//! The Condition element: operators, and what each makes of absent keys and of keys with many values.

use std::cmp::Ordering;

use super::json::Json;
use super::operand::{Comparison, Operand};
use super::pattern::{Style, Version};
use super::{Context, PolicyError, Result, context_key, refuse};

/// Keys that say who is calling or from where, and that the caller cannot choose.
const CONFINING_KEYS: &[&str] = &[
    "aws:principalaccount",
    "aws:principalarn",
    "aws:principalorgid",
    "aws:principalorgpaths",
    "aws:principalservicename",
    "aws:sourceaccount",
    "aws:sourcearn",
    "aws:sourceip",
    "aws:sourceorgid",
    "aws:sourceorgpaths",
    "aws:sourceowner",
    "aws:sourcevpc",
    "aws:sourcevpce",
    "aws:userid",
    "s3:dataaccesspointaccount",
    "s3:dataaccesspointarn",
];

/// How many of the request's values must pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Quantifier {
    /// Each one, which is true of an absent key.
    All,
    /// At least one, which is false of an absent key.
    Any,
    /// `Null` looks at no value, only at whether there is one.
    Presence,
}

#[derive(Debug, Clone, Copy)]
struct Operator {
    comparison: Comparison,
    quantifier: Quantifier,
    negated: bool,
    if_exists: bool,
}

impl Operator {
    fn parse(name: &str) -> Option<Operator> {
        if name == "Null" {
            let quantifier = Quantifier::Presence;
            return Some(Operator {
                comparison: Comparison::Bool,
                quantifier,
                negated: false,
                if_exists: false,
            });
        }
        let (prefix, name) = match name.split_once(':') {
            Some(("ForAllValues", rest)) => (Some(Quantifier::All), rest),
            Some(("ForAnyValue", rest)) => (Some(Quantifier::Any), rest),
            Some(_) => return None,
            None => (None, name),
        };
        let (name, if_exists) = name.strip_suffix("IfExists").map_or((name, false), |base| (base, true));
        let comparison = match name {
            "StringEquals" | "StringNotEquals" => Comparison::Text(Style::Exact),
            "StringEqualsIgnoreCase" | "StringNotEqualsIgnoreCase" => Comparison::Text(Style::IgnoreCase),
            "StringLike" | "StringNotLike" => Comparison::Text(Style::Like),
            // ArnEquals takes wildcards too.
            "ArnEquals" | "ArnNotEquals" | "ArnLike" | "ArnNotLike" => Comparison::Text(Style::Arn),
            "NumericEquals" | "NumericNotEquals" => Comparison::Number(Ordering::is_eq),
            "NumericLessThan" => Comparison::Number(Ordering::is_lt),
            "NumericLessThanEquals" => Comparison::Number(Ordering::is_le),
            "NumericGreaterThan" => Comparison::Number(Ordering::is_gt),
            "NumericGreaterThanEquals" => Comparison::Number(Ordering::is_ge),
            "DateEquals" | "DateNotEquals" => Comparison::Date(Ordering::is_eq),
            "DateLessThan" => Comparison::Date(Ordering::is_lt),
            "DateLessThanEquals" => Comparison::Date(Ordering::is_le),
            "DateGreaterThan" => Comparison::Date(Ordering::is_gt),
            "DateGreaterThanEquals" => Comparison::Date(Ordering::is_ge),
            "Bool" => Comparison::Bool,
            "BinaryEquals" => Comparison::Binary,
            "IpAddress" | "NotIpAddress" => Comparison::Address,
            _ => return None,
        };
        let negated = name.contains("Not");
        // The opposite of "some value matches" is "each value differs".
        let quantifier = prefix.unwrap_or(if negated { Quantifier::All } else { Quantifier::Any });
        Some(Operator { comparison, quantifier, negated, if_exists })
    }
}

/// One key under one operator. A value passes if it matches any operand, or none when negated.
#[derive(Debug, Clone)]
pub(super) struct Condition {
    operator: Operator,
    key: String,
    operands: Vec<Operand>,
}

impl Condition {
    pub(super) fn parse_block(block: Json, version: Version) -> Result<Vec<Condition>> {
        let mut conditions = Vec::new();
        for (name, keys) in block.into_object("Condition")? {
            let Some(operator) = Operator::parse(&name) else {
                return refuse(format!("unknown condition operator {name:?}"));
            };
            for (key, values) in keys.into_object(&name)? {
                let condition = Condition::parse(operator, &key, values, version);
                conditions
                    .push(condition.map_err(|cause| PolicyError(format!("{name} on {key:?}: {cause}")))?);
            }
        }
        Ok(conditions)
    }

    fn parse(operator: Operator, key: &str, values: Json, version: Version) -> Result<Condition> {
        if !key.contains(':') {
            return refuse("a condition key needs a prefix such as \"aws:\" or \"s3:\"");
        }
        let operands = values
            .into_list()
            .into_iter()
            .map(|value| Operand::parse(&value.into_scalar("a condition")?, operator.comparison, version))
            .collect::<Result<Vec<_>>>()?;
        Ok(Condition { operator, key: context_key(key), operands })
    }

    pub(super) fn holds(&self, context: &dyn Context) -> bool {
        let values = context.values(&self.key).unwrap_or_default();
        if values.is_empty() && self.operator.if_exists {
            return true;
        }
        let passes = |value: &str| {
            self.operands.iter().any(|operand| operand.matches(value, context)) != self.operator.negated
        };
        match self.operator.quantifier {
            Quantifier::All => values.iter().map(String::as_str).all(passes),
            Quantifier::Any => values.iter().map(String::as_str).any(passes),
            Quantifier::Presence => passes(if values.is_empty() { "true" } else { "false" }),
        }
    }

    /// Whether it keeps the public out. One that holds for an absent key does not.
    pub(super) fn confines(&self) -> bool {
        let Operator { quantifier, negated, if_exists, .. } = self.operator;
        quantifier == Quantifier::Any
            && !negated
            && !if_exists
            && CONFINING_KEYS.contains(&self.key.as_str())
            && self.operands.iter().all(Operand::is_narrow)
    }
}
