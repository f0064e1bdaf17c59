//! The AWS Glue Data Catalog API, for Iceberg tables. A database is a namespace, and a table is the same table.

mod databases;
mod optimizers;
mod tables;
mod tags;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::HeaderValue;
use nunatak_catalog::{TableBucket, TableName};
use nunatak_meta::Millis;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Call, Error, Kind, Request, Response, Result, TablesFront, json_response};

const MAX_PAGE: usize = 100;

impl TablesFront {
    pub async fn handle_glue(&self, request: Request) -> Response {
        let target = request.parts.headers.get("x-amz-target");
        let commits =
            target.is_some_and(|target| target == "AWSGlue.UpdateTable" || target == "AWSGlue.CreateTable");
        let mut response = match async { route(&self.authenticate(request).await?).await }.await {
            Ok(reply) => json_response(200, &without_nulls(reply)),
            Err(error) => {
                let error = if commits { error.during_commit() } else { error };
                let (status, code) = code_of(&error);
                json_response(status, &json!({ "__type": code, "Message": error.message }))
            }
        };
        response.headers_mut().insert("content-type", HeaderValue::from_static("application/x-amz-json-1.1"));
        response
    }
}

fn code_of(error: &Error) -> (u16, &'static str) {
    match error.kind {
        Kind::Unauthenticated => (400, "UnrecognizedClientException"),
        Kind::Forbidden => (400, "AccessDeniedException"),
        Kind::Exists => (400, "AlreadyExistsException"),
        Kind::Conflict => (400, "ConcurrentModificationException"),
        Kind::NotImplemented => (501, "NotImplemented"),
        Kind::Unavailable => (503, "ServiceUnavailableException"),
        Kind::Internal | Kind::CommitStateUnknown => (500, "InternalServiceException"),
        kind if kind.is_missing() => (400, "EntityNotFoundException"),
        _ => (400, "InvalidInputException"),
    }
}

/// For one item of a batch.
fn error_detail(error: &Error) -> Value {
    json!({ "ErrorCode": code_of(error).1, "ErrorMessage": error.message })
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => members
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

fn seconds(time: Millis) -> f64 {
    time as f64 / 1000.0
}

/// A request's members, and the table bucket that its `CatalogId` names.
struct Input<'a> {
    call: &'a Call<'a>,
    body: Value,
    bucket: TableBucket,
}

impl<'a> Input<'a> {
    async fn new(call: &'a Call<'a>, body: Value) -> Result<Self> {
        let id = body["CatalogId"].as_str().or(body["catalogId"].as_str()).unwrap_or_default();
        let is_account = id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_digit());
        let name =
            if is_account { "" } else { id.rsplit_once("s3tablescatalog/").map_or(id, |(_, bucket)| bucket) };
        Ok(Self { call, bucket: crate::rest::warehouse(call, name).await?, body })
    }

    fn member<'b, T: Deserialize<'b>>(&'b self, name: &str) -> Result<T> {
        T::deserialize(&self.body[name])
            .map_err(|error| Error::invalid(format!("{name} is missing or malformed: {error}")))
    }

    /// Glue folds names to lower case. One that another protocol made with capitals is found as it is.
    async fn levels(&self, database: &str) -> Vec<String> {
        let exact = crate::s3tables::levels(self.call, &self.bucket, database).await;
        match self.call.catalog().namespace(&self.bucket.name, &exact).await {
            Ok(_) => exact,
            Err(_) => vec![database.to_lowercase()],
        }
    }

    async fn table_name(&self, database: &str, name: &str) -> TableName {
        let exact = TableName {
            bucket: self.bucket.name.clone(),
            namespace: self.levels(database).await,
            name: name.into(),
        };
        match self.call.catalog().table_or_companion(&exact).await {
            Ok(_) => exact,
            Err(_) => TableName { name: name.to_lowercase(), ..exact },
        }
    }

    /// The table named by `DatabaseName` and the member `name`.
    async fn named_table(&self, name: &str) -> Result<TableName> {
        Ok(self.table_name(self.member("DatabaseName")?, self.member(name)?).await)
    }

    fn paging(&self) -> Result<(Option<Vec<u8>>, usize)> {
        let cursor = self
            .member::<Option<&str>>("NextToken")?
            .map(|token| BASE64_URL_SAFE_NO_PAD.decode(token))
            .transpose();
        let limit = self.member::<Option<usize>>("MaxResults")?.unwrap_or(MAX_PAGE).clamp(1, MAX_PAGE);
        Ok((cursor.map_err(|_| Error::invalid("NextToken is not valid"))?, limit))
    }

    fn refuse(&self, unbuilt: &[&str]) -> Result<()> {
        let is_set = |name: &&&str| !self.body[**name].is_null() && self.body[**name] != json!([]);
        unbuilt.iter().find(is_set).map_or(Ok(()), |name| Err(Error::not_implemented(name)))
    }
}

async fn route(call: &Call<'_>) -> Result<Value> {
    let operation = call.header("x-amz-target").and_then(|target| target.strip_prefix("AWSGlue."));
    let operation = operation.ok_or_else(|| Error::invalid("X-Amz-Target is not AWSGlue.OPERATION"))?;
    let body = call.json::<Value>()?;
    let input = || Input::new(call, body.clone());
    match operation {
        "CreateDatabase" => databases::create(&input().await?).await,
        "GetDatabase" => databases::get(&input().await?).await,
        "GetDatabases" => databases::list(&input().await?).await,
        "UpdateDatabase" => databases::update(&input().await?).await,
        "DeleteDatabase" => databases::delete(&input().await?).await,
        "CreateTable" => tables::create(&input().await?).await,
        "GetTable" => tables::get(&input().await?).await,
        "GetTables" => tables::list(&input().await?).await,
        "UpdateTable" => tables::update(&input().await?).await,
        "DeleteTable" => tables::delete(&input().await?).await,
        "BatchDeleteTable" => tables::delete_many(&input().await?).await,
        "GetPartitions" | "BatchGetPartition" => tables::no_partitions(&input().await?, "Partitions").await,
        "GetPartitionIndexes" => tables::no_partitions(&input().await?, "PartitionIndexDescriptorList").await,
        "CreatePartition"
        | "BatchCreatePartition"
        | "UpdatePartition"
        | "BatchUpdatePartition"
        | "DeletePartition"
        | "BatchDeletePartition"
        | "CreatePartitionIndex" => Err(Error::invalid(format!(
            "{operation} is for Hive tables; an Iceberg table keeps its partitions in its own metadata"
        ))),
        "GetTags" | "TagResource" | "UntagResource" => tags::serve(call, operation, body).await,
        "CreateTableOptimizer" | "UpdateTableOptimizer" => optimizers::put(&input().await?).await,
        "DeleteTableOptimizer" => optimizers::delete(&input().await?).await,
        "GetTableOptimizer" => optimizers::get(&input().await?).await,
        "BatchGetTableOptimizer" => optimizers::get_many(call, &body).await,
        "ListTableOptimizerRuns" => optimizers::runs(&input().await?).await,
        _ => Err(Error::not_implemented(format_args!("Glue's {operation}"))),
    }
}
