//! The requests of each kind of work, and what their responses must be.

use std::borrow::Cow;
use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use nunatak_auth::sigv4::Signer;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::Options;
use crate::objects::{KEYS_IN_A_FOLDER, Objects};

const RANGE_BYTES: usize = 64 << 10;
const PAGE: u64 = 1000;
/// Reads are signed beforehand, and repeat after this many.
const MOST_PREPARED: u64 = 300_000;
/// A prime above any number of keys, so that stepping by it visits each once.
const SCATTER: u64 = 2_654_435_761;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Work {
    Put,
    Get,
    Head,
    /// 64 KiB from anywhere in an object
    Range,
    /// 1,000 keys from anywhere
    List,
    /// Up to 1,000 common prefixes
    ListFolders,
    /// Each object, within the server, to a key under copy/
    Copy,
    /// DeleteObjects with 1,000 keys
    Delete,
}

#[derive(Clone)]
pub enum Expected {
    /// A HEAD's stated length.
    Length(usize),
    Content(Range<usize>),
    /// A document with this text so many times.
    Count(&'static str, u64),
}

#[derive(Clone)]
pub struct Request {
    /// The head, and any document.
    pub text: Vec<u8>,
    pub content: Range<usize>,
    pub expected: Expected,
}

impl Request {
    pub fn first_line(&self) -> String {
        String::from_utf8_lossy(&self.text).lines().next().unwrap_or_default().into()
    }
}

pub struct Plan {
    options: Options,
    pub objects: Objects,
    prepared: Vec<Request>,
}

impl Plan {
    pub fn new(options: Options) -> Result<Self> {
        let Options { work, keys, size, .. } = options;
        ensure!(work != Work::Range || size >= RANGE_BYTES, "a range needs objects of at least 64 KiB");
        ensure!(work != Work::List || keys > PAGE, "a listing needs more than {PAGE} keys");
        let mut plan = Self { objects: Objects::new(&options.prefix, size), options, prepared: Vec::new() };
        let count = match work {
            Work::Get | Work::Head => keys.saturating_mul(4).min(MOST_PREPARED),
            Work::Range => MOST_PREPARED / 10,
            Work::List | Work::ListFolders => 1000,
            Work::Put | Work::Copy | Work::Delete => 0,
        };
        let mut random = StdRng::from_os_rng();
        plan.prepared = (0..count).map(|_| plan.read(&mut random)).collect::<Result<_>>()?;
        Ok(plan)
    }

    pub fn request(&self, turn: u64) -> Result<Option<Cow<'_, Request>>> {
        let Options { work, keys, seconds, .. } = self.options;
        let turns = if work == Work::Delete { keys.div_ceil(PAGE) } else { keys };
        let repeats = seconds.is_some() && !matches!(work, Work::Put | Work::Delete);
        Ok(match turn.checked_rem(self.prepared.len() as u64) {
            _ if turn >= turns && !repeats => None,
            Some(position) => Some(Cow::Borrowed(&self.prepared[position as usize])),
            None => Some(Cow::Owned(self.write(turn * SCATTER % turns)?)),
        })
    }

    fn read(&self, random: &mut StdRng) -> Result<Request> {
        let Options { work, keys, size, ref prefix, .. } = self.options;
        let number = random.random_range(0..keys);
        let (path, content) = (format!("/{}", self.objects.key(number)), self.objects.content(number));
        let list = |more: &str| format!("?list-type=2&prefix={}&{more}", prefix.replace('/', "%2F"));
        match work {
            Work::Head => self.signed("HEAD", &path, &[], Expected::Length(size)),
            Work::Range => {
                let first = random.random_range(0..=size - RANGE_BYTES);
                let range = ("range", format!("bytes={first}-{}", first + RANGE_BYTES - 1));
                let start = content.start + first;
                self.signed("GET", &path, &[range], Expected::Content(start..start + RANGE_BYTES))
            }
            Work::List => {
                let after = self.objects.key(number % (keys - PAGE)).replace('/', "%2F");
                self.signed(
                    "GET",
                    &list(&format!("start-after={after}")),
                    &[],
                    Expected::Count("<Key>", PAGE),
                )
            }
            Work::ListFolders => {
                let folders = Expected::Count("<CommonPrefixes>", keys.div_ceil(KEYS_IN_A_FOLDER).min(PAGE));
                self.signed("GET", &list("delimiter=%2F"), &[], folders)
            }
            _ => self.signed("GET", &path, &[], Expected::Content(content)),
        }
    }

    fn write(&self, number: u64) -> Result<Request> {
        let Options { work, keys, size, ref bucket, .. } = self.options;
        let key = self.objects.key(number);
        let length = |bytes: usize| ("content-length", bytes.to_string());
        match work {
            Work::Copy => {
                let headers = [length(0), ("x-amz-copy-source", format!("/{bucket}/{key}"))];
                self.signed("PUT", &format!("/copy/{key}"), &headers, Expected::Count("<ETag>", 1))
            }
            Work::Delete => {
                let numbers = number * PAGE..keys.min((number + 1) * PAGE);
                let deleted = Expected::Count("<Deleted>", numbers.end - numbers.start);
                let listed =
                    numbers.map(|number| format!("<Object><Key>{}</Key></Object>", self.objects.key(number)));
                let document = format!("<Delete>{}</Delete>", listed.collect::<String>());
                let headers =
                    [length(document.len()), ("content-md5", BASE64_STANDARD.encode(Md5::digest(&document)))];
                let mut request = self.signed("POST", "?delete=", &headers, deleted)?;
                request.text.extend(document.bytes());
                Ok(request)
            }
            _ => {
                let request =
                    self.signed("PUT", &format!("/{key}"), &[length(size)], Expected::Content(0..0))?;
                Ok(Request { content: self.objects.content(number), ..request })
            }
        }
    }

    /// `rest` follows the bucket's name in the URL.
    fn signed(
        &self,
        method: &str,
        rest: &str,
        headers: &[(&str, String)],
        expected: Expected,
    ) -> Result<Request> {
        let Options { address, bucket, access_key, secret_key, region, .. } = &self.options;
        let request = http::Request::builder().method(method).uri(format!("http://{address}/{bucket}{rest}"));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let mut head = request.body(())?.into_parts().0;
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64;
        Signer { access_key, secret_key, token: None, region, service: "s3" }.sign(&mut head, None, now)?;
        let mut text = format!("{method} /{bucket}{rest} HTTP/1.1\r\nhost: {address}\r\n").into_bytes();
        for (name, value) in &head.headers {
            text.extend([name.as_ref(), b": ".as_slice(), value.as_bytes(), b"\r\n"].concat());
        }
        text.extend(b"\r\n");
        Ok(Request { text, content: 0..0, expected })
    }
}
