//! CreateTable, with or without a schema.

use std::collections::HashSet;

use nunatak_catalog::metadata::NewTable;
use nunatak_catalog::{Origin, Table, TableBucket};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{ok, require_plain_name, settings, storage_class, table_name};
use crate::access::Subject;
use crate::{Call, Error, Response, Result};

/// The members that this API spells in camel case, and Iceberg with hyphens.
const SPELLINGS: [(&str, &str); 7] = [
    ("sourceId", "source-id"),
    ("fieldId", "field-id"),
    ("specId", "spec-id"),
    ("orderId", "order-id"),
    ("nullOrder", "null-order"),
    ("schemaId", "schema-id"),
    ("identifierFieldIds", "identifier-field-ids"),
];

fn respell(value: &Value) -> Value {
    let name = |name: &str| {
        SPELLINGS.iter().find(|(camel, _)| *camel == name).map_or(name, |(_, iceberg)| iceberg).to_owned()
    };
    match value {
        Value::Object(members) => {
            members.iter().map(|(key, value)| (name(key), respell(value))).collect::<Map<_, _>>().into()
        }
        Value::Array(items) => items.iter().map(respell).collect(),
        other => other.clone(),
    }
}

/// The first kind of schema, whose fields are flat and need no ids.
fn flat_schema(schema: &Value) -> Result<Value> {
    #[derive(Deserialize)]
    struct Field {
        id: Option<i32>,
        name: String,
        r#type: String,
        required: Option<bool>,
    }
    let fields = Vec::<Field>::deserialize(&schema["fields"])
        .map_err(|error| Error::invalid(format!("the schema is malformed: {error}")))?;
    let taken: HashSet<_> = fields.iter().filter_map(|field| field.id).collect();
    let mut free = (1..).filter(|id| !taken.contains(id));
    let fields = fields.into_iter().map(|field| {
        let (id, required) = (field.id.or_else(|| free.next()), field.required == Some(true));
        json!({ "id": id, "name": field.name, "type": field.r#type.to_ascii_lowercase(), "required": required })
    });
    Ok(json!({ "type": "struct", "fields": fields.collect::<Vec<_>>() }))
}

fn new_table(iceberg: &Value) -> Result<NewTable> {
    let schema = match (&iceberg["schema"], &iceberg["schemaV2"]) {
        (Value::Null, nested @ Value::Object(_)) => respell(nested),
        (flat @ Value::Object(_), Value::Null) => flat_schema(flat)?,
        _ => return Err(Error::invalid("the metadata has either a schema or a schemaV2")),
    };
    let new = json!({
        "schema": schema,
        "partition-spec": respell(&iceberg["partitionSpec"]),
        "write-order": respell(&iceberg["writeOrder"]),
        "properties": iceberg.get("properties").unwrap_or(&json!({})),
    });
    serde_json::from_value(new).map_err(|error| Error::invalid(format!("the metadata is malformed: {error}")))
}

pub async fn create(call: &Call<'_>, bucket: &TableBucket, namespace: &str) -> Result<Response> {
    let (catalog, body) = (call.catalog(), call.json::<Value>()?);
    let name = table_name(call, bucket, namespace, body["name"].as_str().unwrap_or_default()).await;
    call.require_to_create(bucket, &name)?;
    require_plain_name(&name.name)?;
    let class = storage_class::requested(&body)?;
    let (tags, encryption) = (settings::requested_tags(call)?, settings::requested_encryption(call).await?);
    if !tags.is_empty() {
        call.require(
            &["TagResource"],
            Subject { request_tags: Some(&tags), ..Subject::named(bucket, &name, None) },
        )?;
    }
    if body["format"] != "ICEBERG" {
        return Err(Error::invalid("the format must be ICEBERG"));
    }
    let origin = match &body["metadata"] {
        Value::Null => Origin::Empty,
        metadata => Origin::Metadata(Box::new(
            catalog.stage_table(&name, new_table(&metadata["iceberg"])?, None, &*call.rights).await?,
        )),
    };
    let edit = |table: &mut Table| {
        (table.tags, table.encryption, table.storage_class) = (tags.clone(), encryption.clone(), class);
    };
    let table = catalog.create_table(&name, origin, &edit, &*call.rights).await?;
    ok(json!({ "tableARN": call.table_arn(bucket, table.id), "versionToken": table.token }))
}
