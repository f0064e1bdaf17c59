//! One page of a mount's listing, built from whatever its source offers.

use std::collections::BTreeMap;

use nunatak_store::limits::MAX_KEY_BYTES;
use nunatak_store::{ListQuery, SourceObject};

pub struct Page {
    pub prefix: String,
    pub delimiter: String,
    pub after: String,
    pub limit: usize,
    /// A common prefix has no object.
    entries: BTreeMap<String, Option<SourceObject>>,
}

impl Page {
    pub fn new(query: ListQuery<'_>) -> Self {
        let ListQuery { prefix, delimiter, after, limit } = query;
        Self {
            prefix: prefix.into(),
            delimiter: delimiter.into(),
            after: after.into(),
            limit,
            entries: BTreeMap::new(),
        }
    }

    /// The common prefix that `key` is folded into.
    pub fn common_prefix<'k>(&self, key: &'k str) -> Option<&'k str> {
        ListQuery { delimiter: &self.delimiter, ..ListQuery::all(&self.prefix) }.common_prefix(key)
    }

    /// Takes a key, or with no object a folder that is known to fold into a common prefix.
    pub fn offer(&mut self, key: &str, object: Option<SourceObject>) {
        let (name, object) = match self.common_prefix(key) {
            Some(prefix) => (prefix, None),
            None if object.is_none() => return,
            None => (key, object),
        };
        if name.starts_with(&self.prefix) && name > self.after.as_str() && name.len() <= MAX_KEY_BYTES {
            self.entries.insert(name.into(), object);
        }
    }

    /// Whether an object at `key` would be an entry of its own, as far as is known.
    pub fn has_room_for(&self, key: &str) -> bool {
        let last = self.entries.keys().nth(self.limit);
        key > self.after.as_str()
            && self.common_prefix(key).is_none()
            && last.is_none_or(|last| key < last.as_str())
    }

    /// One entry beyond the limit shows that there is a next page.
    pub fn is_full(&self) -> bool {
        self.entries.len() > self.limit
    }

    pub fn into_entries(self) -> Vec<(String, Option<SourceObject>)> {
        self.entries.into_iter().collect()
    }
}
