//! Pages in Hadoop's LZ4 framing, as Spark writes them. The Parquet library stops early in a page of several
//! frames, so it is told that these pages are not compressed.

use bytes::{Buf, Bytes};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};

/// LZ4 cannot expand by more.
const MAX_RATIO: usize = 255;

pub struct HadoopPages(pub Box<dyn PageReader>);

/// Each frame is its size, and then blocks that each follow their own compressed size.
fn unframe(mut framed: &[u8], mut page: Vec<u8>) -> Option<Bytes> {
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

impl PageReader for HadoopPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(mut page) = self.0.get_next_page()? else { return Ok(None) };
        let (buffer, plain_bytes) = match &mut page {
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(Some(page)),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
        };
        let whole =
            buffer.split_at_checked(plain_bytes).and_then(|(levels, rest)| unframe(rest, levels.into()));
        *buffer = whole.ok_or_else(|| ParquetError::General("an LZ4 page cannot be decompressed".into()))?;
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }
}

impl Iterator for HadoopPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
