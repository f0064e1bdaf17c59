//! What replication keeps in the catalog: at the source its rules, its queue and its progress, and at the
//! destination the replicas.

mod arrival;
mod landing;
mod progress;
mod queue;
mod replica;

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{Millis, Txn};
use nunatak_store::Algorithm;
use serde::{Deserialize, Serialize};

pub use arrival::{Arrival, FILE_CHECKSUM, FILE_CHECKSUM_BYTES, HeldFile, MAX_LOOKUPS, NewFile};
pub use landing::{Landing, snapshot_mark};
pub use progress::{Failure, Progress, Sent, State};
pub use queue::{Followed, Task, Work};
pub use replica::{Opened, Opening, Replica};

use crate::{Catalog, CatalogError, Result, Table, TableBucket, keys};

/// Of a file that is rewritten or read back whole, and of a message between the two sites.
pub const MAX_WHOLE_BYTES: usize = 256 << 20;

/// Where a table, or every table of a table bucket, is replicated to.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rule {
    /// It names the remote.
    pub role: String,
    /// The ARNs of table buckets there.
    pub destinations: Vec<String>,
    /// S3 Tables' version token of the configuration.
    pub token: String,
    pub created: Millis,
}

/// A table's part in replication.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Replicating {
    /// In place of the table bucket's.
    pub rule: Option<Box<Rule>>,
    /// Whether commits queue the table. It saves them a look at the table bucket.
    is_followed: bool,
    /// It outlasts a promotion, so that the source can be told why it is refused.
    replica: Option<Box<Replica>>,
}

/// A short stand-in for a text, on which both sites agree.
pub fn mark(text: &str) -> u64 {
    let digest = Algorithm::XxHash3.digest(text.as_bytes()).digest;
    digest.into_iter().fold(0, |number, byte| (number << 8) | u64::from(byte))
}

impl Table {
    /// A replica is not replicated further, so two table buckets can each replicate to the other.
    pub fn replication_rule<'a>(&'a self, bucket: &'a TableBucket) -> Option<&'a Rule> {
        let rule = self.replication.rule.as_deref().or(bucket.replication.as_deref());
        rule.filter(|_| self.replica().is_none() && !self.is_companion)
    }
}

fn replace(held: &mut Option<Box<Rule>>, rule: Option<&Rule>, token: Option<&str>) -> Result<()> {
    if token.is_some() && token != held.as_ref().map(|held| held.token.as_str()) {
        return Err(CatalogError::Conflict(
            "the version token is not the replication configuration's".into(),
        ));
    }
    *held = rule.cloned().map(Box::new);
    Ok(())
}

impl Catalog {
    pub fn new_replication_rule(&self, role: String, destinations: Vec<String>) -> Rule {
        Rule { role, destinations, token: self.new_token(), created: self.env.now() }
    }

    /// `token` is that of the rule which the client saw, if it states one.
    pub async fn replicate_table(
        &self,
        table: &Table,
        rule: Option<&Rule>,
        token: Option<&str>,
    ) -> Result<()> {
        let (id, mut retries) = (table.id, self.retry_turns.retries(&*self.pointers, table.id));
        loop {
            let Versioned { record: mut now, version } = self.current(table).await?;
            now.refuse_if_replica()?;
            replace(&mut now.replication.rule, rule, token)?;
            let mut txn = Txn::new();
            txn.expect(keys::pointer(id), Some(version)).put(keys::pointer(id), record::encode(&now));
            queue::enlist(&mut txn, id);
            if retries.commit(txn).await? {
                return Ok(());
            }
        }
    }

    /// As [`Self::replicate_table`], for the tables that have no rule of their own.
    pub async fn replicate_bucket(&self, name: &str, rule: Option<&Rule>, token: Option<&str>) -> Result<()> {
        let mut retries = self.retry_turns.retries(&*self.pointers, name);
        loop {
            let Versioned { record: mut bucket, version } = self.bucket(name).await?;
            replace(&mut bucket.replication, rule, token)?;
            let mut txn = Txn::new();
            txn.expect(keys::bucket(name), Some(version)).put(keys::bucket(name), record::encode(&bucket));
            queue::enlist_bucket(&mut txn, &bucket);
            if retries.commit(txn).await? {
                return Ok(());
            }
        }
    }
}
