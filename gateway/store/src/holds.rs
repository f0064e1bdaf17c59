//! Holds on the collector: while one lasts, no body that was in use when it began is freed.
//!
//! Moves and their discards go on, because a body that is not freed can always be read at its newest place.

use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{KeyRange, MetaError, Millis, Txn, Version};
use serde::{Deserialize, Serialize};

use crate::{Result, Store, keys};

/// From the last renewal.
pub const HOLD_LIFETIME: Millis = 60_000;

#[derive(Serialize, Deserialize)]
struct Row {
    token: u64,
    until: Millis,
    /// The version of its first commit, once the row no longer has that.
    since: Option<Version>,
}

/// Of those with one name, only one lasts at a time.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hold {
    name: String,
    token: u64,
}

impl Hold {
    pub fn name(&self) -> &str {
        &self.name
    }

    fn key(&self) -> Vec<u8> {
        [&[keys::HOLDS], self.name.as_bytes()].concat()
    }
}

impl Store {
    /// Gives `None` if a hold of this name lasts, unless this one `replaces` it.
    pub async fn begin_hold(&self, name: &str, replaces: bool) -> Result<Option<Hold>> {
        let (hold, now) = (Hold { name: name.into(), token: self.env.random_u64() }, self.env.now());
        let (key, mut txn, mut seen) = (hold.key(), Txn::new(), None);
        for (other, entry) in self.meta.scan_all(&KeyRange::prefix([keys::HOLDS])).await? {
            let is_over = record::decode::<Row>(&entry.value)?.until <= now;
            if other[..] == key[..] {
                if !is_over && !replaces {
                    return Ok(None);
                }
                seen = Some(entry.version);
            } else if is_over {
                // An unconditional delete could end a hold that has just taken the name.
                let mut removal = Txn::new();
                removal.expect(other.to_vec(), Some(entry.version)).delete(other.to_vec());
                self.lands(removal).await?;
            }
        }
        let row = Row { token: hold.token, until: now + HOLD_LIFETIME, since: None };
        txn.expect(&*key, seen).put(key, record::encode(&row));
        Ok(self.lands(txn).await?.then_some(hold))
    }

    async fn lands(&self, txn: Txn) -> Result<bool> {
        match self.meta.commit(txn).await {
            Ok(_) => Ok(true),
            Err(MetaError::Conflict) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    async fn lasting(&self, hold: &Hold) -> Result<Option<Versioned<Row>>> {
        let row = record::load::<Row>(&*self.meta, &hold.key()).await?;
        Ok(row.filter(|row| row.token == hold.token && row.until > self.env.now()))
    }

    pub async fn hold_lasts(&self, hold: &Hold) -> Result<bool> {
        Ok(self.lasting(hold).await?.is_some())
    }

    /// Returns false if the hold is over.
    pub async fn renew_hold(&self, hold: &Hold) -> Result<bool> {
        let Some(old) = self.lasting(hold).await? else { return Ok(false) };
        let since = old.since.or(Some(old.version));
        let row = Row { token: hold.token, until: self.env.now() + HOLD_LIFETIME, since };
        let mut txn = Txn::new();
        txn.expect(hold.key(), Some(old.version)).put(hold.key(), record::encode(&row));
        self.lands(txn).await
    }

    pub async fn end_hold(&self, hold: &Hold) -> Result<()> {
        while let Some(old) = self.lasting(hold).await? {
            let mut txn = Txn::new();
            txn.expect(hold.key(), Some(old.version)).delete(hold.key());
            self.lands(txn).await?;
        }
        Ok(())
    }

    /// Rows of the garbage queue from this version on must stay. Ask after reading them: a hold that begins later
    /// does not need their bodies.
    pub(crate) async fn held_from(&self) -> Result<Version> {
        let mut first = Version::MAX;
        for (_, entry) in self.meta.scan_all(&KeyRange::prefix([keys::HOLDS])).await? {
            let row: Row = record::decode(&entry.value)?;
            if row.until > self.env.now() {
                first = first.min(row.since.unwrap_or(entry.version));
            }
        }
        Ok(first)
    }
}
