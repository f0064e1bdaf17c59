//! The data folder: its lock, its format, and the secrets that are made at the first start.

mod backups;

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nunatak_auth::KeyPair;
use nunatak_meta::{Env, SealingKey};
use nunatak_safekeeping::{FORMAT, require_format};

use crate::settings::read_text;

const FORMAT_FILE: &str = "format";
const MASTER_KEY: &str = "master.key";
const FINGERPRINT: &str = "master.fingerprint";
const MUTED: &str = "muted";
pub const ROOT_KEYS: &str = "root-keys.env";

pub struct DataFolder {
    root: PathBuf,
    /// Held for as long as the server runs.
    _lock: File,
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()
}

/// Gives the text of `path`, which is first written, whole and for its owner only, if it is missing.
pub fn read_or_create(path: &Path, text: impl FnOnce() -> String) -> Result<String> {
    if !path.exists() {
        let draft = path.with_extension("new");
        let write = || {
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(text().as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, path)?;
            sync_parent(path)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
    }
    read_text(path)
}

pub fn parse_root_keys(text: &str) -> Option<KeyPair> {
    let value = |name: &str| Some(text.lines().find_map(|line| line.split_once(name))?.1.trim().to_owned());
    Some(KeyPair { access_key: value("NUNATAK_ACCESS_KEY=")?, secret_key: value("NUNATAK_SECRET_KEY=")? })
}

impl DataFolder {
    pub fn exists(root: &Path) -> bool {
        root.join(FORMAT_FILE).exists()
    }

    fn lock(root: &Path) -> Result<Self> {
        let cannot_open = || format!("cannot open the data folder {}", root.display());
        DirBuilder::new().recursive(true).mode(0o700).create(root).with_context(cannot_open)?;
        let lock = File::create(root.join("lock")).with_context(cannot_open)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) if backups::is_backup(root) => {
                bail!("a backup, a restore or a starting server is using {}", root.display())
            }
            Err(TryLockError::WouldBlock) => {
                bail!("another server is using the data folder {}", root.display())
            }
            locked => locked.with_context(cannot_open)?,
        }
        Ok(Self { root: root.into(), _lock: lock })
    }

    pub fn open(root: &Path) -> Result<Self> {
        let cannot_open = || format!("cannot open the data folder {}", root.display());
        let folder = Self::lock(root)?;
        ensure!(!backups::is_backup(root), "{} holds a backup, which only `serve` opens", root.display());
        let format = read_or_create(&root.join(FORMAT_FILE), || format!("{FORMAT}\n"))?;
        require_format(&root.display().to_string(), format.trim())?;
        for part in [folder.bodies(), folder.object_index(), folder.catalog()] {
            fs::create_dir_all(&part).with_context(cannot_open)?;
        }
        File::open(root)?.sync_all().and_then(|()| sync_parent(root)).with_context(cannot_open)?;
        Ok(folder)
    }

    pub fn bodies(&self) -> PathBuf {
        self.root.join("bodies")
    }

    pub fn object_index(&self) -> PathBuf {
        self.root.join("meta")
    }

    pub fn catalog(&self) -> PathBuf {
        self.root.join("catalog")
    }

    pub fn root_keys(&self, env: &Env) -> Result<KeyPair> {
        let path = self.root.join(ROOT_KEYS);
        let text = read_or_create(&path, || {
            let KeyPair { access_key, secret_key } = KeyPair::generate(env);
            format!("export NUNATAK_ACCESS_KEY={access_key}\nexport NUNATAK_SECRET_KEY={secret_key}\n")
        })?;
        parse_root_keys(&text).with_context(|| format!("{} holds no key pair", path.display()))
    }

    /// The key that seals all others. The folder remembers its fingerprint, so that a lost or swapped key stops
    /// the start and is never silently replaced.
    pub fn master_key(&self, file: Option<&Path>, env: &Env) -> Result<SealingKey> {
        let path = file.map_or_else(|| self.root.join(MASTER_KEY), Into::into);
        let known = self.root.join(FINGERPRINT);
        ensure!(
            path.exists() || !known.exists(),
            "the master key {} is missing, and this folder's data needs it",
            path.display()
        );
        let text = read_or_create(&path, || hex::encode(SealingKey::generate(env).0) + "\n")?;
        let mut key = SealingKey([0; 32]);
        ensure!(
            hex::decode_to_slice(text.trim(), &mut key.0).is_ok(),
            "{} does not hold 64 hexadecimal digits",
            path.display()
        );
        let fingerprint = hex::encode(&key.derive(b"fingerprint").0[..8]);
        let is_known = read_or_create(&known, || fingerprint.clone())?.trim() == fingerprint;
        ensure!(
            is_known,
            "{} is not the master key that this folder's data was written with",
            path.display()
        );
        Ok(key)
    }
}
