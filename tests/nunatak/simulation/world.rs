//! What every simulated part shares: the dice, the clock, the power supply and the journal.

use std::collections::BTreeMap;
use std::sync::Arc;

use nunatak_meta::{Env, ManualClock};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::scheduler::Gate;

pub type Totals = BTreeMap<String, u64>;

#[derive(Default)]
pub struct Journal {
    pub events: Vec<String>,
    pub totals: Totals,
}

pub struct Dice(Mutex<StdRng>);

impl Dice {
    pub fn below(&self, bound: usize) -> usize {
        self.0.lock().random_range(0..bound)
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.0.lock().random_bool(probability)
    }

    pub fn pick<T: Copy>(&self, from: &[T]) -> T {
        from[self.below(from.len())]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Power {
    Steady,
    /// So many more steps are taken, each of which may fail. The power goes during the next.
    Failing {
        steps: usize,
        fault_rate: f64,
    },
    Off,
}

/// What becomes of one step of I/O.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Done,
    /// It reports a failure, and any part of it may have happened.
    Broken,
    /// It came after the outage.
    Lost,
}

pub struct World {
    pub dice: Dice,
    pub env: Env,
    pub clock: Arc<ManualClock>,
    pub gate: Gate,
    power: Mutex<Power>,
    journal: Mutex<Journal>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let (env, clock) = Env::simulated(seed);
        Self {
            dice: Dice(Mutex::new(StdRng::seed_from_u64(!seed))),
            env,
            clock,
            gate: Gate::on_this_thread(),
            power: Mutex::new(Power::Steady),
            journal: Mutex::default(),
        }
    }

    pub fn power(&self) -> Power {
        *self.power.lock()
    }

    pub fn set_power(&self, power: Power) {
        *self.power.lock() = power;
    }

    /// `frailty` multiplies the rate of faults.
    pub fn step(&self, what: &str, frailty: f64) -> Fate {
        let mut power = self.power.lock();
        let before = *power;
        match before {
            Power::Steady => Fate::Done,
            Power::Off => Fate::Lost,
            Power::Failing { steps: 0, .. } => {
                *power = Power::Off;
                self.note(format!("  {what}, interrupted"));
                Fate::Broken
            }
            Power::Failing { steps, fault_rate } => {
                *power = Power::Failing { steps: steps - 1, fault_rate };
                if self.dice.chance(fault_rate * frailty) {
                    self.count(format!("fault: failed {what}"));
                    return Fate::Broken;
                }
                self.note(format!("  {what}"));
                Fate::Done
            }
        }
    }

    pub fn note(&self, event: String) {
        self.journal.lock().events.push(event);
    }

    /// Notes an event, and adds it to the totals.
    pub fn count(&self, event: impl Into<String>) {
        let event: String = event.into();
        self.tally(event.clone());
        self.note(event);
    }

    pub fn tally(&self, name: String) {
        *self.journal.lock().totals.entry(name).or_default() += 1;
    }

    pub fn take_journal(&self) -> Journal {
        std::mem::take(&mut *self.journal.lock())
    }
}
