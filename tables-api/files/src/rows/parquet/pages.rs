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

use super::codecs::{self, Codec, Expanded};
use crate::rows::RangeSource;

/// Enough for most page headers.
const HEADER_BYTES: u64 = 4 << 10;

pub struct RowGroup<'a> {
    pub pages: &'a Pages,
    pub footer: &'a ParquetMetaData,
    pub group: &'a RowGroupMetaData,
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
        match chunk.compression() {
            Compression::ZSTD(_) => expand(codecs::zstd),
            // Other writers have used this codec's number for other framings, which the library reads.
            Compression::LZ4 if expand(codecs::hadoop_lz4)?.get_next_page().is_ok() => {
                expand(codecs::hadoop_lz4)
            }
            _ => open(chunk),
        }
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
        Ok(HeaderReader { source: self.0.clone(), next: start.min(self.len()), ready: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        match start.checked_add(length as u64).filter(|end| *end <= self.len()) {
            Some(end) => Ok(self.0.read(start..end)?),
            None => Err(ParquetError::EOF(format!("the page at byte {start} overruns its file"))),
        }
    }
}

pub struct HeaderReader {
    source: Arc<dyn RangeSource>,
    next: u64,
    ready: Bytes,
}

impl Read for HeaderReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() {
            let end = self.source.size().min(self.next + HEADER_BYTES);
            (self.ready, self.next) = (self.source.read(self.next..end)?, end);
        }
        let length = buffer.len().min(self.ready.len());
        self.ready.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
