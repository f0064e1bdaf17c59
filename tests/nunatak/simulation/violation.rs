//! What a simulation can find.

pub type Checked<T = ()> = Result<T, Violation>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Promise {
    /// Objects and parts are as they were acknowledged, and what was deleted stays so.
    Durability,
    /// Every file that a table reaches can be read.
    LiveFiles,
    /// A table holds the rows that were committed, whatever maintenance has done.
    Rows,
    /// The answers to racing requests fit one serial order.
    OneWinner,
    /// What nothing names is freed in the end.
    NoLeak,
    /// Nothing hangs, and on a sound machine nothing fails.
    Progress,
}

#[derive(Debug)]
pub struct Violation {
    pub promise: Promise,
    pub evidence: String,
}

impl Promise {
    pub fn broken(self, evidence: impl Into<String>) -> Violation {
        Violation { promise: self, evidence: evidence.into() }
    }
}

impl<E: std::error::Error> From<E> for Violation {
    fn from(error: E) -> Self {
        Promise::Progress.broken(error.to_string())
    }
}
