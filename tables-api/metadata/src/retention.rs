//! Which refs and snapshots have outlived the retention policy.

use std::collections::HashMap;

use crate::{MAIN_BRANCH, RefKind, TableMetadata};

const NEVER: i64 = i64::MAX;

/// The table's policy. A branch's own settings take precedence over it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Retention {
    pub min_snapshots: usize,
    pub max_age_ms: i64,
    /// Multiplies the ages that come from refs and table properties, but not `max_age_ms`.
    pub scale_age: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Expiry {
    pub refs: Vec<String>,
    pub snapshots: Vec<i64>,
    /// The earliest later time at which more can expire without another commit.
    pub next_due: Option<i64>,
}

pub fn expirable(table: &TableMetadata, retention: &Retention, now: i64) -> Expiry {
    let scaled = |age: i64| if age == NEVER { NEVER } else { (age as f64 * retention.scale_age) as i64 };
    let default_ref_age = table.property::<i64>("history.expire.max-ref-age-ms").filter(|age| *age > 0);
    let snapshots = table.snapshots_by_id();
    let mut expiry = Expiry::default();
    let mut next_due = NEVER;
    // For each snapshot that a surviving ref reaches, when the last such ref lets go of it.
    let mut held_until: HashMap<i64, i64> = HashMap::new();

    for (name, reference) in &table.refs {
        let Some(&head) = snapshots.get(&reference.snapshot_id) else { continue };
        let ref_age = reference.max_ref_age_ms.or(default_ref_age).filter(|_| name != MAIN_BRANCH);
        let ref_due = ref_age.map_or(NEVER, |age| due(head.timestamp_ms, scaled(age)));
        if has_come(ref_due, now) {
            expiry.refs.push(name.clone());
            continue;
        }
        next_due = next_due.min(ref_due);

        let own_minimum = reference.min_snapshots_to_keep.and_then(|count| usize::try_from(count).ok());
        let minimum = own_minimum.unwrap_or(retention.min_snapshots).max(1);
        let max_age = reference.max_snapshot_age_ms.map_or(retention.max_age_ms, scaled);
        // The bound also ends a walk around a cycle of parents.
        let reach = if reference.kind == RefKind::Tag { 1 } else { snapshots.len() };
        let line =
            std::iter::successors(Some(head), |child| snapshots.get(&child.parent_snapshot_id?).copied());
        let mut until = NEVER;
        for (position, snapshot) in line.take(reach).enumerate() {
            if position >= minimum {
                // A branch keeps an unbroken line, so no snapshot outlasts its child.
                until = until.min(due(snapshot.timestamp_ms, max_age));
            }
            let held = held_until.entry(snapshot.snapshot_id).or_insert(until);
            *held = until.max(*held);
        }
    }

    for snapshot in &table.snapshots {
        let unreferenced = due(snapshot.timestamp_ms, retention.max_age_ms);
        let until = held_until.get(&snapshot.snapshot_id).copied().unwrap_or(unreferenced);
        if has_come(until, now) {
            expiry.snapshots.push(snapshot.snapshot_id);
        } else {
            next_due = next_due.min(until);
        }
    }
    expiry.next_due = (next_due != NEVER).then_some(next_due);
    expiry
}

/// The first moment at which something made at `timestamp` is older than `age`.
fn due(timestamp: i64, age: i64) -> i64 {
    if age == NEVER { NEVER } else { timestamp.saturating_add(age).saturating_add(1) }
}

fn has_come(time: i64, now: i64) -> bool {
    time != NEVER && time <= now
}
