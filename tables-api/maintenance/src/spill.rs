//! A sort's scratch file. It has no name, so it goes with the process at the latest.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use nunatak_files::rows::Spill;
use nunatak_meta::{Env, SealingKey};
use parking_lot::Mutex;

/// So much is written as it is, which is faster. The rest is compressed, to spare the disk.
const PLAIN_BYTES: u64 = 2 << 30;

#[derive(Debug, Clone)]
pub struct ScratchSpace {
    pub folder: PathBuf,
    /// The bytes of the disk that scratch files leave free.
    pub reserve: u64,
}

pub struct Scratch {
    folder: PathBuf,
    reserve: u64,
    env: Env,
    /// Rows that are stored encrypted do not reach the disk in the clear here either.
    key: Option<SealingKey>,
    file: Mutex<Option<(File, u64)>>,
}

impl Scratch {
    pub fn new(space: &ScratchSpace, env: &Env, is_secret: bool) -> Self {
        Self {
            folder: space.folder.clone(),
            reserve: space.reserve,
            env: env.clone(),
            key: is_secret.then(|| SealingKey::generate(env)),
            file: Mutex::new(None),
        }
    }
}

impl Spill for Scratch {
    fn put(&self, mut bytes: Vec<u8>) -> io::Result<Range<u64>> {
        let mut file = self.file.lock();
        let (file, end) = match &mut *file {
            Some(open) => open,
            none => {
                fs::create_dir_all(&self.folder)?;
                none.insert((tempfile::tempfile_in(&self.folder)?, 0))
            }
        };
        if *end >= PLAIN_BYTES {
            bytes = snap::raw::Encoder::new().compress_vec(&bytes)?;
        }
        if let Some(key) = &self.key {
            bytes = key.seal(&self.env, &[], &bytes);
        }
        let disk = rustix::fs::fstatvfs(&*file)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < self.reserve.saturating_add(bytes.len() as u64) {
            return Err(io::Error::new(
                io::ErrorKind::StorageFull,
                "the disk is too full for a scratch file",
            ));
        }
        file.write_all_at(&bytes, *end)?;
        *end += bytes.len() as u64;
        Ok(*end - bytes.len() as u64..*end)
    }

    fn get(&self, place: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (place.end - place.start) as usize];
        self.file.lock().as_ref().ok_or(io::ErrorKind::NotFound)?.0.read_exact_at(&mut bytes, place.start)?;
        if let Some(key) = &self.key {
            bytes = key.open(&[], &bytes).ok_or(io::ErrorKind::InvalidData)?;
        }
        if place.start >= PLAIN_BYTES {
            bytes = snap::raw::Decoder::new().decompress_vec(&bytes)?;
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_unreadable_on_disk_and_comes_back_on_both_sides_of_the_plain_part() {
        let folder = tempfile::tempdir().unwrap();
        let space = ScratchSpace { folder: folder.path().into(), reserve: 0 };
        let (scratch, rows) = (Scratch::new(&space, &Env::simulated(1).0, true), vec![b'x'; 1000]);
        let first = scratch.put(rows.clone()).unwrap();
        let mut stored = [0; 1000];
        if let Some((file, end)) = &mut *scratch.file.lock() {
            file.read_exact_at(&mut stored, 0).unwrap();
            *end = PLAIN_BYTES;
        }
        let second = scratch.put(rows.clone()).unwrap();
        assert!(stored != [0; 1000] && !stored.windows(8).any(|window| window == b"xxxxxxxx"));
        assert!(second.end - second.start < 200);
        assert_eq!([scratch.get(first).unwrap(), scratch.get(second).unwrap()], [rows.clone(), rows]);
    }
}
