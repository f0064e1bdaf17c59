//! What a table's schema and properties say about the files to write.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;
use std::sync::Arc;

use arrow_schema::Fields;
use iceberg::spec::{NestedField, PrimitiveType, Schema, Type};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::WriterProperties;
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};

use super::columns::{Column, Shape, VARIANT_MEMBERS, fields_of, stored_types};
use super::key::{BoundKey, Key};
use super::metrics::{Leaf, Mode};
use super::reader::Reader;
use super::{Batches, SourceFile, unsupported};
use crate::{FileError, Result};

const CODEC: &str = "write.parquet.compression-codec";
const LEVEL: &str = "write.parquet.compression-level";
const DEFAULT_ROW_GROUP_BYTES: usize = 128 << 20;
/// A row group is buffered whole, so a larger setting is lowered to this.
const MAX_ROW_GROUP_BYTES: usize = 512 << 20;
const DEFAULT_PAGE_BYTES: usize = 1 << 20;
const DEFAULT_PAGE_ROWS: usize = 20_000;
const DEFAULT_DICTIONARY_BYTES: usize = 2 << 20;
const BLOOM_FALSE_POSITIVES: f64 = 0.01;
const DEFAULT_BLOOM_BYTES: u64 = 1 << 20;
const MAX_BLOOM_BYTES: u64 = 32 << 20;
/// Without a default mode, only this many columns get metrics.
const INFERRED_METRICS_COLUMNS: usize = 100;
const LINEAGE: [(i32, &str); 2] =
    [(2_147_483_540, "_row_id"), (2_147_483_539, "_last_updated_sequence_number")];
/// Bounds come from the footer's statistics, which are cut to this unless a column wants more.
const STATISTICS_BYTES: usize = 64;
/// A key's bounds are exact up to this many characters, whatever the table's metrics modes.
const KEY_BOUND_LENGTH: usize = 256;

type Properties = BTreeMap<String, String>;

/// The schema and the settings that the outputs of one table share.
pub struct Layout {
    pub(super) schema: Schema,
    pub(super) properties: Properties,
    /// Of the table's columns, and then those of row lineage if it has them.
    pub(super) reader: Reader,
    pub(super) has_lineage: bool,
    /// The reader's columns, and then the key's if there is one.
    pub(super) written: Vec<Column>,
    pub(super) key: Option<BoundKey>,
    pub(super) root: TypePtr,
    pub(super) leaves: Vec<Leaf>,
    pub(super) writer: WriterProperties,
    pub(super) row_group_bytes: usize,
}

impl Layout {
    pub fn new(schema: Schema, properties: &Properties, has_lineage: bool) -> Result<Self> {
        Self::build(schema, properties, has_lineage, None)
    }

    /// The files also hold `key`, and are sorted and split by it. Rows still come in the table's own columns.
    pub fn keyed(schema: Schema, properties: &Properties, has_lineage: bool, key: Key) -> Result<Self> {
        if schema.field_by_id(key.field_id).is_some() {
            return Err(unsupported(format!("a column has the key's field id {}", key.field_id)));
        }
        Self::build(schema, properties, has_lineage, Some(key))
    }

    fn build(schema: Schema, properties: &Properties, has_lineage: bool, key: Option<Key>) -> Result<Self> {
        let mut fields = schema.as_struct().fields().to_vec();
        let lineage =
            |(id, name)| Arc::new(NestedField::optional(id, name, Type::Primitive(PrimitiveType::Long)));
        fields.extend(LINEAGE.into_iter().filter(|_| has_lineage).map(lineage));
        let reader = Reader::new(&fields, properties)?;
        if let Some(key) = &key {
            fields.push(key.field(&fields)?);
        }
        let written = Column::from_fields(&fields, 0)?;
        let key = key.map(|key| BoundKey::new(key, &written)).transpose()?;
        let root = ParquetType::group_type_builder("table").with_fields(stored_types(&written));
        let root = Arc::new(root.build().map_err(unsupported)?);
        let mut leaves = leaves(&schema, &written, properties)?;
        let row_group_bytes = setting(properties, "write.parquet.row-group-size-bytes")?
            .unwrap_or(DEFAULT_ROW_GROUP_BYTES)
            .clamp(1, MAX_ROW_GROUP_BYTES);
        let mut writer = writer_properties(&schema, &root, &leaves, properties)?;
        if let Some(leaf) = leaves.last_mut().filter(|_| key.is_some()) {
            leaf.mode = Mode::Truncate(KEY_BOUND_LENGTH);
            let length = writer.statistics_truncate_length().map(|length| length.max(leaf.bound_bytes()));
            writer = writer.into_builder().set_statistics_truncate_length(length).build();
        }
        let properties = properties.clone();
        Ok(Self {
            schema,
            properties,
            reader,
            has_lineage,
            written,
            key,
            root,
            leaves,
            writer,
            row_group_bytes,
        })
    }

    /// `None` if the files hold no key.
    pub fn key_mark(&self) -> Option<&str> {
        self.key.as_ref().map(|bound| &*bound.key.mark)
    }

    /// The columns as Arrow holds them in memory. Times and timestamps are plain integers.
    pub fn fields(&self) -> Fields {
        fields_of(&self.reader.columns)
    }

    /// Every row of a file, in these columns.
    pub fn read(&self, file: &SourceFile) -> Result<Batches> {
        self.reader.read(file)
    }
}

/// The primitive columns in the order in which Parquet stores them.
fn leaves(schema: &Schema, columns: &[Column], properties: &Properties) -> Result<Vec<Leaf>> {
    let default = setting::<Mode>(properties, "write.metadata.metrics.default")?;
    let inferred = setting(properties, "write.metadata.metrics.max-inferred-column-defaults")?
        .unwrap_or(INFERRED_METRICS_COLUMNS);
    let modes = by_column::<Mode>(schema, properties, "write.metadata.metrics.column.")?;
    let mut leaves = Vec::new();
    columns.iter().for_each(|column| collect_leaves(column, false, &mut leaves));
    for (position, leaf) in leaves.iter_mut().enumerate() {
        let Some(id) = leaf.id else { continue };
        let inferred = if position < inferred { Mode::Truncate(16) } else { Mode::None };
        leaf.mode = modes.get(&id).copied().or(default).unwrap_or(inferred);
    }
    Ok(leaves)
}

fn collect_leaves(column: &Column, repeated: bool, leaves: &mut Vec<Leaf>) {
    let leaf = |id, primitive| Leaf { id, primitive, repeated, mode: Mode::None };
    match &column.shape {
        Shape::Primitive(primitive) => leaves.push(leaf(Some(column.id), primitive.clone())),
        Shape::Variant => leaves.extend(VARIANT_MEMBERS.map(|_| leaf(None, PrimitiveType::Binary))),
        shape => {
            let repeated = repeated || !matches!(shape, Shape::Struct(_));
            column.children().into_iter().for_each(|child| collect_leaves(child, repeated, leaves));
        }
    }
}

fn writer_properties(
    schema: &Schema,
    root: &TypePtr,
    leaves: &[Leaf],
    properties: &Properties,
) -> Result<WriterProperties> {
    let size = |key: &str, default: usize| {
        setting(properties, key).map(|size| size.unwrap_or(default).clamp(1, MAX_ROW_GROUP_BYTES))
    };
    let short_bounds = leaves.iter().all(|leaf| leaf.bound_bytes() <= STATISTICS_BYTES);
    let mut writer = WriterProperties::builder()
        .set_compression(compression(properties)?)
        .set_data_page_size_limit(size("write.parquet.page-size-bytes", DEFAULT_PAGE_BYTES)?)
        .set_data_page_row_count_limit(size("write.parquet.page-row-limit", DEFAULT_PAGE_ROWS)?)
        .set_dictionary_page_size_limit(size("write.parquet.dict-size-bytes", DEFAULT_DICTIONARY_BYTES)?)
        .set_statistics_truncate_length(short_bounds.then_some(STATISTICS_BYTES));

    let blooms = by_column::<bool>(schema, properties, "write.parquet.bloom-filter-enabled.column.")?;
    let rates = by_column::<f64>(schema, properties, "write.parquet.bloom-filter-fpp.column.")?;
    let counts = by_column::<u64>(schema, properties, "write.parquet.bloom-filter-ndv.column.")?;
    let max_bytes =
        setting(properties, "write.parquet.bloom-filter-max-bytes")?.unwrap_or(DEFAULT_BLOOM_BYTES);
    for (leaf, stored) in leaves.iter().zip(SchemaDescriptor::new(root.clone()).columns()) {
        let is_wanted = |id: &i32| blooms.get(id) == Some(&true) && leaf.primitive != PrimitiveType::Boolean;
        let Some(id) = leaf.id.filter(is_wanted) else { continue };
        let rate = rates.get(&id).copied().unwrap_or(BLOOM_FALSE_POSITIVES);
        if !(rate > 0.0 && rate < 1.0) {
            return Err(bad_setting("write.parquet.bloom-filter-fpp", &rate.to_string()));
        }
        // The writer sizes a filter by its number of values, and then shrinks it to what it needs.
        let fitting = max_bytes.min(MAX_BLOOM_BYTES) as f64 * -(1.0 - rate.powf(1.0 / 8.0)).ln();
        let count = counts.get(&id).copied().unwrap_or(u64::MAX).min(fitting as u64).max(1);
        writer = writer
            .set_column_bloom_filter_fpp(stored.path().clone(), rate)
            .set_column_bloom_filter_ndv(stored.path().clone(), count);
    }
    Ok(writer.build())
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
