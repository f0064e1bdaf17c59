//! The metrics of the process and its disk. Those that need `/proc` are left out where there is none.

use std::fs;
use std::path::PathBuf;

use nunatak_meta::Millis;
use rustix::process::{Resource, getrlimit};

use super::page::Page;

/// Linux reports processor time in these, whatever its timer's rate.
const TICKS_A_SECOND: f64 = 100.0;

pub struct Process {
    pub started: Millis,
    pub data: PathBuf,
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let amount = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    amount.split_whitespace().next()?.parse::<u64>().ok().map(|kibibytes| kibibytes << 10)
}

fn processor_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // User and system time are the 14th and 15th fields, and the second may hold spaces.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>().map(|ticks| ticks / TICKS_A_SECOND)
}

impl Process {
    pub fn report(&self, page: &mut Page) {
        page.gauge("nunatak_build_info", "The release").count(&[("version", env!("CARGO_PKG_VERSION"))], 1);
        page.gauge("process_start_time_seconds", "When the server started")
            .number(&[], self.started as f64 / 1000.0);
        if let Some(seconds) = processor_seconds() {
            page.counter("process_cpu_seconds", "User and system time").number(&[], seconds);
        }
        if let Some(bytes) = resident_bytes() {
            page.gauge("process_resident_memory_bytes", "Resident memory").count(&[], bytes);
        }
        if let Ok(descriptors) = fs::read_dir("/proc/self/fd") {
            page.gauge("process_open_fds", "Open file descriptors").count(&[], descriptors.count() as u64);
        }
        if let Some(limit) = getrlimit(Resource::Nofile).current {
            page.gauge("process_max_fds", "The limit of open file descriptors").count(&[], limit);
        }
        if let Ok(disk) = rustix::fs::statvfs(self.data.as_path()) {
            page.gauge("nunatak_disk_size_bytes", "Size of the data folder's file system")
                .count(&[], disk.f_blocks.saturating_mul(disk.f_frsize));
            page.gauge("nunatak_disk_free_bytes", "Room left on the data folder's file system")
                .count(&[], disk.f_bavail.saturating_mul(disk.f_frsize));
        }
    }
}
