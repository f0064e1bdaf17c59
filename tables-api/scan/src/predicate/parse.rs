//! The grammar of a predicate. `negated` carries each `NOT` down to the comparisons.

use nunatak_catalog::metadata::Schema;
use nunatak_catalog::{CatalogError, Result};

use super::constant::{Constant, Form, Placed};
use super::names::{self, QUOTING_HINT, Subject};
use super::tokens::{self, Class, Token};
use super::{Comparison, Condition, Predicate};
use crate::filter::one_of;
use crate::invalid;
use crate::prune::Test;
use crate::value::{Kind, Scalar};

/// Room for a list of 100,000 ids, while the tokens of any text take little memory.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// Of parentheses and `NOT`. Parsing and evaluating recurse this deep.
const MAX_DEPTH: usize = 64;
/// Each is evaluated for every file and row. An `IN` list counts once, since it is searched.
const MAX_COMPARISONS: usize = 10_000;

/// A column with such a name must be quoted.
const RESERVED: [&str; 6] = ["AND", "OR", "NOT", "NULL", "TRUE", "FALSE"];
const OPERATORS: [&str; 8] = ["=", "==", "!=", "<>", "<", "<=", ">", ">="];
const TYPE_WORDS: [(&str, Form); 3] =
    [("DATE", Form::Date), ("TIME", Form::Time), ("TIMESTAMP", Form::Timestamp)];

struct Parser<'a> {
    text: &'a str,
    schema: &'a Schema,
    tokens: Vec<Token<'a>>,
    consumed: usize,
    comparisons: usize,
    column_ids: Vec<i32>,
}

pub(super) fn predicate(text: &str, schema: &Schema) -> Result<Predicate> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(invalid(format!("the predicate is longer than {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    let tokens = tokens::split(text)?;
    let mut parser = Parser { text, schema, tokens, consumed: 0, comparisons: 0, column_ids: Vec::new() };
    let condition = parser.disjunction(false, 0)?;
    let wanted = if parser.accept(";") { "the end" } else { "AND, OR or the end" };
    if parser.peek(0).class != Class::End {
        return Err(parser.expected(wanted));
    }
    Ok(Predicate { condition, column_ids: parser.column_ids })
}

impl<'a> Parser<'a> {
    fn disjunction(&mut self, negated: bool, depth: usize) -> Result<Condition> {
        let mut parts = vec![self.conjunction(negated, depth)?];
        while self.accept("OR") {
            parts.push(self.conjunction(negated, depth)?);
        }
        Ok(join(parts, negated))
    }

    fn conjunction(&mut self, negated: bool, depth: usize) -> Result<Condition> {
        let mut parts = vec![self.factor(negated, depth)?];
        while self.accept("AND") {
            parts.push(self.factor(negated, depth)?);
        }
        Ok(join(parts, !negated))
    }

    fn factor(&mut self, negated: bool, depth: usize) -> Result<Condition> {
        let first = self.peek(0);
        if depth > MAX_DEPTH {
            return Err(self.refusal(first, &format!("it is nested more than {MAX_DEPTH} deep")));
        }
        if self.accept("NOT") {
            return self.factor(!negated, depth + 1);
        }
        if self.accept("(") {
            let inner = self.disjunction(negated, depth + 1)?;
            self.require(")")?;
            return Ok(inner);
        }
        self.comparisons += 1;
        if self.comparisons > MAX_COMPARISONS {
            let cause =
                format!("it has more than {MAX_COMPARISONS} comparisons: put many values in one IN list");
            return Err(self.refusal(first, &cause));
        }
        match self.optional_constant()? {
            Some(constant) => self.constant_first(constant, negated),
            None => self.column_first(negated),
        }
    }

    fn constant_first(&mut self, constant: Constant<'a>, negated: bool) -> Result<Condition> {
        let operator = self.operator().ok_or_else(|| self.expected("a comparison with a column"))?;
        let mirrored = match operator {
            "<" => ">",
            "<=" => ">=",
            ">" => "<",
            ">=" => "<=",
            symmetric => symmetric,
        };
        let column = self.column()?;
        Ok(compare(&column, mirrored, self.place(constant, &column)?, negated))
    }

    fn column_first(&mut self, negated: bool) -> Result<Condition> {
        let column = self.column()?;
        if let Some(operator) = self.operator() {
            return Ok(compare(&column, operator, self.value(&column)?, negated));
        }
        if self.accept("IS") {
            let negated = self.accept("NOT") != negated;
            self.require("NULL")?;
            return Ok(comparison(&column, Test::Null, negated));
        }
        let has_not = self.accept("NOT");
        let negated = negated != has_not;
        if self.accept("IN") {
            Ok(comparison(&column, self.list(&column)?, negated))
        } else if self.accept("BETWEEN") {
            let from = compare(&column, ">=", self.value(&column)?, negated);
            self.require("AND")?;
            let to = compare(&column, "<=", self.value(&column)?, negated);
            Ok(join(vec![from, to], !negated))
        } else if self.accept("LIKE") {
            let pattern = self.constant()?;
            let test = pattern.like(&column).map_err(|cause| self.refusal(pattern.token, &cause))?;
            Ok(comparison(&column, test, negated))
        } else if has_not {
            Err(self.expected("IN, BETWEEN or LIKE"))
        } else if column.kind == Kind::Boolean {
            Ok(comparison(&column, one_of(vec![Scalar::Integer(1)]), negated))
        } else {
            Err(self.expected("a comparison, IS, IN, BETWEEN or LIKE"))
        }
    }

    fn list(&mut self, column: &Subject<'_>) -> Result<Test> {
        self.require("(")?;
        let mut members = vec![self.value(column)?];
        while self.accept(",") {
            members.push(self.value(column)?);
        }
        self.require(")")?;
        Ok(Placed::one_of(members))
    }

    fn column(&mut self) -> Result<Subject<'a>> {
        if RESERVED.into_iter().any(|word| self.peek(0).is(word)) {
            return Err(self.expected("a column"));
        }
        let first = self.name()?;
        let mut members = Vec::new();
        while self.accept(".") {
            members.push(self.name()?);
        }
        let column =
            names::resolve(self.schema, first, &members).map_err(|cause| self.refusal(first, &cause))?;
        if !self.column_ids.contains(&column.id) {
            self.column_ids.push(column.id);
        }
        Ok(column)
    }

    fn name(&mut self) -> Result<Token<'a>> {
        match self.peek(0).class {
            Class::Word | Class::Backticked | Class::DoubleQuoted => Ok(self.advance()),
            _ => Err(self.expected("a column")),
        }
    }

    fn value(&mut self, column: &Subject<'_>) -> Result<Placed> {
        let constant = self.constant()?;
        self.place(constant, column)
    }

    fn place(&self, constant: Constant<'_>, column: &Subject<'_>) -> Result<Placed> {
        constant.place(column).map_err(|cause| self.refusal(constant.token, &cause))
    }

    fn constant(&mut self) -> Result<Constant<'a>> {
        let found = self.peek(0);
        self.optional_constant()?.ok_or_else(|| {
            let hint = if found.class == Class::DoubleQuoted { QUOTING_HINT } else { "" };
            self.refusal(found, &format!("expected a constant, found {}{hint}", found.shown()))
        })
    }

    fn optional_constant(&mut self) -> Result<Option<Constant<'a>>> {
        let token = self.peek(0);
        // Without a string after it, `date` is a column.
        if self.peek(1).class == Class::String
            && let Some((_, form)) = TYPE_WORDS.into_iter().find(|(word, _)| token.is(word))
        {
            self.advance();
            return Ok(Some(Constant { form, token: self.advance() }));
        }
        let form = match token.class {
            Class::Number => Form::Number,
            Class::String => Form::String,
            Class::Hex => Form::Hex,
            _ if token.is("TRUE") || token.is("FALSE") => Form::Boolean,
            _ if token.is("NULL") => {
                return Err(
                    self.refusal(token, "a comparison with NULL is never true: use IS NULL or IS NOT NULL")
                );
            }
            _ => return Ok(None),
        };
        Ok(Some(Constant { form, token: self.advance() }))
    }

    fn operator(&mut self) -> Option<&'static str> {
        OPERATORS.into_iter().find(|operator| self.accept(operator))
    }

    fn peek(&self, ahead: usize) -> Token<'a> {
        let end = Token { class: Class::End, text: "", start: self.text.len() };
        self.tokens.get(self.consumed + ahead).copied().unwrap_or(end)
    }

    fn advance(&mut self) -> Token<'a> {
        let token = self.peek(0);
        self.consumed += 1;
        token
    }

    fn accept(&mut self, text: &str) -> bool {
        let is_next = self.peek(0).is(text);
        self.consumed += usize::from(is_next);
        is_next
    }

    fn require(&mut self, text: &str) -> Result<()> {
        if self.accept(text) { Ok(()) } else { Err(self.expected(text)) }
    }

    fn expected(&self, wanted: &str) -> CatalogError {
        let found = self.peek(0);
        self.refusal(found, &format!("expected {wanted}, found {}", found.shown()))
    }

    fn refusal(&self, token: Token<'_>, cause: &str) -> CatalogError {
        tokens::refusal(self.text, token.start, cause)
    }
}

fn join(parts: Vec<Condition>, needs_all: bool) -> Condition {
    match <[Condition; 1]>::try_from(parts) {
        Ok([only]) => only,
        Err(parts) if needs_all => Condition::All(parts),
        Err(parts) => Condition::Any(parts),
    }
}

fn compare(column: &Subject<'_>, operator: &str, value: Placed, negated: bool) -> Condition {
    let test = match operator {
        "<" | "<=" => value.below(operator == "<="),
        ">" | ">=" => value.above(operator == ">="),
        _ => Placed::one_of(vec![value]),
    };
    comparison(column, test, negated != matches!(operator, "!=" | "<>"))
}

fn comparison(column: &Subject<'_>, test: Test, negated: bool) -> Condition {
    Condition::Comparison(Comparison { column_id: column.id, kind: column.kind, test, negated })
}
