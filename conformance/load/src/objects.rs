//! The objects under load. Each one's content follows from its number, so a read is checked without a hash.

use std::ops::Range;

use rand::rngs::StdRng;
use rand::{RngCore, SeedableRng};

pub const KEYS_IN_A_FOLDER: u64 = 1000;
/// Neighbouring objects start at different places in the same noise. A prime.
const STARTS: u64 = 1_048_573;

pub struct Objects {
    prefix: String,
    size: usize,
    noise: Vec<u8>,
}

impl Objects {
    pub fn new(prefix: &str, size: usize) -> Self {
        let mut noise = vec![0; size + STARTS as usize];
        StdRng::seed_from_u64(0).fill_bytes(&mut noise);
        Self { prefix: prefix.into(), size, noise }
    }

    pub fn key(&self, number: u64) -> String {
        format!("{}{:06}/{:03}", self.prefix, number / KEYS_IN_A_FOLDER, number % KEYS_IN_A_FOLDER)
    }

    /// Where the object's content is, for [`Self::bytes`].
    pub fn content(&self, number: u64) -> Range<usize> {
        let start = (number * 4099 % STARTS) as usize;
        start..start + self.size
    }

    pub fn bytes(&self, range: &Range<usize>) -> &[u8] {
        &self.noise[range.clone()]
    }
}
