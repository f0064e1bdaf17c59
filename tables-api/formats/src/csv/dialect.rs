//! Finding the separator and the header from the first lines.

use std::collections::BTreeMap;

use super::split::{Splitter, Syntax};
use crate::names::Names;
use crate::number::{Mark, Number};
use crate::settings::{Header, Settings};
use crate::time::{Moment, Order};
use crate::{Result, RowError, invalid};

/// Of two that fit equally well, the later wins: it is less likely to be part of a value.
const DELIMITERS: [u8; 4] = *b"|,;\t";
const ROWS: usize = 100;

pub struct Dialect {
    pub syntax: Syntax,
    /// Trimmed, and empty where the header has a gap.
    pub names: Vec<String>,
    /// The fields in a record. Any beyond the names are empty.
    pub width: usize,
    /// Where the records start, and the line there.
    pub start: usize,
    pub line: u64,
}

struct Row {
    cells: Vec<String>,
    start: usize,
    end: usize,
    line: u64,
    last_line: u64,
    follows_blank: bool,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn is_comment(&self) -> bool {
        self.cells[0].starts_with('#')
    }

    fn has_values(&self) -> bool {
        self.cells.iter().any(|cell| is_value(cell))
    }

    fn is_known(&self, known: &Names) -> bool {
        self.cells.iter().filter(|cell| known.find(cell).is_some()).count() * 2 > self.filled()
    }
}

/// The first piece of an input, from the line where the search starts.
struct Head<'a> {
    text: &'a str,
    line: u64,
    is_last: bool,
}

/// `None` if the input has only blank lines.
pub fn sniff(text: &str, is_last: bool, settings: &Settings) -> Result<Option<Dialect>> {
    let mut head = Head { text, line: 1, is_last };
    let first = text.split(['\n', '\r']).next().unwrap_or("").trim_matches('"').as_bytes();
    let announced = match first {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, ..]
            if first[4..].iter().all(|byte| byte == delimiter) =>
        {
            Some(*delimiter)
        }
        _ => None,
    };
    let first_line = match settings.header {
        Header::Line(line) => line,
        _ => 1 + u64::from(announced.is_some()),
    };
    while head.line < first_line && !head.text.is_empty() {
        let rest = &head.text[head.text.find(['\n', '\r']).unwrap_or(head.text.len())..];
        head.text = rest.strip_prefix("\r\n").or_else(|| rest.get(1..)).unwrap_or("");
        head.line += 1;
    }
    let found = match settings.delimiter.or(announced) {
        Some(delimiter) => head.dialect(delimiter, settings)?,
        None => match head.dialect(head.likeliest_delimiter(), settings)? {
            // A lone column's values may hold any of the other separators.
            Some(dialect) if dialect.width == 1 => head.dialect(b',', settings)?,
            found => found,
        },
    };
    match found {
        Some(dialect) => Ok(Some(Dialect { start: dialect.start + text.len() - head.text.len(), ..dialect })),
        None if !is_last => Err(invalid!("the first MiB of the input holds no whole header")),
        None if matches!(settings.header, Header::Line(2..)) && !text.trim().is_empty() => {
            Err(invalid!("header is {first_line}, but the input ends before that line"))
        }
        None => Ok(None),
    }
}

impl Head<'_> {
    /// The first rows that are not blank, and the error that ended them early.
    fn rows(&self, delimiter: u8) -> (Vec<Row>, Option<RowError>) {
        let mut splitter =
            Splitter::new(self.text, self.line, self.is_last, Syntax { delimiter, is_padded: true });
        let mut rows: Vec<Row> = Vec::new();
        while rows.len() < ROWS {
            let line = match splitter.next_record() {
                Ok(Some(line)) => line,
                Ok(None) => break,
                Err(error) => return (rows, Some(error)),
            };
            let cells =
                splitter.fields.iter().map(|cell| splitter.text_of(*cell).trim().to_owned()).collect();
            let follows_blank = rows.last().is_some_and(|before| line > before.last_line + 1);
            let row = Row {
                cells,
                start: splitter.start,
                end: splitter.at,
                line,
                last_line: splitter.line,
                follows_blank,
            };
            if row.filled() > 0 {
                rows.push(row);
            }
        }
        (rows, None)
    }

    fn likeliest_delimiter(&self) -> u8 {
        let scored = DELIMITERS
            .into_iter()
            .filter_map(|delimiter| Some((usual_width(&self.rows(delimiter).0)?, delimiter)));
        scored.max_by_key(|(score, _)| *score).map_or(b',', |(_, delimiter)| delimiter)
    }

    fn dialect(&self, delimiter: u8, settings: &Settings) -> Result<Option<Dialect>> {
        let (rows, error) = self.rows(delimiter);
        if rows.is_empty() {
            return error.map_or(Ok(None), Err);
        }
        let index =
            if settings.header == Header::Detected { find_header(&rows, &settings.known)? } else { 0 };
        let (header, below) = (&rows[index], &rows[index + 1..]);
        let mut later = self.text[header.start..header.end].split(char::from(delimiter)).skip(1);
        let is_padded = delimiter != b'\t'
            && header.filled() > 1
            && later.all(|cell| cell.is_empty() || cell.starts_with(' '));
        let (syntax, mut width) = (Syntax { delimiter, is_padded }, header.cells.len());
        if settings.header == Header::Missing {
            let names = positional_names(&rows, settings)?;
            return Ok(Some(Dialect { syntax, names, width, start: header.start, line: header.line }));
        }
        if header
            .cells
            .iter()
            .any(|name| name.contains(|letter: char| letter.is_control() && !letter.is_whitespace()))
        {
            return Err(invalid!("line {} is not text: give CSV, JSON Lines, Parquet or Arrow", header.line));
        }
        // Either the header or every record may end in separators that the other lacks.
        let mut names = header.cells.clone();
        if let Some(records) = below.first().map(|row| row.cells.len())
            && below.iter().all(|row| row.cells.len() == records && is_empty_from(row, width))
            && is_empty_from(header, records)
        {
            names.truncate(records);
            width = records;
        }
        Ok(Some(Dialect { syntax, names, width, start: header.end, line: header.last_line }))
    }
}

fn is_empty_from(row: &Row, position: usize) -> bool {
    row.cells.iter().skip(position).all(String::is_empty)
}

/// How many rows have the commonest width above one, and that width.
fn usual_width(rows: &[Row]) -> Option<(usize, usize)> {
    let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.cells.len() > 1) {
        *counts.entry(row.cells.len()).or_default() += 1;
    }
    counts.into_iter().map(|(width, count)| (count, width)).max()
}

/// A number or a date. A year is neither, since columns are often named for years.
fn is_value(cell: &str) -> bool {
    let is_year = matches!(cell.parse::<u16>(), Ok(1800..=2100));
    let is_number = [Mark::Point, Mark::Comma].into_iter().any(|mark| Number::parse(cell, mark).is_some());
    let is_date =
        [Order::DayFirst, Order::MonthFirst].into_iter().any(|order| Moment::parse(cell, order).is_some());
    !is_year && (is_number || is_date)
}

/// Skipping a line that is no title would lose it, so each skip needs evidence.
fn find_header(rows: &[Row], known: &Names) -> Result<usize> {
    let first = &rows[0];
    if first.is_known(known) {
        return Ok(0);
    }
    let unclear = |other: &Row| {
        invalid!(
            "cannot tell whether line {} or line {} names the columns: set header to its number, or set delimiter",
            first.line,
            other.line
        )
    };
    let width = usual_width(rows).map_or(1, |(_, width)| width);
    let is_title = |row: &&Row| (row.is_comment() && row.cells.len() != width) || is_empty_from(row, 1);
    let narrow = rows.iter().take_while(|row| row.cells.len() < width).count();
    let has_preamble = rows.get(narrow).is_some_and(|row| row.follows_blank);
    let index = if has_preamble { narrow } else { rows.iter().take_while(is_title).count() };
    if let Some(header) = rows.get(index).filter(|_| index > 0) {
        let is_apart = header.follows_blank || rows[..index].iter().all(Row::is_comment);
        let heads_records = rows.get(index + 1).is_some_and(|next| is_apart || next.has_values());
        if header.is_known(known) || (heads_records && !header.has_values()) {
            return Ok(index);
        }
        let is_table = index * 2 <= rows.len() && rows[index..].iter().all(|row| row.cells.len() == width);
        if is_table && (first.cells.len() < width || !header.has_values()) {
            return Err(unclear(header));
        }
    }
    let is_like_first =
        |row: &Row| first.cells.iter().zip(&row.cells).all(|(a, b)| is_value(a) == is_value(b));
    if first.has_values() && rows.get(1).is_none_or(is_like_first) {
        return Err(invalid!(
            "line {0} looks like a record, not a header: set header to none, or to {0}",
            first.line
        ));
    }
    // Group names leave gaps above the real names.
    if let [_, second, third, ..] = rows
        && first
            .cells
            .iter()
            .zip(&second.cells)
            .skip(1)
            .any(|(above, below)| above.is_empty() && !below.is_empty())
        && second.filled() == width
        && !second.has_values()
        && third.has_values()
    {
        return Err(unclear(second));
    }
    Ok(0)
}

/// Without a header, the fields are the stated columns or the table's, in order.
fn positional_names(rows: &[Row], settings: &Settings) -> Result<Vec<String>> {
    let width = rows[0].cells.len();
    let names = if settings.stated.is_empty() { settings.known.all() } else { settings.stated.as_slice() };
    if names.is_empty() {
        return Ok(vec![String::new(); width]);
    }
    if names.len() > width || !is_empty_from(&rows[0], names.len()) {
        let (line, count) = (rows[0].line, names.len());
        return Err(invalid!(
            "line {line} has {width} fields for {count} columns: name the fields with schema"
        ));
    }
    Ok(names.to_vec())
}
