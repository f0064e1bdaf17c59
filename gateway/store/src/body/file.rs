//! Writing a body's file. Every call blocks.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::blocks::Encoder;
use super::{Bodies, BodyId};
use crate::DiskFile;

/// The drive works while the rest arrives, which keeps the sync that the client waits for short.
const WRITE_BEHIND_BYTES: u64 = 2 << 20;

/// Removes a file that no commit names, when it is dropped.
pub struct Unpublished {
    bodies: Arc<Bodies>,
    id: BodyId,
    /// Set while a commit may name the file. If that commit never answers, the next start's sweep decides.
    pub keep: bool,
}

impl Drop for Unpublished {
    fn drop(&mut self) {
        if !self.keep
            && let Err(error) = self.bodies.disk.remove(&self.id.path())
        {
            tracing::warn!(%error, "an unfinished body stays until the next start");
        }
    }
}

pub struct FileSink {
    file: Box<dyn DiskFile>,
    encoder: Encoder,
    is_direct: bool,
    /// Appended, and not yet on its way to the drive.
    waiting: Range<u64>,
    unpublished: Unpublished,
}

impl FileSink {
    pub fn create(bodies: Arc<Bodies>, id: BodyId, encoder: Encoder, is_direct: bool) -> io::Result<Self> {
        let folder = id.folder();
        if !bodies.durable_folders.lock().contains(&folder) {
            bodies.disk.create_folder(&folder)?;
            bodies.disk.sync_folder(&BodyId::run_folder(id.run))?;
            bodies.disk.sync_folder(Path::new(""))?;
            bodies.durable_folders.lock().insert(folder);
        }
        let file = bodies.disk.create(&id.path())?;
        Ok(Self {
            file,
            encoder,
            is_direct,
            waiting: 0..0,
            unpublished: Unpublished { bodies, id, keep: false },
        })
    }

    pub fn append(&mut self, plain: Bytes) -> io::Result<()> {
        self.unpublished.bodies.disk.require_room()?;
        let stored = self.encoder.encode(plain);
        if self.is_direct {
            return self.file.append_directly(&stored);
        }
        self.file.append(&stored)?;
        self.waiting.end += stored.len() as u64;
        if self.waiting.end - self.waiting.start >= WRITE_BEHIND_BYTES {
            self.file.write_behind(self.waiting.clone());
            self.waiting.start = self.waiting.end;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Unpublished> {
        self.file.append(&self.encoder.crcs)?;
        self.file.sync()?;
        self.unpublished.bodies.disk.sync_folder(&self.unpublished.id.folder())?;
        Ok(self.unpublished)
    }
}
