//! How far a table has come at one destination.

use nunatak_meta::{Millis, Txn, Version, record};
use serde::{Deserialize, Serialize};

use super::Rule;
use crate::{Catalog, Result, Space, Table, TableId, keys};

/// As S3 Tables words it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Pending,
    Completed,
    Failed,
}

/// The state of the source that the replica shows.
#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub token: String,
    pub metadata_location: String,
    pub time: Millis,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub cause: String,
    pub in_a_row: u32,
    pub retry_at: Millis,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Raised before each landing, and kept by the replica. A source that was restored from a backup has a lower one.
    pub serial: u64,
    pub replica_id: Option<TableId>,
    pub replica_arn: Option<String>,
    pub sent: Option<Sent>,
    pub failure: Option<Failure>,
    /// When the oldest change that the replica lacks was made, or a little before.
    pub behind_since: Option<Millis>,
    rule_token: String,
    #[serde(skip)]
    key: Vec<u8>,
    #[serde(skip)]
    version: Option<Version>,
}

impl Progress {
    pub fn has_sent(&self, table: &Table) -> bool {
        self.sent.as_ref().is_some_and(|sent| sent.token == table.token)
    }

    pub fn state(&self, table: &Table) -> State {
        match self.failure {
            Some(_) => State::Failed,
            None if self.has_sent(table) => State::Completed,
            None => State::Pending,
        }
    }

    /// Since when the replica has lacked something. `None` if it lacks nothing.
    pub fn lacking_since(&self, table: &Table, rule: &Rule) -> Option<Millis> {
        let is_behind = table.metadata_location.is_some() && !self.has_sent(table);
        is_behind.then_some(self.behind_since.unwrap_or(table.modified.max(rule.created)))
    }
}

impl Catalog {
    /// A new rule starts afresh, and knows only which replica there was.
    pub async fn replication_progress(
        &self,
        id: TableId,
        rule: &Rule,
        destination: &str,
    ) -> Result<Progress> {
        let bucket = destination.rsplit('/').next().unwrap_or_default();
        let key = [Space::Replication.of_table(id), bucket.as_bytes().to_vec()].concat();
        let stored = record::load::<Progress>(&*self.pointers, &key).await?;
        let version = stored.as_ref().map(|stored| stored.version);
        let mut progress = stored.map(|stored| stored.record).unwrap_or_default();
        if progress.rule_token != rule.token {
            progress =
                Progress { serial: progress.serial, replica_id: progress.replica_id, ..Progress::default() };
        }
        Ok(Progress { rule_token: rule.token.clone(), key, version, ..progress })
    }

    /// A conflict if another node has saved since `progress` was read, or if the table has been dropped.
    pub async fn save_replication_progress(&self, id: TableId, progress: &mut Progress) -> Result<()> {
        let mut txn = Txn::new();
        txn.expect_present(keys::pointer(id)).expect(progress.key.clone(), progress.version);
        txn.put(progress.key.clone(), record::encode(&*progress));
        progress.version = Some(self.pointers.commit(txn).await?);
        Ok(())
    }
}
