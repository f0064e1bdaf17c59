//! The `[cluster]` section of the configuration file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nunatak_auth::KeyPair;
use nunatak_store::Tier;
use nunatak_tiers::Address;
use serde::Deserialize;

use crate::object_settings::ObjectsSection;
use crate::settings::{duration, variable};

const SHORTEST_LEASE: Duration = Duration::from_secs(1);
const LONGEST_LEASE: Duration = Duration::from_secs(600);
const SHARE_MASTER_KEY: &str = "the nodes of a cluster share the master key";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClusterSection {
    metadata: Option<String>,
    objects: ObjectsSection,
    lease: Option<String>,
    #[serde(default)]
    shared_folders: bool,
}

/// The other settings that a cluster has a say in.
pub struct NodeSettings<'a> {
    pub root_keys: Option<&'a KeyPair>,
    pub master_key_file: Option<&'a Path>,
    pub account: &'a str,
    pub region: &'a str,
}

/// It has no `Debug`, so that its secrets cannot reach a log.
pub struct ClusterSettings {
    pub metadata: String,
    pub objects: Address,
    pub lease: Duration,
    /// What all running nodes must have alike.
    pub agreement: Vec<u8>,
    master_key_file: PathBuf,
    shared_folders: bool,
}

impl ClusterSection {
    pub fn resolve(self, node: &NodeSettings<'_>) -> Result<ClusterSettings> {
        let metadata = variable("NUNATAK_METADATA").or(self.metadata);
        let metadata = metadata.context("a cluster needs cluster.metadata, or NUNATAK_METADATA")?;
        nunatak_cluster::check_url(&metadata).map_err(|cause| anyhow!("cluster.metadata: {cause}"))?;
        let lease = duration("cluster.lease", variable("NUNATAK_LEASE").or(self.lease), "10s")?;
        ensure!((SHORTEST_LEASE..=LONGEST_LEASE).contains(&lease), "cluster.lease is from 1s to 10m");
        // A node that made its own keys could not read what the others write.
        let keys = node.root_keys.context(
            "the nodes of a cluster share the root keys: set NUNATAK_ACCESS_KEY and NUNATAK_SECRET_KEY",
        )?;
        let master_key_file =
            node.master_key_file.with_context(|| format!("{SHARE_MASTER_KEY}: set master_key_file"))?;
        let agreed = [keys.access_key.as_str(), keys.secret_key.as_str(), node.account, node.region];
        Ok(ClusterSettings {
            metadata,
            objects: self.objects.resolve()?,
            lease,
            agreement: serde_json::to_vec(&agreed)?,
            master_key_file: master_key_file.into(),
            shared_folders: self.shared_folders,
        })
    }
}

impl ClusterSettings {
    /// Call it before a missing key would be made.
    pub fn require_master_key_file(&self) -> Result<()> {
        ensure!(
            self.master_key_file.is_file(),
            "{SHARE_MASTER_KEY}: {} is missing",
            self.master_key_file.display()
        );
        Ok(())
    }

    /// Nothing can tell a folder that only this node sees from a shared one, so the settings must say.
    pub fn require_shared_places(&self, tiers: &nunatak_tiers::Settings) -> Result<()> {
        self.require_shared("cluster.objects", &self.objects)?;
        for (tier, settings) in Tier::ALL.into_iter().zip(&tiers.tiers) {
            let name = format!("tiers.{}", tier.name());
            settings.address.iter().try_for_each(|address| self.require_shared(&name, address))?;
        }
        Ok(())
    }

    fn require_shared(&self, name: &str, address: &Address) -> Result<()> {
        ensure!(
            self.shared_folders || !address.url.starts_with("file:"),
            "{name} is a folder, and every node must see the same files there: mount a shared file system \
             on each, and set cluster.shared_folders = true"
        );
        Ok(())
    }
}
