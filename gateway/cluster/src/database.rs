//! The database as a whole: connecting, joining as a node, and taking in a migration.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use nunatak_meta::{Duties, Entry, Foresight, Meta, Result, SealingKey};

use crate::address::Address;
use crate::commits::{Commits, LANES, require_storable};
use crate::connections::Connections;
use crate::node::{Identity, Node, fingerprint};
use crate::request::{RoundTrips, S3Counts};
use crate::rows::Rows;
use crate::turns::{MAX_TURNS, Turns};
use crate::{Space, as_request};

const READERS: usize = 8;
/// Leases have connections of their own, so that a busy node does not lose them.
const KEEPERS: usize = 3;
const SCHEMA_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Database {
    index: Arc<Rows>,
    pointers: Arc<Rows>,
    keepers: Connections,
    turns: Connections,
    duties: Arc<OnceLock<Duties>>,
    round_trips: Arc<AtomicU64>,
    s3: S3Counts,
}

impl Database {
    /// Creates the schema `nunatak`, or checks its format.
    pub async fn connect(url: &str) -> Result<Arc<Self>> {
        let (address, round_trips) = (Address::parse(url)?, Arc::<AtomicU64>::default());
        let pool = |size: usize| Connections::new(&address, size, &round_trips);
        let (reads, writes, keepers, turns) =
            (pool(READERS)?, pool(LANES)?, pool(KEEPERS)?, pool(MAX_TURNS)?);
        let client = keepers.connect().await?;
        keepers.script(&client, include_str!("schema.sql"), SCHEMA_TIMEOUT).await?;
        let (commits, duties) = (Commits::start(writes), Arc::<OnceLock<Duties>>::default());
        let rows = |space: Space| {
            Arc::new(Rows { space, reads: reads.clone(), commits: commits.clone(), duties: duties.clone() })
        };
        let (index, pointers) = (rows(Space::Index), rows(Space::Pointers));
        Ok(Arc::new(Self { index, pointers, keepers, turns, duties, round_trips, s3: S3Counts::default() }))
    }

    pub fn index(&self) -> Arc<dyn Meta> {
        self.index.clone()
    }

    pub fn pointers(&self) -> Arc<dyn Meta> {
        self.pointers.clone()
    }

    /// Makes this process a node. From then on the stores' [`Meta::duties`] are shared with the others.
    pub async fn join(&self, identity: Identity<'_>) -> Result<Arc<Node>> {
        let turns = Turns::new(self.turns.clone(), identity.lease);
        let node = Node::join(self.keepers.clone(), turns, identity).await?;
        self.duties.get_or_init(|| Duties::among(node.clone()));
        Ok(node)
    }

    /// Answers an S3 request, after fetching in one round trip the rows of the index that it is likely to read.
    pub async fn serve<F: Future>(&self, foresight: Foresight<'_>, answer: F) -> F::Output {
        as_request(async move {
            // The request's own first read reports the failure.
            let _ = self.index.fetch_ahead(&foresight).await;
            let answer = answer.await;
            self.s3.add_this_request();
            answer
        })
        .await
    }

    pub fn round_trips(&self) -> RoundTrips {
        RoundTrips {
            total: self.round_trips.load(Ordering::Relaxed),
            s3_requests: self.s3.requests.load(Ordering::Relaxed),
            for_s3: self.s3.round_trips.load(Ordering::Relaxed),
        }
    }

    /// Records the key's fingerprint, or refuses the key if another's is recorded.
    pub async fn require_master_key(&self, key: &SealingKey) -> Result<()> {
        let fingerprint = fingerprint(key, b"fingerprint");
        self.keepers.write("SELECT nunatak.require_master_key($1)", &[&fingerprint]).await.map(drop)
    }

    /// Refuses a database that holds anything but this source's rows, or that a node has served from. No node
    /// starts on it until [`Self::finish_import`].
    pub async fn begin_import(&self, source_id: &str) -> Result<()> {
        self.keepers.write("SELECT nunatak.begin_import($1)", &[&source_id]).await.map(drop)
    }

    /// Stores the rows with their versions, and makes all later versions higher. It can be repeated.
    pub async fn import(&self, space: Space, rows: &[(Bytes, Entry)]) -> Result<()> {
        let (mut keys, mut versions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (key, entry) in rows {
            require_storable(key)?;
            keys.push(space.key(key));
            versions.push(entry.version as i64);
            values.push(&entry.value[..]);
        }
        self.keepers.write("SELECT nunatak.import($1, $2, $3)", &[&keys, &versions, &values]).await.map(drop)
    }

    pub async fn finish_import(&self) -> Result<()> {
        self.keepers.write("DELETE FROM nunatak.facts WHERE name = 'importing'", &[]).await.map(drop)
    }
}
