//! S3 Tables and Glue, which keep a pointer to each table's metadata file. Their namespaces do not nest, so a
//! dot in a name is taken to part two levels.

use nunatak_catalog::gunzip;
use nunatak_catalog::metadata::TableMetadata;
use nunatak_store::StoreError;
use serde_json::Value;

use super::calls::{Call, Paging, escaped};
use super::storage::Vended;
use super::{Listing, MAX_LISTED, Source, SourceFiles, SourceTable};
use crate::error::{Result, failed};
use crate::request::Protocol;

const PAGE_SIZE: u32 = 100;

fn levels(namespace: &str) -> Vec<String> {
    namespace.split('.').map(String::from).collect()
}

fn glue_paging(items: &'static str) -> Paging {
    Paging { items, token_sent: "NextToken", token_returned: "NextToken" }
}

fn s3tables_table(table: &Value) -> Option<SourceTable> {
    Some(SourceTable {
        namespace: levels(table["namespace"][0].as_str()?),
        name: table["name"].as_str()?.into(),
    })
}

fn glue_name(entry: &Value) -> Option<String> {
    entry["Name"].as_str().map(String::from)
}

/// Its name, and why it is skipped if it is.
fn glue_table(table: &Value) -> Option<(String, Option<&'static str>)> {
    let format = table["Parameters"]["table_type"].as_str().unwrap_or_default();
    let skipped_as = if table["TableType"].as_str() == Some("VIRTUAL_VIEW") {
        Some("it is a view")
    } else {
        (!format.eq_ignore_ascii_case("iceberg")).then_some("it is not an Iceberg table")
    };
    Some((glue_name(table)?, skipped_as))
}

impl Source {
    fn s3tables(&self, path: &str) -> Call {
        Call::get(format!("tables/{}{path}", escaped(self.request.warehouse.as_deref().unwrap_or_default())))
    }

    fn glue(&self, operation: &str) -> Call {
        Call::glue(operation).with("CatalogId", self.request.warehouse.as_deref())
    }

    pub(super) async fn list_s3tables(&self, listing: &mut Listing<'_>) -> Result<()> {
        let paging =
            Paging { items: "tables", token_sent: "continuationToken", token_returned: "continuationToken" };
        for table in
            self.pages(self.s3tables("").with("maxTables", PAGE_SIZE), paging, s3tables_table).await?
        {
            listing.add(&table.namespace, &table.name, None)?;
        }
        Ok(())
    }

    async fn list_database(&self, database: &str, listing: &mut Listing<'_>) -> Result<()> {
        let call = self.glue("GetTables").with("DatabaseName", database).with("MaxResults", PAGE_SIZE);
        for (name, skipped_as) in self.pages(call, glue_paging("TableList"), glue_table).await? {
            listing.add(&levels(database), &name, skipped_as)?;
        }
        Ok(())
    }

    pub(super) async fn list_glue(&self, listing: &mut Listing<'_>) -> Result<()> {
        let call = self.glue("GetDatabases").with("MaxResults", PAGE_SIZE);
        let mut databases = self.pages(call, glue_paging("DatabaseList"), glue_name).await?;
        databases.retain(|database| self.request.may_want_in(&levels(database)));
        if databases.len() > MAX_LISTED {
            return Err(failed(format!("a pull looks into at most {MAX_LISTED} databases; name fewer")));
        }
        for database in databases {
            let listed = self.list_database(&database, listing).await;
            listing.survive(&levels(&database), listed)?;
        }
        Ok(())
    }

    async fn metadata_location(&self, table: &SourceTable) -> Result<Option<String>> {
        let (namespace, name) = (table.namespace.join("."), table.name.as_str());
        let (call, place) = if self.request.catalog == Protocol::Glue {
            let call = self.glue("GetTable").with("DatabaseName", namespace).with("Name", name);
            (call, "/Table/Parameters/metadata_location")
        } else {
            let path = format!("/{}/{}/metadata-location", escaped(&namespace), escaped(name));
            (self.s3tables(&path), "/metadataLocation")
        };
        Ok(self.json(&call).await?.pointer(place).and_then(Value::as_str).map(String::from))
    }

    pub(super) async fn load_by_pointer<'a>(
        &'a self,
        table: &'a SourceTable,
    ) -> Result<Option<(TableMetadata, SourceFiles<'a>)>> {
        let Some(path) = self.metadata_location(table).await? else { return Ok(None) };
        let files = SourceFiles::new(self, table, Vended::default());
        let bytes = files.read(&path).await?;
        let parse =
            move || -> nunatak_catalog::Result<TableMetadata> { Ok(TableMetadata::parse(&gunzip(bytes)?)?) };
        let parsed = tokio::task::spawn_blocking(parse).await.map_err(StoreError::from)?;
        Ok(Some((parsed.map_err(|error| failed(format!("{path}: {error}")))?, files)))
    }
}
