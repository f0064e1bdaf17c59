//! The disk beneath large bodies, as a trait so that a test can cut its power. Every call blocks.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nunatak_meta::Room;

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

    /// Starts writing these appended bytes out, so that the sync has little left to wait for.
    fn write_behind(&mut self, _range: Range<u64>) {}
}

pub struct LocalDisk {
    root: PathBuf,
    room: Option<Arc<Room>>,
}

impl LocalDisk {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), room: None }
    }

    pub fn within(self, room: Arc<Room>) -> Self {
        Self { room: Some(room), ..self }
    }
}

impl Disk for LocalDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::create_new(self.root.join(path))?))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::open(self.root.join(path))?))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(self.root.join(path))
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(self.root.join(path))
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        File::open(self.root.join(path))?.sync_all()
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.root.join(folder))?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    #[cfg(target_os = "linux")]
    fn read_from_memory(&self, path: &Path, reads: &mut [(u64, &mut [u8])]) -> bool {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        use rustix::io::{ReadWriteFlags, preadv2};

        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let Ok(file) = openat2(CWD, self.root.join(path), flags, Mode::empty(), ResolveFlags::CACHED) else {
            return false;
        };
        reads.iter_mut().all(|(offset, buffer)| {
            let length = buffer.len();
            preadv2(&file, &mut [io::IoSliceMut::new(buffer)], *offset, ReadWriteFlags::NOWAIT) == Ok(length)
        })
    }

    fn require_room(&self) -> io::Result<()> {
        self.room.as_ref().map_or(Ok(()), |room| room.require_for_content())
    }
}

impl DiskFile for File {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn sync(&mut self) -> io::Result<()> {
        let _timer = nunatak_meta::meters::BODY_SYNCS.start();
        self.sync_data()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    /// On dirty pages this advice starts their write and drops none.
    #[cfg(target_os = "linux")]
    fn write_behind(&mut self, range: Range<u64>) {
        let length = std::num::NonZero::new(range.end - range.start);
        let _ = rustix::fs::fadvise(self, range.start, length, rustix::fs::Advice::DontNeed);
    }
}
