//! Reductions over groups of rows.
//!
//! The entries of a group are neighbours and share the beginning of their keys. A count reads only
//! the first few of them, and takes the rest from the tree's own counts.

use super::collation;
use super::entry::{ENTRIES, StoredEntry, malformed};
use super::selection::{Range, Selection};
use crate::contract::context::ReadContext;
use crate::document::borrowed::ValueRef;
use crate::document::builder::DocBuilder;
use crate::document::owned::Value;
use crate::document::sum_accumulator::SumAccumulator;
use crate::error::{Error, Result};
use crate::storage::{Cursor, Direction};

/// Reading this many entries costs about as much as counting and skipping any number.
const ENTRIES_WORTH_READING: u64 = 32;

/// What a view makes of the values of a group of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduce {
    /// The number of rows.
    Count,
    /// The sum of numbers, or of arrays of numbers position by position.
    Sum,
    /// `sum`, `min`, `max`, `count` and `sumsqr`, of the same values as [`Sum`](Self::Sum).
    Stats,
}

impl Reduce {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "count" => Some(Self::Count),
            "sum" => Some(Self::Sum),
            "stats" => Some(Self::Stats),
            _ => None,
        }
    }
}

/// Which rows are reduced together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// All, under the key null.
    All,
    /// Those whose keys are equal.
    Exact,
    /// Those whose keys are equal once arrays are cut to this many elements. Level 0 is `All`.
    Level(usize),
}

/// Iterates over the key and the reduced value of each group. It ends after its first error.
#[derive(derive_more::Debug)]
#[debug("Groups {{ .. }}")]
pub struct Groups<'a> {
    context: ReadContext<'a>,
    reduce: Reduce,
    /// The elements of an array key that count; with none, no key counts at all.
    level: usize,
    ranges: Vec<Range>,
    range: Range,
    direction: Direction,
    cursor: Option<Box<dyn Cursor<'a> + 'a>>,
    /// The entry that ended the last group, and so begins the next.
    carried: Option<&'a [u8]>,
    /// What the entries of the current group begin with.
    prefix: Vec<u8>,
    totals: Totals<'a>,
    skip: u64,
    remaining: u64,
}

impl<'a> Groups<'a> {
    pub(super) fn new(
        context: ReadContext<'a>,
        selection: &Selection,
        reduce: Reduce,
        grouping: Grouping,
    ) -> Result<Self> {
        let level = match grouping {
            Grouping::All => 0,
            Grouping::Exact => usize::MAX,
            Grouping::Level(level) => level,
        };
        let ranges = selection.ranges()?;
        if selection.include_docs {
            let problem = "a reduced row has no document to include; turn reduce off";
            return Err(Error::InvalidArgument(problem.into()));
        }
        if ranges.len() > 1 && grouping != Grouping::Exact {
            let problem = "several keys can only be reduced each by itself; group by exact key";
            return Err(Error::InvalidArgument(problem.into()));
        }
        Ok(Self {
            context,
            reduce,
            level,
            ranges,
            range: Range::default(),
            direction: selection.direction,
            cursor: None,
            carried: None,
            prefix: Vec::new(),
            totals: Totals { columns: Vec::new(), is_array: false },
            skip: selection.skip,
            remaining: selection.limit.unwrap_or(u64::MAX),
        })
    }

    fn next_group(&mut self) -> Result<Option<(Value, Value)>> {
        while self.remaining > 0 {
            let Some(first) = self.first_of_group()? else { break };
            let key = StoredEntry::parse(first).ok_or_else(malformed)?.key;
            self.begin_group(key);
            if self.skip > 0 {
                self.skip -= 1;
                self.count_rest()?;
                continue;
            }
            self.remaining -= 1;
            let key = self.group_key(key);
            let value = match self.reduce {
                Reduce::Count => count_value(1 + self.count_rest()?),
                Reduce::Sum => self.total::<false>(first)?,
                Reduce::Stats => self.total::<true>(first)?,
            };
            return Ok(Some((key, value)));
        }
        Ok(None)
    }

    fn first_of_group(&mut self) -> Result<Option<&'a [u8]>> {
        self.prefix.clear();
        loop {
            if self.carried.is_none() {
                self.carried = self.next_in_group()?;
            }
            if let Some(stored) = self.carried.take() {
                return Ok(Some(stored));
            }
            let Some(range) = self.ranges.pop() else { return Ok(None) };
            let entries = self.context.tree(ENTRIES);
            self.cursor = Some(entries.range(&range.start, Some(&range.end), self.direction)?);
            self.range = range;
        }
    }

    fn begin_group(&mut self, key: ValueRef<'_>) {
        match key.as_array() {
            _ if self.level == 0 => {}
            Some(elements) if elements.clone().nth(self.level - 1).is_some() => {
                collation::encode_prefix(elements.take(self.level), &mut self.prefix);
            }
            _ => collation::encode(key, &mut self.prefix),
        }
    }

    fn group_key(&self, key: ValueRef<'_>) -> Value {
        match key.as_array() {
            _ if self.level == 0 => Value::null(),
            Some(elements) if elements.clone().nth(self.level).is_some() => {
                let mut cut = DocBuilder::new_array();
                elements.take(self.level).for_each(|element| cut.push(element));
                cut.finish_value()
            }
            _ => key.into(),
        }
    }

    #[inline]
    fn next_in_group(&mut self) -> Result<Option<&'a [u8]>> {
        match self.cursor.as_mut().map_or(Ok(None), |cursor| cursor.next())? {
            Some((key, stored)) if key.starts_with(&self.prefix) => return Ok(Some(stored)),
            Some((_, stored)) => self.carried = Some(stored),
            None => self.cursor = None,
        }
        Ok(None)
    }

    /// Passes over the group's entries after the first, and returns their number.
    fn count_rest(&mut self) -> Result<u64> {
        for read in 0..ENTRIES_WORTH_READING {
            if self.next_in_group()?.is_none() {
                return Ok(read);
            }
        }
        let (size, bounds) = self.measure_group()?;
        if let Some(cursor) = &mut self.cursor {
            let is_ascending = self.direction == Direction::Ascending;
            cursor.seek(if is_ascending { &bounds.end } else { &bounds.start })?;
        }
        size.checked_sub(1).ok_or_else(malformed)
    }

    /// The number of entries in the current group, and their range.
    fn measure_group(&self) -> Result<(u64, Range)> {
        let Range { start, end } = Range::beginning_with(self.prefix.clone());
        let (start, end) = (start.max(self.range.start.clone()), end.min(self.range.end.clone()));
        Ok((self.context.tree(ENTRIES).count(&start, Some(&end))?, Range { start, end }))
    }

    /// Adds the group's entries after the first. A long group is counted, to spare reading keys.
    fn add_rest<const STATS: bool>(&mut self) -> Result<()> {
        for _ in 0..ENTRIES_WORTH_READING {
            let Some(stored) = self.next_in_group()? else { return Ok(()) };
            self.totals.add::<STATS>(stored)?;
        }
        let (size, _) = self.measure_group()?;
        let cursor = self.cursor.as_mut().ok_or_else(malformed)?;
        for _ in 1 + ENTRIES_WORTH_READING..size {
            self.totals.add::<STATS>(cursor.next_value()?.ok_or_else(malformed)?)?;
        }
        Ok(())
    }

    fn total<const STATS: bool>(&mut self, first: &'a [u8]) -> Result<Value> {
        self.totals.columns.clear();
        self.totals.is_array = false;
        self.totals.add::<STATS>(first)?;
        self.add_rest::<STATS>()?;
        let value_of = if STATS { Column::stats } else { Column::sum };
        Ok(match &self.totals.columns[..] {
            [column] if !self.totals.is_array => value_of(column),
            columns => {
                let mut array = DocBuilder::new_array();
                columns.iter().for_each(|column| array.push(value_of(column).as_ref()));
                array.finish_value()
            }
        })
    }
}

impl Iterator for Groups<'_> {
    type Item = Result<(Value, Value)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_group().inspect_err(|_| self.remaining = 0).transpose()
    }
}

fn count_value(count: u64) -> Value {
    i32::try_from(count).map_or_else(|_| Value::from(count as i64), Value::from)
}

/// A column for each position. A lone number counts as an array of one.
struct Totals<'a> {
    columns: Vec<Column<'a>>,
    is_array: bool,
}

impl<'a> Totals<'a> {
    #[inline(always)]
    fn add<const STATS: bool>(&mut self, stored: &'a [u8]) -> Result<()> {
        let Some(stored) = StoredEntry::parse(stored) else { return Err(malformed()) };
        let is_numeric = match stored.value.as_array() {
            None => self.add_at::<STATS>(0, stored.value),
            Some(elements) => {
                self.is_array = true;
                elements.enumerate().all(|(at, element)| self.add_at::<STATS>(at, element))
            }
        };
        if is_numeric { Ok(()) } else { Err(not_numeric(stored.id, stored.value)) }
    }

    #[inline(always)]
    fn add_at<const STATS: bool>(&mut self, position: usize, number: ValueRef<'a>) -> bool {
        if position == self.columns.len() {
            let (sum, squares) = Default::default();
            self.columns.push(Column { sum, squares, min: number, max: number });
        }
        let column = &mut self.columns[position];
        if STATS {
            column.add_stats(number);
        }
        column.sum.add_value(number)
    }
}

#[cold]
fn not_numeric(id: ValueRef<'_>, value: ValueRef<'_>) -> Error {
    Error::InvalidDocument(format!(
        "sum and stats take numbers or arrays of them, but document {id} emitted a value of type \
         {:?}; change it, or leave it out of the view",
        value.element_type()
    ))
}

struct Column<'a> {
    sum: SumAccumulator,
    squares: SumAccumulator,
    min: ValueRef<'a>,
    max: ValueRef<'a>,
}

impl<'a> Column<'a> {
    #[inline]
    fn add_stats(&mut self, number: ValueRef<'a>) {
        if number < self.min {
            self.min = number;
        } else if number > self.max {
            self.max = number;
        }
        self.squares.add_square(number);
    }

    fn sum(&self) -> Value {
        self.sum.to_value()
    }

    fn stats(&self) -> Value {
        let mut stats = DocBuilder::new();
        stats.append("sum", self.sum().as_ref());
        stats.append("min", self.min);
        stats.append("max", self.max);
        stats.append("count", count_value(self.sum.get_term_count()).as_ref());
        stats.append("sumsqr", self.squares.to_value().as_ref());
        stats.finish_value()
    }
}
