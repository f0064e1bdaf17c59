//! Partition specs as people write them: `region, year(placed), bucket(16, id)`.

use nunatak_catalog::metadata::{Field, Nested, PartitionField, PartitionSpec, Schema, Type};
use nunatak_catalog::{CatalogError, Result};

/// A partition field with this id gets its real one in the commit that adds its spec.
const UNASSIGNED: i32 = -1;
const MAX_FIELDS: usize = 64;
const QUOTES: [char; 2] = ['"', '`'];

pub(crate) fn new_field(name: &str, transform: &str, source_id: i32) -> PartitionField {
    let (name, transform) = (name.into(), transform.into());
    PartitionField { name, transform, source_id, field_id: UNASSIGNED, extra: Default::default() }
}

/// Whether each transform suits its column's type is checked when the spec is committed.
pub(crate) fn parse_spec(text: &str, schema: &Schema) -> Result<PartitionSpec> {
    let invalid = |cause: String| CatalogError::Invalid(format!("cannot partition by {text}: {cause}"));
    let mut spec = PartitionSpec::default();
    if text.trim().is_empty() {
        return Ok(spec);
    }
    let terms = split(text, ',').map_err(invalid)?;
    if terms.len() > MAX_FIELDS {
        return Err(invalid(format!("a spec has at most {MAX_FIELDS} fields")));
    }
    for term in terms {
        let (transform, ending, column) = parse_term(term, schema).map_err(invalid)?;
        let (source_id, column) = find(column, schema).map_err(invalid)?;
        if spec.fields.iter().any(|field| field.source_id == source_id && field.transform == transform) {
            return Err(invalid(format!("{term} is there twice")));
        }
        let mut name = column + ending;
        while spec.fields.iter().any(|field| field.name == name)
            || (!ending.is_empty() && schema.fields.iter().any(|field| field.name == name))
        {
            name.push('_');
        }
        spec.fields.push(new_field(&name, &transform, source_id));
    }
    Ok(spec)
}

/// Splits at each `separator` that is outside quotes and parentheses.
fn split(text: &str, separator: char) -> Result<Vec<&str>, String> {
    let (mut parts, mut start, mut depth, mut quote) = (Vec::new(), 0, 0i64, None);
    for (at, character) in text.char_indices() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some(_), _) => {}
            (None, '"' | '`') => quote = Some(character),
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            (None, _) if character == separator && depth == 0 => {
                parts.push(text[start..at].trim());
                start = at + 1;
            }
            (None, _) => {}
        }
    }
    parts.push(text[start..].trim());
    if depth != 0 || quote.is_some() {
        return Err("a parenthesis or a quote is not closed".into());
    }
    if parts.contains(&"") { Err("a name is missing".into()) } else { Ok(parts) }
}

/// The transform, what it adds to the column's name, and the column.
fn parse_term<'a>(term: &'a str, schema: &Schema) -> Result<(String, &'static str, &'a str), String> {
    let call = term.strip_suffix(')').and_then(|call| call.split_once('('));
    let Some((function, arguments)) = call.filter(|_| find(term, schema).is_err()) else {
        return Ok(("identity".into(), "", term));
    };
    let function = function.trim().to_lowercase();
    let sized = |kind: &str, ending: &'static str, first: &'a str, second: &'a str| {
        let size = |text: &str| text.parse::<i32>().ok().filter(|size| *size > 0);
        let (size, column) = size(first)
            .zip(Some(second))
            .or(size(second).zip(Some(first)))
            .ok_or_else(|| format!("{kind} needs a column and a positive number"))?;
        Ok::<_, String>((format!("{kind}[{size}]"), ending, column))
    };
    match (function.trim_end_matches('s'), &split(arguments, ',')?[..]) {
        ("identity", &[column]) => Ok(("identity".into(), "", column)),
        ("year", &[column]) => Ok(("year".into(), "_year", column)),
        ("month", &[column]) => Ok(("month".into(), "_month", column)),
        ("day" | "date", &[column]) => Ok(("day".into(), "_day", column)),
        ("hour" | "date_hour", &[column]) => Ok(("hour".into(), "_hour", column)),
        ("bucket", &[first, second]) => sized("bucket", "_bucket", first, second),
        ("truncate", &[first, second]) => sized("truncate", "_trunc", first, second),
        _ => Err(format!(
            "{term} is none of year(c), month(c), day(c), hour(c), bucket(N, c) and truncate(N, c)"
        )),
    }
}

fn member<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    let name = name.trim_matches(QUOTES);
    let exact = fields.iter().find(|field| field.name == name);
    exact.or_else(|| fields.iter().find(|field| field.name.eq_ignore_ascii_case(name)))
}

/// A column's id and its name as the schema spells it. Dots lead into structs.
fn find(column: &str, schema: &Schema) -> Result<(i32, String), String> {
    if let Some(field) = member(&schema.fields, column) {
        return Ok((field.id, field.name.clone()));
    }
    let (mut fields, mut id, mut names) = (&schema.fields[..], 0, Vec::new());
    for name in split(column, '.')? {
        let field = member(fields, name).ok_or_else(|| format!("there is no column {column}"))?;
        id = field.id;
        names.push(field.name.as_str());
        fields = &[];
        if let Type::Nested(nested) = &field.field_type
            && let Nested::Struct { fields: inner, .. } = &**nested
        {
            fields = inner;
        }
    }
    Ok((id, names.join(".")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(text: &str) -> Result<Vec<String>> {
        let column =
            |id: i32, name: &str| json!({ "id": id, "name": name, "required": false, "type": "long" });
        let inner = json!({ "type": "struct", "fields": [column(6, "zip")] });
        let home = json!({ "id": 5, "name": "home", "required": false, "type": inner });
        let fields = [column(1, "id"), column(2, "At"), column(3, "At_day"), column(4, "a, (b)"), home];
        let spec = parse_spec(text, &serde_json::from_value(json!({ "fields": fields })).unwrap())?;
        let show = |field: &PartitionField| format!("{} {} {}", field.name, field.transform, field.source_id);
        Ok(spec.fields.iter().map(show).collect())
    }

    #[test]
    fn every_spelling_gives_its_field() {
        assert_eq!(
            parse("id, YEARS(at), bucket(16, id), truncate(id, 4), days(at), \"a, (b)\", home.zip").unwrap(),
            [
                "id identity 1",
                "At_year year 2",
                "id_bucket bucket[16] 1",
                "id_trunc truncate[4] 1",
                "At_day_ day 2",
                "a, (b) identity 4",
                "home.zip identity 6",
            ]
        );
    }

    #[test]
    fn mistakes_are_refused() {
        for text in ["nope", "id,", "id, ID", "year(at", "week(at)", "bucket(0, id)", "bucket(id)", "id.x"] {
            assert!(matches!(parse(text), Err(CatalogError::Invalid(_))), "{text}");
        }
    }
}
