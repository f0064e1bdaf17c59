//! Choosing which files to pack together.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use nunatak_catalog::metadata::{Snapshot, TableMetadata};
use nunatak_catalog::{Catalog, CatalogError, Result, delete_target, may_have_live_files};
use nunatak_files::{
    FileContent, ManifestContent, ManifestEntry, ManifestFile, PartitionValue, normalize_partitions,
};

/// Bounds the memory and the manifest entries of one rewrite.
const MAX_GROUP_FILES: usize = 5000;
/// Below this size a file is cheap enough to rewrite again and again.
const ALWAYS_WORTH_BYTES: i64 = 8 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Partition {
    pub spec_id: i32,
    pub values: Vec<(i32, PartitionValue)>,
}

/// A manifest's live entries, with partition values that compare equal across manifests.
pub async fn live_entries(
    catalog: &Catalog,
    table: &TableMetadata,
    manifest: &ManifestFile,
) -> Result<Vec<ManifestEntry>> {
    let mut entries = catalog.files().entries(manifest).await?;
    entries.retain(ManifestEntry::is_live);
    let unknown = || CatalogError::Invalid(format!("{} has an unknown partition spec", manifest.path));
    let spec = table.spec(manifest.spec_id).ok_or_else(unknown)?;
    // A spec whose source column is gone cannot be normalised. Nor is it rewritten.
    let _ = normalize_partitions(&table.current_schema().to_iceberg()?, &spec.fields_json(), &mut entries);
    Ok(entries)
}

/// For each scope, the highest data sequence number that some delete file applies to.
#[derive(Default)]
pub struct Deletes {
    by_path: HashMap<String, i64>,
    by_partition: HashMap<Partition, i64>,
    everywhere: Option<i64>,
}

impl Deletes {
    pub async fn read(catalog: &Catalog, table: &TableMetadata, manifests: &[ManifestFile]) -> Result<Self> {
        let mut deletes = Self::default();
        for manifest in manifests.iter().filter(|manifest| manifest.content == ManifestContent::Deletes) {
            let is_global = table
                .spec(manifest.spec_id)
                .is_none_or(|spec| spec.fields.iter().all(|field| field.transform == "void"));
            for entry in live_entries(catalog, table, manifest).await? {
                let is_equality = entry.file.content == FileContent::EqualityDeletes;
                let reach = entry.sequence_number - i64::from(is_equality);
                let highest = match delete_target(&entry.file) {
                    Some(path) => deletes.by_path.entry(path).or_insert(reach),
                    None if is_global => deletes.everywhere.get_or_insert(reach),
                    None => {
                        let partition = Partition { spec_id: manifest.spec_id, values: entry.file.partition };
                        deletes.by_partition.entry(partition).or_insert(reach)
                    }
                };
                *highest = reach.max(*highest);
            }
        }
        Ok(deletes)
    }

    pub fn may_apply(&self, spec_id: i32, entry: &ManifestEntry) -> bool {
        let partition = Partition { spec_id, values: entry.file.partition.clone() };
        let scopes =
            [self.by_path.get(&entry.file.path), self.by_partition.get(&partition), self.everywhere.as_ref()];
        scopes.into_iter().flatten().any(|reach| entry.sequence_number <= *reach)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Input {
    pub path: String,
    /// The manifest that listed it in the planned snapshot.
    pub manifest: Arc<str>,
    pub size: i64,
    pub rows: i64,
    pub sequence_number: i64,
}

#[derive(Default)]
pub struct Survey {
    pub small_files: BTreeMap<Partition, Vec<Input>>,
    pub with_deletes: usize,
    pub not_parquet: usize,
}

/// Finds the files under three quarters of the target size.
pub async fn survey(
    catalog: &Catalog,
    table: &TableMetadata,
    snapshot: &Snapshot,
    target: i64,
) -> Result<Survey> {
    let manifests = catalog.files().manifests(snapshot).await?;
    let (deletes, mut survey) = (Deletes::read(catalog, table, &manifests).await?, Survey::default());
    for manifest in manifests
        .iter()
        .filter(|manifest| manifest.content == ManifestContent::Data && may_have_live_files(manifest))
    {
        let listed_in: Arc<str> = manifest.path.as_str().into();
        for entry in live_entries(catalog, table, manifest).await? {
            let ManifestEntry { file, sequence_number, .. } = &entry;
            if deletes.may_apply(manifest.spec_id, &entry) {
                survey.with_deletes += 1;
            } else if file.size >= target / 4 * 3 {
                continue;
            } else if file.format != "PARQUET" || file.key_metadata.is_some() {
                survey.not_parquet += 1;
            } else {
                let input = Input {
                    path: file.path.clone(),
                    manifest: listed_in.clone(),
                    size: file.size,
                    rows: file.record_count,
                    sequence_number: *sequence_number,
                };
                let partition = Partition { spec_id: manifest.spec_id, values: entry.file.partition };
                survey.small_files.entry(partition).or_default().push(input);
            }
        }
    }
    Ok(survey)
}

/// Sets aside the files that dwarf all the smaller ones together. A row is then rewritten only when its file
/// grows by half, so a busy table's work per row is logarithmic.
pub fn drop_dwarfing(files: &mut Vec<Input>) {
    files.sort_by_key(|file| file.size);
    let mut total: i64 = files.iter().map(|file| file.size).sum();
    while let Some(largest) =
        files.pop_if(|largest| largest.size > ALWAYS_WORTH_BYTES && largest.size > 2 * (total - largest.size))
    {
        total -= largest.size;
    }
}

/// Fills groups up to `target` in the order of writing, which keeps neighbouring rows together.
pub fn pack(mut files: Vec<Input>, target: i64) -> Vec<Vec<Input>> {
    files.sort_by(|a, b| (a.sequence_number, &a.path).cmp(&(b.sequence_number, &b.path)));
    let mut groups: Vec<(i64, Vec<Input>)> = Vec::new();
    for file in files {
        let has_room =
            |group: &&mut (i64, Vec<Input>)| group.0 + file.size <= target && group.1.len() < MAX_GROUP_FILES;
        match groups.iter_mut().rev().take(8).find(has_room) {
            Some((size, group)) => {
                *size += file.size;
                group.push(file);
            }
            None => groups.push((file.size, vec![file])),
        }
    }
    groups.into_iter().map(|(_, group)| group).filter(|group| group.len() > 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: i64 = 1 << 20;

    fn inputs(sizes: &[i64]) -> Vec<Input> {
        let input = |(n, size): (usize, &i64)| Input {
            path: n.to_string(),
            manifest: "".into(),
            size: size * MB,
            rows: 1,
            sequence_number: n as i64,
        };
        sizes.iter().enumerate().map(input).collect()
    }

    #[test]
    fn groups_stay_within_the_target_and_a_lone_file_is_left() {
        let groups = pack(inputs(&[40, 40, 40, 10, 70, 70]), 100 * MB);
        let sizes: Vec<Vec<_>> =
            groups.iter().map(|group| group.iter().map(|file| file.size / MB).collect()).collect();
        assert_eq!(sizes, [[40, 40], [40, 10]]);
    }

    #[test]
    fn a_steady_stream_does_not_rewrite_the_same_rows_over_and_over() {
        let (mut sizes, mut rewritten) = (Vec::new(), 0);
        for _ in 0..300 {
            sizes.push(1);
            let mut chosen = inputs(&sizes);
            drop_dwarfing(&mut chosen);
            if sizes.len() >= 5 && chosen.len() > 1 {
                let merged: i64 = chosen.iter().map(|file| file.size / MB).sum();
                sizes.sort_unstable();
                sizes.splice(..chosen.len(), [merged]);
                rewritten += merged;
            }
            assert!(sizes.len() <= 6);
        }
        assert!(rewritten < 300 * 12, "each megabyte was rewritten {} times", rewritten / 300);
    }
}
