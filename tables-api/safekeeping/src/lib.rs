//! Checking stored data, backing it up, and rebuilding a catalog.

mod backup;
mod check;
mod error;
mod rebuild;

pub use backup::{
    Archive, BackupOptions, Backups, Keys, PACKED_FOLDER, Source, Step, Summary, Unpacked, back_up, restore,
    unpack,
};
pub use check::{Checker, Finding, Report, Scrub};
pub use error::{Error, Result};
pub use rebuild::{RebuildOptions, Rebuilt, Roster, outrun_lost_versions, rebuild};

/// The format of data folders, and of backups, which hold the same rows and files.
pub const FORMAT: u32 = 1;

/// Refuses a folder or a backup that another release must read.
pub fn require_format(what: &str, found: &str) -> Result<()> {
    let advice = match found.parse::<u32>() {
        Ok(FORMAT) => return Ok(()),
        Ok(number) if number > FORMAT => ": it was written by a newer release",
        _ => "",
    };
    let release = env!("CARGO_PKG_VERSION");
    Err(Error::Refused(format!(
        "{what} is in format {found}, and this release ({release}) reads format {FORMAT}{advice}"
    )))
}
