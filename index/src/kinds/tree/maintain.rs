//! What an insert, an update or a delete means for the tour, and which of them are refused.
//!
//! The tour is a forest at every moment: a write that would close a cycle is refused before
//! anything changes, even one whose cycle runs through nodes that still wait for it.

use super::definition::{OnDelete, TreeIndex, id_of};
use super::layout::{PARENTS, Parent};
use super::siblings::search_for_document;
use super::splice::{add_leaf, move_subtree, remove_node, set_values};
use super::unresolved_parents::MissingParentReason;
use super::{auxiliary_tables, unresolved_parents};
use crate::contract::change::Change;
use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::hierarchy::check_field_retained;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::error::{Error, Result};
use crate::storage::RowId;

pub(super) fn admit(
    index: &TreeIndex,
    context: ReadContext<'_>,
    change: &Change<'_>,
) -> Result<()> {
    let Some(new) = change.new else { return Ok(()) };
    check_field_retained(change, &index.parent, "make it a root")?;
    for (order, _) in index.order.get_fields() {
        check_field_retained(change, order, "reset its position among its siblings")?;
    }
    let (id, old_parent) = (id_of(new), change.old.and_then(|old| index.parent_id(old)));
    let Some(parent_id) = index.parent_id(new) else { return Ok(()) };
    if old_parent == Some(parent_id) {
        return Ok(());
    }
    index.check_parent_id(new)?;
    if parent_id == id {
        return Err(Error::Cycle(vec![id.to_bson()?; 2]));
    }
    // A new node has no descendants but those that wait for it.
    if change.old.is_none() && unresolved_parents::is_idle(context)? {
        // Asking for the parent's record starts to load it, while the document is stored.
        context.row_of(parent_id)?.map(|parent| index.tour(context).node(parent)).transpose()?;
        return Ok(());
    }
    let Some(parent) = context.row_of(parent_id)? else { return Ok(()) };
    let tour = index.tour(context);
    let levels = if change.old.is_some() {
        tour.distance(change.row, parent)?.map(|distance| distance.saturating_sub(1))
    } else {
        let depth = tour.depth(parent)?;
        let top = context.document(tour.ancestor(parent, depth)?.unwrap_or(parent))?;
        (index.parent_id(top) == Some(id)).then_some(depth)
    };
    let Some(levels) = levels else { return Ok(()) };
    let mut cycle = vec![id.to_bson()?, parent_id.to_bson()?];
    for row in index.nodes(context).ancestors(parent, levels)? {
        cycle.push(id_of(context.document(row)?).to_bson()?);
    }
    cycle.push(id.to_bson()?);
    Err(Error::Cycle(cycle))
}

pub(super) fn apply(
    index: &TreeIndex,
    context: &mut WriteContext<'_>,
    change: &Change<'_>,
) -> Result<()> {
    auxiliary_tables::apply(index, context, change)?;
    match (change.old, change.new) {
        (None, Some(new)) => insert(index, context, change.row, new),
        (Some(old), Some(new)) => update(index, context, change.row, old, new),
        (Some(old), None) => delete(index, context, change.row, old),
        (None, None) => Ok(()),
    }
}

/// Looks up a node's parent, and puts the node on the waiting list if there is none.
fn resolve(context: &mut WriteContext<'_>, row: RowId, id: Option<ValueRef<'_>>) -> Result<Parent> {
    let Some(id) = id else { return Ok(Parent::None) };
    match context.read().row_of(id)? {
        Some(parent) => Ok(Parent::NodeRecord(parent)),
        None => unresolved_parents::add(context, MissingParentReason::Early, id, row)
            .map(|()| Parent::Missing),
    }
}

fn insert(
    index: &TreeIndex,
    context: &mut WriteContext<'_>,
    row: RowId,
    new: DocRef<'_>,
) -> Result<()> {
    let is_awaited = !unresolved_parents::is_idle(context.read())?;
    let parent = resolve(context, row, index.parent_id(new))?;
    let slot = search_for_document(index, context.read(), parent, new).slot()?;
    add_leaf(context, &index.shape, (row, parent, &index.values(new)), slot)?;
    while is_awaited
        && let children = unresolved_parents::claim(context, id_of(new))?
        && !children.is_empty()
    {
        for child in children {
            let (read, parent) = (context.read(), Parent::NodeRecord(row));
            let slot = search_for_document(index, read, parent, read.document(child)?).slot()?;
            move_subtree(context, &index.shape, child, parent, slot)?;
        }
    }
    Ok(())
}

fn update(
    index: &TreeIndex,
    context: &mut WriteContext<'_>,
    row: RowId,
    old: DocRef<'_>,
    new: DocRef<'_>,
) -> Result<()> {
    let values = index.values(new);
    if values != index.values(old) {
        set_values(context, &index.shape, row, &values)?;
    }
    let (old_id, new_id) = (index.parent_id(old), index.parent_id(new));
    if old_id == new_id && index.order.have_equal_fields(old, new) {
        return Ok(());
    }
    let mut parent = index.tour(context.read()).parent(row)?;
    let slot = if old_id != new_id {
        if let (Parent::Missing, Some(missing)) = (parent, old_id) {
            unresolved_parents::remove(context, missing, row)?;
        }
        parent = resolve(context, row, new_id)?;
        Some(search_for_document(index, context.read(), parent, new).slot()?)
    } else if parent == Parent::Missing {
        None
    } else {
        search_for_document(index, context.read(), parent, new).new_slot(row)?
    };
    slot.map_or(Ok(()), |slot| move_subtree(context, &index.shape, row, parent, slot))
}

fn delete(
    index: &TreeIndex,
    context: &mut WriteContext<'_>,
    row: RowId,
    old: DocRef<'_>,
) -> Result<()> {
    let nodes = index.nodes(context.read());
    let children = nodes.children(Some(row))?.into_rows()?;
    if let (Parent::Missing, Some(missing)) = (nodes.tour.parent(row)?, index.parent_id(old)) {
        unresolved_parents::remove(context, missing, row)?;
    }
    remove_node(context, &index.shape, row)?;
    for child in children {
        context.patch(PARENTS, child, 0, &Parent::Missing.encode())?;
        unresolved_parents::add(context, MissingParentReason::Orphaned, id_of(old), child)?;
    }
    if index.on_delete == OnDelete::Adopt && !unresolved_parents::is_idle(context.read())? {
        unresolved_parents::note(context, id_of(old), index.parent_id(old))?;
    }
    Ok(())
}
