//! How far each replicated table is behind.

use futures::future::try_join_all;
use nunatak_catalog::replication::Followed;
use nunatak_catalog::{Result, TableId};
use serde_json::{Value, json};

use crate::Replication;

const CONCURRENT_LOOKS: usize = 64;

impl Replication {
    /// An entry for each table and destination, in the order of the tables' names.
    pub async fn status(&self) -> Result<Vec<Value>> {
        let (mut entries, mut cursor) = (Vec::<Value>::new(), None::<Vec<u8>>);
        loop {
            let page = self.catalog.enlisted_tables(cursor.as_deref(), CONCURRENT_LOOKS).await?;
            let looks: Vec<_> = page.items.into_iter().map(|id| self.status_of(id)).collect();
            for found in try_join_all(looks).await? {
                entries.extend(found);
            }
            cursor = page.cursor;
            if cursor.is_none() {
                entries.sort_by(|one, other| one["table"].as_str().cmp(&other["table"].as_str()));
                return Ok(entries);
            }
        }
    }

    async fn status_of(&self, id: TableId) -> Result<Vec<Value>> {
        let Some(Followed { table, rule, .. }) = self.catalog.followed(id).await? else {
            return Ok(Vec::new());
        };
        let mut entries = Vec::new();
        for destination in &rule.destinations {
            let progress = self.catalog.replication_progress(id, &rule, destination).await?;
            let now = self.catalog.env().now();
            let lag = (now - progress.lacking_since(&table, &rule).unwrap_or(now)).max(0);
            entries.push(json!({
                "table": table.name.to_string(),
                "remote": rule.role.split_once(":role/").map(|(_, name)| name),
                "destination": destination,
                "state": progress.state(&table),
                "lag_seconds": lag as f64 / 1000.0,
                "last_error": progress.failure.as_ref().map(|failure| &failure.cause),
            }));
        }
        Ok(entries)
    }
}
