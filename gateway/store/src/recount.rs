//! Comparing the stored reference counts with the extents that exist, in fixed memory.
//!
//! One walk adds a hash for each extent to its body's slot, and takes it away for each counted reference. Only if
//! a slot is left with a balance does a second walk count that slot's bodies one by one.

use std::collections::BTreeMap;

use nunatak_meta::{KeyRange, Meta};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::body::BodyId;
use crate::references::References;
use crate::{Holder, Result, Tier, keys};

const SLOTS: usize = 1 << 16;
/// The second walk holds the bodies of this many slots.
const EXAMINED_SLOTS: usize = 64;
const PAGE: usize = 1000;

/// A body whose counts, in all or on some tier, are not those of its extents.
#[derive(Debug, PartialEq, Eq)]
pub struct Miscount {
    pub body: String,
    pub counted: i64,
    pub found: i64,
}

enum Source {
    Count,
    Extent,
}

fn slot(body: BodyId) -> usize {
    xxh3_64(&body.to_bytes()) as usize % SLOTS
}

async fn walk(index: &dyn Meta, visit: &mut (dyn FnMut(BodyId, Source, References) + Send)) -> Result<()> {
    let mut holders = Holder::page(index, &[]).await?;
    while let Some(last) = holders.last() {
        let after = last.row.clone();
        for holder in &holders {
            let mut one = References::default();
            one.0[holder.tier as usize] = 1;
            holder.bodies.iter().for_each(|stored| visit(stored.body.id, Source::Extent, one));
        }
        tokio::task::yield_now().await;
        holders = Holder::page(index, &after).await?;
    }
    let mut range = KeyRange::prefix([keys::REFERENCES]);
    loop {
        let page = index.scan(&range, PAGE).await?;
        for (key, entry) in &page.rows {
            range.resume_after(key);
            let id = u128::from_be_bytes(key.last_chunk().copied().unwrap_or_default());
            let body = BodyId { run: (id >> 64) as u64, number: id as u64 };
            visit(body, Source::Count, References::decode(&entry.value)?);
        }
        if !page.more {
            return Ok(());
        }
        tokio::task::yield_now().await;
    }
}

/// Finds at least one miscount if there is any. `index` must not change meanwhile.
pub async fn recount(index: &dyn Meta) -> Result<Vec<Miscount>> {
    let mut balances = vec![0_u64; SLOTS];
    let mut weigh = |body: BodyId, source: Source, references: References| {
        let balance = &mut balances[slot(body)];
        for tier in Tier::ALL.into_iter().filter(|tier| references.0[*tier as usize] != 0) {
            let hash = xxh3_64_with_seed(&body.to_bytes(), tier as u64 + 1);
            let weight = hash.wrapping_mul(references.0[tier as usize] as u64);
            *balance = match source {
                Source::Count => balance.wrapping_sub(weight),
                Source::Extent => balance.wrapping_add(weight),
            };
        }
    };
    walk(index, &mut weigh).await?;
    let uneven: Vec<usize> = (0..SLOTS).filter(|slot| balances[*slot] != 0).take(EXAMINED_SLOTS).collect();
    if uneven.is_empty() {
        return Ok(Vec::new());
    }
    let mut tallies: BTreeMap<BodyId, [References; 2]> = BTreeMap::new();
    let mut tally = |body: BodyId, source: Source, references: References| {
        if uneven.binary_search(&slot(body)).is_ok() {
            let sum = &mut tallies.entry(body).or_default()[source as usize];
            *sum = sum.plus(references);
        }
    };
    walk(index, &mut tally).await?;
    let mut miscounts = Vec::new();
    for (body, [counted, found]) in tallies {
        if counted != found {
            let body = body.path().display().to_string();
            miscounts.push(Miscount { body, counted: counted.total(), found: found.total() });
        }
    }
    Ok(miscounts)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use nunatak_meta::engine::MemoryEngine;
    use nunatak_meta::{Embedded, Env, SealingKey, Txn};

    use super::*;
    use crate::config::BucketConfig;
    use crate::{LocalDisk, Store, Write};

    #[tokio::test]
    async fn a_count_that_is_too_high_or_missing_is_found() {
        let (folder, index) =
            (tempfile::tempdir().unwrap(), Embedded::start(MemoryEngine::default()).unwrap());
        let (index, disk) = (Arc::new(index), Arc::new(LocalDisk::new(folder.path())));
        let store = Store::open(index.clone(), disk, SealingKey([7; 32]), Env::simulated(1).0).await.unwrap();
        let bucket = store.create_bucket("bucket", "owner", BucketConfig::default()).await.unwrap();
        for key in ["a", "b", "c"] {
            let mut writer = store.body_writer(&[], None);
            writer.write(key.as_bytes()).await.unwrap();
            let content = writer.finish().await.unwrap();
            store.put(&bucket, key, content, &Write::by_owner_of(&bucket)).await.unwrap();
        }
        assert_eq!(recount(&*index).await.unwrap(), []);

        let holders = Holder::page(&*index, &[]).await.unwrap();
        let (high, missing) = (holders[0].bodies[0], holders[2].bodies[0]);
        let mut txn = Txn::new();
        txn.put(keys::references(high.body.id), References([2, 0, 0, 0, 0]).encode());
        txn.delete(keys::references(missing.body.id));
        index.commit(txn).await.unwrap();
        let expected = [
            Miscount { body: high.path(), counted: 2, found: 1 },
            Miscount { body: missing.path(), counted: 0, found: 1 },
        ];
        assert_eq!(recount(&*index).await.unwrap(), expected);
    }
}
