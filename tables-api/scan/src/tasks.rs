//! The chosen data files, and the deletes that apply to each.

use std::collections::{HashMap, HashSet};

use nunatak_catalog::Result;
use nunatak_files::{DELETED_PATH_ID, DataFile, FileContent, ManifestEntry, Metrics};
use serde_json::{Map, Value};

use crate::layout::{Layout, Partition};
use crate::prune::lookup;
use crate::{invalid, render};

/// Data and delete files together.
pub const MAX_FILES: usize = 1_000_000;
/// The memory for what a request or a table multiplies by the number of files: residual filters, statistics
/// and references to deletes.
const MAX_REPEATED_BYTES: usize = 1 << 30;

/// A file kept in its compact form until the plan is known to fit.
struct Chosen {
    file: DataFile,
    spec_id: i32,
    partition: Vec<Value>,
}

struct Task {
    data: Chosen,
    stats: Map<String, Value>,
    partition: Partition,
    sequence_number: i64,
    /// These three are places in `Tasks::deletes`.
    vector: Option<usize>,
    positions: Vec<usize>,
    equalities: Vec<usize>,
}

pub(crate) struct Tasks {
    tasks: Vec<Task>,
    /// Only those that apply to a task.
    deletes: Vec<Chosen>,
    stats_ids: HashSet<i32>,
    rows: i64,
    residual_bytes: usize,
    repeated_bytes: usize,
}

/// Tasks as their sequence number and place, in that order, so that a delete applies to a prefix of a list.
#[derive(Default)]
pub(crate) struct Index {
    all: Vec<(i64, usize)>,
    by_partition: HashMap<Partition, Vec<(i64, usize)>>,
    by_path: HashMap<String, Vec<(i64, usize)>>,
}

impl Tasks {
    pub fn new(residual: &Value, stats_ids: HashSet<i32>) -> Self {
        let residual_bytes = weight(residual);
        Self { tasks: Vec::new(), deletes: Vec::new(), stats_ids, rows: 0, residual_bytes, repeated_bytes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn has_rows(&self, wanted: Option<i64>) -> bool {
        wanted.is_some_and(|wanted| self.rows >= wanted)
    }

    fn reserve_file(&mut self, repeated_bytes: usize) -> Result<()> {
        if self.tasks.len() + self.deletes.len() >= MAX_FILES {
            return Err(invalid(
                "the scan has more than 1,000,000 files: narrow its filter, or plan it in the client",
            ));
        }
        self.repeated_bytes = self.repeated_bytes.saturating_add(repeated_bytes);
        if self.repeated_bytes > MAX_REPEATED_BYTES {
            return Err(invalid(
                "the scan's residual filters, statistics and delete references would take more than 1 GiB: \
                 narrow it, or plan it in the client",
            ));
        }
        Ok(())
    }

    /// Adds the file unless the filter rules it out.
    pub fn add_data(&mut self, layout: &Layout, entry: ManifestEntry) -> Result<()> {
        let partition = layout.partition(&entry.file)?;
        if !layout.may_match(&entry.file, &partition) {
            return Ok(());
        }
        let stats = render::stats(&entry.file.metrics, &self.stats_ids);
        self.reserve_file(self.residual_bytes + stats.values().map(weight).sum::<usize>())?;
        self.rows = self.rows.saturating_add(entry.file.record_count.max(0));
        self.tasks.push(Task {
            data: Chosen::new(layout, &partition, entry.file)?,
            stats,
            partition,
            sequence_number: entry.sequence_number,
            vector: None,
            positions: Vec::new(),
            equalities: Vec::new(),
        });
        Ok(())
    }

    pub fn index(&self) -> Index {
        let mut index = Index::default();
        let mut order: Vec<(usize, &Task)> = self.tasks.iter().enumerate().collect();
        order.sort_by_key(|(_, task)| task.sequence_number);
        for (place, task) in order {
            let member = (task.sequence_number, place);
            index.all.push(member);
            index.by_partition.entry(task.partition.clone()).or_default().push(member);
            index.by_path.entry(task.data.file.path.clone()).or_default().push(member);
        }
        index
    }

    pub fn add_delete(&mut self, index: &Index, layout: &Layout, entry: ManifestEntry) -> Result<()> {
        let ManifestEntry { mut file, sequence_number, .. } = entry;
        let partition = layout.partition(&file)?;
        let is_equality = file.content == FileContent::EqualityDeletes;
        let is_vector = !is_equality && file.format == "PUFFIN";
        let is_global = is_equality && layout.is_unpartitioned();
        file.referenced_data_file = if is_equality { None } else { only_target(&file) };
        let candidates = match &file.referenced_data_file {
            Some(path) => index.by_path.get(path),
            None if is_vector => {
                return Err(invalid(format!("a deletion vector in {} names no data file", file.path)));
            }
            None if is_global => Some(&index.all),
            None => index.by_partition.get(&partition),
        };
        // A position delete reaches the files of its own commit too.
        let is_reached =
            |number: i64| number < sequence_number || (!is_equality && number == sequence_number);
        let this = self.deletes.len();
        let mut references: usize = 0;
        for (_, place) in candidates.into_iter().flatten().take_while(|member| is_reached(member.0)) {
            let Some(task) =
                self.tasks.get_mut(*place).filter(|task| is_global || task.partition == partition)
            else {
                continue;
            };
            references += 1;
            if is_equality {
                task.equalities.push(this);
            } else if !is_vector {
                task.positions.push(this);
            } else if task.vector.replace(this).is_some() {
                return Err(invalid(format!("{} has more than one deletion vector", task.data.file.path)));
            }
        }
        if references > 0 {
            self.reserve_file(references * size_of::<Value>())?;
            self.deletes.push(Chosen::new(layout, &partition, file)?);
        }
        Ok(())
    }

    /// Lists only the deletes that a task refers to, as clients require.
    pub fn finish(self, residual: &Value) -> Value {
        let mut unlisted: Vec<Option<Chosen>> = self.deletes.into_iter().map(Some).collect();
        let mut places: HashMap<usize, usize> = HashMap::new();
        let (mut tasks, mut deletes) = (Vec::with_capacity(self.tasks.len()), Vec::new());
        for task in self.tasks {
            // A vector holds every position that was deleted before it.
            let positions = task.vector.map_or(task.positions, |vector| vec![vector]);
            let mut references = Vec::new();
            for delete in positions.into_iter().chain(task.equalities) {
                if let Some(chosen) = unlisted.get_mut(delete).and_then(Option::take) {
                    places.insert(delete, deletes.len());
                    deletes.push(Value::Object(chosen.into_json()));
                }
                references.extend(places.get(&delete).copied().map(Value::from));
            }
            let mut file = task.data.into_json();
            file.extend(task.stats);
            let mut json = Map::new();
            json.insert("data-file".into(), Value::Object(file));
            if !references.is_empty() {
                json.insert("delete-file-references".into(), Value::Array(references));
            }
            json.insert("residual-filter".into(), residual.clone());
            tasks.push(Value::Object(json));
        }
        let mut plan = Map::new();
        plan.insert("file-scan-tasks".into(), Value::Array(tasks));
        plan.insert("delete-files".into(), Value::Array(deletes));
        Value::Object(plan)
    }
}

impl Chosen {
    /// Lets go of everything that shares memory with the manifest.
    fn new(layout: &Layout, partition: &Partition, file: DataFile) -> Result<Self> {
        let values = layout.partition_json(partition, &file.path)?;
        let key_metadata = file.key_metadata.as_deref().map(bytes::Bytes::copy_from_slice);
        let file = DataFile { partition: Vec::new(), metrics: Metrics::default(), key_metadata, ..file };
        Ok(Self { file, spec_id: partition.0, partition: values })
    }

    fn into_json(self) -> Map<String, Value> {
        render::file(self.file, self.spec_id, self.partition)
    }
}

/// Before format 3, writers show that a position delete file has one target by equal bounds on its paths.
fn only_target(file: &DataFile) -> Option<String> {
    file.referenced_data_file.clone().or_else(|| {
        let lower = lookup(&file.metrics.lower_bounds, DELETED_PATH_ID)?;
        let upper = lookup(&file.metrics.upper_bounds, DELETED_PATH_ID)?;
        String::from_utf8(lower.to_vec()).ok().filter(|_| lower == upper)
    })
}

/// Roughly the bytes that a copy takes.
fn weight(json: &Value) -> usize {
    /// A map allocates room for several members at once.
    const MAP_BYTES: usize = 640;
    let (mut bytes, mut pending) = (0, vec![json]);
    while let Some(value) = pending.pop() {
        bytes += size_of::<Value>();
        match value {
            Value::String(text) => bytes += text.len(),
            Value::Array(items) => pending.extend(items),
            Value::Object(members) => {
                bytes += MAP_BYTES + members.keys().map(String::len).sum::<usize>();
                pending.extend(members.values());
            }
            _ => {}
        }
    }
    bytes
}
