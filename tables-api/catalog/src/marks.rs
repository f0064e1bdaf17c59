//! The marks that orphan removal leaves on files between its two phases.

use nunatak_meta::{Millis, Txn, Version, record};
use serde::{Deserialize, Serialize};

use crate::{Catalog, Location, Result, TableId, keys};

const PAGE: usize = 1000;

/// It holds only for the very object that was marked, and only until a commit names that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OrphanMark {
    pub path: String,
    pub etag: String,
    pub modified: Millis,
    /// The base of the table's pin on the object, which rises whenever a commit names it.
    pub named_at: Option<Version>,
    pub marked: Millis,
}

impl Catalog {
    pub async fn is_marked(&self, id: TableId, file: &Location) -> Result<bool> {
        Ok(self.pointers.get(&keys::orphan_mark(id, &file.to_string())).await?.is_some())
    }

    /// The next marks in the order of their paths. Empty at the end.
    pub async fn orphan_marks(&self, id: TableId, after: Option<&OrphanMark>) -> Result<Vec<OrphanMark>> {
        let after = after.map(|mark| keys::orphan_mark(id, &mark.path));
        Ok(self.page(keys::orphan_mark(id, ""), after.as_deref(), PAGE, |_| true).await?.items)
    }

    pub async fn change_marks(&self, id: TableId, set: &[OrphanMark], cleared: &[&OrphanMark]) -> Result<()> {
        let mut txn = Txn::new();
        for mark in set {
            txn.put(keys::orphan_mark(id, &mark.path), record::encode(mark));
        }
        for mark in cleared {
            txn.delete(keys::orphan_mark(id, &mark.path));
        }
        if txn.has_writes() {
            self.pointers.commit(txn).await?;
        }
        Ok(())
    }
}
