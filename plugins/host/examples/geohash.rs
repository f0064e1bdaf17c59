//! Times the bundled geohash in the sandbox, beside the same source compiled into this program.
//!
//! `cargo run --release -p nunatak-plugins --example geohash [ROWS_PER_CALL]`

#[path = "../../bundled/geohash/src/lib.rs"]
mod transform;

use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::cast::AsArray;
use arrow_array::{Float64Array, StringArray};
use arrow_buffer::{Buffer, NullBufferBuilder, OffsetBuffer};
use nunatak_meta::Env;
use nunatak_plugins::{Argument, Plugin};
use nunatak_transform::Output;

const ROWS: usize = 1 << 22;
const ROUNDS: usize = 9;
const PRECISION: i32 = 6;

/// The same job as a call of the plugin: Arrow arrays in, and a checked one out.
fn natively(lat: &Float64Array, lon: &Float64Array, precision: i32) -> StringArray {
    let rows = lat.len();
    let (mut offsets, mut values) = (Vec::with_capacity(rows + 1), Vec::with_capacity(rows * 12));
    let mut nulls = NullBufferBuilder::new(rows);
    offsets.push(0);
    for (row, (lat, lon)) in lat.values().iter().zip(lon.values().iter()).enumerate() {
        nulls.append(transform::geohash(*lat, *lon, precision).append(row, &mut values));
        offsets.push(values.len() as i32);
    }
    StringArray::new(OffsetBuffer::new(offsets.into()), Buffer::from_vec(values), nulls.finish())
}

/// Nanoseconds a row, in the median round.
fn measure(round: impl Fn()) -> f64 {
    let mut times: [_; ROUNDS] = std::array::from_fn(|_| {
        let started = Instant::now();
        round();
        started.elapsed()
    });
    times.sort();
    times[ROUNDS / 2].as_secs_f64() * 1e9 / ROWS as f64
}

fn main() -> Result<(), Box<dyn Error>> {
    let rows_per_call: usize = std::env::args().nth(1).map_or(Ok(65_536), |text| text.parse())?;
    let (env, _) = Env::simulated(1);
    let column = |rows: usize, bound: f64| {
        Float64Array::from_iter_values(
            (0..rows).map(|_| (env.random_u64() as f64 / u64::MAX as f64 * 2.0 - 1.0) * bound),
        )
    };
    let sizes = (0..ROWS).step_by(rows_per_call.max(1)).map(|start| rows_per_call.clamp(1, ROWS - start));
    let points: Vec<_> = sizes.map(|rows| (column(rows, 90.0), column(rows, 180.0))).collect();

    let plugin = Plugin::compile(include_bytes!("../../bundled/modules/geohash.wasm"))?;
    let sandboxed = |lat: &Float64Array, lon: &Float64Array| {
        let arguments = [
            Argument::Column(Arc::new(lat.clone())),
            Argument::Column(Arc::new(lon.clone())),
            Argument::Constant(PRECISION.into()),
        ];
        plugin.call(&arguments, lat.len())
    };
    for (lat, lon) in &points {
        assert_eq!(sandboxed(lat, lon)?.as_string::<i32>(), &natively(lat, lon, PRECISION));
    }

    let native = measure(|| {
        for (lat, lon) in &points {
            black_box(natively(lat, lon, black_box(PRECISION)));
        }
    });
    let in_sandbox = measure(|| {
        for (lat, lon) in &points {
            black_box(sandboxed(lat, lon).ok());
        }
    });
    println!("{ROWS} points, precision {PRECISION}, {rows_per_call} rows a call, one thread");
    println!("native   {native:.1} ns a row");
    println!("sandbox  {in_sandbox:.1} ns a row, {:.2} times native", in_sandbox / native);
    Ok(())
}
