//! `nunatak check`.

use std::time::Duration;

use anyhow::{Result, ensure};
use http::Method;
use serde_json::Value;

use super::output::{items, text};
use super::progress::ProgressLine;
use super::tiers::size;
use super::{Api, Output};

const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Check {
    /// Start no check, and show the last one that ended, which may be the background scrub's
    #[arg(long)]
    last: bool,
    #[command(flatten)]
    output: Output,
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn counted(value: &Value, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if count(value) == 1 { "" } else { "s" })
}

fn coverage(report: &Value) -> String {
    format!(
        "{}, {}, {}",
        counted(&report["objects"], "object"),
        size(&report["bytes"]),
        counted(&report["tables"], "table")
    )
}

fn line(finding: &Value) -> String {
    let mut line = if finding["is_damage"] == true { "damaged" } else { "unreadable" }.to_owned();
    if !finding["key"].is_null() {
        line += &format!(" s3://{}/{}", text(&finding["bucket"]), text(&finding["key"]));
    }
    for (field, label) in
        [("version_id", "version"), ("upload_id", "upload"), ("table", "table"), ("file", "file")]
    {
        if !finding[field].is_null() && finding[field] != "null" {
            line += &format!(" {label} {}", text(&finding[field]));
        }
    }
    format!("{line}: {}", text(&finding["cause"]))
}

fn describe(report: &Value) -> String {
    let mut lines: Vec<String> = items(&report["findings"]).map(line).collect();
    let faults = count(&report["damaged"]) + count(&report["unreadable"]);
    let unnamed = faults.saturating_sub(lines.len() as u64);
    if unnamed > 0 {
        lines.push(format!("and {unnamed} more"));
    }
    if count(&report["skipped_bodies"]) > 0 {
        lines.push(format!("left out {} bodies on colder tiers", count(&report["skipped_bodies"])));
    }
    if report["has_counted_references"] != true {
        lines.push("reference counts were not compared".into());
    }
    lines.push(format!("checked {}{}", coverage(report), if faults == 0 { ": all sound" } else { "" }));
    lines.join("\n")
}

/// A check that someone else starts meanwhile takes this one's place, and covers all that it would have.
async fn check_now(api: &Api) -> Result<Value> {
    let number = count(&api.call(Method::POST, &["check"], None).await?["number"]);
    let (progress, mut pause) = (ProgressLine, Duration::from_millis(10));
    loop {
        tokio::time::sleep(pause).await;
        let mut state = api.call(Method::GET, &["check"], None).await?;
        if count(&state["last"]["number"]) >= number {
            return Ok(state["last"].take());
        }
        progress.show(&coverage(&state["running"]));
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

impl Check {
    pub async fn run(self, api: &Api) -> Result<()> {
        let report = if self.last {
            api.call(Method::GET, &["check"], None).await?["last"].take()
        } else {
            check_now(api).await?
        };
        ensure!(!report.is_null(), "no check has ended yet");
        self.output.print(&report, describe)?;
        let (damaged, unreadable) = (count(&report["damaged"]), count(&report["unreadable"]));
        ensure!(damaged + unreadable == 0, "{damaged} damaged, {unreadable} unreadable");
        Ok(())
    }
}
