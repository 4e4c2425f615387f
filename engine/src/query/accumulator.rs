//! The accumulators of `$group`, some of which are expressions over arrays too.

use cladedb_index::key::{Collation, Key};
use cladedb_index::{DocBuilder, Result, SumAccumulator, Value, ValueRef, key};
use foldhash::HashSet;

use super::arithmetic::ArithmeticOperation;
use super::operand::is_nullish;
use super::output::check_size;
use super::ranked_values::{RankSelection, RankedValues};

/// The state of one accumulator in one group.
#[derive(Debug)]
pub(crate) enum Accumulator {
    Sum(SumAccumulator),
    Average(SumAccumulator),
    Min(Option<Value>),
    Max(Option<Value>),
    First(Option<Value>),
    Last(Option<Value>),
    Push(Box<DocBuilder>),
    AddToSet(Box<(DocBuilder, HashSet<Key>)>),
    /// Takes values through [`RankedValues::add`], with their sort keys.
    Ranked(Box<RankedValues>),
}

/// Names an accumulator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Accumulation {
    Sum,
    Average,
    Min,
    Max,
    First,
    Last,
    Push,
    AddToSet,
    Ranked(RankSelection),
}

impl Accumulation {
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "$sum" => Self::Sum,
            "$avg" => Self::Average,
            "$min" => Self::Min,
            "$max" => Self::Max,
            "$first" => Self::First,
            "$last" => Self::Last,
            "$push" => Self::Push,
            "$addToSet" => Self::AddToSet,
            _ => return None,
        })
    }

    pub(super) fn start(self) -> Accumulator {
        match self {
            Self::Sum => Accumulator::Sum(SumAccumulator::default()),
            Self::Average => Accumulator::Average(SumAccumulator::default()),
            Self::Min => Accumulator::Min(None),
            Self::Max => Accumulator::Max(None),
            Self::First => Accumulator::First(None),
            Self::Last => Accumulator::Last(None),
            Self::Ranked(selection) => Accumulator::Ranked(Box::new(RankedValues::new(selection))),
            Self::Push => Accumulator::Push(Box::new(DocBuilder::new_array())),
            Self::AddToSet => {
                Accumulator::AddToSet(Box::new((DocBuilder::new_array(), HashSet::default())))
            }
        }
    }
}

impl Accumulator {
    /// Takes in a value, or a missing one. Returns about how many bytes of memory that took.
    #[inline]
    pub(super) fn add(
        &mut self,
        value: Option<ValueRef<'_>>,
        collation: Option<&Collation>,
    ) -> Result<usize> {
        match (self, value) {
            (Self::Sum(total) | Self::Average(total), Some(value)) => {
                total.add_value(value);
                Ok(0)
            }
            (other, _) => other.keep(value, collation),
        }
    }

    fn keep(
        &mut self,
        value: Option<ValueRef<'_>>,
        collation: Option<&Collation>,
    ) -> Result<usize> {
        let compare =
            |value, kept: &Value| Collation::compare_with(collation, value, kept.as_ref());
        let make_key = |value| {
            collation.map_or_else(|| key::of(value), |it| key::of(it.to_sort_value(value).as_ref()))
        };
        let replace = |kept: &mut Option<Value>, value: ValueRef<'_>| {
            let old = kept.replace(value.into());
            value.payload().len().saturating_sub(old.map_or(0, |old| old.as_ref().payload().len()))
        };
        let push = |array: &mut DocBuilder, value| -> Result<usize> {
            let before = array.size();
            array.push(value);
            check_size(array.size())?;
            Ok(array.size() - before)
        };
        Ok(match (self, value) {
            (Self::First(kept @ None) | Self::Last(kept), _) => {
                replace(kept, value.unwrap_or(ValueRef::NULL))
            }
            (Self::Min(_) | Self::Max(_), Some(value)) if is_nullish(value) => 0,
            (Self::Min(kept), Some(value))
                if kept.as_ref().is_none_or(|it| compare(value, it).is_lt()) =>
            {
                replace(kept, value)
            }
            (Self::Max(kept), Some(value))
                if kept.as_ref().is_none_or(|it| compare(value, it).is_gt()) =>
            {
                replace(kept, value)
            }
            (Self::Push(array), Some(value)) => push(array, value)?,
            (Self::AddToSet(set), Some(value)) => match set.1.insert(make_key(value)) {
                true => 2 * push(&mut set.0, value)? + size_of::<Key>(),
                false => 0,
            },
            _ => 0,
        })
    }

    pub(super) fn finish(self) -> Value {
        match self {
            Self::Sum(total) => total.to_value(),
            Self::Average(total) => {
                average(total.to_value().as_ref(), total.get_term_count() as i64)
            }
            Self::Min(kept) | Self::Max(kept) | Self::First(kept) | Self::Last(kept) => {
                kept.unwrap_or_else(Value::null)
            }
            Self::Ranked(values) => values.finish(),
            Self::Push(array) => array.finish_value(),
            Self::AddToSet(set) => set.0.finish_value(),
        }
    }
}

/// The mean of `count` numbers, or null for none.
pub(super) fn average(sum: ValueRef<'_>, count: i64) -> Value {
    match count {
        0 => Value::null(),
        _ => ArithmeticOperation::Divide.widening(sum, Value::from(count).as_ref()),
    }
}
