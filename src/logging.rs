//! Structured logs on standard error.

use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use nunatak_auth::trail;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Libraries log whole requests and rows at their lower levels, and s3s at every level. Those hold secrets, so
/// no filter can turn them on.
fn is_safe(event: &Metadata<'_>) -> bool {
    event.target().starts_with("nunatak")
        || *event.level() <= Level::WARN && !event.target().starts_with("s3s")
}

/// Ends each line that is logged on a request's task with that request's id. A span would cost every request
/// an allocation, and this costs only those that log.
struct WithRequestId(Format);

impl Write for WithRequestId {
    /// Is given one whole line.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let (end, before, after) = match self.0 {
            Format::Text => ("\n", " request_id=\"", "\"\n"),
            Format::Json => ("}\n", ",\"request_id\":\"", "\"}\n"),
        };
        match trail::with(|trail| trail.request_id).zip(line.strip_suffix(end.as_bytes())) {
            Some((id, start)) => {
                io::stderr().write_all(&[start, format!("{before}{id:016X}{after}").as_bytes()].concat())?
            }
            None => io::stderr().write_all(line)?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

pub fn start(format: Format) -> anyhow::Result<()> {
    let wanted = std::env::var("NUNATAK_LOG").unwrap_or_else(|_| "info".into());
    let wanted = EnvFilter::try_new(wanted).context("NUNATAK_LOG is not a valid filter")?;
    let lines = tracing_subscriber::fmt::layer().with_writer(move || WithRequestId(format));
    let lines = match format {
        Format::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    Ok(tracing_subscriber::registry().with(lines.with_filter(filter_fn(is_safe))).with(wanted).try_init()?)
}
