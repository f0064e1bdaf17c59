//! What an append adds, read from its manifests and not from its summary, and the manifests of the merged snapshot.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use nunatak_files::{ManifestContent, ManifestEntry, ManifestFile, Status};
use nunatak_table_metadata::TableMetadata;

use super::rules::Race;
use crate::draft::Draft;
use crate::files::CONCURRENT_PARSES;
use crate::{
    Catalog, CatalogError, FileRights, Location, Result, SnapshotFiles, StoredFile, may_have_live_files,
};

/// This many manifests of one size class are folded into one, so that a list stays short under steady merging.
const FOLD_COUNT: usize = 50;
/// The size classes, in entries.
const FOLD_BELOW: [i64; 2] = [50, 2500];

/// A new manifest of the sent snapshot, with the entries that it adds.
pub struct Appended {
    manifest: ManifestFile,
    entries: Vec<ManifestEntry>,
    /// Whether the file can be listed as it is: it has nothing else, and inherits its sequence number.
    is_reusable: bool,
}

/// `None` unless the snapshot is exactly its parent's files and some new data files of the current spec.
pub async fn appended(
    catalog: &Catalog,
    draft: &Draft,
    table: &TableMetadata,
    race: &Race<'_>,
    list: &StoredFile,
    rights: &dyn FileRights,
) -> Result<Option<Vec<Appended>>> {
    /// Stands in for the inherited sequence number, to tell it from one that is written out.
    const INHERITED: i64 = i64::MAX;
    let (files, home) = (catalog.files(), Location::parse(&table.location)?);
    let inherited = match race.parent {
        Some(parent) => draft.lists.manifests(files, parent).await?,
        None => Vec::new(),
    };
    let listed = files.read_list(list).await?;
    let paths = |manifests: &[ManifestFile]| {
        manifests.iter().map(|manifest| manifest.path.clone()).collect::<HashSet<_>>()
    };
    let (kept, old) = (paths(&listed), paths(&inherited));

    // Java's merging append folds old manifests into new ones. Each of their files must turn up again.
    let mut owed = HashSet::new();
    for manifest in
        inherited.iter().filter(|manifest| !kept.contains(&manifest.path) && may_have_live_files(manifest))
    {
        owed.extend(
            files
                .entries(manifest)
                .await?
                .into_iter()
                .filter(ManifestEntry::is_live)
                .map(|entry| entry.file.path),
        );
    }
    let mut appended = Vec::new();
    for manifest in listed.into_iter().filter(|manifest| !old.contains(&manifest.path)) {
        let file = files.find_nameable(&manifest.path, &home, rights).await?;
        let manifest = ManifestFile { sequence_number: INHERITED, first_row_id: None, ..manifest };
        let all = files
            .read_entries(
                &file,
                &ManifestFile {
                    sequence_number: if table.format_version == 1 { 0 } else { INHERITED },
                    ..manifest.clone()
                },
            )
            .await?;
        let is_reusable = all.iter().all(|entry| {
            entry.status == Status::Added && (table.format_version == 1 || entry.sequence_number == INHERITED)
        });
        let mut entries = Vec::new();
        for entry in all {
            let is_new_data = manifest.content == ManifestContent::Data
                && manifest.spec_id == table.default_spec_id
                && entry.snapshot_id == race.sent.snapshot_id
                && entry.file.first_row_id.is_none();
            match entry.status {
                Status::Added if is_new_data => entries.push(entry),
                Status::Existing if owed.remove(&entry.file.path) => {}
                _ => return Ok(None),
            }
        }
        appended.extend((!entries.is_empty()).then_some(Appended { manifest, entries, is_reusable }));
    }
    Ok(owed.is_empty().then_some(appended))
}

/// A writer that registers existing files checked for duplicates only in the snapshot that it read.
pub async fn adds_a_known_path(catalog: &Catalog, draft: &Draft, appended: &[Appended]) -> Result<bool> {
    let in_draft: HashSet<_> = draft.named.iter().map(|named| named.address()).collect();
    for entry in appended.iter().flat_map(|appended| &appended.entries) {
        for file in catalog.files().find_all(&entry.file.path).await? {
            if in_draft.contains(&(&*file.bucket.name, &*file.location.key)) {
                return Ok(true);
            }
            // A file without the table's pin was never named, which settles nearly every case without a read.
            if let Some(base) = &draft.base
                && catalog
                    .store()
                    .pin_of(&file.bucket, &file.location.key, base.table.id.into_bytes())
                    .await?
                    .is_some()
                && catalog.reach(base).await?.contains(&file.location)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// What cannot be written faithfully is no error here: the append conflicts, or the manifests stay as they are.
fn unless_unwritable<T>(written: Result<T>) -> Result<Option<T>> {
    match written {
        Err(CatalogError::Invalid(_)) => Ok(None),
        written => written.map(Some),
    }
}

/// The added files, in manifests that carry the merged snapshot's sequence number.
pub async fn renumber(
    files: &mut SnapshotFiles<'_>,
    appended: Vec<Appended>,
) -> Result<Option<Vec<ManifestFile>>> {
    let (sequence_number, mut manifests) = (files.sequence_number, Vec::new());
    for Appended { manifest, mut entries, is_reusable } in appended {
        if is_reusable {
            // Row ids are handed out by these counts, so they are not taken on trust.
            let rows = entries.iter().map(|entry| entry.file.record_count).fold(0, i64::saturating_add);
            manifests.push(ManifestFile {
                sequence_number,
                min_sequence_number: sequence_number,
                added_rows_count: Some(rows),
                ..manifest
            });
            continue;
        }
        entries.iter_mut().for_each(|entry| {
            (entry.sequence_number, entry.file_sequence_number) = (sequence_number, Some(sequence_number))
        });
        let Some(written) =
            unless_unwritable(files.manifests(ManifestContent::Data, manifest.spec_id, &entries).await)?
        else {
            return Ok(None);
        };
        manifests.extend(written);
    }
    Ok(Some(manifests))
}

/// The head's manifests, with many small ones folded together.
pub async fn carry_over(
    catalog: &Catalog,
    table: &TableMetadata,
    files: &mut SnapshotFiles<'_>,
    mut manifests: Vec<ManifestFile>,
) -> Result<Vec<ManifestFile>> {
    manifests.retain(may_have_live_files);
    let is_below = |manifest: &ManifestFile, limit: i64| {
        let entries = manifest
            .added_files_count
            .zip(manifest.existing_files_count)
            .map(|(added, existing)| i64::from(added) + i64::from(existing));
        manifest.content == ManifestContent::Data
            && manifest.spec_id == table.default_spec_id
            && entries.is_some_and(|entries| entries < limit)
    };
    let counts =
        FOLD_BELOW.map(|limit| manifests.iter().filter(|manifest| is_below(manifest, limit)).count());
    let limit = match counts {
        _ if table.property("commit.manifest-merge.enabled") == Some(false) => return Ok(manifests),
        [small, up_to_medium] if up_to_medium - small >= FOLD_COUNT => FOLD_BELOW[1],
        [small, _] if small >= FOLD_COUNT => FOLD_BELOW[0],
        _ => return Ok(manifests),
    };
    let small: Vec<_> = manifests.iter().filter(|manifest| is_below(manifest, limit)).collect();
    let reads = stream::iter(0..small.len()).map(|at| catalog.files().entries(small[at]));
    let read: Vec<ManifestEntry> = reads.buffered(CONCURRENT_PARSES).try_concat().await?;
    let live = read.into_iter().filter(ManifestEntry::is_live);
    let entries: Vec<_> = live.map(|entry| ManifestEntry { status: Status::Existing, ..entry }).collect();
    if let Some(folded) =
        unless_unwritable(files.manifests(ManifestContent::Data, table.default_spec_id, &entries).await)?
    {
        manifests.retain(|manifest| !is_below(manifest, limit));
        manifests.splice(..0, folded);
    }
    Ok(manifests)
}
