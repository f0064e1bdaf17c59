//! Backups. The server cuts its stores and hands out rows and verified bytes; the command decides what the
//! destination lacks, and writes it. So the server never writes where a client says.

mod archive;
mod copy;
mod files;
mod restore;
mod rows;
mod server;
mod steps;

pub use archive::{Archive, PACKED_FOLDER};
pub use copy::{BackupOptions, Summary, back_up};
pub use restore::{Unpacked, restore, unpack};
pub use server::Backups;
pub use steps::{Keys, Source, Step};
