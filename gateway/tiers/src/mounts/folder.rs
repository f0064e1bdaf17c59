//! A local folder as a mount's source. object_store's would follow links, and lists in no order. Every call blocks.
//!
//! Each name is opened from the folder before it, so a link that is swapped in on the way is never followed.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use nunatak_store::limits::MAX_KEY_BYTES;
use nunatak_store::{Result, SourceObject};
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, openat, statat};
use rustix::io::Errno;

use super::page::Page;
use super::{Failure, Outcome};
use crate::address::invalid;

/// A listing sorts each folder's names in memory.
const MAX_FOLDER_ENTRIES: usize = 1_000_000;

pub struct Folder {
    /// Canonical.
    root: PathBuf,
}

fn describe(file: &Metadata) -> SourceObject {
    let version = [
        file.ino() as i64,
        file.len() as i64,
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
    ];
    let version: Vec<u8> = version.into_iter().flat_map(i64::to_le_bytes).collect();
    let digest = nunatak_store::Algorithm::Md5.digest(&version).digest;
    SourceObject {
        size: file.len(),
        modified: file.mtime().clamp(0, i64::from(u32::MAX)) * 1000,
        // In the form of a multipart ETag, so that no client takes it for the content's MD5.
        etag: format!("{}-1", hex::encode(digest)),
        ..SourceObject::default()
    }
}

/// `None` if it is missing, is a link, or is not the server's to read. Opening a pipe does not wait.
fn open_in(folder: &File, name: &str) -> io::Result<Option<File>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    match openat(folder, name, flags, Mode::empty()) {
        Ok(opened) => Ok(Some(opened.into())),
        Err(
            Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG | Errno::ACCESS | Errno::NXIO,
        ) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

impl Folder {
    pub fn open(root: &Path, private: &[PathBuf]) -> Result<Self> {
        let root = root.canonicalize().map_err(|error| invalid(format!("{}: {error}", root.display())))?;
        for path in private {
            let path = path.canonicalize().unwrap_or_else(|_| path.clone());
            if path.starts_with(&root) || root.starts_with(&path) {
                return Err(invalid(format!("{} would expose {}", root.display(), path.display())));
            }
        }
        Ok(Self { root })
    }

    /// The regular file at `key`, if no link leads to it.
    fn locate(&self, key: &str) -> io::Result<Option<(File, Metadata)>> {
        let mut found = File::open(&self.root)?;
        for segment in key.split('/') {
            let Some(inner) = open_in(&found, segment)? else { return Ok(None) };
            found = inner;
        }
        let metadata = found.metadata()?;
        Ok(metadata.is_file().then_some((found, metadata)))
    }

    pub(super) fn find(&self, key: &str) -> Outcome<Option<SourceObject>> {
        Ok(self.locate(key).map_err(Failure::down)?.map(|(_, metadata)| describe(&metadata)))
    }

    pub(super) fn read(&self, key: &str, etag: &str, range: Range<u64>) -> Outcome<Bytes> {
        let (file, _) = self.locate(key).map_err(Failure::down)?.ok_or(Failure::Changed)?;
        let mut buffer = vec![0; (range.end - range.start) as usize];
        let outcome = file.read_exact_at(&mut buffer, range.start);
        if describe(&file.metadata().map_err(Failure::down)?).etag != etag {
            return Err(Failure::Changed);
        }
        outcome.map_err(Failure::down)?;
        Ok(buffer.into())
    }

    pub(super) fn list(&self, mut page: Page) -> Outcome<Page> {
        File::open(&self.root).and_then(|root| walk(&root, "", &mut page)).map_err(Failure::down)?;
        Ok(page)
    }
}

/// The keys of the files and folders in `folder` that the page may need, in order. A folder's ends in a slash.
fn children(folder: &File, prefix: &str, page: &Page) -> io::Result<Vec<String>> {
    let mut keys = Vec::new();
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        let Some(name) = entry.file_name().to_str().ok().filter(|name| ![".", ".."].contains(name)) else {
            continue;
        };
        let kind = match entry.file_type() {
            FileType::Unknown => statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
                .map_or(FileType::Unknown, |found| FileType::from_raw_mode(found.st_mode)),
            kind => kind,
        };
        let key = [prefix, name, if kind.is_dir() { "/" } else { "" }].concat();
        let leads_to = |other: &str| kind.is_dir() && other.starts_with(&key);
        let is_wanted = (kind.is_dir() || kind.is_file())
            && key.len() <= MAX_KEY_BYTES
            && (key.starts_with(&page.prefix) || leads_to(&page.prefix))
            && (key > page.after || leads_to(&page.after));
        if is_wanted {
            keys.push(key);
        }
        if keys.len() > MAX_FOLDER_ENTRIES {
            return Err(io::Error::other("a folder has more than a million entries"));
        }
    }
    keys.sort_unstable();
    Ok(keys)
}

/// `prefix` is the folder's own key.
fn walk(folder: &File, prefix: &str, page: &mut Page) -> io::Result<()> {
    for key in children(folder, prefix, page)? {
        if page.is_full() {
            break;
        }
        if page.common_prefix(&key).is_some() {
            page.offer(&key, None);
            continue;
        }
        let Some(child) = open_in(folder, key[prefix.len()..].trim_end_matches('/'))? else { continue };
        match (child.metadata()?, key.ends_with('/')) {
            (found, true) if found.is_dir() => walk(&child, &key, page)?,
            (found, false) if found.is_file() => page.offer(&key, Some(describe(&found))),
            _ => {}
        }
    }
    Ok(())
}
