//! Pools of connections, and what a failed statement says about its outcome.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use deadpool_postgres::{Connect, Manager, ManagerConfig, Object, Pool, PoolError, RecyclingMethod};
use futures::future::BoxFuture;
use nunatak_meta::{MetaError, Result};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Error, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::address::Address;

/// For a free connection, or to make one.
const CONNECTION_WAIT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the database waits for a lock, since only its own refusal proves that nothing was written.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);
/// These come before the commit. Any other error may have come after it.
const REFUSALS: [SqlState; 5] = [
    SqlState::LOCK_NOT_AVAILABLE,
    SqlState::T_R_DEADLOCK_DETECTED,
    SqlState::READ_ONLY_SQL_TRANSACTION,
    SqlState::DISK_FULL,
    SqlState::RAISE_EXCEPTION,
];

pub(crate) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(crate) fn cause_of(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => error.message().into(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

fn unavailable(error: Error) -> MetaError {
    MetaError::Unavailable(cause_of(&error))
}

fn silence() -> MetaError {
    MetaError::Unavailable("the database does not answer".into())
}

struct Connector(MakeRustlsConnect);

impl Connect for Connector {
    fn connect(&self, config: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        let (config, tls) = (config.clone(), self.0.clone());
        Box::pin(async move {
            let (client, connection) = config.connect(tls).await?;
            let task = tokio::spawn(async move {
                if let Err(error) = connection.await {
                    tracing::debug!(cause = cause_of(&error), "a connection to the database ended");
                }
            });
            client.batch_execute(include_str!("session.sql")).await?;
            Ok((client, task))
        })
    }
}

/// A broken connection is replaced when it is next wanted, so nothing has to notice the end of an outage.
#[derive(Clone)]
pub(crate) struct Connections {
    pool: Pool,
    round_trips: Arc<AtomicU64>,
}

impl Connections {
    pub fn new(address: &Address, size: usize, round_trips: &Arc<AtomicU64>) -> Result<Self> {
        let settings = ManagerConfig { recycling_method: RecyclingMethod::Fast };
        let manager = Manager::from_connect(address.config.clone(), Connector(address.tls.clone()), settings);
        let pool = Pool::builder(manager).max_size(size).build();
        let pool = pool.map_err(|error| MetaError::Unavailable(error.to_string()))?;
        Ok(Self { pool, round_trips: round_trips.clone() })
    }

    /// The error may name hosts and users.
    pub async fn connect(&self) -> Result<Object> {
        match timeout(CONNECTION_WAIT, self.pool.get()).await.map_err(|_| silence())? {
            Ok(client) => Ok(client),
            Err(PoolError::Backend(error)) => Err(unavailable(error)),
            Err(error) => Err(MetaError::Unavailable(error.to_string())),
        }
    }

    async fn prepare(&self, sql: &str) -> Result<(Object, Statement)> {
        let client = self.connect().await.map_err(|error| {
            tracing::debug!(%error, "no connection to the database");
            MetaError::Unavailable("there is no connection to the database".into())
        })?;
        let prepared = timeout(READ_TIMEOUT, client.prepare_cached(sql)).await;
        match prepared {
            Ok(statement) => Ok((client, statement.map_err(unavailable)?)),
            Err(_) => {
                drop(Object::take(client));
                Err(silence())
            }
        }
    }

    /// `None` after a silence, which also closes the connection.
    async fn send(
        &self,
        sql: &str,
        parameters: Parameters<'_>,
        patience: Duration,
    ) -> Result<Option<Result<Vec<Row>, Error>>> {
        let (client, statement) = self.prepare(sql).await?;
        self.round_trips.fetch_add(1, Ordering::Relaxed);
        let outcome = timeout(patience, client.query(&statement, parameters)).await.ok();
        if !matches!(outcome, Some(Ok(_))) {
            drop(Object::take(client));
        }
        Ok(outcome)
    }

    /// For a statement that is safe to send twice, as it is if its connection turns out to be broken.
    pub async fn read(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        let mut outcome = self.send(sql, parameters, READ_TIMEOUT).await?;
        if matches!(outcome, Some(Err(_))) {
            outcome = self.send(sql, parameters, READ_TIMEOUT).await?;
        }
        outcome.ok_or_else(silence)?.map_err(unavailable)
    }

    pub async fn write(&self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        match self.send(sql, parameters, WRITE_TIMEOUT).await? {
            Some(Ok(rows)) => Ok(rows),
            Some(Err(error)) if error.code().is_some_and(|code| REFUSALS.contains(code)) => {
                Err(unavailable(error))
            }
            Some(Err(error)) => Err(MetaError::OutcomeUnknown(cause_of(&error))),
            None => Err(MetaError::OutcomeUnknown("the database did not answer".into())),
        }
    }

    /// Several statements, on the caller's connection.
    pub async fn script(&self, client: &Client, sql: &str, patience: Duration) -> Result<()> {
        self.round_trips.fetch_add(1, Ordering::Relaxed);
        timeout(patience, client.batch_execute(sql)).await.map_err(|_| silence())?.map_err(unavailable)
    }
}

pub(crate) fn column<'a, T: tokio_postgres::types::FromSql<'a>>(row: &'a Row, position: usize) -> Result<T> {
    row.try_get(position).map_err(|error| MetaError::Damaged(cause_of(&error)))
}

pub(crate) fn only(rows: &[Row]) -> Result<&Row> {
    rows.first().ok_or_else(|| MetaError::Damaged("a stored function gave no row".into()))
}
