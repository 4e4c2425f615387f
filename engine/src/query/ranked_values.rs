//! The state of `$top`, `$topN`, `$bottom` and `$bottomN` in one group.

use std::collections::BinaryHeap;

use cladedb_index::{DocBuilder, Result, Value, ValueRef, key};

use super::output::check_size;

/// Which values of a sorted group are kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RankSelection {
    /// `None` keeps one value, and returns it without an array.
    pub count: Option<u64>,
    pub is_bottom: bool,
}

#[derive(Debug)]
pub(crate) struct RankedValues {
    selection: RankSelection,
    /// Sort keys, each with its arrival number appended. The next to be evicted is at the top.
    heap: BinaryHeap<(Vec<u8>, Value)>,
    arrival_count: u64,
    value_bytes: usize,
}

impl RankedValues {
    pub fn new(selection: RankSelection) -> Self {
        Self { selection, heap: BinaryHeap::new(), arrival_count: 0, value_bytes: 0 }
    }

    /// Returns by about how many bytes the memory usage grew.
    pub fn add(&mut self, mut sort_key: Vec<u8>, value: ValueRef<'_>) -> Result<usize> {
        let measure = |(key, value): &(Vec<u8>, Value)| key.len() + value.as_ref().payload().len();
        self.arrival_count += 1;
        sort_key.extend_from_slice(&self.arrival_count.to_be_bytes());
        if self.selection.is_bottom {
            key::invert(&mut sort_key);
        }
        let entry = (sort_key, Value::from(value));
        let mut growth = measure(&entry) + size_of_val(&entry);
        self.value_bytes += value.payload().len();
        self.heap.push(entry);
        if self.heap.len() as u64 > self.selection.count.unwrap_or(1)
            && let Some(evicted) = self.heap.pop()
        {
            growth = growth.saturating_sub(measure(&evicted) + size_of_val(&evicted));
            self.value_bytes -= evicted.1.as_ref().payload().len();
        }
        check_size(self.value_bytes).map(|()| growth)
    }

    pub fn finish(self) -> Value {
        let mut entries = self.heap.into_sorted_vec();
        if self.selection.count.is_none() {
            return entries.pop().map_or_else(Value::null, |(_, value)| value);
        }
        if self.selection.is_bottom {
            entries.reverse();
        }
        let mut array = DocBuilder::new_array();
        entries.iter().for_each(|(_, value)| array.push(value.as_ref()));
        array.finish_value()
    }
}
