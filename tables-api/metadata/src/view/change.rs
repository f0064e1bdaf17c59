//! Creating a view and committing to one. Refusals are worded as Java's, which clients match.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Deserialize;

use super::{FORMAT_VERSION, VersionLogEntry, ViewMetadata, ViewVersion, check_format_version};
use crate::json::or_default;
use crate::{Extra, LAST_ADDED, Refusal, Schema, ensure};

const HISTORY_SIZE: &str = "version.history.num-entries";
const DEFAULT_HISTORY_SIZE: usize = 10;
const DROP_DIALECT_ALLOWED: &str = "replace.drop-dialect.allowed";

/// Each may scan the view's versions or schemas.
const MAX_CHANGES: usize = 1_000;

/// A view stores no rows, so its columns may have any type of the newest table format.
const TYPES_OF_FORMAT: u8 = 3;

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct NewView {
    pub schema: Schema,
    pub view_version: ViewVersion,
    #[serde(default, deserialize_with = "or_default")]
    pub properties: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(tag = "type")]
pub enum Requirement {
    #[serde(rename = "assert-view-uuid")]
    ViewUuid { uuid: String },
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
pub enum Update {
    AssignUuid { uuid: String },
    UpgradeFormatVersion { format_version: u8 },
    AddSchema { schema: Schema },
    SetLocation { location: String },
    SetProperties { updates: BTreeMap<String, String> },
    RemoveProperties { removals: Vec<String> },
    AddViewVersion { view_version: ViewVersion },
    SetCurrentViewVersion { view_version_id: i32 },
}

/// The schema gets id 0 and the version id 1, whatever was sent. Unlike a table's, field ids stay.
pub fn create(new: NewView, uuid: &str, location: &str, now: i64) -> Result<ViewMetadata, Refusal> {
    let NewView { schema, view_version, properties } = new;
    ensure!(!view_version.representations.is_empty(), "Cannot create view without specifying a query");
    let mut draft = Draft::new(ViewMetadata {
        view_uuid: uuid.to_owned(),
        format_version: FORMAT_VERSION,
        location: tidy_location(location)?,
        properties,
        schemas: Vec::new(),
        current_version_id: 1,
        versions: Vec::new(),
        version_log: Vec::new(),
        extra: Extra::new(),
    });
    draft.add_schema(&schema)?;
    draft.add_version(ViewVersion {
        version_id: 1,
        schema_id: LAST_ADDED,
        timestamp_ms: now,
        ..view_version
    })?;
    draft.log_current_version(now);
    draft.expire_versions()?;
    Ok(draft.view)
}

/// Returns `None` if the updates change nothing, as when Java sends a replacement for the second time.
pub fn commit(
    base: &ViewMetadata,
    requirements: &[Requirement],
    updates: &[Update],
    now: i64,
) -> Result<Option<ViewMetadata>, Refusal> {
    ensure!(
        requirements.len() + updates.len() <= MAX_CHANGES,
        "A commit to a view has at most {MAX_CHANGES} requirements and updates"
    );
    for Requirement::ViewUuid { uuid } in requirements {
        if !uuid.eq_ignore_ascii_case(&base.view_uuid) {
            return Err(Refusal::Conflict(format!(
                "Requirement failed: view UUID does not match: expected {uuid}, found {}",
                base.view_uuid
            )));
        }
    }
    let mut draft = Draft::new(base.clone());
    for update in updates {
        draft.apply(update)?;
    }
    if draft.view == *base {
        return Ok(None);
    }
    if draft.view.current_version_id != base.current_version_id {
        check_dialects(base, &draft.view)?;
        draft.log_current_version(now);
    }
    draft.expire_versions()?;
    Ok(Some(draft.view))
}

/// A view part of the way through a commit.
struct Draft {
    view: ViewMetadata,
    last_added_schema: Option<i32>,
    last_added_version: Option<i32>,
    added_versions: HashSet<i32>,
}

impl Draft {
    fn new(view: ViewMetadata) -> Self {
        Self { view, last_added_schema: None, last_added_version: None, added_versions: HashSet::new() }
    }

    fn apply(&mut self, update: &Update) -> Result<(), Refusal> {
        match update {
            Update::AssignUuid { uuid } => {
                ensure!(uuid.eq_ignore_ascii_case(&self.view.view_uuid), "Cannot reassign uuid");
            }
            Update::UpgradeFormatVersion { format_version } => check_format_version(*format_version)?,
            Update::AddSchema { schema } => self.add_schema(schema)?,
            Update::SetLocation { location } => self.view.location = tidy_location(location)?,
            Update::SetProperties { updates } => self.view.properties.extend(updates.clone()),
            Update::RemoveProperties { removals } => {
                for name in removals {
                    self.view.properties.remove(name);
                }
            }
            Update::AddViewVersion { view_version } => self.add_version(view_version.clone())?,
            Update::SetCurrentViewVersion { view_version_id } => self.set_current(*view_version_id)?,
        }
        Ok(())
    }

    fn add_schema(&mut self, schema: &Schema) -> Result<(), Refusal> {
        if let Some(same) = self.view.schemas.iter().find(|held| held.same_as(schema)) {
            self.last_added_schema = Some(same.schema_id);
            return Ok(());
        }
        schema.validate(TYPES_OF_FORMAT)?;
        let mut schema = schema.clone();
        schema.schema_id = next_id(0, self.view.schemas.iter().map(|held| held.schema_id))?;
        self.last_added_schema = Some(schema.schema_id);
        self.view.schemas.push(schema);
        Ok(())
    }

    fn add_version(&mut self, mut version: ViewVersion) -> Result<(), Refusal> {
        if version.schema_id == LAST_ADDED {
            version.schema_id = self.last_added_schema.ok_or_else(|| {
                Refusal::Invalid("Cannot set last added schema: no schema has been added".to_owned())
            })?;
        }
        if let Some(same) = self.view.versions.iter().find(|held| held.same_as(&version)) {
            self.last_added_version = Some(same.version_id);
            return Ok(());
        }
        ensure!(
            self.view.schemas.iter().any(|schema| schema.schema_id == version.schema_id),
            "Cannot add version with unknown schema: {}",
            version.schema_id
        );
        version.validate()?;
        // Java can read a view with another kind, but cannot write it back.
        for representation in &version.representations {
            ensure!(representation.is_sql(), "Unsupported view representation: {}", representation.kind);
        }
        let taken = self.view.versions.iter().map(|held| held.version_id);
        version.version_id = next_id(version.version_id.max(1), taken)?;
        self.last_added_version = Some(version.version_id);
        self.added_versions.insert(version.version_id);
        self.view.versions.push(version);
        Ok(())
    }

    fn set_current(&mut self, id: i32) -> Result<(), Refusal> {
        let id = if id == LAST_ADDED { self.last_added_version } else { Some(id) };
        let id = id.ok_or_else(|| {
            Refusal::Invalid("Cannot set last version id: no current version id has been set".to_owned())
        })?;
        ensure!(self.view.version(id).is_some(), "Cannot set current version to unknown version: {id}");
        self.view.current_version_id = id;
        Ok(())
    }

    /// A new version is logged at its own time, and an old one that returns at the present.
    fn log_current_version(&mut self, now: i64) {
        let version_id = self.view.current_version_id;
        let added = self.view.version(version_id).filter(|_| self.added_versions.contains(&version_id));
        let timestamp_ms = added.map_or(now, |version| version.timestamp_ms);
        self.view.version_log.push(VersionLogEntry { timestamp_ms, version_id, extra: Extra::new() });
    }

    /// Keeps the current version and those just added, then the newest, up to the history's size.
    fn expire_versions(&mut self) -> Result<(), Refusal> {
        let view = &mut self.view;
        let size = match view.properties.get(HISTORY_SIZE) {
            None => DEFAULT_HISTORY_SIZE,
            Some(text) => {
                // Java reads it as a 32-bit number at every commit.
                let size = text.parse::<i32>().ok().and_then(|size| usize::try_from(size).ok()).unwrap_or(0);
                ensure!(size > 0, "{HISTORY_SIZE} must be positive but was {text}");
                size
            }
        };
        let held: BTreeSet<i32> = view.versions.iter().map(|version| version.version_id).collect();
        let mut kept = self.added_versions.clone();
        kept.insert(view.current_version_id);
        for id in held.iter().rev() {
            if kept.len() < size {
                kept.insert(*id);
            }
        }
        if kept.len() == held.len() {
            return Ok(());
        }
        view.versions.retain(|version| kept.contains(&version.version_id));
        // With a gap, the log would name the wrong version for the time in it.
        if let Some(gap) = view.version_log.iter().rposition(|entry| !kept.contains(&entry.version_id)) {
            view.version_log.drain(..=gap);
        }
        Ok(())
    }
}

/// One engine's replacement must not make the view unreadable to another by accident.
fn check_dialects(before: &ViewMetadata, after: &ViewMetadata) -> Result<(), Refusal> {
    let allowed =
        after.properties.get(DROP_DIALECT_ALLOWED).is_some_and(|text| text.eq_ignore_ascii_case("true"));
    let (previous, new) = (before.dialects(), after.dialects());
    ensure!(
        allowed || previous.is_subset(&new),
        "Cannot replace view due to loss of view dialects ({DROP_DIALECT_ALLOWED}=false):\n\
         Previous dialects: [{}]\nNew dialects: [{}]",
        Vec::from_iter(previous).join(", "),
        Vec::from_iter(new).join(", ")
    );
    Ok(())
}

fn tidy_location(location: &str) -> Result<String, Refusal> {
    let location = location.trim_end_matches('/');
    ensure!(!location.is_empty(), "A view's location cannot be empty");
    Ok(location.to_owned())
}

/// `least`, or one more than the highest id taken if that is higher.
fn next_id(least: i32, taken: impl Iterator<Item = i32>) -> Result<i32, Refusal> {
    let Some(highest) = taken.max().filter(|highest| *highest >= least) else { return Ok(least) };
    highest.checked_add(1).ok_or_else(|| Refusal::Invalid(format!("No id is left after {highest}")))
}
