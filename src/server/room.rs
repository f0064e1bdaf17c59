//! Watching the disk's free space, and starting afresh after a full disk has stopped an engine.

use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::time::Duration;

use nunatak_meta::Room;

const PAUSE: Duration = Duration::from_secs(1);

/// Returns when the server should start again.
pub async fn watch(room: Arc<Room>) {
    while !room.calls_for_restart() {
        tokio::time::sleep(PAUSE).await;
        let room = room.clone();
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || room.tend()).await {
            tracing::debug!(%error, "the ballast file was not written");
        }
    }
}

/// Replaces this process with a new one of the same id, whose engines replay their logs as after a crash.
pub fn restart() -> anyhow::Error {
    tracing::warn!("a full disk stopped the metadata store, and there is room again; restarting");
    let mut arguments = std::env::args_os();
    let error = std::process::Command::new(arguments.next().unwrap_or_default()).args(arguments).exec();
    anyhow::Error::from(error).context("cannot restart after a full disk")
}
