//! Collection, recovery and damage.

use futures::TryStreamExt;
use nunatak_meta::MetaError;
use nunatak_meta::engine::MemoryEngine;
use nunatak_store::{DeleteRequest, StoreError};

use crate::rig::{GRACE, Rig, pattern};

const LARGE: usize = 3 << 20;

#[tokio::test]
async fn a_deleted_body_outlives_the_grace_period_and_its_readers() {
    let (rig, bytes) = (Rig::in_memory().await, pattern(1, LARGE));
    let object = rig.put("key", &bytes).await.unwrap();
    rig.store.delete(&rig.bucket, "key", &DeleteRequest::default()).await.unwrap();
    assert_eq!(rig.store.collect(GRACE).await.unwrap(), 0);

    let download = rig.store.read(&object, 0..LARGE as u64, None);
    rig.collect().await;
    assert!(download.try_collect::<Vec<_>>().await.unwrap().concat() == bytes);
    rig.collect().await;
    assert_eq!(rig.body_files().len(), 0);
}

#[tokio::test]
async fn content_that_is_never_published_leaves_no_file() {
    let rig = Rig::in_memory().await;
    let content = rig.content(&pattern(1, LARGE), None).await;
    assert_eq!(rig.body_files().len(), 1);
    drop(content);
    assert_eq!(rig.body_files().len(), 0);
}

#[tokio::test]
async fn a_file_whose_commit_had_no_answer_stays_until_the_next_start_decides() {
    let engine = MemoryEngine::default();
    let rig = Rig::new(0, Some(engine.clone())).await;
    let kept = rig.put("kept", &pattern(1, LARGE)).await.unwrap();
    engine.fail_syncs(true);
    let outcome = rig.put("lost", &pattern(2, LARGE)).await;
    assert!(matches!(outcome, Err(StoreError::Meta(MetaError::OutcomeUnknown(_)))));
    assert_eq!(rig.body_files().len(), 2);

    engine.fail_syncs(false);
    let rig = rig.restart().await;
    rig.collect().await;
    assert_eq!(rig.body_files().len(), 1);
    assert!(rig.read(&kept, 0..LARGE as u64).await.unwrap() == pattern(1, LARGE));
}

#[tokio::test]
async fn a_damaged_block_fails_only_the_ranges_that_touch_it() {
    let (rig, bytes) = (Rig::in_memory().await, pattern(1, LARGE));
    let object = rig.put("key", &bytes).await.unwrap();
    let path = rig.body_files().remove(0);
    let mut stored = std::fs::read(&path).unwrap();
    stored[1_000_000] ^= 1;
    std::fs::write(&path, stored).unwrap();

    assert!(matches!(rig.read(&object, 999_999..1_000_000).await, Err(StoreError::Damaged(_))));
    assert!(rig.read(&object, 0..900_000).await.unwrap() == bytes[..900_000]);
}
