//! Folders that belong to a table. Read as plain files, they would bring back deleted rows and repeat others.

use std::collections::BTreeSet;

use nunatak_catalog::{CatalogError, Result};
use nunatak_meta::Millis;
use nunatak_store::ListQuery;

use super::run::Run;
use super::source::{has_objects, is_metadata_name};

pub const DELTA_LOG: &str = "_delta_log/";
const HUDI_TIMELINE: &str = ".hoodie/";
const ICEBERG_METADATA: &str = "metadata/";

/// The folders that hold `key`, from the bucket's root down.
fn folders_around(key: &str) -> Vec<&str> {
    std::iter::once("").chain(key.match_indices('/').map(|(at, _)| &key[..=at])).collect()
}

/// The folder, of at least `shortest` bytes, that `key` would make a table's.
pub fn marked_folder(key: &str, shortest: usize) -> Option<&str> {
    folders_around(key).into_iter().filter(|folder| folder.len() >= shortest).find(|folder| {
        let rest = &key[folder.len()..];
        rest.starts_with(DELTA_LOG)
            || rest.starts_with(HUDI_TIMELINE)
            || rest.strip_prefix(ICEBERG_METADATA).is_some_and(is_metadata_name)
    })
}

impl Run<'_> {
    /// Refuses a source that is at or in a table's folder, unless that is a Delta table's, which it gives.
    pub(super) async fn delta_root(&self) -> Result<Option<String>> {
        for folder in folders_around(&self.source.folder).into_iter().rev() {
            if self.is_delta(folder).await? {
                return Ok(Some(folder.into()));
            }
        }
        Ok(None)
    }

    /// Checks the folders between the source and each of `keys`.
    pub(super) async fn require_plain_above(&self, keys: &[String]) -> Result<()> {
        let mut folders = BTreeSet::<&str>::new();
        for key in keys {
            folders.extend(
                folders_around(key).into_iter().filter(|folder| folder.len() > self.source.folder.len()),
            );
        }
        for folder in folders {
            self.require_plain(folder).await?;
        }
        Ok(())
    }

    pub(super) async fn require_plain(&self, folder: &str) -> Result<()> {
        if self.is_delta(folder).await? {
            let place = self.source.at(folder);
            return Err(CatalogError::Invalid(format!(
                "{place} holds a Delta table: import that folder by itself"
            )));
        }
        Ok(())
    }

    /// Fails for a table of any other kind.
    async fn is_delta(&self, folder: &str) -> Result<bool> {
        let (store, bucket, place) = (self.store(), &self.source.bucket, self.source.at(folder));
        let refusal = if let Some(table) = self.ingest.catalog.table_at(&place).await? {
            format!(
                "{place} is the location of the Iceberg table {}, and its files are that table's",
                table.name
            )
        } else if has_objects(store, bucket, &format!("{folder}{HUDI_TIMELINE}")).await? {
            format!("{place} holds a Hudi table, which cannot be imported")
        } else if has_objects(store, bucket, &format!("{folder}{DELTA_LOG}")).await? {
            return Ok(true);
        } else {
            let metadata = format!("{folder}{ICEBERG_METADATA}");
            match self.newest_metadata_file(&metadata).await? {
                None => return Ok(false),
                Some(key) if self.rights.may_list(bucket, &metadata) => format!(
                    "{place} holds an Iceberg table: adopt it by importing its current metadata file, probably {}",
                    self.source.at(&key)
                ),
                Some(_) => format!("{place} holds an Iceberg table: adopt it by importing its metadata file"),
            }
        };
        Err(CatalogError::Invalid(refusal))
    }

    async fn newest_metadata_file(&self, folder: &str) -> Result<Option<String>> {
        let (mut newest, mut after) = (None::<(Option<u64>, Millis, String)>, String::new());
        loop {
            let query = ListQuery { delimiter: "/", after: &after, ..ListQuery::all(folder) };
            let listing = self.store().list_objects(&self.source.bucket, &query).await?;
            let mut has_manifests = false;
            for listed in &listing.items {
                has_manifests |= listed.key.ends_with(".avro");
                if is_metadata_name(&listed.key) {
                    let digits = listed.key[folder.len()..].trim_start_matches('v').split(['-', '.']).next();
                    let number: Option<u64> = digits.and_then(|digits| digits.parse().ok());
                    newest = newest.max(Some((number, listed.item.modified, listed.key.clone())));
                }
            }
            // A large folder that only shares the name is not worth listing to its end.
            match listing.next().filter(|_| has_manifests || newest.is_some()) {
                Some((key, _)) => after = key.to_owned(),
                None => return Ok(newest.map(|(_, _, key)| key)),
            }
        }
    }
}
