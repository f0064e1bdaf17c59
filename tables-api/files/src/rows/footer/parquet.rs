//! The columns and statistics in a Parquet footer, and what engines stumble over in it.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, TimeUnit};
use iceberg::spec::PrimitiveType;
use parquet::basic::{
    ColumnOrder, Compression, ConvertedType, Encoding, LogicalType, Repetition, Type as Physical,
};
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, RowGroupMetaData};
use parquet::schema::types::{ColumnDescriptor, Type};

use super::arrow_hints;
use super::node::{Node, Outline, parts};
use super::statistics::{Ends, Statistics, owned};
use crate::Result;
use crate::rows::metrics::{Side, extreme, null_count};
use crate::rows::parquet::{ParquetFile, check_chunk, chunk_start};
use crate::rows::{RangeSource, malformed};

/// Writers cut statistics to 64 bytes or more, less a broken character. Many never say whether they did.
const SHORTEST_CUT_BYTES: usize = 60;

pub(super) fn outline(source: Arc<dyn RangeSource>) -> Result<Outline> {
    let size = source.size();
    let opened = ParquetFile::open(source)?;
    let file = opened.footer().file_metadata();
    let groups: Vec<_> = opened.footer().row_groups().iter().filter(|group| group.num_rows() > 0).collect();
    for chunk in groups.iter().flat_map(|group| group.columns()) {
        check_chunk(chunk, size)?;
    }
    let mut split_offsets: Vec<i64> =
        groups.iter().filter_map(|group| group.columns().first()).map(chunk_start).collect();
    if !split_offsets.is_sorted_by(|a, b| a < b) {
        split_offsets.clear();
    }

    let mut walk = Walk { file, groups, in_variant: Vec::new(), next_leaf: 0, obstacle: None };
    walk.survey(file.schema(), true);
    let columns = opened.fields().iter().map(|field| walk.node(field)).collect::<Result<Vec<_>>>()?;
    let obstacle = walk.obstacle.or_else(|| arrow_hints::obstacle(file));
    let has_rle_booleans = walk.groups.iter().flat_map(|group| group.columns()).any(has_rle_booleans);
    Ok(Outline { rows: file.num_rows(), columns, split_offsets, obstacle, has_rle_booleans })
}

struct Walk<'a> {
    file: &'a FileMetaData,
    /// Those that have rows.
    groups: Vec<&'a RowGroupMetaData>,
    /// For each leaf, whether it is a member of a variant.
    in_variant: Vec<bool>,
    next_leaf: usize,
    obstacle: Option<String>,
}

impl Walk<'_> {
    /// Notes what the Arrow form of the schema hides.
    fn survey(&mut self, group: &Type, is_root: bool) {
        let info = group.get_basic_info();
        for member in group.get_fields() {
            if self.obstacle.is_none() && !has_standard_layout(group, member) {
                let name = if is_root { member.name() } else { group.name() };
                self.obstacle =
                    Some(format!("column {name} is a list or map in a legacy layout, which DuckDB misreads"));
            }
            if member.is_group() {
                self.survey(member, false);
            } else {
                self.in_variant.push(matches!(info.logical_type_ref(), Some(LogicalType::Variant { .. })));
            }
        }
    }

    fn node(&mut self, field: &FieldRef) -> Result<Node> {
        let (inner, first_leaf) = (parts(field.data_type()), self.next_leaf);
        if inner.is_empty() {
            return self.leaf(field);
        }
        let children = inner.iter().map(|part| self.node(part)).collect::<Result<Vec<_>>>()?;
        let mut node = Node::new(field, children);
        if matches!(field.data_type(), DataType::Struct(_)) {
            node.is_variant =
                node.children[0].children.is_empty() && self.in_variant.get(first_leaf) == Some(&true);
            if node.children.iter().any(|member| member.statistics.nulls == Some(0)) {
                (node.may_be_null, node.statistics.nulls) = (false, Some(0));
            }
        }
        Ok(node)
    }

    fn leaf(&mut self, field: &FieldRef) -> Result<Node> {
        let (index, file) = (self.next_leaf, self.file);
        self.next_leaf += 1;
        let column = file
            .schema_descr()
            .columns()
            .get(index)
            .ok_or_else(|| malformed("a Parquet column is missing"))?;
        let chunks: Vec<&ColumnChunkMetaData> =
            self.groups.iter().map(|&group| group.column(index)).collect();
        let mut node = Node::new(field, Vec::new());
        if column.physical_type() == Physical::INT96 {
            node.primitive = Some(PrimitiveType::Timestamptz);
        } else if column.logical_type_ref() == Some(&LogicalType::Uuid) {
            node.primitive = Some(PrimitiveType::Uuid);
        } else if column.converted_type() == ConvertedType::ENUM {
            node.primitive = Some(PrimitiveType::String);
        }
        if self.obstacle.is_none() {
            let found = type_obstacle(column, field.data_type())
                .or_else(|| chunks.iter().copied().find_map(storage_obstacle));
            self.obstacle = found.map(|what| format!("column {} {what}", column.path().string()));
        }

        let total = |count: fn(&ColumnChunkMetaData) -> Option<i64>| {
            chunks.iter().try_fold(0i64, |sum, &chunk| sum.checked_add(count(chunk).filter(|n| *n >= 0)?))
        };
        let nulls = if column.max_def_level() == 0 { Some(0) } else { total(null_count) };
        node.may_be_null &= nulls != Some(0);
        node.statistics = Statistics {
            size: total(|chunk| Some(chunk.compressed_size())),
            values: total(|chunk| Some(chunk.num_values())),
            ..Statistics::default()
        };
        if column.max_rep_level() == 0 && node.statistics.values == Some(file.num_rows()) {
            node.statistics.nulls = nulls.filter(|nulls| *nulls <= file.num_rows());
            let primitive = node.primitive.as_ref().filter(|_| is_ordered(file, index, column, &chunks));
            node.statistics.ends = primitive.and_then(|primitive| ends(primitive, column, &chunks));
        }
        Ok(node)
    }
}

/// The parts of lists and maps have the names and levels that the format now asks for, and nothing else repeats.
fn has_standard_layout(group: &Type, member: &Type) -> bool {
    let info = member.get_basic_info();
    let repeats = info.has_repetition() && info.repetition() == Repetition::REPEATED;
    let names = || member.get_fields().iter().map(|part| part.name());
    match group.get_basic_info().converted_type() {
        ConvertedType::LIST => member.name() == "list" && member.is_group() && names().count() == 1,
        ConvertedType::MAP => {
            member.name() == "key_value" && member.is_group() && names().eq(["key", "value"])
        }
        _ => !repeats,
    }
}

fn type_obstacle(column: &ColumnDescriptor, data_type: &DataType) -> Option<&'static str> {
    use {ConvertedType as C, DataType as D};
    Some(match (data_type, column.converted_type()) {
        (D::UInt8 | D::UInt16 | D::UInt32 | D::UInt64, _) => "is unsigned, which Spark cannot read",
        (D::Float16, _) => "has 16-bit floats, which Spark cannot read",
        (D::Null, _) => "has the null type, which Spark and PyIceberg cannot read",
        // Iceberg's Java library compares a filter's microseconds with the row groups' milliseconds.
        (D::Timestamp(TimeUnit::Millisecond, _), _) => {
            "counts milliseconds, so Spark's filters would miss rows"
        }
        (D::Time32(_) | D::Time64(TimeUnit::Nanosecond), _) => {
            "is a time in another unit than microseconds, which PyIceberg cannot read"
        }
        (_, C::JSON | C::ENUM | C::BSON) => "is marked as JSON, BSON or an enum, which Spark cannot filter",
        (D::Decimal128(..), _) if column.physical_type() == Physical::BYTE_ARRAY => {
            "has decimals of varying length, which Spark cannot read"
        }
        (D::Binary, _) if column.logical_type_ref().is_some() => {
            "has a type that engines do not read as bytes"
        }
        _ => return None,
    })
}

/// RLE is listed for the levels of any column, so only the lack of PLAIN says that the values have it.
fn has_rle_booleans(chunk: &ColumnChunkMetaData) -> bool {
    chunk.column_type() == Physical::BOOLEAN && chunk.encodings().all(|encoding| encoding != Encoding::PLAIN)
}

fn storage_obstacle(chunk: &ColumnChunkMetaData) -> Option<&'static str> {
    let is_float = matches!(chunk.column_type(), Physical::FLOAT | Physical::DOUBLE);
    match chunk.compression() {
        Compression::BROTLI(_) => Some("is compressed with Brotli, which Spark cannot read"),
        Compression::LZ4 => Some("is compressed with Hadoop's LZ4, which DuckDB cannot read"),
        _ if !is_float && chunk.encodings().any(|encoding| encoding == Encoding::BYTE_STREAM_SPLIT) => {
            Some("is encoded as BYTE_STREAM_SPLIT, which DuckDB reads only for floats")
        }
        _ => None,
    }
}

/// Whether the writer compared values as their type does.
fn is_ordered(
    file: &FileMetaData,
    index: usize,
    column: &ColumnDescriptor,
    chunks: &[&ColumnChunkMetaData],
) -> bool {
    match column.physical_type() {
        Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => {
            // The deprecated fields are in the order of signed bytes.
            let is_current = |chunk: &&ColumnChunkMetaData| {
                null_count(chunk) == Some(chunk.num_values())
                    || chunk.statistics().is_some_and(|statistics| !statistics.is_min_max_deprecated())
            };
            // Until Arrow 4 gave it another name, this writer compared decimals wrongly.
            let has_wrong_decimals = column.converted_type() == ConvertedType::DECIMAL
                && file.created_by().is_some_and(|writer| writer.starts_with("parquet-cpp version"));
            matches!(file.column_order(index), ColumnOrder::TYPE_DEFINED_ORDER(_))
                && !has_wrong_decimals
                && chunks.iter().all(is_current)
        }
        Physical::INT96 => false,
        _ => true,
    }
}

fn ends(
    primitive: &PrimitiveType,
    column: &ColumnDescriptor,
    chunks: &[&ColumnChunkMetaData],
) -> Option<Ends> {
    let mut are_cut = false;
    for statistics in chunks.iter().filter_map(|chunk| chunk.statistics()) {
        let (Some(min), Some(max)) = (statistics.min_bytes_opt(), statistics.max_bytes_opt()) else {
            continue;
        };
        let may_be_cut = !statistics.max_is_exact() && max.len() >= SHORTEST_CUT_BYTES;
        let has_wrong_length = column.physical_type() == Physical::FIXED_LEN_BYTE_ARRAY
            && [min, max].iter().any(|end| end.len() != column.type_length() as usize);
        // A maximum that was cut and still equals the minimum was not rounded up.
        if has_wrong_length || (may_be_cut && min == max) {
            return None;
        }
        are_cut |= may_be_cut;
    }
    let end = |side: Side| owned(primitive, extreme(primitive, chunks, side)?);
    Ends::new(primitive, end(Side::Lower)?, end(Side::Upper)?).map(|ends| Ends { are_cut, ..ends })
}
