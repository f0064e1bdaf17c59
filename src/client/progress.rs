//! A line on a terminal that says how far a long command has come.

use std::io::{IsTerminal, Write, stderr};

/// Erases its line when it is dropped.
pub struct ProgressLine;

impl ProgressLine {
    pub fn show(&self, text: &str) {
        if stderr().is_terminal() {
            // A closed terminal is no reason to stop the work.
            let _ = write!(stderr(), "\r\x1b[K{text}");
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.show("");
    }
}
