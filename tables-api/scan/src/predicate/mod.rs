//! A SQL-like condition on rows, for work that destroys them. It is exact where a scan's filter is inclusive.

mod constant;
mod judge;
mod names;
mod parse;
mod rows;
#[cfg(test)]
mod tests;
mod tokens;

use std::fmt;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use nunatak_catalog::Result;
use nunatak_catalog::metadata::{Schema, TableMetadata};

pub use judge::{Judge, Matching};

use crate::columns::{leaves, source_kind};
use crate::invalid;
use crate::prune::Test;
use crate::value::{Kind, Scalar};

const NANOS_PER_MILLI: i128 = 1_000_000;

pub struct Predicate {
    condition: Condition,
    column_ids: Vec<i32>,
}

/// Negations are pushed down into the comparisons, so an unknown result acts as a false one from there up.
enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Comparison(Comparison),
}

/// As in SQL, a null passes nothing but `IS NULL`, negated or not.
struct Comparison {
    column_id: i32,
    kind: Kind,
    test: Test,
    negated: bool,
}

impl Predicate {
    /// Reads the text of a `WHERE` clause.
    pub fn parse(text: &str, schema: &Schema) -> Result<Self> {
        parse::predicate(text, schema)
    }

    /// Rows whose date or timestamp lies wholly before that time: a date, with its whole day. Null never matches.
    pub fn older_than(schema: &Schema, column_id: i32, millis: i64) -> Result<Self> {
        let kind = source_kind(&schema.fields, column_id).ok_or_else(|| {
            invalid(format!("the column {column_id} does not exist, or is in a list or a map"))
        })?;
        let tick = kind
            .tick()
            .ok_or_else(|| invalid(format!("the column {column_id} is not a date or a timestamp")))?;
        let limit = Scalar::Integer((i128::from(millis) * NANOS_PER_MILLI).div_euclid(tick));
        let comparison = Comparison { column_id, kind, test: Test::Below(limit, false), negated: false };
        Ok(Self { condition: Condition::Comparison(comparison), column_ids: vec![column_id] })
    }

    /// Distinct primitive columns outside lists and maps. Never empty.
    pub fn column_ids(&self) -> &[i32] {
        &self.column_ids
    }

    /// Set where the predicate is true, and not where it is false or unknown. `columns` follow `column_ids`.
    pub fn rows(&self, columns: &[ArrayRef]) -> Result<BooleanBuffer> {
        rows::matching(self, columns)
    }

    /// Judges files by partition and metrics, for every spec of the table.
    pub fn judge(&self, table: &TableMetadata) -> Result<Judge> {
        Judge::new(&self.condition, table)
    }
}

/// Leaves out the constants, which may be the very data that is to be erased.
impl fmt::Debug for Predicate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Predicate").field("column_ids", &self.column_ids).finish_non_exhaustive()
    }
}

/// The date and timestamp columns outside lists and maps, with their dotted names.
pub fn time_columns(schema: &Schema) -> Vec<(i32, String)> {
    let times = leaves(&schema.fields).into_iter().filter(|leaf| leaf.kind.tick().is_some());
    times.map(|leaf| (leaf.id, leaf.name)).collect()
}
