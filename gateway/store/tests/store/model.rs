//! Random operations and restarts, against a sorted map of version stacks.

use std::collections::{BTreeMap, BTreeSet};

use nunatak_meta::engine::MemoryEngine;
use nunatak_store::config::Versioning;
use nunatak_store::{
    Algorithm, CompletedPart, Completion, Conditions, DeleteRequest, EtagMatch, KeySource, ListQuery,
    NewUpload, Source, StoreError, VersionId, Write,
};
use rand::prelude::*;

use crate::rig::{Rig, pattern};

const KEYS: [&str; 12] = ["a", "a/", "a/b", "a/b/c", "a/c", "a.b", "a0", "a\0", "a//b", "b", "b/é", "../x"];
const SIZES: [usize; 8] = [0, 1, 900, 16_384, 16_385, 131_072, 131_073, 1_100_000];

/// Oldest first. No content is a delete marker.
type Stack = Vec<(VersionId, Option<Vec<u8>>)>;

struct Run {
    rig: Rig,
    model: BTreeMap<&'static str, Stack>,
    versioning: Versioning,
    random: StdRng,
}

impl Run {
    fn key(&mut self) -> &'static str {
        KEYS.choose(&mut self.random).unwrap()
    }

    fn bytes(&mut self) -> Vec<u8> {
        pattern(self.random.random(), *SIZES.choose(&mut self.random).unwrap())
    }

    fn current(&self, key: &str) -> Option<Vec<u8>> {
        self.model.get(key)?.last()?.1.clone()
    }

    fn record(&mut self, key: &'static str, id: VersionId, content: Option<Vec<u8>>) {
        assert_eq!(id == VersionId::Null, self.versioning != Versioning::Enabled);
        let stack = self.model.entry(key).or_default();
        stack.retain(|(other, _)| id != VersionId::Null || *other != id);
        stack.push((id, content));
    }

    async fn data_key(&mut self) -> Option<nunatak_store::DataKey> {
        let source = self.random.random_bool(0.25).then_some(KeySource::Managed);
        self.rig.store.new_data_key(source.as_ref(), None).await.unwrap()
    }

    async fn put(&mut self) {
        let (key, bytes, data_key, only_new) =
            (self.key(), self.bytes(), self.data_key().await, self.random.random_bool(0.2));
        let conditions = Conditions { if_match: None, if_none_match: only_new.then_some(EtagMatch::Any) };
        let (content, write) =
            (self.rig.content(&bytes, data_key).await, Write { conditions, ..self.rig.write() });
        let outcome = self.rig.store.put(&self.rig.bucket, key, content, &write).await;
        if only_new && self.current(key).is_some() {
            assert!(matches!(outcome, Err(StoreError::PreconditionFailed)));
        } else {
            self.record(key, outcome.unwrap().summary.version_id(), Some(bytes));
        }
    }

    /// A whole copy, or a range of the source as the one part of an upload, which may be aborted.
    async fn copy(&mut self) {
        let (from, to, data_key) = (self.key(), self.key(), self.data_key().await);
        let Some(mut bytes) = self.current(from) else { return };
        let Rig { store, bucket, .. } = &self.rig;
        let object = &store.object(bucket, from).await.unwrap().unwrap();
        let source =
            Source { object, key: store.data_key(object.detail.encryption.as_ref(), None).await.unwrap() };
        let copy = if self.random.random() {
            store.copy(source, (bucket, to), None, data_key, &self.rig.write()).await.unwrap()
        } else {
            let plan = NewUpload {
                encryption: data_key.as_ref().map(|key| key.encryption.clone()),
                ..NewUpload::default()
            };
            let upload = store.create_upload(bucket, to, plan).await.unwrap();
            for number in [1, 2] {
                let replaced_or_unlisted = self.rig.content(&bytes, data_key.clone()).await;
                store.put_part((bucket, to), upload.id, number, replaced_or_unlisted).await.unwrap();
            }
            let start = self.random.random_range(0..=bytes.len());
            let content =
                store.copy_range(source, start as u64..bytes.len() as u64, &[Algorithm::DEFAULT], data_key);
            let part = store.put_part((bucket, to), upload.id, 1, content.await.unwrap()).await.unwrap();
            if self.random.random_bool(0.3) {
                return store.abort_upload(bucket, to, upload.id).await.unwrap();
            }
            bytes.drain(..start);
            let parts = vec![CompletedPart { number: 1, etag: part.etag, checksums: vec![] }];
            store
                .complete_upload((bucket, to), upload.id, &Completion { parts, ..Completion::default() })
                .await
                .unwrap()
        };
        self.record(to, copy.summary.version_id(), Some(bytes));
    }

    async fn delete(&mut self, key: &'static str, version: Option<VersionId>) {
        let request = DeleteRequest { version, ..DeleteRequest::default() };
        let deleted = self.rig.store.delete(&self.rig.bucket, key, &request).await.unwrap();
        if version.is_none() && self.versioning != Versioning::Never {
            return self.record(key, deleted.version.unwrap(), None);
        }
        self.model.entry(key).or_default().retain(|(id, _)| *id != version.unwrap_or(VersionId::Null));
    }

    async fn set_versioning(&mut self) {
        let versioning = *[Versioning::Enabled, Versioning::Suspended].choose(&mut self.random).unwrap();
        let change = |config: &mut nunatak_store::config::BucketConfig| {
            config.versioning = versioning;
            Ok::<_, StoreError>(())
        };
        self.rig.store.configure_bucket(&self.rig.bucket, change).await.unwrap();
        self.versioning = versioning;
    }

    async fn check_content(&mut self, key: &str) {
        let Rig { store, bucket, .. } = &self.rig;
        assert_eq!(store.object(bucket, key).await.unwrap().is_some(), self.current(key).is_some());
        for (id, content) in self.model.get(key).into_iter().flatten() {
            let object = store.version(bucket, key, Some(*id)).await.unwrap().unwrap();
            assert_eq!(object.summary.is_delete_marker, content.is_none());
            let Some(bytes) = content else { continue };
            let end = self.random.random_range(0..=bytes.len());
            for range in [0..bytes.len(), self.random.random_range(0..=end)..end] {
                let read = self.rig.read(&object, range.start as u64..range.end as u64).await.unwrap();
                assert!(read == bytes[range], "{key:?} has other bytes");
            }
            assert_eq!(object.summary.checksum, Some(Algorithm::DEFAULT.digest(bytes)));
        }
    }

    async fn check_listings(&mut self) {
        let prefix = *["", "a", "a/", "b/", "c"].choose(&mut self.random).unwrap();
        let (delimiter, limit) =
            (*["", "/", "b"].choose(&mut self.random).unwrap(), self.random.random_range(1..5));
        let roll_up = |key: &str| {
            let rest = key.strip_prefix(prefix)?;
            let cut = rest.find(delimiter).filter(|_| !delimiter.is_empty());
            Some(format!("{prefix}{}", cut.map_or(rest, |at| &rest[..at + delimiter.len()])))
        };
        let expected: BTreeSet<_> = self
            .model
            .keys()
            .filter(|key| self.current(key).is_some())
            .filter_map(|key| roll_up(key))
            .collect();
        let Rig { store, bucket, .. } = &self.rig;
        let (mut listed, mut after) = (Vec::new(), Some(String::new()));
        while let Some(marker) = after {
            let page = store
                .list_objects(bucket, &ListQuery { prefix, delimiter, after: &marker, limit })
                .await
                .unwrap();
            after = page.next().map(|(key, _)| key.to_owned());
            let names: BTreeSet<_> =
                page.items.into_iter().map(|item| item.key).chain(page.common_prefixes).collect();
            assert!(names.len() == limit || after.is_none());
            listed.extend(names);
        }
        assert_eq!(listed, Vec::from_iter(expected));

        let newest_first = |(key, stack): (&&str, &Stack)| {
            stack
                .iter()
                .rev()
                .enumerate()
                .map(|(age, (id, _))| (key.to_string(), *id, age == 0))
                .collect::<Vec<_>>()
        };
        let (mut listed, mut after) = (Vec::new(), Some((String::new(), None)));
        while let Some((key, version)) = after {
            let page = store
                .list_versions(bucket, &ListQuery { after: &key, limit, ..ListQuery::all("") }, version)
                .await
                .unwrap();
            after = page.next().map(|(key, last)| (key.to_owned(), last.map(|last| last.version_id())));
            listed.extend(
                page.items.into_iter().map(|item| (item.key, item.item.version_id(), item.is_latest)),
            );
        }
        assert_eq!(listed, self.model.iter().flat_map(newest_first).collect::<Vec<_>>());
    }
}

async fn run(seed: u64, memory: Option<MemoryEngine>) {
    println!("seed {seed}");
    let (rig, random) = (Rig::new(seed, memory).await, StdRng::seed_from_u64(seed));
    let mut run = Run { rig, model: BTreeMap::new(), versioning: Versioning::Never, random };
    for step in 0..250 {
        let key = run.key();
        match run.random.random_range(0..20) {
            0..6 => run.put().await,
            6..10 => run.copy().await,
            10..12 => run.delete(key, None).await,
            12..16 => {
                let version =
                    run.model.get(key).and_then(|stack| stack.choose(&mut run.random)).map(|(id, _)| *id);
                run.delete(key, version.or(Some(VersionId::Null))).await;
            }
            16 if step > 80 => run.set_versioning().await,
            17 => run.rig = run.rig.restart().await,
            _ => run.rig.collect().await,
        }
        run.check_content(key).await;
        run.check_listings().await;
    }
    run.rig.collect().await;
    for (key, stack) in run.model.clone() {
        run.check_content(key).await;
        for (id, _) in stack {
            run.delete(key, Some(id)).await;
        }
    }
    run.rig.collect().await;
    assert_eq!((run.rig.content_rows().await, run.rig.body_files()), (0, vec![]), "something leaked");
}

#[tokio::test]
async fn the_store_agrees_with_the_model() {
    for seed in 0..6 {
        run(seed, Some(MemoryEngine::default())).await;
    }
}

#[tokio::test]
async fn the_store_agrees_with_the_model_on_its_real_engine() {
    run(100, None).await;
}
