//! What every implementation of the seam must pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use nunatak_meta::{KeyRange, Meta, MetaError, Turns, Txn, Version};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const LARGE_BYTES: usize = 200_000;

pub fn txn(build: impl FnOnce(&mut Txn) -> &mut Txn) -> Txn {
    let mut txn = Txn::new();
    build(&mut txn);
    txn
}

async fn conflicts(meta: &dyn Meta, txn: Txn) -> bool {
    matches!(meta.commit(txn).await, Err(MetaError::Conflict))
}

async fn failed_checks_write_nothing(meta: &dyn Meta) {
    let first = meta.commit(txn(|t| t.expect("a", None).put("a", "1"))).await.unwrap();
    assert!(conflicts(meta, txn(|t| t.expect("a", None).put("b", "x"))).await);
    assert!(conflicts(meta, txn(|t| t.expect("a", Some(first + 1)).put("b", "x"))).await);
    assert!(conflicts(meta, txn(|t| t.expect_present("none").put("b", "x"))).await);
    assert!(conflicts(meta, txn(|t| t.expect_empty(KeyRange::prefix("a")).put("b", "x"))).await);
    assert_eq!(meta.get(b"b").await.unwrap(), None);

    meta.commit(txn(|t| t.expect("a", Some(first)).delete("a"))).await.unwrap();
    meta.commit(txn(|t| t.expect_empty(KeyRange::prefix("a")).put("a", "1"))).await.unwrap();
    assert!(conflicts(meta, txn(|t| t.expect("a", Some(first)).delete("a"))).await);
}

async fn scans_are_ordered_and_paged(meta: &dyn Meta) {
    meta.commit(txn(|t| t.put("s2", "").put("s1", "").put("s3", "").put("t", "").put("~s", "bulk")))
        .await
        .unwrap();
    let page = meta.scan(&KeyRange::prefix("s"), 2).await.unwrap();
    assert_eq!(page.rows.iter().map(|(key, _)| &**key).collect::<Vec<_>>(), [b"s1", b"s2"]);
    assert!(page.more);
    assert_eq!(meta.scan_all(&KeyRange::prefix("s")).await.unwrap().len(), 3);
    assert_eq!(meta.get(b"~s").await.unwrap().unwrap().value, "bulk");
}

async fn the_first_row_follows_every_write(meta: &dyn Meta) {
    let (mut random, mut model) = (StdRng::seed_from_u64(1), BTreeMap::new());
    let key = |number: u8| vec![b'e', number];
    for _ in 0..150 {
        let written = key(random.random_range(0..12));
        if random.random_bool(0.5) {
            model.insert(written.clone(), meta.commit(txn(|t| t.put(written, ""))).await.unwrap());
        } else {
            model.remove(&written);
            meta.commit(txn(|t| t.delete(written))).await.unwrap();
        }
        for _ in 0..6 {
            let start = random.random_range(0..12);
            let range = KeyRange { start: key(start), end: key(random.random_range(start..13)) };
            let first = meta.scan(&range, 1).await.unwrap().rows.pop();
            let expected = model.iter().find(|(key, _)| range.contains(key));
            assert_eq!(
                first.as_ref().map(|(key, entry)| (&**key, entry.version)),
                expected.map(|(key, version)| (&**key, *version))
            );
        }
    }
}

async fn commits_in_one_batch_see_each_other(meta: &dyn Meta) {
    let claims = (0..32).map(|n| txn(|t| t.expect_empty(KeyRange::prefix("r")).put(format!("r{n}"), "")));
    let outcomes = join_all(claims.map(|claim| meta.commit(claim))).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
}

async fn no_increment_is_lost(meta: &dyn Meta) {
    let turns = Turns::default();
    let increment = || async {
        let mut retries = turns.retries(meta, "n");
        loop {
            let seen = meta.get(b"n").await.unwrap();
            let next = seen.as_ref().map_or(0, |entry| entry.value[0]) + 1;
            let swap = txn(|t| t.expect("n", seen.map(|entry| entry.version)).put("n", vec![next]));
            if retries.commit(swap).await.unwrap() {
                break;
            }
        }
    };
    join_all((0..40).map(|_| increment())).await;
    assert_eq!(meta.get(b"n").await.unwrap().unwrap().value[0], 40);
}

async fn readers_never_see_half_a_commit(meta: Arc<dyn Meta>) {
    let keys = || (0..400).map(|n| format!("h{n:03}"));
    let writer = meta.clone();
    let writing = tokio::spawn(async move {
        for _ in 0..60 {
            let mut all = Txn::new();
            keys().for_each(|key| _ = all.put(key, ""));
            writer.commit(all).await.unwrap();
        }
    });
    while !writing.is_finished() {
        for pair in [[b"h000", b"h399"], [b"h399", b"h000"]] {
            let first = meta.get(pair[0]).await.unwrap().map(|entry| entry.version);
            assert!(meta.get(pair[1]).await.unwrap().map(|entry| entry.version) >= first);
        }
        let read = meta.get(b"h399").await.unwrap().map(|entry| entry.version);
        let sought = meta.scan(&KeyRange::prefix("h"), 1).await.unwrap().rows.pop();
        assert!(sought.map(|(_, entry)| entry.version) >= read);
        let rows = meta.scan(&KeyRange::prefix("h"), 1000).await.unwrap().rows;
        assert!(
            rows.is_empty() || rows.len() == 400 && rows.iter().all(|row| row.1.version == rows[0].1.version)
        );
        tokio::task::yield_now().await;
    }
    writing.await.unwrap();
}

async fn checks_see_the_state_before_and_the_later_write_wins(meta: &dyn Meta) {
    meta.commit(txn(|t| {
        t.put("w", "1").delete("w").put("w", "2").expect("w", None).put("w0", "").delete("w0")
    }))
    .await
    .unwrap();
    let rows = meta.scan_all(&KeyRange::prefix("w")).await.unwrap();
    assert_eq!(rows.iter().map(|(_, entry)| &entry.value[..]).collect::<Vec<_>>(), [b"2"]);
}

async fn large_values_make_short_pages(meta: &dyn Meta) {
    let mut all = Txn::new();
    (0..6).for_each(|n| _ = all.put(format!("p{n}"), vec![1; 1 << 20]));
    meta.commit(all).await.unwrap();
    let page = meta.scan(&KeyRange::prefix("p"), 100).await.unwrap();
    assert!(page.more && (1..6).contains(&page.rows.len()));
    assert_eq!(meta.scan_all(&KeyRange::prefix("p")).await.unwrap().len(), 6);
}

async fn a_look_up_may_be_longer_than_any_key(meta: &dyn Meta) {
    let key = vec![b'k'; 100_000];
    meta.commit(txn(|t| t.put(&key[..2000], ""))).await.unwrap();
    assert_eq!(meta.get(&key).await.unwrap(), None);
    assert!(meta.scan_all(&KeyRange::prefix(key.clone())).await.unwrap().is_empty());
    assert!(matches!(meta.commit(txn(|t| t.put(key, ""))).await, Err(MetaError::Unavailable(_))));
}

/// Each pair reads what the other writes, so in any order only one can commit.
async fn of_two_that_exclude_each_other_one_wins(meta: &dyn Meta) {
    for round in 0..60 {
        let (parent, child, other) = (format!("x{round}"), format!("y{round}/1"), format!("z{round}"));
        meta.commit(txn(|t| t.put(parent.as_str(), ""))).await.unwrap();
        let mut adding = txn(|t| t.expect_present(parent.as_str()).put(child.as_str(), ""));
        let rival = match round % 3 {
            0 => txn(|t| t.expect_empty(KeyRange::prefix(format!("y{round}/"))).delete(parent.as_str())),
            1 => txn(|t| t.expect(child.as_str(), None).delete(parent.as_str())),
            _ => {
                // So many keys that a store may lock them wholesale.
                (0..300).for_each(|n| _ = adding.expect(format!("{other}/{n}"), None));
                txn(|t| t.expect(child.as_str(), None).put(format!("{other}/7"), ""))
            }
        };
        let (added, rivalled) = futures::join!(conflicts(meta, adding), conflicts(meta, rival));
        assert_ne!(added, rivalled, "round {round}");
    }
}

async fn writers_that_share_only_a_check_all_win(meta: &dyn Meta) {
    let version = meta.commit(txn(|t| t.put("c", ""))).await.unwrap();
    let puts = (0..200).map(|n| txn(|t| t.expect("c", Some(version)).put(format!("c{n}"), "")));
    let outcomes = join_all(puts.map(|put| meta.commit(put))).await;
    let mut versions: Vec<_> = outcomes.into_iter().map(Result::unwrap).collect();
    versions.sort_unstable();
    versions.dedup();
    assert!(versions.len() == 200 && versions[0] > version);
}

async fn a_keys_versions_only_grow(meta: &dyn Meta) {
    let writes = (0..100).map(|_| meta.commit(txn(|t| t.put("g", "").put("f", ""))));
    let highest = join_all(writes).await.into_iter().map(Result::unwrap).max();
    assert_eq!(meta.get(b"g").await.unwrap().map(|entry| entry.version), highest);
}

/// Gives the last version, for [`after_a_restart`].
pub async fn on_an_empty_store(meta: Arc<dyn Meta>) -> Version {
    failed_checks_write_nothing(&*meta).await;
    scans_are_ordered_and_paged(&*meta).await;
    the_first_row_follows_every_write(&*meta).await;
    commits_in_one_batch_see_each_other(&*meta).await;
    no_increment_is_lost(&*meta).await;
    readers_never_see_half_a_commit(meta.clone()).await;
    checks_see_the_state_before_and_the_later_write_wins(&*meta).await;
    large_values_make_short_pages(&*meta).await;
    a_look_up_may_be_longer_than_any_key(&*meta).await;
    of_two_that_exclude_each_other_one_wins(&*meta).await;
    writers_that_share_only_a_check_all_win(&*meta).await;
    a_keys_versions_only_grow(&*meta).await;
    meta.commit(txn(|t| t.put("large", vec![7; LARGE_BYTES]))).await.unwrap();
    meta.commit(txn(|t| t.delete("a"))).await.unwrap()
}

pub async fn after_a_restart(meta: &dyn Meta, last: Version) {
    assert_eq!(meta.get(b"a").await.unwrap(), None);
    assert_eq!(meta.get(b"large").await.unwrap().unwrap().value, vec![7_u8; LARGE_BYTES]);
    assert!(meta.commit(txn(|t| t.put("a", ""))).await.unwrap() > last, "a version was reused");
}
