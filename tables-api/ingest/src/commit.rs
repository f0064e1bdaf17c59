//! Committing new files on whatever their branch has become.

use std::collections::HashSet;
use std::sync::Arc;

use nunatak_catalog::metadata::{
    self, KEY_PROPERTY, MAIN_BRANCH, RefKind, Requirement, Snapshot, SnapshotRef, TableMetadata, Update,
};
use nunatak_catalog::{
    CatalogError, Change, Loaded, Origin, Result, SnapshotFiles, Turn, may_have_live_files,
};
use nunatak_files::{DataFile, ManifestContent, ManifestEntry, Status};
use nunatak_maintenance::editing::{Bridge, Manifests, Tally};
use nunatak_meta::Txn;

use crate::Ingest;
use crate::target::Target;

/// A branch that lists more manifests than this has its small ones merged by the next commit.
const MAX_MANIFESTS: usize = 100;
const SMALL_MANIFEST_BYTES: i64 = 64 << 10;
/// In the summary of the snapshot that began a branch, with its name.
pub const BRANCH_MARK: &str = "nunatak.starts-branch";

#[derive(Default)]
pub enum Removal {
    #[default]
    Nothing,
    /// Each by its path and, for a deletion vector, its offset.
    DeleteFiles(HashSet<(String, Option<i64>)>),
    Everything,
}

/// One commit: the target's updates, and a snapshot if files are added or removed.
#[derive(Default)]
pub struct Edit {
    /// `None` is main. A branch that is missing starts at main's head.
    pub branch: Option<String>,
    /// Data and delete files, each with the id of its spec.
    pub added: Vec<(i32, DataFile)>,
    pub removal: Removal,
    /// The commit rests on what the table held, and is refused as a conflict if any snapshot has come since.
    pub has_read_rows: bool,
    /// `None` draws one.
    pub snapshot_id: Option<i64>,
    pub summary: Vec<(String, String)>,
    /// These commit together with the table's pointer.
    pub riders: Txn,
}

/// Where a change of `branch` starts from.
pub fn head_of<'a>(table: &'a TableMetadata, branch: &str) -> Result<Option<&'a Arc<Snapshot>>> {
    match table.refs.get(branch) {
        None => Ok(table.current_snapshot()),
        Some(held) if held.kind == RefKind::Branch => Ok(table.snapshot(held.snapshot_id)),
        Some(_) => Err(CatalogError::Invalid(format!("{branch} is a tag, and only a branch takes rows"))),
    }
}

impl Edit {
    fn branch(&self) -> &str {
        self.branch.as_deref().unwrap_or(MAIN_BRANCH)
    }
}

impl Ingest {
    /// Creates a staged table, and its namespace. `Conflict` or `Exists` says that another writer has changed the
    /// schema or spec, or made the table, and that the caller may start again. The caller discards its own files.
    pub(crate) async fn commit(&self, target: &Target, edit: &Edit) -> Result<Loaded> {
        let turn = match &target.base {
            Some(base) => Some(self.catalog.turn(&base.table).await),
            None => None,
        };
        self.commit_in(turn.as_ref(), target, edit).await
    }

    /// `turn` is that of the target's table, if it exists.
    pub(crate) async fn commit_in(
        &self,
        turn: Option<&Turn<'_>>,
        target: &Target,
        edit: &Edit,
    ) -> Result<Loaded> {
        let mut written = Vec::new();
        let outcome = match turn.zip(target.base.as_ref()) {
            Some((turn, base)) => self.change(turn, base, target, edit, &mut written).await,
            None => self.create(target, edit, &mut written).await,
        };
        if outcome.is_err() {
            self.catalog.files().discard(&written).await;
        }
        outcome
    }

    async fn create(&self, target: &Target, edit: &Edit, written: &mut Vec<String>) -> Result<Loaded> {
        let mut staged = target.clone();
        staged.update(self.snapshot(target, edit, written).await?)?;
        self.catalog.ensure_namespace(&target.name.bucket, &target.name.namespace).await?;
        let origin = Origin::Metadata(Box::new(TableMetadata::clone(&staged.metadata)));
        let catalog = self.catalog.with_riders(edit.riders.clone());
        let table = catalog.create_table(&target.name, origin, &|_| {}, &*target.rights).await?;
        catalog.load(table).await
    }

    async fn change(
        &self,
        turn: &Turn<'_>,
        base: &Loaded,
        target: &Target,
        edit: &Edit,
        written: &mut Vec<String>,
    ) -> Result<Loaded> {
        let (head, before) = (turn.load().await?, &base.metadata);
        let mut requirements = Vec::new();
        if edit.has_read_rows || !target.updates.is_empty() {
            requirements.extend([
                Requirement::CurrentSchemaId { current_schema_id: before.current_schema_id },
                Requirement::LastAssignedFieldId { last_assigned_field_id: before.last_column_id },
                Requirement::DefaultSpecId { default_spec_id: before.default_spec_id },
            ]);
        }
        let id_of_head = |table| head_of(table, edit.branch()).map(|head| head.map(|head| head.snapshot_id));
        let has_new_spec = target.metadata.partition_specs.len() > before.partition_specs.len();
        // The format decides the form of deletes, and the key whether rows are appended at all.
        let have_rows_moved = id_of_head(&head.metadata)? != id_of_head(before)?
            || head.metadata.format_version != before.format_version;
        if (edit.has_read_rows && have_rows_moved)
            || head.metadata.properties.get(KEY_PROPERTY) != before.properties.get(KEY_PROPERTY)
            || (has_new_spec && head.metadata.partition_specs.len() != before.partition_specs.len())
            || (!target.updates.is_empty() && head.metadata.properties != before.properties)
        {
            return Err(CatalogError::Conflict("another writer changed the table meanwhile".into()));
        }
        metadata::commit(Some((&head.metadata, "")), &requirements, &[], head.metadata.last_updated_ms)?;

        let mut next = Target { metadata: head.metadata.clone(), updates: Vec::new(), ..target.clone() };
        next.update(target.updates.clone())?;
        let updates = self.snapshot(&next, edit, written).await?;
        requirements.push(Requirement::RefSnapshotId {
            ref_name: edit.branch().into(),
            snapshot_id: head.metadata.refs.get(edit.branch()).map(|held| held.snapshot_id),
        });
        next.updates.extend(updates);
        let change = Change::new(requirements, next.updates, target.rights.clone());
        turn.commit_with(&change, edit.riders.clone()).await?;
        match turn.load().await {
            // The commit stands if a drop follows it. A refusal would discard files that an undrop needs.
            Err(CatalogError::NoSuchTable(_)) => Ok(head),
            loaded => loaded,
        }
    }

    /// Writes the manifests, and gives the updates that add the snapshot: none if no file changes.
    async fn snapshot(&self, target: &Target, edit: &Edit, written: &mut Vec<String>) -> Result<Vec<Update>> {
        let (catalog, table) = (&*self.catalog, &target.metadata);
        let parent = head_of(table, edit.branch())?;
        let removes_all = matches!(edit.removal, Removal::Everything);
        if edit.added.is_empty() && edit.summary.is_empty() && !(removes_all && parent.is_some()) {
            return Ok(Vec::new());
        }
        let mut manifests = match parent {
            Some(parent) => catalog.files().manifests(parent).await?,
            None => Vec::new(),
        };
        manifests.retain(may_have_live_files);
        let snapshot_id = edit.snapshot_id.unwrap_or_else(|| self.catalog.new_snapshot_id());
        let files = SnapshotFiles::encrypted(catalog, table, snapshot_id, target.encryption.clone(), written);
        let (sequence_number, mut next) = (files.sequence_number, Manifests::new(files, true));
        let is_removed = |_, file: &DataFile| match &edit.removal {
            Removal::DeleteFiles(files) => files.contains(&(file.path.clone(), file.content_offset)),
            _ => removes_all,
        };
        let bridge = Bridge::new(&self.maintenance, table);
        let is_small = |length: i64| (1..SMALL_MANIFEST_BYTES).contains(&length);
        let merges = manifests.iter().filter(|manifest| is_small(manifest.length)).count() > MAX_MANIFESTS
            && table.property("commit.manifest-merge.enabled") != Some(false);
        for manifest in &manifests {
            let may_lose_files = match &edit.removal {
                Removal::DeleteFiles(files) => {
                    manifest.content == ManifestContent::Deletes && !files.is_empty()
                }
                _ => removes_all,
            };
            let must_open = merges && is_small(manifest.length);
            next.carry(&bridge, manifest, must_open, may_lose_files.then_some(&is_removed)).await?;
        }
        for (spec_id, file) in &edit.added {
            let (status, file_sequence_number) = (Status::Added, Some(sequence_number));
            let entry = ManifestEntry {
                status,
                snapshot_id,
                sequence_number,
                file_sequence_number,
                file: file.clone(),
            };
            next.add(*spec_id, entry).await?;
        }
        let held = table.refs.get(edit.branch()).cloned();
        let start = edit.branch.clone().filter(|_| held.is_none()).map(|name| (BRANCH_MARK.to_owned(), name));
        let marks = |tally: &Tally| {
            let removes = tally.files_in() + tally.get("added-delete-files") > 0;
            let operation = match (removes, tally.files_out()) {
                (false, _) => "append",
                (true, 0) => "delete",
                (true, _) => "overwrite",
            };
            edit.summary
                .iter()
                .cloned()
                .chain(start)
                .chain([("operation".into(), operation.into())])
                .collect()
        };
        let (snapshot, _) =
            next.finish(table, parent.map(|parent| &**parent), catalog.env().now(), marks).await?;
        let reference =
            SnapshotRef { snapshot_id, ..held.unwrap_or_else(|| SnapshotRef::branch(snapshot_id)) };
        let moved = Update::SetSnapshotRef { ref_name: edit.branch().into(), reference };
        Ok(vec![Update::AddSnapshot { snapshot }, moved])
    }
}
