//! What the backup command asks of the server, and what it is told.

use async_trait::async_trait;
use bytes::Bytes;
use nunatak_meta::Millis;
use nunatak_store::{Hold, StoredBody};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::rows::{self, Row};
use crate::{Error, Result};

/// The texts of the data folder's key files. It has no `Debug`, so that they cannot reach a log.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Keys {
    pub fingerprint: Option<String>,
    pub master: Option<String>,
    pub root: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Index,
    Pointers,
}

/// Keys and bodies are written in hexadecimal. A first `after` is empty.
#[derive(Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    /// Holds the collector and cuts the stores. Gives [`Begun`].
    Begin {
        destination: String,
        replaces: bool,
        with_keys: bool,
    },
    Renew {
        hold: Hold,
    },
    /// Gives the cut's next rows, and none at the end.
    Rows {
        hold: Hold,
        side: Side,
        after: String,
    },
    /// Gives [`Bodies`].
    Bodies {
        hold: Hold,
        after: String,
    },
    DropCut {
        hold: Hold,
    },
    /// Gives a row for each body and piece: its blocks and their CRCs, or nothing if they are damaged.
    Pieces {
        hold: Hold,
        pieces: Vec<(String, u64)>,
    },
    End {
        hold: Hold,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Begun {
    pub hold: Hold,
    pub format: u32,
    pub store_id: String,
    pub time: Millis,
    pub keys: Keys,
}

/// What the cut's next objects and uploads name.
#[derive(Default, Serialize, Deserialize)]
pub struct Bodies {
    pub bodies: Vec<String>,
    /// The keys of those whose records cannot be read.
    pub damaged: Vec<String>,
    /// `None` at the end.
    pub last: Option<String>,
}

/// The server, as the command reaches it.
#[async_trait(?Send)]
pub trait Source {
    async fn ask(&self, step: &Step) -> Result<Bytes>;
}

fn garbled() -> Error {
    Error::Failed("an answer of the server was damaged on its way".into())
}

pub async fn ask_json<T: DeserializeOwned>(source: &dyn Source, step: &Step) -> Result<T> {
    serde_json::from_slice(&source.ask(step).await?).map_err(|_| garbled())
}

pub async fn ask_rows(source: &dyn Source, step: &Step) -> Result<Vec<Row>> {
    rows::decode(source.ask(step).await?).ok_or_else(garbled)
}

/// One for each piece, and `None` for a damaged one.
pub async fn ask_pieces(
    source: &dyn Source,
    hold: &Hold,
    wanted: &[(StoredBody, u64)],
) -> Result<Vec<Option<Bytes>>> {
    let pieces = wanted.iter().map(|(body, piece)| (hex::encode(body.to_bytes()), *piece)).collect();
    let rows = ask_rows(source, &Step::Pieces { hold: hold.clone(), pieces }).await?;
    if rows.len() != wanted.len() {
        return Err(garbled());
    }
    Ok(rows.into_iter().map(|(_, entry)| Some(entry.value).filter(|value| !value.is_empty())).collect())
}

pub fn body_in(bytes: &[u8]) -> Result<StoredBody> {
    StoredBody::from_bytes(bytes).ok_or_else(|| Error::Refused("the name of a body is malformed".into()))
}

pub fn from_hex(text: &str) -> Result<Vec<u8>> {
    hex::decode(text).map_err(|_| Error::Refused("a key or a body is not written in hexadecimal".into()))
}
