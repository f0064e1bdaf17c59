//! The server's settings. Flags beat the environment, which beats the file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nunatak_auth::{KeyPair, Remote};
use nunatak_maintenance::editing::ScratchSpace;
use nunatak_s3::Webhook;
use serde::Deserialize;

use crate::cluster_settings::{ClusterSection, ClusterSettings, NodeSettings};
use crate::logging;
use crate::monitor_settings::{AuditSection, AuditSettings, MetricsSection};
use crate::object_settings::{self, ObjectsSection};
use crate::remote_settings::RemotesSection;
use crate::server::{Limits, ScrubSection};
use crate::tier_settings::TiersSection;

pub const DEFAULT_DATA: &str = "./nunatak-data";
const LONGEST_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(clap::Args)]
pub struct Flags {
    /// The folder that holds all state [default: ./nunatak-data]
    #[arg(long, env = "NUNATAK_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// The address of the one port [default: 127.0.0.1:9000]
    #[arg(long, env = "NUNATAK_LISTEN", value_name = "ADDR")]
    listen: Option<String>,
    /// A TOML file of settings
    #[arg(long, env = "NUNATAK_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The form of the log on standard error. NUNATAK_LOG sets its level
    #[arg(long, env = "NUNATAK_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: logging::Format,
}

impl Flags {
    pub fn of(data: PathBuf, config: PathBuf) -> Self {
        Self { data: Some(data), listen: None, config: Some(config), log_format: logging::Format::Text }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    data: Option<PathBuf>,
    listen: Option<String>,
    access_key: Option<String>,
    secret_key: Option<String>,
    day: Option<String>,
    region: Option<String>,
    account: Option<String>,
    public_url: Option<String>,
    domains: Vec<String>,
    token_lifetime: Option<String>,
    master_key_file: Option<PathBuf>,
    tls: Option<Tls>,
    cluster: Option<ClusterSection>,
    limits: LimitsSection,
    storage: StorageSection,
    tiers: TiersSection,
    catalog: CatalogSection,
    maintenance: MaintenanceSection,
    scrub: ScrubSection,
    metrics: MetricsSection,
    audit: Option<AuditSection>,
    webhooks: BTreeMap<String, WebhookSection>,
    remotes: RemotesSection,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LimitsSection {
    connections: Option<usize>,
    buffer_memory_mb: Option<u64>,
    stall: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StorageSection {
    objects: Option<ObjectsSection>,
    cache_mb: Option<u32>,
    grace: Option<String>,
    reserve_mb: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CatalogSection {
    check_files: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct MaintenanceSection {
    quiet: Option<String>,
    drop_grace_days: Option<u32>,
    threads: Option<usize>,
    sort_memory_mb: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WebhookSection {
    url: String,
    token: Option<String>,
}

pub struct Settings {
    pub data: PathBuf,
    pub listen: String,
    pub root_keys: Option<KeyPair>,
    pub master_key_file: Option<PathBuf>,
    pub account: String,
    pub has_public_metrics: bool,
    pub audit: Option<AuditSettings>,
    pub scrub: nunatak_safekeeping::Scrub,
    pub tls: Option<Tls>,
    pub cluster: Option<ClusterSettings>,
    /// Where the bodies are, if not in the data folder.
    pub objects: Option<nunatak_tiers::Address>,
    pub cache_bytes: u64,
    pub remotes: Vec<Remote>,
    pub limits: Limits,
    /// The bytes of the disk that new content leaves free.
    pub reserve: u64,
    /// How long a body outlives its last reference.
    pub grace: Duration,
    pub aging: nunatak_store::Aging,
    pub tiers: nunatak_tiers::Settings,
    pub s3: nunatak_s3::Settings,
    pub catalog: nunatak_catalog::Settings,
    pub tables: nunatak_tables_http::Settings,
    pub maintenance: nunatak_maintenance::Settings,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn key_pair(access_key: Option<String>, secret_key: Option<String>) -> Result<Option<KeyPair>> {
    match (access_key, secret_key) {
        (None, None) => Ok(None),
        (Some(access_key), Some(secret_key)) => Ok(Some(KeyPair { access_key, secret_key })),
        _ => bail!("the access key and the secret key must be set together"),
    }
}

/// Reads a file that a person wrote, in UTF-8 or UTF-16, with or without a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let utf16 = |units: &[u8], read: fn([u8; 2]) -> u16| {
        String::from_utf16(&units.as_chunks().0.iter().copied().map(read).collect::<Vec<_>>()).ok()
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, text @ ..] | text => String::from_utf8(text.into()).ok(),
    };
    text.with_context(|| format!("{} is neither UTF-8 nor UTF-16", path.display()))
}

fn read_file(path: &Path) -> Result<File> {
    let text = read_text(path)?;
    // The parser's own report quotes the line, which may hold a secret.
    toml::from_str(&text).map_err(|error| {
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        anyhow::anyhow!("{}, line {line}: {}", path.display(), error.message())
    })
}

pub fn duration(name: &str, text: Option<String>, default: &str) -> Result<Duration> {
    let text = text.as_deref().unwrap_or(default);
    let parsed =
        humantime::parse_duration(text).ok().filter(|span| !span.is_zero() && *span <= LONGEST_DURATION);
    parsed.with_context(|| {
        format!("{name} is a duration such as 5s or 24h, above zero and up to a year, not {text:?}")
    })
}

pub fn http_url(name: &str, text: &str) -> Result<reqwest::Url> {
    let url = reqwest::Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.with_context(|| format!("{name} is not an http or https URL"))
}

pub fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

impl LimitsSection {
    fn resolve(self) -> Result<Limits> {
        let (connections, buffer_mb) =
            (self.connections.unwrap_or(10_000), self.buffer_memory_mb.unwrap_or(1024));
        ensure!((1..=1_000_000).contains(&connections), "limits.connections is from 1 to 1000000");
        ensure!((16..=1 << 20).contains(&buffer_mb), "limits.buffer_memory_mb is from 16 to 1048576");
        let stall = duration("limits.stall", self.stall, "60s")?;
        ensure!(stall <= Duration::from_secs(24 * 3600), "limits.stall is at most 24h");
        Ok(Limits { connections, buffer_bytes: buffer_mb << 20, stall })
    }
}

impl MaintenanceSection {
    fn resolve(self, day: Duration, scratch: ScratchSpace) -> Result<nunatak_maintenance::Settings> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let (threads, sort_mb) = (self.threads.unwrap_or(cores.min(8)), self.sort_memory_mb.unwrap_or(96));
        ensure!((1..=256).contains(&threads), "maintenance.threads is from 1 to 256");
        ensure!((1..=65_536).contains(&sort_mb), "maintenance.sort_memory_mb is from 1 to 65536");
        Ok(nunatak_maintenance::Settings {
            day,
            quiet: duration("maintenance.quiet", self.quiet, "10s")?,
            drop_grace_days: self.drop_grace_days.unwrap_or(7),
            threads,
            sort_bytes: sort_mb << 20,
            scratch,
        })
    }
}

impl Settings {
    pub fn resolve(flags: Flags) -> Result<Self> {
        let file = flags.config.as_deref().map(read_file).transpose()?.unwrap_or_default();
        let root_keys = key_pair(
            variable("NUNATAK_ACCESS_KEY").or(file.access_key),
            variable("NUNATAK_SECRET_KEY").or(file.secret_key),
        )?;
        root_keys.iter().try_for_each(KeyPair::validate).context("the root key pair is not valid")?;
        let account = file.account.unwrap_or_else(|| "000000000000".into());
        ensure!(
            account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit()),
            "account has 12 digits"
        );
        let region = file.region.unwrap_or_else(|| "us-east-1".into());
        for name in file.webhooks.keys().chain(&file.domains).chain([&region]) {
            ensure!(
                is_plain(name),
                "a region, a domain or a webhook's name has only letters, digits and -_. unlike {name:?}"
            );
        }
        file.public_url.iter().try_for_each(|url| http_url("public_url", url).map(drop))?;
        let webhooks = file.webhooks.into_iter().map(|(name, section)| {
            Ok(Webhook {
                url: http_url(&format!("webhooks.{name}.url"), &section.url)?,
                token: section.token,
                name,
            })
        });
        let domains = file
            .domains
            .iter()
            .map(|domain| domain.to_ascii_lowercase())
            .chain(["localhost".into()])
            .collect();
        let data = flags.data.or(file.data).unwrap_or_else(|| DEFAULT_DATA.into());
        let grace = duration("storage.grace", file.storage.grace, "60s")?;
        let day = duration("day (NUNATAK_DAY)", variable("NUNATAK_DAY").or(file.day), "24h")?;
        let reserve = u64::from(file.storage.reserve_mb.unwrap_or(256)) << 20;
        ensure!(reserve >= 16 << 20, "storage.reserve_mb is at least 16");
        let tls_key = file.tls.as_ref().map(|tls| tls.key.clone());
        let secret_files =
            [flags.config, file.master_key_file.clone(), tls_key].into_iter().flatten().collect();
        let master_key_file = file.master_key_file.as_deref();
        let node = NodeSettings {
            root_keys: root_keys.as_ref(),
            master_key_file,
            account: &account,
            region: &region,
        };
        let cluster = file.cluster.map(|section| section.resolve(&node)).transpose()?;
        let objects = match (&cluster, file.storage.objects) {
            (Some(_), Some(_)) => {
                bail!("a cluster keeps its bodies in cluster.objects, not in storage.objects")
            }
            (Some(cluster), None) => Some(cluster.objects.clone()),
            (None, section) => section.map(ObjectsSection::resolve).transpose()?,
        };
        let (aging, remotes) = (file.tiers.aging(day)?, file.remotes.resolve()?);
        let tiers = file.tiers.places(data.clone(), grace, secret_files)?;
        cluster.iter().try_for_each(|cluster| cluster.require_shared_places(&tiers))?;
        Ok(Self {
            aging,
            tiers: object_settings::with_tiers_in(objects.as_ref(), tiers),
            cache_bytes: object_settings::cache_bytes(objects.as_ref(), file.storage.cache_mb)?,
            objects,
            cluster,
            remotes: remotes.clone(),
            maintenance: file
                .maintenance
                .resolve(day, ScratchSpace { folder: data.join("scratch"), reserve })?,
            limits: file.limits.resolve()?,
            reserve,
            data,
            listen: flags.listen.or(file.listen).unwrap_or_else(|| "127.0.0.1:9000".into()),
            root_keys,
            master_key_file: file.master_key_file,
            account,
            has_public_metrics: file.metrics.public,
            audit: file.audit.map(AuditSection::resolve).transpose()?,
            scrub: file.scrub.resolve()?,
            tls: file.tls,
            grace,
            s3: nunatak_s3::Settings {
                remotes,
                region: region.clone(),
                domains,
                webhooks: webhooks.collect::<Result<_>>()?,
            },
            catalog: nunatak_catalog::Settings { check_files: file.catalog.check_files.unwrap_or(true) },
            tables: nunatak_tables_http::Settings {
                region,
                public_url: file.public_url.map(|url| url.trim_end_matches('/').into()),
                token_lifetime: duration("token_lifetime", file.token_lifetime, "1h")?,
            },
        })
    }
}
