//! A local folder as a mount's source. object_store's would follow links, and lists in no order. Every call blocks.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use nunatak_store::limits::MAX_KEY_BYTES;
use nunatak_store::{Result, SourceObject};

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

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename)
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
    fn locate(&self, key: &str) -> Outcome<Option<Metadata>> {
        let mut path = self.root.clone();
        let mut found = fs::symlink_metadata(&path).map_err(Failure::down)?;
        for segment in key.split('/') {
            if !found.is_dir() {
                return Ok(None);
            }
            path.push(segment);
            found = match fs::symlink_metadata(&path) {
                Err(error) if is_absent(&error) => return Ok(None),
                found => found.map_err(Failure::down)?,
            };
        }
        Ok(Some(found).filter(Metadata::is_file))
    }

    pub(super) fn find(&self, key: &str) -> Outcome<Option<SourceObject>> {
        Ok(self.locate(key)?.as_ref().map(describe))
    }

    /// The ETag covers the inode, so a link put in the file's place since it was found is not read.
    pub(super) fn read(&self, key: &str, etag: &str, range: Range<u64>) -> Outcome<Bytes> {
        self.locate(key)?.ok_or(Failure::Changed)?;
        let file = File::open(self.root.join(key)).map_err(Failure::down)?;
        let mut buffer = vec![0; (range.end - range.start) as usize];
        let outcome = file.read_exact_at(&mut buffer, range.start);
        if describe(&file.metadata().map_err(Failure::down)?).etag != etag {
            return Err(Failure::Changed);
        }
        outcome.map_err(Failure::down)?;
        Ok(buffer.into())
    }

    pub(super) fn list(&self, mut page: Page) -> Outcome<Page> {
        self.walk("", &mut page).map_err(Failure::down)?;
        Ok(page)
    }

    /// The keys of the files and folders in `folder` that the page may need, in order. A folder's ends in a slash.
    fn children(&self, folder: &str, page: &Page) -> io::Result<Vec<String>> {
        let mut keys = Vec::new();
        for entry in fs::read_dir(self.root.join(folder))? {
            let entry = entry?;
            let (Ok(name), Ok(kind)) = (entry.file_name().into_string(), entry.file_type()) else { continue };
            let key = [folder, name.as_str(), if kind.is_dir() { "/" } else { "" }].concat();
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

    fn walk(&self, folder: &str, page: &mut Page) -> io::Result<()> {
        for key in self.children(folder, page)? {
            let outcome = if page.is_full() {
                break;
            } else if page.common_prefix(&key).is_some() {
                page.offer(&key, None);
                Ok(())
            } else if key.ends_with('/') {
                self.walk(&key, page)
            } else {
                fs::symlink_metadata(self.root.join(&key)).map(|file| page.offer(&key, Some(describe(&file))))
            };
            match outcome {
                // It has gone since its folder was read, or the server may not look inside.
                Err(error) if is_absent(&error) || error.kind() == ErrorKind::PermissionDenied => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }
}
