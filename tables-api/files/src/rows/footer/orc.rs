//! The columns and statistics in the tail of an ORC file.

use std::sync::Arc;

use arrow_schema::FieldRef;
use bytes::Bytes;
use iceberg::spec::PrimitiveType;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{ColumnStatistics, StripeInformation};

use super::node::{Node, Outline, parts};
use super::statistics::Ends;
use super::text;
use crate::rows::RangeSource;
use crate::rows::orc::OrcFile;
use crate::rows::orc::schema::Node as Stored;
use crate::rows::orc::time::FIRST_GREGORIAN_DAY;
use crate::{PartitionValue, Result};

pub(super) fn outline(source: Arc<dyn RangeSource>) -> Result<Outline> {
    let file = OrcFile::open(source)?;
    let filled = || file.stripes.iter().filter(|stripe| stripe.number_of_rows() > 0);
    let rows = filled().map(StripeInformation::number_of_rows).sum::<u64>() as i64;
    let split_offsets = filled().map(|stripe| stripe.offset() as i64).collect();
    let columns = file.fields().iter().zip(&file.nodes);
    let columns = columns.map(|(field, stored)| node(&file, field, stored, Some(rows))).collect();
    Ok(Outline { rows, columns, split_offsets, obstacle: None, has_rle_booleans: false })
}

/// `rows` is given for a column with an entry in every row. Writers differ on how they count the others.
fn node(file: &OrcFile, field: &FieldRef, stored: &Stored, rows: Option<i64>) -> Node {
    let statistics = file.statistics(stored.columns.start).unwrap_or_default();
    let present = statistics.number_of_values.and_then(|count| i64::try_from(count).ok());
    let nulls = rows.zip(present).map(|(rows, present)| rows - present).filter(|nulls| *nulls >= 0);
    let inner_rows = rows.filter(|_| stored.kind == Kind::Struct && nulls == Some(0));
    let children = parts(field.data_type()).iter().zip(&stored.children);
    let mut node =
        Node::new(field, children.map(|(part, stored)| node(file, part, stored, inner_rows)).collect());
    if stored.kind == Kind::TimestampInstant {
        node.mark_as_utc();
    }
    node.may_be_null &= nulls.map_or(statistics.has_null != Some(false), |nulls| nulls > 0);
    node.statistics.size = statistics.bytes_on_disk.and_then(|size| i64::try_from(size).ok());
    node.statistics.values = rows;
    node.statistics.nulls = nulls;
    // Some readers keep the padding of a char, and some trim it.
    if present.is_some_and(|count| count > 0) && stored.kind != Kind::Char {
        let primitive = node.primitive.as_ref();
        node.statistics.ends = primitive.and_then(|primitive| ends(primitive, statistics));
    }
    node
}

fn ends(primitive: &PrimitiveType, statistics: ColumnStatistics) -> Option<Ends> {
    use {PartitionValue as V, PrimitiveType as P};
    let mut are_cut = false;
    let (lower, upper) = match primitive {
        P::Boolean => {
            let trues = *statistics.bucket_statistics?.count.first()?;
            (V::Bool(Some(trues) == statistics.number_of_values), V::Bool(trues > 0))
        }
        P::Int | P::Long => {
            let found = statistics.int_statistics?;
            (V::Integer(found.minimum?), V::Integer(found.maximum?))
        }
        P::Float | P::Double => {
            // A NaN hides the rest of its run of rows from the minimum and maximum, but shows in the sum.
            let found =
                statistics.double_statistics.filter(|found| found.sum.is_some_and(|sum| !sum.is_nan()))?;
            (V::Float(found.minimum?.to_bits()), V::Float(found.maximum?.to_bits()))
        }
        P::Decimal { .. } => {
            let found = statistics.decimal_statistics?;
            (text::parse(primitive, &found.minimum?)?, text::parse(primitive, &found.maximum?)?)
        }
        P::Date => {
            let found = statistics.date_statistics?;
            let first = found.minimum.map(i64::from).filter(|day| *day >= FIRST_GREGORIAN_DAY)?;
            (V::Integer(first), V::Integer(i64::from(found.maximum?)))
        }
        P::Timestamp | P::Timestamptz | P::TimestampNs | P::TimestamptzNs => {
            // These are whole milliseconds. Before 1970, writers differ on which way they round.
            let found = statistics.timestamp_statistics?;
            let ticks: i64 =
                if matches!(primitive, P::Timestamp | P::Timestamptz) { 1_000 } else { 1_000_000 };
            let first = found.minimum_utc.filter(|millis| *millis > 0)?.checked_mul(ticks)?;
            (V::Integer(first), V::Integer(found.maximum_utc?.checked_mul(ticks)?.checked_add(ticks - 1)?))
        }
        P::String => {
            let found = statistics.string_statistics?;
            are_cut = found.minimum.is_none() || found.maximum.is_none();
            let (lower, upper) = (found.minimum.or(found.lower_bound)?, found.maximum.or(found.upper_bound)?);
            (V::Bytes(Bytes::from(lower)), V::Bytes(Bytes::from(upper)))
        }
        _ => return None,
    };
    Ends::new(primitive, lower, upper).map(|ends| Ends { are_cut, ..ends })
}
