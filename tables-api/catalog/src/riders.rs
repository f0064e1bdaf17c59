//! Rows that the crates above keep beside the pointers, so that they can change in the same commit as one.

use nunatak_meta::{KeyRange, Meta, Txn};

use crate::{Catalog, Result, TableId, keys};

/// The kinds of such rows. Each has a key space for the server, and one for each table.
#[derive(Debug, Clone, Copy)]
#[repr(u8)]
pub enum Space {
    /// The versions of a keyed table's companion that are no longer served.
    Companions = b'c',
    /// Which source files a table has taken or rejected.
    Imports = b'i',
    Watches = b'w',
    /// The idempotency keys of loads.
    Loads = b'l',
    /// Where a table is copied from.
    Pulls = b'p',
    /// Which tables are replicated, and how far each has come.
    Replication = b'r',
}

impl Space {
    pub fn prefix(self) -> Vec<u8> {
        vec![keys::SHARED, self as u8]
    }

    /// These rows go when the table has been dropped and can no longer be brought back.
    pub fn of_table(self, id: TableId) -> Vec<u8> {
        [keys::table_rows(id), vec![self as u8]].concat()
    }
}

impl Catalog {
    /// Only for keys under a [`Space`].
    pub fn rows(&self) -> &dyn Meta {
        &*self.pointers
    }

    /// The same catalog, except that `riders` commit with a table's creation or a swap.
    pub fn with_riders(&self, riders: Txn) -> Self {
        Self { riders, ..self.clone() }
    }

    pub(crate) async fn forget_table_rows(&self, id: TableId) -> Result<()> {
        loop {
            let (page, mut txn) =
                (self.pointers.scan(&KeyRange::prefix(keys::table_rows(id)), 10_000).await?, Txn::new());
            if page.rows.is_empty() {
                return Ok(());
            }
            page.rows.iter().for_each(|(key, _)| _ = txn.delete(key.to_vec()));
            self.pointers.commit(txn).await?;
        }
    }
}
