//! Arrow values as text, with nested ones as JSON.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, GenericListArray, MapArray, OffsetSizeTrait, StructArray};
use arrow_buffer::ArrowNativeType;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::types::{cast, unpacked};
use crate::block::{Cell, Kind, Texts};
use crate::limits::{MAX_HELD_BYTES, MAX_NESTED_VALUES};
use crate::number::special;

type Result<T> = std::result::Result<T, ArrowError>;

fn refused(reason: &str) -> ArrowError {
    ArrowError::InvalidArgumentError(reason.to_owned())
}

pub fn render(array: &dyn Array) -> Result<Texts> {
    use DataType as D;
    if array.len() > MAX_NESTED_VALUES {
        return Err(refused("a batch has too many nested values"));
    }
    match array.data_type() {
        D::Null => Ok(Texts { text: String::new(), cells: vec![Cell::NULL; array.len()] }),
        D::Dictionary(..) | D::RunEndEncoded(..) => render(&*cast(array, unpacked(array.data_type()))?),
        D::Struct(_) => structs(array.as_struct()),
        D::List(_) => lists(array.as_list::<i32>()),
        D::LargeList(_) => lists(array.as_list::<i64>()),
        D::FixedSizeList(element, _) | D::ListView(element) | D::LargeListView(element) => {
            render(&*cast(array, &D::LargeList(element.clone()))?)
        }
        D::Map(..) => maps(array.as_map()),
        D::Union(..) => Err(refused("a table has no type for a union")),
        D::Binary | D::LargeBinary | D::BinaryView | D::FixedSizeBinary(_) => {
            let bytes = cast(array, &D::LargeBinary)?;
            each(array, Kind::Bytes, |row, out| {
                STANDARD.encode_string(bytes.as_binary::<i64>().value(row), out);
                Ok(())
            })
        }
        D::Timestamp(unit, Some(_)) => {
            formatted(&*cast(array, &D::Timestamp(*unit, Some("+00:00".into())))?, Kind::Text)
        }
        D::Boolean => formatted(array, Kind::Literal),
        other => formatted(array, if other.is_numeric() { Kind::Literal } else { Kind::Text }),
    }
}

fn each(
    array: &dyn Array,
    kind: Kind,
    mut write: impl FnMut(usize, &mut String) -> Result<()>,
) -> Result<Texts> {
    let mut texts = Texts::default();
    for row in 0..array.len() {
        if array.is_null(row) {
            texts.cells.push(Cell::NULL);
            continue;
        }
        let start = texts.text.len();
        write(row, &mut texts.text)?;
        if texts.text.len() > MAX_HELD_BYTES {
            return Err(refused("a batch's values are too long as text"));
        }
        texts.cells.push(Cell::new(start..texts.text.len(), kind));
    }
    Ok(texts)
}

fn formatted(array: &dyn Array, kind: Kind) -> Result<Texts> {
    let options = FormatOptions::new().with_display_error(false);
    let formatter = ArrayFormatter::try_new(array, &options)?;
    each(array, kind, |row, out| formatter.value(row).write(out))
}

fn structs(array: &StructArray) -> Result<Texts> {
    let members = array.columns().iter().map(|member| render(&**member)).collect::<Result<Vec<_>>>()?;
    each(array, Kind::Nested, |row, out| {
        enclose(out, ['{', '}'], 0..members.len(), |member, out| {
            write_string(array.fields()[member].name(), out);
            out.push(':');
            write_value(&members[member], row, out);
        })
    })
}

/// The part of the children that a slice uses, and the members of each row within that part.
fn spans<O: ArrowNativeType>(offsets: &[O]) -> (Range<usize>, Vec<Range<usize>>) {
    let (first, last) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    let rows = offsets.windows(2).map(|pair| pair[0].as_usize() - first..pair[1].as_usize() - first);
    (first..last, rows.collect())
}

fn lists<O: OffsetSizeTrait>(array: &GenericListArray<O>) -> Result<Texts> {
    let (used, rows) = spans(array.value_offsets());
    let elements = render(&*array.values().slice(used.start, used.len()))?;
    each(array, Kind::Nested, |row, out| {
        enclose(out, ['[', ']'], rows[row].clone(), |element, out| write_value(&elements, element, out))
    })
}

fn maps(array: &MapArray) -> Result<Texts> {
    let (used, rows) = spans(array.value_offsets());
    let keys = render(&*array.keys().slice(used.start, used.len()))?;
    let values = render(&*array.values().slice(used.start, used.len()))?;
    each(array, Kind::Nested, |row, out| {
        enclose(out, ['{', '}'], rows[row].clone(), |entry, out| {
            write_string(&keys.text[keys.cells[entry].range()], out);
            out.push(':');
            write_value(&values, entry, out);
        })
    })
}

fn enclose(
    out: &mut String,
    brackets: [char; 2],
    members: Range<usize>,
    write: impl Fn(usize, &mut String),
) -> Result<()> {
    out.push(brackets[0]);
    for member in members.clone() {
        if member > members.start {
            out.push(',');
        }
        write(member, out);
    }
    out.push(brackets[1]);
    Ok(())
}

fn write_value(texts: &Texts, row: usize, out: &mut String) {
    let text = &texts.text[texts.cells[row].range()];
    match texts.cells[row].kind {
        Kind::Null => out.push_str("null"),
        Kind::Nested => out.push_str(text),
        // JSON has no NaN or infinity.
        Kind::Literal if special(text).is_none() => out.push_str(text),
        _ => write_string(text, out),
    }
}

fn write_string(text: &str, out: &mut String) {
    out.push_str(&serde_json::to_string(text).unwrap_or_default());
}
