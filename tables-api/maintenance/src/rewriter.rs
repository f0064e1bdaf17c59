//! Rewrites that are planned on one snapshot, done group by group, and committed in batches.

use std::sync::Arc;

use nunatak_catalog::{CatalogError, Loaded, Result};
use nunatak_files::FileError;
use nunatak_files::rows::Layout;
use nunatak_store::KeySource;

use crate::bridge::Bridge;
use crate::keying::runs;
use crate::listed::is_spec_known;
use crate::plan::{is_worth_rewriting, target_bytes};
use crate::replace::{Purpose, Replace};
use crate::rewrite::{Arrangement, Attempt, Rewritten, Task};
use crate::run::Run;
use crate::summary::Tally;
use crate::survey::{Input, Survey};
use crate::writers;

/// Work is committed at these sizes, so that a crash or a conflict wastes little.
const BATCH_FILES: usize = 10_000;
const BATCH_BYTES: i64 = 4 << 30;
/// A group is tried again without a file that failed halfway, this often.
const MAX_PASSES: usize = 4;

pub struct Rewriter<'a> {
    replace: Replace<'a>,
    layout: Arc<Layout>,
    batch: Vec<Rewritten>,
    batch_files: usize,
    batch_bytes: i64,
    /// Of all that has landed.
    pub tally: Tally,
    /// Some work was thrown away because of a writer.
    pub gave_way: bool,
    /// With a keyed layout: the rewrites that have landed, and why the key failed for others.
    pub landed: Vec<Rewritten>,
    pub key_failures: Vec<String>,
}

/// How a table's new files are written, or why none can be.
pub fn layout(planned: &Loaded, survey: &Survey) -> Result<Arc<Layout>, String> {
    let table = &planned.metadata;
    if !survey.manifests.iter().all(|manifest| is_spec_known(table, manifest)) {
        return Err("its snapshot has no manifest list, and it has had several partition specs".into());
    }
    let schema = table.current_schema().to_iceberg().map_err(|error| error.to_string())?;
    Layout::new(schema, &table.properties, table.format_version >= 3)
        .map(Arc::new)
        .map_err(|error| error.to_string())
}

impl<'a> Rewriter<'a> {
    pub fn new(planned: &'a Loaded, survey: &'a Survey, layout: Arc<Layout>, purpose: Purpose<'a>) -> Self {
        let (batch, batch_files, batch_bytes, tally, gave_way, landed, key_failures) = Default::default();
        Self {
            replace: Replace { planned, survey, purpose },
            layout,
            batch,
            batch_files,
            batch_bytes,
            tally,
            gave_way,
            landed,
            key_failures,
        }
    }

    /// Rewrites a group, and commits if the batch is full. Trouble with the group is reported, and stops no other.
    pub async fn rewrite(
        &mut self,
        run: &mut Run<'_>,
        group: Vec<Input>,
        arrangement: &Arrangement,
    ) -> Result<()> {
        // Files are packed only with those under the same key, and their rows stay under it.
        let mut by_encryption: Vec<(Option<KeySource>, Vec<Input>)> = Vec::new();
        for input in group {
            match run.catalog.files().find(&input.file.path).await.map(|file| file.encryption()) {
                Err(error) => run.fail(&error),
                Ok(Some(KeySource::Customer)) => {
                    run.note(format!(
                        "left alone {}: it is encrypted with a customer's key",
                        input.file.path
                    ));
                }
                Ok(encryption) => match by_encryption.iter_mut().find(|(other, _)| *other == encryption) {
                    Some((_, inputs)) => inputs.push(input),
                    None => by_encryption.push((encryption, vec![input])),
                },
            }
        }
        let Loaded { table, metadata, .. } = self.replace.planned;
        for (encryption, group) in by_encryption {
            let task = Task {
                layout: self.layout.clone(),
                deletes: self.replace.survey.deletes.clone(),
                settings: run.settings.clone(),
                progress: run.progress.clone(),
                target: target_bytes(&table.maintenance.compaction, metadata),
                arrangement: arrangement.clone(),
                encryption,
            };
            if let Some(rewritten) = self.copy(run, task, group).await? {
                self.add(run, rewritten).await?;
            }
        }
        Ok(())
    }

    pub fn has_achieved_anything(&self) -> bool {
        !self.batch.is_empty() || self.tally.files_in() > 0
    }

    /// Removes a file without reading it.
    pub async fn drop_file(&mut self, run: &mut Run<'_>, input: Input) -> Result<()> {
        let (spec_id, removed_rows) =
            (input.file.partition.spec_id, (input.file.rows - input.deleted_rows).max(0));
        self.add(run, Rewritten { inputs: vec![input], spec_id, outputs: Vec::new(), removed_rows }).await
    }

    async fn copy(
        &mut self,
        run: &mut Run<'_>,
        task: Task,
        mut group: Vec<Input>,
    ) -> Result<Option<Rewritten>> {
        let bridge = Bridge::new(run.maintenance, &self.replace.planned.metadata);
        let (purpose, layout) = (self.replace.purpose, self.layout.clone());
        let is_wanted = |group: &[Input]| match (purpose, layout.key_mark()) {
            (Purpose::Compaction(_), Some(mark)) => runs::is_worth_rewriting(group, mark),
            (Purpose::Compaction(_), None) => is_worth_rewriting(group),
            _ => !group.is_empty(),
        };
        for _ in 0..MAX_PASSES {
            if !is_wanted(&group) {
                break;
            }
            let task = task.clone();
            let Attempt { rewritten, refused, is_whole } =
                bridge.compute(move |bridge| task.attempt(bridge, group)).await?;
            refused.iter().for_each(|(path, error)| run.leave_alone(path, error));
            if matches!(is_whole, Ok(true)) && is_wanted(&rewritten.inputs) {
                return Ok(Some(rewritten));
            }
            discard(run, [&rewritten]).await;
            if let Err(error) = is_whole {
                match error {
                    FileError::Key(cause) => self.key_failures.push(cause),
                    error => run.fail(&CatalogError::Invalid(format!("a rewrite failed: {error}"))),
                }
                break;
            }
            group = rewritten.inputs;
        }
        Ok(None)
    }

    async fn add(&mut self, run: &mut Run<'_>, rewritten: Rewritten) -> Result<()> {
        self.batch_files += rewritten.inputs.len();
        self.batch_bytes += rewritten.outputs.iter().map(|output| output.size).sum::<i64>();
        self.batch.push(rewritten);
        if self.batch_files >= BATCH_FILES || self.batch_bytes >= BATCH_BYTES {
            self.commit(run).await
        } else {
            Ok(())
        }
    }

    /// Commits what is waiting. Even with no rewrite, that drops dangling deletes and merges small manifests.
    pub async fn commit(&mut self, run: &mut Run<'_>) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        (self.batch_files, self.batch_bytes) = (0, 0);
        let outcome = match writers::must_wait(run).await {
            Ok(false) => self.replace.commit(run, &batch).await,
            waiting => waiting.map(|_| Default::default()),
        };
        let landed = outcome.as_ref().map_or(&[][..], |(landed, _)| landed);
        // The guard keeps an output that a commit of unknown outcome did name.
        let unused: Vec<_> = (0..batch.len()).filter(|place| landed.binary_search(place).is_err()).collect();
        discard(run, unused.iter().map(|place| &batch[*place])).await;
        self.tally += outcome?.1;
        self.gave_way |= !unused.is_empty();
        if self.layout.key_mark().is_some() {
            let used =
                batch.into_iter().enumerate().filter(|(place, _)| unused.binary_search(place).is_err());
            self.landed.extend(used.map(|(_, rewritten)| rewritten));
        }
        // An erasure tries again, and reports by itself what is left.
        if !unused.is_empty() && !matches!(self.replace.purpose, Purpose::Erasure(_)) {
            run.note("gave way to a writer that changed files while they were being rewritten".into());
        }
        Ok(())
    }
}

fn discard<'a, 'r>(
    run: &Run<'r>,
    rewrites: impl IntoIterator<Item = &'a Rewritten>,
) -> impl Future<Output = ()> + 'r {
    let paths: Vec<_> =
        rewrites.into_iter().flat_map(|rewritten| &rewritten.outputs).map(|file| file.path.clone()).collect();
    let catalog = run.catalog;
    async move { catalog.files().discard(&paths).await }
}
