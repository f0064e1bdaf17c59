//! Where each of the source's files goes. The mapping depends on the path alone, so every run agrees on it, and
//! no two paths share a key.

use std::sync::Arc;

use nunatak_catalog::metadata::{DELETED_KEYS, Snapshot, TableMetadata};
use nunatak_files::{DataFile, FileContent};
use nunatak_store::Algorithm;
use serde::{Deserialize, Serialize};

use crate::error::{Result, failed};

/// With the table's folder, well within the 1024 bytes of a key.
const MAX_KEPT_BYTES: usize = 900;
const MAX_EXTENSION_BYTES: usize = 8;
const OTHER_DATA: &str = "data/pulled/";
const OTHER_METADATA: &str = "metadata/pulled/";
/// They would send the copy's writers to the source.
const PATH_PROPERTIES: [&str; 4] =
    ["write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Paths {
    /// The source's location when it was first pulled.
    pub source: String,
    pub home: String,
}

impl Paths {
    /// The path within the source's location, if it can be kept.
    fn relative<'a>(&self, path: &'a str) -> Option<&'a str> {
        let rest = path.strip_prefix(&self.source)?.strip_prefix('/')?;
        let is_tidy = rest.split('/').all(|segment| !["", ".", ".."].contains(&segment));
        let is_reserved = rest.starts_with(OTHER_DATA) || rest.starts_with(OTHER_METADATA);
        (is_tidy && !is_reserved && rest.len() <= MAX_KEPT_BYTES).then_some(rest)
    }

    fn hashed(&self, folder: &str, path: &str, extension: &str) -> String {
        let digest = hex::encode(&Algorithm::Sha256.digest(path.as_bytes()).digest[..20]);
        format!("{}/{folder}{digest}.{extension}", self.home)
    }

    fn place(&self, folder: &str, path: &str) -> String {
        if let Some(rest) = self.relative(path) {
            return format!("{}/{rest}", self.home);
        }
        let is_extension = |text: &&str| {
            (1..=MAX_EXTENSION_BYTES).contains(&text.len())
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
        };
        self.hashed(folder, path, path.rsplit('.').next().filter(is_extension).unwrap_or("bin"))
    }

    pub fn of_data(&self, path: &str) -> String {
        self.place(OTHER_DATA, path)
    }

    /// For manifests, their lists and statistics.
    pub fn of_metadata(&self, path: &str) -> String {
        self.place(OTHER_METADATA, path)
    }

    pub fn of_file(&self, file: &DataFile) -> String {
        if file.content == FileContent::PositionDeletes && ["AVRO", "ORC"].contains(&file.format.as_str()) {
            return self.hashed(OTHER_DATA, &file.path, "parquet");
        }
        self.of_data(&file.path)
    }

    fn deleted_keys(&self, source: &TableMetadata, list: &str) -> String {
        let heading = list.lines().take(1).map(String::from);
        let files = source.deleted_key_paths(list).map(|path| self.of_data(path));
        heading.chain(files).collect::<Vec<_>>().join("\n")
    }

    fn snapshot(&self, source: &TableMetadata, snapshot: &Snapshot) -> Result<Snapshot> {
        let mut json = serde_json::to_value(snapshot).map_err(failed)?;
        if let Some(list) = &snapshot.manifest_list {
            json["manifest-list"] = self.of_metadata(list).into();
        }
        if !snapshot.manifests.is_empty() {
            json["manifests"] = snapshot.manifests.iter().map(|path| self.of_metadata(path)).collect();
        }
        if let Some(list) = snapshot.summary.get(DELETED_KEYS) {
            json["summary"][DELETED_KEYS] = self.deleted_keys(source, list).into();
        }
        serde_json::from_value(json).map_err(failed)
    }

    /// The copy's metadata, with no log. It is a table of its own, whose UUID is the name of its folder.
    pub fn relocate(&self, source: &TableMetadata) -> Result<TableMetadata> {
        let mut copy = source.clone();
        copy.table_uuid = self.home.rsplit('/').next().unwrap_or_default().into();
        copy.location.clone_from(&self.home);
        copy.metadata_log.clear();
        let inside = format!("{}/", source.location);
        copy.properties.retain(|name, value| {
            !PATH_PROPERTIES.contains(&name.as_str())
                && *value != source.location
                && !value.starts_with(&inside)
        });
        if let Some(list) = copy.properties.get_mut(DELETED_KEYS) {
            *list = self.deleted_keys(source, list);
        }
        for snapshot in &mut copy.snapshots {
            *snapshot = Arc::new(self.snapshot(source, snapshot)?);
        }
        let of_partitions = copy.partition_statistics.iter_mut().map(|file| &mut file.statistics_path);
        for path in copy.statistics.iter_mut().map(|file| &mut file.statistics_path).chain(of_partitions) {
            *path = self.of_metadata(path);
        }
        Ok(copy)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn paths_that_differ_get_keys_that_differ_and_fit() {
        let paths = Paths { source: "s3://old/t".into(), home: "s3://new/home".into() };
        assert_eq!(paths.of_data("s3://old/t/data/day=1/a.parquet"), "s3://new/home/data/day=1/a.parquet");

        let outside = "s3://other/t/data/a.parquet";
        let sources = [
            "s3://old/t/data/a.parquet".to_owned(),
            "s3a://old/t/data/a.parquet".to_owned(),
            "s3://old/t/data//a.parquet".to_owned(),
            "s3://old/t/data/x/../a.parquet".to_owned(),
            "s3://old/t2/data/a.parquet".to_owned(),
            format!("s3://old/t/data/{}.parquet", "x".repeat(1000)),
            outside.to_owned(),
            paths.of_data(outside).replace("s3://new/home", "s3://old/t"),
        ];
        let keys: HashSet<_> = sources.iter().map(|path| paths.of_data(path)).collect();
        assert_eq!(keys.len(), sources.len());
        for key in keys {
            let rest = key.strip_prefix("s3://new/home/data/").unwrap();
            assert!(rest.ends_with(".parquet") && rest.len() < 100, "{key}");
            assert!(!rest.contains("//") && !rest.contains(".."), "{key}");
        }
    }
}
