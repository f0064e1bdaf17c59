//! Numbers as people spell them, read without rounding.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

/// What comes between a number's whole part and its fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub fn byte(self) -> u8 {
        match self {
            Self::Point => b'.',
            Self::Comma => b',',
        }
    }
}

pub struct Number<'a> {
    is_negative: bool,
    whole: Cow<'a, str>,
    fraction: &'a str,
    exponent: i16,
    /// Spelled with neither a fraction nor an exponent.
    pub is_integer: bool,
    pub is_grouped: bool,
    /// As likely a postcode, a phone number, an address or a footnote.
    pub is_code: bool,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str, mark: Mark) -> Option<Self> {
        let leading = text.strip_prefix(['-', '\u{2212}']);
        let bracketed = text.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
        let accounted = bracketed.or_else(|| text.strip_suffix('-'));
        let unsigned = leading.or(accounted).or_else(|| text.strip_prefix('+')).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent.parse::<i16>().ok()?)),
            None => (unsigned, None),
        };
        let mark = char::from(mark.byte());
        let (grouped, fraction) = match mantissa.split_once(mark) {
            Some((grouped, fraction)) => (grouped, Some(fraction)),
            None => (mantissa, None),
        };
        let digits = fraction.unwrap_or("");
        if !is_digits(digits) || (grouped.is_empty() && digits.is_empty()) {
            return None;
        }
        let separator = grouped.chars().find(|letter| !letter.is_ascii_digit());
        let whole = match separator {
            Some(separator) => Cow::Owned(ungroup(grouped, separator)?),
            None => Cow::Borrowed(grouped),
        };
        let is_integer = fraction.is_none() && exponent.is_none();
        let is_address = separator == Some('.') && grouped.parse::<std::net::Ipv4Addr>().is_ok();
        let is_phone = separator == Some(' ') || (text.starts_with('+') && whole.len() >= 7);
        let is_code = (whole.len() > 1 && whole.starts_with('0'))
            || fraction == Some("")
            || (is_integer && (is_address || is_phone || accounted.is_some()));
        Some(Self {
            is_negative: leading.or(accounted).is_some(),
            whole,
            fraction: digits,
            exponent: exponent.unwrap_or(0),
            is_integer,
            is_grouped: separator.is_some(),
            is_code,
        })
    }

    fn digits(&self) -> impl Iterator<Item = u8> + '_ {
        self.whole.bytes().chain(self.fraction.bytes()).map(|digit| digit - b'0')
    }

    /// Where the mark stands among the digits, once the exponent has moved it.
    fn mark_position(&self) -> i64 {
        self.whole.len() as i64 + i64::from(self.exponent)
    }

    /// The number times ten to the power of `scale`, if that is an integer.
    pub fn scaled(&self, scale: u32) -> Option<i128> {
        let mut wanted = self.mark_position() + i64::from(scale);
        let mut value = 0i128;
        for digit in self.digits() {
            if wanted > 0 {
                value = value.checked_mul(10)?.checked_add(i128::from(digit))?;
                wanted -= 1;
            } else if digit != 0 {
                return None;
            }
        }
        if wanted > 0 && value != 0 {
            value = value.checked_mul(10i128.checked_pow(u32::try_from(wanted).ok()?)?)?;
        }
        Some(if self.is_negative { -value } else { value })
    }

    pub fn long(&self) -> Option<i64> {
        i64::try_from(self.scaled(0)?).ok()
    }

    /// How many digits it needs before the mark.
    pub fn whole_digits(&self) -> u32 {
        let zeros = self.digits().position(|digit| digit != 0);
        zeros.and_then(|zeros| u32::try_from(self.mark_position() - zeros as i64).ok()).unwrap_or(0)
    }

    /// How many digits it is spelled with after the mark.
    pub fn scale(&self) -> u32 {
        u32::try_from(self.fraction.len() as i64 - i64::from(self.exponent)).unwrap_or(0)
    }

    /// Sure to be in the range of a float and, if it is an integer, exact there.
    pub fn is_modest(&self) -> bool {
        let most = if self.is_integer { 7 } else { 30 };
        self.exponent == 0 && self.whole.len() <= most && self.fraction.len() <= 30
    }

    /// The nearest float or double. `None` if it is out of range, or an integer that would change.
    pub fn floating<T: FromStr + Display + Copy + Into<f64>>(&self) -> Option<T> {
        let sign = if self.is_negative { "-" } else { "" };
        let value: T = format!("{sign}0{}.{}e{}", self.whole, self.fraction, self.exponent).parse().ok()?;
        let wide: f64 = value.into();
        if wide == 0.0 {
            return self.digits().all(|digit| digit == 0).then_some(value);
        }
        let is_same = |text: String| text.trim_start_matches('-') == self.whole.trim_start_matches('0');
        let is_kept = !self.is_integer
            || self.is_modest()
            || is_same(value.to_string())
            || is_same(format!("{wide:.0}"));
        (wide.is_finite() && is_kept).then_some(value)
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn ungroup(text: &str, separator: char) -> Option<String> {
    if !matches!(separator, ',' | '.' | ' ' | '\'' | '\u{2019}' | '\u{a0}' | '\u{202f}') {
        return None;
    }
    let (first, rest) = text.split_once(separator)?;
    let is_regular = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.split(separator).all(|group| group.len() == 3 && is_digits(group));
    is_regular.then(|| text.replace(separator, ""))
}

/// NaN and the infinities.
pub fn special(text: &str) -> Option<f32> {
    match text.strip_prefix(['-', '+']).unwrap_or(text) {
        "NaN" | "nan" | "NAN" => Some(f32::NAN),
        "inf" | "Inf" | "INF" | "infinity" | "Infinity" => {
            Some(if text.starts_with('-') { f32::NEG_INFINITY } else { f32::INFINITY })
        }
        _ => None,
    }
}

/// `true` or `false`, in any case.
pub fn boolean(text: &[u8]) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case(b"true");
    (is_true || text.eq_ignore_ascii_case(b"false")).then_some(is_true)
}

/// Also the short ways to say yes and no.
pub fn flag(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_true = is_among(["true", "t", "yes", "y", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "0"])).then_some(is_true)
}
