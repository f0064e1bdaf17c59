//! A power cut can leave a hole in the batch that was being synced, since sectors land in any order.
//!
//! fjall drops a last batch that is cut short, but refuses to open if one has a hole. Each batch is synced
//! before the next is written, so only the last can be torn, and nobody was told that it had landed.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use bytes::Buf;
use fjall::{Database, Error};
use xxhash_rust::xxh3::xxh3_64;

// The journal's framing in fjall's format 3.
const START: u8 = 1;
const ITEM: u8 = 2;
const END: u8 = 3;
const TRAILER: &[u8] = b"FJL\x03";
const SEQUENCE_NUMBER_BYTES: usize = 8;
/// An item's value type, compression and keyspace.
const ITEM_HEAD_BYTES: usize = 10;

/// Calls `open` a second time if the first met a torn last batch, which is then dropped.
pub fn open_past_it(folder: &Path, open: impl Fn() -> fjall::Result<Database>) -> fjall::Result<Database> {
    let opened = open();
    if matches!(opened, Err(Error::JournalRecovery(_))) && drop_torn_batch(folder)? { open() } else { opened }
}

/// Leaves the journal alone if a whole batch follows the broken one. That is damage, and not a tear.
fn drop_torn_batch(folder: &Path) -> io::Result<bool> {
    let Some(path) = newest_journal(folder)? else { return Ok(false) };
    let journal = fs::read(&path)?;
    let mut tail = journal.as_slice();
    while let Some(rest) = after_batch(tail) {
        tail = rest;
    }
    let mut ends = tail.windows(TRAILER.len()).enumerate().filter(|(_, bytes)| *bytes == TRAILER);
    if ends.any(|(at, _)| after_batch(&tail[at + TRAILER.len()..]).is_some()) || tail.first() != Some(&START)
    {
        return Ok(false);
    }
    let whole = journal.len() - tail.len();
    tracing::warn!(journal = %path.display(), offset = whole, "dropping a last batch that a crash tore");
    let file = OpenOptions::new().write(true).open(&path)?;
    file.set_len(whole as u64)?;
    file.sync_all()?;
    Ok(true)
}

fn newest_journal(folder: &Path) -> io::Result<Option<PathBuf>> {
    let mut newest: Option<u64> = None;
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        newest = newest.max(name.to_str().and_then(|name| name.strip_suffix(".jnl")?.parse::<u64>().ok()));
    }
    Ok(newest.map(|number| folder.join(format!("{number}.jnl"))))
}

/// What follows the batch at the start of `bytes`, if that is whole.
fn after_batch(bytes: &[u8]) -> Option<&[u8]> {
    let mut rest = bytes.strip_prefix(&[START])?;
    let count = rest.try_get_u32_le().ok()?;
    let items = rest.get(SEQUENCE_NUMBER_BYTES..)?;
    rest = items;
    for _ in 0..count {
        rest = rest.strip_prefix(&[ITEM])?.get(ITEM_HEAD_BYTES..)?;
        let key = usize::from(rest.try_get_u16_le().ok()?);
        let _uncompressed = rest.try_get_u32_le().ok()?;
        let value = rest.try_get_u32_le().ok()? as usize;
        rest = rest.get(key..)?.get(value..)?;
    }
    let checksum = xxh3_64(&items[..items.len() - rest.len()]);
    rest.strip_prefix(&[END])?.strip_prefix(&checksum.to_le_bytes())?.strip_prefix(TRAILER)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use bytes::Bytes;
    use tempfile::TempDir;

    use super::*;
    use crate::engine::{Batch, Engine, FjallEngine};

    const VALUE_BYTES: usize = 10_000;

    /// Three batches, with a sector of zeros in the middle of one.
    fn with_a_hole_in(batch: usize) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        let engine = FjallEngine::open(folder.path()).unwrap();
        for key in [b"a", b"b", b"c"] {
            let value = Bytes::from(vec![7; VALUE_BYTES]);
            engine.write_durably(Batch::from([(key.to_vec(), Some(value))])).unwrap();
        }
        drop(engine);
        let journal = OpenOptions::new().write(true).open(folder.path().join("0.jnl")).unwrap();
        journal.write_all_at(&[0; 512], (batch * VALUE_BYTES + VALUE_BYTES / 2) as u64).unwrap();
        folder
    }

    #[test]
    fn a_torn_last_batch_is_dropped() {
        let folder = with_a_hole_in(2);
        let engine = FjallEngine::open(folder.path()).unwrap();
        assert_eq!([b"a", b"b", b"c"].map(|key| engine.get(key).unwrap().is_some()), [true, true, false]);
    }

    #[test]
    fn a_hole_in_an_earlier_batch_stops_the_start() {
        let folder = with_a_hole_in(1);
        assert!(FjallEngine::open(folder.path()).is_err());
    }
}
