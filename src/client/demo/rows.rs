//! The demo's rows, as CSV. They are generated, and the same each time.

use std::ops::Range;

use chrono::{DateTime, SecondsFormat};
use nunatak_meta::Env;

pub const CITIES: [(&str, f64, f64); 6] = [
    ("Oslo", 59.91, 10.75),
    ("Nuuk", 64.18, -51.72),
    ("Reykjavik", 64.15, -21.94),
    ("Anchorage", 61.22, -149.90),
    ("Ushuaia", -54.80, -68.30),
    ("Hobart", -42.88, 147.33),
];
/// With their prices in cents.
const PRODUCTS: [(&str, u64); 5] =
    [("rope", 8900), ("crampons", 14500), ("ice axe", 9950), ("stove", 6400), ("tent", 42000)];
/// 1 January 2025.
const FIRST_ORDER: i64 = 1_735_689_600;
const YEAR: i64 = 365 * 24 * 3600;
const ORDERS_A_LOAD: u64 = 500;
/// About 7 MiB. A much smaller object would cost more to move than a cold tier saves in a month.
const ORDERS_AN_EXPORT: u64 = 150_000;
const SECONDS_AN_ORDER: i64 = YEAR / ORDERS_AN_EXPORT as i64;
const DELIVERIES: u64 = 20_000;

fn pick<T: Copy>(env: &Env, choices: &[T]) -> T {
    choices[(env.random_u64() % choices.len() as u64) as usize]
}

fn orders_from(first_time: i64, ids: Range<u64>) -> Vec<u8> {
    let (env, _) = Env::simulated(first_time as u64 + ids.start);
    let mut csv = String::from("id,ordered_at,city,product,quantity,cents\n");
    csv.extend(ids.map(|id| {
        let ((city, ..), (product, price)) = (pick(&env, &CITIES), pick(&env, &PRODUCTS));
        let time = DateTime::from_timestamp(first_time + SECONDS_AN_ORDER * id as i64, 0).unwrap_or_default();
        let (time, quantity) = (time.to_rfc3339_opts(SecondsFormat::Secs, true), 1 + env.random_u64() % 4);
        format!("{id},{time},{city},{product},{quantity},{}\n", quantity * price)
    }));
    csv.into_bytes()
}

pub fn orders(batch: u64) -> Vec<u8> {
    orders_from(FIRST_ORDER, batch * ORDERS_A_LOAD..(batch + 1) * ORDERS_A_LOAD)
}

/// The orders of an earlier year: 0 is the last.
pub fn export(age: i64) -> Vec<u8> {
    orders_from(FIRST_ORDER - (age + 1) * YEAR, 0..ORDERS_AN_EXPORT)
}

pub fn deliveries() -> Vec<u8> {
    let (env, _) = Env::simulated(0);
    let near = |degrees: f64| degrees + (env.random_u64() % 4000) as f64 / 10_000.0 - 0.2;
    let mut csv = String::from("order_id,lat,lon\n");
    csv.extend((0..DELIVERIES).map(|id| {
        let (_, lat, lon) = pick(&env, &CITIES);
        format!("{id},{:.4},{:.4}\n", near(lat), near(lon))
    }));
    csv.into_bytes()
}
