//! What a commit checks and writes.

use bytes::Bytes;

use crate::Version;

/// The keys from `start` up to, but not including, `end`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyRange {
    pub start: Vec<u8>,
    pub end: Vec<u8>,
}

impl KeyRange {
    /// Every key that starts with `prefix`, which must hold a byte below 0xFF.
    pub fn prefix(prefix: impl Into<Vec<u8>>) -> Self {
        let start = prefix.into();
        let mut end = start.clone();
        while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
        if let Some(last) = end.last_mut() {
            *last += 1;
        }
        Self { start, end }
    }

    /// Drops the keys before `key`.
    pub fn resume_at(&mut self, key: Vec<u8>) {
        if key > self.start {
            self.start = key;
        }
    }

    /// Drops `key` and the keys before it.
    pub fn resume_after(&mut self, key: &[u8]) {
        self.resume_at([key, &[0]].concat());
    }

    pub fn contains(&self, key: &[u8]) -> bool {
        self.start.as_slice() <= key && key < self.end.as_slice()
    }

    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }
}

#[derive(Debug, Clone)]
pub enum Check {
    Version(Vec<u8>, Option<Version>),
    Exists(Vec<u8>),
    Empty(KeyRange),
}

/// Checks see the state before the transaction. Of two writes to one key, the later wins.
#[derive(Debug, Clone, Default)]
pub struct Txn {
    pub(crate) checks: Vec<Check>,
    pub(crate) writes: Vec<(Vec<u8>, Option<Bytes>)>,
    /// With the position of its write.
    lead: Option<(usize, [u8; 16])>,
}

impl Txn {
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires `key` to be at `version`, or absent when that is `None`.
    pub fn expect(&mut self, key: impl Into<Vec<u8>>, version: Option<Version>) -> &mut Self {
        self.checks.push(Check::Version(key.into(), version));
        self
    }

    pub fn expect_present(&mut self, key: impl Into<Vec<u8>>) -> &mut Self {
        self.checks.push(Check::Exists(key.into()));
        self
    }

    pub fn expect_empty(&mut self, range: KeyRange) -> &mut Self {
        self.checks.push(Check::Empty(range));
        self
    }

    pub fn put(&mut self, key: impl Into<Vec<u8>>, value: impl Into<Bytes>) -> &mut Self {
        self.writes.push((key.into(), Some(value.into())));
        self
    }

    pub fn delete(&mut self, key: impl Into<Vec<u8>>) -> &mut Self {
        self.writes.push((key.into(), None));
        self
    }

    /// Notes that whoever reads the row just put will next want rows named after `id`. It is only a hint, for
    /// [`crate::Foresight`], and a transaction keeps one.
    pub fn lead_to(&mut self, id: Option<[u8; 16]>) -> &mut Self {
        self.lead = self.writes.len().checked_sub(1).zip(id);
        self
    }

    pub fn lead_of(&self, write: usize) -> Option<[u8; 16]> {
        self.lead.filter(|(position, _)| *position == write).map(|(_, id)| id)
    }

    pub fn checks(&self) -> &[Check] {
        &self.checks
    }

    pub fn writes(&self) -> &[(Vec<u8>, Option<Bytes>)] {
        &self.writes
    }

    pub fn extend(&mut self, other: Self) {
        self.checks.extend(other.checks);
        self.writes.extend(other.writes);
    }

    pub fn has_writes(&self) -> bool {
        !self.writes.is_empty()
    }

    pub(crate) fn size(&self) -> usize {
        self.writes.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, Bytes::len)).sum()
    }
}
