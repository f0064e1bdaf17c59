//! Checks what a module returns for each slice, and gathers it into one array.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Float64Array, Int32Array, Int64Array, StringArray,
};
use arrow_buffer::{BooleanBufferBuilder, Buffer, MutableBuffer, NullBuffer, OffsetBuffer};

use crate::input::Column;
use crate::sandbox::Sandbox;
use crate::{Result, ValueType, limits};

pub struct Output {
    kind: ValueType,
    validity: BooleanBufferBuilder,
    booleans: BooleanBufferBuilder,
    offsets: Vec<i32>,
    values: MutableBuffer,
}

impl Output {
    pub fn new(kind: ValueType, rows: usize) -> Self {
        let has_offsets = matches!(kind, ValueType::String | ValueType::Binary);
        let mut offsets = Vec::with_capacity(if has_offsets { rows + 1 } else { 1 });
        offsets.push(0);
        Self {
            kind,
            validity: BooleanBufferBuilder::new(rows),
            booleans: BooleanBufferBuilder::new(0),
            offsets,
            values: MutableBuffer::new(rows * kind.arrow().primitive_width().unwrap_or(0)),
        }
    }

    /// `validity` is the address of the slice's bitmap.
    pub fn append(
        &mut self,
        sandbox: &Sandbox,
        rows: usize,
        validity: u32,
        result: Column,
    ) -> Result<(), String> {
        let [length, offsets, values, size] = result;
        if length as usize != rows {
            return Err(format!("it returned {length} values for {rows} rows"));
        }
        let due = match self.kind {
            ValueType::Boolean => rows.div_ceil(8),
            ValueType::Int | ValueType::Date => 4 * rows,
            ValueType::Long | ValueType::Double | ValueType::Timestamp => 8 * rows,
            ValueType::String | ValueType::Binary => {
                self.append_offsets(sandbox.read(offsets, 4 * (rows + 1))?, size)?;
                size as usize
            }
        };
        if size as usize != due {
            return Err(format!("it returned {size} bytes of values, where {rows} rows take {due}"));
        }
        let values = sandbox.read(values, due)?;
        match self.kind {
            ValueType::Boolean => self.booleans.append_packed_range(0..rows, values),
            _ => self.values.extend_from_slice(values),
        }
        self.validity.append_packed_range(0..rows, sandbox.read(validity, rows.div_ceil(8))?);
        Ok(())
    }

    fn append_offsets(&mut self, bytes: &[u8], size: u32) -> Result<(), String> {
        let (words, offset) = (bytes.as_chunks::<4>().0, |word: &[u8; 4]| u32::from_le_bytes(*word));
        // An offset that falls shows as a huge length.
        let lengths =
            words.iter().zip(&words[1..]).map(|(start, end)| offset(end).wrapping_sub(offset(start)));
        let longest = lengths.fold(0, u32::max);
        if words.first().map(offset) != Some(0) || words.last().map(offset) != Some(size) || longest > size {
            return Err("it returned offsets that do not rise from 0 to the size of the values".into());
        }
        if longest > limits::RESULT_BYTES {
            return Err(format!(
                "it returned a value of {longest} bytes, and the limit is {}",
                limits::RESULT_BYTES
            ));
        }
        let before = self.values.len();
        if i32::try_from(before + size as usize).is_err() {
            return Err("it returned more than 2 GiB in all".into());
        }
        self.offsets.extend(words[1..].iter().map(|word| before as i32 + offset(word) as i32));
        Ok(())
    }

    /// A row of `null_arguments` is null whatever the module said.
    pub fn finish(mut self, null_arguments: Option<&NullBuffer>) -> Result<ArrayRef, String> {
        let returned = NullBuffer::new(self.validity.finish());
        let nulls = NullBuffer::union(Some(&returned), null_arguments).filter(|nulls| nulls.null_count() > 0);
        let (offsets, values) = (OffsetBuffer::<i32>::new(self.offsets.into()), Buffer::from(self.values));
        let array: ArrayRef = match self.kind {
            ValueType::Boolean => Arc::new(BooleanArray::new(self.booleans.finish(), nulls)),
            ValueType::Int => Arc::new(Int32Array::new(values.into(), nulls)),
            ValueType::Date => Arc::new(Date32Array::new(values.into(), nulls)),
            ValueType::Long | ValueType::Timestamp => Arc::new(Int64Array::new(values.into(), nulls)),
            ValueType::Double => Arc::new(Float64Array::new(values.into(), nulls)),
            ValueType::Binary => Arc::new(BinaryArray::new(offsets, values, nulls)),
            ValueType::String => Arc::new(
                StringArray::try_new(offsets, values, nulls)
                    .map_err(|_| "it returned a string that is not UTF-8")?,
            ),
        };
        Ok(array)
    }
}
