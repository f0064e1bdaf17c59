//! `nunatak completions`.

use std::io::{ErrorKind, Write};

use anyhow::Result;
use clap_complete::aot::{Shell, generate};

pub const HELP: &str = "Examples:\n  \
    nunatak completions bash > ~/.local/share/bash-completion/completions/nunatak\n  \
    nunatak completions fish > ~/.config/fish/completions/nunatak.fish";

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell to complete for
    #[arg(value_enum)]
    shell: Shell,
}

impl Arguments {
    pub fn print(self, mut command: clap::Command) -> Result<()> {
        // The generator panics if it cannot write.
        let mut script = Vec::<u8>::new();
        generate(self.shell, &mut command, "nunatak", &mut script);
        match std::io::stdout().write_all(&script) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}
