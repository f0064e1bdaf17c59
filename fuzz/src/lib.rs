//! What the fuzz targets do with an input. `scripts/fuzz` runs them.

pub mod targets;

/// Writes the seeds into the folder `FUZZ_CORPUS`, before libFuzzer reads it.
pub fn plant(seeds: &[Vec<u8>]) {
    let Some(folder) = std::env::var_os("FUZZ_CORPUS") else { return };
    for (number, seed) in seeds.iter().enumerate() {
        let path = std::path::Path::new(&folder).join(format!("seed-{number}"));
        std::fs::write(path, seed).expect("the corpus folder is writable");
    }
}
