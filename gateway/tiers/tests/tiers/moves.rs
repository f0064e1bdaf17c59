//! Moves lose nothing and leak nothing, whatever fails and whatever races them.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use nunatak_store::{Source, StorageClass, Tier};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::flaky::Fault;
use crate::rig::{DAY, Rig, pattern};

const KEYS: [&str; 4] = ["a", "b", "c", "d"];
const SIZES: [usize; 4] = [1, 16 << 10, 200_000, 700_001];
const CLASSES: [StorageClass; 5] = [
    StorageClass::Standard,
    StorageClass::StandardIa,
    StorageClass::IntelligentTiering,
    StorageClass::GlacierIr,
    StorageClass::Glacier,
];

fn pick<T: Copy>(random: &mut StdRng, from: &[T]) -> T {
    from[random.random_range(0..from.len())]
}

async fn copy(rig: &Rig, from: &str, to: &str, class: StorageClass) {
    let object = rig.object(from).await;
    let key = rig.store.data_key(object.detail.encryption.as_ref(), None).await.unwrap();
    rig.store
        .copy(Source { object: &object, key }, (&rig.bucket, to), None, None, &rig.write(class))
        .await
        .unwrap();
}

#[tokio::test]
async fn random_writes_faults_and_restarts_agree_with_a_map() {
    for seed in 0..20 {
        println!("seed {seed}");
        let (mut rig, mut random) = (Rig::new(seed).await, StdRng::seed_from_u64(seed));
        let mut model = BTreeMap::<&str, Vec<u8>>::new();
        for step in 0..60 {
            let (key, other, class) =
                (pick(&mut random, &KEYS), pick(&mut random, &KEYS), pick(&mut random, &CLASSES));
            match random.random_range(0..10) {
                0..=2 => {
                    let bytes = pattern(step, pick(&mut random, &SIZES));
                    rig.put(key, &bytes, class, random.random_bool(0.3)).await;
                    model.insert(key, bytes);
                }
                3 if model.contains_key(other) => {
                    copy(&rig, other, key, class).await;
                    model.insert(key, model[other].clone());
                }
                4 if model.contains_key(key) => rig.store.note_read(&rig.bucket, key, &rig.object(key).await),
                5 => {
                    rig.delete(key).await;
                    model.remove(key);
                }
                6 => rig.restart().await,
                _ => {
                    rig.clock.advance(DAY * random.random_range(0..50_u32));
                    let fault = pick(&mut random, &[Fault::Refuse, Fault::LoseAnswer, Fault::Corrupt]);
                    *rig.remote.planned.lock() = Some((fault, random.random_range(0..8)));
                    rig.round().await;
                    *rig.remote.planned.lock() = None;
                }
            }
            for (key, bytes) in &model {
                rig.assert_holds(key, bytes).await;
            }
        }
        rig.restart().await;
        rig.settle().await;
        rig.assert_no_stray_segment().await;
        for (key, bytes) in &model {
            rig.assert_holds(key, bytes).await;
            rig.delete(key).await;
        }
        rig.settle().await;
        rig.assert_empty().await;
    }
}

/// The calls are: look for the marker, write it, then write and read back each of two segments,
/// and look for the marker again.
#[tokio::test]
async fn a_crash_or_an_overwrite_at_each_step_of_a_move_is_harmless() {
    let (old, new) = (pattern(1, 9 << 20), pattern(2, 200_000));
    for (calls, is_crash) in (0..7).flat_map(|calls| [(calls, true), (calls, false)]) {
        let mut rig = Rig::new(0).await;
        rig.put("key", &old, StorageClass::StandardIa, false).await;
        *rig.remote.planned.lock() = Some((Fault::Stall, calls));
        let mut moving = Box::pin(rig.tiers.move_into(Tier::Infrequent, 0));
        tokio::select! {
            _ = &mut moving => panic!("the move made fewer than {calls} calls"),
            () = rig.remote.stalled.notified() => {}
        }
        if !is_crash {
            rig.put("key", &new, StorageClass::Standard, false).await;
            rig.remote.resumed.notify_one();
            (&mut moving).await.unwrap();
        }
        drop(moving);
        rig.restart().await;
        rig.settle().await;
        rig.assert_holds("key", if is_crash { &old } else { &new }).await;
        assert_eq!(rig.bytes().await[Tier::Infrequent as usize], if is_crash { old.len() as u64 } else { 0 });
        rig.assert_no_stray_segment().await;
        rig.delete("key").await;
        rig.settle().await;
        rig.assert_empty().await;
    }
}

#[tokio::test]
async fn a_shared_body_stays_on_the_warmest_tier() {
    let (rig, bytes) = (Rig::new(0).await, pattern(1, 200_000));
    rig.put("warm", &bytes, StorageClass::StandardIa, false).await;
    copy(&rig, "warm", "cold", StorageClass::Glacier).await;
    rig.settle().await;
    assert_eq!(rig.bytes().await, [0, 400_000, 0, 0, 0]);
    rig.delete("warm").await;
    rig.settle().await;
    assert_eq!(rig.bytes().await, [0, 0, 0, 200_000, 0]);
    rig.assert_holds("cold", &bytes).await;
}

#[tokio::test]
async fn a_read_in_flight_outlives_a_move_and_a_delete() {
    let (rig, bytes) = (Rig::new(0).await, pattern(1, 9 << 20));
    rig.put("key", &bytes, StorageClass::StandardIa, false).await;
    rig.settle().await;
    let mut pieces = rig.store.read(&rig.object("key").await, 0..bytes.len() as u64, None);
    let mut read = pieces.try_next().await.unwrap().unwrap().to_vec();
    copy(&rig, "key", "key", StorageClass::GlacierIr).await;
    rig.round().await;
    rig.delete("key").await;
    rig.round().await;
    rig.round().await;
    while let Some(piece) = pieces.try_next().await.unwrap() {
        read.extend_from_slice(&piece);
    }
    assert!(read == bytes);
    drop(pieces);
    rig.settle().await;
    rig.assert_empty().await;
}

#[tokio::test]
async fn a_move_does_not_switch_to_a_tier_that_lost_its_marker_meanwhile() {
    let rig = Rig::new(0).await;
    rig.put("key", &pattern(1, 200_000), StorageClass::StandardIa, false).await;
    *rig.remote.planned.lock() = Some((Fault::Stall, 2));
    let unmount = async {
        rig.remote.stalled.notified().await;
        let listed: Vec<ObjectMeta> = rig.remote.memory.list(None).try_collect().await.unwrap();
        let marker = listed.iter().find(|object| object.location.filename() == Some("marker")).unwrap();
        rig.remote.memory.delete(&marker.location).await.unwrap();
        rig.remote.resumed.notify_one();
    };
    let _ = tokio::join!(rig.tiers.move_into(Tier::Infrequent, 0), unmount);
    assert_eq!(rig.bytes().await, [200_000, 0, 0, 0, 0]);
}
