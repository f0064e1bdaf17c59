//! Listing objects, versions and uploads: one ordered scan that seeks past each common prefix.

use nunatak_meta::KeyRange;

use crate::object::RowReader;
use crate::stack::Stack;
use crate::{Bucket, Result, Store, StoreError, Summary, Upload, UploadId, VersionId, keys};

#[derive(Debug, Clone, Copy)]
pub struct ListQuery<'a> {
    pub prefix: &'a str,
    /// Empty for a flat listing.
    pub delimiter: &'a str,
    /// The last key or common prefix of the page before; empty for the first page.
    pub after: &'a str,
    pub limit: usize,
}

impl<'a> ListQuery<'a> {
    /// The first thousand under `prefix`, flat.
    pub fn all(prefix: &'a str) -> Self {
        Self { prefix, delimiter: "", after: "", limit: 1000 }
    }

    pub fn common_prefix<'k>(&self, key: &'k str) -> Option<&'k str> {
        let rest = key.strip_prefix(self.prefix).filter(|_| !self.delimiter.is_empty())?;
        Some(&key[..self.prefix.len() + rest.find(self.delimiter)? + self.delimiter.len()])
    }
}

#[derive(Debug)]
pub struct Listed<T> {
    pub key: String,
    pub item: T,
    /// Whether this is the newest version of its key.
    pub is_latest: bool,
}

#[derive(Debug)]
pub struct Listing<T> {
    pub items: Vec<Listed<T>>,
    pub common_prefixes: Vec<String>,
    pub is_truncated: bool,
}

impl<T> Listing<T> {
    /// Where the next page starts: the last key with its item, or the last common prefix.
    pub fn next(&self) -> Option<(&str, Option<&T>)> {
        let item = self.items.last().map(|last| (&*last.key, Some(&last.item)));
        let prefix = self.common_prefixes.last().map(|prefix| (&**prefix, None));
        item.into_iter().chain(prefix).max_by_key(|(key, _)| *key).filter(|_| self.is_truncated)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Rows {
    Heads,
    All,
}

/// Reading this many rows costs about as much as a seek past them.
const ROWS_PER_SEEK: usize = 32;
const MOST_ROWS: usize = 1001;
/// Of this many seeks past large folders, one reads on, to see whether the folders are still large.
const SEEKS_PER_PROBE: usize = 128;

/// How many rows to ask for next. Small folders are read through, and large ones are sought one by one.
struct Stride {
    rows: usize,
    large_folders: usize,
}

impl Stride {
    fn start(query: &ListQuery<'_>) -> Self {
        let rows = if query.delimiter.is_empty() { query.limit + 1 } else { ROWS_PER_SEEK };
        Self { rows, large_folders: 0 }
    }

    /// `used` rows of the last page were looked at, and `folders` of those began a folder.
    fn follow(&mut self, used: usize, folders: usize) {
        if used == 1 && folders == 1 {
            self.large_folders += 1;
            self.rows = if self.large_folders.is_multiple_of(SEEKS_PER_PROBE) { ROWS_PER_SEEK } else { 1 };
        } else if used * ROWS_PER_SEEK > 2 * self.rows {
            self.rows = (2 * self.rows).clamp(ROWS_PER_SEEK, MOST_ROWS);
        } else {
            self.rows = ROWS_PER_SEEK;
        }
    }
}

impl Store {
    pub async fn list_objects(&self, bucket: &Bucket, query: &ListQuery<'_>) -> Result<Listing<Summary>> {
        if bucket.config.mount.is_some() {
            return Box::pin(self.list_mounted(bucket, query)).await;
        }
        let live = |value: &[u8]| {
            Ok(Some(RowReader::new(value)?.item::<Summary>()?).filter(|head| !head.is_delete_marker))
        };
        self.walk(keys::objects(bucket.id), query, None, Rows::Heads, live).await
    }

    /// Versions and delete markers, newest first within a key. With `after_version`, the page starts among the
    /// versions of the key `query.after`.
    pub async fn list_versions(
        &self,
        bucket: &Bucket,
        query: &ListQuery<'_>,
        after_version: Option<VersionId>,
    ) -> Result<Listing<Summary>> {
        if bucket.config.mount.is_some() {
            return self.list_mounted(bucket, query).await;
        }
        let mut start = None;
        if let Some(id) = after_version {
            let (stack, head) =
                (Stack::load(self, bucket, query.after).await?, keys::head(bucket.id, query.after));
            // A client that deletes as it lists has removed the marker, so an older version may now be the head.
            let head_sequence = stack.head.as_ref().map_or(0, |head| head.summary.sequence);
            start = Some(match stack.sequence_of(id) {
                Some(sequence) if sequence <= head_sequence => {
                    [keys::older(&head, sequence), vec![0]].concat()
                }
                _ => head,
            });
        }
        self.walk(keys::objects(bucket.id), query, start, Rows::All, |value| {
            RowReader::new(value)?.item().map(Some)
        })
        .await
    }

    pub async fn list_uploads(
        &self,
        bucket: &Bucket,
        query: &ListQuery<'_>,
        after_upload: Option<UploadId>,
    ) -> Result<Listing<Upload>> {
        let start = after_upload.map(|id| [keys::upload(bucket.id, query.after, id), vec![0]].concat());
        self.walk(keys::uploads(bucket.id), query, start, Rows::All, |value| {
            RowReader::new(value)?.item().map(Some)
        })
        .await
    }

    async fn walk<T>(
        &self,
        space: Vec<u8>,
        query: &ListQuery<'_>,
        start: Option<Vec<u8>>,
        rows: Rows,
        pick: impl Fn(&[u8]) -> Result<Option<T>, StoreError>,
    ) -> Result<Listing<T>> {
        let past_prefix = |prefix: &str| KeyRange::prefix(keys::under(space.clone(), prefix)).end;
        let past_key = |key: &str| KeyRange::prefix(keys::of(space.clone(), key)).end;
        let mut range = KeyRange::prefix(keys::under(space.clone(), query.prefix));
        match (query.common_prefix(query.after), start) {
            (Some(prefix), _) => range.resume_at(past_prefix(prefix)),
            (None, Some(start)) => range.resume_at(start),
            (None, None) => range.resume_at(past_key(query.after)),
        }

        let mut listing = Listing { items: Vec::new(), common_prefixes: Vec::new(), is_truncated: false };
        let mut stride = Stride::start(query);
        if query.limit == 0 {
            return Ok(listing);
        }
        loop {
            let page = self.meta.scan(&range, stride.rows).await?;
            let (mut used, mut last, earlier_folders) = (0, None, listing.common_prefixes.len());
            for (row, entry) in &page.rows {
                if !range.contains(row) {
                    continue;
                }
                used += 1;
                last = Some(row);
                let (key, suffix) = keys::split(&row[space.len()..])?;
                if rows == Rows::Heads && !suffix.is_empty() {
                    range.resume_at(past_key(&key));
                    continue;
                }
                let Some(item) = pick(&entry.value)? else { continue };
                if listing.items.len() + listing.common_prefixes.len() == query.limit {
                    listing.is_truncated = true;
                    return Ok(listing);
                }
                match query.common_prefix(&key) {
                    Some(prefix) => {
                        range.resume_at(past_prefix(prefix));
                        listing.common_prefixes.push(prefix.into());
                    }
                    None => listing.items.push(Listed { key, item, is_latest: suffix.is_empty() }),
                }
            }
            match last {
                Some(row) if page.more => range.resume_after(row),
                _ => break,
            }
            stride.follow(used, listing.common_prefixes.len() - earlier_folders);
        }
        Ok(listing)
    }
}
