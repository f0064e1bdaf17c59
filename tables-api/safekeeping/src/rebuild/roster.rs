//! A copy, in the object index, of the catalog's rows that say what exists. Metadata files hold neither a table's
//! name nor its settings, so without it a rebuild could bring back neither.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use nunatak_catalog::{Catalog, Table};
use nunatak_meta::{Entry, KeyRange, Meta, Txn};

use crate::Result;

/// A value is the version of the catalog's row, then its value. An empty one stands for a dropped table.
const PREFIX: &[u8] = b"cr";
const PAGE: usize = 200;
const SHORTEST_PAUSE: Duration = Duration::from_secs(10);
/// A walk is followed by a pause at least this many times as long.
const REST_FACTOR: u32 = 50;

pub struct Roster {
    catalog: Arc<Catalog>,
    index: Arc<dyn Meta>,
}

fn key_of(row: &[u8]) -> Vec<u8> {
    [PREFIX, row].concat()
}

/// The catalog's rows that start with `space`, as last copied. `None` is a dropped table's.
pub async fn copied_rows(index: &dyn Meta, space: u8) -> Result<Vec<(Bytes, Option<Entry>)>> {
    let mut rows = Vec::new();
    for (key, Entry { mut value, .. }) in index.scan_all(&KeyRange::prefix(key_of(&[space]))).await? {
        let version = value.try_get_u64().ok();
        rows.push((key.slice(PREFIX.len()..), version.map(|version| Entry { value, version })));
    }
    Ok(rows)
}

impl Roster {
    /// The catalog must not be lost: every table would be noted as dropped.
    pub fn new(catalog: Arc<Catalog>, index: Arc<dyn Meta>) -> Self {
        Self { catalog, index }
    }

    /// Runs until the future is dropped.
    pub async fn run(self: Arc<Self>) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            let started = Instant::now();
            self.update().await;
            pause = SHORTEST_PAUSE.max(started.elapsed() * REST_FACTOR);
        }
    }

    /// A failure is only logged: the next update makes up for it.
    pub async fn update(&self) {
        for space in Catalog::DEFINING_ROWS {
            if let Err(error) = self.copy(space).await {
                tracing::warn!(%error, "the copy of the catalog's names is out of date");
                return;
            }
        }
    }

    async fn copy(&self, space: u8) -> Result<()> {
        let mut rest = KeyRange::prefix([space]);
        while !rest.is_empty() {
            let (page, start) = (self.catalog.rows().scan(&rest, PAGE).await?, key_of(&rest.start));
            match page.rows.last() {
                Some((key, _)) if page.more => rest.resume_after(key),
                _ => rest.start.clone_from(&rest.end),
            }
            let copies = self.index.scan_all(&KeyRange { start, end: key_of(&rest.start) }).await?;
            let (mut copies, mut txn) = (copies.into_iter().collect::<BTreeMap<Bytes, Entry>>(), Txn::new());
            for (row, entry) in &page.rows {
                let (key, version) = (key_of(row), entry.version.to_be_bytes());
                if !copies.remove(key.as_slice()).is_some_and(|copy| copy.value.starts_with(&version)) {
                    txn.put(key, [&version[..], &entry.value[..]].concat());
                }
            }
            for (key, copy) in copies {
                // A dropped table's files may stay, and must not be taken for a new table's.
                if Table::id_in_row(&key[PREFIX.len()..]).is_none() {
                    txn.delete(key.to_vec());
                } else if !copy.value.is_empty() {
                    txn.put(key.to_vec(), Bytes::new());
                }
            }
            if txn.has_writes() {
                self.index.commit(txn).await?;
            }
        }
        Ok(())
    }
}
