//! Reads a filter's JSON, in its `term` form and in its newer form with operands, and binds it to columns.

use std::cmp::Ordering;
use std::sync::Arc;

use nunatak_catalog::{CatalogError, Result};
use serde_json::Value;

use crate::columns::{Column, Columns};
use crate::invalid;
use crate::literal::readings;
use crate::prune::{Check, Source, Test};
use crate::transform::Transform;
use crate::value::{Kind, Scalar};

const MAX_DEPTH: usize = 128;
/// Each may be evaluated for every file. The members of a set do not count: they are searched.
const MAX_NODES: usize = 10_000;
/// Stands for whatever metadata cannot decide, negated or not.
const MAYBE: Filter = Filter::Always(true);

/// A filter with its negations pushed down into the checks.
pub(crate) enum Filter {
    Always(bool),
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Check(Check),
}

enum Operand<'a> {
    Term(Column, Transform),
    /// With the type that it declares.
    Literal(&'a Value, Option<Kind>),
    /// A metadata column, or a function that only the client can evaluate.
    Opaque,
}

struct Binder<'a> {
    columns: &'a Columns,
    nodes: usize,
}

pub(crate) fn bind(json: &Value, columns: &Columns) -> Result<Filter> {
    Binder { columns, nodes: 0 }.predicate(json, false, 0)
}

impl Binder<'_> {
    fn enter(&mut self, depth: usize) -> Result<()> {
        self.nodes += 1;
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(invalid(format!("a filter may have {MAX_NODES} parts, nested {MAX_DEPTH} deep")));
        }
        Ok(())
    }

    fn predicate(&mut self, json: &Value, negated: bool, depth: usize) -> Result<Filter> {
        self.enter(depth)?;
        if let Value::Bool(value) = json {
            return Ok(Filter::Always(*value != negated));
        }
        let op = text(json, "type")?.to_ascii_lowercase();
        match op.as_str() {
            "true" | "false" => Ok(Filter::Always((op == "true") != negated)),
            "literal" => self.predicate(member(json, "value")?, negated, depth + 1),
            "not" => self.predicate(member(json, "child")?, !negated, depth + 1),
            "and" | "or" => {
                let left = self.predicate(member(json, "left")?, negated, depth + 1)?;
                let sides = vec![left, self.predicate(member(json, "right")?, negated, depth + 1)?];
                Ok(if (op == "and") != negated { Filter::All(sides) } else { Filter::Any(sides) })
            }
            "is-null" | "not-null" | "is-nan" | "not-nan" => {
                let Operand::Term(column, transform) = self.subject(json, "child", depth)? else {
                    return Ok(MAYBE);
                };
                let is_nan = op.ends_with("nan");
                if is_nan && transform.result(column.kind) != Kind::Float {
                    return Err(invalid(format!("{op} needs a float or a double")));
                }
                let test = if is_nan { Test::Nan } else { Test::Null };
                Ok(check(column, transform, test, op.starts_with("not") != negated))
            }
            "in" | "not-in" => {
                let subject = self.subject(json, "child", depth)?;
                constants(&op, subject, &set(member(json, "values")?)?, negated)
            }
            "lt" | "lt-eq" | "gt" | "gt-eq" | "eq" | "not-eq" | "starts-with" | "not-starts-with" => {
                let left = self.subject(json, "left", depth)?;
                let right = match json.get("value") {
                    Some(value) => literal(value, None)?,
                    None => self.operand(member(json, "right")?, depth + 1)?,
                };
                comparison(&op, left, right, negated)
            }
            _ => Err(invalid(format!("the filter has the unknown operation {op:?}"))),
        }
    }

    fn subject<'j>(&mut self, json: &'j Value, key: &str, depth: usize) -> Result<Operand<'j>> {
        match json.get("term") {
            Some(term) => self.term(term, depth + 1),
            None => self.operand(member(json, key)?, depth + 1),
        }
    }

    /// A bare string is a name here, where as an operand it is a constant.
    fn term<'j>(&mut self, json: &'j Value, depth: usize) -> Result<Operand<'j>> {
        match json {
            Value::String(name) => self.named(name),
            _ if matches!(type_of(json), "reference" | "transform" | "apply") => self.operand(json, depth),
            _ => Err(malformed("a term", json)),
        }
    }

    fn named<'j>(&self, name: &str) -> Result<Operand<'j>> {
        Ok(self
            .columns
            .named(name)?
            .map_or(Operand::Opaque, |column| Operand::Term(column, Transform::Identity)))
    }

    fn operand<'j>(&mut self, json: &'j Value, depth: usize) -> Result<Operand<'j>> {
        self.enter(depth)?;
        match type_of(json) {
            "reference" => match json.get("id") {
                Some(id) => {
                    let column = id.as_i64().and_then(|id| self.columns.with_id(i32::try_from(id).ok()?));
                    let column = column.ok_or_else(|| malformed("the id of a column", id))?;
                    Ok(Operand::Term(column, Transform::Identity))
                }
                None => self.named(text(json, if json.get("term").is_some() { "term" } else { "name" })?),
            },
            "transform" => {
                transformed(self.term(member(json, "term")?, depth + 1)?, text(json, "transform")?)
            }
            "apply" => self.call(json, depth),
            _ => literal(json, None),
        }
    }

    fn call<'j>(&mut self, json: &'j Value, depth: usize) -> Result<Operand<'j>> {
        let listed = member(json, "arguments")?;
        let mut arguments = Vec::new();
        for argument in listed.as_array().ok_or_else(|| malformed("a list of arguments", listed))? {
            arguments.push(match type_of(argument) {
                "" | "literal" | "reference" | "transform" | "apply" => self.operand(argument, depth + 1)?,
                _ => self.predicate(argument, false, depth + 1).map(|_| Operand::Opaque)?,
            });
        }
        let name = standard_function(member(json, "function")?).unwrap_or_default();
        match (name, arguments.pop(), arguments.as_slice()) {
            ("identity" | "year" | "month" | "day" | "hour", Some(last), []) => transformed(last, name),
            ("bucket" | "truncate", Some(last), [Operand::Literal(number, _)]) => {
                transformed(last, &format!("{name}[{number}]"))
            }
            _ => Ok(Operand::Opaque),
        }
    }
}

fn standard_function(function: &Value) -> Option<&str> {
    let is_standard = function.get("catalog")?.as_str()? == "iceberg_functions";
    match function.get("identifier")?.as_array()?.as_slice() {
        [name] if is_standard => name.as_str(),
        _ => None,
    }
}

fn transformed<'j>(operand: Operand<'j>, name: &str) -> Result<Operand<'j>> {
    let Operand::Term(column, Transform::Identity) = operand else { return Ok(Operand::Opaque) };
    match Transform::parse(name) {
        Transform::Void | Transform::Unknown => Ok(Operand::Opaque),
        transform if transform.accepts(column.kind) => Ok(Operand::Term(column, transform)),
        _ => Err(invalid(format!("the transform {name} does not fit the type of column {}", column.id))),
    }
}

fn literal(json: &Value, declared: Option<Kind>) -> Result<Operand<'_>> {
    let value = if type_of(json) == "literal" { member(json, "value")? } else { json };
    match value {
        Value::Bool(_) | Value::Number(_) | Value::String(_) => {
            Ok(Operand::Literal(value, data_type(json).or(declared)))
        }
        _ => Err(malformed("a constant", value)),
    }
}

fn set(json: &Value) -> Result<Vec<Operand<'_>>> {
    let listed = if type_of(json) == "literals" { member(json, "values")? } else { json };
    let values = listed.as_array().ok_or_else(|| malformed("a list of constants", listed))?;
    values.iter().map(|value| literal(value, data_type(json))).collect()
}

fn comparison(op: &str, left: Operand<'_>, right: Operand<'_>, negated: bool) -> Result<Filter> {
    match (&left, &right) {
        (Operand::Term(a, of_a), Operand::Term(b, of_b)) => {
            if !of_a.result(a.kind).is_comparable_with(of_b.result(b.kind)) {
                return Err(invalid(format!("the columns {} and {} cannot be compared", a.id, b.id)));
            }
            Ok(MAYBE)
        }
        (Operand::Term(..), Operand::Literal(..)) => constants(op, left, &[right], negated),
        (Operand::Literal(..), Operand::Term(..)) if !op.ends_with("starts-with") => {
            let mirrored = if op.starts_with("lt") { op.replace("lt", "gt") } else { op.replace("gt", "lt") };
            constants(&mirrored, right, &[left], negated)
        }
        _ => Ok(MAYBE),
    }
}

fn constants(op: &str, subject: Operand<'_>, literals: &[Operand<'_>], negated: bool) -> Result<Filter> {
    let Operand::Term(column, transform) = subject else { return Ok(MAYBE) };
    let kind = transform.result(column.kind);
    let is_prefix = op.ends_with("starts-with");
    if is_prefix && kind != Kind::String {
        return Err(invalid(format!("{op} needs a string")));
    }
    let negated = op.starts_with("not-") != negated;
    let is_set = matches!(op, "eq" | "not-eq" | "in" | "not-in");
    let mut values = Vec::new();
    for operand in literals {
        let Operand::Literal(json, declared) = operand else { continue };
        // A count of days is no count of microseconds, so only text may change its temporal type.
        let fits = declared.is_none_or(|declared| {
            declared == kind
                || (declared.is_comparable_with(kind) && (kind.tick().is_none() || json.is_string()))
        });
        let found = readings(kind, json).filter(|_| fits);
        let found =
            found.ok_or_else(|| malformed(&format!("a value that fits column {}", column.id), json))?;
        // Only a constant with one reading is sure to be excluded.
        if !(is_set && negated) || found.len() == 1 {
            values.extend(found);
        }
    }
    if is_set {
        return Ok(check(column, transform, one_of(values), negated));
    }
    let test = |value: Scalar| match op {
        _ if is_prefix => Test::Prefix(value),
        "lt" | "lt-eq" => Test::Below(value, op == "lt-eq"),
        _ => Test::Above(value, op == "gt-eq"),
    };
    Ok(Filter::Any(values.into_iter().map(|value| check(column, transform, test(value), negated)).collect()))
}

pub(crate) fn one_of(mut values: Vec<Scalar>) -> Test {
    // No constant is NaN, so the order is total.
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    values.dedup();
    Test::OneOf(Arc::from(values))
}

fn check(column: Column, transform: Transform, test: Test, negated: bool) -> Filter {
    if column.is_repeated || column.kind == Kind::Other {
        return MAYBE;
    }
    Filter::Check(Check { source: Source::Column(column.id), kind: column.kind, transform, test, negated })
}

fn type_of(json: &Value) -> &str {
    json.get("type").and_then(Value::as_str).unwrap_or_default()
}

fn data_type(json: &Value) -> Option<Kind> {
    json.get("data-type").map(|name| name.as_str().map_or(Kind::Other, Kind::parse))
}

fn member<'j>(json: &'j Value, key: &str) -> Result<&'j Value> {
    json.get(key).ok_or_else(|| malformed(&format!("an object with {key:?}"), json))
}

fn text<'j>(json: &'j Value, key: &str) -> Result<&'j str> {
    member(json, key)?.as_str().ok_or_else(|| malformed(&format!("a string as {key:?}"), json))
}

fn malformed(wanted: &str, found: &Value) -> CatalogError {
    let shown: String = found.to_string().chars().take(200).collect();
    invalid(format!("the filter has {shown} where it needs {wanted}"))
}
