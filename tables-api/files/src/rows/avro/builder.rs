//! Gathers rows into Arrow batches a value at a time, so that a batch can end as soon as it is large enough.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    Time32MillisecondType, Time64MicrosecondType, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, ListArray, MapArray,
    NullArray, PrimitiveArray, RecordBatch, RecordBatchOptions, StringArray, StructArray,
};
use arrow_buffer::{
    ArrowNativeType, BooleanBuffer, Buffer, MutableBuffer, NullBuffer, NullBufferBuilder, OffsetBuffer,
    ScalarBuffer,
};
use arrow_schema::{ArrowError, DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::super::{Batches, malformed, unsupported};
use crate::Result;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;
/// A batch can't end inside a row, so this is the limit on one. It also keeps offsets within 32 bits.
const MAX_BATCH_BYTES: usize = 256 << 20;

/// Nullable whatever the file says, because the members of a null struct are built as nulls.
pub fn field(name: &str, data_type: DataType, id: Option<i32>) -> Field {
    let id = id.map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
    Field::new(name, data_type, true).with_metadata(id.into_iter().collect::<HashMap<_, _>>())
}

pub fn map_type(key: Field, value: Field) -> DataType {
    let pair = Fields::from(vec![key.with_nullable(false), value]);
    DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(pair), false)), false)
}

pub fn decimal_type(precision: u64, scale: u64) -> Result<DataType> {
    if !(1..=38).contains(&precision) || scale > precision {
        return Err(unsupported(format!("a decimal of precision {precision} and scale {scale}")));
    }
    Ok(DataType::Decimal128(precision as u8, scale as i8))
}

pub trait Rows: Send + 'static {
    /// Adds one value to each builder, or gives false at the end of the file.
    fn append_row(&mut self, builders: &mut [Builder], size: &mut BatchSize) -> Result<bool>;
}

pub fn kept_schema(fields: &Fields, kept: &[usize]) -> Result<SchemaRef> {
    if !kept.is_sorted_by(|a, b| a < b) {
        return Err(unsupported("the columns to read are not in the file's order"));
    }
    Schema::new(fields.clone()).project(kept).map(Arc::new).map_err(unsupported)
}

/// Ends after the first error.
pub fn batches(schema: SchemaRef, rows: impl Rows) -> Batches {
    let mut unfinished = Some(rows);
    Box::new(std::iter::from_fn(move || {
        let batch = next_batch(&schema, unfinished.as_mut()?).transpose();
        if !matches!(batch, Some(Ok(_))) {
            unfinished = None;
        }
        batch
    }))
}

fn next_batch(schema: &SchemaRef, rows: &mut impl Rows) -> Result<Option<RecordBatch>> {
    let mut builders = builders_for(schema.fields());
    let mut size = BatchSize(0);
    let mut count = 0;
    while count < BATCH_ROWS && size.0 < BATCH_BYTES && rows.append_row(&mut builders, &mut size)? {
        count += 1;
    }
    if count == 0 {
        return Ok(None);
    }
    let arrays = finish_all(builders).map_err(malformed)?;
    let options = RecordBatchOptions::new().with_row_count(Some(count));
    RecordBatch::try_new_with_options(schema.clone(), arrays, &options).map(Some).map_err(malformed)
}

/// The bytes of the batch so far, counted before they are allocated.
pub struct BatchSize(usize);

impl BatchSize {
    /// Even an empty value counts, which bounds the length of lists.
    fn add_value(&mut self, bytes: usize) -> Result<()> {
        self.0 = self.0.saturating_add(bytes.max(1));
        if self.0 > MAX_BATCH_BYTES {
            return Err(unsupported(format!(
                "a row decodes to over {} bytes",
                MAX_BATCH_BYTES - BATCH_BYTES
            )));
        }
        Ok(())
    }
}

/// One array in the making. The caller must use the methods that suit its type.
pub struct Builder {
    data_type: DataType,
    validity: NullBufferBuilder,
    /// A boolean takes a byte here.
    values: MutableBuffer,
    offsets: Vec<i32>,
    /// A struct's members, a list's elements, or a map's entries, which are structs.
    pub children: Vec<Builder>,
}

impl Builder {
    fn new(data_type: &DataType) -> Self {
        let children = match data_type {
            DataType::Struct(fields) => builders_for(fields),
            DataType::List(item) | DataType::Map(item, _) => vec![Self::new(item.data_type())],
            _ => Vec::new(),
        };
        Self {
            data_type: data_type.clone(),
            validity: NullBufferBuilder::new(0),
            values: MutableBuffer::new(0),
            offsets: vec![0],
            children,
        }
    }

    pub fn push<T: ArrowNativeType>(&mut self, value: T, size: &mut BatchSize) -> Result<()> {
        size.add_value(size_of::<T>())?;
        self.values.push(value);
        self.validity.append_non_null();
        Ok(())
    }

    pub fn push_fixed(&mut self, value: &[u8], size: &mut BatchSize) -> Result<()> {
        size.add_value(value.len())?;
        self.values.extend_from_slice(value);
        self.validity.append_non_null();
        Ok(())
    }

    pub fn push_bytes(&mut self, value: &[u8], size: &mut BatchSize) -> Result<()> {
        self.push_bytes_with(value.len(), size, |values| {
            values.extend_from_slice(value);
            Ok(())
        })
    }

    /// `write` must add exactly `length` bytes.
    pub fn push_bytes_with(
        &mut self,
        length: usize,
        size: &mut BatchSize,
        write: impl FnOnce(&mut MutableBuffer) -> Result<()>,
    ) -> Result<()> {
        size.add_value(length.saturating_add(size_of::<i32>()))?;
        write(&mut self.values)?;
        self.offsets.push(self.values.len() as i32);
        self.validity.append_non_null();
        Ok(())
    }

    /// Follows the values of the members.
    pub fn end_struct(&mut self, size: &mut BatchSize) -> Result<()> {
        self.validity.append_non_null();
        size.add_value(0)
    }

    /// Follows the elements of a list or the entries of a map.
    pub fn end_list(&mut self, size: &mut BatchSize) -> Result<()> {
        self.offsets.push(self.children[0].validity.len() as i32);
        self.validity.append_non_null();
        size.add_value(size_of::<i32>())
    }

    pub fn push_null(&mut self, size: &mut BatchSize) -> Result<()> {
        self.validity.append_null();
        let width = match &self.data_type {
            DataType::Struct(_) => {
                self.children.iter_mut().try_for_each(|member| member.push_null(size))?;
                0
            }
            DataType::Utf8 | DataType::Binary | DataType::List(_) | DataType::Map(..) => {
                self.offsets.push(self.offsets[self.offsets.len() - 1]);
                return size.add_value(size_of::<i32>());
            }
            DataType::Boolean => 1,
            DataType::FixedSizeBinary(width) => *width as usize,
            other => other.primitive_width().unwrap_or(0),
        };
        size.add_value(width)?;
        self.values.extend_zeros(width);
        Ok(())
    }

    fn finish(mut self) -> Result<ArrayRef, ArrowError> {
        use {DataType as D, TimeUnit as U};
        let length = self.validity.len();
        let nulls = self.validity.finish();
        let values = Buffer::from(self.values);
        let offsets = OffsetBuffer::new(ScalarBuffer::from(self.offsets));
        let mut children = finish_all(self.children)?;
        let array: ArrayRef = match &self.data_type {
            D::Null => Arc::new(NullArray::new(length)),
            D::Boolean => Arc::new(BooleanArray::new(
                BooleanBuffer::collect_bool(length, |row| values[row] != 0),
                nulls,
            )),
            D::Utf8 => Arc::new(StringArray::try_new(offsets, values, nulls)?),
            D::Binary => Arc::new(BinaryArray::try_new(offsets, values, nulls)?),
            D::FixedSizeBinary(width) => Arc::new(FixedSizeBinaryArray::try_new(*width, values, nulls)?),
            D::Struct(fields) => {
                Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, length)?)
            }
            D::List(item) => Arc::new(ListArray::try_new(item.clone(), offsets, children.remove(0), nulls)?),
            D::Map(item, _) => {
                let entries = StructArray::from(children[0].to_data());
                Arc::new(MapArray::try_new(item.clone(), offsets, entries, nulls, false)?)
            }
            other => {
                let build = match other {
                    D::Int8 => primitive::<Int8Type>,
                    D::Int16 => primitive::<Int16Type>,
                    D::Int32 => primitive::<Int32Type>,
                    D::Int64 => primitive::<Int64Type>,
                    D::Float32 => primitive::<Float32Type>,
                    D::Float64 => primitive::<Float64Type>,
                    D::Decimal128(..) => primitive::<Decimal128Type>,
                    D::Date32 => primitive::<Date32Type>,
                    D::Time32(U::Millisecond) => primitive::<Time32MillisecondType>,
                    D::Time64(U::Microsecond) => primitive::<Time64MicrosecondType>,
                    D::Timestamp(U::Millisecond, _) => primitive::<TimestampMillisecondType>,
                    D::Timestamp(U::Microsecond, _) => primitive::<TimestampMicrosecondType>,
                    D::Timestamp(U::Nanosecond, _) => primitive::<TimestampNanosecondType>,
                    _ => return Err(ArrowError::NotYetImplemented(format!("building {other}"))),
                };
                build(other, values, nulls)?
            }
        };
        Ok(array)
    }
}

fn builders_for(fields: &Fields) -> Vec<Builder> {
    fields.iter().map(|field| Builder::new(field.data_type())).collect()
}

fn finish_all(builders: Vec<Builder>) -> Result<Vec<ArrayRef>, ArrowError> {
    builders.into_iter().map(Builder::finish).collect()
}

fn primitive<T: ArrowPrimitiveType>(
    data_type: &DataType,
    values: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, ArrowError> {
    let array = PrimitiveArray::<T>::try_new(ScalarBuffer::from(values), nulls)?;
    Ok(Arc::new(array.with_data_type(data_type.clone())))
}
