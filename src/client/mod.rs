//! The commands that talk to a running server.

mod admin;
mod api;
mod backup;
mod check;
mod connect;
mod demo;
mod import;
mod ingest;
pub mod output;
mod plugin;
mod progress;
mod pull;
mod rebuild;
mod replication;
mod table;
mod tiers;

use anyhow::Result;
use clap::Subcommand;

use api::Api;
use output::Output;

#[derive(Subcommand)]
pub enum Command {
    /// Inspect and maintain tables
    #[command(after_help = "Example:\n  nunatak table show lake.sales.orders")]
    Table {
        #[command(subcommand)]
        command: table::Command,
        #[command(flatten)]
        output: Output,
    },
    /// Load rows from CSV, JSON Lines, Parquet or Arrow into a table
    #[command(after_help = "Examples:\n  nunatak ingest orders.csv lake.sales.orders\n  \
        nunatak ingest changes.jsonl.gz lake.sales.orders --key id --cursor updated_at")]
    Ingest {
        #[command(flatten)]
        command: Box<ingest::Command>,
        #[command(flatten)]
        output: Output,
    },
    /// Register existing Parquet, ORC and Avro files in a table, without copying them
    #[command(after_help = "Example:\n  nunatak import s3://raw/orders/ lake.sales.orders --watch")]
    Import(import::Command),
    /// Manage the WebAssembly transforms that tables can be partitioned by
    #[command(after_help = "Example:\n  nunatak plugin list")]
    Plugin {
        #[command(subcommand)]
        command: plugin::Command,
        #[command(flatten)]
        output: Output,
    },
    /// Manage users and their keys
    #[command(after_help = "Example:\n  nunatak user add ana --policy read-only.json")]
    User {
        #[command(subcommand)]
        command: admin::UserCommand,
        #[command(flatten)]
        output: Output,
    },
    /// Manage the named keys for SSE-KMS
    #[command(after_help = "Example:\n  nunatak kms add finance")]
    Kms {
        #[command(subcommand)]
        command: admin::KmsCommand,
        #[command(flatten)]
        output: Output,
    },
    /// Show what each storage tier and bucket holds, and what it costs
    #[command(after_help = "Example:\n  nunatak tiers --json")]
    Tiers {
        #[command(flatten)]
        output: Output,
    },
    /// Show existing buckets and folders as read-only buckets
    #[command(after_help = "Example:\n  nunatak mount add photos file:///srv/photos")]
    Mount {
        #[command(subcommand)]
        command: tiers::MountCommand,
        #[command(flatten)]
        output: Output,
    },
    /// Copy tables, with their history, from another catalog
    #[command(after_help = pull::HELP)]
    Pull(Box<pull::Arguments>),
    /// Watch and repair the replication to other sites
    #[command(after_help = "Example:\n  nunatak replication status")]
    Replication {
        #[command(subcommand)]
        command: replication::Command,
        #[command(flatten)]
        output: Output,
    },
    /// Print the settings that connect a client to the server
    #[command(after_help = "Example:\n  nunatak connect duckdb --warehouse lake")]
    Connect(connect::Command),
    /// Verify every stored byte and every table, and name what is damaged
    #[command(after_help = "Example:\n  nunatak check")]
    Check(check::Check),
    /// Make or update a consistent copy of everything, while the server runs
    #[command(after_help = backup::BACKUP_HELP)]
    Backup(backup::Backup),
    /// Make a data folder from a backup
    #[command(after_help = backup::RESTORE_HELP)]
    Restore(backup::Restore),
    /// Rebuild a lost catalog from the tables' metadata files, while the server is stopped
    #[command(after_help = "Example:\n  nunatak rebuild-catalog --data /var/lib/nunatak --dry-run")]
    RebuildCatalog(Box<rebuild::Rebuild>),
    /// Fill the server with a sample lake that shows compaction, a plugin and the tiers at work
    #[command(after_help = demo::HELP)]
    Demo(demo::Arguments),
    /// Succeed if the server at NUNATAK_URL is up
    #[command(after_help = "Example:\n  NUNATAK_URL=http://127.0.0.1:9000 nunatak health")]
    Health {
        #[command(flatten)]
        output: Output,
    },
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let api = Api::from_environment()?;
        match self {
            Self::Table { command, output } => command.run(&api, output).await,
            Self::Ingest { command, output } => command.run(&api, output).await,
            Self::Import(command) => command.run(&api).await,
            Self::Plugin { command, output } => command.run(&api, output).await,
            Self::User { command, output } => command.run(&api, output).await,
            Self::Kms { command, output } => command.run(&api, output).await,
            Self::Tiers { output } => tiers::report(&api, output).await,
            Self::Mount { command, output } => command.run(&api, output).await,
            Self::Pull(arguments) => arguments.run(&api).await,
            Self::Replication { command, output } => command.run(&api, output).await,
            Self::Connect(command) => command.run(&api).await,
            Self::Check(check) => check.run(&api).await,
            Self::Backup(backup) => Box::pin(backup.run(&api)).await,
            Self::Restore(restore) => Box::pin(restore.run()).await,
            Self::RebuildCatalog(rebuild) => Box::pin(rebuild.run()).await,
            Self::Demo(arguments) => Box::pin(arguments.run(&api)).await,
            Self::Health { output } => {
                output.print(&api.health().await?, |health| output::text(&health["status"]))
            }
        }
    }
}
