//! What a profile keeps of the values that it has seen.

use crate::number::Number;

/// A value that can be read in two ways, in a column that does not say which.
#[derive(Clone)]
pub struct Doubt {
    pub place: u64,
    pub question: String,
}

/// Between two ways to read a column.
#[derive(Clone, Default)]
pub struct Choice {
    pub is_ruled_out: [bool; 2],
    pub doubt: Option<Doubt>,
}

impl Choice {
    /// A value that fits neither says nothing.
    pub fn note(&mut self, fits: [bool; 2]) {
        self.is_ruled_out[0] |= fits == [false, true];
        self.is_ruled_out[1] |= fits == [true, false];
    }

    pub fn is_conflict(&self) -> bool {
        self.is_ruled_out == [true, true]
    }

    /// After a conflict it is the first, and conversion names a value that does not fit.
    pub fn pick(&self) -> Result<usize, Doubt> {
        match (self.is_ruled_out, &self.doubt) {
            ([false, false], Some(doubt)) => Err(doubt.clone()),
            ([true, false], _) => Ok(1),
            _ => Ok(0),
        }
    }
}

/// What the numbers need, when they are read with one mark.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub is_not_long: bool,
    pub is_not_double: bool,
    pub exceeds_int: bool,
    pub exceeds_float: bool,
    pub whole_digits: u32,
    pub scale: u32,
}

impl Extent {
    pub fn cover(&mut self, number: &Number<'_>) {
        let long = number.long();
        self.is_not_long |= number.is_code || !number.is_integer || long.is_none();
        self.is_not_double |= number.is_code || (number.is_integer && long.is_none());
        self.exceeds_int |= long.is_some_and(|long| i32::try_from(long).is_err());
        self.whole_digits = self.whole_digits.max(number.whole_digits());
        self.scale = self.scale.max(number.scale());
        // Up to 15 digits, an integer is exact in a double.
        let is_known = self.exceeds_float && number.is_integer && number.whole_digits() <= 15;
        if !number.is_modest() && !is_known {
            let is_double = number.floating::<f64>().is_some();
            self.is_not_double |= !is_double;
            self.exceeds_float |= is_double && number.floating::<f32>().is_none();
        }
    }
}
