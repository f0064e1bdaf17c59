//! Adopting an Iceberg table by its metadata file. Nothing is copied or written.

use nunatak_catalog::{CatalogError, Origin, Result, TableName};

use super::run::Run;
use super::{Request, Summary};

impl Run<'_> {
    pub(super) async fn adopt(self, name: &TableName) -> Result<Summary> {
        let (catalog, path, dry_run) =
            (&self.ingest.catalog, self.request.source.clone(), self.request.dry_run);
        if self.request != (Request { source: path.clone(), dry_run, ..Request::default() }) {
            return Err(CatalogError::Invalid(
                "a table is adopted as it is, so a dry run is the only option".into(),
            ));
        }
        name.validate()?;
        self.readable(&self.source.location().key).await?;
        let (location, rights) = (catalog.files().location_in(&path).await?, self.file_rights());
        let mut summary = Summary { dry_run, ..Summary::default() };
        match catalog.table_at(&location).await? {
            Some(table) if table.name == *name => {
                summary.notes.push("the table was adopted before, and stays as it is".into());
                summary.skipped = 1;
                return Ok(summary);
            }
            Some(table) => {
                return Err(CatalogError::Exists(format!("{location} is already the table {}", table.name)));
            }
            None => summary.created = true,
        }
        if dry_run {
            if catalog.namespace(&name.bucket, &name.namespace).await.is_ok() {
                catalog.check_free(name, &location.to_string(), &*rights).await?;
            }
            summary.notes.push(format!("the table at {location} would be adopted"));
            return Ok(summary);
        }
        catalog.ensure_namespace(&name.bucket, &name.namespace).await?;
        let table = catalog.create_table(name, Origin::File(path), &|_| {}, &*rights).await?;
        summary.notes.extend(table.maintenance.pause.map(|pause| pause.reason().to_string()));
        if let Some(snapshot) = catalog.load(table).await?.metadata.current_snapshot() {
            let total =
                |key: &str| snapshot.summary.get(key).and_then(|text| text.parse::<u64>().ok()).unwrap_or(0);
            (summary.imported, summary.rows) = (total("total-data-files"), total("total-records"));
        }
        Ok(summary)
    }
}
