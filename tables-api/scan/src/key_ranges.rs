//! Whether an equality delete file can touch a data file, going by the metrics of its key columns.

use std::collections::HashMap;

use nunatak_catalog::metadata::TableMetadata;
use nunatak_files::DataFile;

use crate::columns::settled_kinds;
use crate::prune::{counts_every_row, lookup};
use crate::value::Kind;

pub struct KeyRanges {
    kinds: HashMap<i32, Kind>,
}

/// One key column of one file. Unlike a `Range`, it copies no bound.
struct Keys<'a> {
    may_have_nulls: bool,
    may_have_values: bool,
    bounds: Option<(&'a [u8], &'a [u8])>,
}

impl KeyRanges {
    pub fn new(table: &TableMetadata) -> Self {
        let mut kinds = settled_kinds(table);
        // A float's bounds leave out NaN.
        kinds.retain(|_, kind| !matches!(kind, Kind::Float | Kind::Other));
        Self { kinds }
    }

    /// Whether bounds and null counts leave room for a match in every key column. True when in doubt.
    pub fn may_overlap(&self, deletes: &DataFile, data: &DataFile) -> bool {
        deletes.equality_ids.iter().all(|id| {
            self.kinds.get(id).is_none_or(|kind| Keys::of(deletes, *id).may_meet(&Keys::of(data, *id), *kind))
        })
    }
}

impl<'a> Keys<'a> {
    fn of(file: &'a DataFile, id: i32) -> Self {
        let metrics = &file.metrics;
        let nulls = lookup(&metrics.null_value_counts, id).copied().filter(|_| counts_every_row(file, id));
        let bounds = lookup(&metrics.lower_bounds, id).zip(lookup(&metrics.upper_bounds, id));
        Self {
            may_have_nulls: nulls != Some(0),
            may_have_values: file.record_count <= 0 || nulls != Some(file.record_count),
            bounds: bounds.map(|(lower, upper)| (&lower[..], &upper[..])),
        }
    }

    /// In an equality delete, null equals null.
    fn may_meet(&self, other: &Self, kind: Kind) -> bool {
        (self.may_have_nulls && other.may_have_nulls)
            || (self.may_have_values
                && other.may_have_values
                && self.is_apart_from(other, kind) != Some(true))
    }

    fn is_apart_from(&self, other: &Self, kind: Kind) -> Option<bool> {
        let (ours, theirs) = (self.bounds?, other.bounds?);
        let decode = |(lower, upper): (&[u8], &[u8])| kind.decode(lower).zip(kind.decode(upper));
        // Engines order UUIDs differently, so only a single value says anything.
        let is_one_uuid = |(lower, upper): (&[u8], &[u8])| lower.len() == 16 && lower == upper;
        Some(match kind {
            Kind::String | Kind::Binary => are_apart(ours, theirs),
            Kind::Uuid => is_one_uuid(ours) && is_one_uuid(theirs) && ours != theirs,
            _ => are_apart(decode(ours)?, decode(theirs)?),
        })
    }
}

/// Reversed bounds prove nothing.
fn are_apart<T: PartialOrd>((lower, upper): (T, T), (other_lower, other_upper): (T, T)) -> bool {
    lower <= upper && other_lower <= other_upper && (upper < other_lower || other_upper < lower)
}
