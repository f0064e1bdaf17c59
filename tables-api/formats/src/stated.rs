//! A schema as a user types it: `id long not null, tags list<string>`.

use std::collections::HashSet;

use iceberg::spec::PrimitiveType;
use nunatak_table_metadata::{Extra, Field, Nested, Type};

use crate::draft::{UNNUMBERED, new_field, primitive_of, type_name};
use crate::limits::{MAX_COLUMNS, MAX_TYPE_DEPTH};
use crate::{Result, RowError, invalid, shown};

/// The fields have no ids yet.
pub fn parse(text: &str) -> Result<Vec<Field>> {
    let mut parser = Parser { rest: text.trim_start() };
    let fields = parser.fields(0)?;
    if parser.rest.is_empty() { Ok(fields) } else { Err(parser.lacks("a comma")) }
}

struct Parser<'a> {
    /// Never starts with a space.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn lacks(&self, wanted: &str) -> RowError {
        let place = if self.rest.is_empty() { "its end".to_owned() } else { shown(self.rest) };
        invalid!("schema lacks {wanted} at {place}; write it like `id long not null, price decimal(9, 2)`")
    }

    fn eat(&mut self, symbol: char) -> bool {
        let Some(rest) = self.rest.strip_prefix(symbol) else { return false };
        self.rest = rest.trim_start();
        true
    }

    fn require(&mut self, symbol: char) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.lacks(&format!("`{symbol}`"))) }
    }

    fn word(&mut self) -> &'a str {
        let end = self.rest.find(|letter: char| letter.is_whitespace() || ",:<>()[]".contains(letter));
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        word
    }

    fn number(&mut self) -> Result<u32> {
        let lacks = self.lacks("a number");
        self.word().parse().map_err(|_| lacks)
    }

    fn name(&mut self) -> Result<&'a str> {
        let text = self.rest;
        let name = match text.chars().next() {
            Some(quote @ ('"' | '`')) => {
                let (name, rest) =
                    text[1..].split_once(quote).ok_or_else(|| self.lacks("a closing quote"))?;
                self.rest = rest.trim_start();
                name
            }
            _ => self.word(),
        };
        if name.is_empty() { Err(self.lacks("a column name")) } else { Ok(name) }
    }

    fn not_null(&mut self) -> bool {
        let mut ahead = Self { rest: self.rest };
        let is_there = ahead.word().eq_ignore_ascii_case("not") && ahead.word().eq_ignore_ascii_case("null");
        if is_there {
            self.rest = ahead.rest;
        }
        is_there
    }

    fn fields(&mut self, depth: usize) -> Result<Vec<Field>> {
        let (mut fields, mut names) = (Vec::new(), HashSet::new());
        loop {
            let name = self.name()?;
            if !names.insert(name) {
                return Err(invalid!("schema names {} twice", shown(name)));
            }
            if names.len() > MAX_COLUMNS {
                return Err(invalid!("schema has more than {MAX_COLUMNS} columns"));
            }
            self.eat(':');
            let field = new_field(name, self.field_type(depth)?);
            fields.push(Field { required: self.not_null(), ..field });
            if !self.eat(',') {
                return Ok(fields);
            }
        }
    }

    fn field_type(&mut self, depth: usize) -> Result<Type> {
        if depth > MAX_TYPE_DEPTH {
            return Err(invalid!("schema is nested more than {MAX_TYPE_DEPTH} deep"));
        }
        let word = self.word().to_ascii_lowercase();
        if !matches!(word.as_str(), "struct" | "list" | "array" | "map") {
            return Ok(Type::Primitive(type_name(&self.primitive(&word)?)));
        }
        self.require('<')?;
        let extra = Extra::new();
        let nested = match word.as_str() {
            "struct" => Nested::Struct { fields: self.fields(depth + 1)?, extra },
            "map" => {
                let key = self.field_type(depth + 1)?;
                self.require(',')?;
                let (value, value_required) = (self.field_type(depth + 1)?, self.not_null());
                Nested::Map { key_id: UNNUMBERED, key, value_id: UNNUMBERED, value, value_required, extra }
            }
            _ => {
                let (element, element_required) = (self.field_type(depth + 1)?, self.not_null());
                Nested::List { element_id: UNNUMBERED, element, element_required, extra }
            }
        };
        self.require('>')?;
        Ok(Type::Nested(Box::new(nested)))
    }

    fn primitive(&mut self, word: &str) -> Result<PrimitiveType> {
        Ok(match word {
            "" => return Err(self.lacks("a type")),
            "bool" => PrimitiveType::Boolean,
            "integer" => PrimitiveType::Int,
            "bigint" => PrimitiveType::Long,
            "text" | "varchar" => PrimitiveType::String,
            "decimal" | "numeric" => {
                self.require('(')?;
                let precision = self.number()?;
                let scale = if self.eat(',') { self.number()? } else { 0 };
                self.require(')')?;
                if !(1..=38).contains(&precision) || scale > precision {
                    return Err(invalid!(
                        "schema has decimal({precision}, {scale}): the precision is 1 to 38, and no less than the scale"
                    ));
                }
                PrimitiveType::Decimal { precision, scale }
            }
            "fixed" => {
                self.require('[')?;
                let length = self.number()?;
                self.require(']')?;
                PrimitiveType::Fixed(length.into())
            }
            _ => primitive_of(&Type::Primitive(word.to_owned()))
                .ok_or_else(|| invalid!("schema has the type {}, which cannot be loaded", shown(word)))?,
        })
    }
}
