//! The commit that adds a batch's files together with their rows in the ledger.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nunatak_catalog::{CatalogError, FileRights, Result};
use nunatak_files::DataFile;
use nunatak_store::{Bucket, Object};

use super::run::Run;
use super::triage::{Found, Tally};
use crate::commit::Edit;
use crate::target::Target;

/// In the summary of an import's snapshots. It also keeps the catalog from merging one past another writer's,
/// which may have added the same files.
const IMPORT_MARK: &str = "nunatak.import";

/// The files of one commit.
#[derive(Default)]
pub struct Additions {
    pub files: Vec<(i32, DataFile)>,
    pub sources: Vec<Found>,
    /// The ETags of the sources that stay where they are, by key.
    pub in_place: HashMap<String, String>,
    /// Copies and rewrites, which go if the commit fails.
    pub written: Vec<String>,
    pub texts: Vec<Found>,
}

/// The caller's rights, except that a source may be named only while it is the object whose footer was read.
struct AsRead {
    rights: Arc<dyn FileRights>,
    bucket: u64,
    etags: HashMap<String, String>,
    has_changed: AtomicBool,
}

impl FileRights for AsRead {
    fn may_read(&self, bucket: &Bucket, key: &str, object: &Object) -> bool {
        match self.etags.get(key).filter(|_| bucket.id == self.bucket) {
            Some(etag) if *etag == object.summary.etag => true,
            Some(_) => {
                self.has_changed.store(true, Ordering::Relaxed);
                false
            }
            None => self.rights.may_read(bucket, key, object),
        }
    }

    fn may_own(&self, bucket: &Bucket, prefix: &str) -> bool {
        self.rights.may_own(bucket, prefix)
    }
}

impl<'a> Run<'a> {
    pub(super) async fn commit(
        &self,
        target: &Target,
        tally: &mut Tally<'a>,
        additions: &mut Additions,
    ) -> Result<()> {
        let (catalog, mut riders) = (&self.ingest.catalog, std::mem::take(&mut tally.txn));
        let Some(base) = target.base.as_ref().filter(|_| !additions.files.is_empty()) else {
            if riders.has_writes() {
                catalog.rows().commit(riders).await?;
            }
            return Ok(());
        };
        if !additions.in_place.is_empty() {
            tally.ledger.add_folder(&mut riders, &self.source.at(&self.source.folder)).await?;
        }
        let turn = catalog.turn(&base.table).await;
        let head = turn.load().await?;
        let changed = |what: &str| CatalogError::Conflict(format!("{what} changed during the import"));
        if head.metadata_location != base.metadata_location {
            let (now, then) = (&head.metadata, &base.metadata);
            if (now.current_schema_id, now.last_column_id, now.default_spec_id, now.format_version)
                != (then.current_schema_id, then.last_column_id, then.default_spec_id, then.format_version)
                || now.partition_specs != then.partition_specs
                || now.properties != then.properties
            {
                return Err(changed("the table's definition"));
            }
            for found in &additions.sources {
                if self.is_in_table(&head, &found.file).await? {
                    return Err(changed("the table's list of files"));
                }
            }
        }
        let rights = Arc::new(AsRead {
            rights: self.file_rights(),
            bucket: self.source.bucket.id,
            etags: std::mem::take(&mut additions.in_place),
            has_changed: AtomicBool::new(false),
        });
        let target = Target { base: Some(head), rights: rights.clone(), ..target.clone() };
        let edit = Edit {
            added: std::mem::take(&mut additions.files),
            has_read_rows: true,
            summary: vec![(IMPORT_MARK.into(), self.request.source.clone())],
            riders,
            ..Edit::default()
        };
        match self.ingest.commit_in(Some(&turn), &target, &edit).await {
            Err(_) if rights.has_changed.load(Ordering::Relaxed) => Err(changed("a source")),
            outcome => outcome.map(drop),
        }
    }
}
