//! Fetching a Parquet file's pages as the decoder asks for them.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::bounds::declared_page_size;
use super::codecs::{self, Codec, Expanded};
use super::meter::{MAX_PAGE_BYTES, Meter, Metered};
use crate::rows::RangeSource;

/// The first is enough for most page headers. The others are for those with long values in their statistics.
const HEADER_BYTES: [u64; 3] = [4 << 10, 256 << 10, 16 << 20];

pub struct RowGroup<'a> {
    pub pages: &'a Pages,
    pub footer: &'a ParquetMetaData,
    pub group: &'a RowGroupMetaData,
    pub meter: Arc<Meter>,
}

impl RowGroup<'_> {
    pub fn pages_of(&self, chunk: &ColumnChunkMetaData) -> ParquetResult<Box<dyn PageReader>> {
        let open = |chunk: &ColumnChunkMetaData| -> ParquetResult<Box<dyn PageReader>> {
            Ok(Box::new(SerializedPageReader::new(
                Arc::new(self.pages.clone()),
                chunk,
                self.num_rows(),
                None,
            )?))
        };
        let expand = |codec: Codec| -> ParquetResult<Box<dyn PageReader>> {
            let stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
            Ok(Box::new(Expanded(open(&stored)?, codec)))
        };
        let pages = match chunk.compression() {
            Compression::ZSTD(_) => expand(codecs::zstd),
            Compression::GZIP(_) => expand(codecs::gzip),
            Compression::LZ4 => expand(codecs::lz4),
            _ => open(chunk),
        }?;
        Ok(Box::new(Metered::new(pages, chunk.column_descr_ptr(), self.meter.clone())))
    }
}

impl RowGroups for RowGroup<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        Ok(Box::new(OneChunk(Some(self.pages_of(self.group.column(leaf))?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.footer
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

#[derive(Clone)]
pub struct Pages(pub Arc<dyn RangeSource>);

impl Length for Pages {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Pages {
    type T = HeaderReader;

    fn get_read(&self, start: u64) -> ParquetResult<HeaderReader> {
        Ok(HeaderReader { source: self.0.clone(), start: start.min(self.len()), header: None })
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        match start.checked_add(length as u64).filter(|end| *end <= self.len()) {
            Some(end) => Ok(self.0.read(start..end)?),
            None => Err(ParquetError::EOF(format!("the page at byte {start} overruns its file"))),
        }
    }
}

/// Fetches and checks a page's header when it is first read from. The library also asks for readers that it never
/// uses, at places that hold no header.
pub struct HeaderReader {
    source: Arc<dyn RangeSource>,
    start: u64,
    header: Option<Bytes>,
}

fn fetch_header(source: &dyn RangeSource, start: u64) -> io::Result<Bytes> {
    for length in HEADER_BYTES {
        let bytes = source.read(start..source.size().min(start + length))?;
        match declared_page_size(&bytes) {
            Some(..=MAX_PAGE_BYTES) => return Ok(bytes),
            Some(_) => return Err(io::Error::other("a page expands to more than 1 GiB")),
            None if (bytes.len() as u64) < length => break,
            None => {}
        }
    }
    Err(io::Error::other("a page's header is damaged, or larger than 16 MiB"))
}

impl Read for HeaderReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let header = match &mut self.header {
            Some(header) => header,
            unread => unread.insert(fetch_header(&*self.source, self.start)?),
        };
        let length = buffer.len().min(header.len());
        header.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
