//! `nunatak plugin`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Subcommand;
use http::Method;
use nunatak_plugins::{Expression, Operand, check_name};
use serde_json::{Value, json};

use super::output::{columns, fields, items, text};
use super::{Api, Output};

/// Far above what the server takes. It only keeps a wrong file from being read whole.
const LARGEST_FILE: u64 = 16 << 20;

/// In these, `NAME` stands for the plugin's.
const TEMPLATE: [(&str, &str); 3] = [
    (".gitignore", "/target\n"),
    ("Cargo.toml", include_str!("../../plugins/sdk/template/Cargo.toml.in")),
    ("src/lib.rs", include_str!("../../plugins/sdk/template/lib.rs.in")),
];

/// A project carries the SDK, so that it builds without a network.
const SDK: [(&str, &str); 5] = [
    ("sdk/Cargo.toml", include_str!("../../plugins/sdk/Cargo.toml")),
    ("sdk/src/abi.rs", include_str!("../../plugins/sdk/src/abi.rs")),
    ("sdk/src/lib.rs", include_str!("../../plugins/sdk/src/lib.rs")),
    ("sdk/src/output.rs", include_str!("../../plugins/sdk/src/output.rs")),
    ("sdk/src/types.rs", include_str!("../../plugins/sdk/src/types.rs")),
];

const RUST_KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return \
    self static struct super trait true try type typeof unsafe unsized use virtual where while yield";

#[derive(Subcommand)]
pub enum Command {
    /// Upload a module. The server checks it and runs its test vectors
    #[command(after_help = "Example:\n  nunatak plugin add tenant.wasm")]
    Add { file: PathBuf },
    /// List the modules, bundled ones included
    #[command(after_help = "Example:\n  nunatak plugin list")]
    List,
    /// Show a module's signature, its test vectors and the tables that pin it
    #[command(after_help = "Example:\n  nunatak plugin show geohash")]
    Show {
        /// A name, for its newest module, or a SHA-256
        plugin: String,
    },
    /// Run a transform on constants
    #[command(after_help = "Example:\n  nunatak plugin eval \"geohash(57.64911, 10.40744, 5)\"")]
    Eval { expression: String },
    /// Remove a module that no table pins
    #[command(after_help = "Example:\n  nunatak plugin remove tenant")]
    Remove {
        /// A name, for its newest module, or a SHA-256
        plugin: String,
    },
    /// Start a Rust project for a transform, in the new folder NAME. It needs no server
    #[command(after_help = "Example:\n  nunatak plugin new tenant")]
    New { name: String },
}

impl Command {
    pub async fn run(self, api: &Api, output: Output) -> Result<()> {
        match self {
            Self::Add { file } => {
                let module = read_module(&file).with_context(|| format!("cannot read {}", file.display()))?;
                let added = api.call_with_bytes(Method::POST, &["plugins"], module).await?;
                output.print(&added, |added| fields(added, &["signature", "sha256"]))
            }
            Self::List => output.print(&api.call(Method::GET, &["plugins"], None).await?, list),
            Self::Show { plugin } => {
                output.print(&api.call(Method::GET, &["plugins", &plugin], None).await?, show)
            }
            Self::Eval { expression } => {
                let Expression { function, operands } = expression.parse()?;
                let arguments = operands.into_iter().map(constant).collect::<Result<Vec<_>>>()?;
                let body = Some(json!({ "arguments": arguments }));
                let reply = api.call(Method::POST, &["plugins", &function, "eval"], body).await?;
                let outcome = json!({ "sha256": reply["sha256"], "value": reply["values"][0] });
                output.print(&outcome, |outcome| match &outcome["value"] {
                    Value::Null => "null".into(),
                    value => text(value),
                })
            }
            Self::Remove { plugin } => {
                let reply = api.call(Method::DELETE, &["plugins", &plugin], None).await?;
                output.print(&reply, |reply| format!("removed the module {}", text(&reply["sha256"])))
            }
            Self::New { name } => {
                write_project(&name)?;
                let module = format!("target/wasm32-unknown-unknown/release/{name}.wasm");
                output.print(&json!({ "folder": name, "module": module }), |_| {
                    format!(
                        "The transform is in {name}/src/lib.rs. To build and upload it:\n\n  cd {name}\n  \
                         rustup target add wasm32-unknown-unknown\n  \
                         cargo build --release --target wasm32-unknown-unknown\n  nunatak plugin add {module}"
                    )
                })
            }
        }
    }
}

fn read_module(file: &Path) -> Result<Vec<u8>> {
    let metadata = fs::metadata(file)?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= LARGEST_FILE, "it is too large for a module");
    Ok(fs::read(file)?)
}

fn constant(operand: Operand) -> Result<Value> {
    match operand {
        Operand::Constant(value) => Ok(value),
        column => bail!("{column} names a column, and eval takes constants: put text in single quotes"),
    }
}

fn list(modules: &Value) -> String {
    columns(items(modules).map(|module| {
        let origin = if module["bundled"] == true { "bundled" } else { "stored" };
        let state = if module["newest"] == true { "" } else { ", replaced" };
        [text(&module["signature"]), format!("{origin}{state}"), text(&module["sha256"])]
    }))
}

fn show(plugin: &Value) -> String {
    let vectors = items(&plugin["vectors"]).map(|vector| {
        let operands = items(&vector["arguments"]).cloned().map(Operand::Constant).collect();
        let call = Expression { function: text(&plugin["name"]), operands };
        [call.to_string(), Operand::Constant(vector["result"].clone()).to_string()]
            .map(|cell| text(&cell.into()))
    });
    [fields(plugin, &["signature", "description", "sha256", "size", "pinned_by"]), columns(vectors)]
        .join("\n\n")
}

fn write_project(name: &str) -> Result<()> {
    check_name(name)?;
    let is_taken = name.starts_with("nunatak") || RUST_KEYWORDS.split(' ').any(|keyword| keyword == name);
    ensure!(!is_taken, "the name {name} is reserved by Rust or the SDK");
    fs::create_dir(name).with_context(|| format!("cannot create the folder {name}"))?;
    let write = |path: &str, content: &str| -> std::io::Result<()> {
        let path = Path::new(name).join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, content)
    };
    let written = TEMPLATE
        .iter()
        .try_for_each(|(path, content)| write(path, &content.replace("NAME", name)))
        .and_then(|()| SDK.iter().try_for_each(|(path, content)| write(path, content)));
    if written.is_err() {
        // The folder is ours, and half a project would only stand in the way of the next try.
        let _ = fs::remove_dir_all(name);
    }
    written.with_context(|| format!("cannot write the project in {name}"))
}
