//! A snapshot's delete files, and which of them apply to a data file.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use nunatak_catalog::{Result, delete_target, may_have_live_files};
use nunatak_files::rows::read_position_deletes;
use nunatak_files::{DataFile, FileContent, ManifestContent, ManifestEntry, ManifestFile, Metrics};
use nunatak_scan::KeyRanges;
use rayon::prelude::*;

use crate::bridge::Bridge;
use crate::listed::{Listed, Partition, live_entries};

pub enum Kind {
    Positions,
    /// Its offset and size in a Puffin file.
    Vector(i64, i64),
    /// With its key columns, and only their metrics.
    Equality(Box<DataFile>),
}

pub struct Delete {
    /// In [`Deletes::all`].
    pub place: usize,
    pub file: Listed,
    pub kind: Kind,
    /// Its entry says that it is about one data file.
    pub has_one_target: bool,
}

/// A Puffin file holds many vectors, which are told apart by their offset.
pub type DeleteId<'a> = (&'a str, Option<i64>);

impl Delete {
    fn of(place: usize, spec_id: i32, entry: &ManifestEntry) -> Self {
        let file = &entry.file;
        let kind = match (file.content, file.content_offset) {
            (FileContent::EqualityDeletes, _) => Kind::Equality(Box::new(keys_only(file))),
            (_, Some(offset)) => Kind::Vector(offset, file.content_size.unwrap_or(0)),
            _ => Kind::Positions,
        };
        Self { place, file: Listed::of(spec_id, entry), kind, has_one_target: delete_target(file).is_some() }
    }

    pub fn id(&self) -> DeleteId<'_> {
        (&self.file.path, if let Kind::Vector(offset, _) = self.kind { Some(offset) } else { None })
    }
}

fn keys_only(file: &DataFile) -> DataFile {
    let is_key = |id: &i32| file.equality_ids.contains(id);
    let counts = |counts: &[(i32, i64)]| counts.iter().filter(|(id, _)| is_key(id)).copied().collect();
    let bounds = |bounds: &[(i32, Bytes)]| {
        let bounds = bounds.iter().filter(|(id, _)| is_key(id));
        bounds.map(|(id, bound)| (*id, Bytes::copy_from_slice(bound))).collect()
    };
    let metrics = Metrics {
        value_counts: counts(&file.metrics.value_counts),
        null_value_counts: counts(&file.metrics.null_value_counts),
        lower_bounds: bounds(&file.metrics.lower_bounds),
        upper_bounds: bounds(&file.metrics.upper_bounds),
        ..Metrics::default()
    };
    DataFile {
        metrics,
        equality_ids: file.equality_ids.clone(),
        record_count: file.record_count,
        ..DataFile::default()
    }
}

/// The data files that a position delete file names, each with its number of rows.
type Targets = Arc<[(String, i64)]>;

pub struct Deletes {
    pub all: Vec<Arc<Delete>>,
    ranges: KeyRanges,
    by_path: HashMap<String, Vec<(Arc<Delete>, i64)>>,
    /// Equality deletes, and position deletes that could not be read and so may name any file.
    by_partition: HashMap<Partition, Vec<Arc<Delete>>>,
    everywhere: Vec<Arc<Delete>>,
    /// Of the position delete files whose entries do not say.
    read: HashMap<String, Targets>,
}

/// The deletes of one data file.
#[derive(Default)]
pub struct Applying<'a> {
    pub positions: Vec<&'a Arc<Delete>>,
    pub equalities: Vec<&'a Arc<Delete>>,
    /// By position, as far as is known.
    pub deleted_rows: i64,
}

impl<'a> Applying<'a> {
    pub fn all(&self) -> impl Iterator<Item = &'a Arc<Delete>> {
        self.positions.iter().chain(&self.equalities).copied()
    }
}

impl Deletes {
    /// Files that `earlier` has read are not read again.
    pub async fn read(bridge: &Bridge, manifests: &[ManifestFile], earlier: Option<&Self>) -> Result<Self> {
        let (all, by_path, by_partition, everywhere, read) = Default::default();
        let ranges = KeyRanges::new(&bridge.table);
        let (mut deletes, mut unread) =
            (Self { all, ranges, by_path, by_partition, everywhere, read }, Vec::new());
        for manifest in
            manifests.iter().filter(|m| m.content == ManifestContent::Deletes && may_have_live_files(m))
        {
            let is_global = (bridge.table.spec(manifest.spec_id))
                .is_none_or(|spec| spec.fields.iter().all(|field| field.transform == "void"));
            for entry in live_entries(&bridge.catalog, &bridge.table, manifest).await? {
                let delete = Arc::new(Delete::of(deletes.all.len(), manifest.spec_id, &entry));
                deletes.all.push(delete.clone());
                match (&delete.kind, delete_target(&entry.file)) {
                    (_, Some(path)) => {
                        deletes.by_path.entry(path).or_default().push((delete, entry.file.record_count))
                    }
                    (Kind::Equality(_), _) if is_global => deletes.everywhere.push(delete),
                    (Kind::Equality(_), _) => deletes.add_to_partition(delete),
                    _ => match earlier.and_then(|earlier| earlier.read.get(&delete.file.path)) {
                        Some(targets) => deletes.add_targets(delete, targets.clone()),
                        None => unread.push(delete),
                    },
                }
            }
        }
        if !unread.is_empty() {
            let read_all = |bridge: &Bridge| {
                unread
                    .into_par_iter()
                    .map(|delete| (read_targets(bridge, &delete), delete))
                    .collect::<Vec<_>>()
            };
            for (targets, delete) in bridge.compute(read_all).await? {
                match targets {
                    Some(targets) => deletes.add_targets(delete, targets),
                    None => deletes.add_to_partition(delete),
                }
            }
        }
        Ok(deletes)
    }

    fn add_to_partition(&mut self, delete: Arc<Delete>) {
        self.by_partition.entry(delete.file.partition.clone()).or_default().push(delete);
    }

    fn add_targets(&mut self, delete: Arc<Delete>, targets: Targets) {
        for (path, rows) in targets.iter() {
            self.by_path.entry(path.clone()).or_default().push((delete.clone(), *rows));
        }
        self.read.insert(delete.file.path.clone(), targets);
    }

    pub fn has_equalities_after(&self, sequence_number: i64) -> bool {
        let is_later = |delete: &Arc<Delete>| delete.file.sequence_number > sequence_number;
        self.all.iter().any(|delete| matches!(delete.kind, Kind::Equality(_)) && is_later(delete))
    }

    /// Every equality delete that reaches into a partition, with its key columns.
    pub fn equalities_in(&self, partition: &Partition) -> impl Iterator<Item = (&Delete, &[i32])> {
        self.wide(partition).filter_map(|delete| match &delete.kind {
            Kind::Equality(keys) => Some((&**delete, &keys.equality_ids[..])),
            _ => None,
        })
    }

    fn wide(&self, partition: &Partition) -> impl Iterator<Item = &Arc<Delete>> + use<'_> {
        self.by_partition.get(partition).into_iter().flatten().chain(&self.everywhere)
    }

    pub fn applying(&self, spec_id: i32, entry: &ManifestEntry) -> Applying<'_> {
        let mut applying = Applying::default();
        if self.all.is_empty() {
            return applying;
        }
        let partition = Partition::of(spec_id, entry);
        let mut named: Vec<_> = self.by_path.get(&entry.file.path).into_iter().flatten().collect();
        // A position delete reaches the files of its own commit too.
        named.retain(|(delete, _)| entry.sequence_number <= delete.file.sequence_number);
        // A vector holds every position that was deleted before it.
        let has_vector = named.iter().any(|(delete, _)| matches!(delete.kind, Kind::Vector(..)));
        named.retain(|(delete, _)| !has_vector || matches!(delete.kind, Kind::Vector(..)));
        applying.deleted_rows = named.iter().fold(0, |rows, (_, more)| more.saturating_add(rows));
        applying.positions.extend(named.into_iter().map(|(delete, _)| delete));
        for delete in self.wide(&partition) {
            let later = delete.file.sequence_number.cmp(&entry.sequence_number);
            match &delete.kind {
                Kind::Equality(keys) if later.is_gt() && self.ranges.may_overlap(keys, &entry.file) => {
                    applying.equalities.push(delete);
                }
                Kind::Positions | Kind::Vector(..) if later.is_ge() && !has_vector => {
                    applying.positions.push(delete)
                }
                _ => {}
            }
        }
        applying
    }
}

/// `None` if the file cannot be read. The rewrite of a file that it may name then says why.
fn read_targets(bridge: &Bridge, delete: &Delete) -> Option<Targets> {
    let targets = read_position_deletes(&bridge.open(&delete.file).ok()?, |_| true).ok()?;
    Some(targets.into_iter().map(|(path, rows)| (path, rows.len() as i64)).collect())
}
