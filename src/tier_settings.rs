//! The `[tiers]` section of the configuration file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nunatak_store::{Aging, Tier};
use nunatak_tiers::{Address, TierSettings};
use serde::Deserialize;

const DEFAULT_MOUNT_CACHE: u64 = 1 << 30;
const UNITS: [(&str, u64); 10] = [
    ("", 1),
    ("B", 1),
    ("KB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("TB", 1_000_000_000_000),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("TiB", 1 << 40),
];

#[derive(Deserialize)]
#[serde(untagged, expecting = "a number of bytes, or a size such as \"200GiB\"")]
enum Size {
    Bytes(u64),
    Text(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TiersSection {
    hot_capacity: Option<Size>,
    min_object_size: Option<Size>,
    mount_cache: Option<Size>,
    infrequent_after_days: Option<u32>,
    archive_instant_after_days: Option<u32>,
    hot: TierSection,
    infrequent: TierSection,
    archive_instant: TierSection,
    archive: TierSection,
    deep_archive: TierSection,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TierSection {
    url: Option<String>,
    options: BTreeMap<String, String>,
    compress: Option<bool>,
    price: Option<f64>,
    move_price: Option<f64>,
    retrieval_price: Option<f64>,
}

fn parse_size(text: &str) -> Option<u64> {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let (_, scale) = UNITS.into_iter().find(|(name, _)| *name == unit.trim())?;
    text[..text.len() - unit.len()].parse::<u64>().ok()?.checked_mul(scale)
}

fn size(name: &str, size: Option<&Size>) -> Result<Option<u64>> {
    match size {
        None => Ok(None),
        Some(Size::Bytes(bytes)) => Ok(Some(*bytes)),
        Some(Size::Text(text)) => parse_size(text).map(Some).with_context(|| {
            format!("tiers.{name} is a whole number with a unit, such as 200GiB, not {text:?}")
        }),
    }
}

impl TierSection {
    fn resolve(self, tier: Tier) -> Result<TierSettings> {
        let (name, mut settings) = (tier.name(), TierSettings::default_for(tier));
        ensure!(
            tier != Tier::Hot || (self.url.is_none() && self.compress.is_none()),
            "tiers.hot takes only prices"
        );
        ensure!(self.url.is_some() || self.options.is_empty(), "tiers.{name} has options and no url");
        for (price, wanted) in [
            (&mut settings.prices.per_gb_month, self.price),
            (&mut settings.prices.per_thousand_moves, self.move_price),
            (&mut settings.prices.per_gb_retrieved, self.retrieval_price),
        ] {
            *price = wanted.unwrap_or(*price);
            ensure!(price.is_finite() && *price >= 0.0, "the prices of tiers.{name} are numbers from 0 up");
        }
        settings.compresses = self.compress.unwrap_or(settings.compresses);
        settings.address = self.url.map(|url| Address { url, options: self.options });
        Ok(settings)
    }
}

impl TiersSection {
    pub fn aging(&self, day: Duration) -> Result<Aging> {
        let default = Aging::default();
        let aging = Aging {
            day,
            infrequent_after_days: self.infrequent_after_days.unwrap_or(default.infrequent_after_days),
            archive_instant_after_days: self
                .archive_instant_after_days
                .unwrap_or(default.archive_instant_after_days),
            min_object_size: size("min_object_size", self.min_object_size.as_ref())?
                .unwrap_or(default.min_object_size),
            hot_capacity: size("hot_capacity", self.hot_capacity.as_ref())?,
        };
        ensure!(
            (1..aging.archive_instant_after_days).contains(&aging.infrequent_after_days),
            "tiers.infrequent_after_days is at least 1, and below tiers.archive_instant_after_days"
        );
        Ok(aging)
    }

    pub fn places(
        self,
        data_folder: PathBuf,
        grace: Duration,
        secret_files: Vec<PathBuf>,
    ) -> Result<nunatak_tiers::Settings> {
        let mount_cache_bytes =
            size("mount_cache", self.mount_cache.as_ref())?.unwrap_or(DEFAULT_MOUNT_CACHE);
        let tiers = [
            self.hot.resolve(Tier::Hot)?,
            self.infrequent.resolve(Tier::Infrequent)?,
            self.archive_instant.resolve(Tier::ArchiveInstant)?,
            self.archive.resolve(Tier::Archive)?,
            self.deep_archive.resolve(Tier::DeepArchive)?,
        ];
        Ok(nunatak_tiers::Settings { data_folder, tiers, grace, mount_cache_bytes, secret_files })
    }
}
