//! The fuzz targets as plain tests: their seeds, and a fixed series of mutations. This also
//! keeps the targets compiling.

#[path = "../../fuzz/src/targets/mod.rs"]
mod targets;

use std::panic::catch_unwind;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const MUTATIONS: usize = 5000;

fn mutated(seed: &[u8], random: &mut StdRng) -> Vec<u8> {
    let mut input = seed.to_vec();
    for _ in 0..random.random_range(1..=3) {
        let (at, from) = (random.random_range(0..input.len()), random.random_range(0..seed.len()));
        match random.random_range(0..4) {
            0 => input[at] = random.random(),
            1 => input[at] = seed[from],
            2 if input.len() > 1 => _ = input.remove(at),
            _ => drop(input.splice(at..at, seed[from..].iter().copied().take(12))),
        }
    }
    input
}

fn exercise(run: fn(&[u8]) -> bool, seeds: &[Vec<u8>]) {
    let accepted = seeds.iter().filter(|seed| run(seed)).count();
    assert!(3 * accepted >= seeds.len(), "only {accepted} of {} seeds get past the parser", seeds.len());
    let mut random = StdRng::seed_from_u64(0);
    for seed in seeds.iter().cycle().take(MUTATIONS) {
        let input = mutated(seed, &mut random);
        assert!(catch_unwind(|| run(&input)).is_ok(), "the input was b\"{}\"", input.escape_ascii());
    }
}

#[test]
fn signatures() {
    exercise(targets::signatures::run, &targets::signatures::seeds());
}

#[test]
fn policies() {
    exercise(targets::policies::run, &targets::policies::seeds());
}

#[test]
fn expressions() {
    exercise(targets::expressions::run, &targets::expressions::seeds());
}

#[test]
fn plugin_replies() {
    exercise(targets::plugin_replies::run, &targets::plugin_replies::seeds());
}

#[test]
fn records() {
    exercise(targets::records::run, &targets::records::seeds());
}
