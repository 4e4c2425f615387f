//! Roll-ups: the count, sum, minimum and maximum of a field, as nodes and entries store them.
//!
//! A summary does not depend on the order of its terms or on where blocks end: equal numbers of
//! different types are ordered by type, and [`Sum`] keeps what rounding would lose.

use std::cmp::Ordering;

use bson::Bson;
use bson::spec::ElementType;

use super::layout::{
    ChildEntry, NUMBER_BYTES, RangeSummary, RecordLayout, SUMMARY_BYTES, TourBlock, TourToken, word,
};
use crate::contract::rollup::Rollup;
use crate::document::borrowed::ValueRef;
use crate::document::builder::DocBuilder;
use crate::document::owned::Value;
use crate::document::sum::Sum;
use crate::document::sum_accumulator::SumAccumulator;
use crate::error::Result;
use crate::storage::RowId;

/// A node's value of a roll-up field: a tag, and an `i64` or the bits of an `f64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct RollupNumber {
    tag: u8,
    bits: i64,
}

impl RollupNumber {
    const NONE: u8 = 0;
    const INT32: u8 = 1;
    const INT64: u8 = 2;
    const DOUBLE: u8 = 3;
    /// A decimal does not fit, so its tag only outranks every other number. A maximum with this
    /// tag tells a reader to go to the documents.
    const DECIMAL: u8 = 4;

    #[inline]
    pub fn of(value: Option<ValueRef<'_>>) -> Self {
        let value = value.unwrap_or(ValueRef::NULL);
        let integer = || value.as_i64().unwrap_or_default();
        let (tag, bits) = match value.element_type() {
            ElementType::Int32 => (Self::INT32, integer()),
            ElementType::Int64 => (Self::INT64, integer()),
            ElementType::Double => {
                (Self::DOUBLE, value.as_f64().unwrap_or_default().to_bits() as i64)
            }
            ElementType::Decimal128 => (Self::DECIMAL, 0),
            _ => (Self::NONE, 0),
        };
        Self { tag, bits }
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Self {
        match bytes.first_chunk::<NUMBER_BYTES>() {
            Some(&[tag, ref bits @ ..]) => Self { tag, bits: i64::from_le_bytes(*bits) },
            None => Self::default(),
        }
    }

    #[inline]
    pub fn encode(self) -> [u8; NUMBER_BYTES] {
        let mut bytes = [self.tag; NUMBER_BYTES];
        bytes[1..].copy_from_slice(&self.bits.to_le_bytes());
        bytes
    }

    #[inline]
    fn value(self) -> Value {
        match self.tag {
            Self::INT32 => (self.bits as i32).into(),
            Self::INT64 => self.bits.into(),
            _ => f64::from_bits(self.bits as u64).into(),
        }
    }

    #[inline(always)]
    fn compare(self, other: Self) -> Ordering {
        let rank = |number: Self| (number.bits, number.tag);
        match self.tag.max(other.tag) {
            ..Self::DOUBLE => rank(self).cmp(&rank(other)),
            _ => self.compare_any(other),
        }
    }

    #[inline(never)]
    fn compare_any(self, other: Self) -> Ordering {
        match self.tag.max(other.tag) {
            Self::DOUBLE => {
                (self.value(), self.tag, self.bits).cmp(&(other.value(), other.tag, other.bits))
            }
            _ => self.tag.cmp(&other.tag),
        }
    }
}

/// One field's numbers over a stretch of the tour.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct RollupSummary {
    count: u32,
    min: RollupNumber,
    max: RollupNumber,
    sum: Sum,
}

impl RollupSummary {
    const MAX_AT: usize = 4 + NUMBER_BYTES;
    const SUM_AT: usize = Self::MAX_AT + NUMBER_BYTES;

    #[inline(always)]
    pub fn decode(bytes: &[u8]) -> Self {
        Self {
            count: word(bytes, 0),
            min: RollupNumber::decode(&bytes[4..]),
            max: RollupNumber::decode(&bytes[Self::MAX_AT..]),
            sum: bytes[Self::SUM_AT..].first_chunk().map(Sum::from_bytes).unwrap_or_default(),
        }
    }

    #[inline]
    fn encode(&self) -> [u8; SUMMARY_BYTES] {
        let mut bytes = [0; SUMMARY_BYTES];
        bytes[..4].copy_from_slice(&self.count.to_le_bytes());
        bytes[4..Self::MAX_AT].copy_from_slice(&self.min.encode());
        bytes[Self::MAX_AT..Self::SUM_AT].copy_from_slice(&self.max.encode());
        bytes[Self::SUM_AT..].copy_from_slice(&self.sum.to_bytes());
        bytes
    }

    #[inline(always)]
    fn add(&mut self, number: RollupNumber) {
        if number.tag != RollupNumber::NONE {
            match number.tag {
                RollupNumber::INT32 | RollupNumber::INT64 => {
                    self.sum.add_integer(number.bits, number.tag == RollupNumber::INT64)
                }
                _ => self.sum.add_float(f64::from_bits(number.bits as u64)),
            }
            self.widen(1, number, number);
        }
    }

    #[inline(always)]
    fn widen(&mut self, count: u32, min: RollupNumber, max: RollupNumber) {
        if self.count == 0 || min.compare(self.min).is_lt() {
            self.min = min;
        }
        if self.count == 0 || max.compare(self.max).is_gt() {
            self.max = max;
        }
        self.count = self.count.wrapping_add(count);
    }

    /// Takes in one field of consecutive items of a block.
    #[inline]
    pub fn extend<'a>(
        &mut self,
        shape: &RecordLayout,
        field: usize,
        (level, items): (u8, &[u8]),
        values: impl Fn(RowId) -> Result<&'a [u8]>,
    ) -> Result<()> {
        if level == 0 {
            for marker in TourToken::all(items).filter(|marker| marker.opens()) {
                self.add(RollupNumber::decode(&values(marker.row)?[field * NUMBER_BYTES..]));
            }
            return Ok(());
        }
        for entry in items.chunks_exact(shape.stride(level)) {
            let other = Self::decode(ChildEntry(entry).summary(field));
            if other.count > 0 {
                self.sum.merge(&other.sum);
                self.widen(other.count, other.min, other.max);
            }
        }
        Ok(())
    }

    /// Whether two summaries could be of the same numbers, added in different orders.
    pub fn agrees_with(&self, other: &Self) -> bool {
        if (self.count, self.min, self.max) != (other.count, other.min, other.max) {
            return false;
        }
        // A decimal hides the true maximum, which bounds the rounding. Such a sum is never read.
        if self.max.tag >= RollupNumber::DECIMAL {
            return true;
        }
        if self.sum.as_integer().is_some() || other.sum.as_integer().is_some() {
            return self.sum == other.sum;
        }
        let magnitude =
            |number: RollupNumber| number.value().as_ref().as_f64().unwrap_or_default().abs();
        let bound = (magnitude(self.min) + magnitude(self.max)) * f64::from(self.count);
        !bound.is_finite() || (self.sum.to_f64() - other.sum.to_f64()).abs() <= bound * f64::EPSILON
    }

    /// The answer, unless a decimal is among the numbers.
    pub fn finish(&self) -> Result<Option<Rollup>> {
        if self.max.tag >= RollupNumber::DECIMAL {
            return Ok(None);
        }
        let (min, max) = (self.min.value(), self.max.value());
        let range = (self.count > 0).then(|| (min.as_ref(), max.as_ref()));
        Rollup::new(self.count.into(), &self.sum.to_value(), range).map(Some)
    }
}

/// Merges a node's encoded values into an entry's encoded summaries.
#[inline]
pub(super) fn add_values(summaries: &mut [u8], values: &[u8]) {
    let summaries = summaries.as_chunks_mut::<SUMMARY_BYTES>().0;
    for (bytes, value) in summaries.iter_mut().zip(values.as_chunks::<NUMBER_BYTES>().0) {
        let mut summary = RollupSummary::decode(bytes);
        summary.add(RollupNumber::decode(value));
        *bytes = summary.encode();
    }
}

/// Appends the entry for a block with these items.
pub(super) fn describe<'a>(
    shape: &RecordLayout,
    block: TourBlock,
    items: &[u8],
    values: impl Fn(RowId) -> Result<&'a [u8]>,
    entry: &mut Vec<u8>,
) -> Result<()> {
    let mut span = RangeSummary::default();
    span.extend(shape, block.level, items);
    entry.extend_from_slice(&span.encode(block.number));
    for field in 0..shape.fields {
        let mut summary = RollupSummary::default();
        summary.extend(shape, field, (block.level, items), &values)?;
        entry.extend_from_slice(&summary.encode());
    }
    Ok(())
}

impl Rollup {
    pub(super) fn new(
        count: u64,
        sum: &Value,
        range: Option<(ValueRef<'_>, ValueRef<'_>)>,
    ) -> Result<Self> {
        let (min, max) = range.map(|(min, max)| (min.to_bson(), max.to_bson())).unzip();
        let sum = sum.as_ref().to_bson()?;
        Ok(Self { count, sum, min: min.transpose()?, max: max.transpose()? })
    }

    /// Rolls up values that were read from documents.
    pub(super) fn of<'a>(
        values: impl Iterator<Item = Result<Option<ValueRef<'a>>>>,
    ) -> Result<Self> {
        let rank = |value: &ValueRef<'a>| {
            let number = RollupNumber::of(Some(*value));
            (*value, number.tag, number.bits)
        };
        let (mut sum, mut range) = (SumAccumulator::default(), None);
        for value in values {
            if let Some(value) = value?.filter(|value| sum.add_value(*value)) {
                let (min, max) = range.unwrap_or((value, value));
                let min = std::cmp::min_by_key(min, value, rank);
                range = Some((min, std::cmp::max_by_key(max, value, rank)));
            }
        }
        Self::new(sum.get_term_count(), &sum.to_value(), range)
    }

    /// The total as an integer, if every number is one and the total fits.
    pub fn sum_as_i64(&self) -> Option<i64> {
        self.sum.as_i64().or_else(|| self.sum.as_i32().map(i64::from))
    }

    /// The total as a double.
    pub fn sum_as_f64(&self) -> f64 {
        Value::from_bson(&self.sum).ok().and_then(|sum| sum.as_ref().as_f64()).unwrap_or(f64::NAN)
    }

    /// The form of `{"$meta": "rollup"}`, in which an absent minimum or maximum is null.
    pub(super) fn to_value(&self) -> Result<Value> {
        let mut fields = DocBuilder::new();
        fields.append("count", count_value(self.count).as_ref());
        fields.append_bson("sum", &self.sum)?;
        for (name, bound) in [("min", &self.min), ("max", &self.max)] {
            fields.append_bson(name, bound.as_ref().unwrap_or(&Bson::Null))?;
        }
        Ok(fields.finish_value())
    }
}

/// A count in the narrowest integer type that holds it.
pub(super) fn count_value(count: u64) -> Value {
    i32::try_from(count).map_or((count as i64).into(), Value::from)
}
