//! Splitting a piece of CSV into records and fields.
//!
//! simd-csv takes a quote anywhere as the start of a quoted stretch, accepts one that is never closed, and
//! knows no lone CR. So its answer stands only for a record in which none of that can matter. Any other
//! record is split again here.

use memchr::{memchr, memchr2, memchr3};
use simd_csv::{ZeroCopyByteRecord, ZeroCopyReader, ZeroCopyReaderBuilder};

use crate::block::{Cell, Kind};
use crate::limits::{MAX_COLUMNS, PIECE_BYTES};
use crate::text::count_lines;
use crate::{Result, invalid};

#[derive(Clone, Copy)]
pub struct Syntax {
    pub delimiter: u8,
    /// Spaces around a field are not part of it.
    pub is_padded: bool,
}

pub struct Splitter<'a> {
    text: &'a str,
    is_last: bool,
    syntax: Syntax,
    /// Dropped once it has disagreed about where a record ends.
    fast: Option<ZeroCopyReader<&'a [u8]>>,
    /// How much of the text is split, and the line that this reaches.
    pub at: usize,
    pub line: u64,
    /// The latest record, and where it starts.
    pub fields: Vec<Cell>,
    pub start: usize,
    /// Fields that had doubled quotes. Their cells count on from the end of the text.
    pub unescaped: String,
}

impl<'a> Splitter<'a> {
    pub fn new(text: &'a str, line: u64, is_last: bool, syntax: Syntax) -> Self {
        // The library drops a byte order mark, and has no limit on the fields of a long record.
        let is_suited = !syntax.is_padded && !text.starts_with('\u{feff}') && text.len() <= 4 * PIECE_BYTES;
        let fast = is_suited.then(|| {
            ZeroCopyReaderBuilder::with_capacity(32 << 10)
                .delimiter(syntax.delimiter)
                .has_headers(false)
                .flexible(true)
                .from_reader(text.as_bytes())
        });
        Self {
            text,
            is_last,
            syntax,
            fast,
            at: 0,
            line,
            fields: Vec::new(),
            start: 0,
            unescaped: String::new(),
        }
    }

    /// Of a field of the latest record.
    pub fn text_of(&self, cell: Cell) -> &str {
        let range = cell.range();
        match range.start.checked_sub(self.text.len()) {
            Some(start) => &self.unescaped[start..start + range.len()],
            None => &self.text[range],
        }
    }

    /// Fills `fields`, and returns the line that the record starts on. `None` if no whole record is left.
    pub fn next_record(&mut self) -> Result<Option<u64>> {
        let bytes = self.text.as_bytes();
        while let Some(&byte @ (b'\n' | b'\r')) = bytes.get(self.at) {
            self.at += 1;
            self.line += u64::from(byte == b'\n' || bytes.get(self.at) != Some(&b'\n'));
        }
        if self.at == bytes.len() {
            return Ok(None);
        }
        let line = self.line;
        self.start = self.at;
        self.fields.clear();
        let mut expected = None;
        if let Some(fast) = &mut self.fast
            && let Ok(Some(record)) = fast.read_byte_record()
        {
            let end = self.at + record.as_slice().len();
            if end < bytes.len() && take_regular(&record, self.at, &mut self.fields) {
                self.at = end;
                return Ok(Some(line));
            }
            expected = Some(end);
            self.fields.clear();
        }
        let Some(end) = self.split_record()? else { return Ok(None) };
        if expected != Some(end) {
            self.fast = None;
        }
        self.line += count_lines(&bytes[self.at..end]);
        self.at = end;
        Ok(Some(line))
    }

    /// Returns where the record ends, before its line end.
    fn split_record(&mut self) -> Result<Option<usize>> {
        let (bytes, Syntax { delimiter, is_padded }) = (self.text.as_bytes(), self.syntax);
        let is_space = |byte: &&u8| **byte == b' ' && delimiter != b' ';
        let past_spaces = |at: usize| at + bytes[at..].iter().take_while(is_space).count();
        let mut at = self.at;
        loop {
            if self.fields.len() == MAX_COLUMNS {
                return Err(invalid!("line {} has more than {MAX_COLUMNS} columns", self.line));
            }
            if is_padded {
                at = past_spaces(at);
            }
            if bytes.get(at) == Some(&b'"') {
                let Some(end) = self.split_quoted(at + 1)? else { return Ok(None) };
                at = past_spaces(end);
            } else {
                let end =
                    memchr3(delimiter, b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |found| at + found);
                let padding =
                    if is_padded { bytes[at..end].iter().rev().take_while(is_space).count() } else { 0 };
                self.fields.push(unquoted(at, end - padding));
                at = end;
            }
            match bytes.get(at) {
                None => return Ok(self.is_last.then_some(at)),
                Some(b'\n' | b'\r') => return Ok(Some(at)),
                Some(byte) if *byte == delimiter => at += 1,
                Some(_) => {
                    return Err(invalid!(
                        "line {}, field {}: text follows the closing quote; inside quotes, write a quote twice",
                        self.line,
                        self.fields.len()
                    ));
                }
            }
        }
    }

    /// From after the opening quote. Returns the position after the closing one.
    fn split_quoted(&mut self, start: usize) -> Result<Option<usize>> {
        let text = self.text;
        let (bytes, mut at, mut has_doubled) = (text.as_bytes(), start, false);
        loop {
            match memchr(b'"', &bytes[at..]) {
                Some(found) => at += found + 1,
                None if self.is_last => return Err(invalid!("line {}: a quote is never closed", self.line)),
                None => return Ok(None),
            }
            if bytes.get(at) != Some(&b'"') {
                break;
            }
            (at, has_doubled) = (at + 1, true);
        }
        let mut range = start..at - 1;
        if has_doubled {
            let first = text.len() + self.unescaped.len();
            for (index, part) in text[range].split("\"\"").enumerate() {
                self.unescaped.push_str(if index == 0 { "" } else { "\"" });
                self.unescaped.push_str(part);
            }
            range = first..text.len() + self.unescaped.len();
        }
        self.fields.push(Cell::new(range, Kind::Field));
        Ok(Some(at))
    }
}

#[inline]
fn unquoted(start: usize, end: usize) -> Cell {
    Cell::new(start..end, if start == end { Kind::Null } else { Kind::Field })
}

/// False unless every quote is at an end of a field, and the record has one line.
#[inline]
fn take_regular(record: &ZeroCopyByteRecord<'_>, mut at: usize, fields: &mut Vec<Cell>) -> bool {
    if record.len() > MAX_COLUMNS {
        return false;
    }
    let first_special = memchr2(b'"', b'\r', record.as_slice()).map_or(usize::MAX, |found| at + found);
    for field in record.iter() {
        let end = at + field.len();
        fields.push(match field {
            _ if end <= first_special => unquoted(at, end),
            [b'"', inner @ .., b'"'] if memchr3(b'"', b'\n', b'\r', inner).is_none() => {
                Cell::new(at + 1..end - 1, Kind::Field)
            }
            _ if memchr2(b'"', b'\r', field).is_none() => unquoted(at, end),
            _ => return false,
        });
        at = end + 1;
    }
    true
}
