//! Choosing the columns that are not worth a dictionary. The Parquet library finds that out only once one is full,
//! which is slow and leaves larger files.

use std::collections::HashSet;

use arrow_array::{Array, RecordBatch};
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::ColumnPath;
use rayon::prelude::*;

use super::Layout;
use super::columns::Shape;

const SAMPLED_ROWS: usize = 20_000;

/// The layout's properties, for a file that begins with these rows.
pub(super) fn properties_for(layout: &Layout, first: &[RecordBatch]) -> WriterProperties {
    let columns = layout.written.par_iter().enumerate();
    let plain = columns.filter(|(position, column)| {
        matches!(column.shape, Shape::Primitive(_)) && dictionary_pays(first, *position) == Some(false)
    });
    let paths: Vec<_> = plain.map(|(_, column)| ColumnPath::from(column.name())).collect();
    let properties = layout.writer.clone().into_builder();
    paths
        .into_iter()
        .fold(properties, |properties, path| properties.set_column_dictionary_enabled(path, false))
        .build()
}

/// Whether the distinct values and their indices are smaller than the values. `None` if there are none.
fn dictionary_pays(batches: &[RecordBatch], position: usize) -> Option<bool> {
    let data_type = batches.first()?.column(position).data_type();
    let converter = RowConverter::new(vec![SortField::new(data_type.clone())]).ok()?;
    let (mut rows, mut nulls) = (converter.empty_rows(0, 0), 0);
    for values in batches.iter().map(|batch| batch.column(position)) {
        let sample = values.slice(0, values.len().min(SAMPLED_ROWS - rows.num_rows()));
        nulls += sample.null_count();
        converter.append(&mut rows, &[sample]).ok()?;
    }
    let values = Some(rows.num_rows() - nulls).filter(|values| *values > 0)?;
    let distinct: HashSet<&[u8]> = rows.iter().map(|row| row.data()).collect();
    let value_bits = 8 * match data_type {
        DataType::Decimal128(..=18, _) => 8,
        _ => data_type
            .primitive_width()
            .unwrap_or(distinct.iter().map(|value| value.len()).sum::<usize>() / distinct.len()),
    };
    let index_bits = distinct.len().next_power_of_two().ilog2() as usize;
    Some(distinct.len() * value_bits + values * index_bits < values * value_bits)
}
