//! `nunatak connect`.

use anyhow::{Context, Result};
use http::Method;

use super::output::items;
use super::{Api, Output};

#[derive(clap::Args)]
pub struct Command {
    #[arg(value_parser = ["aws-cli", "pyiceberg", "duckdb", "spark", "trino"])]
    client: String,
    /// The table bucket to use [default: the first one]
    #[arg(long, value_name = "BUCKET")]
    warehouse: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<()> {
        let query: Vec<_> = self.warehouse.into_iter().map(|name| ("warehouse", name)).collect();
        let reply = api.send(api.signed(Method::GET, &["connect"], &query, Some(&[][..]))?).await?;
        let snippet = items(&reply["clients"]).find(|snippet| snippet["client"] == self.client.as_str());
        let snippet = snippet.with_context(|| format!("the server has no settings for {}", self.client))?;
        self.output.print(snippet, |snippet| snippet["text"].as_str().unwrap_or_default().trim_end().into())
    }
}
