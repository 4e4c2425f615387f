//! Two tables that tell when the sibling order can serve a query. A document has at most one entry
//! in each, which ends with its row.
//!
//! | Table | Present | Entries |
//! |---|---|---|
//! | order arrays | with a sort document or a collation | Documents with an array on the path of an order field. A query sorts them by one element, while siblings compare the whole array. |
//! | collated ids | with a collation | Documents whose `_id` the collation applies to, by its collated key. A query under the collation matches the children of every node with an equal id. |

use std::ops::Range;

use super::definition::{TreeIndex, id_of};
use super::layout::{COLLATED_IDS, ORDER_ARRAYS};
use crate::contract::change::Change;
use crate::contract::context::{ReadContext, WriteContext};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::error::Result;
use crate::key::Collation;
use crate::storage::RowId;
use crate::support::bulk_loader::Loader;

/// The numbers of the auxiliary tables that `index` has.
#[inline]
pub(super) fn list_tables(index: &TreeIndex) -> Range<u32> {
    let table_count =
        u32::from(index.order.tracks_arrays) + u32::from(index.order.get_collation().is_some());
    ORDER_ARRAYS..ORDER_ARRAYS + table_count
}

fn make_entry(index: &TreeIndex, table: u32, row: RowId, document: DocRef<'_>) -> Option<Vec<u8>> {
    let mut entry = Vec::new();
    match (table, index.order.get_collation()) {
        (ORDER_ARRAYS, _) if index.order.has_array(document) => {}
        (COLLATED_IDS, Some(collation)) if Collation::applies_to(id_of(document)) => {
            collation.encode(id_of(document), &mut entry);
        }
        _ => return None,
    }
    entry.extend_from_slice(&row.to_be_bytes());
    Some(entry)
}

#[inline]
pub(super) fn apply(
    index: &TreeIndex,
    context: &mut WriteContext<'_>,
    change: &Change<'_>,
) -> Result<()> {
    for table in list_tables(index) {
        // An update keeps the `_id`.
        if table == COLLATED_IDS && change.old.is_some() && change.new.is_some() {
            continue;
        }
        match [change.old, change.new].map(|it| make_entry(index, table, change.row, it?)) {
            [None, Some(entry)] => _ = context.put(table, &entry, &[])?,
            [Some(entry), None] => _ = context.delete(table, &entry)?,
            _ => {}
        }
    }
    Ok(())
}

pub(super) fn build(index: &TreeIndex, context: &mut WriteContext<'_>) -> Result<()> {
    list_tables(index)
        .try_for_each(|table| Loader::load(context, table, make_emitter(index, table)))
}

pub(super) fn verify(
    index: &TreeIndex,
    context: ReadContext<'_>,
    report: &mut dyn FnMut(String),
) -> Result<()> {
    list_tables(index)
        .try_for_each(|table| Loader::verify(context, table, make_emitter(index, table), report))
}

fn make_emitter(
    index: &TreeIndex,
    table: u32,
) -> impl FnMut(RowId, DocRef<'_>, &mut Loader) -> Result<()> {
    move |row, document, loader| {
        if let Some(entry) = make_entry(index, table, row, document) {
            loader.push(&entry, &[]);
        }
        Ok(())
    }
}

pub(super) fn has_order_arrays(context: ReadContext<'_>) -> Result<bool> {
    Ok(!context.tree(ORDER_ARRAYS).is_empty()?)
}

pub(super) fn has_collated_ids(context: ReadContext<'_>) -> Result<bool> {
    Ok(!context.tree(COLLATED_IDS).is_empty()?)
}

/// The row of the node whose `_id` equals `id` under `collation`, if there is exactly one.
pub(super) fn find_only_equal_id(
    context: ReadContext<'_>,
    collation: &Collation,
    id: ValueRef<'_>,
) -> Result<Option<RowId>> {
    let (mut key, mut rows) = (Vec::new(), Vec::new());
    collation.encode(id, &mut key);
    context.tree(COLLATED_IDS).with_prefix(&key)?.next_rows(&mut rows, 2)?;
    Ok(if let [row] = rows[..] { Some(row) } else { None })
}
