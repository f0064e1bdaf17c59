//! What a pull has done so far.

use serde::Serialize;
use tokio::sync::watch;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Copying,
    Copied,
    CaughtUp,
    Unchanged,
    Skipped,
    Failed,
}

#[derive(Debug, Clone, Serialize)]
pub struct TableReport {
    pub table: String,
    pub status: Status,
    pub reason: Option<String>,
    /// Where its files go.
    pub location: Option<String>,
    /// What this run fetched from the source and kept.
    pub files: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    pub finished: bool,
    /// What ended the pull as a whole.
    pub error: Option<String>,
    pub total: usize,
    pub done: usize,
    /// Until the pull has finished, only the latest.
    pub tables: Vec<TableReport>,
}

impl Report {
    pub(crate) fn so_far(&self) -> Self {
        Self {
            finished: false,
            error: None,
            tables: self.tables.last().cloned().into_iter().collect(),
            ..*self
        }
    }

    pub(crate) fn at_end(&self) -> Self {
        let stopped = (!self.finished).then(|| "the pull was stopped; run it again to carry on".to_owned());
        Self { finished: true, error: self.error.clone().or(stopped), ..self.clone() }
    }
}

/// The writing end of a report. The pull has ended once it is dropped.
pub(crate) struct Progress(watch::Sender<Report>);

impl Progress {
    pub fn new(dry_run: bool) -> (Self, watch::Receiver<Report>) {
        let (sender, receiver) = watch::channel(Report { dry_run, ..Report::default() });
        (Self(sender), receiver)
    }

    pub fn expect(&self, tables: usize) {
        self.0.send_modify(|report| report.total = tables);
    }

    pub fn begin(&self, table: String) {
        let begun =
            TableReport { table, status: Status::Copying, reason: None, location: None, files: 0, bytes: 0 };
        self.0.send_modify(|report| report.tables.push(begun));
    }

    fn change_latest(&self, change: impl FnOnce(&mut TableReport)) {
        self.0.send_modify(|report| {
            if let Some(table) = report.tables.last_mut() {
                change(table);
            }
        });
    }

    pub fn place(&self, location: &str) {
        self.change_latest(|table| table.location = Some(location.into()));
    }

    pub fn add(&self, files: u64, bytes: u64) {
        self.change_latest(|table| {
            table.files += files;
            table.bytes = table.bytes.saturating_add(bytes);
        });
    }

    pub fn end(&self, status: Status, reason: Option<String>) {
        self.change_latest(|table| (table.status, table.reason) = (status, reason));
        self.0.send_modify(|report| report.done += 1);
    }

    pub fn finish(&self, error: Option<String>) {
        self.0.send_modify(|report| (report.finished, report.error) = (true, error));
    }
}
