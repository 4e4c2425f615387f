//! The changes that a tour can undergo: a leaf comes, a node goes, a subtree moves.
//!
//! A node with no children always has a single marker, so a forest has exactly one tour.

use smallvec::SmallVec;

use super::editor::Editor;
use super::euler_tour::{EulerTour, TourItem, TourPosition};
use super::layout::{
    ENTRY_NODES_AT, ENTRY_SUMMARIES_AT, HEADER_BYTES, INNER, LEAVES, NODE_BYTES, NODES, PARENTS,
    Parent, RecordLayout, TOKEN_BYTES, TourToken, VALUES, damaged, word,
};
use super::summary::add_values;
use crate::contract::context::WriteContext;
use crate::error::Result;
use crate::storage::Direction::{Ascending, Descending};
use crate::storage::RowId;

/// A place for a subtree.
#[derive(Clone, Copy, Debug)]
pub(super) enum SiblingPosition {
    /// Just before this sibling.
    Before(RowId),
    /// After the children of this node.
    LastUnder(RowId),
    /// At the end of the tour.
    End,
}

/// A gap, named by the item on one side of it.
#[derive(Clone, Copy)]
struct TourGap {
    item: TourItem,
    is_after: bool,
}

impl TourGap {
    /// The gap of a slot, unless the tour is empty.
    fn of(tour: EulerTour<'_>, slot: SiblingPosition) -> Result<Option<Self>> {
        Ok(match slot {
            SiblingPosition::Before(row) => {
                Some(Self { item: TourItem::Opening(row), is_after: false })
            }
            SiblingPosition::LastUnder(row) => {
                Some(Self { item: TourItem::Closing(row), is_after: false })
            }
            SiblingPosition::End => tour
                .last_child(None)?
                .map(|row| Self { item: TourItem::Closing(row), is_after: true }),
        })
    }

    fn find(self, tour: EulerTour<'_>) -> Result<TourPosition> {
        tour.find(self.item).map(|spot| if self.is_after { spot.after() } else { spot })
    }
}

/// Adds a node with no children. `values` are its encoded roll-up values.
///
/// A leaf changes no net or least depth, so while its block has room each entry above just counts
/// it in.
pub(super) fn add_leaf(
    context: &mut WriteContext<'_>,
    shape: &RecordLayout,
    (row, parent, values): (RowId, Parent, &[u8]),
    slot: SiblingPosition,
) -> Result<()> {
    let tour = EulerTour::new(context.read(), shape);
    let gap = TourGap::of(tour, slot)?;
    let spot = gap.map(|gap| gap.find(tour)).transpose()?;
    let mut record = [0; NODE_BYTES];
    spot.inspect(|spot| TourToken::leaf(row).link_to(spot.block, &mut record));

    let (before, after) = spot.map(|spot| tour.around(spot)).transpose()?.unwrap_or_default();
    let mut tail = SmallVec::<[u8; 512]>::new();
    match (slot, TourToken::all(after).next()) {
        (SiblingPosition::LastUnder(parent), Some(marker)) if marker.opens() => {
            let markers =
                [TourToken::enter(parent), TourToken::leaf(row), TourToken::leave(parent)];
            tail.extend_from_slice(markers.map(TourToken::encode).as_flattened());
            tail.extend_from_slice(&after[TOKEN_BYTES..]);
        }
        _ => {
            tail.extend_from_slice(&TourToken::leaf(row).encode());
            tail.extend_from_slice(after);
        }
    }
    let (kept, length) = (before.len(), (before.len() + tail.len()) / TOKEN_BYTES);
    context.patch(NODES, row, 0, &record)?;
    context.patch(PARENTS, row, 0, &parent.encode())?;
    if values.iter().any(|&byte| byte != 0) {
        context.patch(VALUES, row, 0, values)?;
    }

    let Some(TourPosition { mut block, .. }) = spot else {
        let mut editor = Editor::new(context, shape);
        let block = editor.add_child(TourPosition { block: editor.tour().root()?, index: 0 })?;
        editor.insert(TourPosition { block, index: 0 }, &tail)?;
        return editor.finish();
    };
    if length > shape.leaf_capacity {
        let mut editor = Editor::new(context, shape);
        editor.draft(block)?.splice(kept.., tail);
        return editor.finish();
    }
    context.patch(LEAVES, block.number, 0, &[length as u8])?;
    context.patch(LEAVES, block.number, HEADER_BYTES + kept, &tail)?;

    let (stride, mut totals) = (shape.stride(1), tail);
    while let tour = EulerTour::new(context.read(), shape)
        && let Some(entry) = tour.above(block)?
    {
        totals.clear();
        totals.extend_from_slice(&tour.around(entry)?.1[ENTRY_NODES_AT..stride]);
        let (nodes, summaries) = totals.split_at_mut(ENTRY_SUMMARIES_AT - ENTRY_NODES_AT);
        nodes.copy_from_slice(&word(nodes, 0).wrapping_add(1).to_le_bytes());
        add_values(summaries, values);
        block = entry.block;
        let at = HEADER_BYTES + entry.index * stride + ENTRY_NODES_AT;
        context.patch(INNER, block.number, at, &totals)?;
    }
    Ok(())
}

/// Changes the roll-up values of a node.
pub(super) fn set_values(
    context: &mut WriteContext<'_>,
    shape: &RecordLayout,
    row: RowId,
    values: &[u8],
) -> Result<()> {
    context.patch(VALUES, row, 0, values)?;
    let mut editor = Editor::new(context, shape);
    editor.draft(editor.tour().home(TourItem::Opening(row))?)?;
    editor.finish()
}

/// Moves the subtree of `row` to a slot outside it, which belongs to `parent`.
pub(super) fn move_subtree(
    context: &mut WriteContext<'_>,
    shape: &RecordLayout,
    row: RowId,
    parent: Parent,
    slot: SiblingPosition,
) -> Result<()> {
    let bereft = left_childless(EulerTour::new(context.read(), shape), row)?;
    context.patch(PARENTS, row, 0, &parent.encode())?;
    let mut editor = Editor::new(context, shape);
    if let SiblingPosition::LastUnder(parent) = slot
        && editor.tour().last_child(Some(parent))?.is_none()
    {
        let spot = editor.tour().find(TourItem::Opening(parent))?;
        editor.take(spot, 1)?;
        let markers = [TourToken::enter(parent), TourToken::leave(parent)].map(TourToken::encode);
        editor.insert(spot, markers.as_flattened())?;
    }
    splice(&mut editor, TourItem::Opening(row), TourItem::Closing(row), slot)?;
    if let Some(bereft) = bereft {
        make_leaf(&mut editor, bereft)?;
    }
    editor.finish()
}

/// Removes a node. Its children go to the end of the tour, and the caller marks them as waiting.
pub(super) fn remove_node(
    context: &mut WriteContext<'_>,
    shape: &RecordLayout,
    row: RowId,
) -> Result<()> {
    let mut editor = Editor::new(context, shape);
    let tour = editor.tour();
    let bereft = left_childless(tour, row)?;
    if let (Some(first), Some(last)) = (tour.first_child(Some(row))?, tour.last_child(Some(row))?) {
        splice(
            &mut editor,
            TourItem::Opening(first),
            TourItem::Closing(last),
            SiblingPosition::End,
        )?;
        remove_marker(&mut editor, TourItem::Closing(row))?;
    }
    remove_marker(&mut editor, TourItem::Opening(row))?;
    if let Some(bereft) = bereft {
        make_leaf(&mut editor, bereft)?;
    }
    editor.finish()?;
    context.patch(PARENTS, row, 0, &Parent::None.encode())?;
    if shape.fields > 0 {
        context.patch(VALUES, row, 0, &SmallVec::<[u8; 32]>::from_elem(0, shape.value_bytes()))?;
    }
    context.patch(NODES, row, 0, &[0; NODE_BYTES])
}

/// Moves the stretch from `first` to `last`. While it spans blocks, three cuts turn it into a
/// stretch of whole blocks, which is a stretch of entries one level up.
fn splice(
    editor: &mut Editor<'_, '_>,
    mut first: TourItem,
    mut last: TourItem,
    slot: SiblingPosition,
) -> Result<()> {
    let mut to = TourGap::of(editor.tour(), slot)?.ok_or_else(|| damaged("has lost its nodes"))?;
    while !gather(editor, first, last)? {
        editor.cut(editor.tour().find(first)?)?;
        editor.cut(editor.tour().find(last)?.after())?;
        editor.cut(to.find(editor.tour())?)?;
        for item in [&mut first, &mut last, &mut to.item] {
            *item = TourItem::ChildEntry(editor.tour().home(*item)?);
        }
    }
    let tour = editor.tour();
    let from = tour.find(first)?;
    let count = tour.find(last)?.after().index.checked_sub(from.index);
    editor.transfer(from, count.ok_or_else(|| damaged("is out of order"))?, to.find(tour)?)
}

/// Returns whether the stretch is in one block, after putting it there if it is short and only
/// straddles a boundary. That spares the cuts of this level and of those above.
fn gather(editor: &mut Editor<'_, '_>, first: TourItem, last: TourItem) -> Result<bool> {
    let tour = editor.tour();
    if tour.home(first)? == tour.home(last)? {
        return Ok(true);
    }
    let (from, to) = (tour.find(first)?, tour.find(last)?.after());
    let length = tour.length(from.block)?;
    let (before, after) = (length - from.index, to.index);
    let is_short = before + after <= tour.shape.capacity(from.block.level) * 3 / 4;
    if !is_short || tour.beside(from.block, Ascending)? != Some(to.block) {
        return Ok(false);
    }
    let start_of_second = TourPosition { index: 0, ..to };
    match before <= after {
        true => editor.transfer(from, before, start_of_second)?,
        false => editor.transfer(start_of_second, after, TourPosition { index: length, ..from })?,
    }
    Ok(true)
}

/// The parent of `row`, if it has no other child.
fn left_childless(tour: EulerTour<'_>, row: RowId) -> Result<Option<RowId>> {
    let is_alone =
        tour.sibling(row, Descending)?.is_none() && tour.sibling(row, Ascending)?.is_none();
    Ok(tour.parent(row)?.row().filter(|_| is_alone))
}

/// Joins the two markers of a node that has lost its last child.
fn make_leaf(editor: &mut Editor<'_, '_>, row: RowId) -> Result<()> {
    remove_marker(editor, TourItem::Closing(row))?;
    let spot = editor.tour().find(TourItem::Opening(row))?;
    editor.take(spot, 1)?;
    editor.insert(spot, &TourToken::leaf(row).encode())
}

fn remove_marker(editor: &mut Editor<'_, '_>, marker: TourItem) -> Result<()> {
    let spot = editor.tour().find(marker)?;
    editor.take(spot, 1)?;
    editor.prune(spot.block)
}
