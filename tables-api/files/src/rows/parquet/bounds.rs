//! Refuses a footer or a page header that would exhaust the stack or the memory of the parquet crate, which no
//! caller can catch.
//!
//! That crate recurses through the schema, and allocates whatever a list claims. It reads a known field as the type
//! that it expects, whatever the footer declares, so this walk holds each field to that type to see the same values.

use self::Shape::{
    Any, Binary, Bool, Byte, Children, Chunk, Double, Integer, List, Name, PageSize, Schema, Struct,
};
use crate::rows::{malformed, unsupported};
use crate::{FileError, Result};

/// A list or a map takes two levels.
const MAX_SCHEMA_DEPTH: usize = 96;
const MAX_THRIFT_DEPTH: usize = 32;
const MAX_LIST_LENGTH: u64 = 1 << 20;
/// Columns and groups. Each takes a few bytes in the footer, and a thousand in memory.
const MAX_SCHEMA_ELEMENTS: u64 = 1 << 16;
/// In all row groups together.
const MAX_CHUNKS: u64 = 1 << 20;
/// Each column gets a copy of the names of all the groups around it.
const MAX_PATH_BYTES: u64 = 128 << 20;

#[derive(Clone, Copy)]
enum Shape {
    Any,
    Bool,
    Byte,
    Integer,
    Double,
    Binary,
    List(&'static Shape),
    /// Its fields, from id 1.
    Struct(&'static [Shape]),
    /// The list of schema elements, and an element's name and number of children.
    Schema,
    Name,
    Children,
    /// A column chunk.
    Chunk,
    /// That of a page once it is expanded.
    PageSize,
}

// The structures of parquet.thrift. Of those without fields, the crate checks the end itself.
const EMPTY: Shape = Struct(&[]);
const TIME: Shape = Struct(&[Bool, Struct(&[EMPTY; 3])]);
#[rustfmt::skip]
const LOGICAL_TYPE: Shape = Struct(&[
    EMPTY, EMPTY, EMPTY, EMPTY, Struct(&[Integer; 2]), EMPTY, TIME, TIME, Any, Struct(&[Byte, Bool]),
    EMPTY, EMPTY, EMPTY, EMPTY, EMPTY, Struct(&[Byte]), Struct(&[Binary]), Struct(&[Binary, Integer]),
]);
const SCHEMA_ELEMENT: Shape =
    Struct(&[Integer, Integer, Integer, Name, Children, Integer, Integer, Integer, Integer, LOGICAL_TYPE]);
const INTEGERS: Shape = List(&Integer);
const STATISTICS: Shape = Struct(&[Binary, Binary, Integer, Integer, Binary, Binary, Bool, Bool]);
const ENCODING_STATS: Shape = List(&Struct(&[Integer; 3]));
const SIZE_STATISTICS: Shape = Struct(&[Integer, INTEGERS, INTEGERS]);
const GEOSPATIAL_STATISTICS: Shape = Struct(&[Struct(&[Double; 8]), INTEGERS]);
#[rustfmt::skip]
const COLUMN_METADATA: Shape = Struct(&[
    Integer, INTEGERS, Any, Integer, Integer, Integer, Integer, Any, Integer, Integer,
    Integer, STATISTICS, ENCODING_STATS, Integer, Integer, SIZE_STATISTICS, GEOSPATIAL_STATISTICS,
]);
const COLUMN_CRYPTO: Shape = Struct(&[EMPTY, Struct(&[List(&Binary), Binary])]);
const COLUMN_CHUNK: Shape =
    Struct(&[Binary, Integer, COLUMN_METADATA, Integer, Integer, Integer, Integer, COLUMN_CRYPTO, Binary]);
const SORTING_COLUMNS: Shape = List(&Struct(&[Integer, Bool, Bool]));
const ROW_GROUP: Shape = Struct(&[List(&Chunk), Integer, Integer, SORTING_COLUMNS, Integer, Any, Integer]);
const KEY_VALUES: Shape = List(&Struct(&[Binary; 2]));
const COLUMN_ORDERS: Shape = List(&Struct(&[EMPTY]));
const ENCRYPTION: Shape = Struct(&[Struct(&[Binary, Binary, Bool]); 2]);
const FILE_METADATA: &[Shape] =
    &[Integer, Schema, Integer, List(&ROW_GROUP), KEY_VALUES, Binary, COLUMN_ORDERS, ENCRYPTION, Binary];
// The crate skips the statistics in these.
const DATA_PAGE: Shape = Struct(&[Integer; 4]);
const DICTIONARY_PAGE: Shape = Struct(&[Integer, Integer, Bool]);
const DATA_PAGE_V2: Shape = Struct(&[Integer, Integer, Integer, Integer, Integer, Integer, Bool]);
const PAGE_HEADER: &[Shape] =
    &[Integer, PageSize, Integer, Integer, DATA_PAGE, EMPTY, DICTIONARY_PAGE, DATA_PAGE_V2];

pub(super) fn check_footer(footer: &[u8]) -> Result<()> {
    Walk { rest: footer, ..Walk::default() }.fields(FILE_METADATA, 0)
}

/// The size that a page says it expands to, if `bytes` start with a whole and sound header.
pub(super) fn declared_page_size(bytes: &[u8]) -> Option<usize> {
    let mut walk = Walk { rest: bytes, ..Walk::default() };
    walk.fields(PAGE_HEADER, 0).ok()?;
    usize::try_from(walk.page_size).ok()
}

fn damaged() -> FileError {
    malformed("the Parquet footer is damaged")
}

/// Through Thrift's compact encoding.
#[derive(Default)]
struct Walk<'a> {
    rest: &'a [u8],
    /// These two are of the last schema element.
    name_bytes: u64,
    children: i64,
    path_bytes: u64,
    chunks: u64,
    page_size: i64,
}

impl Walk<'_> {
    fn byte(&mut self) -> Result<u8> {
        let (&first, rest) = self.rest.split_first().ok_or_else(damaged)?;
        self.rest = rest;
        Ok(first)
    }

    fn skip(&mut self, length: u64) -> Result<()> {
        let length = usize::try_from(length).map_err(|_| damaged())?;
        self.rest = self.rest.get(length..).ok_or_else(damaged)?;
        Ok(())
    }

    fn unsigned(&mut self) -> Result<u64> {
        let mut value = 0u64;
        for shift in (0..64u32).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(damaged())
    }

    fn signed(&mut self) -> Result<i64> {
        let zigzag = self.unsigned()?;
        Ok(((zigzag >> 1) as i64) ^ -((zigzag & 1) as i64))
    }

    /// Gives its length.
    fn binary(&mut self) -> Result<u64> {
        let length = self.unsigned()?;
        self.skip(length).map(|()| length)
    }

    /// `kind` is Thrift's number for the declared type.
    fn value(&mut self, kind: u8, shape: Shape, depth: usize) -> Result<()> {
        match (kind, shape) {
            (1 | 2, Bool | Any) => {}
            (3, Byte | Any) => self.skip(1)?,
            (4..=6, Integer | Any) => _ = self.unsigned()?,
            (4..=6, Children) => self.children = self.signed()?,
            (4..=6, PageSize) => self.page_size = self.signed()?,
            (7, Double | Any) => self.skip(8)?,
            (8, Binary | Any) => _ = self.binary()?,
            (8, Name) => self.name_bytes = self.binary()?,
            _ if depth > MAX_THRIFT_DEPTH => return Err(damaged()),
            (9, Schema) => self.schema(depth + 1)?,
            (9, List(element)) => self.list(*element, depth + 1)?,
            (9, Any) => self.list(Any, depth + 1)?,
            (12, Chunk) if self.chunks == MAX_CHUNKS => {
                return Err(unsupported(format!("a Parquet file has more than {MAX_CHUNKS} column chunks")));
            }
            (12, Chunk) => {
                self.chunks += 1;
                self.value(kind, COLUMN_CHUNK, depth)?;
            }
            (12, Struct(fields)) => self.fields(fields, depth + 1)?,
            (12, Any) => self.fields(&[], depth + 1)?,
            _ => return Err(damaged()),
        }
        Ok(())
    }

    fn fields(&mut self, shapes: &[Shape], depth: usize) -> Result<()> {
        let mut id = 0i64;
        loop {
            let header = self.byte()?;
            id = match (header >> 4, header & 0x0f) {
                (_, 0) => return Ok(()),
                (0, _) => self.signed()?,
                (step, _) => id + i64::from(step),
            };
            i16::try_from(id).map_err(|_| damaged())?;
            let position = usize::try_from(id - 1).ok();
            let shape = position.and_then(|position| shapes.get(position));
            self.value(header & 0x0f, shape.copied().unwrap_or(Any), depth)?;
        }
    }

    /// The type of the elements, and their number.
    fn list_header(&mut self) -> Result<(u8, u64)> {
        let header = self.byte()?;
        let length = if header >> 4 == 15 { self.unsigned()? } else { u64::from(header >> 4) };
        // A footer has no list of booleans, and the crate would skip one wrongly.
        if length > self.rest.len() as u64 || (length > 0 && matches!(header & 0x0f, 1 | 2)) {
            return Err(damaged());
        }
        if length > MAX_LIST_LENGTH {
            return Err(unsupported(format!("a list in the Parquet footer has {length} entries")));
        }
        Ok((header & 0x0f, length))
    }

    fn list(&mut self, element: Shape, depth: usize) -> Result<()> {
        let (kind, length) = self.list_header()?;
        (0..length).try_for_each(|_| self.value(kind, element, depth))
    }

    /// The elements come depth first, each with the number of its children.
    fn schema(&mut self, depth: usize) -> Result<()> {
        let (kind, length) = self.list_header()?;
        if length > MAX_SCHEMA_ELEMENTS {
            return Err(unsupported(format!("a Parquet schema has more than {MAX_SCHEMA_ELEMENTS} columns")));
        }
        // For each group around the element, the children still to come and the bytes of its path.
        let mut groups: Vec<(u64, u64)> = Vec::new();
        for _ in 0..length {
            (self.name_bytes, self.children) = (0, 0);
            self.value(kind, SCHEMA_ELEMENT, depth)?;
            let children = u64::try_from(self.children).ok().filter(|n| *n < length).ok_or_else(damaged)?;
            while groups.last().is_some_and(|(left, _)| *left == 0) {
                groups.pop();
            }
            let mut path = self.name_bytes + size_of::<String>() as u64;
            if let Some((left, outer_path)) = groups.last_mut() {
                *left -= 1;
                path += *outer_path;
            }
            self.path_bytes += path;
            if self.path_bytes > MAX_PATH_BYTES {
                return Err(unsupported("the full names of the Parquet file's columns exceed 128 MiB"));
            }
            if children > 0 && groups.len() > MAX_SCHEMA_DEPTH {
                return Err(unsupported(format!(
                    "a Parquet schema nests more than {MAX_SCHEMA_DEPTH} levels"
                )));
            }
            groups.push((children, path));
        }
        Ok(())
    }
}
