//! Makes an engine's folder safe to open after a crash at any moment, its very first start included.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Is there from before a store's first file is made until the last is synced, so while it holds no row.
const UNFINISHED: &str = "unfinished";

/// Neither engine creates its files atomically, and each refuses to open half of them.
pub struct Opening<'a> {
    folder: &'a Path,
    is_new: bool,
}

impl<'a> Opening<'a> {
    pub fn begin(folder: &'a Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let marker = folder.join(UNFINISHED);
        let is_new = marker.try_exists()? || fs::read_dir(folder)?.next().is_none();
        if is_new {
            File::create(&marker)?;
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                if entry.file_type()?.is_dir() {
                    fs::remove_dir_all(entry.path())?;
                } else if entry.file_name() != UNFINISHED {
                    fs::remove_file(entry.path())?;
                }
            }
        }
        // A killed process leaves changes in the page cache only, and recovery is about to build on them.
        sync_tree(folder)?;
        Ok(Self { folder, is_new })
    }

    /// Comes after the engine has opened, and before its first write.
    pub fn finish(self) -> io::Result<()> {
        if self.is_new {
            sync_tree(self.folder)?;
            fs::remove_file(self.folder.join(UNFINISHED))?;
            File::open(self.folder)?.sync_all()?;
        }
        Ok(())
    }
}

/// Passes over a file that the engine's own threads delete meanwhile.
fn sync_tree(path: &Path) -> io::Result<()> {
    let sync = || {
        if path.is_dir() {
            fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
        }
        File::open(path)?.sync_all()
    };
    sync().or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// sled writes a snapshot under a draft name at each start, and would take a torn draft for the newest one.
pub fn remove_draft_snapshots(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "generating") {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unfinished_store_is_made_again() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        Opening::begin(folder.path()).unwrap();
        fs::write(&file, "half").unwrap();

        let opening = Opening::begin(folder.path()).unwrap();
        assert!(!file.exists());
        fs::write(&file, "whole").unwrap();
        opening.finish().unwrap();

        Opening::begin(folder.path()).unwrap();
        Opening::begin(folder.path()).unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "whole");
    }
}
