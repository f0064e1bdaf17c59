//! This process as one of the nodes: its heartbeat and its leases. Only the database's clock ends a lease.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use nunatak_meta::{Lease, Peers, Result, SealingKey, SharedTurn};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::connections::{Connections, column, only};
use crate::turns::Turns;
use crate::{Bulletins, locks};

const LONGEST_BEAT: Duration = Duration::from_secs(1);
const BEATS_A_LEASE: u32 = 5;

const ADMIT: &str = "SELECT nunatak.admit($1, $2, $3, $4, $5)";
const BEAT: &str = "SELECT live, kept FROM nunatak.beat($1, $2, $3, $4, $5)";
const ACQUIRE: &str = "SELECT nunatak.acquire($1, $2, $3, $4)";
const RELEASE: &str = "DELETE FROM nunatak.leases WHERE token = $1";
const LEAVE: &str =
    "WITH leases AS (DELETE FROM nunatak.leases WHERE node = $1) DELETE FROM nunatak.nodes WHERE id = $1";
const ROSTER: &str = "
    SELECT id, label, ARRAY(SELECT name FROM nunatak.leases WHERE node = id AND expires > now() ORDER BY name)
    FROM nunatak.nodes WHERE expires > now() ORDER BY label, id";

pub struct Identity<'a> {
    /// Drawn anew at each start.
    pub id: u64,
    /// For people, such as the address that it listens on.
    pub label: String,
    pub master_key: &'a SealingKey,
    /// The settings that all running nodes must have alike. Only a keyed hash of them is stored.
    pub agreement: Vec<u8>,
    /// How long the node and its leases last without a heartbeat.
    pub lease: Duration,
}

pub(crate) fn fingerprint(key: &SealingKey, subject: &[u8]) -> String {
    key.derive(subject).0[..8].iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat()
}

#[derive(Default)]
struct Standing {
    /// As of the last heartbeat, and empty if that failed.
    live: Vec<i64>,
    /// By token, with whether each is a standing duty's.
    leases: HashMap<i64, (Arc<Lease>, bool)>,
    has_left: bool,
}

pub struct Node {
    id: i64,
    label: String,
    agreement: String,
    lease: Duration,
    connections: Connections,
    turns: Turns,
    standing: Mutex<Standing>,
    /// Keeps a late heartbeat from bringing back a node that has left.
    beating: tokio::sync::Mutex<()>,
}

/// Each node scores each name, and the highest wins. So a node that comes or goes moves only its own share.
fn preferred(live: &[i64], name: &str) -> Option<i64> {
    live.iter().copied().max_by_key(|node| xxh3_64_with_seed(name.as_bytes(), *node as u64))
}

impl Node {
    pub(crate) async fn join(
        connections: Connections,
        turns: Turns,
        identity: Identity<'_>,
    ) -> Result<Arc<Self>> {
        let Identity { id, label, master_key, agreement, lease } = identity;
        let (id, key) = (id as i64, fingerprint(master_key, b"fingerprint"));
        let agreement = fingerprint(&master_key.derive(b"agreement"), &agreement);
        connections.write(ADMIT, &[&id, &label, &agreement, &key, &lease.as_secs_f64()]).await?;
        let (standing, beating) = Default::default();
        let node = Arc::new(Self { id, label, agreement, lease, connections, turns, standing, beating });
        node.beat().await?;
        tokio::spawn(keep_beating(Arc::downgrade(&node), LONGEST_BEAT.min(lease / BEATS_A_LEASE)));
        Ok(node)
    }

    pub fn name(&self) -> String {
        format!("{:016x}", self.id)
    }

    /// Whether the last heartbeat reached the database.
    pub fn is_connected(&self) -> bool {
        !self.standing.lock().live.is_empty()
    }

    /// The live nodes' ids, in order.
    pub fn live(&self) -> Vec<i64> {
        self.standing.lock().live.clone()
    }

    pub fn bulletins(&self) -> Bulletins {
        Bulletins::new(self.connections.clone(), self.id)
    }

    /// The live nodes, with the leases that each holds.
    pub async fn roster(&self) -> Result<Vec<Value>> {
        let mut nodes = Vec::new();
        for row in &self.connections.read(ROSTER, &[]).await? {
            let (id, label, leases): (i64, &str, Vec<String>) =
                (column(row, 0)?, column(row, 1)?, column(row, 2)?);
            nodes.push(json!({ "id": format!("{id:016x}"), "address": label, "leases": leases }));
        }
        Ok(nodes)
    }

    /// Hands the node's work over now, and not when its leases run out.
    pub async fn leave(&self) -> Result<()> {
        let _turn = self.beating.lock().await;
        self.standing.lock().has_left = true;
        self.lose_touch(true);
        self.connections.write(LEAVE, &[&self.id]).await.map(drop)
    }

    async fn beat(&self) -> Result<()> {
        let _turn = self.beating.lock().await;
        if self.standing.lock().has_left {
            return Ok(());
        }
        let tokens: Vec<i64> = self.standing.lock().leases.keys().copied().collect();
        let seconds = self.lease.as_secs_f64();
        let rows =
            self.connections.read(BEAT, &[&self.id, &self.label, &self.agreement, &tokens, &seconds]).await?;
        let (live, kept): (Vec<i64>, Vec<i64>) = (column(only(&rows)?, 0)?, column(only(&rows)?, 1)?);
        let (kept, mut standing) = (kept.into_iter().collect::<HashSet<_>>(), self.standing.lock());
        for token in &tokens {
            let Some((lease, is_standing)) = standing.leases.get(token) else { continue };
            if !kept.contains(token) {
                tracing::warn!(lease = lease.name, "a lease ran out, and its work was stopped");
                lease.end();
            } else if *is_standing && preferred(&live, &lease.name) != Some(self.id) {
                lease.end();
            }
        }
        standing.live = live;
        Ok(())
    }

    fn lose_touch(&self, ends_leases: bool) {
        let mut standing = self.standing.lock();
        standing.live.clear();
        if ends_leases {
            standing.leases.values().for_each(|(lease, _)| lease.end());
        }
    }
}

async fn keep_beating(node: Weak<Node>, pause: Duration) {
    let (mut renewed, mut is_failing) = (Instant::now(), false);
    loop {
        sleep(pause).await;
        let Some(node) = node.upgrade() else { return };
        if matches!(timeout(node.lease, node.beat()).await, Ok(Ok(()))) {
            if is_failing {
                tracing::info!("the database is available again");
            }
            (renewed, is_failing) = (Instant::now(), false);
            continue;
        }
        node.lose_touch(renewed.elapsed() >= node.lease);
        if !is_failing {
            let cause = node.connections.connect().await.err().map(|error| error.to_string());
            tracing::error!(cause, "the database is unavailable");
        }
        is_failing = true;
    }
}

#[async_trait]
impl Peers for Node {
    fn prefers(&self, name: &str) -> bool {
        preferred(&self.standing.lock().live, name) == Some(self.id)
    }

    async fn acquire(&self, name: &str, is_standing: bool) -> Result<Option<Arc<Lease>>> {
        let (lock, seconds) = (locks::of_lease(name), self.lease.as_secs_f64());
        // A lease whose grant goes unheard is never renewed, and so runs out.
        let rows = self.connections.read(ACQUIRE, &[&name, &lock, &self.id, &seconds]).await?;
        let Some(token) = column::<Option<i64>>(only(&rows)?, 0)? else { return Ok(None) };
        let lease = Lease::new(name, token as u64);
        self.standing.lock().leases.insert(token, (lease.clone(), is_standing));
        Ok(Some(lease))
    }

    fn release(&self, lease: &Lease) {
        let (token, connections) = (lease.token as i64, self.connections.clone());
        lease.end();
        self.standing.lock().leases.remove(&token);
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(async move {
                if let Err(error) = connections.read(RELEASE, &[&token]).await {
                    tracing::debug!(%error, "a lease is left to run out");
                }
            });
        }
    }

    async fn turn(&self, subject: &[u8]) -> Option<SharedTurn> {
        self.turns.take(subject).await
    }
}
