//! The free space of the data folder's disk. An engine that meets a full disk cannot go on, so writes are refused
//! earlier: new content when only the reserve is left, and all others just before the end.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MOST_BALLAST_BYTES: u64 = 64 << 20;
/// A failed write is put down to a full disk if one was seen since this long before the last good write. An engine's
/// own threads may meet the full disk long before the next write shows it.
const BLAME: Duration = Duration::from_secs(60);

pub struct Room {
    folder: File,
    reserve: u64,
    /// A file that is given up when another program fills the disk, so that deletes can still commit.
    ballast: PathBuf,
    last_exhausted: Mutex<Option<Instant>>,
    has_stopped_engine: AtomicBool,
}

impl Room {
    pub fn open(folder: &Path, reserve: u64) -> io::Result<Self> {
        let room = Self {
            folder: File::open(folder)?,
            reserve,
            ballast: folder.join("ballast"),
            last_exhausted: Mutex::default(),
            has_stopped_engine: AtomicBool::default(),
        };
        room.tend()?;
        Ok(room)
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        let disk = rustix::fs::fstatvfs(&self.folder)?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    fn ballast_bytes(&self) -> u64 {
        MOST_BALLAST_BYTES.min(self.reserve / 2)
    }

    pub fn require_for_content(&self) -> io::Result<()> {
        if self.free_bytes()? >= self.reserve {
            return Ok(());
        }
        let message = format!(
            "the disk is full, apart from a reserve of {} MiB; reads and deletes go on",
            self.reserve >> 20
        );
        Err(io::Error::new(io::ErrorKind::StorageFull, message))
    }

    pub fn require_for_metadata(&self) -> io::Result<()> {
        let has_room = || self.free_bytes().map(|free| free >= self.ballast_bytes() / 4);
        if has_room()? {
            return Ok(());
        }
        *self.last_exhausted.lock() = Some(Instant::now());
        if fs::remove_file(&self.ballast).is_ok() {
            tracing::warn!("the disk is full, and the ballast file was given up");
        }
        if has_room()? {
            return Ok(());
        }
        Err(io::Error::new(io::ErrorKind::StorageFull, "the disk is full, and its reserve is used up"))
    }

    /// Gives up the ballast if the disk is full, and takes it again once there is room.
    pub fn tend(&self) -> io::Result<()> {
        let bytes = self.ballast_bytes();
        let is_whole = || fs::metadata(&self.ballast).is_ok_and(|ballast| ballast.len() >= bytes);
        if self.require_for_metadata().is_ok() && self.free_bytes()? >= self.reserve + bytes && !is_whole() {
            let flags = rustix::fs::FallocateFlags::empty();
            match rustix::fs::fallocate(File::create(&self.ballast)?, flags, 0, bytes) {
                // Such a file system cannot set space aside.
                Err(rustix::io::Errno::OPNOTSUPP) => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    pub(crate) fn note_failed_write(&self, last_good: Instant) {
        let _ = self.require_for_metadata();
        if self.last_exhausted.lock().is_some_and(|time| time + BLAME > last_good) {
            self.has_stopped_engine.store(true, Relaxed);
        }
    }

    /// Whether a full disk has stopped an engine, and there is now room to open it again.
    pub fn calls_for_restart(&self) -> bool {
        self.has_stopped_engine.load(Relaxed)
            && self.free_bytes().is_ok_and(|free| free >= self.ballast_bytes() / 2)
    }
}
