//! Whether look-ups have lately been waiting for the drive. fjall cannot say so of one in advance.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

/// Several times what a look-up takes from memory, and what it costs to hand one to another thread.
const SLOW: Duration = Duration::from_micros(50);
/// So that a thread which lost its core for a while counts for little.
const LONGEST_COUNTED: Duration = Duration::from_micros(500);
const LOOK_UPS_AVERAGED: u32 = 256;

/// A moving average, in nanoseconds. Racing updates may lose one another.
#[derive(Default)]
pub struct Pace(AtomicU32);

impl Pace {
    pub fn note(&self, took: Duration) {
        let (average, took) = (self.0.load(Ordering::Relaxed), took.min(LONGEST_COUNTED).subsec_nanos());
        self.0.store(average - average / LOOK_UPS_AVERAGED + took / LOOK_UPS_AVERAGED, Ordering::Relaxed);
    }

    pub fn is_slow(&self) -> bool {
        self.0.load(Ordering::Relaxed) > SLOW.subsec_nanos()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_slow_look_ups_count_and_a_few_pauses_do_not() {
        let pace = Pace::default();
        let is_slow_after = |count, micros| {
            (0..count).for_each(|_| pace.note(Duration::from_micros(micros)));
            pace.is_slow()
        };
        assert!(!is_slow_after(1000, 15));
        assert!(!is_slow_after(10, 3_000_000));
        assert!(is_slow_after(200, 150));
        assert!(!is_slow_after(500, 15));
    }
}
