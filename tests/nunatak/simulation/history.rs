//! Checks the answers about one key or one table's name against a model, as they come.
//!
//! A request takes effect at one moment between its start and its answer. One without an answer may take effect
//! at any moment until the next start, or never. The history keeps every state that this allows.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use super::violation::{Checked, Promise};
use super::world::World;

/// The states to keep grow with the factorial of the open requests.
const CROWD: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome<T> {
    Done,
    /// Its condition did not hold.
    Refused,
    Saw(T),
    /// An error that promises that nothing has changed.
    NoEffect(String),
    Unknown(String),
}

pub trait Model: Debug + Clone + Ord {
    type Request: Debug;
    type Seen: Debug + Clone + Ord;

    fn apply(&mut self, request: &Self::Request) -> Outcome<Self::Seen>;
}

/// A state, with the answers due to the open requests that have taken effect in it.
type Possibility<M> = (M, BTreeMap<u64, Outcome<<M as Model>::Seen>>);

pub struct Ticket {
    number: u64,
    kind: &'static str,
}

pub struct History<M: Model> {
    world: Arc<World>,
    subject: String,
    begun: Cell<u64>,
    open: RefCell<BTreeMap<u64, M::Request>>,
    possible: RefCell<BTreeSet<Possibility<M>>>,
}

impl<M: Model> History<M> {
    pub fn new(world: Arc<World>, subject: String, start: M) -> Self {
        let possible = RefCell::new(BTreeSet::from([(start, BTreeMap::new())]));
        Self { world, subject, begun: Cell::new(0), open: RefCell::new(BTreeMap::new()), possible }
    }

    pub fn is_crowded(&self) -> bool {
        self.open.borrow().len() >= CROWD
    }

    /// `kind` names the request in the totals.
    pub fn begin(&self, kind: &'static str, request: M::Request) -> Ticket {
        let number = self.begun.replace(self.begun.get() + 1);
        self.world.note(format!("{} #{number} {kind}: {request:?}", self.subject));
        self.open.borrow_mut().insert(number, request);
        Ticket { number, kind }
    }

    pub fn end(&self, Ticket { number, kind }: Ticket, outcome: Outcome<M::Seen>) -> Checked {
        self.world.note(format!("{} #{number} -> {outcome:?}", self.subject));
        let (verdict, due) = match &outcome {
            Outcome::Unknown(_) => return Ok(()),
            Outcome::NoEffect(_) => ("failed", None),
            Outcome::Refused => ("refused", Some(&outcome)),
            Outcome::Done => ("acknowledged", Some(&outcome)),
            Outcome::Saw(_) => ("answered", Some(&outcome)),
        };
        self.world.tally(format!("{verdict} {kind}"));
        let (all, mut fitting) = (self.reachable(), BTreeSet::new());
        for (state, answers) in all.iter().filter(|(_, answers)| answers.get(&number) == due) {
            let mut answers = answers.clone();
            answers.remove(&number);
            fitting.insert((state.clone(), answers));
        }
        if fitting.is_empty() {
            let subject = &self.subject;
            let evidence =
                format!("{subject} #{number} ({kind}) got {outcome:?}, which fits none of {all:?}");
            return Err(Promise::OneWinner.broken(evidence));
        }
        self.open.borrow_mut().remove(&number);
        *self.possible.borrow_mut() = fitting;
        Ok(())
    }

    /// Settles the open requests by what a new start has found.
    pub fn recover(&self, promise: Promise, found: &dyn Debug, fits: &dyn Fn(&M) -> bool) -> Checked {
        let states: BTreeSet<M> = self.reachable().into_iter().map(|(state, _)| state).collect();
        if !states.iter().any(fits) {
            return Err(promise.broken(format!("{} holds {found:?}, not one of {states:?}", self.subject)));
        }
        for _ in self.open.take() {
            self.world.tally("in doubt at an outage".into());
        }
        let fitting = states.into_iter().filter(fits);
        *self.possible.borrow_mut() = fitting.map(|state| (state, BTreeMap::new())).collect();
        Ok(())
    }

    /// What any of the open requests, in any order, can make of the possible states.
    fn reachable(&self) -> BTreeSet<Possibility<M>> {
        let open = self.open.borrow();
        let mut unexplored: Vec<Possibility<M>> = self.possible.borrow().iter().cloned().collect();
        let mut found: BTreeSet<Possibility<M>> = unexplored.iter().cloned().collect();
        while let Some((state, answers)) = unexplored.pop() {
            for (number, request) in open.iter().filter(|(number, _)| !answers.contains_key(*number)) {
                let (mut state, mut answers) = (state.clone(), answers.clone());
                answers.insert(*number, state.apply(request));
                if found.insert((state.clone(), answers.clone())) {
                    unexplored.push((state, answers));
                }
            }
        }
        found
    }
}
