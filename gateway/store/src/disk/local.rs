//! Bodies in a folder of this machine.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nunatak_meta::Room;

use super::{Disk, DiskFile};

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

    #[cfg(target_os = "linux")]
    fn append_directly(&mut self, bytes: &[u8]) -> io::Result<()> {
        use rustix::fs::{OFlags, fcntl_setfl};
        use rustix::io::Errno;

        let mut written = 0;
        // Some file systems refuse the flag, and others a write that is not aligned to their taste.
        if fcntl_setfl(&*self, OFlags::DIRECT).is_ok() {
            let outcome = rustix::io::write(&*self, bytes);
            fcntl_setfl(&*self, OFlags::empty())?;
            written = match outcome {
                Err(Errno::INVAL | Errno::INTR) => 0,
                outcome => outcome?,
            };
        }
        self.write_all(&bytes[written..])
    }

    /// On dirty pages this advice starts their write and drops none.
    #[cfg(target_os = "linux")]
    fn write_behind(&mut self, range: std::ops::Range<u64>) {
        let length = std::num::NonZero::new(range.end - range.start);
        let _ = rustix::fs::fadvise(self, range.start, length, rustix::fs::Advice::DontNeed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::DIRECT_ALIGNMENT as PAGE;

    #[test]
    fn direct_appends_store_the_same_bytes_whatever_their_alignment() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = LocalDisk::new(folder.path()).create(Path::new("body")).unwrap();
        let buffer: Vec<u8> = (0..4 * PAGE).map(|at| (at % 251) as u8).collect();
        let aligned = &buffer[buffer.as_ptr().align_offset(PAGE)..];
        // In order: all aligned, and then not the address, the length and the offset.
        let pieces = [&aligned[..2 * PAGE], &aligned[1..=PAGE], &aligned[..7], &aligned[..PAGE]];
        for piece in pieces {
            file.append_directly(piece).unwrap();
        }
        file.append(b"end").unwrap();
        file.sync().unwrap();
        assert!(fs::read(folder.path().join("body")).unwrap() == [&pieces.concat()[..], b"end"].concat());
    }
}
