//! Taking the steps that are due on one key, and finding when it is next due.

use std::ops::RangeInclusive;

use nunatak_meta::{KeyRange, Millis};

use super::plan::{Planner, Role, Step};
use crate::change::Change;
use crate::config::Versioning;
use crate::object::RowReader;
use crate::stack::Stack;
use crate::{
    Bucket, EventKind, Object, Origin, Restore, Result, Storage, Store, StoreError, Summary, Tier, keys,
};

/// The most versions that one commit changes. The key is then due again at once.
const MAX_STEPS: usize = 100;
/// Each look at a restore is a commit, so one that has taken long is looked at less often.
const RESTORE_POLL: RangeInclusive<Millis> = 500..=60_000;

struct Examination<'a> {
    change: Change<'a>,
    stack: Stack<'a>,
    now: Millis,
    steps_taken: usize,
    next: Option<Millis>,
}

impl Store {
    pub(super) async fn examine(&self, bucket: &Bucket, key: &str) -> Result<()> {
        let mut retries = self.turns.retries(&*self.meta, (bucket.id, key));
        loop {
            let mut examination = Examination {
                change: Change::begin(self, bucket).await?,
                stack: Stack::load(self, bucket, key).await?,
                now: self.env.now(),
                steps_taken: 0,
                next: None,
            };
            examination.run().await?;
            let Examination { mut change, stack, steps_taken, next, .. } = examination;
            if steps_taken == 0 && next == stack.state.due {
                return Ok(());
            }
            stack.save_as_due(&mut change, next);
            if change.commit(&mut retries, None).await? {
                return Ok(());
            }
        }
    }
}

impl Examination<'_> {
    fn come_back(&mut self, time: Millis) {
        self.next = Some(self.next.map_or(time, |next| next.min(time)).max(self.now));
    }

    async fn run(&mut self) -> Result<()> {
        let Some(head) = self.stack.head.clone() else { return Ok(()) };
        let is_alone = self.change.bucket.config.versioning == Versioning::Never
            || self.consider_older(head.summary.modified).await? == 0;
        // A step on the head reads the older rows, and would not see this commit's changes to them.
        if self.steps_taken > 0 {
            self.come_back(self.now);
            return Ok(());
        }
        self.consider(head, Role::Current { is_alone }).await
    }

    /// Returns how many older versions it saw.
    async fn consider_older(&mut self, mut since: Millis) -> Result<usize> {
        let (store, head) = (self.change.store, keys::head(self.change.bucket.id, self.stack.key));
        let mut range = KeyRange::prefix(&*head);
        range.resume_after(&head);
        let (mut seen, mut newer) = (0, 0);
        loop {
            let page = store.meta.scan(&range, 1000).await?;
            for (row, entry) in &page.rows {
                range.resume_after(row);
                let older = RowReader::new(&entry.value)?.object()?;
                let role = Role::Noncurrent { since, newer };
                since = older.summary.modified;
                newer += u32::from(!older.summary.is_delete_marker);
                seen += 1;
                self.consider(older, role).await?;
                if self.steps_taken == MAX_STEPS {
                    return Ok(seen);
                }
            }
            if !page.more {
                return Ok(seen);
            }
        }
    }

    /// The greatest first.
    fn steps(&self, object: &Object, role: Role) -> Vec<(Millis, Step)> {
        let planner = Planner {
            aging: &self.change.store.aging,
            config: &self.change.bucket.config,
            key: self.stack.key,
            is_pinned: !self.stack.state.pins.is_empty(),
        };
        let mut steps = planner.steps(object, role);
        steps.sort_by_key(|(_, step)| std::cmp::Reverse(*step));
        steps
    }

    async fn consider(&mut self, mut object: Object, role: Role) -> Result<()> {
        for (time, step) in self.steps(&object, role) {
            let wait = if time > self.now { Some(time) } else { self.obstacle(&object, role, step).await? };
            if let Some(time) = wait {
                self.come_back(time);
                continue;
            }
            self.steps_taken += 1;
            self.next = None;
            if step == Step::Expire {
                self.come_back(self.now);
                return self.expire(&object, role).await;
            }
            self.restate(&mut object, step);
            for (time, _) in self.steps(&object, role) {
                self.come_back(time);
            }
            if self.change.bucket.config.versioning != Versioning::Never {
                self.come_back(self.now);
            }
            break;
        }
        Ok(())
    }

    /// When to try again, if a step that is due cannot be taken yet.
    async fn obstacle(&self, object: &Object, role: Role, step: Step) -> Result<Option<Millis>> {
        let store = self.change.store;
        let (tomorrow, is_current) = (store.aging.after(self.now, 1), matches!(role, Role::Current { .. }));
        let puts_out_of_reach = match step {
            Step::Expire => true,
            Step::Age(tier) => tier.needs_restore(),
            Step::Transition(class) => class.tier().needs_restore(),
            Step::EndRestore => false,
            Step::FinishRestore => {
                let pause = (self.now - object.summary.last_used()) / 4;
                let pause = pause.clamp(*RESTORE_POLL.start(), *RESTORE_POLL.end());
                return Ok((!self.has_arrived(object).await?).then_some(self.now + pause));
            }
        };
        if puts_out_of_reach && object.awaits_replication(&self.change.bucket.config) {
            return Ok(Some(tomorrow));
        }
        if puts_out_of_reach && is_current && self.is_held().await {
            return Ok(Some(tomorrow));
        }
        // A current version in a bucket with locks only gets a delete marker over it.
        if step == Step::Expire && !is_current && store.require_unlocked(object, false).is_err() {
            let until = object.detail.attributes.retention.map(|retention| retention.until);
            return Ok(Some(until.filter(|until| *until > self.now).unwrap_or(tomorrow)));
        }
        Ok(None)
    }

    /// Whether a table can reach the head, or may. One that names it later must pin it, which fails this commit.
    async fn is_held(&self) -> bool {
        for pin in &self.stack.state.pins {
            match self.change.store.require_unwanted(*pin, &self.change.bucket, self.stack.key).await {
                Ok(()) => {}
                Err(StoreError::LiveFile(_)) => return true,
                Err(error) => {
                    tracing::warn!(%error, key = self.stack.key, "a rule waits for a table that cannot be read");
                    return true;
                }
            }
        }
        false
    }

    async fn has_arrived(&self, object: &Object) -> Result<bool> {
        for extent in &object.detail.extents {
            if self.change.store.bodies.tier_of(extent.body.id).await?.needs_restore() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn expire(&mut self, object: &Object, role: Role) -> Result<()> {
        let (key, origin) = (self.stack.key, Origin::default());
        let is_versioned = self.change.bucket.config.versioning != Versioning::Never;
        if is_versioned && matches!(role, Role::Current { .. }) && !object.summary.is_delete_marker {
            let owner = self.change.bucket.owner.clone();
            let summary = Summary { is_delete_marker: true, owner, ..Summary::default() };
            let mut marker = Object { summary, ..Object::default() };
            self.stack.push(&mut self.change, &mut marker).await?;
            self.change.announce(EventKind::ExpiredWithMarker, key, &marker.summary, &origin);
        } else {
            self.stack.remove(&mut self.change, object).await?;
            self.change.announce(EventKind::Expired, key, &object.summary, &origin);
        }
        Ok(())
    }

    fn restate(&mut self, object: &mut Object, step: Step) {
        let (old, used) = (object.summary.storage(), Some(self.now));
        let (new, event) = match (step, old.restore) {
            (Step::Age(tier), _) => {
                (Storage { tier, ..old }, tier.needs_restore().then_some(EventKind::Archived))
            }
            (Step::Transition(class), restore) => {
                (Storage { used, restore, ..Storage::of(class) }, Some(EventKind::Transition))
            }
            (Step::FinishRestore, Some(Restore::Ongoing { days: Some(days) })) => {
                let restore = Some(Restore::Done { until: self.change.store.aging.deadline(self.now, days) });
                (Storage { used, restore, ..old }, Some(EventKind::RestoreCompleted))
            }
            (Step::FinishRestore, _) => {
                (Storage { used, restore: None, tier: Tier::Hot, ..old }, Some(EventKind::RestoreCompleted))
            }
            _ => (Storage { restore: None, ..old }, Some(EventKind::RestoreEnded)),
        };
        self.stack.set_storage(&mut self.change, object, new);
        if let Some(event) = event {
            self.change.announce(event, self.stack.key, &object.summary, &Origin::default());
        }
    }
}
