//! Counts the memory behind the pages of a row group. The parquet crate allocates whatever their counts claim, and a
//! failed allocation ends the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::counts::{delta_lengths, longest_entry};

/// For a page, expanded. All that a row group's columns hold at once may take this, and four times the file.
pub const MAX_PAGE_BYTES: usize = 1 << 30;
/// The values of fixed length or from dictionaries in a batch, unless it has only one row.
pub const MAX_BATCH_BYTES: usize = 256 << 20;
/// An offset and two levels.
const ENTRY_BYTES: usize = 8;

pub struct Meter {
    most: usize,
    batch_rows: usize,
    /// By each column's dictionary and current page.
    held: AtomicUsize,
    /// By the entries of lists, of which a row may have any number, since the last batch.
    repeated: AtomicUsize,
    /// The most that one row can take from the dictionaries read so far.
    row_bytes: AtomicUsize,
}

impl Meter {
    pub fn new(file_size: u64, batch_rows: usize) -> Arc<Self> {
        let most = MAX_PAGE_BYTES.saturating_add((file_size as usize).saturating_mul(4));
        let (held, repeated, row_bytes) = Default::default();
        Arc::new(Self { most, batch_rows, held, repeated, row_bytes })
    }

    pub fn end_batch(&self) {
        self.repeated.store(0, Relaxed);
    }

    /// The rows that a batch should have instead, if long values in dictionaries make it too large.
    pub fn fewer_rows(&self) -> Option<usize> {
        let fitting = (MAX_BATCH_BYTES / self.row_bytes.load(Relaxed).max(1)).max(1);
        (fitting < self.batch_rows).then_some(fitting.min(self.batch_rows / 2))
    }
}

pub struct Metered {
    pages: Box<dyn PageReader>,
    column: ColumnDescPtr,
    meter: Arc<Meter>,
    page_bytes: usize,
}

/// The least that a value takes in a dictionary.
pub fn value_bits(column: &ColumnDescriptor) -> usize {
    match column.physical_type() {
        Physical::BOOLEAN => 1,
        Physical::INT32 | Physical::FLOAT | Physical::BYTE_ARRAY => 32,
        Physical::INT64 | Physical::DOUBLE => 64,
        Physical::INT96 => 96,
        Physical::FIXED_LEN_BYTE_ARRAY => 8 * column.type_length().max(0) as usize,
    }
}

impl Metered {
    pub fn new(pages: Box<dyn PageReader>, column: ColumnDescPtr, meter: Arc<Meter>) -> Self {
        Self { pages, column, meter, page_bytes: 0 }
    }

    fn count(&mut self, page: &Page) -> Result<(), &'static str> {
        let (meter, column) = (&*self.meter, &*self.column);
        let (values, mut bytes) = (page.num_values() as usize, page.buffer().len());
        if page.is_dictionary_page() {
            if values.saturating_mul(value_bits(column)) / 8 > bytes {
                return Err("a dictionary declares more values than it holds");
            }
            if column.physical_type() == Physical::BYTE_ARRAY {
                meter.row_bytes.fetch_add(longest_entry(page.buffer()), Relaxed);
            }
        } else {
            if matches!(page.encoding(), Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY) {
                let lengths =
                    delta_lengths(page, column).ok_or("a page declares more lengths than it has values")?;
                bytes += lengths * size_of::<i32>();
            }
            if column.max_rep_level() > 0 {
                let entries = values.saturating_mul(ENTRY_BYTES + value_bits(column) / 8);
                meter.repeated.fetch_add(entries.min(meter.most + 1), Relaxed);
            }
            meter.held.fetch_sub(std::mem::replace(&mut self.page_bytes, bytes), Relaxed);
        }
        if meter.held.fetch_add(bytes, Relaxed) + bytes + meter.repeated.load(Relaxed) > meter.most {
            return Err("the pages of a row group expand to more than 1 GiB at once");
        }
        if meter.fewer_rows().is_some() {
            return Err("the values of a batch could take more than 256 MiB");
        }
        Ok(())
    }
}

impl PageReader for Metered {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let page = self.pages.get_next_page()?;
        if let Some(page) = &page {
            self.count(page).map_err(|cause| ParquetError::General(cause.into()))?;
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }
}

impl Iterator for Metered {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
