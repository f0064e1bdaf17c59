//! Avro's binary encoding. Methods that take a type follow its unions, and give `None` for a null.

use bytes::Bytes;

use super::schema::{Field, Type};
use super::{FREE_STEPS, HEAVY_BYTES, MAX_DECODED_BYTES, STEPS_PER_BYTE};
use crate::ParseTurn;
use crate::error::{FileError, Result, malformed, unsupported};

pub(crate) struct Decoder {
    data: Bytes,
    position: usize,
    steps_left: usize,
    memory_left: usize,
    /// The memory of what has been kept, and of the blocks that it shares.
    pub(super) held: usize,
    turn: Option<ParseTurn>,
}

impl Decoder {
    pub fn new(data: Bytes) -> Self {
        let mut decoder = Self {
            data: Bytes::new(),
            position: 0,
            steps_left: FREE_STEPS,
            memory_left: MAX_DECODED_BYTES,
            held: 0,
            turn: None,
        };
        decoder.load(data);
        decoder
    }

    /// Moves on to another block. The budgets carry over, since they are the file's.
    pub fn load(&mut self, data: Bytes) {
        self.steps_left = self.steps_left.saturating_add(data.len().saturating_mul(STEPS_PER_BYTE));
        self.data = data;
        self.position = 0;
    }

    pub fn is_finished(&self) -> bool {
        self.position == self.data.len()
    }

    pub fn step(&mut self) -> Result<()> {
        let left = self.steps_left.checked_sub(1);
        self.steps_left = left.ok_or_else(|| malformed("too many Avro values take no bytes"))?;
        Ok(())
    }

    /// Blocks if that makes the file a heavy one, until it is its turn.
    pub(super) fn hold(&mut self, bytes: usize) {
        self.held += bytes;
        if self.held > HEAVY_BYTES && self.turn.is_none() {
            self.turn = Some(ParseTurn::take(MAX_DECODED_BYTES));
        }
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        let left = self.memory_left.checked_sub(bytes);
        self.memory_left = left
            .ok_or_else(|| unsupported(format!("an Avro file decodes to over {MAX_DECODED_BYTES} bytes")))?;
        self.hold(bytes);
        Ok(())
    }

    /// Adds to a list, within the file's memory budget.
    pub fn keep<T>(&mut self, items: &mut Vec<T>, item: T) -> Result<()> {
        // A list starts with room for four.
        self.spend(size_of::<T>() * if items.is_empty() { 4 } else { 1 })?;
        items.push(item);
        Ok(())
    }

    pub fn take(&mut self, length: usize) -> Result<&[u8]> {
        let end = self.position.checked_add(length).ok_or_else(truncated)?;
        let taken = self.data.get(self.position..end).ok_or_else(truncated)?;
        self.position = end;
        Ok(taken)
    }

    pub(super) fn take_shared(&mut self, length: usize) -> Result<Bytes> {
        let start = self.position;
        self.take(length)?;
        Ok(self.data.slice(start..self.position))
    }

    /// Also gives the bytes that `read` went through.
    pub(super) fn capture<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Bytes)> {
        let start = self.position;
        let value = read(self)?;
        Ok((value, self.data.slice(start..self.position)))
    }

    pub fn take_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        <[u8; N]>::try_from(self.take(N)?).map_err(|_| truncated())
    }

    pub fn varint(&mut self) -> Result<i64> {
        let mut zigzag = 0u64;
        for shift in (0..64u32).step_by(7) {
            let byte = *self.data.get(self.position).ok_or_else(truncated)?;
            self.position += 1;
            if shift == 63 && byte > 1 {
                break;
            }
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(((zigzag >> 1) as i64) ^ -((zigzag & 1) as i64));
            }
        }
        Err(malformed("an Avro integer is longer than 64 bits"))
    }

    pub fn length(&mut self) -> Result<usize> {
        usize::try_from(self.varint()?).map_err(|_| malformed("an Avro length or index is negative"))
    }

    pub(super) fn sized(&mut self) -> Result<Bytes> {
        let length = self.length()?;
        self.take_shared(length)
    }

    pub fn sized_slice(&mut self) -> Result<&[u8]> {
        let length = self.length()?;
        self.take(length)
    }

    /// Visits each item of an array or map.
    pub fn items(&mut self, mut visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = self.varint()?;
            if count == 0 {
                return Ok(());
            }
            // A negative count is followed by the size of the items in bytes.
            if count < 0 {
                self.length()?;
            }
            for _ in 0..count.unsigned_abs() {
                self.step()?;
                visit(self)?;
            }
        }
    }

    /// The type of the next value, which is never a union.
    pub fn resolve<'t>(&mut self, mut ty: &'t Type) -> Result<&'t Type> {
        while let Type::Union(branches) = ty {
            let index = self.length()?;
            ty = branches
                .get(index)
                .ok_or_else(|| malformed(format!("an Avro union has no branch {index}")))?;
        }
        Ok(ty)
    }

    pub fn boolean(&mut self, ty: &Type) -> Result<Option<bool>> {
        match self.resolve(ty)? {
            Type::Null => Ok(None),
            Type::Boolean => Ok(Some(self.take_array::<1>()? != [0])),
            _ => Err(expected("a boolean")),
        }
    }

    pub fn long(&mut self, ty: &Type) -> Result<Option<i64>> {
        match self.resolve(ty)? {
            Type::Null => Ok(None),
            Type::Integer => self.varint().map(Some),
            _ => Err(expected("an integer")),
        }
    }

    pub fn int(&mut self, ty: &Type) -> Result<Option<i32>> {
        self.long(ty)?.map(|n| i32::try_from(n).map_err(|_| expected("a 32-bit integer"))).transpose()
    }

    /// The result shares the block's memory.
    pub fn bytes(&mut self, ty: &Type) -> Result<Option<Bytes>> {
        match self.resolve(ty)? {
            Type::Null => Ok(None),
            Type::Bytes => self.sized().map(Some),
            Type::Fixed(length) => self.take_shared(*length).map(Some),
            _ => Err(expected("bytes")),
        }
    }

    pub fn string(&mut self, ty: &Type) -> Result<Option<String>> {
        let Some(bytes) = self.bytes(ty)? else { return Ok(None) };
        self.spend(bytes.len())?;
        String::from_utf8(bytes.to_vec()).map(Some).map_err(|_| expected("UTF-8 text"))
    }

    pub fn array<T>(
        &mut self,
        ty: &Type,
        mut read: impl FnMut(&mut Self, &Type) -> Result<T>,
    ) -> Result<Option<Vec<T>>> {
        let item_type: &Type = match self.resolve(ty)? {
            Type::Null => return Ok(None),
            Type::Array(item_type) => item_type,
            _ => return Err(expected("an array")),
        };
        let mut items = Vec::new();
        self.items(|decoder| {
            let item = read(decoder, item_type)?;
            decoder.keep(&mut items, item)
        })?;
        Ok(Some(items))
    }

    /// Visits the fields of a record. The visitor must read or skip each one.
    pub fn record(
        &mut self,
        ty: &Type,
        mut visit: impl FnMut(&mut Self, &Field) -> Result<()>,
    ) -> Result<()> {
        let Type::Record(fields) = self.resolve(ty)? else { return Err(expected("a record")) };
        self.step()?;
        for field in fields.iter() {
            self.step()?;
            visit(self, field).map_err(|error| match error {
                FileError::Malformed(cause) => malformed(format!("{}: {cause}", field.name)),
                other => other,
            })?;
        }
        Ok(())
    }

    pub fn skip(&mut self, ty: &Type) -> Result<()> {
        match self.resolve(ty)? {
            Type::Null | Type::Union(_) => Ok(()),
            Type::Boolean => self.take(1).map(|_| ()),
            Type::Integer | Type::Enum => self.varint().map(|_| ()),
            Type::Float => self.take(4).map(|_| ()),
            Type::Double => self.take(8).map(|_| ()),
            Type::Bytes => self.sized().map(|_| ()),
            Type::Fixed(length) => self.take(*length).map(|_| ()),
            Type::Array(item_type) => self.items(|decoder| decoder.skip(item_type)),
            Type::Map(value_type) => self.items(|decoder| {
                decoder.sized()?;
                decoder.skip(value_type)
            }),
            record @ Type::Record(_) => self.record(record, |decoder, field| decoder.skip(&field.ty)),
        }
    }
}

pub(super) fn truncated() -> FileError {
    malformed("the Avro data ends early")
}

fn expected(what: &str) -> FileError {
    malformed(format!("expected {what}"))
}
