//! Committing rewritten files on whatever their branch has become.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use nunatak_catalog::metadata::{MAIN_BRANCH, Requirement, Snapshot, SnapshotRef, TableMetadata, Update};
use nunatak_catalog::{
    COMPACTION_MARK, Change, Loaded, REMOVAL_MARK, Result, SnapshotFiles, Unrestricted, may_have_live_files,
};
use nunatak_files::rows::Positions;
use nunatak_files::{DataFile, ManifestContent, ManifestEntry, ManifestFile, Status};

use crate::bridge::Bridge;
use crate::deletes::{Applying, Delete, DeleteId, Deletes};
use crate::listed::live_entries;
use crate::manifests::{Manifests, fragments};
use crate::rewrite::Rewritten;
use crate::run::{Run, Trigger};
use crate::summary::Tally;
use crate::survey::{Input, Survey};

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// With its strategy.
    Compaction(&'static str),
    RecordExpiry,
    /// On a branch. The snapshot keeps no record of what it removed, since that would hold bounds.
    Erasure(&'a str),
}

impl Purpose<'_> {
    fn marks(self, tally: &Tally) -> Vec<(String, String)> {
        let removal = if tally.files_out() == 0 { "delete" } else { "overwrite" };
        let marks = match self {
            Self::Compaction(strategy) => [("operation", "replace"), (COMPACTION_MARK, strategy)],
            Self::RecordExpiry => [("operation", removal), (REMOVAL_MARK, "record-expiry")],
            Self::Erasure(_) => [("operation", removal), (REMOVAL_MARK, "erase")],
        };
        marks.map(|(name, value)| (name.into(), value.into())).into()
    }
}

pub struct Replace<'a> {
    pub planned: &'a Loaded,
    pub survey: &'a Survey,
    pub purpose: Purpose<'a>,
}

/// What can be committed on the head.
#[derive(Default)]
struct Verdict<'a> {
    /// Places in the batch, ascending.
    landing: Vec<usize>,
    /// The data manifests that list an input.
    touched: HashSet<&'a str>,
    dangling: HashSet<DeleteId<'a>>,
}

impl Replace<'_> {
    fn branch(&self) -> &str {
        if let Purpose::Erasure(branch) = self.purpose { branch } else { MAIN_BRANCH }
    }

    /// Returns the places of the rewrites that landed. One whose inputs a writer has since touched is left out.
    pub async fn commit(&self, run: &Run<'_>, batch: &[Rewritten]) -> Result<(Vec<usize>, Tally)> {
        let (catalog, turn) = (run.catalog, run.catalog.turn(&self.planned.table).await);
        let head = turn.load().await?;
        let table = &*head.metadata;
        let Some((reference, parent)) = self.unless_diverged(table) else { return Ok(Default::default()) };
        let bridge = Bridge::new(run.maintenance, &head.metadata);
        let mut manifests = catalog.files().manifests(parent).await?;
        manifests.retain(may_have_live_files);
        let deletes = Deletes::read(&bridge, &manifests, Some(&self.survey.deletes)).await?;
        let verdict = self.judge(&bridge, &manifests, &deletes, batch).await?;

        let is_erasure = matches!(self.purpose, Purpose::Erasure(_));
        let small = fragments(table, &manifests, run.trigger == Trigger::Schedule);
        if verdict.landing.is_empty() && verdict.dangling.is_empty() && small.is_empty() && !is_erasure {
            return Ok(Default::default());
        }
        let rewrites: Vec<_> = verdict.landing.iter().map(|place| &batch[*place]).collect();
        let replaced: HashSet<&str> =
            rewrites.iter().flat_map(|rewritten| &rewritten.inputs).map(|input| &*input.file.path).collect();
        let is_removed = |content: ManifestContent, file: &DataFile| match content {
            ManifestContent::Data => replaced.contains(&*file.path),
            ManifestContent::Deletes => verdict.dangling.contains(&(&*file.path, file.content_offset)),
        };

        let snapshot_id = catalog.new_snapshot_id();
        let like = parent.manifest_list.as_ref().unwrap_or(&head.metadata_location);
        let mut written = Vec::new();
        let files = SnapshotFiles::new(catalog, table, snapshot_id, like, &mut written).await?;
        let committed = async {
            let (sequence_number, mut next) = (files.sequence_number, Manifests::new(files, !is_erasure));
            for manifest in &manifests {
                let must_open = small.contains(&*manifest.path)
                    || (is_erasure && manifest.deleted_files_count != Some(0));
                let may_lose_files = match manifest.content {
                    ManifestContent::Data => verdict.touched.contains(&*manifest.path),
                    ManifestContent::Deletes => !verdict.dangling.is_empty(),
                };
                next.carry(&bridge, manifest, must_open, may_lose_files.then_some(&is_removed)).await?;
            }
            for Rewritten { spec_id, outputs, removed_rows, .. } in &rewrites {
                next.tally.removed_rows += removed_rows;
                for output in outputs {
                    let added = self.entry_of(output);
                    next.add(
                        *spec_id,
                        ManifestEntry { snapshot_id, file_sequence_number: Some(sequence_number), ..added },
                    )
                    .await?;
                }
            }
            let marks = |tally: &Tally| self.purpose.marks(tally);
            let (snapshot, tally) = next.finish(table, Some(parent), catalog.env().now(), marks).await?;
            turn.commit(&self.change(table, reference, snapshot)).await.map(|()| tally)
        };
        let outcome = committed.await;
        if outcome.is_err() {
            catalog.files().discard(&written).await;
        }
        outcome.map(|tally| (verdict.landing.clone(), tally))
    }

    /// The branch and its head. After a rollback or a change of schema, the outputs may lack columns that the
    /// table has again.
    fn unless_diverged<'t>(&self, table: &'t TableMetadata) -> Option<(&'t SnapshotRef, &'t Arc<Snapshot>)> {
        let (before, reference) = (&self.planned.metadata, table.refs.get(self.branch())?);
        let mut ancestors = table.ancestors(reference.snapshot_id);
        let is_same_table = (table.format_version, table.current_schema_id, &table.location)
            == (before.format_version, before.current_schema_id, &before.location)
            && ancestors.any(|snapshot| snapshot.snapshot_id == self.survey.snapshot.snapshot_id);
        Some((reference, table.snapshot(reference.snapshot_id)?)).filter(|_| is_same_table)
    }

    /// With the planned snapshot's sequence number, an equality delete that comes later still applies.
    fn entry_of(&self, output: &DataFile) -> ManifestEntry {
        let sequence_number = self.survey.snapshot.sequence_number;
        ManifestEntry {
            status: Status::Added,
            snapshot_id: 0,
            sequence_number,
            file_sequence_number: None,
            file: output.clone(),
        }
    }

    fn change(&self, table: &TableMetadata, reference: &SnapshotRef, snapshot: Arc<Snapshot>) -> Change {
        let (ref_name, moved) = (
            self.branch().to_owned(),
            SnapshotRef { snapshot_id: snapshot.snapshot_id, ..reference.clone() },
        );
        let requirements = vec![
            Requirement::RefSnapshotId {
                ref_name: ref_name.clone(),
                snapshot_id: Some(reference.snapshot_id),
            },
            Requirement::CurrentSchemaId { current_schema_id: table.current_schema_id },
        ];
        let updates =
            vec![Update::AddSnapshot { snapshot }, Update::SetSnapshotRef { ref_name, reference: moved }];
        Change::new(requirements, updates, Arc::new(Unrestricted))
    }

    /// A rewrite lands if each input is still live, exactly once, as the same file and with the same deletes. A
    /// delete file goes if it then applies to no live file.
    async fn judge<'h>(
        &self,
        bridge: &Bridge,
        manifests: &'h [ManifestFile],
        deletes: &'h Deletes,
        batch: &[Rewritten],
    ) -> Result<Verdict<'h>> {
        let mut inputs = HashMap::new();
        for (place, rewritten) in batch.iter().enumerate() {
            inputs.extend(rewritten.inputs.iter().map(|input| (&*input.file.path, (place, input))));
        }
        // Writers wait meanwhile, so a manifest that the plan saw without an input is read only for the deletes.
        let mut without_inputs: HashSet<_> =
            self.survey.manifests.iter().map(|manifest| &*manifest.path).collect();
        inputs.values().for_each(|(_, input)| _ = without_inputs.remove(&*input.manifest));
        let (mut verdict, mut used, mut seen) =
            (Verdict::default(), vec![false; deletes.all.len()], HashSet::new());
        let (mut intact, mut held) = (vec![Some(0); batch.len()], vec![Positions::new(); batch.len()]);
        for manifest in manifests.iter().filter(|manifest| manifest.content == ManifestContent::Data) {
            if deletes.all.is_empty() && (inputs.is_empty() || without_inputs.contains(&*manifest.path)) {
                continue;
            }
            for entry in live_entries(&bridge.catalog, &bridge.table, manifest).await? {
                let applying = deletes.applying(manifest.spec_id, &entry);
                let places = applying.all().map(|delete| delete.place);
                let Some((place, input)) = inputs.get(&*entry.file.path).copied() else {
                    places.for_each(|place| used[place] = true);
                    continue;
                };
                held[place].extend(places.map(|place| place as u64));
                verdict.touched.insert(&manifest.path);
                let is_intact = seen.insert(&input.file.path) && self.is_untouched(input, &entry, &applying);
                intact[place] = intact[place].filter(|_| is_intact).map(|count| count + 1);
            }
        }
        // A new equality delete is scoped to the partition that the rows would have left.
        let may_move = !deletes.has_equalities_after(self.survey.snapshot.sequence_number);
        for (place, (rewritten, held)) in batch.iter().zip(held).enumerate() {
            let stays =
                || rewritten.inputs.iter().all(|input| input.file.partition.spec_id == rewritten.spec_id);
            if intact[place] != Some(rewritten.inputs.len()) || !(may_move || stays()) {
                held.iter().for_each(|place| used[place as usize] = true);
                continue;
            }
            verdict.landing.push(place);
            for output in &rewritten.outputs {
                let applying = deletes.applying(rewritten.spec_id, &self.entry_of(output));
                applying.all().for_each(|delete| used[delete.place] = true);
            }
        }
        verdict.dangling = deletes.all.iter().map(|delete| delete.id()).collect();
        // A delete file that is listed twice stays if either entry is of use.
        for delete in deletes.all.iter().filter(|delete| used[delete.place]) {
            verdict.dangling.remove(&delete.id());
        }
        Ok(verdict)
    }

    fn is_untouched(&self, input: &Input, entry: &ManifestEntry, applying: &Applying<'_>) -> bool {
        let was_planned =
            |delete: &Delete| delete.file.sequence_number <= self.survey.snapshot.sequence_number;
        let positions: HashSet<_> = applying.positions.iter().map(|delete| delete.id()).collect();
        (entry.sequence_number, entry.file.first_row_id)
            == (input.file.sequence_number, input.file.first_row_id)
            && positions == input.positions.iter().map(|delete| delete.id()).collect()
            && applying.equalities.iter().filter(|delete| was_planned(delete)).count() == input.equalities
    }
}
