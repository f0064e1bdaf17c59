//! Whether every file that a table can reach is there, has its stated size, and was not found damaged.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use nunatak_catalog::metadata::Snapshot;
use nunatak_catalog::{Catalog, CatalogError, Loaded, Result, Table, TableId};
use nunatak_meta::record::Versioned;
use nunatak_store::StoreError;

use super::pass::Pace;
use super::{Finding, Report};

/// The rest of a table's faults wait for a check after these are mended.
const FAULTS_OF_A_TABLE: usize = 100;

/// Why the table could reach a file when the check began.
enum Root {
    /// The metadata file of the table or of its companion.
    Metadata(String),
    Snapshot(Option<String>, i64),
    Attachment(String),
}

struct Survey<'a> {
    catalog: &'a Catalog,
    pace: &'a mut Pace,
    /// The current objects that the pass has found damaged, by bucket and key.
    damaged: HashMap<(String, String), String>,
    hasher: RandomState,
    seen: HashSet<u64>,
    faults: Vec<(Root, Finding)>,
}

fn finding(error: CatalogError) -> Finding {
    match error {
        CatalogError::MissingFile(_) => Finding::damage("the file is missing".into()),
        CatalogError::Store(StoreError::Damaged(cause)) => Finding::damage(cause),
        CatalogError::Store(error) => Finding::unreadable(error.to_string()),
        error => Finding::damage(error.to_string()),
    }
}

/// The table, and its companion if it has one.
fn with_companion(table: &Versioned<Table>) -> Vec<Versioned<Table>> {
    let companion = table.companion().map(|record| Versioned { record, version: table.version });
    std::iter::once(table.clone()).chain(companion).collect()
}

impl Root {
    fn of(snapshot: &Snapshot) -> Self {
        Self::Snapshot(snapshot.manifest_list.clone(), snapshot.snapshot_id)
    }

    fn is_in(&self, table: &Table, loaded: Option<&Loaded>) -> bool {
        match (self, loaded.map(|loaded| &loaded.metadata)) {
            (Self::Metadata(path), _) => table.metadata_location.as_ref() == Some(path),
            (Self::Snapshot(list, id), Some(metadata)) => {
                metadata.snapshot(*id).is_some_and(|snapshot| snapshot.manifest_list == *list)
            }
            (Self::Attachment(path), Some(metadata)) => metadata.attached_paths().any(|other| other == path),
            (_, None) => true,
        }
    }
}

impl Survey<'_> {
    fn is_new(&mut self, path: &str) -> bool {
        self.faults.len() < FAULTS_OF_A_TABLE && self.seen.insert(self.hasher.hash_one(path))
    }

    fn note(&mut self, root: Root, path: &str, error: CatalogError) {
        self.faults.push((root, Finding { file: Some(path.into()), ..finding(error) }));
    }

    /// `size` is given for data and delete files, which the settings may allow to be elsewhere.
    async fn look_up(&mut self, path: &str, size: Option<i64>) -> Result<()> {
        self.pace.pay_for_lookup().await;
        let is_checked = self.catalog.checks_files();
        let file = match self.catalog.files().find(path).await {
            Err(CatalogError::MissingFile(_)) if size.is_some() && !is_checked => return Ok(()),
            file => file?,
        };
        let found = file.object.summary.size as i64;
        if let Some(cause) = self.damaged.get(&(file.location.bucket, file.location.key)) {
            return Err(StoreError::Damaged(cause.clone()).into());
        }
        match size {
            Some(stated) if is_checked && stated != found => {
                Err(CatalogError::Invalid(format!("the file has {found} bytes, not {stated}")))
            }
            _ => Ok(()),
        }
    }

    async fn snapshot(&mut self, snapshot: &Snapshot) {
        let files = self.catalog.files();
        let list = snapshot.manifest_list.as_deref().unwrap_or_default();
        if !list.is_empty()
            && let Err(error) = self.look_up(list, None).await
        {
            return self.note(Root::of(snapshot), list, error);
        }
        let manifests = match files.manifests(snapshot).await {
            Ok(manifests) => manifests,
            Err(error) => return self.note(Root::of(snapshot), list, error),
        };
        for manifest in &manifests {
            if !self.is_new(&manifest.path) {
                continue;
            }
            let entries = files.entries(manifest).await.unwrap_or_else(|error| {
                self.note(Root::of(snapshot), &manifest.path, error);
                Vec::new()
            });
            for entry in &entries {
                if entry.is_live()
                    && self.is_new(&entry.file.path)
                    && let Err(error) = self.look_up(&entry.file.path, Some(entry.file.size)).await
                {
                    self.note(Root::of(snapshot), &entry.file.path, error);
                }
            }
        }
    }

    /// Earlier metadata files are left out: no reader needs them, and a registered table may lack them.
    async fn table(&mut self, table: Versioned<Table>) {
        let Some(path) = table.metadata_location.clone() else { return };
        let loaded = match self.look_up(&path, None).await {
            Ok(()) => self.catalog.load(table).await,
            Err(error) => Err(error),
        };
        let loaded = match loaded {
            Ok(loaded) => loaded,
            Err(error) => return self.note(Root::Metadata(path.clone()), &path, error),
        };
        // Newest first, so that a fault is laid to the snapshot that will expire last.
        for snapshot in loaded.metadata.snapshots.iter().rev() {
            if self.faults.len() < FAULTS_OF_A_TABLE {
                self.snapshot(snapshot).await;
            }
        }
        let attached: Vec<String> = loaded.metadata.attached_paths().map(String::from).collect();
        for path in &attached {
            if !loaded.table.is_companion
                && self.is_new(path)
                && let Err(error) = self.look_up(path, None).await
                && (self.catalog.checks_files() || !matches!(error, CatalogError::MissingFile(_)))
            {
                self.note(Root::Attachment(path.clone()), path, error);
            }
        }
    }
}

pub async fn check(catalog: &Catalog, id: TableId, report: &mut Report, pace: &mut Pace) -> Result<()> {
    let Some(table) = catalog.table_by_id(id).await? else { return Ok(()) };
    let mut damaged = HashMap::new();
    for found in &report.findings {
        if let (true, Some(bucket), Some(key)) =
            (found.is_damage && found.is_latest, &found.bucket, &found.key)
        {
            damaged.insert((bucket.clone(), key.clone()), found.cause.clone());
        }
    }
    let (hasher, seen, faults) = Default::default();
    let mut survey = Survey { catalog, pace, damaged, hasher, seen, faults };
    for part in with_companion(&table) {
        survey.table(part).await;
    }
    report.tables += 1;
    if survey.faults.is_empty() {
        return Ok(());
    }
    // Maintenance may have deleted a file meanwhile. It is a fault only if the table still has what led to it.
    let Some(table) = catalog.table_by_id(id).await? else { return Ok(()) };
    let mut now = Vec::new();
    for part in with_companion(&table) {
        let loaded = catalog.load(part.clone()).await.ok();
        now.push((part, loaded));
    }
    for (root, fault) in survey.faults {
        if now.iter().any(|(part, loaded)| root.is_in(part, loaded.as_ref())) {
            report.add(Finding { table: Some(table.name.to_string()), ..fault });
        }
    }
    Ok(())
}
