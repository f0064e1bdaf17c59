//! ORC's run-length encodings of bytes, bits and integers.

use super::super::malformed;
use super::compression::Stream;
use crate::Result;

const MIN_REPEAT: usize = 3;
/// The bit widths that a header can name, in the order of their codes.
const WIDTHS: [u32; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32,
    40, 48, 56, 64,
];

pub(super) struct ByteRuns {
    stream: Stream,
    left: usize,
    repeated: Option<u8>,
}

impl ByteRuns {
    pub fn new(stream: Stream) -> Self {
        Self { stream, left: 0, repeated: None }
    }

    pub fn read(&mut self) -> Result<u8> {
        if self.left == 0 {
            (self.left, self.repeated) = match usize::from(self.stream.byte()?) {
                header @ 0..0x80 => (header + MIN_REPEAT, Some(self.stream.byte()?)),
                header => (0x100 - header, None),
            };
        }
        self.left -= 1;
        match self.repeated {
            Some(byte) => Ok(byte),
            None => self.stream.byte(),
        }
    }
}

pub(super) struct Bits {
    bytes: ByteRuns,
    byte: u8,
    left: u8,
}

impl Bits {
    pub fn new(stream: Stream) -> Self {
        Self { bytes: ByteRuns::new(stream), byte: 0, left: 0 }
    }

    pub fn read(&mut self) -> Result<bool> {
        if self.left == 0 {
            self.byte = self.bytes.read()?;
            self.left = 8;
        }
        self.left -= 1;
        Ok((self.byte >> self.left) & 1 == 1)
    }
}

/// Which values of a column are not null. Without a stream, all of them.
#[derive(Default)]
pub(super) struct Presence(pub Option<Bits>);

impl Presence {
    pub fn is_present(&mut self) -> Result<bool> {
        self.0.as_mut().map_or(Ok(true), Bits::read)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Version {
    One,
    Two,
}

#[derive(Clone, Copy)]
pub(super) enum Sign {
    Signed,
    Unsigned,
}

/// Arithmetic wraps, since writers take differences that do.
pub(super) struct Integers {
    stream: Stream,
    version: Version,
    sign: Sign,
    run: Vec<i64>,
    position: usize,
}

impl Integers {
    pub fn new(stream: Stream, version: Version, sign: Sign) -> Self {
        Self { stream, version, sign, run: Vec::new(), position: 0 }
    }

    #[inline]
    pub fn read(&mut self) -> Result<i64> {
        if self.position == self.run.len() {
            self.read_run()?;
        }
        self.position += 1;
        Ok(self.run[self.position - 1])
    }

    pub fn narrow<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let value = self.read()?;
        T::try_from(value).map_err(|_| malformed(format!("the ORC value {value} is out of its range")))
    }

    /// No run is empty.
    fn read_run(&mut self) -> Result<()> {
        self.run.clear();
        self.position = 0;
        let header = self.stream.byte()?;
        match (self.version, header >> 6) {
            (Version::One, 0 | 1) => {
                let step = i64::from(self.stream.byte()? as i8);
                let first = self.varint(self.sign)?;
                self.progression(first, step, usize::from(header) + MIN_REPEAT);
            }
            (Version::One, _) => {
                for _ in 0..0x100 - usize::from(header) {
                    let value = self.varint(self.sign)?;
                    self.run.push(value);
                }
            }
            (Version::Two, 0) => {
                let value = self.big_endian(((header >> 3) & 7) + 1)?;
                self.progression(signed(value, self.sign), 0, usize::from(header & 7) + MIN_REPEAT);
            }
            (Version::Two, kind) => {
                let width_code = (header >> 1) & 0x1f;
                let count = ((usize::from(header & 1) << 8) | usize::from(self.stream.byte()?)) + 1;
                match kind {
                    1 => self.direct(width(width_code), count)?,
                    2 => self.patched(width(width_code), count)?,
                    _ => self.deltas(width_code, count)?,
                }
            }
        }
        Ok(())
    }

    fn progression(&mut self, first: i64, step: i64, count: usize) {
        self.run.extend((0..count as i64).map(|index| first.wrapping_add(step.wrapping_mul(index))));
    }

    fn direct(&mut self, width: u32, count: usize) -> Result<()> {
        self.unpack(width, count)?;
        for value in &mut self.run {
            *value = signed(*value as u64, self.sign);
        }
        Ok(())
    }

    /// Offsets from a base, then the high bits of the few offsets that need more.
    fn patched(&mut self, value_width: u32, count: usize) -> Result<()> {
        let bad_patch = || malformed("an ORC run has a bad patch");
        let [third, fourth] = self.stream.array::<2>()?;
        let (base_bytes, patch_width) = ((third >> 5) + 1, width(third & 0x1f));
        let (gap_width, patches) = (u32::from(fourth >> 5) + 1, usize::from(fourth & 0x1f));
        let stored_base = self.big_endian(base_bytes)?;
        let sign_bit = 1u64 << (8 * base_bytes - 1);
        let magnitude = (stored_base & !sign_bit) as i64;
        let base = if stored_base & sign_bit == 0 { magnitude } else { -magnitude };
        let entry_width = WIDTHS.into_iter().find(|width| *width >= gap_width + patch_width);
        self.unpack(value_width, count)?;
        self.unpack(entry_width.ok_or_else(bad_patch)?, patches)?;
        let (values, entries) = self.run.split_at_mut(count);
        let mut position = 0usize;
        for entry in entries.iter().map(|entry| *entry as u64) {
            position += (entry >> patch_width) as usize;
            let patch =
                (entry & ((1u64 << patch_width) - 1)).checked_shl(value_width).ok_or_else(bad_patch)?;
            *values.get_mut(position).ok_or_else(bad_patch)? |= patch as i64;
        }
        self.run.truncate(count);
        for value in &mut self.run {
            *value = value.wrapping_add(base);
        }
        Ok(())
    }

    /// The first step is signed, and gives its direction to the rest.
    fn deltas(&mut self, width_code: u8, count: usize) -> Result<()> {
        let first = self.varint(self.sign)?;
        let step = self.varint(Sign::Signed)?;
        if width_code == 0 {
            self.progression(first, step, count);
            return Ok(());
        }
        let packed = count.checked_sub(2).ok_or_else(|| malformed("an ORC run of deltas has one value"))?;
        self.progression(first, step, 2);
        self.unpack(width(width_code), packed)?;
        let mut last = self.run[1];
        for value in &mut self.run[2..] {
            last = if step < 0 { last.wrapping_sub(*value) } else { last.wrapping_add(*value) };
            *value = last;
        }
        Ok(())
    }

    /// Adds bit-packed values to the run.
    fn unpack(&mut self, width: u32, count: usize) -> Result<()> {
        let mask = u64::MAX >> (64 - width);
        let (mut held, mut bits) = (0u128, 0u32);
        let run = &mut self.run;
        let end = run.len() + count;
        self.stream.pieces((count * width as usize).div_ceil(8), |piece| {
            for byte in piece {
                held = (held << 8) | u128::from(*byte);
                bits += 8;
                while bits >= width {
                    bits -= width;
                    run.push((((held >> bits) as u64) & mask) as i64);
                }
            }
        })?;
        // The padding of the last byte may look like more values.
        run.truncate(end);
        Ok(())
    }

    fn big_endian(&mut self, bytes: u8) -> Result<u64> {
        let mut value = 0u64;
        for _ in 0..bytes {
            value = (value << 8) | u64::from(self.stream.byte()?);
        }
        Ok(value)
    }

    fn varint(&mut self, sign: Sign) -> Result<i64> {
        let value = u64::try_from(self.stream.varint()?);
        Ok(signed(value.map_err(|_| malformed("an ORC integer is longer than 64 bits"))?, sign))
    }
}

fn width(code: u8) -> u32 {
    WIDTHS[usize::from(code)]
}

fn signed(stored: u64, sign: Sign) -> i64 {
    match sign {
        Sign::Signed => ((stored >> 1) as i64) ^ -((stored & 1) as i64),
        Sign::Unsigned => stored as i64,
    }
}
