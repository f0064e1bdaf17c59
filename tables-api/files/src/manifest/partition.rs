//! The partition tuple: its types, its Avro form and its summaries.

use std::cmp::Ordering;
use std::collections::HashSet;

use bytes::Bytes;
use iceberg::spec::{PrimitiveType, Schema, Type};
use serde_json::{Value, json};

use super::{DataFile, FieldSummary, ManifestEntry, PartitionValue, fields};
use crate::avro::Encoder;
use crate::error::{Result, malformed, unsupported};

const FIRST_FIELD_ID: i32 = 1000;
const MAX_DECIMAL_PRECISION: u32 = 38;

/// Version 1 specs may omit field ids, which then go by position.
pub(super) fn assumed_field_id(position: usize) -> i32 {
    FIRST_FIELD_ID.saturating_add(i32::try_from(position).unwrap_or(i32::MAX))
}

/// The id that each field of a spec declares. Text that is not a spec has no fields.
pub(super) fn declared_field_ids(spec_json: &[u8]) -> Vec<Option<i32>> {
    let spec: Value = serde_json::from_slice(spec_json).unwrap_or_default();
    let listed = spec.get("fields").unwrap_or(&spec).as_array();
    listed.into_iter().flatten().map(|field| id_in(field, "field-id")).collect()
}

fn id_in(field: &Value, key: &str) -> Option<i32> {
    i32::try_from(field.get(key)?.as_i64()?).ok()
}

/// Puts the entries' partitions in the spec's order and the schema's present types, so that equal partitions
/// compare equal. As stored they may not: a widened decimal takes more bytes, and a UUID may be text.
pub fn normalize_partitions(
    schema: &Schema,
    spec_fields_json: &str,
    entries: &mut [ManifestEntry],
) -> Result<()> {
    let partitioning = Partitioning::new(schema, spec_fields_json)?;
    for entry in entries {
        entry.file.partition = partitioning.fit(&entry.file)?;
    }
    Ok(())
}

/// A partition spec bound to a schema, with the range of the values written so far.
pub(super) struct Partitioning {
    columns: Vec<Column>,
}

struct Column {
    id: i32,
    name: String,
    ty: PrimitiveType,
    /// The size of a value that Avro stores without a length.
    width: Option<usize>,
    contains_null: bool,
    contains_nan: bool,
    lower: Option<PartitionValue>,
    upper: Option<PartitionValue>,
}

impl Partitioning {
    pub fn new(schema: &Schema, spec_fields_json: &str) -> Result<Self> {
        let listed: Vec<Value> = serde_json::from_str(spec_fields_json)
            .map_err(|e| malformed(format!("the partition fields are not a JSON list: {e}")))?;
        let columns = listed.iter().enumerate().map(|(position, field)| Column::new(schema, field, position));
        Ok(Self { columns: columns.collect::<Result<_>>()? })
    }

    pub fn avro_fields(&self) -> Vec<Value> {
        let (mut field_names, mut type_names) = (HashSet::new(), HashSet::new());
        let mut listed = Vec::new();
        for column in &self.columns {
            let name = unique(&mut field_names, sanitize(&column.name), column.id);
            let mut field = fields::optional(column.id, &name, column.avro_type(&mut type_names));
            if name != column.name {
                field["iceberg-field-name"] = Value::from(column.name.as_str());
            }
            listed.push(field);
        }
        listed
    }

    fn fit(&self, file: &DataFile) -> Result<Vec<(i32, PartitionValue)>> {
        let misfit = || unsupported(format!("the partition of {} does not fit its spec", file.path));
        if file.partition.len() != self.columns.len() {
            return Err(misfit());
        }
        let fitted = self.columns.iter().map(|column| {
            let (id, value) = file.partition.iter().find(|pair| pair.0 == column.id)?;
            Some((*id, column.coerce(value)?))
        });
        fitted.collect::<Option<Vec<_>>>().ok_or_else(misfit)
    }

    /// Writes a file's tuple and adds it to the summaries.
    pub fn write(&mut self, out: &mut Encoder, file: &DataFile) -> Result<()> {
        let values = self.fit(file)?;
        for (column, (_, value)) in self.columns.iter_mut().zip(values) {
            column.write(out, &value);
            column.observe(value);
        }
        Ok(())
    }

    /// `None` if a field is a UUID, which engines order differently. Leaving out just that field's bounds
    /// would say that all its values are null.
    pub fn summaries(&self) -> Option<Vec<FieldSummary>> {
        let summaries = self.columns.iter().map(|column| {
            (column.ty != PrimitiveType::Uuid).then(|| FieldSummary {
                contains_null: column.contains_null,
                contains_nan: Some(column.contains_nan),
                lower_bound: column.lower.as_ref().map(|value| column.single_value(value)),
                upper_bound: column.upper.as_ref().map(|value| column.single_value(value)),
            })
        });
        summaries.collect()
    }
}

impl Column {
    fn new(schema: &Schema, field: &Value, position: usize) -> Result<Self> {
        let name = field.get("name").and_then(Value::as_str);
        let transform = field.get("transform").and_then(Value::as_str);
        let (Some(name), Some(transform)) = (name, transform) else {
            return Err(malformed("a partition field lacks a name or a transform"));
        };
        let source = id_in(field, "source-id")
            .and_then(|id| schema.field_by_id(id))
            .ok_or_else(|| unsupported(format!("the source column of partition field {name:?} is gone")))?;
        let Type::Primitive(source) = &*source.field_type else {
            return Err(unsupported(format!("the source of partition field {name:?} is not a primitive")));
        };
        let ty = match transform.to_ascii_lowercase().as_str() {
            "identity" | "void" => source.clone(),
            "year" | "month" | "hour" => PrimitiveType::Int,
            "day" => PrimitiveType::Date,
            other if other.starts_with("bucket[") => PrimitiveType::Int,
            other if other.starts_with("truncate[") => source.clone(),
            _ => return Err(unsupported(format!("the partition transform {transform:?}"))),
        };
        let width = match ty {
            PrimitiveType::Uuid => Some(16),
            PrimitiveType::Fixed(length) => Some(usize::try_from(length).unwrap_or(usize::MAX)),
            PrimitiveType::Decimal { precision: precision @ 1..=MAX_DECIMAL_PRECISION, .. } => {
                Some(shortest(&(10i128.pow(precision) - 1).to_be_bytes()).len())
            }
            PrimitiveType::Decimal { precision, .. } => {
                return Err(unsupported(format!("a decimal of precision {precision}")));
            }
            _ => None,
        };
        Ok(Self {
            id: id_in(field, "field-id").unwrap_or_else(|| assumed_field_id(position)),
            name: name.to_owned(),
            ty,
            width,
            contains_null: false,
            contains_nan: false,
            lower: None,
            upper: None,
        })
    }

    fn avro_type(&self, type_names: &mut HashSet<String>) -> Value {
        // Not every reader follows a reference to a named type, so each use defines one of its own.
        let mut named = |name: String| unique(type_names, name, self.id);
        let timestamp =
            |logical: &str, utc: bool| json!({"type": "long", "logicalType": logical, "adjust-to-utc": utc});
        match self.ty {
            PrimitiveType::Boolean => json!("boolean"),
            PrimitiveType::Int => json!("int"),
            PrimitiveType::Long => json!("long"),
            PrimitiveType::Float => json!("float"),
            PrimitiveType::Double => json!("double"),
            PrimitiveType::String => json!("string"),
            PrimitiveType::Binary => json!("bytes"),
            PrimitiveType::Date => json!({"type": "int", "logicalType": "date"}),
            PrimitiveType::Time => json!({"type": "long", "logicalType": "time-micros"}),
            PrimitiveType::Timestamp => timestamp("timestamp-micros", false),
            PrimitiveType::Timestamptz => timestamp("timestamp-micros", true),
            PrimitiveType::TimestampNs => timestamp("timestamp-nanos", false),
            PrimitiveType::TimestamptzNs => timestamp("timestamp-nanos", true),
            PrimitiveType::Uuid => {
                let name = named("uuid_fixed".to_owned());
                json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"})
            }
            PrimitiveType::Fixed(length) => {
                let name = named(format!("fixed_{length}"));
                json!({"type": "fixed", "name": name, "size": length})
            }
            PrimitiveType::Decimal { precision, scale } => {
                let name = named(format!("decimal_{precision}_{scale}"));
                json!({
                    "type": "fixed", "name": name, "size": self.width,
                    "logicalType": "decimal", "precision": precision, "scale": scale,
                })
            }
        }
    }

    /// The value in this column's type, if it has that type or one that was promoted to it.
    fn coerce(&self, value: &PartitionValue) -> Option<PartitionValue> {
        use PartitionValue as V;
        use PrimitiveType as T;
        let fits = match (&self.ty, value) {
            (_, V::Null) | (T::Boolean, V::Bool(_)) | (T::Double, V::Float(_)) | (T::Binary, V::Bytes(_)) => {
                true
            }
            (T::Int | T::Date, V::Integer(n)) => i32::try_from(*n).is_ok(),
            (
                T::Long | T::Time | T::Timestamp | T::Timestamptz | T::TimestampNs | T::TimestamptzNs,
                V::Integer(_),
            ) => true,
            (T::Float, V::Float(bits)) => {
                let wide = f64::from_bits(*bits);
                wide.is_nan() || f64::from(wide as f32).to_bits() == *bits
            }
            (T::String, V::Bytes(bytes)) => std::str::from_utf8(bytes).is_ok(),
            (T::Uuid, V::Bytes(text)) if text.len() == 36 => {
                let digits = std::str::from_utf8(text).ok()?.replace('-', "");
                let uuid = u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32)?;
                return Some(V::Bytes(Bytes::copy_from_slice(&uuid.to_be_bytes())));
            }
            (T::Uuid | T::Fixed(_), V::Bytes(bytes)) => self.width == Some(bytes.len()),
            (T::Decimal { .. }, V::Bytes(bytes)) => {
                let (digits, width) = (shortest(bytes), self.width?);
                let sign = if *digits.first()? < 0x80 { 0u8 } else { 0xff };
                let mut extended = vec![sign; width.checked_sub(digits.len())?];
                extended.extend_from_slice(digits);
                return Some(V::Bytes(Bytes::from(extended)));
            }
            _ => false,
        };
        fits.then(|| value.clone())
    }

    fn write(&self, out: &mut Encoder, value: &PartitionValue) {
        out.long(i64::from(*value != PartitionValue::Null));
        match value {
            PartitionValue::Null => {}
            PartitionValue::Bool(flag) => out.boolean(*flag),
            PartitionValue::Integer(n) => out.long(*n),
            PartitionValue::Float(_) => out.raw(&self.single_value(value)),
            PartitionValue::Bytes(bytes) if self.width.is_some() => out.raw(bytes),
            PartitionValue::Bytes(bytes) => out.bytes(bytes),
        }
    }

    fn observe(&mut self, value: PartitionValue) {
        match value {
            PartitionValue::Null => self.contains_null = true,
            PartitionValue::Float(bits) if f64::from_bits(bits).is_nan() => self.contains_nan = true,
            _ => {
                if self.lower.as_ref().is_none_or(|lower| self.compare(&value, lower).is_lt()) {
                    self.lower = Some(value.clone());
                }
                if self.upper.as_ref().is_none_or(|upper| self.compare(&value, upper).is_gt()) {
                    self.upper = Some(value);
                }
            }
        }
    }

    fn is_decimal(&self) -> bool {
        matches!(self.ty, PrimitiveType::Decimal { .. })
    }

    /// Iceberg's order, for two coerced values.
    fn compare(&self, a: &PartitionValue, b: &PartitionValue) -> Ordering {
        match (a, b) {
            (PartitionValue::Float(a), PartitionValue::Float(b)) => {
                f64::from_bits(*a).total_cmp(&f64::from_bits(*b))
            }
            // At equal widths, two's complement sorts by its bytes once the sign bit is flipped.
            (PartitionValue::Bytes(a), PartitionValue::Bytes(b)) if self.is_decimal() => {
                let lead = |bytes: &[u8]| bytes.first().map(|byte| *byte ^ 0x80);
                lead(&a[..]).cmp(&lead(&b[..])).then_with(|| a.cmp(b))
            }
            _ => a.cmp(b),
        }
    }

    /// A coerced value in the form that bounds take.
    fn single_value(&self, value: &PartitionValue) -> Bytes {
        match value {
            PartitionValue::Null => Bytes::new(),
            PartitionValue::Bool(flag) => Bytes::copy_from_slice(&[u8::from(*flag)]),
            PartitionValue::Integer(n) if matches!(self.ty, PrimitiveType::Int | PrimitiveType::Date) => {
                Bytes::copy_from_slice(&(*n as i32).to_le_bytes())
            }
            PartitionValue::Integer(n) => Bytes::copy_from_slice(&n.to_le_bytes()),
            PartitionValue::Float(bits) if self.ty == PrimitiveType::Float => {
                Bytes::copy_from_slice(&(f64::from_bits(*bits) as f32).to_le_bytes())
            }
            PartitionValue::Float(bits) => Bytes::copy_from_slice(&bits.to_le_bytes()),
            PartitionValue::Bytes(bytes) if self.is_decimal() => Bytes::copy_from_slice(shortest(bytes)),
            PartitionValue::Bytes(bytes) => Bytes::copy_from_slice(bytes),
        }
    }
}

/// Drops the leading bytes of a two's complement number that only repeat its sign.
fn shortest(mut bytes: &[u8]) -> &[u8] {
    while let [0, 0..=0x7f, ..] | [0xff, 0x80..=0xff, ..] = bytes {
        bytes = &bytes[1..];
    }
    bytes
}

/// Avro names are ASCII letters, digits and underscores, and do not start with a digit.
fn sanitize(name: &str) -> String {
    let mut safe = String::new();
    if name.chars().next().is_none_or(|first| first.is_ascii_digit()) {
        safe.push('_');
    }
    for character in name.chars() {
        if character.is_ascii_alphanumeric() || character == '_' {
            safe.push(character);
        } else {
            safe.push_str(&format!("_x{:X}", u32::from(character)));
        }
    }
    safe
}

fn unique(taken: &mut HashSet<String>, mut name: String, field_id: i32) -> String {
    while !taken.insert(name.clone()) {
        name = format!("{name}_{}", field_id.unsigned_abs());
    }
    name
}
