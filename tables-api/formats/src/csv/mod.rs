//! Records from CSV.

mod dialect;
mod split;

use crate::block::{Block, Cell, Heading, Reader};
use crate::settings::Settings;
use crate::text::Feed;
use crate::{Result, invalid};
use split::{Splitter, Syntax};

pub struct CsvReader {
    feed: Feed,
    syntax: Syntax,
    headings: Vec<Heading>,
    width: usize,
    null: Option<String>,
    /// What is read and not yet split, and the line where it starts.
    rest: String,
    line: u64,
    /// `rest` holds no whole record.
    needs_more: bool,
    /// As many as the last block had.
    expected_rows: usize,
}

impl CsvReader {
    pub fn open(mut feed: Feed, settings: &Settings) -> Result<Self> {
        let mut text = feed.extend("", 1)?;
        let dialect = dialect::sniff(&text, feed.is_done, settings)?.unwrap_or(dialect::Dialect {
            syntax: Syntax { delimiter: b',', is_padded: false },
            names: Vec::new(),
            width: 0,
            start: text.len(),
            line: 1,
        });
        text.drain(..dialect.start);
        let names = settings.known.assign(&dialect.names)?.into_iter().zip(&dialect.names);
        let headings =
            names.map(|(name, given)| Heading { name, field: None, is_tentative: given.is_empty() });
        Ok(Self {
            feed,
            syntax: dialect.syntax,
            headings: headings.collect(),
            width: dialect.width,
            null: settings.null.clone(),
            rest: text,
            line: dialect.line,
            needs_more: false,
            expected_rows: 0,
        })
    }

    /// Takes the whole records, and leaves the remainder in `rest`.
    fn split(&mut self, mut text: String) -> Result<Block> {
        let (named, room) = (self.headings.len(), self.expected_rows + self.expected_rows / 8);
        let mut columns: Vec<Vec<Cell>> = (0..named).map(|_| Vec::with_capacity(room)).collect();
        let mut places = Vec::with_capacity(room);
        let mut splitter = Splitter::new(&text, self.line, self.feed.is_done, self.syntax);
        while let Some(line) = splitter.next_record()? {
            let fields = splitter.fields.as_slice();
            let is_blank =
                |cell: &Cell| splitter.text_of(*cell).bytes().all(|byte| matches!(byte, b' ' | b'\t'));
            // In a file of one column, a pair of quotes is the only way to write an empty string.
            let is_quoted_alone = self.width == 1 && text.as_bytes()[splitter.start] == b'"';
            if fields.iter().all(is_blank) && !is_quoted_alone {
                continue;
            }
            if fields.len() != self.width || !fields[named..].iter().all(is_blank) {
                let wanted = if fields.len() == self.width { named } else { self.width };
                return Err(invalid!("line {line} has {} fields where {wanted} are expected", fields.len()));
            }
            for (column, cell) in columns.iter_mut().zip(fields) {
                column.push(*cell);
            }
            places.push(line);
        }
        let (at, unescaped) = (splitter.at, std::mem::take(&mut splitter.unescaped));
        self.line = splitter.line;
        drop(splitter);
        self.rest = text[at..].to_owned();
        self.expected_rows = places.len();
        text.push_str(&unescaped);
        if let Some(null) = &self.null {
            let is_null = |cell: &&mut Cell| text.as_bytes()[cell.range()] == *null.as_bytes();
            columns.iter_mut().flatten().filter(is_null).for_each(|cell| *cell = Cell::NULL);
        }
        Ok(Block::of_cells(text, columns, places))
    }
}

impl Reader for CsvReader {
    fn headings(&self) -> &[Heading] {
        &self.headings
    }

    fn next_block(&mut self) -> Result<Option<Block>> {
        while !(self.needs_more && self.feed.is_done) {
            let text = match self.needs_more {
                true => self.feed.extend(&self.rest, self.line)?,
                false => std::mem::take(&mut self.rest),
            };
            self.needs_more = true;
            let block = self.split(text)?;
            if !block.places.is_empty() {
                return Ok(Some(block));
            }
        }
        Ok(None)
    }

    /// Spreadsheets that write a decimal comma separate their fields with these.
    fn doubts_points(&self) -> bool {
        matches!(self.syntax.delimiter, b';' | b'\t')
    }
}
