//! What a key and a table's name are to their clients. Tiers and maintenance have no part in it.

use std::collections::BTreeMap;

use super::history::{Model, Outcome};

/// Counts the writes of objects.
pub type WriteId = usize;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyModel {
    pub is_versioned: bool,
    /// Oldest first. `None` is a delete marker.
    pub versions: Vec<Option<WriteId>>,
}

#[derive(Debug)]
pub enum KeyRequest {
    Read,
    Put(WriteId),
    PutIf { current: Option<WriteId>, write: WriteId },
    Delete,
    DeleteVersion(WriteId),
}

impl Model for KeyModel {
    type Request = KeyRequest;
    type Seen = Option<WriteId>;

    fn apply(&mut self, request: &KeyRequest) -> Outcome<Self::Seen> {
        let head = self.versions.last().copied().flatten();
        match *request {
            KeyRequest::Read => return Outcome::Saw(head),
            KeyRequest::PutIf { current, .. } if current != head => return Outcome::Refused,
            KeyRequest::Put(write) | KeyRequest::PutIf { write, .. } => {
                if !self.is_versioned {
                    self.versions.clear();
                }
                self.versions.push(Some(write));
            }
            KeyRequest::Delete if self.is_versioned => self.versions.push(None),
            KeyRequest::Delete => self.versions.clear(),
            KeyRequest::DeleteVersion(write) => self.versions.retain(|version| *version != Some(write)),
        }
        Outcome::Done
    }
}

/// Ids with their values, sorted.
pub type Rows = Vec<(i64, i64)>;

/// Tables are told apart by their locations.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NameModel {
    live: Option<String>,
    /// The dropped ones too.
    tables: BTreeMap<String, Rows>,
}

#[derive(Debug)]
pub enum NameRequest {
    Read,
    Create(String),
    Drop(String),
    Undrop(String),
    /// Adds rows, in place of those with the same ids.
    Write(String, Rows),
    Overwrite {
        table: String,
        read: Rows,
        written: Rows,
    },
}

impl NameModel {
    pub fn seen(&self) -> Option<(String, Rows)> {
        self.live.clone().map(|table| (table.clone(), self.tables[&table].clone()))
    }

    fn is_live(&self, table: &str) -> bool {
        self.live.as_deref() == Some(table)
    }
}

impl Model for NameModel {
    type Request = NameRequest;
    type Seen = Option<(String, Rows)>;

    fn apply(&mut self, request: &NameRequest) -> Outcome<Self::Seen> {
        match request {
            NameRequest::Read => return Outcome::Saw(self.seen()),
            NameRequest::Create(table) if self.live.is_none() => {
                self.tables.insert(table.clone(), Rows::new());
                self.live = Some(table.clone());
            }
            NameRequest::Drop(table) if self.is_live(table) => self.live = None,
            NameRequest::Undrop(table) if self.live.is_none() && self.tables.contains_key(table) => {
                self.live = Some(table.clone());
            }
            NameRequest::Write(table, new) if self.is_live(table) => {
                let rows = self.tables.entry(table.clone()).or_default();
                rows.retain(|row| new.iter().all(|other| other.0 != row.0));
                rows.extend_from_slice(new);
                rows.sort_unstable();
            }
            NameRequest::Overwrite { table, read, written }
                if self.is_live(table) && self.tables[table] == *read =>
            {
                self.tables.insert(table.clone(), written.clone());
            }
            _ => return Outcome::Refused,
        }
        Outcome::Done
    }
}
