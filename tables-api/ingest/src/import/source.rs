//! What an import's path means, and the files that it covers.

use std::sync::Arc;

use nunatak_catalog::{CatalogError, Location, Result};
use nunatak_store::limits::MAX_KEY_BYTES;
use nunatak_store::{Bucket, ListQuery, Store, StoreError};

use super::SourceRights;
use super::foreign::marked_folder;
use super::hive::PathValue;
use super::run::Run;

const PAGE: usize = 1000;

pub struct Source {
    pub bucket: Arc<Bucket>,
    /// Empty, or ending in a slash.
    pub folder: String,
    /// The key, if the source is one file in that folder.
    pub file: Option<String>,
}

/// A file that may be new to the table.
#[derive(Clone)]
pub struct Candidate {
    pub key: String,
    /// As a listing showed it.
    pub etag: Option<String>,
    /// Its partition, if a Delta log states one.
    pub values: Option<Vec<PathValue>>,
}

impl Candidate {
    pub fn named(key: String) -> Self {
        Self { key, etag: None, values: None }
    }
}

pub fn is_metadata_name(key: &str) -> bool {
    key.trim_end_matches(".gz").ends_with(".metadata.json")
}

impl Source {
    /// A path that names no object is a folder: `data` covers `data/x`, and not `data2/x`.
    pub async fn resolve(store: &Store, path: &str, rights: &dyn SourceRights) -> Result<Self> {
        let place = Location::parse(path)?;
        if place.key.len() > MAX_KEY_BYTES {
            return Err(StoreError::KeyTooLong.into());
        }
        let bucket = match store.bucket(&place.bucket).await {
            Err(StoreError::NoSuchBucket) => {
                return Err(CatalogError::Invalid(format!("the bucket {} does not exist", place.bucket)));
            }
            bucket => bucket?,
        };
        let is_folder = place.key.is_empty() || place.key.ends_with('/');
        for key in place.keys().into_iter().filter(|_| !is_folder) {
            if rights.may_list(&bucket, &key)
                && store.object(&bucket, &key).await?.is_some_and(|object| object.summary.size > 0)
            {
                let folder = key[..key.rfind('/').map_or(0, |at| at + 1)].to_owned();
                return Ok(Self { bucket, folder, file: Some(key) });
            }
        }
        let mut folder = if is_folder { place.key.clone() } else { format!("{}/", place.key) };
        if folder != place.folder() && !has_objects(store, &bucket, &folder).await? {
            folder = place.folder();
        }
        if !rights.may_list(&bucket, &folder) {
            return Err(CatalogError::Forbidden(format!("the caller may not list {path}")));
        }
        Ok(Self { bucket, folder, file: None })
    }

    pub fn at(&self, key: &str) -> Location {
        Location { bucket: self.bucket.name.clone(), key: key.into() }
    }

    pub fn location(&self) -> Location {
        self.at(self.file.as_ref().unwrap_or(&self.folder))
    }

    pub fn covers(&self, key: &str) -> bool {
        self.file.as_ref().map_or_else(|| key.starts_with(&self.folder), |file| file == key)
    }

    pub fn is_metadata_file(&self) -> bool {
        self.file.as_deref().is_some_and(is_metadata_name)
    }

    /// Markers, checksums and unfinished output, by Hadoop's conventions. A folder `_day=1` is not hidden.
    pub fn hides(&self, key: &str) -> bool {
        let below = key.strip_prefix(&self.folder).unwrap_or(key);
        let (folders, name) = below.rsplit_once('/').unwrap_or(("", below));
        let is_hidden =
            |folder: &str| folder.starts_with('.') || (folder.starts_with('_') && !folder.contains('='));
        folders.split('/').any(is_hidden)
            || name.is_empty()
            || name.starts_with(['.', '_'])
            || [".crc", "$folder$", "._COPYING_"].iter().any(|ending| name.ends_with(ending))
    }
}

pub async fn has_objects(store: &Store, bucket: &Bucket, prefix: &str) -> Result<bool> {
    let query = ListQuery { limit: 1, ..ListQuery::all(prefix) };
    Ok(!store.list_objects(bucket, &query).await?.items.is_empty())
}

/// One walk through an import's files, a page at a time.
pub struct Walk<'a> {
    /// Without these, the source's folder is listed.
    named: Option<&'a [Candidate]>,
    /// `None` at the listing's end.
    after: Option<String>,
    pub ignored: u64,
}

impl<'a> Walk<'a> {
    pub fn new(named: Option<&'a [Candidate]>) -> Self {
        Self { named, after: Some(String::new()), ignored: 0 }
    }

    /// Fails on meeting the files of another table format.
    pub async fn next_page(&mut self, run: &Run<'_>) -> Result<Option<Vec<Candidate>>> {
        if let Some(named) = self.named {
            let (page, rest) = named.split_at(named.len().min(PAGE));
            self.named = Some(rest);
            return Ok((!page.is_empty()).then(|| page.to_vec()));
        }
        let Some(after) = self.after.take() else { return Ok(None) };
        let source = &run.source;
        let query = ListQuery { after: &after, ..ListQuery::all(&source.folder) };
        let listing = run.store().list_objects(&source.bucket, &query).await?;
        self.after = listing.next().map(|(key, _)| key.to_owned());
        let mut page = Vec::new();
        for listed in listing.items {
            if let Some(folder) = marked_folder(&listed.key, source.folder.len())
                && !source.hides(&format!("{folder}file"))
            {
                run.require_plain(folder).await?;
            }
            if listed.item.size == 0 || source.hides(&listed.key) {
                self.ignored += 1;
            } else {
                page.push(Candidate { key: listed.key, etag: Some(listed.item.etag), values: None });
            }
        }
        Ok(Some(page))
    }
}
