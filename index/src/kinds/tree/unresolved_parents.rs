//! Nodes whose parent does not exist, which a transaction may hold but not commit.
//!
//! Each sits at the top level after the last root, and has an entry here under a reason, the
//! missing id and its own row. Under `adopt`, a deleted node also leaves a note of its own parent's
//! key, so that its children can find a survivor. The table is empty in every committed state.

use bson::Bson;

use super::definition::{OnDelete, TreeIndex, id_of};
use super::layout::UNRESOLVED_PARENTS;
use crate::contract::change::FollowUp;
use crate::contract::context::{ReadContext, WriteContext};
use crate::document::borrowed::ValueRef;
use crate::error::{Error, Result};
use crate::key;
use crate::storage::{Direction, RowId, trailing_row};

/// Why a node waits.
#[derive(Clone, Copy)]
pub(super) enum MissingParentReason {
    /// Its parent was deleted, so `onDelete` applies.
    Orphaned = 0,
    /// It names a parent that has not arrived.
    Early = 1,
}

/// The first byte of a note's key, which sorts after those of the reasons.
const NOTE: u8 = 2;

/// The most entries that are read in one go.
const BATCH: usize = 1024;

fn prefix(tag: u8, id: &[u8]) -> Vec<u8> {
    [&[tag], id].concat()
}

fn entry(reason: MissingParentReason, missing: &[u8], row: RowId) -> Vec<u8> {
    [&[reason as u8], missing, &row.to_be_bytes()].concat()
}

/// Whether the table is empty, as it nearly always is.
#[inline]
pub(super) fn is_idle(context: ReadContext<'_>) -> Result<bool> {
    context.tree(UNRESOLVED_PARENTS).is_empty()
}

/// Appends the nodes that name `missing` as their parent, which does not exist.
pub(super) fn append_children(
    context: ReadContext<'_>,
    missing: ValueRef<'_>,
    rows: &mut Vec<RowId>,
) -> Result<()> {
    for reason in [MissingParentReason::Orphaned, MissingParentReason::Early] {
        let prefix = prefix(reason as u8, &key::of(missing));
        context.tree(UNRESOLVED_PARENTS).with_prefix(&prefix)?.next_rows(rows, usize::MAX)?;
    }
    Ok(())
}

pub(super) fn add(
    context: &mut WriteContext<'_>,
    reason: MissingParentReason,
    missing: ValueRef<'_>,
    row: RowId,
) -> Result<()> {
    context.put(UNRESOLVED_PARENTS, &entry(reason, &key::of(missing), row), &[]).map(drop)
}

pub(super) fn remove(
    context: &mut WriteContext<'_>,
    missing: ValueRef<'_>,
    row: RowId,
) -> Result<()> {
    let missing = key::of(missing);
    if context.delete(UNRESOLVED_PARENTS, &entry(MissingParentReason::Orphaned, &missing, row))? {
        return shorten_notes(context, &missing);
    }
    context.delete(UNRESOLVED_PARENTS, &entry(MissingParentReason::Early, &missing, row)).map(drop)
}

/// Takes some of the nodes that wait for `id` off the table, now that it has arrived.
pub(super) fn claim(context: &mut WriteContext<'_>, id: ValueRef<'_>) -> Result<Vec<RowId>> {
    let (id, mut rows) = (key::of(id), Vec::new());
    context.delete(UNRESOLVED_PARENTS, &prefix(NOTE, &id))?;
    for reason in [MissingParentReason::Orphaned, MissingParentReason::Early] {
        let start = rows.len();
        let table = context.read().tree(UNRESOLVED_PARENTS);
        table.with_prefix(&prefix(reason as u8, &id))?.next_rows(&mut rows, BATCH)?;
        for &row in &rows[start..] {
            context.delete(UNRESOLVED_PARENTS, &entry(reason, &id, row))?;
        }
    }
    Ok(rows)
}

/// Notes where the deleted node `id` hung. A root's note is empty.
pub(super) fn note(
    context: &mut WriteContext<'_>,
    id: ValueRef<'_>,
    parent: Option<ValueRef<'_>>,
) -> Result<()> {
    let parent = parent.map(key::of);
    context
        .put(UNRESOLVED_PARENTS, &prefix(NOTE, &key::of(id)), parent.as_deref().unwrap_or_default())
        .map(drop)
}

/// The keys that the notes lead through from `start`. The last is that of the nearest ancestor
/// that was not deleted, or empty if there is none.
fn trail<'a>(context: ReadContext<'a>, start: &'a [u8]) -> Result<Vec<&'a [u8]>> {
    let (table, mut keys) = (context.tree(UNRESOLVED_PARENTS), vec![start]);
    // Writes that name deleted parents can tie the notes in a loop, which then ends at a missing id.
    for _ in 0..table.len()? {
        let Some(next) = table.get(&prefix(NOTE, keys[keys.len() - 1]))? else { break };
        keys.push(next);
    }
    Ok(keys)
}

/// Points each note of a trail at its end, so that adopting out of a long chain takes linear time.
fn shorten_notes(context: &mut WriteContext<'_>, start: &[u8]) -> Result<()> {
    let keys: Vec<_> = trail(context.read(), start)?.into_iter().map(<[u8]>::to_vec).collect();
    if let [indirect @ .., _, end] = keys.as_slice() {
        for id in indirect {
            context.put(UNRESOLVED_PARENTS, &prefix(NOTE, id), end)?;
        }
    }
    Ok(())
}

/// What `onDelete` asks for the next few orphans.
pub(super) fn follow_ups(index: &TreeIndex, context: ReadContext<'_>) -> Result<Vec<FollowUp>> {
    let (mut writes, mut work) = (Vec::new(), 0);
    if index.on_delete == OnDelete::Refuse || is_idle(context)? {
        return Ok(writes);
    }
    let mut orphans =
        context.tree(UNRESOLVED_PARENTS).with_prefix(&[MissingParentReason::Orphaned as u8])?;
    while work < BATCH
        && let Some((entry, _)) = orphans.next()?
    {
        let row = trailing_row(entry)?;
        let set_parent = |id| FollowUp::Set(row, index.parent.clone(), id);
        work += 1;
        writes.push(match index.on_delete {
            OnDelete::Cascade => FollowUp::Delete(row),
            OnDelete::Adopt => {
                let keys = trail(context, entry.get(1..entry.len() - 4).unwrap_or_default())?;
                work += keys.len();
                set_parent(id_with_key(context, keys[keys.len() - 1])?)
            }
            OnDelete::Detach | OnDelete::Refuse => set_parent(Bson::Null),
        });
    }
    Ok(writes)
}

/// The id that encodes to `key`, in the type that its document gives it.
fn id_with_key(context: ReadContext<'_>, key: &[u8]) -> Result<Bson> {
    if key.is_empty() {
        return Ok(Bson::Null);
    }
    match context.row_of_key(key)? {
        Some(row) => id_of(context.document(row)?).to_bson(),
        None => key::decode(key)?.0.as_ref().to_bson(),
    }
}

/// Fails if any node still waits, and otherwise drops the notes.
pub(super) fn finish(index: &TreeIndex, context: &mut WriteContext<'_>) -> Result<()> {
    if is_idle(context.read())? {
        return Ok(());
    }
    let read = context.read();
    if let Some((entry, _)) =
        read.tree(UNRESOLVED_PARENTS).range(&[], Some(&[NOTE]), Direction::Ascending)?.next()?
    {
        let document = read.document(trailing_row(entry)?)?;
        let child = Box::new(id_of(document).to_bson()?);
        let parent = Box::new(index.parent_id(document).unwrap_or(ValueRef::NULL).to_bson()?);
        return Err(match entry[0] == MissingParentReason::Orphaned as u8 {
            true => Error::HasChildren { id: parent, child },
            false => Error::MissingParent { id: child, parent },
        });
    }
    context.clear(UNRESOLVED_PARENTS)
}
