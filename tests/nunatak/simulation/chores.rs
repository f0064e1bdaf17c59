//! The server's background work, paced by the scheduler. Failures are left for the next round.

use futures::FutureExt;
use nunatak_catalog::{Job, JobOutcome, TableId};
use nunatak_store::Tier;

use super::machine::{GRACE, Server};
use super::scheduler::Task;
use super::tables::{NAMES, table_name};
use super::violation::Checked;
use super::world::World;

/// Those that the clients' storage classes lead to.
const TIERS: [Tier; 3] = [Tier::Hot, Tier::Infrequent, Tier::ArchiveInstant];

pub fn all<'a>(world: &'a World, server: &'a Server) -> Vec<Task<'a>> {
    vec![
        collect(world, server).boxed_local(),
        age(world, server).boxed_local(),
        move_into(world, server, &TIERS[..2]).boxed_local(),
        move_into(world, server, &TIERS[2..]).boxed_local(),
        maintain(world, server).boxed_local(),
    ]
}

async fn rest(world: &World, most_ticks: usize) {
    for _ in 0..=world.dice.below(most_ticks) {
        world.gate.pass().await;
    }
}

async fn collect(world: &World, server: &Server) -> Checked {
    loop {
        rest(world, 30).await;
        let _ = server.store.sweep().await;
        if server.store.collect(GRACE).await.is_ok_and(|freed| freed > 0) {
            world.count("job: collection");
        }
        if matches!(server.tiers.clear(world.dice.pick(&TIERS)).await, Ok(true)) {
            world.count("job: deletes on a tier");
        }
    }
}

async fn age(world: &World, server: &Server) -> Checked {
    loop {
        rest(world, 60).await;
        let _ = server.store.age(0).await;
    }
}

async fn move_into(world: &World, server: &Server, tiers: &[Tier]) -> Checked {
    loop {
        rest(world, 40).await;
        if matches!(server.tiers.move_into(world.dice.pick(tiers), 0).await, Ok(Some(_))) {
            world.count("job: moves");
        }
    }
}

async fn maintain(world: &World, server: &Server) -> Checked {
    loop {
        rest(world, 40).await;
        if world.dice.chance(0.3) {
            server.maintenance.run_due().boxed_local().await;
            continue;
        }
        if let Ok(table) = server.catalog.table(&table_name(world.dice.pick(&NAMES))).await {
            ask_for_jobs(world, server, table.id).boxed_local().await?;
        }
    }
}

/// As `nunatak table maintain` does.
pub async fn ask_for_jobs(world: &World, server: &Server, table: TableId) -> Checked {
    let started = world.env.now();
    let Ok(jobs) = server.maintenance.maintain(table).boxed_local().await else { return Ok(()) };
    for job in Job::SCHEDULED {
        if let Some(report) = jobs.last(job)
            && report.time >= started
            && report.outcome == JobOutcome::Successful
            && !report.reason.is_empty()
        {
            world.count(format!("job: {}", job.name()));
        }
    }
    Ok(())
}
