//! The codecs that are undone here, while the Parquet library is told that the pages are not compressed.
//!
//! For zstd it makes two contexts for every column chunk, which is a tenth of the work on small files. In Hadoop's
//! LZ4 framing, which Spark writes, it stops early in a page of several frames. It expands gzip and LZ4 frames to
//! their end, whatever size the page declares.

use std::cell::RefCell;
use std::io::{Cursor, Read};

use bytes::{Buf, Bytes};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use zstd::zstd_safe::{DCtx, ResetDirective, get_frame_content_size};

use super::meter::MAX_PAGE_BYTES;

/// LZ4 cannot expand by more.
const MAX_RATIO: usize = 255;
const LZ4_FRAME_MAGIC: &[u8] = &[0x04, 0x22, 0x4d, 0x18];

thread_local! {
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Appends what the bytes expand to.
pub type Codec = fn(&[u8], Vec<u8>) -> Option<Bytes>;

pub struct Expanded(pub Box<dyn PageReader>, pub Codec);

pub fn zstd(frames: &[u8], mut page: Vec<u8>) -> Option<Bytes> {
    ZSTD.with_borrow_mut(|context| {
        let start = page.len();
        if let Ok(Some(size)) = get_frame_content_size(frames) {
            if size > MAX_PAGE_BYTES as u64 {
                return None;
            }
            page.reserve_exact(size as usize);
            let mut rest = Cursor::new(&mut page);
            rest.set_position(start as u64);
            if context.decompress(&mut rest, frames).is_ok() {
                return Some(page.into());
            }
        }
        // A streaming writer states no size, and there may be several frames.
        page.truncate(start);
        context.reset(ResetDirective::SessionOnly).ok()?;
        streamed(&mut zstd::stream::read::Decoder::with_context(frames, context), page)
    })
}

pub fn gzip(members: &[u8], page: Vec<u8>) -> Option<Bytes> {
    streamed(&mut flate2::bufread::MultiGzDecoder::new(members), page)
}

/// Writers have used this codec's number for three framings.
pub fn lz4(stored: &[u8], page: Vec<u8>) -> Option<Bytes> {
    if stored.starts_with(LZ4_FRAME_MAGIC) {
        return streamed(&mut lz4_flex::frame::FrameDecoder::new(stored), page);
    }
    hadoop_lz4(stored, page.clone()).or_else(|| bare_lz4(stored, page))
}

fn streamed(decoder: &mut dyn Read, mut page: Vec<u8>) -> Option<Bytes> {
    let room = MAX_PAGE_BYTES.checked_sub(page.len())?;
    (Read::take(decoder, room as u64).read_to_end(&mut page).ok()? < room).then(|| page.into())
}

/// A block does not state its size, so ever larger ones are tried.
fn bare_lz4(block: &[u8], mut page: Vec<u8>) -> Option<Bytes> {
    let start = page.len();
    let size = [4, 32, MAX_RATIO].into_iter().find_map(|ratio| {
        page.resize(start + (block.len() * ratio).min(MAX_PAGE_BYTES), 0);
        lz4_flex::decompress_into(block, &mut page[start..]).ok()
    })?;
    page.truncate(start + size);
    page.shrink_to_fit();
    Some(page.into())
}

/// Each frame is its size, and then blocks that each follow their own compressed size.
fn hadoop_lz4(mut framed: &[u8], mut page: Vec<u8>) -> Option<Bytes> {
    while !framed.is_empty() {
        let (mut filled, size) = (page.len(), framed.try_get_u32().ok()? as usize);
        if size / MAX_RATIO > framed.len() || filled + size > MAX_PAGE_BYTES {
            return None;
        }
        page.resize(filled + size, 0);
        while filled < page.len() {
            let (length, block) = (framed.try_get_u32().ok()? as usize, framed);
            framed = framed.get(length..)?;
            filled += lz4_flex::decompress_into(&block[..length], &mut page[filled..]).ok()?;
        }
    }
    Some(page.into())
}

impl PageReader for Expanded {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.0.get_next_page()? else { return Ok(None) };
        let (buffer, plain_bytes) = match &mut page {
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(Some(page)),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
        };
        // A page of nulls may have nothing after its levels.
        if buffer.len() != plain_bytes {
            let whole =
                buffer.split_at_checked(plain_bytes).and_then(|(levels, rest)| self.1(rest, levels.into()));
            *buffer = whole.ok_or_else(|| {
                ParquetError::General("a page is damaged, or expands to more than 1 GiB".into())
            })?;
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.0.at_record_boundary()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }
}

impl Iterator for Expanded {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
