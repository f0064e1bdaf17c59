//! The arguments of a call: checked, cut into slices, and copied into a module's memory.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};

use crate::{Argument, Declaration, PluginError, Result, ValueType, limits, values};

/// The call's own four words and the result's four. The arguments' columns follow.
pub const HEADER_BYTES: usize = 32;
const COLUMN_BYTES: usize = 16;
const VALIDITY_BYTES: usize = limits::SLICE_ROWS / 8;

/// A column as the ABI has it: the number of values, the addresses of offsets and values, the values' size.
pub type Column = [u32; 4];

fn padded(size: usize) -> usize {
    size.next_multiple_of(8)
}

/// Hands out the aligned pieces of a block of the module's memory, in order.
struct Block<'a> {
    bytes: &'a mut [u8],
    address: u32,
    used: usize,
}

impl Block<'_> {
    fn take(&mut self, size: usize) -> (u32, &mut [u8]) {
        let start = self.used;
        self.used += padded(size);
        (self.address + start as u32, &mut self.bytes[start..self.used])
    }

    fn put(&mut self, bytes: &[u8]) -> u32 {
        let (address, piece) = self.take(bytes.len());
        piece[..bytes.len()].copy_from_slice(bytes);
        address
    }
}

fn copy_bits(bits: &BooleanBuffer, rows: &Range<usize>, to: &mut [u8]) {
    let bits = bits.slice(rows.start, rows.len());
    for (word, bits) in to.as_chunks_mut::<8>().0.iter_mut().zip(bits.bit_chunks().iter_padded()) {
        *word = bits.to_le_bytes();
    }
}

enum Buffers {
    Bits(BooleanBuffer),
    Fixed { values: Buffer, width: usize },
    Variable { offsets: OffsetBuffer<i32>, values: Buffer },
}

impl Buffers {
    /// `array` has the Arrow type of `kind`.
    fn of(kind: ValueType, array: &ArrayRef) -> Self {
        let fixed = |values: &Buffer, width| Self::Fixed { values: values.clone(), width };
        let variable = |offsets: &OffsetBuffer<i32>, values: &Buffer| Self::Variable {
            offsets: offsets.clone(),
            values: values.clone(),
        };
        match kind {
            ValueType::Boolean => Self::Bits(array.as_boolean().values().clone()),
            ValueType::Int => fixed(array.as_primitive::<Int32Type>().values().inner(), 4),
            ValueType::Date => fixed(array.as_primitive::<Date32Type>().values().inner(), 4),
            ValueType::Long | ValueType::Timestamp => {
                fixed(array.as_primitive::<Int64Type>().values().inner(), 8)
            }
            ValueType::Double => fixed(array.as_primitive::<Float64Type>().values().inner(), 8),
            ValueType::String => {
                variable(array.as_string::<i32>().offsets(), array.as_string::<i32>().values())
            }
            ValueType::Binary => {
                variable(array.as_binary::<i32>().offsets(), array.as_binary::<i32>().values())
            }
        }
    }

    /// What `write` takes of a block.
    fn size(&self, rows: &Range<usize>) -> usize {
        match self {
            Self::Bits(_) => padded(rows.len().div_ceil(8)),
            Self::Fixed { width, .. } => padded(rows.len() * width),
            Self::Variable { offsets, .. } => {
                padded(4 * (rows.len() + 1)) + padded((offsets[rows.end] - offsets[rows.start]) as usize)
            }
        }
    }

    fn write(&self, rows: &Range<usize>, block: &mut Block<'_>) -> Column {
        let (offsets, values, size) = match self {
            Self::Bits(bits) => {
                let size = rows.len().div_ceil(8);
                let (address, piece) = block.take(size);
                copy_bits(bits, rows, piece);
                (0, address, size)
            }
            Self::Fixed { values, width } => {
                let values = &values.as_slice()[rows.start * width..rows.end * width];
                (0, block.put(values), values.len())
            }
            Self::Variable { offsets, values } => {
                let (first, last) = (offsets[rows.start], offsets[rows.end]);
                let (address, piece) = block.take(4 * (rows.len() + 1));
                for (word, offset) in
                    piece.as_chunks_mut::<4>().0.iter_mut().zip(&offsets[rows.start..=rows.end])
                {
                    *word = (offset - first).to_le_bytes();
                }
                let values = &values.as_slice()[first as usize..last as usize];
                (address, block.put(values), values.len())
            }
        };
        [rows.len() as u32, offsets, values, size as u32]
    }
}

struct Source {
    buffers: Buffers,
    is_constant: bool,
}

/// A block holds the header, the arguments' columns, the validity, the constants, and one slice of rows.
pub struct Input {
    sources: Vec<Source>,
    rows: usize,
    /// The rows in which any argument is null.
    pub nulls: Option<NullBuffer>,
}

impl Input {
    pub fn new(declaration: &Declaration, arguments: &[Argument], rows: usize) -> Result<Self> {
        if arguments.len() != declaration.parameters.len() {
            return Err(declaration.wrong_count(arguments.len()));
        }
        let (mut sources, mut nulls) = (Vec::new(), None::<NullBuffer>);
        for (parameter, argument) in declaration.parameters.iter().zip(arguments) {
            let (kind, refuse) =
                (parameter.kind, |cause: String| declaration.bad_argument(parameter, &cause));
            let (array, own_nulls) = match argument {
                Argument::Constant(value) => (
                    values::constant(kind, value).map_err(refuse)?,
                    value.is_null().then(|| NullBuffer::new_null(rows)),
                ),
                Argument::Column(array) if *array.data_type() != kind.arrow() => {
                    return Err(refuse(format!("must be of type {kind}, not {}", array.data_type())));
                }
                Argument::Column(array) if array.len() != rows => {
                    return Err(refuse(format!("has {} values for {rows} rows", array.len())));
                }
                Argument::Column(array) => (array.clone(), array.nulls().cloned()),
            };
            nulls = NullBuffer::union(nulls.as_ref(), own_nulls.as_ref());
            let is_constant = matches!(argument, Argument::Constant(_));
            sources.push(Source { buffers: Buffers::of(kind, &array), is_constant });
        }
        Ok(Self { sources, rows, nulls })
    }

    /// The bytes of the columns' values in `rows`.
    pub fn slice_size(&self, rows: &Range<usize>) -> usize {
        self.sources.iter().filter(|source| !source.is_constant).map(|source| source.buffers.size(rows)).sum()
    }

    /// The slices that one instance gets, from the row `start`.
    pub fn batch(&self, mut start: usize) -> Result<Vec<Range<usize>>> {
        let (mut slices, mut bytes) = (Vec::new(), 0);
        let end = self.rows.min(start + limits::BATCH_ROWS);
        while start < end && bytes < limits::BATCH_BYTES {
            let mut slice = start..end.min(start + limits::SLICE_ROWS);
            while slice.len() > 1 && self.slice_size(&slice) > limits::SLICE_BYTES {
                slice.end = start + slice.len() / 2;
            }
            let size = self.slice_size(&slice);
            if size > limits::ROW_BYTES {
                let limit = limits::ROW_BYTES >> 20;
                return Err(PluginError::Invalid(format!("the arguments of one row exceed {limit} MiB")));
            }
            (start, bytes) = (slice.end, bytes + size);
            slices.push(slice);
        }
        Ok(slices)
    }

    /// Where the validity is in a block.
    pub fn validity_start(&self) -> usize {
        HEADER_BYTES + COLUMN_BYTES * self.sources.len()
    }

    /// Where a slice's values are in a block.
    pub fn slice_start(&self) -> usize {
        let constants = self.sources.iter().filter(|source| source.is_constant);
        let constants: usize = constants.map(|source| source.buffers.size(&(0..1))).sum();
        self.validity_start() + VALIDITY_BYTES + constants
    }

    /// Once for an instance. `bytes` is the block, which the module has at `address`.
    pub fn write_constants(&self, bytes: &mut [u8], address: u32) {
        self.write_columns(
            true,
            &(0..1),
            Block { bytes, address, used: self.validity_start() + VALIDITY_BYTES },
        );
    }

    pub fn write_slice(&self, rows: &Range<usize>, bytes: &mut [u8], address: u32) {
        let start = self.validity_start();
        bytes[..HEADER_BYTES].fill(0);
        put_words(bytes, &[rows.len() as u32, address + start as u32]);
        let validity = &mut bytes[start..start + VALIDITY_BYTES];
        match &self.nulls {
            Some(nulls) => copy_bits(nulls.inner(), rows, validity),
            None => validity.fill(u8::MAX),
        }
        self.write_columns(false, rows, Block { bytes, address, used: self.slice_start() });
    }

    fn write_columns(&self, constants: bool, rows: &Range<usize>, mut block: Block<'_>) {
        for (position, source) in self.sources.iter().enumerate() {
            if source.is_constant == constants {
                let column = source.buffers.write(rows, &mut block);
                put_words(&mut block.bytes[HEADER_BYTES + COLUMN_BYTES * position..], &column);
            }
        }
    }
}

fn put_words(to: &mut [u8], words: &[u32]) {
    for (place, word) in to.as_chunks_mut::<4>().0.iter_mut().zip(words) {
        *place = word.to_le_bytes();
    }
}
