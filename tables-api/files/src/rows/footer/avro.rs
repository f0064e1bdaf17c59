//! The columns in an Avro header. The format keeps no statistics.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, TimeUnit};
use iceberg::spec::PrimitiveType;

use super::node::{Node, Outline, parts};
use crate::Result;
use crate::rows::RangeSource;
use crate::rows::avro::AvroFile;
use crate::rows::avro::schema::{Encoding, Zone};

const NO_PARTS: &[Encoding] = &[];

pub(super) fn outline(source: Arc<dyn RangeSource>) -> Result<Outline> {
    let mut file = AvroFile::open(source)?;
    let (rows, mut obstacle) = (file.count_rows()?, None);
    let columns = file.fields().iter().zip(&file.encodings);
    let columns = columns.map(|(field, encoding)| node(field, encoding, Some(rows), &mut obstacle)).collect();
    Ok(Outline { rows, columns, split_offsets: Vec::new(), obstacle, has_rle_booleans: false })
}

/// `rows` is given for a column with an entry in every row.
fn node(field: &FieldRef, encoding: &Encoding, rows: Option<i64>, obstacle: &mut Option<String>) -> Node {
    let (encoding, may_be_null) = match encoding {
        Encoding::Optional { value, .. } => (&**value, true),
        Encoding::OnlyBranch(value) => (&**value, matches!(**value, Encoding::Null)),
        other => (other, matches!(other, Encoding::Null)),
    };
    let (inner, inner_rows) = match (field.data_type(), encoding) {
        (_, Encoding::Record(members)) => (&members[..], rows.filter(|_| !may_be_null)),
        (DataType::Map(..), Encoding::Array(item)) => match &**item {
            Encoding::Record(pair) => (&pair[..], None),
            _ => (NO_PARTS, None),
        },
        (_, Encoding::Array(item)) => (std::slice::from_ref(&**item), None),
        _ => (NO_PARTS, None),
    };
    let children = parts(field.data_type()).iter().zip(inner);
    let children = children.map(|(part, encoding)| node(part, encoding, inner_rows, obstacle)).collect();
    let mut node = Node { may_be_null, ..Node::new(field, children) };
    node.statistics.values = rows;
    node.statistics.nulls = rows.filter(|_| !may_be_null).and(Some(0));
    match encoding {
        Encoding::Timestamp(Zone::Utc) => node.mark_as_utc(),
        Encoding::FixedUuid | Encoding::TextUuid => node.primitive = Some(PrimitiveType::Uuid),
        _ => {}
    }
    let is_unreadable = matches!(encoding, Encoding::TextUuid | Encoding::Timestamp(Zone::Local))
        || matches!(field.data_type(), DataType::Null | DataType::Time32(TimeUnit::Millisecond));
    if is_unreadable && obstacle.is_none() {
        *obstacle = Some(format!("column {} has an Avro type that Spark cannot read", field.name()));
    }
    node
}
