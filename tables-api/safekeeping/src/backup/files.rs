//! Fetching a large body from the server, in the form that it has in a data folder.

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, LocalBoxStream};
use nunatak_store::{Hold, StoredBody};

use super::steps::{Source, ask_pieces};
use crate::{Error, Result};

/// The next piece, and the CRCs of those before it.
type Place = (u64, Vec<u8>);

pub fn damaged(body: StoredBody) -> Error {
    Error::Damaged(format!("body {} is damaged on the server", body.path()))
}

async fn next_part(
    source: &dyn Source,
    hold: &Hold,
    body: StoredBody,
    (piece, mut crcs): Place,
) -> Result<Option<(Bytes, Place)>> {
    if piece == body.piece_count() {
        return Ok(None);
    }
    let stored = ask_pieces(source, hold, &[(body, piece)]).await?.pop().flatten();
    let mut blocks = stored.ok_or_else(|| damaged(body))?;
    // A body of one piece already has its stored form.
    if body.piece_count() > 1 {
        crcs.extend_from_slice(&blocks.split_off(blocks.len().saturating_sub(body.crc_bytes(piece))));
        if piece + 1 == body.piece_count() {
            blocks = [&blocks[..], &crcs[..]].concat().into();
        }
    }
    Ok(Some((blocks, (piece + 1, crcs))))
}

/// A part for each piece. All the CRCs come at the end of the last.
pub fn parts<'a>(
    source: &'a dyn Source,
    hold: &'a Hold,
    body: StoredBody,
) -> LocalBoxStream<'a, Result<Bytes>> {
    stream::try_unfold((0, Vec::new()), move |place: Place| next_part(source, hold, body, place))
        .boxed_local()
}
