//! Putting a source's bytes, or its rows, under the table's location.

use std::sync::Arc;

use nunatak_catalog::{Location, Result};
use nunatak_files::rows::Footer;
use nunatak_files::{DataFile, FileError};
use nunatak_maintenance::editing::TableFiles;
use nunatak_store::{Object, Source, Write};

use super::examine::{Constants, Plan};
use super::run::Run;
use crate::target::Target;

/// Engines take `?` and `#` for the end of a path, and drop or refuse the rest of these.
fn is_portable(key: &str) -> bool {
    !key.contains(|character: char| character.is_control() || matches!(character, '?' | '#' | '\\'))
        && !key.ends_with(' ')
        && key.split('/').all(|segment| !matches!(segment, "" | "." | ".."))
}

/// What one source became. The files of a rewrite that failed are to be discarded.
pub struct Rewritten {
    pub files: Vec<DataFile>,
    pub outcome: Result<(), FileError>,
}

impl Run<'_> {
    /// A restored object would be archived again under the table's feet.
    pub(super) fn must_copy(&self, key: &str, object: &Object) -> bool {
        self.request.copy || !is_portable(key) || object.summary.storage().tier.needs_restore()
    }

    /// Gives the copy's path.
    pub(super) async fn copy(&self, target: &Target, object: &Object, format: &str) -> Result<String> {
        let name = format!("data/{}.{}", self.ingest.catalog.new_uuid(), format.to_lowercase());
        let (store, place) = (self.store(), Location::parse(&target.metadata.location)?.join(&name));
        let bucket = store.bucket(&place.bucket).await?;
        let encryption = target.encryption.as_ref().or(bucket.config.encryption.as_ref());
        let source = Source { object, key: store.data_key(object.detail.encryption.as_ref(), None).await? };
        let data_key = store.new_data_key(encryption, None).await?;
        store
            .copy(source, (&*bucket, place.key.as_str()), None, data_key, &Write::by_owner_of(&bucket))
            .await?;
        Ok(place.to_string())
    }

    /// Writes each source's rows as files of their own, split by the default spec.
    pub(super) async fn rewrite(
        &self,
        target: &Target,
        plan: &Arc<Plan>,
        sources: Vec<(Object, Constants)>,
    ) -> Result<Vec<Rewritten>> {
        if sources.is_empty() {
            return Ok(Vec::new());
        }
        let (layout, target_bytes, plan) = (target.layout()?, target.target_bytes(), plan.clone());
        let (settings, encryption) = (self.ingest.maintenance.settings.clone(), target.encryption.clone());
        let bridge = self.ingest.bridge(target);
        let work = bridge.compute(move |bridge| {
            let mut all = Vec::new();
            for (object, constants) in sources {
                let mut files = TableFiles::new(bridge, encryption.clone());
                let outcome = Footer::read(bridge.source(object)).and_then(|footer| {
                    let footer = footer.ok_or_else(|| FileError::Malformed("its footer is gone".into()))?;
                    files.write(&layout, &settings, target_bytes, plan.matcher.read(&footer, &constants)?)?;
                    let rows: i64 = files.written.iter().map(|file| file.record_count).sum();
                    if rows == footer.rows() {
                        return Ok(());
                    }
                    Err(FileError::Malformed(format!("it claims {} rows and holds {rows}", footer.rows())))
                });
                all.push(Rewritten { files: files.written, outcome });
            }
            all
        });
        work.await
    }
}
