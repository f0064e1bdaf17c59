//! One of the two stores, as the seam sees it.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use nunatak_meta::{Duties, Entry, Foresight, KeyRange, Meta, Page, Result, Txn, Version};
use tokio_postgres::Row;

use crate::commits::{Commits, MAX_KEY_BYTES};
use crate::connections::{Connections, Parameters, column};
use crate::request::{self, Fetched};

const PAGE_BYTES: i64 = 4 << 20;
const PAGE_ROWS: usize = 100_000;

const GET: &str = "SELECT key, version, value FROM nunatak.entries WHERE key = $1";
/// The lengths are known without reading the values.
const SCAN: &str = "
    SELECT key, version, value FROM (
        SELECT *, sum(octet_length(value)) OVER (ORDER BY key ROWS UNBOUNDED PRECEDING) AS bytes
        FROM (SELECT key, version, value FROM nunatak.entries WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3)
            AS head
    ) AS sized WHERE bytes - octet_length(value) < $4 ORDER BY key";
/// Also gives the rows that these lead to, with no version if they are absent.
const FETCH: &str = "
    WITH wanted AS (SELECT key, version, value, lead FROM nunatak.entries WHERE key = ANY ($1))
    SELECT key, version, value FROM wanted
    UNION ALL
    SELECT $2::bytea || wanted.lead, led.version, led.value FROM wanted
        LEFT JOIN LATERAL (
            SELECT version, value FROM nunatak.entries WHERE key = $2::bytea || wanted.lead LIMIT 1
        ) AS led ON true
        WHERE $2::bytea || wanted.lead IS NOT NULL";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Space {
    Index = b'i',
    Pointers = b'p',
}

impl Space {
    /// Clients choose the keys of look-ups and ranges. No row's key is long enough for the cut to show.
    pub(crate) fn key(self, key: &[u8]) -> Vec<u8> {
        [&[self as u8], &key[..key.len().min(MAX_KEY_BYTES + 1)]].concat()
    }
}

pub(crate) struct Rows {
    pub space: Space,
    pub reads: Connections,
    pub commits: Commits,
    /// Set once the process is a node.
    pub duties: Arc<OnceLock<Duties>>,
}

fn decode(row: &Row) -> Result<(&[u8], Option<Entry>)> {
    let (version, value): (Option<i64>, Option<&[u8]>) = (column(row, 1)?, column(row, 2)?);
    let entry = version
        .zip(value)
        .map(|(version, value)| Entry { value: Bytes::copy_from_slice(value), version: version as Version });
    Ok((column(row, 0)?, entry))
}

impl Rows {
    async fn read(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        request::depart()?;
        request::arrive(self.reads.read(sql, parameters).await)
    }

    /// Reads the rows in one statement, and keeps them for the request.
    pub async fn fetch_ahead(&self, foresight: &Foresight<'_>) -> Result<()> {
        if foresight.keys.is_empty() {
            return Ok(());
        }
        let keys: Vec<Vec<u8>> = foresight.keys.iter().map(|key| self.space.key(key)).collect();
        let follow = foresight.follow.map(|family| self.space.key(&[family]));
        let (rows, mut fetched) = (self.read(FETCH, &[&keys, &follow]).await?, Fetched::new());
        for row in &rows {
            let (key, entry) = decode(row)?;
            if let Some(entry) = &entry {
                foresight.learn(&key[1..], entry);
            }
            fetched.push((key.to_vec(), entry));
        }
        // A look-up takes the first match, so these stand only for the rows that are absent.
        fetched.extend(keys.into_iter().map(|key| (key, None)));
        request::keep(fetched);
        Ok(())
    }
}

#[async_trait]
impl Meta for Rows {
    async fn get(&self, key: &[u8]) -> Result<Option<Entry>> {
        let key = self.space.key(key);
        if let Some(entry) = request::fetched(&key) {
            return Ok(entry);
        }
        let rows = self.read(GET, &[&key]).await?;
        Ok(rows.first().map(decode).transpose()?.and_then(|(_, entry)| entry))
    }

    async fn scan(&self, range: &KeyRange, limit: usize) -> Result<Page> {
        let (start, end) = (self.space.key(&range.start), self.space.key(&range.end));
        if start >= end || limit == 0 {
            return Ok(Page { rows: Vec::new(), more: start < end });
        }
        let limit = limit.min(PAGE_ROWS) as i64;
        let found = self.read(SCAN, &[&start, &end, &limit, &PAGE_BYTES]).await?;
        let (mut rows, mut bytes) = (Vec::with_capacity(found.len()), 0);
        for row in &found {
            if let (key, Some(entry)) = decode(row)? {
                bytes += entry.value.len() as i64;
                rows.push((Bytes::copy_from_slice(&key[1..]), entry));
            }
        }
        Ok(Page { more: rows.len() as i64 >= limit || bytes >= PAGE_BYTES, rows })
    }

    async fn commit(&self, txn: Txn) -> Result<Version> {
        request::depart()?;
        request::arrive(self.commits.commit(self.space, txn).await)
    }

    fn duties(&self) -> Duties {
        self.duties.get().cloned().unwrap_or_default()
    }
}
