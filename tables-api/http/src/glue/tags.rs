//! Tags of databases and tables. A table's are the same ones that S3 Tables shows.

use serde_json::{Value, json};

use super::Input;
use crate::access::{Subject, Tags};
use crate::{Call, Error, Result, tags};

pub async fn serve(call: &Call<'_>, operation: &str, mut body: Value) -> Result<Value> {
    let arn = body["ResourceArn"].as_str().unwrap_or_default().to_owned();
    let path: Vec<_> = arn.splitn(6, ':').nth(5).unwrap_or_default().split('/').collect();
    let (bucket, database, table) = match path[..] {
        ["database", database] => ("", database, None),
        ["table", database, table] => ("", database, Some(table)),
        ["database", "s3tablescatalog", bucket, database] => (bucket, database, None),
        ["table", "s3tablescatalog", bucket, database, table] => (bucket, database, Some(table)),
        _ => return Err(Error::invalid("ResourceArn is not the ARN of a database or a table")),
    };
    body["CatalogId"] = json!(bucket);
    let (input, catalog) = (Input::new(call, body).await?, call.catalog());
    let (action, set, remove): (_, Tags, Vec<String>) = match operation {
        "TagResource" => ("TagResource", input.member("TagsToAdd")?, Vec::new()),
        "UntagResource" => ("UntagResource", Tags::new(), input.member("TagsToRemove")?),
        _ => ("ListTagsForResource", Tags::new(), Vec::new()),
    };
    let named = tags::named(&set, &remove);
    let held = match table {
        Some(name) => {
            let table =
                call.table_for(&["GetTable"], &input.bucket, &input.table_name(database, name).await).await?;
            call.require(
                &[action],
                Subject {
                    request_tags: Some(&named),
                    ..Subject::named(&input.bucket, &table.name, Some(&table))
                },
            )?;
            if !named.is_empty() {
                catalog.update_table(&table, |table| tags::change(&mut table.tags, &set, &remove)).await?;
            }
            table.record.tags
        }
        None => {
            let levels = input.levels(database).await;
            call.require(
                &[action],
                Subject {
                    namespace: Some(&levels),
                    request_tags: Some(&named),
                    ..Subject::bucket(&input.bucket)
                },
            )?;
            if !named.is_empty() {
                catalog
                    .update_namespace(&input.bucket.name, &levels, |namespace| {
                        tags::change(&mut namespace.tags, &set, &remove)
                    })
                    .await?;
            }
            catalog.namespace(&input.bucket.name, &levels).await?.record.tags
        }
    };
    Ok(if operation == "GetTags" { json!({ "Tags": held }) } else { json!({}) })
}
