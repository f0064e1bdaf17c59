//! What a table's schema and properties say about the files to write.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::str::FromStr;
use std::sync::Arc;

use iceberg::spec::{NameMapping, PrimitiveType, Schema};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};

use super::columns::{Column, Shape, stored_types};
use super::metrics::{Leaf, Mode};
use super::{Input, RangeSource, unsupported};
use crate::{FileError, Result};

const CODEC: &str = "write.parquet.compression-codec";
const LEVEL: &str = "write.parquet.compression-level";
const DEFAULT_ROW_GROUP_BYTES: usize = 128 << 20;
/// A row group is buffered whole, so a larger setting is lowered to this.
const MAX_ROW_GROUP_BYTES: usize = 512 << 20;
const DEFAULT_PAGE_BYTES: usize = 1 << 20;
const BLOOM_FALSE_POSITIVES: f64 = 0.01;
/// Bounds come from the footer's statistics, which are cut to this unless a column wants more.
const STATISTICS_BYTES: usize = 64;

type Properties = BTreeMap<String, String>;

/// The schema and the settings that the outputs of one table share.
pub struct Layout {
    pub(super) columns: Vec<Column>,
    pub(super) root: TypePtr,
    pub(super) leaves: Vec<Leaf>,
    pub(super) mapping: Option<NameMapping>,
    pub(super) writer: WriterProperties,
    pub(super) row_group_bytes: usize,
}

impl Layout {
    pub fn new(schema: &Schema, properties: &BTreeMap<String, String>) -> Result<Self> {
        let columns = Column::from_fields(schema.as_struct().fields(), 0)?;
        let root = ParquetType::group_type_builder("table").with_fields(stored_types(&columns));
        let root = Arc::new(root.build().map_err(unsupported)?);

        let default_mode =
            setting(properties, "write.metadata.metrics.default")?.unwrap_or(Mode::Truncate(16));
        let modes = by_column::<Mode>(schema, properties, "write.metadata.metrics.column.")?;
        let mut leaves = Vec::new();
        for column in &columns {
            collect_leaves(column, false, &|id| modes.get(&id).copied().unwrap_or(default_mode), &mut leaves);
        }

        let page_bytes = setting(properties, "write.parquet.page-size-bytes")?.unwrap_or(DEFAULT_PAGE_BYTES);
        let row_group_bytes = setting(properties, "write.parquet.row-group-size-bytes")?
            .unwrap_or(DEFAULT_ROW_GROUP_BYTES)
            .clamp(1, MAX_ROW_GROUP_BYTES);
        let short_bounds = leaves.iter().all(|leaf| leaf.bound_bytes() <= STATISTICS_BYTES);
        let mut writer = WriterProperties::builder()
            .set_compression(compression(properties)?)
            .set_data_page_size_limit(page_bytes.clamp(1, MAX_ROW_GROUP_BYTES))
            .set_statistics_truncate_length(short_bounds.then_some(STATISTICS_BYTES));
        let blooms = by_column::<bool>(schema, properties, "write.parquet.bloom-filter-enabled.column.")?;
        for (leaf, stored) in leaves.iter().zip(SchemaDescriptor::new(root.clone()).columns()) {
            if blooms.get(&leaf.id) == Some(&true) && leaf.primitive != PrimitiveType::Boolean {
                writer = writer
                    .set_column_bloom_filter_enabled(stored.path().clone(), true)
                    .set_column_bloom_filter_fpp(stored.path().clone(), BLOOM_FALSE_POSITIVES);
            }
        }

        // A broken mapping stops only the files that need one.
        let mapping = properties.get("schema.name-mapping.default").and_then(|json| json.parse().ok());
        Ok(Self { columns, root, leaves, mapping, writer: writer.build(), row_group_bytes })
    }

    /// Reads a file's footer and decides whether its columns can be copied.
    ///
    /// `constants` are the source field ids of identity partitions. Readers take such a column
    /// from the manifest when the file lacks it, so it cannot be filled with nulls.
    pub fn open(&self, source: Arc<dyn RangeSource>, constants: &HashSet<i32>) -> Result<Input> {
        Input::open(self, source, constants)
    }
}

/// Appends the primitive columns in the order in which Parquet stores them.
fn collect_leaves(column: &Column, repeated: bool, mode_of: &dyn Fn(i32) -> Mode, leaves: &mut Vec<Leaf>) {
    if let Shape::Primitive(primitive) = &column.shape {
        leaves.push(Leaf { id: column.id, primitive: primitive.clone(), repeated, mode: mode_of(column.id) });
    }
    let repeated = repeated || matches!(column.shape, Shape::List(_) | Shape::Map(..));
    for child in column.children() {
        collect_leaves(child, repeated, mode_of, leaves);
    }
}

fn compression(properties: &Properties) -> Result<Compression> {
    let codec = setting::<String>(properties, CODEC)?;
    let leveled = match codec.as_deref().unwrap_or("zstd") {
        "zstd" => ZstdLevel::try_new(setting(properties, LEVEL)?.unwrap_or(3)).map(Compression::ZSTD),
        "gzip" => GzipLevel::try_new(setting(properties, LEVEL)?.unwrap_or(6)).map(Compression::GZIP),
        "brotli" => BrotliLevel::try_new(setting(properties, LEVEL)?.unwrap_or(1)).map(Compression::BROTLI),
        "snappy" => Ok(Compression::SNAPPY),
        // Readers disagree about the framing of the older LZ4 codec.
        "lz4" | "lz4_raw" => Ok(Compression::LZ4_RAW),
        "uncompressed" | "none" => Ok(Compression::UNCOMPRESSED),
        other => return Err(bad_setting(CODEC, other)),
    };
    leveled.map_err(|error| unsupported(format!("table property {LEVEL}: {error}")))
}

fn setting<T: FromStr>(properties: &Properties, key: &str) -> Result<Option<T>> {
    let Some(value) = properties.get(key) else { return Ok(None) };
    value.trim().to_ascii_lowercase().parse().map(Some).map_err(|_| bad_setting(key, value))
}

/// The settings whose key is `prefix` and a column's name, by field id.
fn by_column<T: FromStr>(schema: &Schema, properties: &Properties, prefix: &str) -> Result<HashMap<i32, T>> {
    let mut found = HashMap::new();
    for key in properties.keys() {
        if let Some(id) = key.strip_prefix(prefix).and_then(|name| schema.field_id_by_name(name)) {
            found.extend(setting::<T>(properties, key)?.map(|value| (id, value)));
        }
    }
    Ok(found)
}

fn bad_setting(key: &str, value: &str) -> FileError {
    unsupported(format!("table property {key} has the unusable value {value:?}"))
}
