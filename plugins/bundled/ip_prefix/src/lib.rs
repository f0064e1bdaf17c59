//! The network that an IP address is in.

use std::fmt::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use nunatak_transform::Text;

/// Eight groups of four digits, their colons, and `/128`.
const LONGEST: usize = 43;

pub fn ip_prefix(address: &str, v4_bits: i32, v6_bits: i32) -> Result<Option<Text<LONGEST>>, &'static str> {
    if !(0..=32).contains(&v4_bits) || !(0..=128).contains(&v6_bits) {
        return Err("a prefix must have from 0 to 32 bits for IPv4, and from 0 to 128 for IPv6");
    }
    let Ok(address) = address.parse::<IpAddr>() else { return Ok(None) };
    let mut network = Text::default();
    let written = match address.to_canonical() {
        IpAddr::V4(address) => {
            let mask = u32::MAX.checked_shl(32 - v4_bits as u32).unwrap_or(0);
            write!(network, "{}/{v4_bits}", Ipv4Addr::from_bits(address.to_bits() & mask))
        }
        IpAddr::V6(address) => {
            let mask = u128::MAX.checked_shl(128 - v6_bits as u32).unwrap_or(0);
            write!(network, "{}/{v6_bits}", Ipv6Addr::from_bits(address.to_bits() & mask))
        }
    };
    Ok(written.is_ok().then_some(network))
}

nunatak_transform::export! {
    ip_prefix(address, v4_bits, v6_bits),
    description: "The network of an IPv4 or IPv6 address, with a prefix length for each",
    vectors: [
        ("192.0.2.77", 24, 48) => "192.0.2.0/24",
        ("192.0.2.77", 0, 0) => "0.0.0.0/0",
        ("::ffff:192.0.2.77", 16, 48) => "192.0.0.0/16",
        ("2001:DB8:1:2::3", 24, 48) => "2001:db8:1::/48",
        ("192.0.2", 24, 48) => null,
    ],
}
