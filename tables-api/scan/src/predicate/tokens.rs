//! Splits a predicate's text into tokens.

use nunatak_catalog::{CatalogError, Result};

use crate::invalid;

/// Each comes before those that it starts with.
const SYMBOLS: [&str; 13] = ["<=", ">=", "<>", "!=", "==", "=", "<", ">", "(", ")", ",", ".", ";"];
/// Enough to recognise a name or a constant by, without repeating a megabyte.
const MAX_SHOWN_CHARS: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Word,
    Number,
    Symbol,
    String,
    Hex,
    Backticked,
    DoubleQuoted,
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub class: Class,
    /// As typed, with any quotes.
    pub text: &'a str,
    /// In bytes.
    pub start: usize,
}

impl Token<'_> {
    /// Whether it is this keyword or symbol. Quoted text never is, since it keeps its quotes.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    /// Without its quotes.
    pub fn content(&self) -> String {
        let (opening, quote) = match self.class {
            Class::String => (1, "'"),
            Class::Hex => (2, "'"),
            Class::Backticked => (1, "`"),
            Class::DoubleQuoted => (1, "\""),
            Class::Word | Class::Number | Class::Symbol | Class::End => return self.text.to_owned(),
        };
        self.text[opening..self.text.len() - 1].replace(&quote.repeat(2), quote)
    }

    pub fn shown(&self) -> String {
        match self.text.char_indices().nth(MAX_SHOWN_CHARS) {
            _ if self.class == Class::End => "the end".to_owned(),
            Some((cut, _)) => format!("{}...", &self.text[..cut]),
            None => self.text.to_owned(),
        }
    }
}

pub(super) fn split(text: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let (class, length) = measure(first, rest).map_err(|cause| refusal(text, start, &cause))?;
        tokens.push(Token { class, text: &rest[..length], start });
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

/// Positions count characters, from 1.
pub(super) fn refusal(text: &str, start: usize, cause: &str) -> CatalogError {
    let position = text.char_indices().take_while(|(offset, _)| *offset < start).count() + 1;
    invalid(format!("the predicate is invalid at position {position}: {cause}"))
}

/// The class and the bytes of the token that `rest` starts with.
fn measure(first: char, rest: &str) -> Result<(Class, usize), String> {
    let unsigned = rest.strip_prefix(['+', '-']).unwrap_or(rest);
    let is_number = unsigned.strip_prefix('.').unwrap_or(unsigned).starts_with(|c: char| c.is_ascii_digit());
    match first {
        '\'' => Ok((Class::String, quoted_length(rest, first)?)),
        '`' => Ok((Class::Backticked, quoted_length(rest, first)?)),
        '"' => Ok((Class::DoubleQuoted, quoted_length(rest, first)?)),
        'x' | 'X' if rest[1..].starts_with('\'') => Ok((Class::Hex, 1 + quoted_length(&rest[1..], '\'')?)),
        _ if is_number => Ok((Class::Number, number_length(rest))),
        _ if is_in_word(first) => Ok((Class::Word, rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()))),
        _ => match SYMBOLS.into_iter().find(|symbol| rest.starts_with(*symbol)) {
            Some(symbol) => Ok((Class::Symbol, symbol.len())),
            None => Err(format!("the character {first:?} is not expected")),
        },
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn quoted_length(text: &str, quote: char) -> Result<usize, String> {
    let mut length = 0;
    // A doubled quote looks like one quoted stretch right after another.
    while let Some(inside) = text[length..].strip_prefix(quote) {
        length += inside.find(quote).ok_or_else(|| format!("the quote {quote} is never closed"))? + 2;
    }
    Ok(length)
}

/// Takes in any letters that follow, so that `10L` is refused as a whole.
fn number_length(text: &str) -> usize {
    let is_sign = |offset: usize, c: char| {
        matches!(c, '+' | '-') && (offset == 0 || text[..offset].ends_with(['e', 'E']))
    };
    let end = text.char_indices().find(|&(offset, c)| !(is_in_word(c) || c == '.' || is_sign(offset, c)));
    end.map_or(text.len(), |(offset, _)| offset)
}
