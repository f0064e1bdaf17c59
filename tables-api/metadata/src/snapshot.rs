//! Snapshots and the branches and tags that name them.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::ingest::DELETED_KEYS;
use crate::{Extra, Refusal, ensure};

pub const MAIN_BRANCH: &str = "main";

/// What formats 1 and 2 write as the current snapshot of an empty table.
pub(crate) const NO_SNAPSHOT: i64 = -1;

/// A snapshot is written as the JSON that it was read from, so assigning to a field changes no file. To
/// derive another snapshot, edit `serde_json::to_value` of this one and deserialize the result.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub snapshot_id: i64,
    pub parent_snapshot_id: Option<i64>,
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    pub manifest_list: Option<String>,
    /// Format 1 may name the manifests here instead of in a list.
    pub manifests: Vec<String>,
    pub summary: BTreeMap<String, String>,
    pub schema_id: Option<i32>,
    pub first_row_id: Option<i64>,
    pub added_rows: Option<i64>,
    /// Every commit asks this of every snapshot, which is too often to search each summary.
    pub(crate) lists_deleted_keys: bool,
    raw: Box<RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Known {
    snapshot_id: i64,
    parent_snapshot_id: Option<i64>,
    sequence_number: Option<i64>,
    timestamp_ms: i64,
    manifest_list: Option<String>,
    manifests: Option<Vec<String>>,
    summary: Option<BTreeMap<String, String>>,
    schema_id: Option<i32>,
    first_row_id: Option<i64>,
    added_rows: Option<i64>,
}

impl Snapshot {
    /// `append`, `replace`, `overwrite` or `delete`; empty for a snapshot without a summary.
    pub fn operation(&self) -> &str {
        self.summary.get("operation").map_or("", String::as_str)
    }

    pub(crate) fn from_raw(raw: Box<RawValue>) -> Result<Self, serde_json::Error> {
        // A derived reader would take an array of the field values too.
        if !raw.get().starts_with('{') {
            return Err(de::Error::custom("a snapshot must be an object"));
        }
        let known: Known = serde_json::from_str(raw.get())?;
        if known.manifest_list.is_none() && known.manifests.is_none() {
            return Err(de::Error::missing_field("manifest-list"));
        }
        let summary = known.summary.unwrap_or_default();
        Ok(Self {
            snapshot_id: known.snapshot_id,
            parent_snapshot_id: known.parent_snapshot_id,
            sequence_number: known.sequence_number.unwrap_or(0),
            timestamp_ms: known.timestamp_ms,
            manifest_list: known.manifest_list,
            manifests: known.manifests.unwrap_or_default(),
            lists_deleted_keys: summary.contains_key(DELETED_KEYS),
            summary,
            schema_id: known.schema_id,
            first_row_id: known.first_row_id,
            added_rows: known.added_rows,
            raw,
        })
    }

    /// The rules for a new snapshot that depend on nothing but the format.
    pub(crate) fn validate(&self, format_version: u8) -> Result<(), Refusal> {
        let id = self.snapshot_id;
        ensure!(id != NO_SNAPSHOT, "A snapshot cannot have id {id}");
        ensure!(self.parent_snapshot_id != Some(id), "Snapshot {id} is its own parent");
        ensure!(self.sequence_number >= 0, "Snapshot {id} has a negative sequence number");
        if format_version == 1 {
            ensure!(
                self.sequence_number == 0,
                "Snapshot {id} has a sequence number, which needs format version 2"
            );
        } else {
            ensure!(self.manifest_list.is_some(), "Snapshot {id} needs a manifest list");
        }
        if format_version >= 3 || self.first_row_id.is_some() {
            ensure!(
                [self.first_row_id, self.added_rows].iter().all(|count| matches!(count, Some(0..))),
                "Snapshot {id} needs first-row-id and added-rows, neither of them negative"
            );
        }
        Ok(())
    }
}

impl PartialEq for Snapshot {
    fn eq(&self, other: &Self) -> bool {
        self.raw.get() == other.raw.get()
    }
}

impl Eq for Snapshot {}

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Snapshot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Tagged enums buffer their input, and raw text can't be had from that buffer.
        let mut value = Value::deserialize(deserializer)?;
        // Java's parser fails on some fields that are present but null.
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|_, field| !field.is_null());
        }
        to_raw_value(&value).and_then(Self::from_raw).map_err(de::Error::custom)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RefKind {
    Branch,
    Tag,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SnapshotRef {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    pub kind: RefKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_snapshots_to_keep: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_snapshot_age_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ref_age_ms: Option<i64>,
    #[serde(flatten)]
    pub extra: Extra,
}

impl SnapshotRef {
    /// A branch with no retention settings of its own.
    pub fn branch(snapshot_id: i64) -> Self {
        Self {
            snapshot_id,
            kind: RefKind::Branch,
            min_snapshots_to_keep: None,
            max_snapshot_age_ms: None,
            max_ref_age_ms: None,
            extra: Extra::new(),
        }
    }

    pub(crate) fn validate(&self, name: &str) -> Result<(), Refusal> {
        let limits =
            [self.min_snapshots_to_keep.map(i64::from), self.max_snapshot_age_ms, self.max_ref_age_ms];
        ensure!(
            limits.iter().flatten().all(|limit| *limit > 0),
            "The retention settings of {name} must be positive"
        );
        if self.kind == RefKind::Tag {
            ensure!(name != MAIN_BRANCH, "{name} must be a branch, not a tag");
            ensure!(
                self.min_snapshots_to_keep.is_none() && self.max_snapshot_age_ms.is_none(),
                "Tag {name} has a retention setting that only a branch can have"
            );
        }
        Ok(())
    }
}
