//! The two codecs that are undone here, while the Parquet library is told that the pages are not compressed.
//!
//! For zstd it makes two contexts for every column chunk, which is a tenth of the work on small files. In Hadoop's
//! LZ4 framing, which Spark writes, it stops early in a page of several frames.

use std::cell::RefCell;
use std::io::{Cursor, Read};

use bytes::{Buf, Bytes};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use zstd::zstd_safe::{DCtx, ResetDirective, get_frame_content_size};

/// LZ4 cannot expand by more.
const MAX_RATIO: usize = 255;
const MAX_PAGE_BYTES: u64 = 1 << 30;

thread_local! {
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Appends what the bytes expand to.
pub type Codec = fn(&[u8], Vec<u8>) -> Option<Bytes>;

pub struct Expanded(pub Box<dyn PageReader>, pub Codec);

pub fn zstd(frames: &[u8], mut page: Vec<u8>) -> Option<Bytes> {
    ZSTD.with_borrow_mut(|context| {
        let start = page.len();
        if let Ok(Some(size @ ..=MAX_PAGE_BYTES)) = get_frame_content_size(frames) {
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
        let mut decoder = zstd::stream::read::Decoder::with_context(frames, context).take(MAX_PAGE_BYTES);
        (decoder.read_to_end(&mut page).ok()? < MAX_PAGE_BYTES as usize).then(|| page.into())
    })
}

/// Each frame is its size, and then blocks that each follow their own compressed size.
pub fn hadoop_lz4(mut framed: &[u8], mut page: Vec<u8>) -> Option<Bytes> {
    while !framed.is_empty() {
        let (mut filled, size) = (page.len(), framed.try_get_u32().ok()? as usize);
        if size / MAX_RATIO > framed.len() {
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
            *buffer = whole.ok_or_else(|| ParquetError::General("a page cannot be decompressed".into()))?;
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
