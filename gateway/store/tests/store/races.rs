//! Changes that reach the commit thread together.

use futures::future::join_all;
use nunatak_store::{
    CompletedPart, Completion, Conditions, DeleteRequest, EtagMatch, NewUpload, Source, StoreError, Write,
};

use crate::rig::{Rig, pattern};

#[tokio::test]
async fn of_writers_that_expect_one_etag_one_wins() {
    let rig = Rig::in_memory().await;
    let etag = rig.put("key", b"first").await.unwrap().summary.etag;
    let conditions = Conditions { if_match: Some(EtagMatch::OneOf(vec![etag])), if_none_match: None };
    let (rig, write) = (&rig, &Write { conditions, ..rig.write() });
    let race =
        |n: u8| async move { rig.store.put(&rig.bucket, "key", rig.content(&[n], None).await, write).await };
    let winners: Vec<_> = join_all((0..20).map(race)).await.into_iter().flatten().collect();
    assert_eq!(winners.len(), 1);
    assert_eq!(
        rig.store.object(&rig.bucket, "key").await.unwrap().unwrap().summary.etag,
        winners[0].summary.etag
    );
}

#[tokio::test]
async fn a_put_and_the_deletion_of_its_bucket_do_not_both_succeed() {
    for put_first in [true, false] {
        let rig = Rig::in_memory().await;
        let (put, delete) = (rig.put("key", b"x"), rig.store.delete_bucket(&rig.bucket));
        let (stored, deleted) = if put_first {
            futures::join!(put, delete)
        } else {
            let (deleted, stored) = futures::join!(delete, put);
            (stored, deleted)
        };
        assert_ne!(stored.is_ok(), deleted.is_ok());
    }
}

#[tokio::test]
async fn a_copy_never_revives_a_body_that_lost_its_last_reference() {
    let rig = Rig::in_memory().await;
    let object = &rig.put("source", &pattern(1, 200_000)).await.unwrap();
    rig.store.delete(&rig.bucket, "source", &DeleteRequest::default()).await.unwrap();
    let copy =
        rig.store.copy(Source { object, key: None }, (&rig.bucket, "copy"), None, None, &rig.write()).await;
    assert!(matches!(copy, Err(StoreError::SourceGone)));
}

#[tokio::test]
async fn a_part_that_races_completion_leaks_nothing() {
    let rig = Rig::in_memory().await;
    let (store, at) = (&rig.store, (&*rig.bucket, "key"));
    let id = store.create_upload(at.0, at.1, NewUpload::default()).await.unwrap().id;
    let etag = store.put_part(at, id, 1, rig.content(b"one", None).await).await.unwrap().etag;
    let completion = Completion {
        parts: vec![CompletedPart { number: 1, etag, checksums: vec![] }],
        ..Completion::default()
    };
    let late = rig.content(b"two", None).await;
    let (_, object) =
        futures::join!(store.put_part(at, id, 2, late), store.complete_upload(at, id, &completion));
    assert_eq!(rig.read(&object.unwrap(), 0..3).await.unwrap(), b"one");

    store.delete(at.0, at.1, &DeleteRequest::default()).await.unwrap();
    rig.collect().await;
    assert_eq!(rig.content_rows().await, 0);
}
