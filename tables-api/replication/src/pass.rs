//! Bringing one replica up to date, and recording how that went.

use std::collections::HashSet;
use std::sync::Arc;

use nunatak_catalog::metadata::{Snapshot, TableMetadata};
use nunatak_catalog::replication::{
    Failure, Followed, Landing, Opened, Opening, Progress, Sent, State, snapshot_mark,
};
use nunatak_catalog::{CatalogError, Loaded, Table};
use nunatak_meta::Millis;
use nunatak_pull::copying::{Copier, Paths, PullError, Result, failed, require_relocatable};
use nunatak_store::StoreError;

use crate::Replication;
use crate::outbound::Outbound;
use crate::site::Site;

/// A pass starts again when the source expires a file under it, or the replica moves.
const MAX_ATTEMPTS: usize = 5;
const FIRST_PAUSE: Millis = 250;
const LONGEST_PAUSE: Millis = 30_000;

pub struct Pass<'a> {
    pub replication: &'a Replication,
    pub followed: &'a Followed,
    /// The ARN of a table bucket.
    pub destination: &'a str,
}

/// What the replica lacks.
struct News {
    snapshots: Vec<Arc<Snapshot>>,
    /// The replica's manifest lists that the new ones are likely to share manifests with.
    held_lists: Vec<String>,
    landing: Landing,
}

impl News {
    fn find(source: &TableMetadata, opened: Opened, paths: &Paths, serial: u64) -> Result<Self> {
        let marks: HashSet<u64> = opened.snapshot_marks.into_iter().collect();
        let list_of =
            |snapshot: &Snapshot| snapshot.manifest_list.as_deref().map(|list| paths.of_metadata(list));
        let mut snapshots = source.snapshots.clone();
        snapshots.retain(|snapshot| {
            !marks.contains(&snapshot_mark(snapshot.snapshot_id, list_of(snapshot).as_deref()))
        });
        let mut sent: HashSet<i64> = snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect();

        let parents = snapshots.iter().filter_map(|snapshot| snapshot.parent_snapshot_id);
        let held_parents: HashSet<i64> = parents.filter(|id| !sent.contains(id)).collect();
        let mut held_lists = HashSet::new();
        for id in held_parents {
            // Where the parent has expired, the replica's head is the nearest that there is.
            let list =
                source.snapshot(id).map_or_else(|| opened.current_list.clone(), |parent| list_of(parent));
            held_lists.extend(list);
        }

        sent.extend(source.refs.values().map(|reference| reference.snapshot_id));
        let mut outline = source.clone();
        outline.snapshots.retain(|snapshot| sent.contains(&snapshot.snapshot_id));
        let landing = Landing {
            token: opened.token,
            serial,
            outline: serde_json::to_string(&paths.relocate(&outline)?).map_err(failed)?,
            snapshot_ids: source.snapshots.iter().map(|snapshot| snapshot.snapshot_id).collect(),
            logged_files: source.metadata_log.len(),
        };
        Ok(Self { snapshots, held_lists: held_lists.into_iter().collect(), landing })
    }
}

impl Pass<'_> {
    /// Returns when to try again after a failure. It fails itself only if that cannot be recorded.
    pub async fn run(self) -> Result<Option<Millis>, CatalogError> {
        let (catalog, Followed { table, rule, .. }) = (&self.replication.catalog, self.followed);
        let mut progress = catalog.replication_progress(table.id, rule, self.destination).await?;
        let retry_at = progress.failure.as_ref().map(|failure| failure.retry_at);
        if progress.state(table) == State::Completed || retry_at > Some(catalog.env().now()) {
            return Ok(retry_at);
        }
        progress.behind_since = progress.lacking_since(table, rule);
        let outcome = self.keep_trying(&mut progress).await;

        let earlier = progress.failure.take();
        if let Err(error) = outcome {
            let (cause, before) = (error.to_string(), earlier.as_ref().map_or(0, |failure| failure.in_a_row));
            if earlier.is_none_or(|earlier| earlier.cause != cause) {
                tracing::warn!(table = %table.name, destination = self.destination, cause, "replication failed");
            }
            let retry_at = catalog.env().now() + (FIRST_PAUSE << before.min(16)).min(LONGEST_PAUSE);
            progress.failure = Some(Failure { cause, in_a_row: before.saturating_add(1), retry_at });
        }
        catalog.save_replication_progress(table.id, &mut progress).await?;
        Ok(progress.failure.map(|failure| failure.retry_at))
    }

    async fn keep_trying(&self, progress: &mut Progress) -> Result<()> {
        let site = Site::of_role(self.replication, &self.followed.rule.role).await?;
        let mut last_cause = String::new();
        for _ in 0..MAX_ATTEMPTS {
            let table = self.replication.catalog.current(&self.followed.table).await?.record;
            let mut opened = site.open(&self.opening(&table, progress)).await?;
            if progress.replica_id.replace(opened.id) != Some(opened.id) {
                progress.sent = None;
            }
            progress.replica_arn = Some(opened.arn.clone());
            let misnamed = opened.misnamed.take();
            let outcome = if progress.has_sent(&table) {
                Ok(())
            } else {
                self.push(&site, &table, opened, progress).await
            };
            match (outcome, misnamed) {
                (Err(PullError::Gone(cause)), _) if cause != last_cause => last_cause = cause,
                (Ok(()), Some(cause)) => {
                    return Err(failed(format!("the replica keeps its old name: {cause}")));
                }
                (outcome, _) => return outcome,
            }
        }
        Err(PullError::Failed(last_cause))
    }

    fn opening(&self, table: &Table, progress: &Progress) -> Opening {
        let (region, owner, name) = (&self.replication.region, &self.followed.owner, &table.name);
        Opening {
            bucket: self.destination.into(),
            namespace: name.namespace.clone(),
            name: name.name.clone(),
            replica_id: progress.replica_id,
            source_id: table.id,
            source_arn: format!(
                "arn:aws:s3tables:{region}:{owner}:bucket/{}/table/{}",
                name.bucket, table.id
            ),
            source_location: table.location.clone(),
            encryption: table.encryption.clone(),
            serial: progress.serial,
        }
    }

    /// `seen` is the table that the replica was opened for. The state to send is read only now, after the replica's
    /// token, which is what keeps a replica from going backwards.
    async fn push(
        &self,
        site: &Site<'_>,
        seen: &Table,
        opened: Opened,
        progress: &mut Progress,
    ) -> Result<()> {
        let catalog = &*self.replication.catalog;
        progress.serial += 1;
        catalog.save_replication_progress(seen.id, progress).await?;
        let read_at = catalog.env().now();
        let Loaded { table, metadata_location, metadata } =
            catalog.load(catalog.current(seen).await?).await?;
        if table.name != seen.name {
            return Err(PullError::Gone(format!("the table was renamed to {} during a pass", table.name)));
        }
        require_relocatable(&metadata)?;

        let (replica, serial) = (opened.id, progress.serial);
        let paths = Paths { source: opened.source_location.clone(), home: opened.location.clone() };
        let (source, places) = (metadata.clone(), paths.clone());
        let news = tokio::task::spawn_blocking(move || News::find(&source, opened, &places, serial)).await;
        let News { snapshots, held_lists, landing } = news.map_err(StoreError::from)??;
        let new: Vec<&Snapshot> = snapshots.iter().map(Arc::as_ref).collect();
        let ends = Outbound::new(catalog, &table, site, replica);
        Copier::new(&ends, &paths).copy_new(&metadata, new, held_lists).await?;
        site.land(replica, &landing).await?;

        progress.sent =
            Some(Sent { token: table.token.clone(), metadata_location, time: catalog.env().now() });
        let has_moved = catalog.current(seen).await?.token != table.token;
        progress.behind_since = has_moved.then_some(read_at);
        Ok(())
    }
}
