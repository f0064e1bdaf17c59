//! Folders that hold a backup, and their turning into data folders.
//!
//! A folder is a backup while it has the packed folder and no format file. That file is written last.

use std::cell::RefCell;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use nunatak_meta::Env;
use nunatak_safekeeping::{Archive, FORMAT, Keys, PACKED_FOLDER, Summary, Unpacked};

use super::{DataFolder, FINGERPRINT, FORMAT_FILE, MASTER_KEY, MUTED, ROOT_KEYS, read_or_create};

/// In the packed folder of a restore's target, so that a restore goes on only where one began.
const RESTORING: &str = "restoring";
const MUTED_TEXT: &str = "This folder was restored from a backup. While this file is here, the server sends no \
    notifications and replicates nothing.\nDelete it and restart once this server has taken the original's place.\n";

pub(super) fn is_backup(root: &Path) -> bool {
    root.join(PACKED_FOLDER).is_dir() && !root.join(FORMAT_FILE).exists()
}

fn is_vacant(root: &Path) -> io::Result<bool> {
    match fs::read_dir(root) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
        entries => Ok(entries?.all(|entry| entry.is_ok_and(|entry| entry.file_name() == "lock"))),
    }
}

/// object_store writes each file as `NAME#1` first, and neither lists nor removes what a kill leaves.
fn remove_drafts(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_drafts(&entry.path())?;
        } else if entry.file_name().to_string_lossy().contains('#') {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

impl DataFolder {
    /// Makes the two folders that a backup's files go in, which are its owner's alone.
    fn receive(&self) -> Result<Archive> {
        for part in [self.root.join(PACKED_FOLDER), self.bodies()] {
            DirBuilder::new().recursive(true).mode(0o700).create(&part)?;
            remove_drafts(&part)?;
        }
        File::open(&self.root)?.sync_all()?;
        super::sync_parent(&self.root)?;
        Ok(Archive::in_folder(&self.root.canonicalize()?)?)
    }

    /// An interrupted attempt may have left part of them.
    fn clear_stores(&self) -> io::Result<()> {
        for store in [self.object_index(), self.catalog()] {
            if store.exists() {
                fs::remove_dir_all(&store)?;
            }
            fs::create_dir(&store)?;
        }
        Ok(())
    }

    fn become_data_folder(&self, Keys { fingerprint, master, root }: Keys) -> Result<()> {
        let (muted, format) = (Some(MUTED_TEXT.to_owned()), Some(format!("{FORMAT}\n")));
        let files = [
            (FINGERPRINT, fingerprint),
            (MASTER_KEY, master),
            (ROOT_KEYS, root),
            (MUTED, muted),
            (FORMAT_FILE, format),
        ];
        for (name, text) in files {
            if let Some(text) = text {
                read_or_create(&self.root.join(name), || text)?;
            }
        }
        Ok(fs::remove_dir_all(self.root.join(PACKED_FOLDER))?)
    }

    /// Locks a folder that is empty or holds a backup, and gives the backup.
    pub fn open_to_back_up(root: &Path) -> Result<(Self, Archive)> {
        let refuse_if_served = || {
            ensure!(
                !root.join(FORMAT_FILE).exists(),
                "{} is a data folder, or a backup that has been served since; choose an empty folder",
                root.display()
            );
            Ok(())
        };
        refuse_if_served()?;
        ensure!(is_backup(root) || is_vacant(root)?, "{} is not empty, and holds no backup", root.display());
        let folder = Self::lock(root)?;
        refuse_if_served()?;
        let archive = folder.receive().with_context(|| format!("cannot write to {}", root.display()))?;
        Ok((folder, archive))
    }

    /// Gives the backup in a folder, with a lock that keeps it as it is.
    pub fn open_to_restore_from(root: &Path) -> Result<(Option<File>, Archive)> {
        let lock = File::open(root.join("lock")).ok();
        if lock.as_ref().is_some_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock))) {
            bail!("a server or a backup is using {}", root.display());
        }
        ensure!(is_backup(root), "{} holds no backup, or one that has been served since", root.display());
        Ok((lock, Archive::in_folder(root)?))
    }

    /// If `root` holds a backup, makes it a data folder.
    pub async fn unpack_if_backup(root: &Path) -> Result<()> {
        if !is_backup(root) {
            return Ok(());
        }
        let folder = Self::lock(root)?;
        if !is_backup(root) {
            return Ok(());
        }
        tracing::info!(data = %root.display(), "the folder holds a backup, and becomes a data folder");
        folder.clear_stores().with_context(|| format!("cannot write to {}", root.display()))?;
        let (backup, index, pointers) = (Archive::in_folder(root)?, folder.object_index(), folder.catalog());
        let to = Unpacked { index: &index, pointers: &pointers, now: Env::system().now() };
        folder.become_data_folder(Box::pin(nunatak_safekeeping::unpack(&backup, to)).await?)
    }

    /// Makes `root`, which is empty or was left by an interrupted restore, a data folder.
    pub async fn restore(
        root: &Path,
        backup: &Archive,
        skips_damage: bool,
        summary: &RefCell<Summary>,
    ) -> Result<()> {
        let mark = root.join(PACKED_FOLDER).join(RESTORING);
        let is_free = || is_vacant(root).map(|is_vacant| is_vacant || (is_backup(root) && mark.exists()));
        ensure!(is_free()?, "{} is not empty", root.display());
        let folder = Self::lock(root)?;
        ensure!(is_free()?, "{} is not empty", root.display());
        let target = folder.receive().with_context(|| format!("cannot write to {}", root.display()))?;
        read_or_create(&mark, String::new)?;
        folder.clear_stores()?;
        let (index, pointers) = (folder.object_index(), folder.catalog());
        let to = Unpacked { index: &index, pointers: &pointers, now: Env::system().now() };
        let keys = Box::pin(nunatak_safekeeping::restore(backup, &target, to, skips_damage, summary)).await?;
        folder.become_data_folder(keys)
    }

    /// The keys that the server uses and keeps in this folder. Those that the settings give stay out of backups.
    pub fn keys_to_back_up(&self, has_master_key: bool, has_root_keys: bool) -> Result<Keys> {
        let text =
            |name: &str, is_here: bool| is_here.then(|| super::read_text(&self.root.join(name))).transpose();
        Ok(Keys {
            fingerprint: text(FINGERPRINT, true)?,
            master: text(MASTER_KEY, has_master_key)?,
            root: text(ROOT_KEYS, has_root_keys)?,
        })
    }

    /// Whether it is a restored copy that must not speak for its original. The log says so.
    pub fn is_muted(&self) -> bool {
        let file = self.root.join(MUTED);
        let is_muted = file.exists();
        if is_muted {
            tracing::warn!(
                file = %file.display(),
                "a restored copy sends no notifications and replicates nothing, until it starts without this file"
            );
        }
        is_muted
    }
}
