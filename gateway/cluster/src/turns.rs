//! Turns among the nodes, which save them from racing for one table's pointer. Nothing rests on them.
//!
//! A turn is a lock of a session, so the database serves the nodes in order and wakes the next at once. It ends
//! the session of a holder that has been silent for a lease.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::Object;
use nunatak_meta::{Result, SharedTurn};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_64;

use crate::connections::Connections;

/// Each takes a connection. Further commits go ahead without a turn.
pub(crate) const MAX_TURNS: usize = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Turns {
    connections: Connections,
    room: Arc<Semaphore>,
    lease: Duration,
}

impl Turns {
    pub fn new(connections: Connections, lease: Duration) -> Self {
        Self { connections, room: Arc::new(Semaphore::new(MAX_TURNS)), lease }
    }

    pub async fn take(&self, subject: &[u8]) -> Option<SharedTurn> {
        let room = self.room.clone().try_acquire_owned().ok()?;
        let (turns, number, (grant, granted)) = (self.clone(), xxh3_64(subject) as i32, oneshot::channel());
        // On a task of its own, so that the lock is given back even if the caller stops waiting.
        tokio::spawn(async move {
            let Ok(client) = turns.connections.connect().await else { return };
            if let Err(error) = turns.hold(&client, number, grant).await {
                tracing::debug!(%error, "a turn was given up");
                drop(Object::take(client));
            } else {
                drop(client);
            }
            drop(room);
        });
        granted.await.ok()
    }

    async fn hold(&self, client: &Object, number: i32, grant: oneshot::Sender<SharedTurn>) -> Result<()> {
        let take = format!(
            "SET idle_session_timeout = {}; SET LOCAL lock_timeout = {}; SELECT pg_advisory_lock(1, {number})",
            self.lease.as_millis(),
            LONGEST_WAIT.as_millis()
        );
        self.connections.script(client, &take, LONGEST_WAIT + REPLY_TIMEOUT).await?;
        let (held, mut dropped) = oneshot::channel();
        drop(grant.send(SharedTurn(held)));
        while timeout(self.lease / 4, &mut dropped).await.is_err() {
            self.connections.script(client, "SELECT", REPLY_TIMEOUT).await?;
        }
        let give_back = "SET idle_session_timeout = 0; SELECT pg_advisory_unlock_all()";
        self.connections.script(client, give_back, REPLY_TIMEOUT).await
    }
}
