//! The live files of a Delta table, from replaying its JSON commits.

use std::collections::{BTreeMap, BTreeSet};

use nunatak_catalog::{CatalogError, Location, Result};
use nunatak_files::check_json;
use nunatak_store::{ListQuery, StoreError};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::foreign::DELTA_LOG;
use super::hive::{PathValue, unescape};
use super::run::Run;
use super::source::Candidate;

const MAX_COMMIT_BYTES: u64 = 256 << 20;
/// The memory that one action, or the schema in it, may take once parsed.
const MAX_TREE_BYTES: usize = 64 << 20;
/// Live and removed ones together. They are held in memory.
const MAX_FILES: usize = 1_000_000;
/// The first two matter only where they are in use, which is checked apart.
const READABLE_FEATURES: [&str; 6] = [
    "deletionVectors",
    "columnMapping",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    add: Option<File>,
    remove: Option<File>,
    meta_data: Option<Value>,
    protocol: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    path: String,
    partition_values: Option<BTreeMap<String, Option<String>>>,
    deletion_vector: Option<IgnoredAny>,
}

#[derive(Default)]
struct Replay {
    /// By unescaped path.
    live: BTreeMap<String, File>,
    removed: BTreeSet<String>,
    metadata: Value,
    protocol: Value,
}

pub struct DeltaTable {
    /// Those that the import's source covers.
    pub live: Vec<Candidate>,
    /// The keys of the files that were live once.
    pub removed: Vec<String>,
    /// Names and Iceberg types.
    pub partition_columns: Vec<(String, String)>,
}

impl Replay {
    fn apply(mut self, commit: &[u8]) -> Result<Self, String> {
        // The actions of a commit have no order, and one may both remove a path and add it.
        let mut added = Vec::new();
        let malformed = |error: serde_json::Error| format!("its log is malformed: {error}");
        for action in serde_json::Deserializer::from_slice(commit).into_iter::<&RawValue>() {
            let text = action.map_err(malformed)?.get();
            check_json(text.as_bytes(), MAX_TREE_BYTES).map_err(|error| error.to_string())?;
            let action: Action = serde_json::from_str(text).map_err(malformed)?;
            added.extend(action.add);
            if let Some(path) = action.remove.map(|file| unescape(&file.path)) {
                self.live.remove(&path);
                self.removed.insert(path);
            }
            if let Some(metadata) = action.meta_data {
                let schema = metadata["schemaString"].as_str().unwrap_or_default();
                check_json(schema.as_bytes(), MAX_TREE_BYTES).map_err(|error| error.to_string())?;
                self.metadata = metadata;
            }
            if let Some(protocol) = action.protocol {
                self.protocol = protocol;
            }
        }
        for file in added {
            let path = unescape(&file.path);
            self.removed.remove(&path);
            self.live.insert(path, file);
        }
        if self.live.len() + self.removed.len() > MAX_FILES {
            return Err(format!("its log names more than {MAX_FILES} files"));
        }
        Ok(self)
    }

    fn require_readable(&self) -> Result<(), String> {
        let mut features = self.protocol["readerFeatures"].as_array().into_iter().flatten();
        let is_readable =
            |feature: &Value| feature.as_str().is_some_and(|name| READABLE_FEATURES.contains(&name));
        let mapping = self.metadata["configuration"]["delta.columnMapping.mode"].as_str();
        if let Some(feature) = features.find(|feature| !is_readable(feature)) {
            Err(format!("it needs the reader feature {feature}"))
        } else if self.metadata.is_null()
            || self.protocol["minReaderVersion"].as_u64().is_none_or(|version| version > 3)
        {
            Err("its log states no metadata, or no known protocol".into())
        } else if mapping.is_some_and(|mode| mode != "none") {
            Err("it uses column mapping".into())
        } else if self.live.values().any(|file| file.deletion_vector.is_some()) {
            Err("it has deletion vectors".into())
        } else {
            Ok(())
        }
    }

    fn partition_columns(&self) -> Vec<(String, String)> {
        let schema = self.metadata["schemaString"].as_str().unwrap_or_default();
        let schema: Value = serde_json::from_str(schema).unwrap_or_default();
        let names =
            self.metadata["partitionColumns"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let typed = |name: &str| {
            let field = schema["fields"].as_array().into_iter().flatten().find(|field| field["name"] == name);
            let kind = match field.and_then(|field| field["type"].as_str()).unwrap_or("string") {
                "byte" | "short" | "integer" => "int",
                "timestamp" => "timestamptz",
                "timestamp_ntz" => "timestamp",
                same => same,
            };
            (name.to_owned(), kind.to_owned())
        };
        names.map(typed).collect()
    }
}

impl Run<'_> {
    pub(super) async fn read_delta(&self, root: &str) -> Result<DeltaTable> {
        let place = self.source.at(root);
        let refuse = |cause: &str| {
            CatalogError::Invalid(format!("{place} holds a Delta table that cannot be imported: {cause}"))
        };
        if self.request.watch || self.request.take_ownership {
            return Err(refuse(
                "only its own log may add and delete its files, so it is neither watched nor owned",
            ));
        }
        let (folder, bucket) = (format!("{root}{DELTA_LOG}"), &self.source.bucket);
        if !self.rights.may_list(bucket, &folder) {
            return Err(CatalogError::Forbidden(format!("the caller may not list the Delta log in {place}")));
        }
        let (mut replay, mut version, mut after) = (Replay::default(), 0u64, Some(String::new()));
        while let Some(start) = after.take() {
            let query = ListQuery { delimiter: "/", after: &start, ..ListQuery::all(&folder) };
            let listing = self.store().list_objects(bucket, &query).await?;
            after = listing.next().map(|(key, _)| key.to_owned());
            for listed in listing.items {
                let Some((number, ending)) = listed.key[folder.len()..].split_once('.') else { continue };
                let Ok(number) = number.parse::<u64>() else { continue };
                if number > version {
                    return Err(refuse(&format!("its log lacks commit {version}, so it needs a checkpoint")));
                }
                if ending != "json" {
                    continue;
                }
                let object = self.readable(&listed.key).await?.ok_or(StoreError::SourceGone)?;
                if object.summary.size > MAX_COMMIT_BYTES {
                    return Err(refuse("a commit in its log is larger than 256 MiB"));
                }
                let commit = self.store().read_bytes(&object, 0..object.summary.size).await?;
                let applied = tokio::task::spawn_blocking(move || replay.apply(&commit)).await;
                replay = applied.map_err(StoreError::from)?.map_err(|cause| refuse(&cause))?;
                version += 1;
            }
        }
        replay.require_readable().map_err(|cause| refuse(&cause))?;

        let key_of = |path: &str| match Location::parse(path) {
            Ok(file) => place.contains(&file).then_some(file.key),
            Err(_) => (!path.contains("://") && !path.starts_with('/')).then(|| format!("{root}{path}")),
        };
        let (partition_columns, mut live) = (replay.partition_columns(), Vec::new());
        for (path, file) in replay.live {
            let key =
                key_of(&path).ok_or_else(|| refuse(&format!("its file {path} is outside its folder")))?;
            let values = file.partition_values.into_iter().flatten().map(|(column, value)| PathValue {
                column,
                value: value.filter(|text| !text.is_empty()),
                is_inside: true,
            });
            if self.source.covers(&key) {
                live.push(Candidate { key, etag: None, values: Some(values.collect()) });
            }
        }
        let removed = replay.removed.iter().filter_map(|path| key_of(path)).collect();
        Ok(DeltaTable { live, removed, partition_columns })
    }
}
