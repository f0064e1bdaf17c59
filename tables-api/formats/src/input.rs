//! Telling what an input is, and opening it.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use flate2::read::MultiGzDecoder;
use nunatak_files::rows::RangeSource;

use crate::block::Reader;
use crate::csv::CsvReader;
use crate::json::JsonReader;
use crate::limits::{MAX_HELD_BYTES, PIECE_BYTES};
use crate::settings::{Settings, choose};
use crate::text::{self, Feed};
use crate::typed::TypedReader;
use crate::{Options, Result, RowError, invalid};

const HEAD_BYTES: usize = 4096;
const FORMATS: [(&str, Format); 4] =
    [("csv", Format::Csv), ("jsonl", Format::Json), ("parquet", Format::Parquet), ("arrow", Format::Arrow)];
const FOREIGN: [(&[u8], &str); 9] = [
    (b"PK\x03\x04", "a zip archive or a spreadsheet"),
    (b"\xd0\xcf\x11\xe0", "a spreadsheet"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"BZh", "compressed with bzip2"),
    (b"\x1f\x8b", "gzipped twice"),
    (b"Obj\x01", "an Avro file"),
    (b"ORC", "an ORC file"),
    (b"\xff\xfe\0\0", "in UTF-32"),
];

pub type Stream = Box<dyn Read + Send>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Csv,
    Json,
    Parquet,
    Arrow,
}

impl Format {
    /// What its records are counted in.
    pub fn unit(self) -> &'static str {
        if matches!(self, Self::Csv | Self::Json) { "line" } else { "row" }
    }
}

pub struct Input {
    source: Arc<dyn RangeSource>,
    is_gzipped: bool,
    pub format: Format,
    /// Its reader starts from the end.
    has_footer: bool,
    /// `None` while UTF-8 is only assumed.
    encoding: Option<&'static Encoding>,
}

impl Input {
    pub fn detect(source: Arc<dyn RangeSource>, options: &Options) -> Result<Self> {
        let stated = choose("format", options.format.as_deref(), &FORMATS)?;
        let labelled = options.encoding.as_deref().map(text::labelled).transpose()?;
        let is_gzipped = source.size() >= 2 && source.read(0..2)?[..] == [0x1f, 0x8b];
        let mut input = Self { source, is_gzipped, format: Format::Csv, has_footer: false, encoding: None };
        let mut head = Vec::new();
        read_up_to(&mut input.stream(HEAD_BYTES), HEAD_BYTES, &mut head)?;
        if head.is_empty() {
            return Ok(input);
        }
        input.encoding = text::evident(&head, labelled);
        input.format = match stated {
            Some(format) => format,
            None if options.debezium => Format::Json,
            None => format_of(&head, input.encoding.unwrap_or(UTF_8))?,
        };
        input.has_footer =
            input.format == Format::Parquet || (input.format == Format::Arrow && head.starts_with(b"ARROW1"));
        check_options(input.format, options)?;
        if input.is_gzipped && input.has_footer {
            input.inflate()?;
        }
        Ok(input)
    }

    pub fn reader(&self, settings: &Arc<Settings>) -> Result<Box<dyn Reader>> {
        let feed = || Feed::new(self.stream(PIECE_BYTES), self.encoding);
        let (source, known) = (self.source.clone(), &settings.known);
        let reader: Box<dyn Reader> = match self.format {
            Format::Csv => Box::new(CsvReader::open(feed(), settings)?),
            Format::Json => Box::new(JsonReader::new(feed(), settings.clone())),
            Format::Parquet => Box::new(TypedReader::parquet(source, known)?),
            Format::Arrow if self.has_footer => Box::new(TypedReader::arrow_file(source, known)?),
            Format::Arrow => Box::new(TypedReader::arrow_stream(self.stream(PIECE_BYTES), known)?),
        };
        Ok(reader)
    }

    /// For text that has turned out not to be UTF-8.
    pub fn guess_encoding(&mut self) -> Result<()> {
        self.encoding = Some(text::guess(self.stream(PIECE_BYTES))?);
        Ok(())
    }

    fn stream(&self, step: usize) -> Stream {
        let pieces = Pieces { source: self.source.clone(), step: step as u64, next: 0, piece: Bytes::new() };
        if self.is_gzipped { Box::new(MultiGzDecoder::new(pieces)) } else { Box::new(pieces) }
    }

    fn inflate(&mut self) -> Result<()> {
        let mut whole = Vec::new();
        if !read_up_to(&mut self.stream(PIECE_BYTES), MAX_HELD_BYTES + 1, &mut whole)? {
            let most = MAX_HELD_BYTES >> 20;
            return Err(invalid!(
                "a gzipped Parquet or Arrow file may hold {most} MiB at most: unzip it first"
            ));
        }
        self.source = Arc::new(Bytes::from(whole));
        self.is_gzipped = false;
        Ok(())
    }
}

fn format_of(head: &[u8], encoding: &'static Encoding) -> Result<Format> {
    // A CSV header may start with the same letters as a binary format.
    let is_binary = head.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    let has_magic = |magic: &[u8]| is_binary && head.starts_with(magic);
    if has_magic(b"PAR1") || has_magic(b"PARE") {
        return Ok(Format::Parquet);
    }
    if has_magic(b"ARROW1") || head.starts_with(&[0xff; 4]) {
        return Ok(Format::Arrow);
    }
    if let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| has_magic(magic)) {
        return Err(invalid!("the input is {what}: give CSV, JSON Lines, Parquet or Arrow, gzipped or not"));
    }
    let (text, _) = encoding.decode_with_bom_removal(head);
    match text.trim_start().as_bytes() {
        [b'[', next, ..] if next.is_ascii_alphabetic() => Ok(Format::Csv),
        [b'{' | b'[', ..] => Ok(Format::Json),
        [b'/', b'/', ..] | [b'`', b'`', b'`', ..] => {
            Err(invalid!("the input starts with a comment or a code fence: remove it, or set format"))
        }
        _ => Ok(Format::Csv),
    }
}

fn check_options(format: Format, options: &Options) -> Result<()> {
    let (is_csv, is_json) = (format == Format::Csv, format == Format::Json);
    let misplaced = [
        ("delimiter", options.delimiter.is_some() && !is_csv, "CSV"),
        ("header", options.header.is_some() && !is_csv, "CSV"),
        ("null", options.null.is_some() && !is_csv, "CSV"),
        ("encoding", options.encoding.is_some() && !is_csv && !is_json, "CSV and JSON Lines"),
        ("debezium", options.debezium && !is_json, "JSON Lines"),
    ];
    match misplaced.iter().find(|(_, is_misplaced, _)| *is_misplaced) {
        Some((option, _, formats)) => Err(invalid!("the option {option} applies only to {formats}")),
        None => Ok(()),
    }
}

/// Appends `count` bytes. Returns whether the stream ended before that.
pub fn read_up_to(stream: &mut Stream, count: usize, out: &mut Vec<u8>) -> Result<bool> {
    match Read::take(stream, count as u64).read_to_end(out) {
        Ok(read) => Ok(read < count),
        Err(error) => Err(match error.downcast::<io::Error>() {
            Ok(from_source) => RowError::Io(from_source),
            Err(from_gzip) => invalid!("the gzip data is damaged or cut short: {from_gzip}"),
        }),
    }
}

struct Pieces {
    source: Arc<dyn RangeSource>,
    step: u64,
    next: u64,
    piece: Bytes,
}

impl Read for Pieces {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() && self.next < self.source.size() {
            let end = self.source.size().min(self.next + self.step);
            // Wrapped, so that it can be told from an error in the data.
            self.piece = self.source.read(self.next..end).map_err(io::Error::other)?;
            self.next = end;
        }
        let count = out.len().min(self.piece.len());
        out[..count].copy_from_slice(&self.piece.split_to(count));
        Ok(count)
    }
}
