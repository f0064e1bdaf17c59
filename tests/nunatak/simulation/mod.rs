//! The real store, catalog, loads, maintenance and tiers on a simulated machine whose power fails.
//!
//! A seed decides what the clients ask, how their requests interleave, which calls fail, when the power goes
//! and what survives. After each outage, what is there must follow from the answers that the clients got.
//!
//! ```sh
//! SIMULATION_SEEDS=1-1200 cargo test --release --test nunatak promises_hold -- --nocapture
//! ```

mod chores;
mod disk;
mod flaws;
mod history;
mod leaks;
mod machine;
mod metadata;
mod models;
mod objects;
mod remote;
mod run;
mod scheduler;
mod table_files;
mod tables;
mod violation;
mod world;

use std::ops::RangeInclusive;
use std::time::Instant;

use flaws::Flaw;
use run::simulate;
use violation::Promise;
use world::Totals;

const DEFAULT_SEEDS: RangeInclusive<u64> = 1..=12;
const OUTAGES: usize = 10;
const SHOWN_EVENTS: usize = 200;

/// A run without one of these would pass for lack of trying.
const EXPECTED: [&str; 17] = [
    "acknowledged append",
    "acknowledged completion",
    "acknowledged conditional put",
    "acknowledged copy",
    "acknowledged delete",
    "acknowledged load",
    "acknowledged overwrite",
    "acknowledged put",
    "acknowledged upsert",
    "compaction whose table was read back",
    "in doubt at an outage",
    "job: expiry",
    "job: moves",
    "merged append",
    "outage: power cut",
    "refused conditional put",
    "refused delete of a live file",
];

/// `7` or `1-1200`.
fn chosen_seeds() -> Option<RangeInclusive<u64>> {
    let text = std::env::var("SIMULATION_SEEDS").ok()?;
    let (first, last) = text.split_once('-').unwrap_or((text.as_str(), text.as_str()));
    let number = |text: &str| text.parse::<u64>().expect("SIMULATION_SEEDS is a number, or FIRST-LAST");
    let seeds = number(first)..=number(last);
    assert!(!seeds.is_empty(), "SIMULATION_SEEDS={text} names no seed");
    Some(seeds)
}

/// Names the seed after any panic, the product's included.
struct Replay(u64);

impl Drop for Replay {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let seed = self.0;
            eprintln!("Seed {seed} failed. To replay it:");
            eprintln!("  SIMULATION_SEEDS={seed} cargo test --release --test nunatak promises_hold");
        }
    }
}

#[test]
fn the_promises_hold_through_power_cuts() {
    let (started, mut totals) = (Instant::now(), Totals::new());
    for seed in chosen_seeds().unwrap_or(DEFAULT_SEEDS) {
        let _replay = Replay(seed);
        let (journal, outcome) = simulate(seed, OUTAGES, None);
        if let Err(violation) = outcome {
            let last = &journal.events[journal.events.len().saturating_sub(SHOWN_EVENTS)..];
            panic!("{}\n\n{:?} is violated: {}", last.join("\n"), violation.promise, violation.evidence);
        }
        for (name, count) in journal.totals {
            *totals.entry(name).or_default() += count;
        }
    }
    for (name, count) in &totals {
        println!("{count:>9}  {name}");
    }
    let sum = |kind: &str| -> u64 {
        totals.iter().filter(|(name, _)| name.starts_with(kind)).map(|(_, count)| count).sum()
    };
    println!(
        "{} power cuts, {} kills, {} faults and {} acknowledged requests in {:.1?}",
        sum("outage: power cut"),
        sum("outage: kill"),
        sum("fault"),
        sum("acknowledged"),
        started.elapsed()
    );
    if chosen_seeds().is_none() {
        let missing: Vec<_> = EXPECTED.into_iter().chain(["fault"]).filter(|kind| sum(kind) == 0).collect();
        assert!(missing.is_empty(), "the default seeds never came to {missing:?}");
    }
}

/// The product's hash tables and turns are keyed at random, which now and then reorders two steps.
#[test]
fn most_seeds_replay_step_for_step() {
    let events = |seed: u64| simulate(seed, 3, None).0.events;
    assert_ne!(events(1), events(2));
    let diverged: Vec<u64> = (1..=6).filter(|seed| events(*seed) != events(*seed)).collect();
    println!("of seeds 1 to 6, these took another course the second time: {diverged:?}");
    assert!(diverged.len() <= 2, "the seeds {diverged:?} do not replay");
}

fn assert_caught(flaw: Flaw, promise: Promise) {
    for seed in 1..=100 {
        if let (_, Err(violation)) = simulate(seed, OUTAGES, Some(flaw))
            && violation.promise == promise
        {
            println!("seed {seed} catches {flaw:?}: {}", violation.evidence);
            return;
        }
    }
    panic!("no seed shows that {flaw:?} violates {promise:?}");
}

#[test]
fn a_removed_file_sync_is_caught() {
    assert_caught(Flaw::UnsyncedFiles, Promise::Durability);
}

#[test]
fn a_removed_folder_sync_is_caught() {
    assert_caught(Flaw::UnsyncedFolders, Promise::Durability);
}

#[test]
fn a_skipped_conflict_check_on_keys_is_caught() {
    assert_caught(Flaw::UncheckedVersions, Promise::OneWinner);
}

#[test]
fn a_skipped_conflict_check_on_tables_is_caught() {
    assert_caught(Flaw::UncheckedRequirements, Promise::OneWinner);
}

#[test]
fn an_early_delete_is_caught() {
    assert_caught(Flaw::EarlyDeletes, Promise::LiveFiles);
}
