//! Writing a body's file. Every call blocks.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::blocks::Encoder;
use super::{Bodies, BodyId};
use crate::DiskFile;

/// Syncing on the way keeps the last sync, which the client waits for in silence, short.
const SYNC_EVERY_BYTES: usize = 256 << 20;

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
    unsynced: usize,
    unpublished: Unpublished,
}

impl FileSink {
    pub fn create(bodies: Arc<Bodies>, id: BodyId, encoder: Encoder) -> io::Result<Self> {
        let folder = id.folder();
        if !bodies.durable_folders.lock().contains(&folder) {
            bodies.disk.create_folder(&folder)?;
            bodies.disk.sync_folder(&BodyId::run_folder(id.run))?;
            bodies.disk.sync_folder(Path::new(""))?;
            bodies.durable_folders.lock().insert(folder);
        }
        let file = bodies.disk.create(&id.path())?;
        Ok(Self { file, encoder, unsynced: 0, unpublished: Unpublished { bodies, id, keep: false } })
    }

    pub fn append(&mut self, plain: Bytes) -> io::Result<()> {
        self.unsynced += plain.len();
        self.file.append(&self.encoder.encode(plain))?;
        if self.unsynced >= SYNC_EVERY_BYTES {
            self.unsynced = 0;
            self.file.sync()?;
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
