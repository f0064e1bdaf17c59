//! `nunatak user` and `nunatak kms`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use http::Method;
use nunatak_auth::NewUser;
use serde_json::{Value, json};

use super::output::{columns, fields, items, text};
use super::{Api, Output};
use crate::settings::{key_pair, read_text};

#[derive(Subcommand)]
pub enum UserCommand {
    /// Add a user and print its key pair. It can do nothing until a policy allows it
    #[command(after_help = "Example:\n  nunatak user add ana --policy read-only.json")]
    Add {
        name: String,
        /// Use this access key instead of a generated one
        #[arg(long, requires = "secret_key")]
        access_key: Option<String>,
        /// Use this secret key instead of a generated one
        #[arg(long, requires = "access_key", allow_hyphen_values = true)]
        secret_key: Option<String>,
        /// An identity policy in IAM's language
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
        /// Make the user the root of a new account, with buckets of its own
        #[arg(long)]
        own_account: bool,
        /// The address by which an ACL can name the user's account
        #[arg(long)]
        email: Option<String>,
    },
    /// List the users
    #[command(after_help = "Example:\n  nunatak user list")]
    List,
    /// Remove a user, its keys and its sessions
    #[command(after_help = "Example:\n  nunatak user remove ana")]
    Remove { name: String },
    /// Replace a user's policy
    #[command(after_help = "Example:\n  nunatak user policy ana read-write.json")]
    Policy { name: String, file: PathBuf },
    /// Give a user another key pair, and print it
    #[command(after_help = "Example:\n  nunatak user add-key ana")]
    AddKey { name: String },
    /// Remove one of a user's keys, and the sessions that it began
    #[command(after_help = "Example:\n  nunatak user remove-key ana AKIAQ3EGUOWTNPLMZ2XA")]
    RemoveKey { name: String, access_key: String },
}

fn with_keys(user: &Value) -> String {
    fields(user, &["name", "arn", "canonical_id", "access_key", "secret_key"])
}

impl UserCommand {
    pub async fn run(self, api: &Api, output: Output) -> Result<()> {
        match self {
            Self::Add { name, access_key, secret_key, policy, own_account, email } => {
                let (keys, policy) =
                    (key_pair(access_key, secret_key)?, policy.as_deref().map(read_text).transpose()?);
                let user = json!(NewUser { name, keys, policy, own_account, email });
                output.print(&api.call(Method::POST, &["users"], Some(user)).await?, with_keys)
            }
            Self::List => {
                let row = |user: &Value| ["name", "arn", "access_keys"].map(|name| text(&user[name]));
                output.print(&api.call(Method::GET, &["users"], None).await?, |users| {
                    columns(items(users).map(row))
                })
            }
            Self::Remove { name } => output
                .print(&api.call(Method::DELETE, &["users", &name], None).await?, |_| {
                    format!("removed {name}")
                }),
            Self::Policy { name, file } => {
                let reply = api
                    .call(
                        Method::PUT,
                        &["users", &name, "policy"],
                        Some(json!({ "policy": read_text(&file)? })),
                    )
                    .await?;
                output.print(&reply, |_| format!("replaced the policy of {name}"))
            }
            Self::AddKey { name } => {
                output.print(&api.call(Method::POST, &["users", &name, "keys"], None).await?, with_keys)
            }
            Self::RemoveKey { name, access_key } => {
                let reply = api.call(Method::DELETE, &["users", &name, "keys", &access_key], None).await?;
                output.print(&reply, |_| format!("removed the key {access_key} of {name}"))
            }
        }
    }
}

#[derive(Subcommand)]
pub enum KmsCommand {
    /// Add a named key
    #[command(after_help = "Example:\n  nunatak kms add finance")]
    Add { name: String },
    /// List the named keys
    #[command(after_help = "Example:\n  nunatak kms list")]
    List,
}

impl KmsCommand {
    pub async fn run(self, api: &Api, output: Output) -> Result<()> {
        let row = |key: &Value| ["name", "arn"].map(|name| text(&key[name]));
        match self {
            Self::Add { name } => {
                output.print(&api.call(Method::PUT, &["kms", &name], None).await?, |key| columns([row(key)]))
            }
            Self::List => output
                .print(&api.call(Method::GET, &["kms"], None).await?, |keys| columns(items(keys).map(row))),
        }
    }
}
