//! Records from JSON: objects one after another, however they are laid out, or in an array.

mod debezium;
mod values;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;

use crate::block::{Block, Cell, Heading, Reader};
use crate::limits::{BATCH_ROWS, MAX_COLUMNS, PIECE_BYTES};
use crate::names::{check_length, too_many_columns};
use crate::settings::Settings;
use crate::text::{Feed, count_lines};
use crate::{Result, invalid};
use debezium::Envelopes;
pub use values::{Members, Value, cause};

/// Every record of a block has a cell in every column, however few it mentions.
const BLOCK_CELLS: usize = 1 << 18;

pub struct Record<'a> {
    values: Vec<(Cow<'a, str>, Value<'a>)>,
    is_delete: bool,
}

/// Where the reader stands in relation to an outer array.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Outside,
    Opened,
    AfterItem,
    AfterComma,
}

pub struct JsonReader {
    feed: Feed,
    text: String,
    /// The text beyond this may be part of a number, which the parser would take as a wrong one.
    usable: usize,
    at: usize,
    line: u64,
    position: Position,
    envelopes: Envelopes,
    keys: Keys,
}

impl JsonReader {
    pub fn new(feed: Feed, settings: Arc<Settings>) -> Self {
        Self {
            feed,
            text: String::new(),
            usable: 0,
            at: 0,
            line: 1,
            position: Position::Outside,
            envelopes: Envelopes::default(),
            keys: Keys { settings, headings: Vec::new(), columns: HashMap::new(), latest: Vec::new() },
        }
    }

    fn refill(&mut self) -> Result<()> {
        self.text = self.feed.extend(&self.text[self.at..], self.line)?;
        let is_numeric = |letter: char| letter.is_ascii_digit() || "+-.eE".contains(letter);
        self.usable =
            if self.feed.is_done { self.text.len() } else { self.text.trim_end_matches(is_numeric).len() };
        self.at = 0;
        Ok(())
    }

    /// Moves to the start of a record. False at the end of the input.
    fn seek_record(&mut self) -> Result<bool> {
        use Position::{AfterComma, AfterItem, Opened, Outside};
        loop {
            let bytes = self.text.as_bytes();
            let Some(byte) = bytes[..self.usable].get(self.at) else {
                match (self.feed.is_done, self.position) {
                    (false, _) => self.refill()?,
                    (true, Outside) => return Ok(false),
                    (true, _) => return Err(invalid!("line {}: the JSON array is never closed", self.line)),
                }
                continue;
            };
            match (*byte, self.position) {
                (b' ' | b'\t', _) => {}
                (b'\n' | b'\r', _) => {
                    self.line += u64::from(*byte == b'\n' || bytes.get(self.at + 1) != Some(&b'\n'));
                }
                (b'[', Outside) => self.position = Opened,
                (b']', Opened | AfterItem) => self.position = Outside,
                (b',', AfterItem) => self.position = AfterComma,
                (_, AfterItem) => return Err(invalid!("line {}: the JSON array lacks a comma", self.line)),
                _ => return Ok(true),
            }
            self.at += 1;
        }
    }

    /// Adds the next record, or reads more of it. False if it has to wait for another block.
    fn read_record(&mut self, rows: &mut Rows) -> Result<bool> {
        let (rest, line) = (&self.text[self.at..self.usable], self.line);
        let (members, length) = match parse(rest) {
            Ok(parsed) => parsed,
            Err(error) if error.is_eof() && !self.feed.is_done => return self.refill().map(|()| true),
            Err(error) => {
                let later = if error.is_eof() { 0 } else { error.line().saturating_sub(1) as u64 };
                let place = if later == 0 { String::new() } else { format!(" in line {}", line + later) };
                return Err(invalid!("line {line} is not a valid JSON record: {}{place}", cause(&error)));
            }
        };
        let record = match (members, self.keys.settings.debezium) {
            (Some(members), true) => self.envelopes.open(members, self.keys.settings.has_position),
            (Some(members), false) => plain_record(members).map(Some),
            (None, true) => Ok(None),
            (None, false) => Err("the record is null, not an object".to_owned()),
        };
        if let Some(record) = record.map_err(|cause| invalid!("line {line}: {cause}"))? {
            self.keys.resolve(&record).map_err(|error| invalid!("line {line}: {error}"))?;
            if rows.places.len() * self.keys.headings.len() > BLOCK_CELLS {
                return Ok(false);
            }
            rows.push(&record, &self.keys, line)?;
        }
        self.line += count_lines(&rest.as_bytes()[..length]);
        self.at += length;
        if self.position != Position::Outside {
            self.position = Position::AfterItem;
        }
        Ok(true)
    }
}

impl Reader for JsonReader {
    fn headings(&self) -> &[Heading] {
        &self.keys.headings
    }

    fn next_block(&mut self) -> Result<Option<Block>> {
        let mut rows = Rows::default();
        while rows.text.len() < PIECE_BYTES && rows.places.len() < BATCH_ROWS {
            if !self.seek_record()? || !self.read_record(&mut rows)? {
                break;
            }
        }
        let Rows { text, mut columns, places, deletes } = rows;
        if places.is_empty() {
            return Ok(None);
        }
        columns.iter_mut().for_each(|column| column.resize(places.len(), Cell::ABSENT));
        let deletes = deletes.contains(&true).then(|| BooleanBuffer::from(deletes));
        Ok(Some(Block { deletes, ..Block::of_cells(text, columns, places) }))
    }
}

/// The object or the null at the start of the text, and its length.
fn parse(text: &str) -> serde_json::Result<(Option<Members<'_>>, usize)> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Option<Members<'_>>>();
    let members = stream.next().transpose()?.flatten();
    Ok((members, stream.byte_offset()))
}

fn plain_record(members: Members<'_>) -> Result<Record<'_>, String> {
    let mut values = Vec::with_capacity(members.0.len());
    for (name, raw) in members.0 {
        let value = Value::of(raw).map_err(|cause| format!("column {name}: {cause}"))?;
        values.push((name, value));
    }
    Ok(Record { values, is_delete: false })
}

/// Which column each key belongs to.
struct Keys {
    settings: Arc<Settings>,
    headings: Vec<Heading>,
    /// By whether the table has the column, and then by its name there or else in lower case.
    columns: HashMap<(bool, String), usize>,
    /// The keys of the latest records with their columns. The next one mostly has the same.
    latest: Vec<(String, usize)>,
}

impl Keys {
    /// Afterwards `latest` starts with the record's keys.
    fn resolve(&mut self, record: &Record<'_>) -> Result<()> {
        if record.values.len() > MAX_COLUMNS {
            return Err(too_many_columns());
        }
        for (position, (key, _)) in record.values.iter().enumerate() {
            if self.latest.get(position).is_some_and(|(latest, _)| key == latest) {
                continue;
            }
            let entry = (key.to_string(), self.column(key)?);
            match self.latest.get_mut(position) {
                Some(latest) => *latest = entry,
                None => self.latest.push(entry),
            }
        }
        Ok(())
    }

    fn column(&mut self, key: &str) -> Result<usize> {
        check_length(key)?;
        let known = &self.settings.known;
        let key = if key.trim().is_empty() { "column" } else { key };
        let name = known.spell(key);
        let is_known = known.find(key).is_some();
        let spelling = (is_known, if is_known { name.to_owned() } else { name.to_lowercase() });
        let column = *self.columns.entry(spelling).or_insert(self.headings.len());
        if column == MAX_COLUMNS {
            return Err(too_many_columns());
        }
        if column == self.headings.len() {
            self.headings.push(Heading { name: name.to_owned(), field: None, is_tentative: true });
        }
        Ok(column)
    }
}

#[derive(Default)]
struct Rows {
    text: String,
    columns: Vec<Vec<Cell>>,
    places: Vec<u64>,
    deletes: Vec<bool>,
}

impl Rows {
    fn push(&mut self, record: &Record<'_>, keys: &Keys, line: u64) -> Result<()> {
        let row = self.places.len();
        self.columns.resize_with(keys.headings.len(), Vec::new);
        for ((key, value), (_, column)) in record.values.iter().zip(&keys.latest) {
            let cells = &mut self.columns[*column];
            if cells.len() > row {
                let name = &keys.headings[*column].name;
                return Err(invalid!(
                    "line {line}: the key {key} gives column {name} a second value; \
                     if they are two columns, name both in schema"
                ));
            }
            cells.resize(row, Cell::ABSENT);
            cells.push(Cell::append(&mut self.text, &value.text, value.kind));
        }
        self.places.push(line);
        self.deletes.push(record.is_delete);
        Ok(())
    }
}
