//! A call of a transform, as users write it: `geohash(lat, "my col", 4, 'text')`.

use std::fmt;
use std::str::FromStr;

use serde_json::{Number, Value};

use crate::{PluginError, Result, excerpt, limits};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Expression {
    /// A plugin's name, or a module's SHA-256.
    pub function: String,
    pub operands: Vec<Operand>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operand {
    Column(String),
    Constant(Value),
}

fn keyword(word: &str) -> Option<Value> {
    let keywords = [("true", Value::Bool(true)), ("false", Value::Bool(false)), ("null", Value::Null)];
    keywords.into_iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

fn is_bare_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && word.chars().all(|character| character.is_alphanumeric() || matches!(character, '_' | '.'))
}

/// The text up to the closing quote, in which a doubled quote stands for itself, and what follows.
fn quoted(mut text: &str, quote: char) -> Result<(String, &str), String> {
    let mut content = String::new();
    loop {
        let (piece, rest) = text.split_once(quote).ok_or_else(|| format!("a closing {quote} is missing"))?;
        content.push_str(piece);
        let Some(rest) = rest.strip_prefix(quote) else { return Ok((content, rest)) };
        content.push(quote);
        text = rest;
    }
}

fn operand(text: &str) -> Result<(Operand, &str), String> {
    match text.chars().next() {
        Some('\'') => quoted(&text[1..], '\'').map(|(text, rest)| (Operand::Constant(text.into()), rest)),
        Some(quote @ ('"' | '`')) => {
            quoted(&text[1..], quote).map(|(name, rest)| (Operand::Column(name), rest))
        }
        _ => {
            let (word, rest) = text.split_at(text.find([',', ')']).unwrap_or(text.len()));
            Ok((unquoted(word.trim_end())?, rest))
        }
    }
}

fn unquoted(word: &str) -> Result<Operand, String> {
    if let Some(value) = keyword(word) {
        return Ok(Operand::Constant(value));
    }
    if is_bare_name(word) {
        return Ok(Operand::Column(word.into()));
    }
    let whole = word.parse::<i64>().ok().map(Number::from);
    match whole.or_else(|| Number::from_f64(word.parse().ok()?)) {
        Some(number) => Ok(Operand::Constant(Value::Number(number))),
        None if word.is_empty() => Err("an argument is missing".into()),
        None => Err(format!("{} is neither a column nor a constant", excerpt(word))),
    }
}

fn parse(text: &str) -> Result<Expression, String> {
    if text.len() > limits::EXPRESSION_BYTES {
        return Err(format!("it is longer than {} KiB", limits::EXPRESSION_BYTES >> 10));
    }
    let (function, rest) = text.split_once('(').ok_or("the opening bracket is missing")?;
    let (function, mut rest) = (function.trim(), rest.trim_start());
    if function.is_empty() || !function.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err("it does not start with a plugin's name".into());
    }
    let mut operands = Vec::new();
    while !rest.starts_with(')') {
        if !operands.is_empty() {
            rest = rest.strip_prefix(',').ok_or("a comma or the closing bracket is missing")?.trim_start();
        }
        let (next, after) = operand(rest)?;
        operands.push(next);
        rest = after.trim_start();
    }
    if rest.trim_end() != ")" {
        return Err("there is text after the closing bracket".into());
    }
    Ok(Expression { function: function.to_ascii_lowercase(), operands })
}

impl FromStr for Expression {
    type Err = PluginError;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).map_err(|cause| {
            PluginError::Invalid(format!(
                "{} is not a call such as geohash(lat, lon, 4): {cause}",
                excerpt(text)
            ))
        })
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column(name) if is_bare_name(name) && keyword(name).is_none() => formatter.write_str(name),
            Self::Column(name) => write!(formatter, "\"{}\"", name.replace('"', "\"\"")),
            Self::Constant(Value::String(text)) => write!(formatter, "'{}'", text.replace('\'', "''")),
            Self::Constant(value) => write!(formatter, "{value}"),
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operands: Vec<_> = self.operands.iter().map(Operand::to_string).collect();
        write!(formatter, "{}({})", self.function, operands.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_printed_parses_to_the_same() {
        let text = r#" F ( a.b,"my ""col""" , `null`, -4, 4.0, 1e-7, 'it''s (so), é', TRUE, null, größe ) "#;
        let expression: Expression = text.parse().unwrap();
        let printed = r#"f(a.b, "my ""col""", "null", -4, 4.0, 1e-7, 'it''s (so), é', true, null, größe)"#;
        assert_eq!(expression.to_string(), printed);
        assert_eq!(printed.parse::<Expression>().unwrap(), expression);
        assert_eq!(expression.operands[1], Operand::Column("my \"col\"".into()));
    }

    #[test]
    fn anything_else_is_refused() {
        let texts = [
            "", "f", "(a)", "f(", "f(a", "f(a,)", "f(,a)", "f(a b)", "f('a)", "f(a) b", "f(g(a))", "f(1e999)",
        ];
        for text in texts {
            assert!(text.parse::<Expression>().is_err(), "{text}");
        }
    }
}
