//! Which keys may be sent to a destination now. It lives in memory, and losing it only costs early attempts.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_HOLD: Duration = Duration::from_secs(10);
const MAX_HELD_KEYS: usize = 256;
/// So many different keys that fail with no success between them are an outage.
const FAILURES_OF_AN_OUTAGE: usize = 16;
const REPORT_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
struct Wait {
    length: Duration,
    until: Instant,
}

impl Wait {
    fn after(previous: Option<Self>, longest: Duration, now: Instant) -> Self {
        let length = previous.map_or(FIRST_PAUSE, |previous| longest.min(previous.length * 2));
        Self { length, until: now + length }
    }
}

#[derive(Default)]
pub struct Pace {
    in_flight: HashSet<String>,
    /// Keys that wait by themselves, while the others go on.
    held: HashMap<String, Wait>,
    new_failures: usize,
    pause: Option<Wait>,
    reported: Option<Instant>,
}

impl Pace {
    pub fn paused_until(&self, now: Instant) -> Option<Instant> {
        self.pause.map(|pause| pause.until).filter(|until| *until > now)
    }

    pub fn claim(&mut self, key: &str, now: Instant) -> bool {
        self.held.get(key).is_none_or(|wait| wait.until <= now) && self.in_flight.insert(key.into())
    }

    pub fn release(&mut self, key: &str) {
        self.in_flight.remove(key);
    }

    pub fn succeed(&mut self, key: &str) {
        self.held.remove(key);
        (self.new_failures, self.pause) = (0, None);
    }

    /// The requests that fail together lengthen the pause once.
    pub fn back_off(&mut self, now: Instant) {
        if self.paused_until(now).is_none() {
            self.pause = Some(Wait::after(self.pause, LONGEST_PAUSE, now));
        }
    }

    pub fn hold(&mut self, key: &str, now: Instant) {
        let previous = self.held.remove(key);
        if self.held.len() >= MAX_HELD_KEYS {
            self.held.retain(|_, wait| wait.until > now);
        }
        if self.held.len() < MAX_HELD_KEYS {
            self.held.insert(key.into(), Wait::after(previous, LONGEST_HOLD, now));
        }
        self.new_failures += usize::from(previous.is_none());
        if previous.is_none() && self.new_failures >= FAILURES_OF_AN_OUTAGE {
            self.back_off(now);
        }
    }

    /// Keeps a flood of failures out of the log and the index.
    pub fn may_report(&mut self, now: Instant) -> bool {
        let may = self.reported.is_none_or(|reported| now >= reported + REPORT_EVERY);
        if may {
            self.reported = Some(now);
        }
        may
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_keeps_failing_waits_alone() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        for _ in 0..100 {
            pace.hold("bad", now);
        }
        assert_eq!(pace.paused_until(now), None);
        assert!(pace.claim("good", now) && !pace.claim("good", now));
        assert!(!pace.claim("bad", now + LONGEST_HOLD / 2) && pace.claim("bad", now + LONGEST_HOLD));
    }

    #[test]
    fn many_failing_keys_pause_the_destination_until_one_succeeds() {
        let (mut pace, now) = (Pace::default(), Instant::now());
        for key in 0..2 * FAILURES_OF_AN_OUTAGE {
            pace.hold(&key.to_string(), now);
        }
        assert_eq!(pace.paused_until(now), Some(now + FIRST_PAUSE));
        pace.back_off(now + FIRST_PAUSE);
        assert_eq!(pace.paused_until(now), Some(now + FIRST_PAUSE * 3));
        pace.succeed("0");
        assert_eq!(pace.paused_until(now), None);
    }
}
