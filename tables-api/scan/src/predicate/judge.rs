//! What a file's partition and metrics prove about a predicate.
//!
//! It prunes twice, inclusively: once for the rows that match, and once for the rows that do not.

use std::collections::HashMap;

use nunatak_catalog::Result;
use nunatak_catalog::metadata::TableMetadata;
use nunatak_files::DataFile;

use super::{Comparison, Condition};
use crate::columns::{Columns, settled_kinds};
use crate::filter::Filter;
use crate::layout::Layout;
use crate::prune::{Check, Range, Source, Test, counts_every_row};
use crate::transform::Transform;
use crate::value::Kind;

/// `NoRows` and `AllRows` are proofs. Whatever is in doubt is `SomeRows`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Matching {
    NoRows,
    SomeRows,
    AllRows,
}

pub struct Judge {
    by_spec: HashMap<i32, Sides>,
}

struct Sides {
    matching: Layout,
    /// The rows for which the predicate is false or unknown.
    others: Layout,
}

impl Judge {
    pub(super) fn new(condition: &Condition, table: &TableMetadata) -> Result<Self> {
        let columns = Columns::new(table.current_schema(), true);
        let kinds = settled_kinds(table);
        let (matching, others) = (filter(condition, true, &kinds), filter(condition, false, &kinds));
        let mut by_spec = HashMap::new();
        for spec in &table.partition_specs {
            let layout = |side: &Filter| Layout::new(table, spec.spec_id, &columns, side);
            by_spec.insert(spec.spec_id, Sides { matching: layout(&matching)?, others: layout(&others)? });
        }
        Ok(Self { by_spec })
    }

    pub fn matching(&self, spec_id: i32, file: &DataFile) -> Matching {
        let Some(sides) = self.by_spec.get(&spec_id) else { return Matching::SomeRows };
        let Ok(partition) = sides.matching.partition(file) else { return Matching::SomeRows };
        let column = |id: i32, kind: Kind| {
            counts_every_row(file, id).then(|| Range::of_column(&file.metrics, id, kind))
        };
        let may_hold = |side: &Layout| side.may_match_columns(&partition, &column);
        match (may_hold(&sides.matching), may_hold(&sides.others)) {
            (false, true) => Matching::NoRows,
            (true, false) => Matching::AllRows,
            // If it can hold neither, its partition and its metrics contradict each other.
            _ => Matching::SomeRows,
        }
    }
}

/// A filter that every matching row passes, or else every other row.
fn filter(condition: &Condition, of_matching: bool, kinds: &HashMap<i32, Kind>) -> Filter {
    let (parts, needs_all) = match condition {
        Condition::All(parts) => (parts, of_matching),
        Condition::Any(parts) => (parts, !of_matching),
        Condition::Comparison(comparison) if kinds.get(&comparison.column_id) == Some(&comparison.kind) => {
            return checks(comparison, of_matching);
        }
        Condition::Comparison(_) => return Filter::Always(true),
    };
    let parts = parts.iter().map(|part| filter(part, of_matching, kinds)).collect();
    if needs_all { Filter::All(parts) } else { Filter::Any(parts) }
}

fn checks(comparison: &Comparison, of_matching: bool) -> Filter {
    let (source, kind) = (Source::Column(comparison.column_id), comparison.kind);
    let check = |transform: Transform, test: &Test, negated: bool| {
        Filter::Check(Check { source, kind, transform, test: test.clone(), negated })
    };
    let negated = comparison.negated == of_matching;
    let mut values = check(Transform::Identity, &comparison.test, negated);
    // A date is its own day, and only in that form does "not one of" carry over to a partition by day.
    if kind == Kind::Date && negated && matches!(comparison.test, Test::OneOf(_)) {
        values = Filter::All(vec![values, check(Transform::Day, &comparison.test, negated)]);
    }
    if !comparison.negated || matches!(comparison.test, Test::Null) {
        return values;
    }
    // A null passes a negated check, but not a negated comparison.
    let parts = vec![values, check(Transform::Identity, &Test::Null, of_matching)];
    if of_matching { Filter::All(parts) } else { Filter::Any(parts) }
}
