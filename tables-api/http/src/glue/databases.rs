//! Databases. Their description and location are the namespace's properties `comment` and `location`.

use nunatak_catalog::Namespace;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Input, seconds};
use crate::access::Tags;
use crate::call::page_token;
use crate::{Error, Result, tags};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DatabaseInput {
    name: String,
    description: Option<String>,
    location_uri: Option<String>,
    parameters: Option<Tags>,
    target_database: Option<Value>,
    federated_database: Option<Value>,
}

impl DatabaseInput {
    fn properties(&self) -> Result<Tags> {
        if self.target_database.is_some() || self.federated_database.is_some() {
            return Err(Error::not_implemented("a linked or federated database"));
        }
        let named = [("comment", &self.description), ("location", &self.location_uri)];
        let named = named.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?)));
        Ok(self.parameters.clone().unwrap_or_default().into_iter().chain(named).collect())
    }
}

fn describe(input: &Input<'_>, mut namespace: Namespace) -> Value {
    json!({
        "Name": namespace.levels.join("."),
        "CatalogId": input.bucket.owner,
        "CreateTime": seconds(namespace.created),
        "Description": namespace.properties.remove("comment"),
        "LocationUri": namespace.properties.remove("location"),
        "Parameters": namespace.properties,
    })
}

pub async fn create(input: &Input<'_>) -> Result<Value> {
    let (wanted, tags) =
        (input.member::<DatabaseInput>("DatabaseInput")?, tags::checked(input.member("Tags")?)?);
    let levels = input.levels(&wanted.name).await;
    input.call.require_on_bucket("CreateNamespace", &input.bucket, Some(&levels))?;
    if !tags.is_empty() {
        input.call.require_on_bucket("TagResource", &input.bucket, Some(&levels))?;
    }
    input.call.catalog().create_namespace(&input.bucket.name, &levels, wanted.properties()?, tags).await?;
    Ok(json!({}))
}

async fn levels_for(input: &Input<'_>, action: &str) -> Result<Vec<String>> {
    let levels = input.levels(input.member("Name")?).await;
    input.call.require_on_bucket(action, &input.bucket, Some(&levels)).map(|()| levels)
}

pub async fn get(input: &Input<'_>) -> Result<Value> {
    let namespace =
        input.call.catalog().namespace(&input.bucket.name, &levels_for(input, "GetNamespace").await?).await?;
    Ok(json!({ "Database": describe(input, namespace.record) }))
}

pub async fn list(input: &Input<'_>) -> Result<Value> {
    input.call.require_on_bucket("ListNamespaces", &input.bucket, None)?;
    let (after, limit) = input.paging()?;
    let page =
        input.call.catalog().list_namespaces(&input.bucket.name, &[], "", after.as_deref(), limit).await?;
    let databases: Vec<_> = page.items.into_iter().map(|namespace| describe(input, namespace)).collect();
    Ok(json!({ "DatabaseList": databases, "NextToken": page_token(page.cursor) }))
}

pub async fn update(input: &Input<'_>) -> Result<Value> {
    let (levels, wanted) =
        (levels_for(input, "CreateNamespace").await?, input.member::<DatabaseInput>("DatabaseInput")?);
    if input.levels(&wanted.name).await != levels {
        return Err(Error::invalid("a database cannot be renamed"));
    }
    let properties = wanted.properties()?;
    let replace = |namespace: &mut Namespace| {
        namespace.properties.clone_from(&properties);
        Ok(())
    };
    input.call.catalog().update_namespace(&input.bucket.name, &levels, replace).await?;
    Ok(json!({}))
}

/// Unlike Glue, it refuses a database that has tables: here that would end their guard and their maintenance.
pub async fn delete(input: &Input<'_>) -> Result<Value> {
    input
        .call
        .catalog()
        .drop_namespace(&input.bucket.name, &levels_for(input, "DeleteNamespace").await?)
        .await?;
    Ok(json!({}))
}
