//! One seed: clients and outages in turn, on a state that accumulates, and then the search for leaks.

use std::sync::Arc;

use futures::FutureExt;

use super::flaws::Flaw;
use super::machine::{Machine, Outage, Server};
use super::objects::Objects;
use super::scheduler::{Scheduler, Task};
use super::tables::Tables;
use super::violation::{Checked, Promise};
use super::world::{Journal, Power, World};
use super::{chores, leaks};

/// The power lasts for fewer steps of I/O than this.
const MAX_STEPS: usize = 200;
/// About as many as a start takes.
const START_STEPS: usize = 8;
const FAULT_RATES: [f64; 4] = [0.0, 0.0, 0.01, 0.05];
/// How many clients work on objects, and how many on tables.
const CROWDS: [(usize, usize); 5] = [(3, 0), (3, 1), (2, 2), (1, 3), (0, 3)];

struct Run {
    machine: Machine,
    scheduler: Scheduler,
    objects: Objects,
    tables: Tables,
}

pub fn simulate(seed: u64, outages: usize, flaw: Option<Flaw>) -> (Journal, Checked) {
    let world = Arc::new(World::new(seed));
    let run = Run {
        machine: Machine::new(world.clone(), flaw),
        scheduler: Scheduler::new(world.clone()),
        objects: Objects::new(world.clone()),
        tables: Tables::new(world.clone(), flaw),
    };
    let outcome = run.through(outages);
    (world.take_journal(), outcome)
}

impl Run {
    fn through(&self, outages: usize) -> Checked {
        let Self { machine, scheduler, objects, tables } = self;
        let mut server = scheduler.alone(machine.start().boxed_local())?;
        scheduler.alone(Objects::prepare(&server.store).boxed_local())?;
        scheduler.alone(Tables::prepare(&server.catalog).boxed_local())?;
        for _ in 0..outages {
            self.serve(&server)?;
            drop(server);
            self.suffer();
            if machine.world.dice.chance(0.15) {
                self.interrupt_a_start()?;
            }
            server = scheduler.alone(machine.start().boxed_local())?;
            scheduler.alone(objects.check(&server.store).boxed_local())?;
            scheduler.alone(tables.check(&server.catalog).boxed_local())?;
        }

        scheduler.alone(objects.complete_uploads(&server.store).boxed_local())?;
        scheduler.alone(leaks::settle(machine, &server).boxed_local())?;
        scheduler.alone(objects.check(&server.store).boxed_local())?;
        scheduler.alone(leaks::require_no_orphans(&server, tables).boxed_local())?;
        scheduler.alone(leaks::delete_everything(&server).boxed_local())?;
        scheduler.alone(leaks::settle(machine, &server).boxed_local())?;
        scheduler.alone(leaks::require_no_rows(&server).boxed_local())?;
        // A removal counts only if it was synced.
        machine.disk.lose_power();
        let files = machine.disk.files();
        if files.is_empty() { Ok(()) } else { Err(Promise::NoLeak.broken(format!("{files:?} are left"))) }
    }

    /// Until the power goes.
    fn serve(&self, server: &Server) -> Checked {
        let (world, dice) = (&*self.machine.world, &self.machine.world.dice);
        world.set_power(Power::Failing { steps: dice.below(MAX_STEPS), fault_rate: dice.pick(&FAULT_RATES) });
        self.machine.disk.set_room(dice.chance(0.15).then(|| dice.below(500_000)));
        let ((on_objects, on_tables), taste) = (dice.pick(&CROWDS), dice.below(60));
        let mut clients: Vec<Task<'_>> = Vec::new();
        clients.extend((0..on_objects).map(|_| self.objects.client(&server.store, taste).boxed_local()));
        clients.extend((0..on_tables).map(|_| self.tables.client(server, taste).boxed_local()));
        self.scheduler.run(clients, chores::all(world, server))
    }

    fn interrupt_a_start(&self) -> Checked {
        let world = &*self.machine.world;
        world.set_power(Power::Failing { steps: world.dice.below(START_STEPS), fault_rate: 0.0 });
        let start: Task<'_> = self.machine.start().map(|_| Ok(())).boxed_local();
        self.scheduler.run(vec![start], Vec::new())?;
        self.suffer();
        Ok(())
    }

    fn suffer(&self) {
        self.machine.suffer(if self.machine.world.dice.chance(0.2) {
            Outage::Kill
        } else {
            Outage::PowerCut
        });
    }
}
