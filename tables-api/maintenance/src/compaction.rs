//! Compaction: packing, sorting or keying files, applying deletes, and merging manifests.

use std::collections::BTreeMap;

use nunatak_catalog::metadata::{Direction, KEY_PROPERTY, NullOrder, SortField, TableMetadata};
use nunatak_catalog::{KeyFailure, Loaded, Result, Strategy};
use nunatak_files::rows::{Order, SortKey, Term};
use nunatak_store::Tier;

use crate::bridge::Bridge;
use crate::keying::{self, Pass, runs};
use crate::manifests::fragments;
use crate::plan::{Rules, has_heavy_deletes, is_small, is_worth_rewriting, target_bytes};
use crate::replace::Purpose;
use crate::rewrite::Arrangement;
use crate::rewriter::{Rewriter, layout};
use crate::run::{Run, Trigger};
use crate::summary::Tally;
use crate::survey::{Input, Survey};
use crate::{MINUTE, Maintenance, count, writers};

/// Unasked, a table then commits what it has and goes to the back of the queue.
const TURN: i64 = 2 * MINUTE;
/// After so many groups on which its plugin failed, a round does not try the rest.
const MAX_KEY_FAILURES: usize = 8;

/// What compaction would do to a table's main branch.
pub struct Plan {
    pub survey: Survey,
    pub small_files: usize,
    /// Zero for a table without a pin.
    pub unkeyed_files: usize,
    /// That of the pin, if the outputs are to be keyed.
    mark: Option<String>,
    cold_files: usize,
    strategy: &'static str,
    groups: Vec<(Vec<Input>, Arrangement)>,
    fragments: usize,
}

impl Plan {
    /// `None` for a table without rows.
    pub async fn make(
        maintenance: &Maintenance,
        planned: &Loaded,
        is_unasked: bool,
        may_key: bool,
    ) -> Result<Option<Self>> {
        let (table, target) =
            (&planned.metadata, target_bytes(&planned.table.maintenance.compaction, &planned.metadata));
        let Some(snapshot) = table.current_snapshot() else { return Ok(None) };
        let pinned = planned.table.keying.pin.as_ref().map(|pin| &*pin.mark);
        let is_unkeyed = |path: &str| pinned.is_some_and(|mark| runs::run_of(path, mark).is_none());
        let (mark, mut unkeyed_files) = (pinned.filter(|_| may_key), 0);
        let mut survey = Survey::read(&Bridge::new(maintenance, table), snapshot, |_, entry, deletes| {
            unkeyed_files += usize::from(is_unkeyed(&entry.file.path));
            mark.is_some() || is_small(entry.file.size, target) || deletes.all().next().is_some()
        })
        .await?;
        let small_files = survey.inputs.iter().filter(|input| is_small(input.file.size, target)).count();
        let (strategy, arrangement) = arrange(table, planned.table.maintenance.compaction.strategy);

        // A writer of equality deletes may still use an old spec, and its deletes reach only that spec's files.
        let may_move = table.current_schema().identifier_field_ids.is_empty()
            && !survey.deletes.has_equalities_after(i64::MIN)
            && !table
                .snapshots
                .iter()
                .any(|snapshot| snapshot.summary.contains_key("added-equality-deletes"));
        let mut by_partition = BTreeMap::<_, Vec<Input>>::new();
        for input in std::mem::take(&mut survey.inputs) {
            let stays = !may_move || input.file.partition.spec_id == table.default_spec_id;
            by_partition.entry(stays.then(|| input.file.partition.clone())).or_default().push(input);
        }
        let (mut groups, mut cold_files) = (Vec::new(), 0);
        for (partition, files) in by_partition {
            let arrangement = Arrangement { repartitions: partition.is_none(), ..arrangement.clone() };
            let sorts = arrangement.repartitions || !matches!(arrangement.order, Order::AsWritten);
            let rules = Rules { target, is_unasked, sorts };
            let chosen = match mark {
                // The companion waits for every file, so a cold one is keyed too.
                Some(mark) if runs::is_worth_rewriting(&files, mark) => {
                    let (mut files, keyed): (Vec<_>, Vec<_>) =
                        files.into_iter().partition(|input| is_unkeyed(&input.file.path));
                    files.extend(without_cold(maintenance, keyed, &mut cold_files).await?);
                    runs::groups(rules, files, mark)
                }
                None if is_worth_rewriting(&files) => {
                    rules.groups(without_cold(maintenance, files, &mut cold_files).await?)
                }
                _ => continue,
            };
            groups.extend(chosen.into_iter().map(|group| (group, arrangement.clone())));
        }
        let fragments = fragments(table, &survey.manifests, is_unasked).len();
        let (strategy, mark) = (mark.map_or(strategy, |_| "key"), mark.map(String::from));
        Ok(Some(Self { survey, small_files, unkeyed_files, mark, cold_files, strategy, groups, fragments }))
    }

    fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.groups.iter().flat_map(|(group, _)| group)
    }

    /// Empty if there is nothing to do.
    pub fn reasons(&self) -> Vec<String> {
        let is_unkeyed = |input: &Input| {
            self.mark.as_ref().is_some_and(|mark| runs::run_of(&input.file.path, mark).is_none())
        };
        let unkeyed = self.inputs().filter(|input| is_unkeyed(input)).count();
        let with_deletes =
            self.inputs().filter(|input| input.delete_files() > 0 && !is_unkeyed(input)).count();
        let others = if self.mark.is_some() { "overlapping file" } else { "small file" };
        let reasons = [
            (unkeyed, "unkeyed file", ""),
            (self.inputs().count() - unkeyed - with_deletes, others, ""),
            (with_deletes, "file", " with deletes"),
            (self.survey.dangling, "dangling delete file", ""),
            (self.fragments, "small manifest", ""),
        ];
        reasons
            .into_iter()
            .filter(|(number, ..)| *number > 0)
            .map(|(number, noun, rest)| count(number, noun) + rest)
            .collect()
    }
}

/// A rewrite would bring a cold file back to the hot tier, which only heavy deletes are worth.
async fn without_cold(maintenance: &Maintenance, inputs: Vec<Input>, cold: &mut usize) -> Result<Vec<Input>> {
    let mut warm = Vec::new();
    for input in inputs {
        let found = maintenance.catalog.files().find_all(&input.file.path).await?;
        if found.first().is_some_and(|file| file.object.summary.storage().tier != Tier::Hot)
            && !has_heavy_deletes(&input)
        {
            *cold += 1;
        } else {
            warm.push(input);
        }
    }
    Ok(warm)
}

/// Without a sort order, every strategy packs.
fn arrange(table: &TableMetadata, strategy: Strategy) -> (&'static str, Arrangement) {
    let fields = table.sort_order(table.default_sort_order_id).map_or(&[][..], |order| &order.fields);
    let term = |field: &SortField| Term { source_id: field.source_id, transform: field.transform.clone() };
    let key = |field: &SortField| SortKey {
        term: term(field),
        is_descending: field.direction == Direction::Desc,
        nulls_first: field.null_order == NullOrder::NullsFirst,
    };
    let (name, order, sort_order_id) = match strategy {
        _ if fields.is_empty() => ("binpack", Order::AsWritten, None),
        Strategy::Binpack => ("binpack", Order::AsWritten, None),
        Strategy::ZOrder => ("z-order", Order::ZOrder(fields.iter().map(term).collect()), None),
        Strategy::Auto | Strategy::Sort => {
            ("sort", Order::Sorted(fields.iter().map(key).collect()), Some(table.default_sort_order_id))
        }
    };
    (name, Arrangement { order, sort_order_id, repartitions: false })
}

/// What the rounds of one run have come to.
#[derive(Default)]
struct Rounds {
    tally: Tally,
    pass: Option<Pass>,
    has_key_failed: bool,
    gave_way: bool,
}

pub async fn run(run: &mut Run<'_>) -> Result<()> {
    let mut rounds = Rounds::default();
    run.summary =
        if run.trigger == Trigger::DryRun { "would compact nothing" } else { "nothing to compact" }.into();
    if run.trigger == Trigger::DryRun {
        return round(run, &mut rounds).await.map(drop);
    }
    keying::follow_request(run).await?;
    // Files that have moved to the current spec may then be packed with those that were in it. Those that could
    // not be keyed are compacted as they are.
    if (round(run, &mut rounds).await? && run.trigger == Trigger::Request) || rounds.has_key_failed {
        round(run, &mut rounds).await?;
    }
    // A stream of upserts deletes from some input during every rewrite, so it has to wait for one.
    if rounds.gave_way && !run.is_waiting && run.load().await?.metadata.properties.contains_key(KEY_PROPERTY)
    {
        let _upserts = run.maintenance.row_turns.take(run.table.id).await;
        round(run, &mut rounds).await?;
    }
    keying::publish(run, rounds.pass).await
}

/// Returns whether files were to move to another spec.
async fn round(run: &mut Run<'_>, rounds: &mut Rounds) -> Result<bool> {
    let planned = run.load().await?;
    let keyed = if rounds.has_key_failed { None } else { keying::layout(run, &planned).await };
    let is_unasked = run.trigger == Trigger::Schedule;
    let Some(plan) = Plan::make(run.maintenance, &planned, is_unasked, keyed.is_some()).await? else {
        return Ok(false);
    };
    run.jobs.counted = Some(crate::meters::counted(run.table, &plan.survey, plan.small_files));
    plan.survey
        .repeated
        .iter()
        .for_each(|path| run.note(format!("left alone {path}: the table lists it twice")));
    let layout = match layout(&planned, &plan.survey) {
        Ok(plain) => keyed.unwrap_or(plain),
        Err(cause) => {
            run.note(format!("the table was left alone: {cause}"));
            return Ok(false);
        }
    };
    if plan.strategy == "binpack"
        && matches!(planned.table.maintenance.compaction.strategy, Strategy::Sort | Strategy::ZOrder)
    {
        run.note("the table no longer has a sort order, so its files are only packed".into());
    }
    if plan.cold_files > 0 {
        run.note(format!("left alone {} on colder tiers", count(plan.cold_files, "file")));
    }
    let reasons = plan.reasons().join(", ");
    if reasons.is_empty() {
        return Ok(false);
    }
    if run.trigger == Trigger::DryRun {
        let megabytes = plan.inputs().map(|input| input.file.size).sum::<i64>() as f64 / f64::from(1 << 20);
        run.summary = format!("would compact {reasons}, rewriting {megabytes:.1} MiB by {}", plan.strategy);
        return Ok(false);
    }
    if run.reason.is_empty() {
        run.reason = reasons;
    }
    if writers::must_wait(run).await? {
        return Ok(false);
    }

    run.progress.expect(plan.inputs().map(|input| input.file.rows).fold(0, i64::saturating_add));
    let moves = plan.groups.iter().any(|(_, arrangement)| arrangement.repartitions);
    let mut rewriter = Rewriter::new(&planned, &plan.survey, layout, Purpose::Compaction(plan.strategy));
    let outcome = async {
        for (group, arrangement) in plan.groups {
            if run.maintenance.is_stopping() || run.is_waiting {
                return Ok(());
            }
            if run.trigger == Trigger::Schedule
                && run.now() - run.started > TURN
                && rewriter.has_achieved_anything()
            {
                run.again_at(run.now());
                break;
            }
            rewriter.rewrite(run, group, &arrangement).await?;
            if rewriter.key_failures.len() >= MAX_KEY_FAILURES {
                break;
            }
        }
        rewriter.commit(run).await
    };
    let outcome = outcome.await;
    rounds.gave_way = rewriter.gave_way;
    rounds.tally += rewriter.tally;
    if rounds.tally.manifests_replaced > 0 {
        run.summary = describe(&rounds.tally);
    }
    if let Some(mark) = plan.mark {
        rounds.pass = Some(Pass { snapshot: plan.survey.snapshot.clone(), landed: rewriter.landed });
        if let Some(cause) = rewriter.key_failures.into_iter().next() {
            let failure = KeyFailure { mark, time: run.now(), cause };
            keying::remember(run, failure);
            rounds.has_key_failed = true;
        }
    }
    outcome.map(|()| moves)
}

fn describe(tally: &Tally) -> String {
    let mut parts = Vec::new();
    if tally.files_in() > 0 {
        parts.push(format!("compacted {} into {}", count(tally.files_in(), "file"), tally.files_out()));
    }
    if tally.delete_files() > 0 {
        parts.push(format!("dropped {}", count(tally.delete_files(), "delete file")));
    }
    if parts.is_empty() {
        parts.push(format!(
            "merged {} into {}",
            count(tally.manifests_replaced, "manifest"),
            tally.manifests_created
        ));
    }
    parts.join(" and ")
}
