//! Pulling one table: whether it may be written, its files, and then its pointer.

use nunatak_catalog::metadata::{MetadataLogEntry, TableMetadata};
use nunatak_catalog::{
    Catalog, CatalogError, Kind, Loaded, Location, Origin, Pause, Space, Swap, Table, TableName, Unrestricted,
};
use nunatak_meta::record::{self, Versioned};
use nunatak_meta::{MetaError, Txn};
use serde::{Deserialize, Serialize};

use crate::copy::{Copier, Destination, Inbound, require_relocatable};
use crate::error::{PullError, Result, failed};
use crate::paths::Paths;
use crate::report::{Progress, Status};
use crate::source::{Source, SourceFiles, SourceTable};

const MAX_ATTEMPTS: usize = 5;
const LOGGED_METADATA_FILES: usize = 100;

/// Stored under the table's name, since the folder must be known before the table exists.
#[derive(Clone, Serialize, Deserialize)]
struct Link {
    /// The source's UUID, or the location of a table of format 1 that has none.
    source: String,
    paths: Paths,
    /// The metadata file that the last pull gave the table, and how many it has given.
    landed: Option<String>,
    landings: u32,
}

pub struct TablePull<'a> {
    pub catalog: &'a Catalog,
    pub source: &'a Source,
    pub table: &'a SourceTable,
    pub name: &'a TableName,
    pub progress: &'a Progress,
}

fn identity(table: &TableMetadata) -> String {
    if table.table_uuid.is_empty() { table.location.clone() } else { table.table_uuid.to_ascii_lowercase() }
}

impl TablePull<'_> {
    pub async fn run(&self) -> Result<Status> {
        self.name.validate()?;
        let (mut tried, mut cause) = (None, String::new());
        for _ in 0..MAX_ATTEMPTS {
            let (metadata, files) = match self.source.load(self.table).await {
                Ok(Some(loaded)) => loaded,
                Ok(None) => return Ok(Status::Skipped),
                Err(PullError::Gone(gone)) => {
                    cause = gone;
                    continue;
                }
                Err(error) => return Err(error),
            };
            // The table still names the file, so it did not go with an expired snapshot.
            if tried.as_ref() == Some(&metadata) {
                break;
            }
            let outcome = self.copy(&metadata, &files).await;
            let Err(PullError::Gone(gone)) = outcome else { return outcome };
            (tried, cause) = (Some(metadata), gone);
        }
        Err(PullError::Failed(cause))
    }

    fn link_key(&self) -> Vec<u8> {
        [Space::Pulls.prefix(), record::encode(self.name)].concat()
    }

    async fn copy(&self, source: &TableMetadata, files: &SourceFiles<'_>) -> Result<Status> {
        require_relocatable(source)?;
        source.validate().map_err(failed)?;
        let stored = record::load::<Link>(self.catalog.rows(), &self.link_key()).await?;
        let (link, held) = match self.catalog.holder_of_name(self.name).await? {
            None => (self.begin(stored, source).await?, None),
            Some(Kind::View) => return Err(failed(format!("{} is a view here", self.name))),
            Some(Kind::Table) => {
                let table = self.catalog.table(self.name).await?;
                let link = self.require_follower(stored, source, &table)?;
                (link, Some(self.catalog.load(table).await?))
            }
        };
        let (dry_run, before) = (self.source.request.dry_run, held.as_ref().map(|held| &*held.metadata));
        if !dry_run || held.is_some() {
            self.progress.place(&link.paths.home);
        }

        let mut next = link.paths.relocate(source)?;
        if let Some(Loaded { metadata: before, metadata_location, .. }) = &held {
            next.metadata_log.clone_from(&before.metadata_log);
            next.last_updated_ms = next.last_updated_ms.max(before.last_updated_ms);
            if next == **before {
                return Ok(Status::Unchanged);
            }
            let (timestamp_ms, metadata_file) = (before.last_updated_ms, metadata_location.clone());
            next.metadata_log.push(MetadataLogEntry {
                timestamp_ms,
                metadata_file,
                extra: Default::default(),
            });
            if next.metadata_log.len() > LOGGED_METADATA_FILES {
                next.metadata_log.remove(0);
            }
        }

        let encryption = held.as_ref().and_then(|held| held.table.encryption.clone());
        let here = Destination::new(self.catalog, encryption, self.progress, dry_run);
        let ends = Inbound { source: files, here: &here };
        Copier::new(&ends, &link.paths).copy(source, &next, before).await?;
        if !dry_run {
            self.land(link, held.as_ref(), &next, &here).await?;
        }
        Ok(if held.is_some() { Status::CaughtUp } else { Status::Copied })
    }

    /// The folder of an unfinished first copy of this source, or else a new one.
    async fn begin(&self, stored: Option<Versioned<Link>>, source: &TableMetadata) -> Result<Link> {
        let is_unfinished =
            |link: &&Versioned<Link>| link.landed.is_none() && link.source == identity(source);
        if let Some(link) = stored.as_ref().filter(is_unfinished) {
            return Ok(link.record.clone());
        }
        let home = self.catalog.assign_location(self.name, self.catalog.new_uuid());
        let paths = Paths { source: source.location.clone(), home };
        let link = Link { source: identity(source), paths, landed: None, landings: 0 };
        if !self.source.request.dry_run {
            let mut txn = Txn::new();
            txn.expect(self.link_key(), stored.map(|stored| stored.version));
            txn.put(self.link_key(), record::encode(&link));
            self.catalog.rows().commit(txn).await.map_err(|error| match error {
                MetaError::Conflict => failed(format!("another pull is writing {}", self.name)),
                error => error.into(),
            })?;
        }
        Ok(link)
    }

    /// Catching up replaces the table's metadata, so it must hold nothing but what the last pull gave it.
    fn require_follower(
        &self,
        stored: Option<Versioned<Link>>,
        source: &TableMetadata,
        table: &Table,
    ) -> Result<Link> {
        let is_copy = |link: &Link| link.source == identity(source) && link.paths.home == table.location;
        let Some(link) = stored.map(|stored| stored.record).filter(is_copy) else {
            return Err(failed(format!("{} exists here and is not a copy of this table", self.name)));
        };
        if link.landed != table.metadata_location {
            return Err(self.diverged());
        }
        if table.maintenance.pause.is_none() {
            return Err(failed(format!(
                "{} was cut over by `nunatak table resume`; after `nunatak table pause` it follows again",
                self.name
            )));
        }
        Ok(link)
    }

    fn diverged(&self) -> PullError {
        failed(format!("{} has changed here since the last pull, and catching up would undo that", self.name))
    }

    /// The link changes in the same commit as the pointer. The token refuses the swap after any commit since `held`.
    async fn land(
        &self,
        link: Link,
        held: Option<&Loaded>,
        next: &TableMetadata,
        here: &Destination<'_>,
    ) -> Result<()> {
        let path = format!(
            "{}/metadata/{:05}-{}.metadata.json",
            link.paths.home,
            link.landings,
            self.catalog.new_uuid()
        );
        self.catalog
            .files()
            .write(&Location::parse(&path)?, &next.to_json(), here.encryption(), None)
            .await?;
        let mut riders = Txn::new();
        let link = Link { landed: Some(path.clone()), landings: link.landings.saturating_add(1), ..link };
        riders.put(self.link_key(), record::encode(&link));
        let catalog = self.catalog.with_riders(riders);

        let outcome = match held {
            Some(Loaded { table, .. }) => {
                let token = Some(table.token.as_str());
                let swap =
                    Swap { token, path: &path, stays_home: true, edit: &|_| {}, rights: &Unrestricted };
                catalog.swap(table, swap).await.map(drop)
            }
            None => {
                self.catalog.ensure_namespace(&self.name.bucket, &self.name.namespace).await?;
                let follow = |table: &mut Table| table.maintenance.pause = Some(Pause::Following);
                catalog
                    .create_table(self.name, Origin::File(path.clone()), &follow, &Unrestricted)
                    .await
                    .map(drop)
            }
        };
        // After trouble in a store, the pointer may name the file.
        if outcome.as_ref().is_err_and(|error| !matches!(error, CatalogError::Store(_))) {
            self.catalog.files().discard(&[path]).await;
        }
        outcome.map_err(|error| match error {
            CatalogError::Conflict(_) => self.diverged(),
            error => error.into(),
        })
    }
}
