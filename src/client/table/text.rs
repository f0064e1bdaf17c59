//! The replies of `nunatak table`, for people.

use serde_json::Value;

use super::JOBS;
use crate::client::output::{columns, fields, items, text};

pub fn jobs(jobs: &Value) -> String {
    columns(JOBS.map(|job| {
        [job.into(), text(&jobs[job]["status"]), text(&jobs[job]["last_run"]), text(&jobs[job]["message"])]
    }))
}

pub fn show(table: &Value) -> String {
    let facts = [
        "table",
        "location",
        "format_version",
        "current_snapshot_id",
        "snapshots",
        "records",
        "data_files",
        "small_files",
        "delete_files",
        "manifests",
        "bytes",
    ];
    let column = |column: &Value| {
        [
            text(&column["name"]),
            text(&column["type"]),
            if column["required"] == true { "required" } else { "" }.into(),
        ]
    };
    let verdict = format!(
        "The table {}.",
        match text(&table["health"]["verdict"]).as_str() {
            needs @ "needs maintenance" => needs.into(),
            state => format!("is {state}"),
        }
    );
    let reasons = items(&table["health"]["reasons"]).map(text).chain(running(&table["running"]));
    let health = reasons.fold(verdict, |all, reason| all + "\n  " + &reason);
    let mut parts = vec![fields(table, &facts), columns(items(&table["schema"]).map(column))];
    parts.extend(table["keying"].is_object().then(|| keying(&table["keying"])));
    parts.extend([jobs(&table["jobs"]), health]);
    parts.join("\n\n")
}

fn keying(keying: &Value) -> String {
    let (pin, companion) = (&keying["pin"], &keying["companion"]);
    let plugin = if pin.is_null() {
        "not pinned".into()
    } else {
        format!("{} {}", text(&pin["function"]), text(&pin["sha256"]))
    };
    let served = if companion.is_null() {
        "not served".into()
    } else {
        let lag = if companion["is_current"] == true { "" } else { ", behind the table" };
        format!("{} at snapshot {}{lag}", text(&companion["table"]), text(&companion["source_snapshot_id"]))
    };
    columns([
        ["partition by".into(), text(&keying["partition_by"])],
        ["plugin".into(), plugin],
        ["unkeyed files".into(), text(&keying["unkeyed_files"])],
        ["companion".into(), served],
    ])
}

pub fn partition_by(reply: &Value) -> String {
    let (table, pin) = (text(&reply["table"]), &reply["pin"]);
    if pin.is_null() {
        return format!("{table} has no key");
    }
    format!(
        "{table} is keyed by {}\n{} follows its compaction; `nunatak table maintain` runs that now",
        text(&pin["request"]),
        text(&reply["companion"])
    )
}

pub fn history(snapshots: &Value) -> String {
    let row = |snapshot: &Value| {
        let state = match (snapshot["current"] == true, snapshot["on_main"] == true) {
            (true, _) => "current",
            (_, true) => "",
            _ => "off main",
        };
        let [id, time, operation] = ["snapshot_id", "time", "operation"].map(|name| text(&snapshot[name]));
        let [records, files] =
            ["total-records", "total-data-files"].map(|name| text(&snapshot["summary"][name]));
        let refs = items(&snapshot["refs"]).filter(|name| *name != "main").map(text).collect::<Vec<_>>();
        [id, time, operation, records, files, state.into(), refs.join(" ")]
    };
    let heading = ["SNAPSHOT", "TIME", "OPERATION", "RECORDS", "FILES", "", ""].map(Into::into);
    columns([heading].into_iter().chain(items(snapshots).map(row)))
}

pub fn running(running: &Value) -> Option<String> {
    let (job, done, total) = (text(&running["job"]), running["done"].as_u64()?, running["total"].as_u64()?);
    Some(match done.saturating_mul(100).checked_div(total) {
        Some(percent) => format!("{job} is running: {percent}% of {total} rows read"),
        None => format!("{job} is running"),
    })
}

pub fn job_history(jobs: &Value) -> String {
    let row = |run: &Value| {
        let [time, job, status, seconds, trigger] =
            ["time", "job", "status", "seconds", "trigger"].map(|name| text(&run[name]));
        let reason = Some(text(&run["reason"]))
            .filter(|reason| !reason.is_empty())
            .map(|reason| format!("({reason})"));
        let what = [text(&run["summary"])].into_iter().chain(reason).collect::<Vec<_>>().join(" ");
        [
            time,
            job,
            status,
            seconds,
            trigger,
            items(&run["problems"]).fold(what, |all, problem| all + "; " + &text(problem)),
        ]
    };
    let heading = ["TIME", "JOB", "STATUS", "SECONDS", "TRIGGER", ""].map(Into::into);
    let history = columns([heading].into_iter().chain(items(&jobs["history"]).map(row)));
    running(&jobs["running"]).into_iter().chain([history]).collect::<Vec<_>>().join("\n\n")
}

pub fn tag(reply: &Value) -> String {
    let until = if reply["kept_until"].is_null() {
        "for ever".into()
    } else {
        format!("until {}", text(&reply["kept_until"]))
    };
    format!("the tag {} keeps snapshot {} {until}", text(&reply["tag"]), text(&reply["snapshot_id"]))
}

pub fn erasure(reply: &Value, is_dry_run: bool) -> String {
    let counts = fields(reply, &["rows", "files_rewritten", "snapshots_removed", "files_deleted"]);
    if is_dry_run { format!("Nothing was changed. An erasure would take:\n{counts}") } else { counts }
}

pub fn dropped(tables: &Value) -> String {
    let row =
        |table: &Value| ["table", "dropped", "restorable_until", "purge_at"].map(|name| text(&table[name]));
    columns(
        [["TABLE", "DROPPED", "RESTORABLE UNTIL", "PURGE AT"].map(Into::into)]
            .into_iter()
            .chain(items(tables).map(row)),
    )
}

pub fn purge(reply: &Value) -> String {
    let spared = ", but for files that gc.enabled=false, a lock or another table keeps";
    format!("purged {}{}", text(&reply["table"]), if reply["files_remain"] == true { spared } else { "" })
}
