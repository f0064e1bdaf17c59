//! Objects age, come back and expire as the clock moves.

use nunatak_store::config::{BucketConfig, Versioning};
use nunatak_store::rules::{Lifecycle, Noncurrent, Rule, When};
use nunatak_store::{Origin, Pin, StorageClass, StoreError};

use crate::rig::{DAY, Rig, pattern};

async fn pass(rig: &Rig, days: u32) {
    rig.clock.advance(DAY * days);
    rig.settle().await;
}

async fn set_rule(rig: &Rig, versioning: Versioning, rule: Rule) {
    let rules = vec![Rule { is_enabled: true, ..rule }];
    let set = |config: &mut BucketConfig| {
        config.versioning = versioning;
        config.lifecycle = Some(Lifecycle { rules: rules.clone(), archives_small_objects: false });
        Ok::<_, StoreError>(())
    };
    rig.store.configure_bucket(&rig.bucket, set).await.unwrap();
}

#[tokio::test]
async fn an_unread_object_sinks_and_a_read_brings_it_back() {
    let rig = Rig::new(0).await;
    rig.put("large", &pattern(1, 200_000), StorageClass::IntelligentTiering, true).await;
    rig.put("small", &pattern(2, 10), StorageClass::IntelligentTiering, false).await;
    pass(&rig, 29).await;
    assert_eq!((rig.bytes().await, rig.store.aging_effort().0), ([200_010, 0, 0, 0, 0], 0));
    pass(&rig, 1).await;
    assert_eq!(rig.bytes().await, [10, 200_000, 0, 0, 0]);
    pass(&rig, 60).await;
    assert_eq!(rig.bytes().await, [10, 0, 200_000, 0, 0]);
    rig.store.note_read(&rig.bucket, "large", &rig.object("large").await);
    pass(&rig, 0).await;
    assert_eq!(rig.bytes().await, [200_010, 0, 0, 0, 0]);
    rig.assert_holds("large", &pattern(1, 200_000)).await;
}

#[tokio::test]
async fn a_restore_lasts_its_days() {
    let rig = Rig::new(0).await;
    rig.put("key", &pattern(1, 100), StorageClass::Glacier, false).await;
    pass(&rig, 0).await;
    let summary = rig.object("key").await.summary;
    assert!(rig.store.restore(&rig.bucket, "key", &summary, Some(2), &Origin::default()).await.unwrap());
    for (days, is_archived, bytes) in [(0, false, [100, 0, 0, 0, 0]), (3, true, [0, 0, 0, 100, 0])] {
        pass(&rig, days).await;
        assert_eq!(rig.object("key").await.summary.storage().is_archived(), is_archived);
        assert_eq!(rig.bytes().await, bytes);
    }
}

#[tokio::test]
async fn rules_empty_a_versioned_bucket() {
    let rig = Rig::new(0).await;
    let noncurrent_expiration = Some(Noncurrent { days: 1, spared: None });
    let rule = Rule { expiration: Some(When::Days(1)), noncurrent_expiration, ..Rule::default() };
    set_rule(&rig, Versioning::Enabled, rule).await;
    for seed in 0..3 {
        rig.put("key", &pattern(seed, 200_000), StorageClass::StandardIa, false).await;
    }
    for _ in 0..3 {
        pass(&rig, 2).await;
    }
    rig.assert_empty().await;
}

/// With no catalog to ask, every pin holds.
#[tokio::test]
async fn a_pinned_file_is_neither_expired_nor_archived() {
    let (rig, pin) = (Rig::new(0).await, Pin { table: [1; 16], base: None });
    rig.put("live", &pattern(1, 200_000), StorageClass::Standard, false).await;
    rig.put("archived", &pattern(2, 10), StorageClass::Glacier, false).await;
    rig.store.pin(&rig.bucket, "live", &rig.object("live").await.summary.etag, pin).await.unwrap();
    let refusal =
        rig.store.pin(&rig.bucket, "archived", &rig.object("archived").await.summary.etag, pin).await;
    assert!(matches!(refusal, Err(StoreError::Archived)));
    let transitions = vec![(When::Days(1), StorageClass::GlacierIr), (When::Days(2), StorageClass::Glacier)];
    set_rule(
        &rig,
        Versioning::Never,
        Rule { expiration: Some(When::Days(3)), transitions, ..Rule::default() },
    )
    .await;
    pass(&rig, 5).await;
    assert_eq!(rig.bytes().await, [0, 0, 200_000, 0, 0]);
}
