//! Setting up a copy of the object index elsewhere, with every body back where it was first written.

use bytes::Bytes;
use nunatak_meta::{Meta, Millis, PAYLOAD_PREFIX, Txn, record};

use crate::references::References;
use crate::{Result, Store, StoredBody, Tier, keys};

/// The note that is true from a restore until the copy has its own identity.
pub const RESTORED_NOTE: &str = "restored";
/// Names the object store that holds the bodies. A copy has its own.
pub const HOME_NOTE: &str = "home of bodies";

/// The rows about where bodies are, or were, on the original's disk and tiers.
const LEFT_BEHIND: [u8; 10] = [
    crate::body::runs::CLOSED_RUNS[0],
    keys::DISCARDS,
    keys::GARBAGE,
    keys::HOLDS,
    keys::INTENTS,
    keys::MOVES,
    keys::PLACEMENTS,
    keys::RUNS,
    keys::VACATED,
    PAYLOAD_PREFIX,
];

/// Whether a copy takes the row as it is.
pub fn travels(key: &[u8]) -> bool {
    key.first().is_some_and(|space| !LEFT_BEHIND.contains(space)) && key != keys::note(HOME_NOTE)
}

/// Call it once the rows are there. A body that is not a file comes with its blocks and CRCs. Those that belong on
/// a colder tier are queued to move again.
pub async fn take_in(index: &dyn Meta, bodies: &[(StoredBody, Bytes)], now: Millis) -> Result<()> {
    let mut txn = Txn::new();
    for (StoredBody { body, .. }, stored) in bodies {
        if !body.is_file {
            txn.put(keys::payload(body.id), [&[record::FORMAT], &stored[..]].concat());
        }
        if let Some(entry) = index.get(&keys::references(body.id)).await? {
            let home = References::decode(&entry.value)?.warmest();
            if home != Tier::Hot {
                Store::queue_move(&mut txn, *body, home, now);
            }
        }
    }
    Ok(index.commit(txn).await.map(drop)?)
}

pub async fn mark_restored(index: &dyn Meta) -> Result<()> {
    let mut txn = Txn::new();
    txn.put(keys::note(RESTORED_NOTE), record::encode(&true));
    Ok(index.commit(txn).await.map(drop)?)
}
