//! The transforms that need no upload. `scripts/build-plugins --update` builds them from `plugins/bundled`.

use std::sync::LazyLock;

use crate::plugin::sha256;

pub struct Bundled {
    pub name: &'static str,
    pub sha256: String,
    pub bytes: &'static [u8],
}

macro_rules! bundled {
    ($($name:literal),+) => {
        [$({
            let bytes: &[u8] = include_bytes!(concat!("../../bundled/modules/", $name, ".wasm"));
            Bundled { name: $name, sha256: sha256(bytes), bytes }
        }),+]
    };
}

pub static BUNDLED: LazyLock<[Bundled; 5]> =
    LazyLock::new(|| bundled!("fiscal_period", "geohash", "h3", "ip_prefix", "url_domain"));

pub fn find(name_or_hash: &str) -> Option<&'static Bundled> {
    BUNDLED.iter().find(|module| module.name == name_or_hash || module.sha256 == name_or_hash)
}
