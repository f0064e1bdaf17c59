//! The Arrow schema that some writers leave in a Parquet footer. PyIceberg reads a file in those types, and
//! fails on some of them.

use arrow_cast::base64::{BASE64_STANDARD, Engine};
use arrow_ipc::convert::try_schema_from_ipc_buffer;
use arrow_schema::{DataType, Field, TimeUnit};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::basic::Type as Physical;
use parquet::file::metadata::FileMetaData;

use crate::rows::{decode, malformed};

const UTC_NAMES: [&str; 4] = ["UTC", "+00:00", "Etc/UTC", "Z"];

pub(super) fn obstacle(file: &FileMetaData) -> Option<String> {
    let stored = file.key_value_metadata()?.iter().find(|pair| pair.key == ARROW_SCHEMA_META_KEY)?;
    let encoded = stored.value.as_deref()?;
    let schema = decode(|| {
        let bytes = BASE64_STANDARD.decode(encoded).map_err(malformed)?;
        try_schema_from_ipc_buffer(&bytes).map_err(malformed)
    });
    let Ok(schema) = schema else {
        return Some("the Arrow schema in its footer is unreadable, and PyIceberg goes by it".to_owned());
    };
    let has_int96 =
        file.schema_descr().columns().iter().any(|column| column.physical_type() == Physical::INT96);
    schema.fields().iter().find_map(|field| {
        let what = in_field(field, has_int96)?;
        Some(format!("column {} {what}", field.name()))
    })
}

fn in_field(field: &Field, has_int96: bool) -> Option<String> {
    match field.extension_type_name() {
        Some(name) if name.starts_with("arrow.") && name != "arrow.uuid" => {
            Some(format!("has the Arrow type {name}, which PyIceberg cannot read"))
        }
        _ => in_type(field.data_type(), has_int96),
    }
}

fn in_type(data_type: &DataType, has_int96: bool) -> Option<String> {
    use DataType as D;
    let unreadable = || Some(format!("has the Arrow type {data_type}, which PyIceberg cannot read"));
    match data_type {
        D::Struct(members) => members.iter().find_map(|member| in_field(member, has_int96)),
        D::List(inner) | D::LargeList(inner) | D::FixedSizeList(inner, _) | D::Map(inner, _) => {
            in_field(inner, has_int96)
        }
        D::Dictionary(..) => {
            Some("is an Arrow dictionary, which PyIceberg cannot read beside other files".to_owned())
        }
        D::Timestamp(TimeUnit::Nanosecond, _) if has_int96 => {
            Some("has nanoseconds as INT96, which engines would cut to microseconds".to_owned())
        }
        D::Timestamp(_, Some(zone)) if !has_int96 && !UTC_NAMES.contains(&&**zone) => unreadable(),
        D::Duration(_) | D::Decimal32(..) | D::Decimal64(..) | D::Decimal256(..) => unreadable(),
        D::Utf8View | D::BinaryView | D::ListView(_) | D::LargeListView(_) => unreadable(),
        _ => None,
    }
}
