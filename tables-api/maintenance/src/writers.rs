//! Giving way to writers, who would otherwise have to run a long MERGE again, or could not publish a branch.

use std::time::Duration;

use nunatak_catalog::{Location, Result, Upload};
use nunatak_meta::Millis;

use crate::run::{Run, Trigger};
use crate::{HOUR, MINUTE, PATIENCE, TICK};

/// How long a scan or an upload suggests that a commit is still to come.
const WRITE_LASTS: Millis = 30 * MINUTE;
const STAGING_LASTS: Millis = HOUR;
/// Some loaders move main to their branch, and then delete the files that they do not know by name.
const PUBLISHING_LASTS: Millis = 5 * MINUTE;
/// After so long, maintenance goes ahead whatever the signs.
const MAX_WAIT_FOR_WRITES: Millis = HOUR;
const MAX_WAIT_FOR_BRANCHES: Millis = 6 * HOUR;
/// Most uploads are committed at once, which is cheaper to wait for than to come back.
const SHORT_WAIT: Duration = Duration::from_secs(5);

/// Whether an unasked job must leave the table's files as they are for now. If so, it is set to run again.
pub async fn must_wait(run: &mut Run<'_>) -> Result<bool> {
    if run.trigger != Trigger::Schedule {
        return Ok(false);
    }
    let table = run.catalog.current(run.table).await?;
    let (scaled, since) = (|age| run.settings.scaled(age), run.jobs.waiting_since.unwrap_or(run.now()));
    let branches = table.branch_writes.iter().map(|(name, write)| {
        let until = write.time + scaled(if write.is_published { PUBLISHING_LASTS } else { STAGING_LASTS });
        (format!("the writer of the branch {name}"), until.min(since + scaled(MAX_WAIT_FOR_BRANCHES)))
    });
    let writes = [
        ("a MERGE, UPDATE or DELETE", run.catalog.activity().signs(&table.location).row_scan),
        (
            "a writer that has read data and not yet committed its files",
            pending_upload(run, &table.location).await?,
        ),
    ];
    let writes = writes.into_iter().filter_map(|(whom, time)| {
        Some((whom.to_owned(), (time? + scaled(WRITE_LASTS)).min(since + scaled(MAX_WAIT_FOR_WRITES))))
    });
    let longest =
        branches.chain(writes).max_by_key(|(_, until)| *until).filter(|(_, until)| *until > run.now());
    let Some((whom, until)) = longest else { return Ok(false) };
    (run.summary, run.is_waiting, run.jobs.waiting_since) =
        (format!("waiting for {whom}"), true, Some(since));
    // A writer may also give up, which no commit tells.
    run.again_at(until.min(run.now() + PATIENCE * run.settings.quiet.as_millis() as Millis));
    Ok(true)
}

/// The time of the latest upload that is uncommitted now, and stays so for a short while.
async fn pending_upload(run: &Run<'_>, location: &str) -> Result<Option<Millis>> {
    let (home, started) = (Location::parse(location)?, run.now());
    let (lasts, short_wait) =
        (run.settings.scaled(WRITE_LASTS), SHORT_WAIT.min(run.settings.quiet).as_millis() as Millis);
    let is_recent = |upload: &Upload| upload.time - upload.last_read < lasts && started - upload.time < lasts;
    loop {
        let mut latest = None;
        for (key, upload) in run.catalog.activity().signs(location).uploads {
            let path = Location { key, ..home.clone() }.to_string();
            if upload.time <= started
                && is_recent(&upload)
                && (!upload.is_complete || !run.catalog.files().find_all(&path).await?.is_empty())
            {
                latest = latest.max(Some(upload.time));
            }
        }
        if latest.is_none_or(|time| run.now() >= time + short_wait) {
            return Ok(latest);
        }
        tokio::time::sleep(TICK).await;
    }
}
