//! Records as every format hands them over, before they have a table's types.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use arrow_schema::FieldRef;

use crate::Result;

/// What the input itself says about a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The record does not mention the column.
    Absent,
    Null,
    /// From CSV, so it may spell anything.
    Field,
    /// A JSON string, which may be an ISO date.
    String,
    /// A number or a boolean as JSON spells it.
    Literal,
    /// A JSON object or array.
    Nested,
    /// Declared to be a string.
    Text,
    /// Declared to be a time of day.
    Time,
    /// Declared to be binary, and spelled in base64.
    Bytes,
    /// Declared to be a decimal of this precision.
    Decimal(u8),
}

/// A value, as a stretch of a text that is kept beside it.
#[derive(Clone, Copy)]
pub struct Cell {
    start: u32,
    end: u32,
    pub kind: Kind,
}

impl Cell {
    pub const ABSENT: Self = Self { start: 0, end: 0, kind: Kind::Absent };
    pub const NULL: Self = Self { start: 0, end: 0, kind: Kind::Null };

    /// The limits keep every text far below 4 GiB.
    pub fn new(range: Range<usize>, kind: Kind) -> Self {
        Self { start: range.start as u32, end: range.end as u32, kind }
    }

    /// Adds `value` to the end of `text`.
    pub fn append(text: &mut String, value: &str, kind: Kind) -> Self {
        text.push_str(value);
        Self::new(text.len() - value.len()..text.len(), kind)
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn is_null(self) -> bool {
        matches!(self.kind, Kind::Absent | Kind::Null)
    }
}

#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub text: &'a str,
    pub cells: &'a [Cell],
}

impl<'a> Cells<'a> {
    /// The text for any type but string: trimmed, and `None` for a null or a blank CSV field.
    pub fn value(self, cell: Cell) -> Option<&'a str> {
        let text = self.text[cell.range()].trim();
        let is_blank = cell.kind == Kind::Field && text.is_empty();
        (!cell.is_null() && !is_blank).then_some(text)
    }
}

/// A column that owns its text.
#[derive(Default)]
pub struct Texts {
    pub text: String,
    pub cells: Vec<Cell>,
}

impl Texts {
    pub fn push(&mut self, value: &str, kind: Kind) {
        self.cells.push(Cell::append(&mut self.text, value, kind));
    }

    pub fn view(&self) -> Cells<'_> {
        Cells { text: &self.text, cells: &self.cells }
    }
}

pub enum Column {
    Cells(Vec<Cell>),
    Typed(ArrayRef),
}

/// One or more records.
pub struct Block {
    pub text: String,
    /// In the order of the reader's headings. Those that JSON has yet to show are missing.
    pub columns: Vec<Column>,
    /// The line or row number of each record.
    pub places: Vec<u64>,
    pub deletes: Option<BooleanBuffer>,
    /// About how much memory it takes.
    pub bytes: usize,
}

impl Block {
    pub fn of_cells(text: String, columns: Vec<Vec<Cell>>, places: Vec<u64>) -> Self {
        let bytes = text.len() + places.len() * (columns.len() + 1) * size_of::<Cell>();
        let columns = columns.into_iter().map(Column::Cells).collect();
        Self { text, columns, places, deletes: None, bytes }
    }
}

#[derive(Clone)]
pub struct Heading {
    /// As the table spells it, if the table has the column.
    pub name: String,
    /// The type, in a format that has types.
    pub field: Option<FieldRef>,
    /// It becomes a new column only if it has a value.
    pub is_tentative: bool,
}

pub trait Reader: Send {
    /// The columns so far.
    fn headings(&self) -> &[Heading];

    fn next_block(&mut self) -> Result<Option<Block>>;

    /// Whether the input may come from where `1.234` is more than a thousand.
    fn doubts_points(&self) -> bool {
        false
    }
}
