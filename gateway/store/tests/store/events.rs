use nunatak_store::config::{NotificationRule, TargetKind};
use nunatak_store::{QueuedEvent, StoreError};

use crate::rig::Rig;

fn keys(events: &[QueuedEvent]) -> Vec<&str> {
    events.iter().map(|queued| queued.event.key.as_str()).collect()
}

#[tokio::test]
async fn a_full_queue_loses_its_oldest_events_and_a_refused_one_keeps_its_sequencer() {
    let rig = Rig::in_memory().await;
    let rule = NotificationRule {
        id: "rule".into(),
        kind: TargetKind::Queue,
        arn: "arn:aws:sqs:::hook".into(),
        events: vec!["s3:ObjectCreated:*".into()],
        prefix: None,
        suffix: None,
    };
    let configured = rig.store.configure_bucket::<StoreError>(&rig.bucket, |config| {
        config.notifications = vec![rule.clone()];
        Ok(())
    });
    configured.await.unwrap();
    for key in ["a", "b", "c", "d", "e"] {
        rig.put(key, b"x").await.unwrap();
    }
    let first = rig.store.queued_events("hook", 1).await.unwrap();
    rig.store.settle_events(&[], &first, "hook/refused").await.unwrap();

    assert_eq!(rig.store.trim_events(2).await.unwrap(), [("hook".to_owned(), 2)]);
    assert_eq!(keys(&rig.store.queued_events("hook", 10).await.unwrap()), ["d", "e"]);
    let aside = rig.store.queued_events("hook/refused", 10).await.unwrap();
    assert_eq!((keys(&aside), aside[0].sequencer), (vec!["a"], first[0].sequencer));
}
