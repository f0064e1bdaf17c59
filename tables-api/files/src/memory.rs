//! Bounds on parses that take far more memory than their input: how much one may take, and how many run at once.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::error::{Result, unsupported};

/// What the heavy parses of the whole process may take together. One that needs more runs alone.
const SHARED_BYTES: usize = 512 << 20;
/// A lighter parse does not wait.
const LIGHT_BYTES: usize = 16 << 20;
/// A node of a map, which has room for eleven members.
const OBJECT_BYTES: usize = 640;
const VALUE_BYTES: usize = 64;

static TAKEN: Mutex<usize> = Mutex::new(0);
static RETURNED: Condvar = Condvar::new();

/// A part of the memory for heavy parses. Whoever holds one must not ask for another.
pub struct ParseTurn(usize);

impl ParseTurn {
    /// Blocks until `bytes` are free.
    pub fn take(bytes: usize) -> Self {
        if bytes <= LIGHT_BYTES {
            return Self(0);
        }
        let bytes = bytes.min(SHARED_BYTES);
        let taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = RETURNED.wait_while(taken, |taken| *taken + bytes > SHARED_BYTES);
        *waited.unwrap_or_else(PoisonError::into_inner) += bytes;
        Self(bytes)
    }
}

impl Drop for ParseTurn {
    fn drop(&mut self) {
        if self.0 > 0 {
            *TAKEN.lock().unwrap_or_else(PoisonError::into_inner) -= self.0;
            RETURNED.notify_all();
        }
    }
}

/// About the memory that a JSON text takes as a tree, which can be a hundred times its length. Refuses it beyond
/// `most`, and does not judge whether it is valid.
pub fn weigh_json(text: &[u8], most: usize) -> Result<usize> {
    let (mut weight, mut rest) = (text.len(), text.iter());
    while let Some(byte) = rest.next() {
        match byte {
            b'{' => weight += OBJECT_BYTES,
            // A list starts with room for four values.
            b'[' => weight += 2 * VALUE_BYTES,
            b',' => weight += VALUE_BYTES,
            b'"' => {
                while rest.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    rest.next();
                }
            }
            _ => {}
        }
    }
    if weight > most {
        return Err(unsupported(format!("the JSON has too many values to parse in {} MiB", most >> 20)));
    }
    Ok(weight)
}

/// As [`weigh_json`], but a text that is too short to pass the limit is not read.
pub fn check_json(text: &[u8], most: usize) -> Result<()> {
    if text.len() <= most / (OBJECT_BYTES + 1) { Ok(()) } else { weigh_json(text, most).map(drop) }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn only_structure_outside_strings_has_weight() {
        let text = br#"["{[,\"{\\", {"a": 1}]"#;
        assert_eq!(weigh_json(text, 1 << 20).unwrap(), text.len() + 3 * VALUE_BYTES + OBJECT_BYTES);
        assert!(check_json(text, OBJECT_BYTES).is_err());
    }

    #[test]
    fn the_heaviest_parses_run_one_at_a_time() {
        let running = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let _turn = ParseTurn::take(usize::MAX);
                    assert_eq!(running.fetch_add(1, SeqCst), 0);
                    std::thread::sleep(std::time::Duration::from_millis(5));
                    running.fetch_sub(1, SeqCst);
                });
            }
        });
    }
}
