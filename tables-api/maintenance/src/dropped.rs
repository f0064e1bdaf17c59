//! What becomes of a dropped table once its grace period is over.

use futures::{StreamExt, TryStreamExt, stream};
use nunatak_catalog::{Catalog, Cleanup, Dropped, Location, Result, TableId};
use nunatak_meta::Millis;
use nunatak_meta::record::Versioned;
use nunatak_store::{DeleteRequest, StoreError};

use crate::Maintenance;
use crate::cleanup::{CONCURRENT_DELETES, QUEUED_PER_STEP, Sweeper, may_delete_files};
use crate::versions::Versions;

impl Maintenance {
    /// Until when a dropped table can be brought back. `None` if its files stay in a folder that the catalog made.
    pub fn grace_ends(&self, dropped: &Dropped) -> Option<Millis> {
        let grace = if dropped.is_condemned { 0 } else { self.settings.days(self.settings.drop_grace_days) };
        (dropped.purge || !dropped.keeps_location()).then(|| dropped.time.saturating_add(grace))
    }
}

/// Returns when to come back.
pub async fn run(maintenance: &Maintenance, id: TableId) -> Result<Option<Millis>> {
    let catalog = &*maintenance.catalog;
    forget_work(catalog, id).await?;
    // Its record is gone already if another table has taken up its files.
    maintenance.release_plugin(id).await?;
    let Some(dropped) = catalog.dropped(id).await? else { return Ok(None) };
    match maintenance.grace_ends(&dropped) {
        Some(end) if end <= catalog.env().now() || dropped.is_condemned => {}
        later => return Ok(later),
    }
    if !dropped.purge {
        return catalog.forget_dropped(&dropped).await.map(|()| None);
    }
    if let Some(condemned) = catalog.condemn(id).await? {
        purge(catalog, &condemned).await?;
        tracing::info!(table = %condemned.table.name, "purged");
        // Anyone may take a free folder that the catalog made, and with it whatever is in there.
        let home = Location::parse(&condemned.table.location)?;
        if home.is_assigned_in(&condemned.table.name.bucket) && holds_files(catalog, &home).await? {
            catalog.reprieve(&condemned).await?;
        } else {
            catalog.forget_dropped(&condemned).await?;
        }
    }
    Ok(None)
}

async fn holds_files(catalog: &Catalog, folder: &Location) -> Result<bool> {
    let bucket = match catalog.store().bucket(&folder.bucket).await {
        Err(StoreError::NoSuchBucket) => return Ok(false),
        bucket => bucket?,
    };
    let first = Versions::under(catalog.store(), &bucket, &folder.folder()).next_page().await?;
    Ok(first.is_some_and(|versions| !versions.is_empty()))
}

/// If the table comes back, orphan removal finds these files again.
async fn forget_work(catalog: &Catalog, id: TableId) -> Result<()> {
    loop {
        let (queued, marks) =
            (catalog.queued_cleanups(id, QUEUED_PER_STEP).await?, catalog.orphan_marks(id, None).await?);
        if queued.is_empty() && marks.is_empty() {
            return Ok(());
        }
        catalog.finish_cleanups(&queued).await?;
        catalog.change_marks(id, &[], &marks.iter().collect::<Vec<_>>()).await?;
    }
}

async fn purge(catalog: &Catalog, dropped: &Versioned<Dropped>) -> Result<()> {
    let home = Location::parse(&dropped.table.location)?;
    let last = match &dropped.table.metadata_location {
        Some(path) if !catalog.files().find_all(path).await?.is_empty() => {
            Some(catalog.load(Versioned { record: dropped.table.clone(), version: dropped.version }).await?)
        }
        _ => None,
    };
    match last {
        Some(last) if !may_delete_files(&last.metadata) => Ok(()),
        _ if home.is_assigned_in(&dropped.table.name.bucket) => empty_folder(catalog, &home).await,
        // A location that the user chose may hold other things, so only what the table named goes.
        Some(last) => {
            let snapshots = || last.metadata.snapshots.iter();
            let mut sweeper = Sweeper::new(catalog, home, None);
            catalog.release_companions(dropped.table.id, Millis::MAX).await?;
            loop {
                let queued = catalog.queued_cleanups(dropped.table.id, QUEUED_PER_STEP).await?;
                if queued.is_empty() {
                    break;
                }
                for each in &queued {
                    sweeper.sweep(each.cleanup.clone()).await?;
                }
                catalog.finish_cleanups(&queued).await?;
            }
            let cleanup = Cleanup {
                manifest_lists: snapshots().filter_map(|snapshot| snapshot.manifest_list.clone()).collect(),
                manifests: snapshots().flat_map(|snapshot| snapshot.manifests.clone()).collect(),
                files: last
                    .side_files()
                    .filter(|path| *path != last.metadata_location)
                    .map(Into::into)
                    .collect(),
            };
            sweeper.sweep(cleanup).await?;
            sweeper.delete(vec![last.metadata_location.clone()]).await
        }
        None => Ok(()),
    }
}

/// Deletes every version in a folder, except what another table reaches or a lock holds.
async fn empty_folder(catalog: &Catalog, folder: &Location) -> Result<()> {
    let (store, prefix) = (&**catalog.store(), folder.folder());
    let bucket = &*match store.bucket(&folder.bucket).await {
        Err(StoreError::NoSuchBucket) => return Ok(()),
        bucket => bucket?,
    };
    let mut versions = Versions::under(store, bucket, &prefix);
    while let Some(page) = versions.next_page().await? {
        let deletes = stream::iter(page).map(|listed| async move {
            let request =
                DeleteRequest { version: Some(listed.item.version_id()), ..DeleteRequest::default() };
            match store.delete(bucket, &listed.key, &request).await {
                Ok(_) | Err(StoreError::LiveFile(_) | StoreError::Locked(_)) => Ok(()),
                Err(error) => Err(error),
            }
        });
        deletes.buffer_unordered(CONCURRENT_DELETES).try_collect::<()>().await?;
    }
    Ok(())
}
