//! The `nunatak` command: the server, and the client commands that talk to one.

mod client;
mod cluster_settings;
mod completions;
mod data_folder;
mod logging;
mod migrate;
mod monitor_settings;
mod object_settings;
mod remote_settings;
mod server;
mod settings;
mod tier_settings;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A data lake in one binary: S3, Iceberg tables and their maintenance, on one port.
#[derive(Parser)]
#[command(version, after_help = "Example:\n  nunatak serve\n  nunatak table list")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    #[command(after_help = "Example:\n  nunatak serve --data /var/lib/nunatak --listen 0.0.0.0:9000")]
    Serve(settings::Flags),
    /// Copy a stopped node's data into an empty cluster, and verify it
    #[command(after_help = "Example:\n  nunatak migrate --data /var/lib/nunatak --config cluster.toml")]
    Migrate(migrate::Arguments),
    #[command(flatten)]
    Client(client::Command),
    /// Print the script that completes this command in a shell
    #[command(after_help = completions::HELP)]
    Completions(completions::Arguments),
}

fn run(command: Command) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    match command {
        Command::Serve(flags) => {
            logging::start(flags.log_format)?;
            runtime.block_on(server::run(settings::Settings::resolve(flags)?))
        }
        Command::Migrate(arguments) => runtime.block_on(migrate::run(arguments)),
        Command::Client(command) => runtime.block_on(command.run()),
        Command::Completions(arguments) => arguments.print(Arguments::command()),
    }
}

fn main() -> ExitCode {
    match run(Arguments::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("nunatak: {error:#}");
            ExitCode::FAILURE
        }
    }
}
