//! Copying one store's rows into the database, and comparing the two.

use anyhow::{Result, ensure};
use bytes::Bytes;
use nunatak_cluster::{Database, Space};
use nunatak_meta::{Entry, KeyRange, Meta, PAYLOAD_PREFIX};
use nunatak_store::transfer;
use nunatak_tiers::handover;

const PAGE: usize = 1000;

pub struct Rows<'a> {
    pub source: &'a dyn Meta,
    pub database: &'a Database,
    pub is_index: bool,
}

impl Rows<'_> {
    /// Returns how many rows the source has.
    pub async fn copy_and_compare(&self, report: &mut dyn FnMut(u64)) -> Result<u64> {
        let target = if self.is_index { self.database.index() } else { self.database.pointers() };
        let mut count = 0;
        for mut rest in self.ranges() {
            loop {
                let page = self.source.scan(&rest, PAGE).await?;
                let mut covered = rest.clone();
                if let Some((last, _)) = page.rows.last().filter(|_| page.more) {
                    rest.resume_after(last);
                    covered.end.clone_from(&rest.start);
                }
                count += page.rows.len() as u64;
                self.import(&*target, &page.rows).await?;
                let (expected, found) = (self.fixed(page.rows), self.fixed(target.scan_all(&covered).await?));
                ensure!(found == expected, "the database's rows differ from those that were sent to it");
                report(count);
                if !page.more {
                    break;
                }
            }
        }
        Ok(count)
    }

    /// Keys that start with a zero are an engine's own. Small bodies go to the object store.
    fn ranges(&self) -> Vec<KeyRange> {
        let (start, end) = (vec![1], vec![u8::MAX; 2]);
        if !self.is_index {
            return vec![KeyRange { start, end }];
        }
        vec![KeyRange { start, end: vec![PAYLOAD_PREFIX] }, KeyRange { start: vec![PAYLOAD_PREFIX + 1], end }]
    }

    async fn import(&self, target: &dyn Meta, rows: &[(Bytes, Entry)]) -> Result<()> {
        let mut wanted = Vec::with_capacity(rows.len());
        for row in rows {
            // An earlier attempt may have changed an address, and the marker that goes with it.
            if !(self.is_index && handover::is_address_row(&row.0)) || target.get(&row.0).await?.is_none() {
                wanted.push(row.clone());
            }
        }
        if !wanted.is_empty() {
            self.database.import(if self.is_index { Space::Index } else { Space::Pointers }, &wanted).await?;
        }
        Ok(())
    }

    /// Without the rows that the migration itself writes.
    fn fixed(&self, mut rows: Vec<(Bytes, Entry)>) -> Vec<(Bytes, Entry)> {
        if self.is_index {
            rows.retain(|(key, _)| !transfer::is_run(key) && !handover::is_address_row(key));
        }
        rows
    }
}
