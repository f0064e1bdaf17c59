//! Iceberg view metadata, and the functions that create and change it.

mod change;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{check_depth, or_default, to_text};
use crate::{Extra, Refusal, Schema, ensure};

pub use change::{NewView, Requirement, Update, commit, create};

const FORMAT_VERSION: u8 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ViewMetadata {
    pub view_uuid: String,
    pub format_version: u8,
    pub location: String,
    #[serde(default, deserialize_with = "or_default")]
    pub properties: BTreeMap<String, String>,
    pub schemas: Vec<Schema>,
    pub current_version_id: i32,
    pub versions: Vec<ViewVersion>,
    pub version_log: Vec<VersionLogEntry>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// One definition of a view. It never changes once added.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ViewVersion {
    pub version_id: i32,
    pub timestamp_ms: i64,
    pub schema_id: i32,
    #[serde(default, deserialize_with = "or_default")]
    pub summary: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_catalog: Option<String>,
    pub default_namespace: Vec<String>,
    pub representations: Vec<Representation>,
    #[serde(flatten)]
    pub extra: Extra,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Representation {
    #[serde(rename = "type")]
    pub kind: String,
    /// Depends on the kind: `sql` has the strings `sql` and `dialect`.
    #[serde(flatten)]
    pub fields: Extra,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct VersionLogEntry {
    pub timestamp_ms: i64,
    pub version_id: i32,
    #[serde(flatten)]
    pub extra: Extra,
}

impl ViewMetadata {
    /// Column types and kinds of representation are not judged here, so a view with some that we don't know
    /// still loads.
    pub fn parse(json: &[u8]) -> Result<Self, Refusal> {
        let view: Self = serde_json::from_slice(json)
            .map_err(|error| Refusal::Invalid(format!("Cannot read the view metadata: {error}")))?;
        check_format_version(view.format_version)?;
        let (mut schemas, mut versions) = (HashSet::new(), HashSet::new());
        for Schema { schema_id, .. } in &view.schemas {
            ensure!(schemas.insert(*schema_id), "More than one schema has id {schema_id}");
        }
        for version in &view.versions {
            let (id, schema_id) = (version.version_id, version.schema_id);
            ensure!(versions.insert(id), "More than one version has id {id}");
            ensure!(schemas.contains(&schema_id), "Cannot find schema {schema_id}, which version {id} uses");
            version.validate()?;
        }
        let current = view.current_version_id;
        ensure!(versions.contains(&current), "Cannot find the current version, which has id {current}");
        Ok(view)
    }

    pub fn to_json(&self) -> Vec<u8> {
        to_text(self).into_bytes()
    }

    pub fn version(&self, id: i32) -> Option<&ViewVersion> {
        self.versions.iter().find(|version| version.version_id == id)
    }

    /// The current version's dialects, in lower case.
    fn dialects(&self) -> BTreeSet<String> {
        self.version(self.current_version_id).into_iter().flat_map(ViewVersion::dialects).collect()
    }
}

impl ViewVersion {
    fn queries(&self) -> impl Iterator<Item = &Representation> {
        self.representations.iter().filter(|representation| representation.is_sql())
    }

    fn dialects(&self) -> Vec<String> {
        self.queries().filter_map(|query| query.text("dialect")).map(str::to_lowercase).collect()
    }

    /// Neither the id nor the time counts.
    fn same_as(&self, other: &Self) -> bool {
        self.schema_id == other.schema_id
            && self.representations == other.representations
            && self.default_catalog == other.default_catalog
            && self.default_namespace == other.default_namespace
            && self.summary == other.summary
            && self.extra == other.extra
    }

    fn validate(&self) -> Result<(), Refusal> {
        check_depth("view version", self)?;
        ensure!(
            self.queries().all(|query| query.text("sql").is_some() && query.text("dialect").is_some()),
            "Invalid view version: A SQL representation needs the strings sql and dialect"
        );
        ensure!(
            self.default_namespace.iter().all(|level| !level.contains('\0')),
            "Invalid view version: The default namespace contains a null byte"
        );
        let mut seen = HashSet::new();
        for dialect in self.dialects() {
            ensure!(
                seen.insert(dialect.clone()),
                "Invalid view version: Cannot add multiple queries for dialect {dialect}"
            );
        }
        Ok(())
    }
}

impl Representation {
    fn is_sql(&self) -> bool {
        self.kind.eq_ignore_ascii_case("sql")
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.fields.get(name).and_then(Value::as_str)
    }
}

fn check_format_version(version: u8) -> Result<(), Refusal> {
    ensure!(version == FORMAT_VERSION, "Unsupported format version: {version}");
    Ok(())
}
