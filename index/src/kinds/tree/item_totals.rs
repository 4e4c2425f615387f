//! Counts and roll-ups of items, the documents that name nodes in a field, for every subtree at once.
//!
//! An item is added at each node that it names. If it names several, it is subtracted once at the
//! lowest common ancestor of each two that are adjacent in depth-first order. The sum over any
//! subtree then includes it once, or not at all.

use bson::Decimal128;
use bson::spec::ElementType;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::reader::Nodes;
use super::summary::count_value;
use crate::contract::rollup::Rollup;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::owned::Value;
use crate::document::path::Path;
use crate::document::sum_accumulator::SumAccumulator;
use crate::error::Result;
use crate::storage::RowId;

/// The count of some items, and the roll-up of one of their fields.
#[derive(Clone, Debug, Default)]
pub struct ItemAccumulator<'a> {
    item_count: i64,
    number_count: i64,
    sum: SumAccumulator,
    min_and_max: Option<(ValueRef<'a>, ValueRef<'a>)>,
}

impl<'a> ItemAccumulator<'a> {
    /// Adds an item whose rolled-up field has `value`.
    #[inline(always)]
    pub fn add_item(&mut self, value: Option<ValueRef<'a>>) {
        self.item_count += 1;
        if let Some(value) = value.filter(|value| self.sum.add_value(*value)) {
            self.number_count += 1;
            self.extend_range(value, value);
        }
    }

    /// Cancels an item that is added twice below this node. That leaves the minimum and the
    /// maximum as they are, and an infinite or NaN sum too.
    fn subtract_duplicate(&mut self, value: Option<ValueRef<'_>>) {
        self.item_count -= 1;
        let Some(value) = value.filter(|value| value.is_number()) else { return };
        self.number_count -= 1;
        // `!n + 1` is `-n`, and neither term overflows the type of `n`.
        let (negated, carry) = match (value.as_i64(), value.as_decimal128(), value.as_f64()) {
            (Some(integer), ..) if value.element_type() == ElementType::Int32 => {
                (Value::from(!(integer as i32)), 1)
            }
            (Some(integer), ..) => (Value::from(!integer), 1),
            (_, Some(decimal), _) if crate::document::decimal::to_big_decimal(value).is_some() => {
                let bits = u128::from_le_bytes(decimal.bytes()) ^ 1 << 127;
                (Decimal128::from_bytes(bits.to_le_bytes()).into(), 0)
            }
            (_, None, Some(double)) if double.is_finite() => (Value::from(-double), 0),
            _ => return,
        };
        self.sum.add_value(negated.as_ref());
        self.sum.add_value(Value::from(carry).as_ref());
    }

    #[inline(always)]
    fn extend_range(&mut self, low: ValueRef<'a>, high: ValueRef<'a>) {
        let (min, max) = self.min_and_max.get_or_insert((low, high));
        // Equal numbers of different types are ordered by type, so the order of items has no effect.
        let compare = |a: ValueRef<'_>, b: ValueRef<'_>| {
            a.compare(b).then_with(|| (a.element_type() as u8).cmp(&(b.element_type() as u8)))
        };
        if compare(low, *min).is_lt() {
            *min = low;
        }
        if compare(high, *max).is_gt() {
            *max = high;
        }
    }

    fn merge_from(&mut self, other: &Self) {
        self.item_count += other.item_count;
        self.number_count += other.number_count;
        self.sum.merge_from(&other.sum);
        if let Some((min, max)) = other.min_and_max {
            self.extend_range(min, max);
        }
    }

    /// The number of items.
    pub fn get_item_count(&self) -> u64 {
        self.item_count.unsigned_abs()
    }

    /// The value of the `$meta` `rollup`, or of `itemCount`.
    pub fn to_meta_value(&self, is_rollup: bool) -> Result<Value> {
        if is_rollup {
            self.to_rollup()?.to_value()
        } else {
            Ok(count_value(self.get_item_count()))
        }
    }

    /// The roll-up of their numbers.
    pub fn to_rollup(&self) -> Result<Rollup> {
        Rollup::new(self.number_count.unsigned_abs(), &self.sum.to_value(), self.min_and_max)
    }
}

/// The items of every subtree of a forest.
#[derive(Debug)]
pub struct ItemTotals<'a> {
    /// An index of `accumulators` for each node whose subtree has an item.
    indexes: HashMap<RowId, u32>,
    /// The first is empty.
    accumulators: Vec<ItemAccumulator<'a>>,
}

impl<'a> ItemTotals<'a> {
    /// The items that name `row` or one of its descendants.
    #[inline]
    pub fn get_subtree_items(&self, row: RowId) -> &ItemAccumulator<'a> {
        &self.accumulators[self.indexes.get(&row).map_or(0, |index| *index as usize)]
    }

    /// The number of nodes whose subtree has an item.
    pub fn get_node_count(&self) -> usize {
        self.indexes.len()
    }

    #[inline]
    fn get_or_add_index(&mut self, row: RowId) -> usize {
        *self.indexes.entry(row).or_insert_with(|| {
            self.accumulators.push(ItemAccumulator::default());
            self.accumulators.len() as u32 - 1
        }) as usize
    }
}

impl<'a> Nodes<'a> {
    /// Totals `items` for every subtree. `reference` holds the id or ids of an item's nodes, and
    /// `field` the number to roll up.
    pub fn compute_item_totals(
        self,
        items: impl Iterator<Item = Result<DocRef<'a>>>,
        reference: &Path,
        field: Option<&Path>,
    ) -> Result<ItemTotals<'a>> {
        let accumulators = vec![ItemAccumulator::default()];
        let mut totals = ItemTotals { indexes: HashMap::default(), accumulators };
        // Items of one node are often adjacent, and then need one look-up together.
        let mut previous: Option<(ValueRef<'a>, Option<usize>)> = None;
        for item in items {
            let item = item?;
            let value = field.and_then(|field| field.get(item));
            let Some(id) = reference.get(item).filter(|id| !id.is_array() && !id.is_null()) else {
                self.add_shared_item(&mut totals, item, reference, value)?;
                continue;
            };
            let index = match previous {
                Some((previous_id, index)) if previous_id.is_identical(id) => index,
                _ => self.tour.context.row_of(id)?.map(|row| totals.get_or_add_index(row)),
            };
            previous = Some((id, index));
            if let Some(index) = index {
                totals.accumulators[index].add_item(value);
            }
        }
        // In reverse depth-first order, a node comes after all its descendants.
        for row in self.walk(None, 0..=u32::MAX)?.into_rows()?.into_iter().rev() {
            if let Some(&index) = totals.indexes.get(&row)
                && let Some(parent) = self.parent(row)?
            {
                let indexes = [totals.get_or_add_index(parent), index as usize];
                if let Ok([parent, child]) = totals.accumulators.get_disjoint_mut(indexes) {
                    parent.merge_from(child);
                }
            }
        }
        Ok(totals)
    }

    /// Adds an item that names any number of nodes.
    fn add_shared_item(
        self,
        totals: &mut ItemTotals<'a>,
        item: DocRef<'a>,
        reference: &Path,
        value: Option<ValueRef<'a>>,
    ) -> Result<()> {
        let mut ids = SmallVec::<[ValueRef<'a>; 4]>::new();
        reference.for_each(item, |found| ids.extend(found.value().filter(|id| !id.is_null())));
        let mut named_nodes = SmallVec::<[(u64, RowId); 4]>::new();
        for id in ids.into_iter().filter(|id| !id.is_array()) {
            if let Some(row) = self.tour.context.row_of(id)? {
                named_nodes.push((self.tour.place(row)?.0, row));
            }
        }
        named_nodes.sort_unstable();
        named_nodes.dedup();
        for &(_, row) in &named_nodes {
            let index = totals.get_or_add_index(row);
            totals.accumulators[index].add_item(value);
        }
        for pair in named_nodes.windows(2) {
            if let Some(ancestor) = self.lowest_common_ancestor(pair[0].1, pair[1].1)? {
                let index = totals.get_or_add_index(ancestor);
                totals.accumulators[index].subtract_duplicate(value);
            }
        }
        Ok(())
    }
}
