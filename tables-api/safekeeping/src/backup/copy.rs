//! The command's half of a backup.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use nunatak_meta::engine::FjallEngine;
use nunatak_meta::{Embedded, KeyRange, Meta, Millis, Txn};
use nunatak_store::{HOLD_LIFETIME, Hold, StoredBody};
use serde::Serialize;

use super::archive::{Archive, Manifest};
use super::files;
use super::rows::{self, Chunker, Row};
use super::steps::{Begun, Bodies, Side, Source, Step, ask_json, ask_pieces, ask_rows, body_in, from_hex};
use crate::{Error, FORMAT, Result};

const RENEW_EVERY: Duration = Duration::from_millis(HOLD_LIFETIME as u64 / 6);
/// Each holds up to three pieces in memory.
const FILES_AT_ONCE: usize = 4;
/// What a small body counts for beside its bytes, which bounds their number in a pack.
const PACKING_OVERHEAD: u64 = 1024;
const SORTED_AT_ONCE: usize = 50_000;
/// The first bytes of keys in the sorted list of bodies.
const SMALL: u8 = b's';
const LARGE: u8 = b'l';

#[derive(Clone, Copy)]
pub struct BackupOptions {
    pub with_keys: bool,
    pub skips_damage: bool,
    /// Whether the caller has locked the destination, so that an earlier backup to it must be dead.
    pub is_locked: bool,
}

#[derive(Clone, Default, Serialize)]
pub struct Summary {
    /// Of the cut.
    pub time: Millis,
    pub bodies: u64,
    pub body_bytes: u64,
    /// The bodies that the destination did not have.
    pub copied_bodies: u64,
    /// With the rows.
    pub copied_bytes: u64,
    pub removed_files: u64,
    pub skipped_damaged: u64,
    pub has_master_key: bool,
}

impl Summary {
    /// Lets damage pass if the options say so.
    pub(super) fn tolerate(&mut self, error: Error, skips_damage: bool) -> Result<()> {
        match error {
            Error::Damaged(_) if skips_damage => self.skipped_damaged += 1,
            Error::Damaged(cause) => {
                return Err(Error::Damaged(format!(
                    "{cause}; `--skip-damaged` goes on without it, and `nunatak check` names the objects"
                )));
            }
            error => return Err(error),
        }
        Ok(())
    }
}

struct Backup<'a> {
    source: &'a dyn Source,
    archive: &'a Archive,
    hold: &'a Hold,
    options: BackupOptions,
    summary: &'a RefCell<Summary>,
    /// The chunks that the destination had at the start.
    present: HashSet<String>,
    manifest: Manifest,
}

fn pack_name(bodies: &[StoredBody]) -> String {
    rows::name(&bodies.iter().flat_map(|body| body.to_bytes()).collect::<Vec<u8>>())
}

/// The next bodies of a sorted list.
async fn next_page(sorted: &Embedded, range: &mut KeyRange) -> Result<Vec<StoredBody>> {
    let rows = sorted.scan(range, 1000).await?.rows;
    if let Some((key, _)) = rows.last() {
        range.resume_after(key);
    }
    rows.iter().map(|(key, _)| body_in(&key[1..])).collect()
}

impl Backup<'_> {
    fn tolerate(&self, error: Error) -> Result<()> {
        self.summary.borrow_mut().tolerate(error, self.options.skips_damage)
    }

    fn count(&self, bodies: &[StoredBody]) {
        let mut summary = self.summary.borrow_mut();
        summary.bodies += bodies.len() as u64;
        summary.body_bytes += bodies.iter().map(|body| body.stored_size()).sum::<u64>();
    }

    async fn put_chunk(&self, name: String, encoded: Bytes) -> Result<String> {
        if !self.present.contains(&name) {
            self.summary.borrow_mut().copied_bytes += encoded.len() as u64;
            self.archive.put_chunk(&name, encoded).await?;
        }
        Ok(name)
    }

    async fn put_rows(&self, rows: &[Row]) -> Result<String> {
        let encoded = rows::encode(rows);
        self.put_chunk(rows::name(&encoded), encoded).await
    }

    async fn copy_rows(&self, side: Side) -> Result<Vec<String>> {
        let (mut chunker, mut names, mut after) = (Chunker::<Row>::new(), Vec::new(), Bytes::new());
        loop {
            let step = Step::Rows { hold: self.hold.clone(), side, after: hex::encode(&after) };
            let (page, mut chunks) = (ask_rows(self.source, &step).await?, Vec::<Vec<Row>>::new());
            let is_end = page.is_empty();
            for (key, entry) in page {
                // Each kind of row changes at a pace of its own.
                if key.first() != after.first() {
                    chunks.extend(chunker.finish());
                }
                after = key.clone();
                chunks.extend(chunker.push(&after, (key.len() + entry.value.len()) as u64, (key, entry)));
            }
            if is_end {
                chunks.extend(chunker.finish());
            }
            for chunk in &chunks {
                names.push(self.put_rows(chunk).await?);
            }
            if is_end {
                return Ok(names);
            }
        }
    }

    /// Objects name bodies in any order and any number of times, and there may be more than fit in memory.
    async fn sort_bodies(&self, sorted: &Embedded) -> Result<()> {
        let (mut after, mut txn, mut unsorted) = (Some(String::new()), Txn::new(), 0);
        while let Some(row) = after {
            let page: Bodies =
                ask_json(self.source, &Step::Bodies { hold: self.hold.clone(), after: row }).await?;
            for key in &page.damaged {
                self.tolerate(Error::Damaged(format!("the record of the object {key:?} is damaged")))?;
            }
            for body in &page.bodies {
                let body = body_in(&from_hex(body)?)?;
                let kind = if body.is_file() { LARGE } else { SMALL };
                txn.put([vec![kind], body.to_bytes()].concat(), Bytes::new());
            }
            unsorted += page.bodies.len();
            after = page.last;
            if unsorted >= SORTED_AT_ONCE || after.is_none() {
                sorted.commit(std::mem::take(&mut txn)).await?;
                unsorted = 0;
            }
        }
        Ok(())
    }

    /// Bodies never change, so a pack is named by which it holds, and one that is there is not fetched.
    async fn copy_pack(&mut self, bodies: Vec<StoredBody>) -> Result<()> {
        self.count(&bodies);
        let mut name = pack_name(&bodies);
        if !self.present.contains(&name) {
            let wanted: Vec<_> = bodies.iter().map(|body| (*body, 0)).collect();
            let (mut sound, mut pack) = (Vec::new(), Vec::new());
            for (body, stored) in bodies.into_iter().zip(ask_pieces(self.source, self.hold, &wanted).await?) {
                match stored {
                    Some(stored) => {
                        sound.push(body);
                        pack.push(rows::plain(body.to_bytes(), stored));
                    }
                    None => self.tolerate(files::damaged(body))?,
                }
            }
            self.summary.borrow_mut().copied_bodies += sound.len() as u64;
            name = self.put_chunk(pack_name(&sound), rows::encode(&pack)).await?;
        }
        self.manifest.packs.push(name);
        Ok(())
    }

    async fn copy_small(&mut self, sorted: &Embedded) -> Result<()> {
        let (mut range, mut chunker) = (KeyRange::prefix([SMALL]), Chunker::new());
        loop {
            let page = next_page(sorted, &mut range).await?;
            if page.is_empty() {
                break;
            }
            for body in page {
                if let Some(pack) =
                    chunker.push(&body.to_bytes(), body.stored_size() + PACKING_OVERHEAD, body)
                {
                    self.copy_pack(pack).await?;
                }
            }
        }
        match chunker.finish() {
            Some(pack) => self.copy_pack(pack).await,
            None => Ok(()),
        }
    }

    async fn copy_folder(&mut self, mut bodies: Vec<StoredBody>) -> Result<()> {
        let Some(folder) = bodies.first().map(|body| body.folder()) else { return Ok(()) };
        self.count(&bodies);
        let (source, archive, hold) = (self.source, self.archive, self.hold);
        let copy = |body: StoredBody| async move {
            (body, archive.write_body(body, files::parts(source, hold, body)).await)
        };
        let mut copies =
            stream::iter(archive.lacking(&bodies).await?).map(copy).buffer_unordered(FILES_AT_ONCE);
        while let Some((body, outcome)) = copies.next().await {
            if let Err(error) = outcome {
                self.tolerate(error)?;
                bodies.retain(|other| *other != body);
                continue;
            }
            let mut summary = self.summary.borrow_mut();
            summary.copied_bodies += 1;
            summary.copied_bytes += body.stored_size();
        }
        let list: Vec<Row> = bodies.iter().map(|body| rows::plain(body.to_bytes(), Bytes::new())).collect();
        let chunk = self.put_rows(&list).await?;
        self.manifest.folders.insert(folder, chunk);
        Ok(())
    }

    async fn copy_large(&mut self, sorted: &Embedded) -> Result<()> {
        let (mut range, mut folder) = (KeyRange::prefix([LARGE]), Vec::<StoredBody>::new());
        loop {
            let page = next_page(sorted, &mut range).await?;
            if page.is_empty() {
                return self.copy_folder(folder).await;
            }
            for body in page {
                if folder.first().is_some_and(|first| first.folder() != body.folder()) {
                    self.copy_folder(std::mem::take(&mut folder)).await?;
                }
                folder.push(body);
            }
        }
    }

    async fn run(mut self, store_id: &str) -> Result<()> {
        self.archive.claim(store_id).await?;
        match self.archive.manifest().await {
            Ok(_) | Err(Error::Damaged(_)) => {}
            Err(error) => return Err(error),
        }
        self.present = self.archive.chunk_names().await?;
        self.manifest.pointers = self.copy_rows(Side::Pointers).await?;
        self.manifest.index = self.copy_rows(Side::Index).await?;
        let scratch = tempfile::Builder::new().prefix("nunatak-backup-").tempdir()?;
        let sorted = Embedded::start(FjallEngine::open(scratch.path())?)?;
        self.sort_bodies(&sorted).await?;
        self.source.ask(&Step::DropCut { hold: self.hold.clone() }).await?;
        self.copy_small(&sorted).await?;
        self.copy_large(&sorted).await?;

        self.archive.complete(&self.manifest).await?;
        let removed = self.archive.prune_bodies(&self.manifest, self.archive).await?;
        self.summary.borrow_mut().removed_files = removed;
        self.archive.prune_chunks(&self.manifest, self.present).await
    }
}

async fn keep_renewing(source: &dyn Source, hold: &Hold) -> Result<()> {
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        source.ask(&Step::Renew { hold: hold.clone() }).await?;
    }
}

/// Brings `archive` up to the present. Until the end it holds the backup before, if there was one. `summary` is
/// kept up to date, and `stop` gives up.
pub async fn back_up(
    source: &dyn Source,
    archive: &Archive,
    options: BackupOptions,
    summary: &RefCell<Summary>,
    stop: futures::future::LocalBoxFuture<'_, ()>,
) -> Result<()> {
    let destination = rows::name(archive.label.as_bytes());
    let begin = Step::Begin { destination, replaces: options.is_locked, with_keys: options.with_keys };
    let Begun { hold, format, store_id, time, keys } = ask_json(source, &begin).await?;
    *summary.borrow_mut() = Summary { time, has_master_key: keys.master.is_some(), ..Summary::default() };
    let manifest = Manifest { format, time, keys, ..Manifest::default() };
    let backup = Backup { source, archive, hold: &hold, options, summary, present: HashSet::new(), manifest };
    let outcome = if format == FORMAT {
        tokio::select! {
            outcome = Box::pin(backup.run(&store_id)) => outcome,
            outcome = keep_renewing(source, &hold) => outcome,
            () = stop => Err(Error::Failed("the backup was interrupted".into())),
        }
    } else {
        Err(Error::Refused(format!("the server's data is in format {format}: use the server's own release")))
    };
    // The hold also ends by itself.
    let _ = tokio::time::timeout(RENEW_EVERY, source.ask(&Step::End { hold: hold.clone() })).await;
    outcome
}
