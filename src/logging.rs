//! Structured logs on standard error.

use std::io::IsTerminal;

use anyhow::Context;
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

pub fn start(format: Format) -> anyhow::Result<()> {
    let wanted = std::env::var("NUNATAK_LOG").unwrap_or_else(|_| "info".into());
    let wanted = EnvFilter::try_new(wanted).context("NUNATAK_LOG is not a valid filter")?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match format {
        Format::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    Ok(tracing_subscriber::registry().with(lines.with_filter(filter_fn(is_safe))).with(wanted).try_init()?)
}
