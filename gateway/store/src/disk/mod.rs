//! The disk beneath large bodies, as a trait so that a test can cut its power. Every call blocks.

mod local;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use local::LocalDisk;

/// A write passes the cache by only if its address, offset and length are multiples of this.
pub const DIRECT_ALIGNMENT: usize = 4096;

/// Paths are relative to the disk's root. A new entry is durable only once its folder is synced.
pub trait Disk: Send + Sync + 'static {
    /// Fails if the file exists.
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Passes over the files that are missing.
    fn remove_all(&self, paths: &[PathBuf]) -> io::Result<()> {
        paths.iter().try_for_each(|path| match self.remove(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        })
    }
    /// Has the next read of `range` fetch it again, on a disk that keeps a cache.
    fn forget_cached(&self, _path: &Path, _range: std::ops::Range<u64>) {}
    /// Succeeds if the folder exists.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;

    /// Whether the files are on this machine. Only then are small bodies kept in the metadata store, and
    /// files kept open between reads.
    fn is_local(&self) -> bool {
        true
    }

    /// Whether it answered when it was last used. It does not wait, and may start a probe for the next caller.
    fn is_available(&self) -> bool {
        true
    }

    /// Whether every read costs a round trip to another machine.
    fn is_uncached(&self) -> bool {
        false
    }

    /// Fills each buffer from its offset if that takes no wait for a device, and says whether it did.
    fn read_from_memory(&self, _path: &Path, _reads: &mut [(u64, &mut [u8])]) -> bool {
        false
    }

    /// Fails with [`io::ErrorKind::StorageFull`] when only the reserve is left.
    fn require_room(&self) -> io::Result<()> {
        Ok(())
    }
}

/// A file is either created, appended to and synced once, or opened and read.
pub trait DiskFile: Send + Sync + 'static {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    fn sync(&mut self) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;

    /// As `append`, but past the cache if the disk and the bytes' alignment allow it.
    fn append_directly(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.append(bytes)
    }

    /// Starts writing these appended bytes out, so that the sync has little left to wait for.
    fn write_behind(&mut self, _range: Range<u64>) {}
}
