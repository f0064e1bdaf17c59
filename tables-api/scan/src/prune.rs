//! Whether any value in a range may pass a filter.

use std::sync::Arc;

use bytes::Bytes;
use nunatak_files::{DataFile, FieldSummary, Metrics, PartitionValue};

use crate::filter::{Filter, one_of};
use crate::transform::Transform;
use crate::value::{Kind, Scalar};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    /// The metrics of the column with this id.
    Column(i32),
    /// The partition field at this position.
    Partition(usize),
}

#[derive(Clone)]
pub(crate) enum Test {
    Null,
    Nan,
    /// With whether an equal value passes.
    Below(Scalar, bool),
    Above(Scalar, bool),
    /// Sorted.
    OneOf(Arc<[Scalar]>),
    Prefix(Scalar),
}

/// A test of `transform(source)`. Logic has two values, so a null passes every negated comparison.
#[derive(Clone)]
pub(crate) struct Check {
    pub source: Source,
    pub kind: Kind,
    pub transform: Transform,
    pub test: Test,
    pub negated: bool,
}

/// What a column or a partition field may hold. An absent bound is an unknown one.
pub(crate) struct Range {
    nulls: bool,
    nans: bool,
    /// Anything but null and NaN.
    values: bool,
    lower: Option<Scalar>,
    upper: Option<Scalar>,
}

impl Filter {
    /// `range` gives `None` for a source of which nothing is known.
    pub fn may_match(&self, range: &dyn Fn(Source, Kind) -> Option<Range>) -> bool {
        match self {
            Self::Always(value) => *value,
            Self::All(parts) => parts.iter().all(|part| part.may_match(range)),
            Self::Any(parts) => parts.iter().any(|part| part.may_match(range)),
            Self::Check(check) => range(check.source, check.kind).is_none_or(|range| check.may_pass(range)),
        }
    }
}

impl Check {
    fn may_pass(&self, range: Range) -> bool {
        let range = range.through(self.transform, self.kind);
        // Engines order UUIDs differently, so only a single value says anything, and only about equality.
        let is_ordered = self.transform.result(self.kind) != Kind::Uuid;
        let is_usable = is_ordered || (range.lower == range.upper && matches!(self.test, Test::OneOf(_)));
        let lower = range.lower.as_ref().filter(|_| is_usable);
        let upper = range.upper.as_ref().filter(|_| is_usable);
        let below =
            |limit: &Scalar, equal: bool| lower.is_none_or(|low| low < limit || (equal && low == limit));
        let above = |limit: &Scalar, equal: bool| upper.is_none_or(|up| up > limit || (equal && up == limit));

        let value_passes = match (&self.test, self.negated) {
            (Test::Null | Test::Nan, negated) => negated,
            (Test::Below(limit, equal), false) => below(limit, *equal),
            (Test::Below(limit, equal), true) => above(limit, !*equal),
            (Test::Above(limit, equal), false) => above(limit, *equal),
            (Test::Above(limit, equal), true) => below(limit, !*equal),
            (Test::OneOf(set), negated) => {
                let first = set.get(set.partition_point(|member| !below(member, true)));
                let overlaps = first.is_some_and(|member| above(member, true));
                let is_single = lower.is_some() && lower == upper;
                if negated { !(overlaps && is_single) } else { overlaps }
            }
            (Test::Prefix(prefix), negated) => {
                let starts = |bound: Option<&Scalar>| {
                    bound
                        .and_then(Scalar::bytes)
                        .zip(prefix.bytes())
                        .is_some_and(|(all, head)| all.starts_with(head))
                };
                if negated {
                    !(starts(lower) && starts(upper))
                } else {
                    above(prefix, true) && (below(prefix, true) || starts(lower))
                }
            }
        };
        let null_passes = matches!(self.test, Test::Null) != self.negated;
        let nan_passes = match self.test {
            Test::Nan => !self.negated,
            // Spark and Java put NaN above every number.
            Test::Above(..) => true,
            _ => self.negated,
        };
        (range.values && value_passes) || (range.nulls && null_passes) || (range.nans && nan_passes)
    }

    /// A check of a partition field made by `by` from this column, which every matching row's partition passes.
    pub fn project(&self, position: usize, by: Transform) -> Option<Self> {
        let source = Source::Partition(position);
        if by == Transform::Identity {
            return Some(Self { source, ..self.clone() });
        }
        if matches!(by, Transform::Void | Transform::Unknown) || !by.accepts(self.kind) {
            return None;
        }
        let (test, negated) = if by == self.transform || matches!(self.test, Test::Null) {
            (self.test.clone(), self.negated)
        } else if self.transform == Transform::Identity {
            self.project_test(by)?
        } else {
            return None;
        };
        Some(Self { source, kind: by.result(self.kind), transform: Transform::Identity, test, negated })
    }

    fn project_test(&self, by: Transform) -> Option<(Test, bool)> {
        let apply = |value: &Scalar| by.apply(self.kind, value);
        // Among whole numbers, `x < 10` is `x <= 9`, which may end a partition sooner.
        let closed = |limit: &Scalar, equal: bool, step: i128| match limit {
            Scalar::Integer(n) if !equal => apply(&Scalar::Integer(n.saturating_add(step))),
            _ => apply(limit),
        };
        let test = match (&self.test, self.negated) {
            (Test::OneOf(set), false) => one_of(set.iter().map(apply).collect::<Option<_>>()?),
            _ if !by.keeps_order() => return None,
            (Test::Below(limit, equal), false) => Test::Below(closed(limit, *equal, -1)?, true),
            (Test::Above(limit, equal), false) => Test::Above(closed(limit, *equal, 1)?, true),
            // These stay negated, so that a null still passes.
            (Test::Below(limit, equal), true) => Test::Below(closed(limit, !*equal, 1)?, false),
            (Test::Above(limit, equal), true) => Test::Above(closed(limit, !*equal, -1)?, false),
            (Test::Prefix(prefix), false) => Test::Prefix(apply(prefix)?),
            (Test::Prefix(prefix), true) => Test::Prefix(apply(prefix).filter(|cut| cut == prefix)?),
            _ => return None,
        };
        Some((test, self.negated))
    }
}

impl Range {
    fn bounded(kind: Kind, lower: Option<&Bytes>, upper: Option<&Bytes>) -> Self {
        let lower = lower.and_then(|bytes| kind.decode(bytes));
        let upper = upper.and_then(|bytes| kind.decode(bytes));
        // Old writers let a NaN spoil both bounds.
        let has_nan = lower.iter().chain(&upper).any(Scalar::is_nan);
        let is_reversed = matches!((&lower, &upper), (Some(lower), Some(upper)) if lower > upper);
        let (lower, upper) = if has_nan || is_reversed { (None, None) } else { (lower, upper) };
        Self { nulls: true, nans: kind == Kind::Float, values: true, lower, upper }
    }

    pub fn of_column(metrics: &Metrics, id: i32, kind: Kind) -> Self {
        let count = |counts: &[(i32, i64)]| lookup(counts, id).copied().filter(|count| *count >= 0);
        let (nulls, nans) = (count(&metrics.null_value_counts), count(&metrics.nan_value_counts));
        let others = nulls.unwrap_or(0).saturating_add(nans.unwrap_or(0));
        let total = count(&metrics.value_counts).filter(|total| *total > 0);
        let mut range =
            Self::bounded(kind, lookup(&metrics.lower_bounds, id), lookup(&metrics.upper_bounds, id));
        range.nulls = nulls != Some(0);
        range.nans &= nans != Some(0) && (total.is_none() || total != nulls);
        range.values = total != Some(others);
        range
    }

    pub fn of_summary(summary: &FieldSummary, kind: Kind) -> Self {
        let mut range = Self::bounded(kind, summary.lower_bound.as_ref(), summary.upper_bound.as_ref());
        range.nulls = summary.contains_null;
        range.nans &= summary.contains_nan != Some(false);
        range
    }

    pub fn of_value(value: &PartitionValue, kind: Kind) -> Option<Self> {
        let nulls = *value == PartitionValue::Null;
        let scalar = if nulls { None } else { Some(kind.scalar(value)?) };
        let nans = scalar.as_ref().is_some_and(Scalar::is_nan);
        let scalar = scalar.filter(|_| !nans);
        Some(Self { nulls, nans, values: scalar.is_some(), lower: scalar.clone(), upper: scalar })
    }

    /// Allows for partition values that writers are known to have computed wrongly.
    pub fn widened_for(mut self, transform: Transform) -> Self {
        // Java before 0.11 rounded times before 1970 up.
        if let Some(Scalar::Integer(lower)) = &mut self.lower
            && transform.is_temporal()
            && *lower <= 0
        {
            *lower = lower.saturating_sub(1);
        }
        // Truncating the least ints and longs wraps around to the greatest.
        if let (Transform::Truncate(width), Some(Scalar::Integer(upper))) = (transform, &self.upper) {
            let is_near = |max: i128| (max - i128::from(width)..=max).contains(upper);
            if is_near(i128::from(i32::MAX)) || is_near(i128::from(i64::MAX)) {
                self.lower = None;
            }
        }
        self
    }

    fn through(mut self, transform: Transform, kind: Kind) -> Self {
        if transform != Transform::Identity {
            let is_known = transform.keeps_order() || self.lower == self.upper;
            let apply = |bound: Option<Scalar>| transform.apply(kind, &bound.filter(|_| is_known)?);
            (self.lower, self.upper) = (apply(self.lower.take()), apply(self.upper.take()));
        }
        self
    }
}

/// Counts that leave rows out, as those of a null struct's member may, say nothing of these rows.
pub(crate) fn counts_every_row(file: &DataFile, id: i32) -> bool {
    lookup(&file.metrics.value_counts, id).is_none_or(|count| *count == file.record_count)
}

pub(crate) fn lookup<T>(pairs: &[(i32, T)], id: i32) -> Option<&T> {
    pairs.iter().find(|pair| pair.0 == id).map(|pair| &pair.1)
}
