//! The filter and the status that lifecycle rules and Intelligent-Tiering configurations share.

use nunatak_store::limits::MAX_KEY_BYTES;
use nunatak_store::rules::Filter;
use s3s::dto::{LifecycleRuleAndOperator, LifecycleRuleFilter, Tag};

use crate::error::{Error, Result};
use crate::tags;

pub fn is_enabled(status: &str) -> Result<bool> {
    match status {
        "Enabled" => Ok(true),
        "Disabled" => Ok(false),
        _ => Err(Error::malformed_xml("the status is Enabled or Disabled")),
    }
}

pub fn status(is_enabled: bool) -> &'static str {
    if is_enabled { "Enabled" } else { "Disabled" }
}

fn size(outer: Option<i64>, inner: Option<i64>) -> Result<Option<u64>> {
    if outer.is_some() && inner.is_some() {
        return Err(Error::malformed_xml("a filter has a size twice"));
    }
    let size = outer.or(inner).map(u64::try_from).transpose();
    size.map_err(|_| Error::argument("a filter's size is negative"))
}

/// Conditions beside an `And` must hold too.
pub fn parse(wanted: LifecycleRuleFilter) -> Result<Filter> {
    let and = wanted.and.unwrap_or_default();
    let prefix = match (wanted.prefix, and.prefix) {
        (Some(one), Some(other)) if one.starts_with(&other) || other.starts_with(&one) => {
            Some(one.max(other))
        }
        (Some(_), Some(_)) => return Err(Error::malformed_xml("a filter has two prefixes")),
        (one, other) => one.or(other),
    };
    if prefix.as_ref().is_some_and(|prefix| prefix.len() > MAX_KEY_BYTES) {
        return Err(Error::argument("a prefix has at most 1024 bytes"));
    }
    let pairs = wanted.tag.into_iter().chain(and.tags.into_iter().flatten());
    let pairs = pairs.map(|tag| (tag.key.unwrap_or_default(), tag.value.unwrap_or_default()));
    let tags = tags::validate(pairs, tags::MAX_OBJECT_TAGS).map_err(|error| Error::request(error.message))?;
    let larger_than = size(wanted.object_size_greater_than, and.object_size_greater_than)?;
    let smaller_than = size(wanted.object_size_less_than, and.object_size_less_than)?;
    if smaller_than.is_some_and(|bound| bound <= larger_than.unwrap_or(0)) {
        return Err(Error::argument("ObjectSizeLessThan must exceed zero and ObjectSizeGreaterThan"));
    }
    Ok(Filter { prefix, tags, larger_than, smaller_than })
}

/// With `And` if there are several conditions.
pub fn render(filter: &Filter) -> LifecycleRuleFilter {
    let (prefix, mut tags): (_, Vec<Tag>) = (filter.prefix.clone(), tags::render(filter.tags.clone()));
    let object_size_greater_than = filter.larger_than.map(u64::cast_signed);
    let object_size_less_than = filter.smaller_than.map(u64::cast_signed);
    let others = [prefix.is_some(), object_size_greater_than.is_some(), object_size_less_than.is_some()];
    if tags.len() + others.into_iter().filter(|is_set| *is_set).count() > 1 {
        let and = LifecycleRuleAndOperator {
            prefix,
            tags: Some(tags),
            object_size_greater_than,
            object_size_less_than,
        };
        return LifecycleRuleFilter { and: Some(and), ..LifecycleRuleFilter::default() };
    }
    LifecycleRuleFilter {
        and: None,
        prefix,
        tag: tags.pop(),
        object_size_greater_than,
        object_size_less_than,
    }
}
