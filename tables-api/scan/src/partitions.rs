//! A partition's values for people.

use nunatak_catalog::Result;
use nunatak_catalog::metadata::TableMetadata;
use nunatak_files::PartitionValue;
use serde_json::{Value, json};

use crate::columns::Columns;
use crate::filter::Filter;
use crate::layout::Layout;

/// Each field's name, transform and value. `values` are in the spec's order.
pub fn describe_partition(table: &TableMetadata, spec_id: i32, values: Vec<PartitionValue>) -> Result<Value> {
    let columns = Columns::new(table.current_schema(), true);
    let layout = Layout::new(table, spec_id, &columns, &Filter::Always(true))?;
    let values = layout.partition_json(&(spec_id, values), "a data file")?;
    let fields = table.spec(spec_id).into_iter().flat_map(|spec| &spec.fields).zip(values);
    let used = fields.filter(|(field, _)| field.transform != "void");
    Ok(used
        .map(|(field, value)| json!({ "name": field.name, "transform": field.transform, "value": value }))
        .collect())
}
