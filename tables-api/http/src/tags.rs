//! Tags on table buckets, namespaces and tables, by AWS's rules.

use nunatak_catalog::{CatalogError, Result};

use crate::access::Tags;

const MAX_TAGS: usize = 50;

/// Sets and removes tags, or refuses the whole change.
pub fn change(tags: &mut Tags, set: &Tags, remove: &[String]) -> Result<()> {
    let is_valid = |(key, value): (&String, &String)| {
        (1..=128).contains(&key.chars().count()) && value.chars().count() <= 256 && !key.starts_with("aws:")
    };
    remove.iter().for_each(|key| drop(tags.remove(key)));
    tags.extend(set.clone());
    if tags.len() <= MAX_TAGS && set.iter().all(is_valid) {
        return Ok(());
    }
    Err(CatalogError::Invalid(
        "there are at most 50 tags, with keys of 1 to 128 characters outside aws: and values of up to 256"
            .into(),
    ))
}

/// The tags that a change names, as policy conditions see them: those to remove have empty values.
pub fn named(set: &Tags, remove: &[String]) -> Tags {
    remove.iter().map(|key| (key.clone(), String::new())).chain(set.clone()).collect()
}

pub fn checked(tags: Option<Tags>) -> Result<Tags> {
    let mut checked = Tags::new();
    change(&mut checked, &tags.unwrap_or_default(), &[]).map(|()| checked)
}
