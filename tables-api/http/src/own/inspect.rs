//! What the console shows of a table beyond its summary, and what its other routes need from the catalog.

use nunatak_auth::{Caller, SessionTerms, TableGrant};
use nunatak_catalog::{Loaded, Location};
use serde_json::json;

use super::load;
use crate::access::READ_TABLE;
use crate::call::ok;
use crate::rest::vending::own_url;
use crate::{Call, Response, Result};

/// The keys behind a sample never leave the server, and are used at once.
const READER_LIFETIME_MS: i64 = 60_000;

/// The parts of the metadata that do not grow with the table's history, in Iceberg's own JSON.
pub fn definition(Loaded { metadata, .. }: &Loaded) -> Result<Response> {
    ok(&json!({
        "schema": metadata.current_schema(),
        "partition_spec": metadata.spec(metadata.default_spec_id),
        "sort_order": metadata.sort_order(metadata.default_sort_order_id),
        "properties": metadata.properties,
        "refs": metadata.refs,
    }))
}

pub async fn files(call: &Call<'_>, table: &Loaded) -> Result<Response> {
    ok(&Box::pin(call.front.maintenance.spread(table)).await?)
}

impl Call<'_> {
    /// A table that the caller may read, and the caller as S3 would see it with the keys that the catalog vends.
    pub async fn table_and_reader(&self, dotted: &str) -> Result<(Loaded, Caller)> {
        let loaded = load(self, READ_TABLE, dotted).await?;
        let place = Location::parse(&loaded.table.location)?;
        let grant = TableGrant {
            table: Some(loaded.table.id.into_bytes()),
            is_assigned: place.is_assigned_in(&loaded.table.name.bucket),
            prefix: place.folder(),
            bucket: place.bucket,
            may_write: false,
        };
        let (principal, now) = (&self.principal, self.catalog().env().now());
        let terms = SessionTerms { table: Some(grant), ..principal.terms_until(now + READER_LIFETIME_MS) };
        let keys = self.front.directory.issue_keys(principal, &principal.user().name, terms).await?;
        Ok((loaded, Caller::new(Some(keys.principal), self.caller.connection, &self.parts.headers, now)))
    }

    /// The address that clients are told to use.
    pub fn own_url(&self) -> String {
        own_url(self)
    }

    /// The first table bucket of the caller's account, if it has one and may list them.
    pub async fn first_table_bucket(&self) -> Result<Option<String>> {
        let Ok(account) = self.require_in_account("ListTableBuckets", "*") else { return Ok(None) };
        let page = self.catalog().list_buckets(account, "", None, 1).await?;
        Ok(page.items.first().map(|bucket| bucket.name.clone()))
    }
}
