//! The geohash of a point.

use nunatak_transform::Text;

const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
/// Twelve characters hold 30 bits of each coordinate.
const CELLS: u64 = 1 << 30;

pub fn geohash(lat: f64, lon: f64, precision: i32) -> Result<Option<Text<12>>, &'static str> {
    if !(1..=12).contains(&precision) {
        return Err("the precision must be from 1 to 12");
    }
    if !(lat.abs() <= 90.0 && lon.abs() <= 180.0) {
        return Ok(None);
    }
    let bits =
        (spread(cell::<90>(lon * (CELLS / 4) as f64)) << 1) | spread(cell::<45>(lat * (CELLS / 4) as f64));
    let characters = std::array::from_fn(|place| ALPHABET[(bits >> (55 - 5 * place)) as usize & 31]);
    Ok(Some(Text::from_prefix(characters, precision as usize)))
}

/// Which of the cells of `WIDTH` on either side of zero holds `position`. The caller only scales by a power
/// of two and the rest is integer arithmetic, so rounding never moves a point across an edge.
#[inline]
fn cell<const WIDTH: u64>(position: f64) -> u64 {
    let from_start = position.floor() as i64 + (WIDTH * CELLS / 2) as i64;
    (from_start as u64 / WIDTH).min(CELLS - 1)
}

/// Puts a zero above each of the low 32 bits.
#[inline]
fn spread(mut bits: u64) -> u64 {
    bits = (bits | (bits << 16)) & 0x0000_ffff_0000_ffff;
    bits = (bits | (bits << 8)) & 0x00ff_00ff_00ff_00ff;
    bits = (bits | (bits << 4)) & 0x0f0f_0f0f_0f0f_0f0f;
    bits = (bits | (bits << 2)) & 0x3333_3333_3333_3333;
    (bits | (bits << 1)) & 0x5555_5555_5555_5555
}

nunatak_transform::export! {
    geohash(lat, lon, precision),
    description: "The geohash of a point, of 1 to 12 characters",
    vectors: [
        (57.64911, 10.40744, 11) => "u4pruydqqvj",
        (-33.8568, 151.2153, 5) => "r3gx2",
        (0, 0, 4) => "s000",
        (90, 180, 12) => "zzzzzzzzzzzz",
        (-90, -180, 1) => "0",
        (90.5, 0, 4) => null,
    ],
}
