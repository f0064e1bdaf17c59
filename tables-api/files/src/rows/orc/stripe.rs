//! Fetches the streams of one stripe, and hands them to the columns.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;
use orc_rust::proto::{StripeFooter, StripeInformation};

use super::super::{malformed, unsupported};
use super::compression::{Compression, Stream};
use super::runs::{Bits, Integers, Presence, Sign, Version};
use super::schema::Node;
use super::{Storage, read};
use crate::Result;

/// The stored streams, a decompressed chunk of each, and the dictionaries. Writers aim for stripes of 64 to
/// 256 MiB.
const MAX_STRIPE_MEMORY: u64 = 1 << 30;
/// Reading over a gap this small is cheaper than another request.
const MAX_GAP_BYTES: u64 = 256 << 10;
const VALUE_STREAMS: [Kind; 5] =
    [Kind::Present, Kind::Data, Kind::Length, Kind::DictionaryData, Kind::Secondary];

/// A column and the kind of one of its streams.
type Key = (usize, Kind);
type Located = (Key, Range<u64>);

pub(super) struct Stripe {
    footer: StripeFooter,
    compression: Compression,
    streams: HashMap<Key, Bytes>,
    memory_left: u64,
}

impl Stripe {
    pub fn read(storage: &Storage, information: &StripeInformation, nodes: &[Node]) -> Result<Self> {
        let data_end = information.offset() + information.index_length() + information.data_length();
        let footer: StripeFooter = storage.message(data_end..data_end + information.footer_length())?;
        let located = locate(&footer, information.offset()..data_end, nodes)?;
        let compression = storage.compression;
        let mut stripe =
            Self { footer, compression, streams: HashMap::new(), memory_left: MAX_STRIPE_MEMORY };
        for group in located.chunk_by(|left, right| right.1.start - left.1.end <= MAX_GAP_BYTES) {
            let (start, end) = (group[0].1.start, group[group.len() - 1].1.end);
            stripe.reserve(end - start)?;
            let stored = read(&*storage.source, start..end)?;
            for (key, range) in group {
                stripe.reserve(compression.chunk_bytes as u64)?;
                let bytes = stored.slice((range.start - start) as usize..(range.end - start) as usize);
                if stripe.streams.insert(*key, bytes).is_some() {
                    return Err(malformed("an ORC stripe lists a stream twice"));
                }
            }
        }
        Ok(stripe)
    }

    pub fn reserve(&mut self, bytes: u64) -> Result<()> {
        let left = self.memory_left.checked_sub(bytes);
        self.memory_left = left.ok_or_else(|| {
            unsupported(format!("an ORC stripe needs over {MAX_STRIPE_MEMORY} bytes of memory"))
        })?;
        Ok(())
    }

    pub fn writer_zone(&self) -> &str {
        self.footer.writer_timezone()
    }

    pub fn stream(&mut self, column: usize, kind: Kind) -> Stream {
        Stream::new(self.streams.remove(&(column, kind)).unwrap_or_default(), self.compression)
    }

    pub fn presence(&mut self, column: usize) -> Presence {
        let has_nulls = self.streams.contains_key(&(column, Kind::Present));
        Presence(has_nulls.then(|| Bits::new(self.stream(column, Kind::Present))))
    }

    pub fn integers(&mut self, column: usize, kind: Kind, sign: Sign) -> Result<Integers> {
        let version = match self.encoding(column)?.0 {
            Encoding::Direct | Encoding::Dictionary => Version::One,
            Encoding::DirectV2 | Encoding::DictionaryV2 => Version::Two,
        };
        Ok(Integers::new(self.stream(column, kind), version, sign))
    }

    /// None unless the column is encoded with a dictionary.
    pub fn dictionary_size(&self, column: usize) -> Result<Option<u32>> {
        let (encoding, size) = self.encoding(column)?;
        Ok(matches!(encoding, Encoding::Dictionary | Encoding::DictionaryV2).then_some(size))
    }

    fn encoding(&self, column: usize) -> Result<(Encoding, u32)> {
        let listed = self.footer.columns.get(column);
        let listed = listed.ok_or_else(|| malformed(format!("ORC column {column} has no encoding")))?;
        let number = listed.kind.unwrap_or_default();
        let encoding = Encoding::try_from(number)
            .map_err(|_| unsupported(format!("the ORC encoding numbered {number}")))?;
        Ok((encoding, listed.dictionary_size()))
    }
}

/// Where the root and `nodes` have their values, in file order. Empty streams are left out.
fn locate(footer: &StripeFooter, data: Range<u64>, nodes: &[Node]) -> Result<Vec<Located>> {
    let is_wanted = |column: usize| {
        let candidate = nodes.get(nodes.partition_point(|node| node.columns.end <= column));
        column == 0 || candidate.is_some_and(|node| node.columns.contains(&column))
    };
    let mut located = Vec::new();
    let mut start = data.start;
    for stream in &footer.streams {
        let end = start.saturating_add(stream.length());
        if end > data.end {
            return Err(malformed("an ORC stream lies outside its stripe"));
        }
        let column = stream.column() as usize;
        // An unknown kind is skipped, whereas the generated getter would call it `Present`.
        let kind = VALUE_STREAMS.into_iter().find(|kind| stream.kind.unwrap_or_default() == *kind as i32);
        if let Some(kind) = kind.filter(|_| end > start && is_wanted(column)) {
            located.push(((column, kind), start..end));
        }
        start = end;
    }
    Ok(located)
}
