//! The registrable domain of a URL.

const SUFFIX: u8 = 1;
/// Every name directly below is a suffix.
const WILDCARD: u8 = 2;
/// Not a suffix, despite a wildcard.
const EXCEPTION: u8 = 4;

/// The names of the Public Suffix List, in order, with their flags.
static RULES: &[(&str, u8)] = include!(concat!(env!("OUT_DIR"), "/rules.rs"));

const LONGEST_HOST: usize = 253;

pub fn url_domain(url: &str) -> Option<String> {
    let mut host = host(url)?.to_lowercase();
    let start = domain_start(&host)?;
    host.drain(..start);
    Some(host)
}

/// The host of a URL, with or without a scheme, unless it is an IP address or malformed.
fn host(url: &str) -> Option<&str> {
    let url = url.trim_ascii();
    let scheme = url.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
    let rest = url[scheme..].strip_prefix("://").or_else(|| url.strip_prefix("//")).unwrap_or(url);
    let authority = rest.split(['/', '\\', '?', '#']).next()?;
    let host = authority.rsplit('@').next()?.split(':').next()?;
    let host = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | 0x80..);
        !label.is_empty() && label.bytes().all(is_allowed)
    };
    let is_address = host.rsplit('.').next()?.bytes().all(|byte| byte.is_ascii_digit());
    (host.len() <= LONGEST_HOST && !is_address && host.split('.').all(is_label)).then_some(host)
}

/// Where the label before the host's public suffix starts.
fn domain_start(host: &str) -> Option<usize> {
    let label_before = |start: usize| Some(host[..start.checked_sub(1)?].rfind('.').map_or(0, |dot| dot + 1));
    // The last label is a suffix even if the list lacks it.
    let mut suffix = label_before(host.len() + 1)?;
    let (mut next, mut is_below_wildcard) = (Some(suffix), false);
    while let Some(start) = next {
        let found = RULES.binary_search_by_key(&&host[start..], |(name, _)| *name);
        let flags = found.map_or(0, |index| RULES[index].1);
        if flags & EXCEPTION != 0 {
            return Some(start);
        }
        if is_below_wildcard || flags & (SUFFIX | WILDCARD) != 0 {
            suffix = start;
        }
        is_below_wildcard = flags & WILDCARD != 0;
        next = found.ok().and_then(|_| label_before(start));
    }
    label_before(suffix)
}

nunatak_transform::export! {
    url_domain(url),
    description: "The registrable domain of a URL or a host name, by the Public Suffix List",
    vectors: [
        ("https://user:secret@WWW.Example.com:8443/a?b#c") => "example.com",
        ("shop.example.co.uk/basket") => "example.co.uk",
        ("https://docs.example.github.io") => "example.github.io",
        ("http://a.www.ck") => "www.ck",
        ("http://co.uk") => null,
        ("http://192.0.2.1/") => null,
    ],
}
