//! A light load generator for any S3 server. One thread drives all connections, reads are signed before the
//! clock starts, and every response is checked, a download byte for byte.

mod connection;
mod objects;
mod work;

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::json;
use tokio::task::{JoinSet, LocalSet};

use connection::Connection;
use work::{Plan, Work};

/// Sends one kind of request, and prints its rate and latency as JSON.
#[derive(Parser)]
#[command(
    after_help = "Example:\n  nunatak-load put --address 127.0.0.1:9000 --bucket bench --keys 10000\n  \
    nunatak-load get --address 127.0.0.1:9000 --bucket bench --keys 10000 --seconds 5"
)]
pub struct Options {
    work: Work,
    #[arg(long)]
    address: SocketAddr,
    #[arg(long)]
    bucket: String,
    /// Object N has the key PREFIX + N / 1000 + "/" + N % 1000, with six and three digits
    #[arg(long, default_value = "o/")]
    prefix: String,
    /// How many objects there are. Writes take each once, in a scattered order; reads pick at random
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..=1_000_000_000))]
    keys: u64,
    /// The bytes in each object
    #[arg(long, default_value_t = 4096)]
    size: usize,
    #[arg(long, default_value_t = 32)]
    connections: usize,
    /// When to stop; at 0 each connection sends one request. Puts and deletes also stop when the keys run out, and without this all work does
    #[arg(long)]
    seconds: Option<f64>,
    #[arg(long, env = "AWS_ACCESS_KEY_ID")]
    access_key: String,
    #[arg(long, env = "AWS_SECRET_ACCESS_KEY", hide_env_values = true)]
    secret_key: String,
    #[arg(long, env = "AWS_REGION", default_value = "us-east-1")]
    region: String,
}

/// Takes the plan's next request until it or the time runs out. Gives each request's latency.
async fn drive(
    mut connection: Connection,
    plan: Rc<Plan>,
    next: Rc<Cell<u64>>,
    end: Option<Instant>,
) -> Result<Vec<Duration>> {
    let mut latencies = Vec::new();
    while end.is_none_or(|end| latencies.is_empty() || Instant::now() < end)
        && let Some(request) = plan.request(next.replace(next.get() + 1))?
    {
        let began = Instant::now();
        connection.exchange(&request, &plan.objects).await.with_context(|| request.first_line())?;
        latencies.push(began.elapsed());
    }
    Ok(latencies)
}

fn cpu_seconds() -> Result<f64> {
    let statistics = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(statistics.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
}

async fn run(options: Options) -> Result<()> {
    let (address, count, seconds) = (options.address, options.connections, options.seconds);
    let (plan, next) = (Rc::new(Plan::new(options)?), Rc::default());
    let mut connections = Vec::new();
    for _ in 0..count {
        connections.push(Connection::open(address).await?);
    }
    let (began, cpu_before) = (Instant::now(), cpu_seconds()?);
    let end = seconds.map(Duration::try_from_secs_f64).transpose()?.map(|span| began + span);
    let mut drivers = JoinSet::new();
    for connection in connections {
        drivers.spawn_local(drive(connection, plan.clone(), Rc::clone(&next), end));
    }
    let mut latencies = Vec::new();
    while let Some(driven) = drivers.join_next().await {
        latencies.extend(driven??);
    }
    let (seconds, cpu) = (began.elapsed().as_secs_f64(), cpu_seconds()? - cpu_before);
    ensure!(!latencies.is_empty(), "no request was sent");
    latencies.sort_unstable();
    let percentile = |part: usize| latencies[(latencies.len() - 1) * part / 100].as_secs_f64() * 1e3;
    let report = json!({
        "requests": latencies.len(),
        "seconds": seconds,
        "per_second": latencies.len() as f64 / seconds,
        "p50_ms": percentile(50),
        "p99_ms": percentile(99),
        "client_cpu_seconds": cpu,
    });
    println!("{report}");
    Ok(())
}

fn main() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, run(Options::parse()))
}
