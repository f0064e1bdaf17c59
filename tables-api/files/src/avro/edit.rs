//! Replacing some fields of a file's records. Its schema, its header and every other field stay as written.

use bytes::Bytes;

use super::schema::parse_json;
use super::{Container, Decoder, Encoder, KnownIds, Type, write_container};
use crate::error::{Result, malformed, unsupported};

pub(crate) enum Datum<'a> {
    Null,
    Integer(i64),
    /// Bytes or a string.
    Bytes(&'a [u8]),
    /// An empty one is written as a null where the field can hold one.
    List(Vec<Datum<'a>>),
    /// An item of a map by column id.
    Pair(i32, Box<Datum<'a>>),
}

/// `items` has one item for each record, and `replace` gives its new value for a field id. The members of the
/// record with the id `nested` are offered too.
pub(crate) fn edit_records<'a, T>(
    file: Bytes,
    known_ids: KnownIds,
    nested: Option<i32>,
    items: &'a [T],
    replace: impl Fn(&'a T, i32) -> Option<Datum<'a>>,
) -> Result<Vec<u8>> {
    let container = Container::open(file, known_ids)?;
    let schema = parse_json(container.header("avro.schema").unwrap_or_default())?;
    let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
    let kept: Vec<_> = (container.header.iter())
        .filter(|(key, _)| !key.starts_with(b"avro."))
        .map(|(key, value)| (text(key), text(value)))
        .collect();

    let miscounted = || malformed("the file has another number of records than expected");
    let mut items = items.iter();
    let records = container.records(|decoder, ty| {
        let (item, mut out) = (items.next().ok_or_else(miscounted)?, Encoder::default());
        edit_record(decoder, ty, nested, &|id| replace(item, id), &mut out)?;
        Ok(out.out)
    })?;
    if items.next().is_some() {
        return Err(miscounted());
    }
    let header: Vec<_> = kept.iter().map(|(key, value)| (key.as_str(), value.clone())).collect();
    write_container(&schema, &header, "", &records, |out, record| {
        out.raw(record);
        Ok(())
    })
}

fn edit_record<'a>(
    decoder: &mut Decoder,
    ty: &Type,
    nested: Option<i32>,
    replace: &dyn Fn(i32) -> Option<Datum<'a>>,
    out: &mut Encoder,
) -> Result<()> {
    let (ty, branch) = decoder.capture(|decoder| decoder.resolve(ty))?;
    out.raw(&branch);
    decoder.record(ty, |decoder, field| {
        if nested.is_some() && field.id == nested {
            return edit_record(decoder, &field.ty, None, replace, out);
        }
        let ((), stored) = decoder.capture(|decoder| decoder.skip(&field.ty))?;
        match field.id.and_then(replace) {
            Some(datum) => write(out, &field.ty, &datum)?,
            None => out.raw(&stored),
        }
        Ok(())
    })
}

fn write(out: &mut Encoder, ty: &Type, datum: &Datum<'_>) -> Result<()> {
    let misfit = || unsupported("a field has a type that its new value does not fit");
    match (ty, datum) {
        (Type::Union(branches), _) => {
            let is_null =
                matches!(datum, Datum::Null) || matches!(datum, Datum::List(items) if items.is_empty());
            let at = branches.iter().position(|branch| matches!(branch, Type::Null) == is_null).unwrap_or(0);
            out.long(at as i64);
            write(out, branches.get(at).ok_or_else(misfit)?, datum)?;
        }
        (Type::Null, Datum::Null | Datum::List(_)) => {}
        (Type::Integer, Datum::Integer(value)) => out.long(*value),
        (Type::Bytes, Datum::Bytes(value)) => out.bytes(value),
        (Type::Array(item_type), Datum::List(items)) => {
            if !items.is_empty() {
                out.long(items.len() as i64);
                items.iter().try_for_each(|item| write(out, item_type, item))?;
            }
            out.long(0);
        }
        (Type::Record(fields), Datum::Pair(key, value)) => {
            for field in fields.iter() {
                match field.name.as_str() {
                    "key" => write(out, &field.ty, &Datum::Integer(i64::from(*key)))?,
                    "value" => write(out, &field.ty, value)?,
                    _ => return Err(misfit()),
                }
            }
        }
        _ => return Err(misfit()),
    }
    Ok(())
}
