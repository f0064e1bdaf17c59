//! The server's half of a backup.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use nunatak_meta::{Cut, Cuts, KeyRange, PAYLOAD_PREFIX};
use nunatak_store::{Hold, Holder, Store, StoreError};
use parking_lot::Mutex;
use serde::Serialize;

use super::rows;
use super::steps::{Begun, Bodies, Keys, Side, Step, body_in, from_hex};
use crate::{Error, FORMAT, Result};

const OPEN_CUTS: usize = 8;
const DESTINATION_BYTES: usize = 64;
const ROWS_A_PAGE: usize = 10_000;
const PIECES_A_STEP: usize = 16_384;
const PIECE_BYTES_A_STEP: usize = 32 << 20;
const ABANDONMENT_POLL: Duration = Duration::from_secs(5);

type OpenCuts = Mutex<HashMap<Hold, Arc<Cut>>>;

pub struct Backups {
    store: Arc<Store>,
    store_id: String,
    keys: Keys,
    cuts: Option<Arc<dyn Cuts>>,
    open: Arc<OpenCuts>,
}

fn json(reply: &impl Serialize) -> Bytes {
    serde_json::to_vec(reply).expect("replies have string keys").into()
}

fn over() -> Error {
    Error::Conflict(
        "the backup stalled, another took its place, or the server restarted; run it again".into(),
    )
}

/// An open cut keeps old rows on disk and in memory, and a killed command never closes it.
async fn close_when_abandoned(store: Weak<Store>, open: Weak<OpenCuts>, hold: Hold) {
    loop {
        tokio::time::sleep(ABANDONMENT_POLL).await;
        let (Some(store), Some(open)) = (store.upgrade(), open.upgrade()) else { return };
        let is_open = open.lock().contains_key(&hold);
        if !is_open || store.hold_lasts(&hold).await.is_ok_and(|lasts| !lasts) {
            open.lock().remove(&hold);
            return;
        }
    }
}

impl Backups {
    /// Without `cuts`, backups are refused.
    pub fn new(store: Arc<Store>, store_id: String, keys: Keys, cuts: Option<Arc<dyn Cuts>>) -> Self {
        Self { store, store_id, keys, cuts, open: Arc::default() }
    }

    /// The caller is known to be an administrator.
    pub async fn answer(&self, step: Step) -> Result<Bytes> {
        match step {
            Step::Begin { destination, replaces, with_keys } => {
                return self.begin(&destination, replaces, with_keys).await;
            }
            Step::Rows { hold, side, after } => return self.rows(&hold, side, &from_hex(&after)?).await,
            Step::Bodies { hold, after } => return self.bodies(&hold, &from_hex(&after)?).await,
            Step::Pieces { hold, pieces } => return self.pieces(&hold, &pieces).await,
            Step::Renew { hold } => self.store.renew_hold(&hold).await?.then_some(()).ok_or_else(over)?,
            Step::DropCut { hold } => self.close(&hold),
            Step::End { hold } => {
                self.close(&hold);
                self.store.end_hold(&hold).await?;
            }
        }
        Ok(Bytes::from_static(b"{}"))
    }

    fn close(&self, hold: &Hold) {
        self.open.lock().remove(hold);
    }

    fn cut(&self, hold: &Hold) -> Result<Arc<Cut>> {
        self.open.lock().get(hold).cloned().ok_or_else(over)
    }

    async fn begin(&self, destination: &str, replaces: bool, with_keys: bool) -> Result<Bytes> {
        let cuts = self.cuts.as_ref().ok_or(Error::NotImplemented("a backup of a cluster"))?;
        if destination.len() > DESTINATION_BYTES {
            return Err(Error::Refused(format!(
                "a destination's name has at most {DESTINATION_BYTES} bytes"
            )));
        }
        let others = self.open.lock().keys().filter(|hold| hold.name() != destination).count();
        if others >= OPEN_CUTS {
            return Err(Error::Conflict(format!("{OPEN_CUTS} backups are already reading the metadata")));
        }
        let Some(hold) = self.store.begin_hold(destination, replaces).await? else {
            return Err(Error::Conflict(
                "another backup to this destination is running, or was killed less than a minute ago".into(),
            ));
        };
        let cut = match cuts.cut().await {
            Ok(cut) => Arc::new(cut),
            Err(error) => {
                self.store.end_hold(&hold).await?;
                return Err(error.into());
            }
        };
        self.open.lock().retain(|other, _| other.name() != destination);
        self.open.lock().insert(hold.clone(), cut);
        tokio::spawn(close_when_abandoned(
            Arc::downgrade(&self.store),
            Arc::downgrade(&self.open),
            hold.clone(),
        ));
        tracing::info!(with_keys, "a backup has begun");
        let only_fingerprint = Keys { fingerprint: self.keys.fingerprint.clone(), ..Keys::default() };
        let keys = if with_keys { self.keys.clone() } else { only_fingerprint };
        let (store_id, time) = (self.store_id.clone(), self.store.env().now());
        Ok(json(&Begun { hold, format: FORMAT, store_id, time, keys }))
    }

    async fn rows(&self, hold: &Hold, side: Side, after: &[u8]) -> Result<Bytes> {
        let cut = self.cut(hold)?;
        // Small bodies go as pieces, verified, and only if an object names them.
        let (store, end) = match side {
            Side::Index => (&cut.index, PAYLOAD_PREFIX),
            Side::Pointers => (&cut.pointers, u8::MAX),
        };
        let mut range = KeyRange { start: Vec::new(), end: vec![end] };
        range.resume_after(after);
        Ok(rows::encode(&store.scan(&range, ROWS_A_PAGE).await?.rows))
    }

    async fn bodies(&self, hold: &Hold, after: &[u8]) -> Result<Bytes> {
        let (cut, mut reply) = (self.cut(hold)?, Bodies::default());
        for holder in Holder::page(&*cut.index, after).await? {
            reply.bodies.extend(holder.bodies.iter().map(|body| hex::encode(body.to_bytes())));
            reply.last = Some(hex::encode(&holder.row));
            if holder.damage.is_some() {
                reply.damaged.push(holder.key);
            }
        }
        Ok(json(&reply))
    }

    async fn pieces(&self, hold: &Hold, pieces: &[(String, u64)]) -> Result<Bytes> {
        let too_much = || Error::Refused(format!("a step takes at most {PIECES_A_STEP} pieces, and 32 MiB"));
        let (mut found, mut bytes) = (Vec::new(), 0);
        for (body, piece) in pieces {
            let body = body_in(&from_hex(body)?)?;
            if *piece >= body.piece_count() {
                return Err(Error::Refused(format!("body {} has no piece {piece}", body.path())));
            }
            let stored = match self.store.stored_piece(body, *piece).await {
                Err(StoreError::Damaged(_)) => Vec::new(),
                blocks => blocks.map(|blocks| [blocks.bytes, blocks.crcs].concat())?,
            };
            bytes += stored.len();
            if bytes > PIECE_BYTES_A_STEP || found.len() == PIECES_A_STEP {
                return Err(too_much());
            }
            found.push(rows::plain(Vec::new(), stored.into()));
        }
        // Without the hold, a body that has been freed would pass for a damaged one.
        if !self.store.hold_lasts(hold).await? {
            return Err(over());
        }
        Ok(rows::encode(&found))
    }
}
