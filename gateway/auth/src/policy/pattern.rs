//! Text with wildcards and policy variables, and the ways to match it.

use std::borrow::Cow;
use std::str::Chars;

use super::{Context, PolicyError, Result, context_key, refuse};

/// `arn:partition:service:region:account:resource`. Only the last field may hold colons.
pub(super) const ARN_FIELDS: usize = 6;

/// The version of the language, which decides whether `${...}` is a variable or mere text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    Plain,
    WithVariables,
}

/// How a pattern is compared with a request's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Exact,
    IgnoreCase,
    Like,
    LikeIgnoreCase,
    /// Field by field, so that a wildcard in the region or account cannot reach into an object's key.
    Arn,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Token {
    Char(char),
    AnyChar,
    AnyRun,
}

const COLON: Token = Token::Char(':');

#[derive(Debug, Clone)]
enum Part {
    Tokens(Vec<Token>),
    Variable { key: String, default: Option<String> },
}

#[derive(Debug, Clone)]
pub(super) struct Pattern {
    source: String,
    style: Style,
    parts: Vec<Part>,
}

impl Pattern {
    pub(super) fn parse(source: &str, style: Style, version: Version) -> Result<Pattern> {
        let wildcards = !matches!(style, Style::Exact | Style::IgnoreCase);
        let token = |c: char| match c {
            '*' if wildcards => Token::AnyRun,
            '?' if wildcards => Token::AnyChar,
            _ => Token::Char(c),
        };
        let mut parts = Vec::new();
        let mut tokens: Vec<Token> = Vec::new();
        let mut rest = source;
        while version == Version::WithVariables
            && let Some((before, opened)) = rest.split_once("${")
        {
            tokens.extend(before.chars().map(token));
            let (name, default, after) = split_variable(opened)
                .ok_or_else(|| PolicyError(format!("malformed policy variable in {source:?}")))?;
            if matches!(name, "*" | "?" | "$") {
                tokens.extend(name.chars().map(Token::Char));
            } else {
                parts.push(Part::Tokens(std::mem::take(&mut tokens)));
                parts.push(Part::Variable { key: context_key(name), default: default.map(str::to_owned) });
            }
            rest = after;
        }
        tokens.extend(rest.chars().map(token));
        parts.push(Part::Tokens(tokens));

        let pattern = Pattern { source: source.to_owned(), style, parts };
        if style == Style::Arn && !pattern.can_be_arn() {
            return refuse(format!("{source:?} is neither an ARN nor \"*\""));
        }
        Ok(pattern)
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    /// Whether it has neither wildcards nor variables.
    pub(super) fn is_fixed(&self) -> bool {
        self.widest().iter().all(|token| matches!(token, Token::Char(_)))
    }

    pub(super) fn matches(&self, text: &str, context: &dyn Context) -> bool {
        self.resolve(context, text.len()).is_some_and(|tokens| match self.style {
            Style::Exact | Style::Like => glob(&tokens, text, false),
            Style::IgnoreCase | Style::LikeIgnoreCase => glob(&tokens, text, true),
            Style::Arn => glob_arn(&tokens, text),
        })
    }

    /// Whether it matches the ARN of `bucket` or of some object in it, for some value of its variables.
    pub(super) fn can_match_bucket(&self, bucket: &str) -> bool {
        let tokens = self.widest();
        let mut fields = tokens.splitn(ARN_FIELDS, |token| *token == COLON);
        let is_s3 = ["arn", "aws", "s3", "", ""]
            .into_iter()
            .all(|expected| fields.next().is_none_or(|field| glob(field, expected, false)));
        is_s3 && fields.next().is_none_or(|path| can_start_with_bucket(path, bucket))
    }

    /// An ARN may stop short of its last field only at a `*` or a variable, which then covers the rest.
    fn can_be_arn(&self) -> bool {
        let tokens = self.widest();
        let mut fields = tokens.splitn(ARN_FIELDS, |token| *token == COLON);
        fields.next().is_some_and(|first| glob(first, "arn", false))
            && (fields.count() == ARN_FIELDS - 1 || tokens.last() == Some(&Token::AnyRun))
    }

    /// The tokens, with `*` for each variable.
    fn widest(&self) -> Vec<Token> {
        let mut all = Vec::new();
        for part in &self.parts {
            match part {
                Part::Tokens(tokens) => all.extend_from_slice(tokens),
                Part::Variable { .. } => all.push(Token::AnyRun),
            }
        }
        all
    }

    /// The tokens, with each variable's value as literal text. `None` if a variable has no single value,
    /// or if the values have more than `room` characters: they could not match, and might fill memory.
    fn resolve(&self, context: &dyn Context, mut room: usize) -> Option<Cow<'_, [Token]>> {
        if let [Part::Tokens(tokens)] = self.parts.as_slice() {
            return Some(Cow::Borrowed(tokens.as_slice()));
        }
        let mut all: Vec<Token> = Vec::new();
        for part in &self.parts {
            match part {
                Part::Tokens(tokens) => all.extend_from_slice(tokens),
                Part::Variable { key, default } => {
                    let values = context.values(key).unwrap_or_default();
                    let value = match values.as_slice() {
                        [] => default.as_deref()?,
                        [value] => value.as_str(),
                        _ => return None,
                    };
                    room = room.checked_sub(value.chars().count())?;
                    all.extend(value.chars().map(Token::Char));
                }
            }
        }
        Some(Cow::Owned(all))
    }
}

/// Splits `name}rest` or `name, 'default'}rest` into those three.
fn split_variable(opened: &str) -> Option<(&str, Option<&str>, &str)> {
    let (name, tail) = opened.split_at_checked(opened.find([',', '}'])?)?;
    let name = name.trim();
    if name.is_empty() || name.contains('{') {
        return None;
    }
    let Some(tail) = tail.strip_prefix(',') else {
        return Some((name, None, tail.strip_prefix('}')?));
    };
    let (default, tail) = tail.trim_start().strip_prefix('\'')?.split_once('\'')?;
    Some((name, Some(default), tail.trim_start().strip_prefix('}')?))
}

/// Only the latest `*` is ever retried, so the work is at most the product of the two lengths.
fn glob(mut tokens: &[Token], text: &str, ignore_case: bool) -> bool {
    let accepts = |token: Token, found: char| match token {
        Token::Char(c) => c == found || (ignore_case && c.to_lowercase().eq(found.to_lowercase())),
        Token::AnyChar | Token::AnyRun => true,
    };
    let mut chars = text.chars();
    let mut retry: Option<(&[Token], Chars<'_>)> = None;
    loop {
        match tokens.split_first() {
            Some((Token::AnyRun, [])) => return true,
            Some((Token::AnyRun, rest)) => {
                tokens = rest;
                retry = Some((rest, chars.clone()));
                continue;
            }
            Some((token, rest)) if chars.next().is_some_and(|found| accepts(*token, found)) => {
                tokens = rest;
                continue;
            }
            None if chars.as_str().is_empty() => return true,
            _ => {}
        }
        let Some((after_star, unconsumed)) = retry.as_mut() else {
            return false;
        };
        if unconsumed.next().is_none() {
            return false;
        }
        tokens = *after_star;
        chars = unconsumed.clone();
    }
}

fn glob_arn(tokens: &[Token], arn: &str) -> bool {
    let mut found = arn.splitn(ARN_FIELDS, ':');
    tokens
        .splitn(ARN_FIELDS, |token| *token == COLON)
        .all(|field| found.next().is_some_and(|text| glob(field, text, false)))
        && (found.next().is_none() || tokens.last() == Some(&Token::AnyRun))
}

fn can_start_with_bucket(path: &[Token], bucket: &str) -> bool {
    let mut tokens = path.iter();
    for expected in bucket.chars() {
        match tokens.next() {
            // It can take the rest of the name and a slash, and some key fits whatever follows.
            Some(Token::AnyRun) => return true,
            Some(Token::AnyChar) => {}
            Some(Token::Char(c)) if *c == expected => {}
            _ => return false,
        }
    }
    !matches!(tokens.next(), Some(Token::Char(c)) if *c != '/')
}
