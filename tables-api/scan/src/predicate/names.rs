//! Finds the column that a predicate names. A quoted name may hold dots, so a path is followed part by part.

use nunatak_catalog::metadata::{Field, Nested, Schema, Type};

use super::tokens::{Class, Token};
use crate::value::Kind;

pub(super) const QUOTING_HINT: &str = " (double quotes name a column: put a string in single quotes)";

pub(super) struct Subject<'a> {
    pub id: i32,
    pub name: &'a str,
    pub type_name: &'a str,
    pub kind: Kind,
}

pub(super) fn resolve<'a>(
    schema: &'a Schema,
    first: Token<'_>,
    members: &[Token<'_>],
) -> Result<Subject<'a>, String> {
    let is_like_string = first.class == Class::DoubleQuoted && members.is_empty();
    let hint = if is_like_string { QUOTING_HINT } else { "" };
    let mut field = find(&schema.fields, first)?
        .ok_or_else(|| format!("the column {} does not exist{hint}", first.shown()))?;
    for member in members {
        let parent = &field.name;
        let Type::Nested(nested) = &field.field_type else {
            return Err(format!("the column {parent} is not a struct"));
        };
        let Nested::Struct { fields, .. } = &**nested else {
            return Err(format!("the column {parent} is a list or a map, whose members cannot be tested"));
        };
        field = find(fields, *member)?
            .ok_or_else(|| format!("the column {} does not exist in {parent}", member.shown()))?;
    }
    match (&field.field_type, Kind::of(&field.field_type)) {
        (Type::Primitive(type_name), kind) if kind != Kind::Other => {
            Ok(Subject { id: field.id, name: &field.name, type_name, kind })
        }
        (other, _) => Err(format!("the column {} has type {other}, which cannot be tested", field.name)),
    }
}

fn find<'a>(fields: &'a [Field], token: Token<'_>) -> Result<Option<&'a Field>, String> {
    let name = token.content();
    if let Some(exact) = fields.iter().find(|field| field.name == name) {
        return Ok(Some(exact));
    }
    let mut similar = fields.iter().filter(|field| lower_case(&field.name).eq(lower_case(&name)));
    match (similar.next(), similar.next()) {
        (only, None) => Ok(only),
        _ => Err(format!("the name {} fits several columns when case is ignored", token.shown())),
    }
}

fn lower_case(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}
