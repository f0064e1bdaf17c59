//! The H3 cell of a point.

use h3o::{LatLng, Resolution};
use nunatak_transform::Text;

/// The index of every cell has exactly this many hexadecimal digits.
const DIGITS: usize = 15;

pub fn h3(lat: f64, lon: f64, resolution: i32) -> Result<Option<Text<DIGITS>>, &'static str> {
    let resolution = u8::try_from(resolution).ok().and_then(|number| Resolution::try_from(number).ok());
    let resolution = resolution.ok_or("the resolution must be from 0 to 15")?;
    if !(lat.abs() <= 90.0 && lon.abs() <= 180.0) {
        return Ok(None);
    }
    Ok(LatLng::new(lat, lon).ok().map(|point| {
        let index = u64::from(point.to_cell(resolution));
        let digit = |place: usize| b"0123456789abcdef"[(index >> (4 * (DIGITS - 1 - place))) as usize & 15];
        Text::from_prefix(std::array::from_fn(digit), DIGITS)
    }))
}

nunatak_transform::export! {
    h3(lat, lon, resolution),
    description: "The H3 cell of a point, at a resolution from 0 to 15",
    vectors: [
        (57.64911, 10.40744, 7) => "871f24ac5ffffff",
        (-33.8568, 151.2153, 15) => "8fbe0e35c0942e5",
        (0, 0, 0) => "8075fffffffffff",
        (0, 180.5, 7) => null,
    ],
}
