//! Walking every object version in a folder.

use nunatak_catalog::Result;
use nunatak_store::{Bucket, ListQuery, Listed, Store, Summary, VersionId};

/// The versions of a page may be deleted before the next is asked for.
pub struct Versions<'a> {
    store: &'a Store,
    bucket: &'a Bucket,
    prefix: &'a str,
    after: Option<(String, Option<VersionId>)>,
}

impl<'a> Versions<'a> {
    pub fn under(store: &'a Store, bucket: &'a Bucket, prefix: &'a str) -> Self {
        Self { store, bucket, prefix, after: Some(Default::default()) }
    }

    pub async fn next_page(&mut self) -> Result<Option<Vec<Listed<Summary>>>> {
        let Some((key, version)) = self.after.take() else { return Ok(None) };
        let query = ListQuery { after: &key, ..ListQuery::all(self.prefix) };
        let page = self.store.list_versions(self.bucket, &query, version).await?;
        self.after = page.next().map(|(key, last)| (key.to_owned(), last.map(Summary::version_id)));
        Ok(Some(page.items))
    }
}
