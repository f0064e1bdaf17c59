//! The audit log's files: `FILE` is written, and `FILE.1` to `FILE.N` are ever older.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::monitor_settings::AuditSettings;

pub struct AuditFile(AuditSettings);

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)
}

/// A crash may have torn the last line, which must not spoil the next.
fn end_last_line(path: &Path) -> io::Result<()> {
    let (mut file, mut last) = (open(path)?, [b'\n']);
    if let Some(offset) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    if last[0] == b'\n' { Ok(()) } else { file.write_all(b"\n") }
}

impl AuditFile {
    pub fn open(settings: AuditSettings) -> Result<Self> {
        let path = &settings.file;
        // Rotation renames it, which must not happen to a device or a link.
        let is_plain = fs::symlink_metadata(path).ok().is_none_or(|found| found.is_file());
        ensure!(is_plain, "audit.file, {}, is not a plain file", path.display());
        end_last_line(path).with_context(|| format!("cannot write audit.file, {}", path.display()))?;
        Ok(Self(settings))
    }

    fn generation(&self, age: u32) -> PathBuf {
        let mut name = self.0.file.clone().into_os_string();
        if age > 0 {
            name.push(format!(".{age}"));
        }
        name.into()
    }

    fn rotate(&self) -> io::Result<()> {
        for age in (0..self.0.keep_files).rev() {
            match fs::rename(self.generation(age), self.generation(age + 1)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Writes all of `lines` or none. The file is opened each time, so another program may move it away.
    pub fn append(&self, lines: &[u8]) -> io::Result<()> {
        let mut file = open(&self.0.file)?;
        let mut size = file.metadata()?.len();
        if size + lines.len() as u64 > self.0.max_bytes {
            self.rotate()?;
            (file, size) = (open(&self.0.file)?, 0);
        }
        let written = file.write_all(lines);
        if written.is_err() {
            file.set_len(size)?;
        }
        written
    }

    pub fn sync(&self) -> io::Result<()> {
        open(&self.0.file)?.sync_data()
    }
}
