use nunatak_catalog::metadata::{PartitionSpec, Schema};
pub(crate) fn parse_spec(_text: &str, _schema: &Schema) -> nunatak_catalog::Result<PartitionSpec> { todo!() }
