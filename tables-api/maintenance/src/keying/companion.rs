//! Making the companion's metadata from a snapshot whose files are all keyed, or have all been replaced.

use std::collections::HashSet;
use std::sync::Arc;

use nunatak_catalog::metadata::{
    self, Field, MAIN_BRANCH, Snapshot, SnapshotRef, TableMetadata, Type, Update,
};
use nunatak_catalog::{KeyPin, Loaded, Result, SnapshotFiles, may_have_live_files, paired_id};
use nunatak_files::{DataFile, ManifestContent, ManifestEntry, ManifestFile, Status};
use nunatak_meta::Millis;

use super::runs::run_of;
use crate::bridge::Bridge;
use crate::manifests::Manifests;
use crate::rewrite::Rewritten;
use crate::run::Run;
use crate::summary::Tally;
use crate::{DAY, HOUR};

/// In the summary of the companion's snapshot.
const SOURCE_MARK: &str = "nunatak.source-snapshot-id";
/// A version's own files outlast it by so long, for the queries that began on it.
const GRACE: Millis = HOUR;
/// A companion that has fallen behind keeps rows of an expired snapshot until it is this old.
const MAX_AGE: Millis = DAY;

/// A snapshot, and the rewrites that were planned on it and have landed. Together they hold that snapshot's rows.
pub struct Pass {
    pub snapshot: Arc<Snapshot>,
    pub landed: Vec<Rewritten>,
}

impl Pass {
    fn replaced(&self) -> HashSet<&str> {
        self.landed.iter().flat_map(|rewritten| &rewritten.inputs).map(|input| &*input.file.path).collect()
    }

    async fn manifests(&self, run: &Run<'_>) -> Result<Vec<ManifestFile>> {
        let mut manifests = run.catalog.files().manifests(&self.snapshot).await?;
        manifests.retain(may_have_live_files);
        Ok(manifests)
    }

    async fn is_keyed(&self, run: &Run<'_>, pin: &KeyPin) -> Result<bool> {
        let (replaced, is_keyed) =
            (self.replaced(), |file: &DataFile| run_of(&file.path, &pin.mark).is_some());
        if !self.landed.iter().flat_map(|rewritten| &rewritten.outputs).all(is_keyed) {
            return Ok(false);
        }
        for manifest in self.manifests(run).await? {
            if manifest.content == ManifestContent::Data {
                let entries = run.catalog.files().entries(&manifest).await?;
                let mut live = entries.iter().filter(|entry| entry.is_live());
                if !live.all(|entry| is_keyed(&entry.file) || replaced.contains(&*entry.file.path)) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Gives `blank` its only snapshot. Every entry keeps its sequence number, and so its deletes.
    async fn write(
        &self,
        run: &Run<'_>,
        head: &Loaded,
        blank: TableMetadata,
        written: &mut Vec<String>,
    ) -> Result<TableMetadata> {
        let (bridge, replaced) = (Bridge::new(run.maintenance, &head.metadata), self.replaced());
        let is_removed = |content: ManifestContent, file: &DataFile| {
            content == ManifestContent::Data && replaced.contains(&*file.path)
        };
        let snapshot_id = run.catalog.new_snapshot_id();
        let files =
            SnapshotFiles::new(run.catalog, &blank, snapshot_id, &head.metadata_location, written).await?;
        let (file_sequence_number, mut next) = (Some(files.sequence_number), Manifests::new(files, false));
        for manifest in self.manifests(run).await? {
            next.carry(&bridge, &manifest, true, Some(&is_removed)).await?;
        }
        for Rewritten { spec_id, outputs, .. } in &self.landed {
            for file in outputs {
                let (status, sequence_number) = (Status::Added, self.snapshot.sequence_number);
                let entry = ManifestEntry {
                    status,
                    snapshot_id,
                    sequence_number,
                    file_sequence_number,
                    file: file.clone(),
                };
                next.add(*spec_id, entry).await?;
            }
        }
        let source = self.snapshot.snapshot_id.to_string();
        let marks = |_: &Tally| vec![("operation".into(), "replace".into()), (SOURCE_MARK.into(), source)];
        let (snapshot, _) = next.finish(&blank, Some(&*self.snapshot), run.now(), marks).await?;
        let updates = [
            Update::AddSnapshot { snapshot },
            Update::SetSnapshotRef {
                ref_name: MAIN_BRANCH.into(),
                reference: SnapshotRef::branch(snapshot_id),
            },
        ];
        let mut table = metadata::commit(Some((&blank, "")), &[], &updates, run.now())?.unwrap_or(blank);
        table.metadata_log.clear();
        Ok(table)
    }
}

/// The base's definitions with the key as a last column, and no history.
fn blank(head: &Loaded, pin: &KeyPin) -> TableMetadata {
    let mut table = TableMetadata::clone(&head.metadata);
    let mut schema = table.current_schema().clone();
    schema.schema_id =
        table.schemas.iter().map(|schema| schema.schema_id).max().unwrap_or(0).saturating_add(1);
    schema.fields.push(Field {
        id: pin.field_id,
        name: pin.name.clone(),
        required: false,
        field_type: Type::Primitive(pin.kind.clone()),
        doc: Some(pin.request.clone()),
        extra: Default::default(),
    });
    (table.current_schema_id, table.last_column_id) = (schema.schema_id, pin.field_id);
    table.schemas.push(schema);
    table.table_uuid = paired_id(head.table.id).to_string();
    table.properties.retain(|name, _| name.starts_with("read."));
    // Engines then refuse to expire or purge it, which would go for the base's files.
    table.properties.insert("gc.enabled".into(), "false".into());
    (table.snapshots, table.refs, table.snapshot_log, table.metadata_log) = Default::default();
    (table.statistics, table.partition_statistics) = Default::default();
    table
}

/// Brings the companion to the table's head if that is all keyed, and otherwise to the snapshot of `pass`.
pub async fn publish(run: &Run<'_>, pass: Option<Pass>) -> Result<()> {
    let head = run.load().await?;
    let (table, keying) = (&*head.metadata, &head.table.keying);
    let Some(pin) = keying.pin.as_ref().filter(|pin| pin.suits(table)) else { return Ok(()) };
    let shown = keying.companion.as_ref().map(|held| (held.source_snapshot_id, held.source_schema_id));
    if shown == Some((table.current_snapshot_id(), table.current_schema_id)) {
        return Ok(());
    }
    let at_head =
        table.current_snapshot().map(|snapshot| Pass { snapshot: snapshot.clone(), landed: Vec::new() });
    let pass = pass.filter(|pass| table.snapshot(pass.snapshot.snapshot_id).is_some());
    let source = match (at_head, pass) {
        (None, _) => None,
        (Some(at_head), _) if at_head.is_keyed(run, pin).await? => Some(at_head),
        (_, Some(pass)) if pass.is_keyed(run, pin).await? => Some(pass),
        _ => return Ok(()),
    };
    let mut written = Vec::new();
    let published = async {
        let mut companion = blank(&head, pin);
        if let Some(source) = &source {
            companion = source.write(run, &head, companion, &mut written).await?;
        }
        let source_id = source.as_ref().map(|source| source.snapshot.snapshot_id);
        run.catalog.publish_companion(&head, &companion, source_id, &mut written).await
    };
    let outcome = published.await;
    // The guard keeps what a commit of unknown outcome did name.
    if !matches!(outcome, Ok(true)) {
        run.catalog.files().discard(&written).await;
    }
    outcome.map(drop)
}

/// Withdraws a companion that has outlived its source, and queues the files of old versions for clean-up.
pub async fn retire(run: &mut Run<'_>) -> Result<()> {
    let head = run.load().await?;
    if let Some(companion) = &head.table.keying.companion
        && companion.source_snapshot_id.is_some_and(|id| head.metadata.snapshot(id).is_none())
    {
        match companion.published + run.settings.scaled(MAX_AGE) {
            end if end > run.now() => run.again_at(end),
            _ => run.catalog.withdraw_companion(&head.table).await?,
        }
    }
    let grace = run.settings.scaled(GRACE);
    if let Some(retired) = run.catalog.release_companions(head.table.id, run.now() - grace).await? {
        run.again_at(retired + grace);
    }
    Ok(())
}
