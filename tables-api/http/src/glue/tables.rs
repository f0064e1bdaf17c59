//! Tables. A Glue client writes the metadata file itself, and commits by naming it.

use nunatak_catalog::metadata::{MetadataLogEntry, Nested, Type};
use nunatak_catalog::{CatalogError, Kind, Loaded, Origin, Receipt, Swap, Table, TableName};
use serde_json::{Map, Value, json};

use super::{Input, error_detail, seconds};
use crate::access::{READ_TABLE, WRITE_TABLE};
use crate::call::page_token;
use crate::{Error, Result};

const LOCATION: &str = "metadata_location";
const PREVIOUS_LOCATION: &str = "previous_metadata_location";
const MAX_NOTE_BYTES: usize = 64 << 10;
const MAX_BATCH: usize = 100;

/// What a client says about a table. Its columns and location are the metadata's to say.
struct TableInput<'a> {
    name: &'a str,
    metadata_location: &'a str,
    previous_location: Option<&'a str>,
    notes: Map<String, Value>,
}

impl<'a> TableInput<'a> {
    fn of(input: &'a Input<'_>) -> Result<Self> {
        input.refuse(&[
            "OpenTableFormatInput",
            "UpdateOpenTableFormatInput",
            "PartitionIndexes",
            "TransactionId",
        ])?;
        let table = &input.body["TableInput"];
        let (name, parameters) = (
            table["Name"].as_str().ok_or_else(|| Error::invalid("TableInput has no Name"))?,
            &table["Parameters"],
        );
        if !parameters["table_type"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg")) {
            return Err(Error::invalid(format!(
                "{name} is a Hive table; this catalog holds only tables whose table_type is ICEBERG"
            )));
        }
        let mut notes: Map<_, _> = ["Description", "Owner", "Parameters"]
            .into_iter()
            .map(|name| (name.into(), table[name].clone()))
            .collect();
        notes["Parameters"]
            .as_object_mut()
            .into_iter()
            .for_each(|all| all.retain(|name, _| ![LOCATION, PREVIOUS_LOCATION].contains(&name.as_str())));
        if json!(notes).to_string().len() > MAX_NOTE_BYTES {
            return Err(Error::invalid("a table's description and parameters are larger than 64 KB"));
        }
        let metadata_location = parameters[LOCATION]
            .as_str()
            .ok_or_else(|| Error::invalid("the parameter metadata_location is missing"))?;
        Ok(Self { name, metadata_location, previous_location: parameters[PREVIOUS_LOCATION].as_str(), notes })
    }
}

fn hive_type(iceberg: &Type) -> String {
    match iceberg {
        Type::Primitive(name) => match name.split(['[', '(']).next().unwrap_or_default() {
            "long" => "bigint".into(),
            "time" | "uuid" => "string".into(),
            "fixed" => "binary".into(),
            timestamp if timestamp.starts_with("timestamp") => "timestamp".into(),
            _ => name.replace(' ', ""),
        },
        Type::Nested(nested) => match &**nested {
            Nested::Struct { fields, .. } => {
                let fields: Vec<_> = fields
                    .iter()
                    .map(|field| format!("{}:{}", field.name, hive_type(&field.field_type)))
                    .collect();
                format!("struct<{}>", fields.join(","))
            }
            Nested::List { element, .. } => format!("array<{}>", hive_type(element)),
            Nested::Map { key, value, .. } => format!("map<{},{}>", hive_type(key), hive_type(value)),
        },
    }
}

fn describe(input: &Input<'_>, Loaded { table, metadata_location, metadata }: &Loaded) -> Value {
    let columns = metadata.current_schema().fields.iter().map(|field| {
        let (id, optional) = (field.id.to_string(), (!field.required).to_string());
        let parameters = json!({ "iceberg.field.id": id, "iceberg.field.optional": optional, "iceberg.field.current": "true" });
        json!({ "Name": field.name, "Type": hive_type(&field.field_type), "Comment": field.doc, "Parameters": parameters })
    });
    let mut parameters = table
        .glue
        .get("Parameters")
        .filter(|noted| noted.is_object())
        .cloned()
        .unwrap_or_else(|| json!({ "table_type": "ICEBERG" }));
    parameters[LOCATION] = json!(metadata_location);
    parameters[PREVIOUS_LOCATION] = json!(metadata.metadata_log.last().map(|entry| &entry.metadata_file));
    json!({
        "Name": table.name.name,
        "DatabaseName": table.name.namespace.join("."),
        "CatalogId": input.bucket.owner,
        "Description": table.glue.get("Description"),
        "Owner": table.glue.get("Owner"),
        "CreateTime": seconds(table.created),
        "UpdateTime": seconds(table.modified),
        "TableType": "EXTERNAL_TABLE",
        "VersionId": table.token,
        "PartitionKeys": [],
        "Parameters": parameters,
        "StorageDescriptor": { "Location": table.location, "Columns": columns.collect::<Vec<_>>() },
    })
}

/// Stands for the delete that ends a rename.
fn renamed_from(name: &TableName) -> Receipt {
    Receipt::of(&["renamed through Glue", &name.to_string()])
}

pub async fn create(input: &Input<'_>) -> Result<Value> {
    let (call, bucket, wanted) = (input.call, &input.bucket, TableInput::of(input)?);
    let (catalog, name) =
        (call.catalog(), input.table_name(input.member("DatabaseName")?, wanted.name).await);
    call.require_to_create(bucket, &name)?;
    // Glue has no rename: clients create a table on the old one's metadata file, then delete the old one.
    if catalog.table(&name).await.is_err()
        && let Ok(location) = catalog.files().location_in(wanted.metadata_location).await
        && let Some(old) = catalog.table_at(&location).await?
        && old.name.bucket == bucket.name
        && old.metadata_location.as_deref() == Some(wanted.metadata_location)
    {
        for name in [&old.name, &name] {
            call.require_on_table(&["RenameTable"], bucket, name, Some(&old))?;
        }
        catalog.with_receipt(renamed_from(&old.name)).rename_table(&old, &name, Some(&old.token)).await?;
        return Ok(json!({}));
    }
    let note = |table: &mut Table| table.glue.clone_from(&wanted.notes);
    let created = catalog
        .create_table(&name, Origin::File(wanted.metadata_location.into()), &note, &*call.rights)
        .await;
    if let Err(CatalogError::Exists(_)) = created
        && let Some(table) = match catalog.table(&name).await {
            Err(CatalogError::NoSuchTable(_)) => None,
            table => Some(table?),
        }
        && table.metadata_location.is_some()
        && catalog.load(table).await?.side_files().any(|path| path == wanted.metadata_location)
    {
        // A resend. A refusal would make the client delete the table's metadata file.
        return Ok(json!({}));
    }
    Ok(created.map(|_| json!({}))?)
}

pub async fn get(input: &Input<'_>) -> Result<Value> {
    input.refuse(&["TransactionId", "QueryAsOfTime"])?;
    let table = input.call.table_for(READ_TABLE, &input.bucket, &input.named_table("Name").await?).await?;
    Ok(json!({ "Table": describe(input, &input.call.catalog().load(table).await?) }))
}

/// Whether `name` fits one of the patterns between bars, where `*` and `.*` stand for any text.
fn fits(expression: &str, name: &str) -> bool {
    expression.replace(".*", "*").split('|').any(|pattern| {
        let mut pieces = pattern.split('*');
        let (Some(mut rest), last) =
            (name.strip_prefix(pieces.next().unwrap_or_default()), pieces.next_back())
        else {
            return false;
        };
        let has_middle = pieces.all(|piece| rest.split_once(piece).map(|(_, after)| rest = after).is_some());
        has_middle && last.map_or(rest.is_empty(), |last| rest.ends_with(last))
    })
}

pub async fn list(input: &Input<'_>) -> Result<Value> {
    input.refuse(&["TransactionId", "QueryAsOfTime"])?;
    let (call, bucket, levels) =
        (input.call, &input.bucket, input.levels(input.member("DatabaseName")?).await);
    call.require_on_bucket("ListTables", bucket, Some(&levels))?;
    let expression = input
        .member::<Option<&str>>("Expression")?
        .filter(|expression| !expression.is_empty())
        .unwrap_or("*");
    if expression.contains(['[', '(', '\\', '+', '?', '^', '$', '{']) {
        return Err(Error::not_implemented("an Expression with more than * and |"));
    }
    let (after, limit) = input.paging()?;
    let (page, mut tables) = (
        call.catalog().list(Kind::Table, &bucket.name, Some(&levels), "", after.as_deref(), limit).await?,
        Vec::new(),
    );
    for (id, name) in page.items.iter().filter(|(_, name)| fits(expression, &name.name)) {
        let table = call.catalog().listed(*id, name).await?.filter(|table| table.metadata_location.is_some());
        // An entry shows the table's schema, so it takes the right to read the table.
        if let Some(table) =
            table.filter(|table| call.require_on_table(READ_TABLE, bucket, name, Some(table)).is_ok())
        {
            tables.push(describe(input, &call.catalog().load(table).await?));
        }
    }
    Ok(json!({ "TableList": tables, "NextToken": page_token(page.cursor) }))
}

pub async fn update(input: &Input<'_>) -> Result<Value> {
    let (call, wanted) = (input.call, TableInput::of(input)?);
    let table = call
        .table_for(
            WRITE_TABLE,
            &input.bucket,
            &input.table_name(input.member("DatabaseName")?, wanted.name).await,
        )
        .await?;
    let is_current = |path: &str| table.metadata_location.as_deref() == Some(path);
    let token = match input.member::<Option<&str>>("VersionId")? {
        Some(version) => version,
        // Clients that lock elsewhere send no version, but still say what they built on.
        None if is_current(wanted.metadata_location) || wanted.previous_location.is_none_or(is_current) => {
            &table.token
        }
        None => {
            let log = &call.catalog().load(table).await?.metadata.metadata_log;
            let is_this_swap = |pair: &[MetadataLogEntry]| {
                Some(&*pair[0].metadata_file) == wanted.previous_location
                    && pair[1].metadata_file == wanted.metadata_location
            };
            let conflict =
                CatalogError::Conflict(format!("{PREVIOUS_LOCATION} is not the table's metadata location"));
            // A resend, after which another writer has committed.
            return if log.windows(2).any(is_this_swap) { Ok(json!({})) } else { Err(conflict.into()) };
        }
    };
    let edit = &|table: &mut Table| table.glue.clone_from(&wanted.notes);
    call.catalog()
        .swap(
            &table,
            Swap {
                token: Some(token),
                path: wanted.metadata_location,
                stays_home: false,
                edit,
                rights: &*call.rights,
            },
        )
        .await?;
    Ok(json!({}))
}

/// As in Glue, the files stay.
async fn delete_one(input: &Input<'_>, name: &str) -> Result<()> {
    let (catalog, name) = (input.call.catalog(), input.table_name(input.member("DatabaseName")?, name).await);
    match input.call.table_for(&["DeleteTable"], &input.bucket, &name).await {
        Err(error) if error.kind.is_missing() && catalog.has_receipt(renamed_from(&name)).await? => Ok(()),
        table => Ok(catalog.drop_table(&*table?, false, None).await?),
    }
}

pub async fn delete(input: &Input<'_>) -> Result<Value> {
    delete_one(input, input.member("Name")?).await.map(|()| json!({}))
}

pub async fn delete_many(input: &Input<'_>) -> Result<Value> {
    let (names, mut errors) = (input.member::<Vec<&str>>("TablesToDelete")?, Vec::new());
    if names.len() > MAX_BATCH {
        return Err(Error::invalid("a batch has at most 100 tables"));
    }
    for name in names {
        errors.extend(
            delete_one(input, name)
                .await
                .err()
                .map(|error| json!({ "TableName": name, "ErrorDetail": error_detail(&error) })),
        );
    }
    Ok(json!({ "Errors": errors }))
}

/// As in Glue, an Iceberg table has no partitions in the catalog.
pub async fn no_partitions(input: &Input<'_>, list: &str) -> Result<Value> {
    input.call.table_for(&["GetTable"], &input.bucket, &input.named_table("TableName").await?).await?;
    Ok(json!({ list: [] }))
}
