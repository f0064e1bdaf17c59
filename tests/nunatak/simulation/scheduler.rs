//! Runs one task at a time, in an order that the seed decides.
//!
//! Tasks wait at a gate around each call to a metadata store or a tier. The scheduler admits one, and lets it
//! and whatever it hands to other threads come to rest before it admits the next. Tokio supplies only the
//! blocking threads: its timers never fire and it polls no task.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, ThreadId};
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use parking_lot::{Condvar, Mutex};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use super::violation::{Checked, Promise, Violation};
use super::world::{Dice, Power, World};

/// How far the clock moves with each admission.
const TICK: Duration = Duration::from_millis(1);
const MAX_TICKS: usize = 500_000;
const LONGEST_BLOCKING: Duration = Duration::from_secs(60);
/// For each tick. A client may hang up, and a job may be dropped, at any await.
const CANCEL_RATE: f64 = 0.0003;
/// How likely the task that ran last is to go on. A high one leaves the others stalled halfway.
const PERSISTENCE: [f64; 4] = [0.0, 0.5, 0.9, 0.98];

pub type Task<'a> = LocalBoxFuture<'a, Checked>;

pub struct Gate {
    thread: ThreadId,
    waiting: Mutex<Vec<oneshot::Sender<()>>>,
}

impl Gate {
    pub fn on_this_thread() -> Self {
        Self { thread: thread::current().id(), waiting: Mutex::default() }
    }

    /// Other threads pass freely, since the scheduler waits for them.
    pub fn holds_this_thread(&self) -> bool {
        thread::current().id() == self.thread
    }

    pub async fn pass(&self) {
        if self.holds_this_thread() {
            let (ticket, admitted) = oneshot::channel();
            self.waiting.lock().push(ticket);
            let _ = admitted.await;
        }
    }

    /// Returns false if nothing waits.
    fn admit(&self, dice: &Dice, persistence: f64) -> bool {
        let mut waiting = self.waiting.lock();
        let Some(newest) = waiting.len().checked_sub(1) else { return false };
        let chosen = if dice.chance(persistence) { newest } else { dice.below(newest + 1) };
        let _ = waiting.remove(chosen).send(());
        true
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

struct Running<'a> {
    task: Task<'a>,
    woken: Arc<Woken>,
    is_client: bool,
}

/// Blocking threads end as soon as they are idle, so while there is none, no blocking work is left.
#[derive(Default)]
struct Threads {
    count: Mutex<usize>,
    ended: Condvar,
}

pub struct Scheduler {
    world: Arc<World>,
    threads: Arc<Threads>,
    runtime: Runtime,
}

impl Scheduler {
    pub fn new(world: Arc<World>) -> Self {
        let threads = Arc::new(Threads::default());
        let (starting, ending) = (threads.clone(), threads.clone());
        let runtime = Builder::new_current_thread()
            .enable_time()
            .thread_keep_alive(Duration::ZERO)
            // Unlike `on_thread_start`, this is called before `spawn_blocking` returns.
            .thread_name_fn(move || {
                *starting.count.lock() += 1;
                "blocking".into()
            })
            .on_thread_stop(move || {
                *ending.count.lock() -= 1;
                ending.ended.notify_all();
            })
            .build()
            .unwrap();
        Self { world, threads, runtime }
    }

    /// Runs until the power goes or the clients are done, and drops what is unfinished.
    pub fn run<'a>(&self, clients: Vec<Task<'a>>, chores: Vec<Task<'a>>) -> Checked {
        let _context = self.runtime.enter();
        let (world, dice) = (&*self.world, &self.world.dice);
        world.gate.waiting.lock().clear();
        let mut tasks = Vec::new();
        for (group, is_client) in [(clients, true), (chores, false)] {
            for task in group {
                tasks.push(Running { task, woken: Arc::new(Woken(AtomicBool::new(true))), is_client });
            }
        }
        let persistence = dice.pick(&PERSISTENCE);
        for _ in 0..MAX_TICKS {
            while let Some(at) = tasks.iter().position(|running| running.woken.0.load(Ordering::SeqCst)) {
                if self.bring_to_rest(&mut tasks[at])? {
                    tasks.remove(at);
                }
            }
            if world.power() == Power::Off || !tasks.iter().any(|running| running.is_client) {
                return Ok(());
            }
            world.clock.advance(TICK);
            if world.power() != Power::Steady && dice.chance(CANCEL_RATE) {
                world.count("fault: cancelled task");
                let at = dice.below(tasks.len());
                tasks.remove(at);
            } else if !world.gate.admit(dice, persistence) {
                return Err(Promise::Progress.broken("every task waits for another, or for a timer"));
            }
        }
        Err(Promise::Progress.broken("a task does not end"))
    }

    /// For work on a sound machine.
    pub fn alone<T>(&self, work: LocalBoxFuture<'_, Checked<T>>) -> Checked<T> {
        let mut result = None;
        let task = async {
            result = Some(work.await?);
            Ok::<(), Violation>(())
        };
        self.run(vec![task.boxed_local()], Vec::new())?;
        Ok(result.expect("the power is steady"))
    }

    /// Returns whether the task has ended.
    fn bring_to_rest(&self, running: &mut Running<'_>) -> Checked<bool> {
        let (waker, threads) = (Waker::from(running.woken.clone()), &*self.threads);
        while running.woken.0.swap(false, Ordering::SeqCst) {
            let polled = running.task.as_mut().poll(&mut Context::from_waker(&waker));
            let mut count = threads.count.lock();
            if threads.ended.wait_while_for(&mut count, |left| *left > 0, LONGEST_BLOCKING).timed_out() {
                return Err(Promise::Progress.broken("blocking work does not end"));
            }
            if let Poll::Ready(outcome) = polled {
                return outcome.map(|()| true);
            }
        }
        Ok(false)
    }
}
