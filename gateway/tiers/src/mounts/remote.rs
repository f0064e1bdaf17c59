//! A cloud bucket as a mount's source.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use futures::future::join_all;
use nunatak_store::{MountedObject, SourceObject};
use object_store::list::PaginatedListOptions;
use object_store::path::Path as Name;
use object_store::{Attribute, Error, GetOptions, GetRange, ObjectMeta};
use tokio::time::timeout;

use super::page::Page;
use super::{Failure, Outcome};
use crate::address::{Cloud, READ_TIMEOUT};

/// How many of the source's pages one of ours may take.
const MAX_SOURCE_PAGES: usize = 1000;
const SOURCE_PAGE_KEYS: usize = 1000;
const CONCURRENT_HEADS: usize = 32;

/// What every name in the mount starts with.
fn root(cloud: &Cloud) -> String {
    let prefix = cloud.prefix.to_string();
    if prefix.is_empty() { prefix } else { prefix + "/" }
}

fn name(cloud: &Cloud, key: &str) -> Option<Name> {
    Name::parse(root(cloud) + key).ok()
}

fn describe(object: &ObjectMeta) -> SourceObject {
    let modified = object.last_modified.timestamp_millis();
    let etag = match &object.e_tag {
        Some(etag) => etag.trim_matches('"').to_owned(),
        None => format!("{modified:x}{:x}-1", object.size),
    };
    SourceObject { size: object.size, modified, etag, validator: object.e_tag.clone(), content_type: None }
}

pub(super) async fn find(cloud: &Cloud, key: &str) -> Outcome<Option<SourceObject>> {
    let Some(name) = name(cloud, key) else { return Ok(None) };
    let head = cloud.store.get_opts(&name, GetOptions { head: true, ..GetOptions::default() });
    match timeout(READ_TIMEOUT, head).await.map_err(Failure::down)? {
        Ok(found) => {
            let content_type =
                found.attributes.get(&Attribute::ContentType).map(|value| str::to_owned(value));
            Ok(Some(SourceObject { content_type, ..describe(&found.meta) }))
        }
        Err(Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(Failure::down(error)),
    }
}

async fn fetch(cloud: &Cloud, name: Name, options: GetOptions) -> object_store::Result<Bytes> {
    cloud.store.get_opts(&name, options).await?.bytes().await
}

pub(super) async fn read(cloud: &Cloud, object: &MountedObject, range: Range<u64>) -> Outcome<Bytes> {
    let (name, length) = (name(cloud, &object.key).ok_or(Failure::Changed)?, range.end - range.start);
    let options = GetOptions {
        if_match: object.source.validator.clone(),
        range: Some(GetRange::Bounded(range)),
        ..GetOptions::default()
    };
    match timeout(READ_TIMEOUT, fetch(cloud, name, options)).await.map_err(Failure::down)? {
        Ok(bytes) if bytes.len() as u64 == length => Ok(bytes),
        Ok(_) | Err(Error::NotFound { .. } | Error::Precondition { .. }) => Err(Failure::Changed),
        Err(error) => Err(Failure::down(error)),
    }
}

/// Some sources ignore the offset, so the page filters by it too.
pub(super) async fn list(cloud: &Cloud, mut page: Page) -> Outcome<Page> {
    let root = root(cloud);
    let prefix = format!("{root}{}", page.prefix);
    let mut options = PaginatedListOptions {
        offset: (!page.after.is_empty()).then(|| format!("{root}{}", page.after)),
        delimiter: (page.delimiter == "/").then_some(Cow::Borrowed("/")),
        max_keys: Some(SOURCE_PAGE_KEYS),
        ..PaginatedListOptions::default()
    };
    for _ in 0..MAX_SOURCE_PAGES {
        let prefix = if prefix.is_empty() { None } else { Some(prefix.as_str()) };
        let request = cloud.lister.list_paginated(prefix, options.clone());
        let listed = timeout(READ_TIMEOUT, request).await.map_err(Failure::down)?.map_err(Failure::down)?;
        for folder in &listed.result.common_prefixes {
            if let Some(key) = format!("{folder}/").strip_prefix(root.as_str()) {
                page.offer(key, None);
            }
        }
        let mut empty = Vec::new();
        for object in &listed.result.objects {
            let location = object.location.to_string();
            let Some(key) = location.strip_prefix(root.as_str()) else { continue };
            if object.size > 0 || page.common_prefix(key).is_some() {
                page.offer(key, Some(describe(object)));
            } else {
                empty.push(key.to_owned());
            }
        }
        // object_store drops the last slash of a folder's marker, which then looks like an empty object.
        for keys in empty.chunks(CONCURRENT_HEADS) {
            let keys: Vec<_> = keys.iter().filter(|key| page.has_room_for(key)).collect();
            let heads: Vec<_> = keys.iter().map(|key| find(cloud, key)).collect();
            for (key, found) in keys.iter().zip(join_all(heads).await) {
                page.offer(key, found?);
            }
        }
        options.page_token = listed.page_token.filter(|token| !token.is_empty());
        if page.is_full() || options.page_token.is_none() {
            return Ok(page);
        }
    }
    Err(Failure::down("one page needs more than a million keys of the source"))
}
