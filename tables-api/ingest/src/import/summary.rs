//! What an import reports.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};

/// The most rejections, and the most ignored columns, that a summary names.
const MAX_NAMED: usize = 20;
pub(super) const MAX_NAMED_COLUMNS: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RejectionKind {
    Damaged,
    Schema,
    Partition,
    Overwritten,
}

#[derive(Debug, Clone, Serialize)]
pub struct Rejected {
    pub path: String,
    pub kind: RejectionKind,
    pub reason: String,
}

/// Each file counts in one of the first five numbers.
#[derive(Debug, Default, Serialize)]
pub struct Summary {
    /// Registered, copied, or loaded as rows.
    pub imported: u64,
    pub rewritten: u64,
    pub rejected: u64,
    /// The table had them already.
    pub skipped: u64,
    /// Markers, hidden files and empty objects.
    pub ignored: u64,
    pub rows: u64,
    pub created: bool,
    pub watching: bool,
    pub dry_run: bool,
    /// The first few.
    pub rejections: Vec<Rejected>,
    /// Columns of files or paths that the table lacks.
    pub ignored_columns: BTreeSet<String>,
    pub notes: Vec<String>,
}

impl Summary {
    pub(super) fn count_imported(&mut self, rows: i64) {
        self.imported += 1;
        self.rows = self.rows.saturating_add(rows.max(0) as u64);
    }

    pub(super) fn count_rewritten(&mut self, rows: i64) {
        self.rewritten += 1;
        self.rows = self.rows.saturating_add(rows.max(0) as u64);
    }

    pub(super) fn reject(&mut self, rejected: Rejected) {
        self.rejected += 1;
        self.rejections.push(rejected);
        self.rejections.truncate(MAX_NAMED);
    }

    pub(super) fn ignore_columns(&mut self, names: impl IntoIterator<Item = String>) {
        for name in names {
            if self.ignored_columns.len() < MAX_NAMED_COLUMNS {
                self.ignored_columns.insert(name);
            }
        }
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.imported += other.imported;
        self.rewritten += other.rewritten;
        self.rejected += other.rejected;
        self.skipped += other.skipped;
        self.ignored += other.ignored;
        self.rows = self.rows.saturating_add(other.rows);
        self.rejections.extend(other.rejections);
        self.rejections.truncate(MAX_NAMED);
        self.ignore_columns(other.ignored_columns);
        self.notes.extend(other.notes);
    }
}

/// Counts of files.
#[derive(Debug, Default, Serialize, serde::Deserialize)]
pub struct Progress {
    pub(super) found: AtomicU64,
    pub(super) done: AtomicU64,
}
