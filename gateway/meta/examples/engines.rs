//! Compares the embedded engines on the object index's load.
//!
//! `cargo run --release -p nunatak-meta --example engines -- FOLDER [KEYS] [SECONDS]`
//!
//! Each engine loads KEYS rows (or as many as it can in SECONDS) in one process, which exits without closing
//! it. A second process then times the restart, small synced batches, point reads and scans.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use bytes::Bytes;
use nunatak_meta::engine::{Batch, Engine, FjallEngine, SledEngine};
use nunatak_meta::{KeyRange, MetaError};
use redb::{ReadableDatabase, TableDefinition};

type Outcome<T> = Result<T, Box<dyn Error>>;

const LOAD_BATCH: u64 = 10_000;
const SYNCED_BATCH: u64 = 32;
const ROWS: TableDefinition<&[u8], &[u8]> = TableDefinition::new("rows");

struct Redb(redb::Database);

fn failed(error: impl std::fmt::Display) -> MetaError {
    MetaError::Unavailable(error.to_string())
}

impl Engine for Redb {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, MetaError> {
        let rows = self.0.begin_read().map_err(failed)?.open_table(ROWS).map_err(failed)?;
        let value = redb::ReadableTable::get(&rows, key).map_err(failed)?;
        Ok(value.map(|value| Bytes::copy_from_slice(value.value())))
    }

    fn scan(&self, range: &KeyRange, visit: &mut dyn FnMut(Bytes, Bytes) -> bool) -> Result<(), MetaError> {
        let rows = self.0.begin_read().map_err(failed)?.open_table(ROWS).map_err(failed)?;
        for row in redb::ReadableTable::range(&rows, &*range.start..&*range.end).map_err(failed)? {
            let (key, value) = row.map_err(failed)?;
            if !visit(Bytes::copy_from_slice(key.value()), Bytes::copy_from_slice(value.value())) {
                break;
            }
        }
        Ok(())
    }

    fn write_durably(&self, batch: Batch) -> Result<(), MetaError> {
        let txn = self.0.begin_write().map_err(failed)?;
        let mut rows = txn.open_table(ROWS).map_err(failed)?;
        for (key, value) in batch {
            match value {
                Some(value) => rows.insert(&*key, &*value).map_err(failed)?,
                None => rows.remove(&*key).map_err(failed)?,
            };
        }
        drop(rows);
        txn.commit().map_err(failed)
    }
}

fn open(name: &str, folder: &Path) -> Outcome<Box<dyn Engine>> {
    Ok(match name {
        "fjall" => Box::new(FjallEngine::open(folder)?),
        "sled" => Box::new(SledEngine::open(folder)?),
        _ => Box::new(Redb(redb::Builder::new().set_cache_size(64 << 20).create(folder.join("db"))?)),
    })
}

fn scatter(n: u64) -> u64 {
    (n ^ (n >> 17)).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// Writers fill a hundred folders at a time with generated file names, as table writers do.
fn key(n: u64) -> Vec<u8> {
    format!("o/lake/day={:05}/part={:02}/{:016x}.parquet", n / 100_000, n % 100, scatter(n)).into_bytes()
}

fn batch(first: u64, rows: u64) -> Batch {
    let value = |n| (0..16).flat_map(|word| scatter(n * 16 + word).to_le_bytes()).collect();
    (first..first + rows).map(|n| (key(n), Some(value(n)))).collect()
}

fn per_second(mut step: impl FnMut(u64) -> Outcome<()>) -> Outcome<f64> {
    let (started, mut steps) = (Instant::now(), 0);
    while started.elapsed() < Duration::from_secs(3) {
        step(steps)?;
        steps += 1;
    }
    Ok(steps as f64 / started.elapsed().as_secs_f64())
}

fn peak_mib() -> Outcome<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no VmHWM")?;
    Ok(peak.trim_end_matches("kB").trim().parse::<u64>()? / 1024)
}

fn load(name: &str, folder: &Path, keys: u64, seconds: u64) -> Outcome<()> {
    let (engine, started, mut loaded) = (open(name, folder)?, Instant::now(), 0);
    while loaded < keys && started.elapsed().as_secs() < seconds {
        engine.write_durably(batch(loaded, LOAD_BATCH))?;
        loaded += LOAD_BATCH;
    }
    println!("{loaded} | {:.0} | {}", loaded as f64 / started.elapsed().as_secs_f64(), peak_mib()?);
    std::process::exit(0)
}

fn measure(name: &str, folder: &Path, keys: u64) -> Outcome<()> {
    let started = Instant::now();
    let engine = open(name, folder)?;
    let restart = started.elapsed().as_secs_f64();
    let batches = per_second(|n| Ok(engine.write_durably(batch(keys + n * SYNCED_BATCH, SYNCED_BATCH))?))?;
    let reads = per_second(|n| Ok(engine.get(&key(scatter(n) % keys))?.map(drop).ok_or("a key is lost")?))?;
    let scans = per_second(|n| {
        let (range, mut rows) = (KeyRange { start: key(scatter(n) % keys), end: b"p".to_vec() }, 0);
        Ok(engine.scan(&range, &mut |_, _| {
            rows += 1;
            rows < 1000
        })?)
    })?;
    println!("{restart:.2} | {batches:.0} | {reads:.0} | {scans:.0} | {}", peak_mib()?);
    Ok(())
}

fn phase(arguments: &[&str]) -> Outcome<String> {
    let output = Command::new(std::env::current_exe()?).args(arguments).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

fn compare(root: &str, keys: &str, seconds: &str) -> Outcome<()> {
    println!(
        "| Engine | Keys loaded | Keys/s | Peak MiB, loading | Restart, s | Synced batches/s | Reads/s \
         | Scans/s | Peak MiB, after restart |\n|---|---|---|---|---|---|---|---|---|"
    );
    for name in ["fjall", "redb", "sled"] {
        let folder = format!("{root}/{name}");
        std::fs::create_dir(&folder)?;
        let loaded = phase(&["--load", name, &folder, keys, seconds])?;
        let count = loaded.split(' ').next().unwrap_or_default();
        println!("| {name} | {loaded} | {} |", phase(&["--measure", name, &folder, count])?);
        std::fs::remove_dir_all(&folder)?;
    }
    Ok(())
}

fn main() -> Outcome<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--load", name, folder, keys, seconds] => {
            load(name, folder.as_ref(), keys.parse()?, seconds.parse()?)
        }
        ["--measure", name, folder, keys] => measure(name, folder.as_ref(), keys.parse()?),
        [root] => compare(root, "10000000", "600"),
        [root, keys] => compare(root, keys, "600"),
        [root, keys, seconds] => compare(root, keys, seconds),
        _ => Err("usage: engines FOLDER [KEYS] [SECONDS]".into()),
    }
}
