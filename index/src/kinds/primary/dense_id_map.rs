//! Finds the rows of dense integer ids by arithmetic, which spares a search of the tree of ids.
//!
//! The table is an array from id to row plus one. A bulk build fills it, and after that only a
//! delete touches it, so an insert pays nothing. Zero says nothing: the tree has every id.

use crate::contract::context::{ReadContext, WriteContext};
use crate::contract::dense_id::{TABLE, decode, number_of};
use crate::document::borrowed::ValueRef;
use crate::error::Result;
use crate::storage::{Layout, MAX_RECORD_BYTES, RowId};

pub(crate) const LAYOUT: Layout = Layout::Array(size_of::<DenseIdRecord>() as u16);

type DenseIdRecord = [u8; size_of::<RowId>()];

const PAGE_SLOTS: usize = MAX_RECORD_BYTES / size_of::<DenseIdRecord>();

/// Larger ids are left out, which bounds the table at about 8 bytes for each row.
fn bound(rows: u64) -> usize {
    2 * rows.min(i32::MAX as u64 / 2) as usize + PAGE_SLOTS
}

/// The table as a bulk build gathers it.
pub(crate) struct DenseIdMap {
    slots: Vec<DenseIdRecord>,
    bound: usize,
}

impl DenseIdMap {
    pub fn new(documents: u64) -> Self {
        Self { slots: Vec::new(), bound: bound(documents) }
    }

    /// Returns whether the id gets a shortcut.
    #[inline]
    pub fn add(&mut self, id: ValueRef<'_>, row: RowId) -> bool {
        let Some(at) = number_of(id).map(|at| at as usize).filter(|at| *at < self.bound) else {
            return false;
        };
        if at >= self.slots.len() {
            self.slots.resize((at + 1).next_multiple_of(PAGE_SLOTS), DenseIdRecord::default());
        }
        self.slots[at] = row.wrapping_add(1).to_le_bytes();
        true
    }

    /// The ids with their rows, ascending.
    pub fn iter(&self) -> impl Iterator<Item = (u32, RowId)> {
        (0..).zip(&self.slots).filter_map(|(id, slot)| Some((id, decode(slot)?)))
    }

    pub fn write(self, context: &mut WriteContext<'_>) -> Result<()> {
        let mut pages = (0..).step_by(PAGE_SLOTS).zip(self.slots.chunks(PAGE_SLOTS));
        pages.try_for_each(|(first, slots)| context.patch(TABLE, first, 0, slots.as_flattened()))
    }
}

/// Clears the record of a deleted id.
pub(crate) fn forget(context: &mut WriteContext<'_>, id: ValueRef<'_>) -> Result<()> {
    match number_of(id) {
        Some(number) if decode(context.read().record(TABLE, number)?).is_some() => {
            context.patch(TABLE, number, 0, &DenseIdRecord::default())
        }
        _ => Ok(()),
    }
}

/// Reports the records that lead elsewhere than to the document with their id.
pub(crate) fn verify(context: ReadContext<'_>, report: &mut dyn FnMut(String)) -> Result<()> {
    let mut start = Some(0);
    while let Some(number) = start.map_or(Ok(None), |it| context.find_next_record(TABLE, it))? {
        start = number.checked_add(1);
        if let Some(row) = decode(context.record(TABLE, number)?)
            && context.try_document(row)?.and_then(|found| number_of(found.id()?)) != Some(number)
        {
            report(format!("the shortcut of id {number} leads to the wrong document"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use bson::doc;

    use super::*;
    use crate::kinds::primary::PrimaryIndex;
    use crate::testing::collection::MemoryCollection;

    #[test]
    fn a_check_reports_a_shortcut_to_another_document_or_to_none() -> Result<()> {
        let mut collection = MemoryCollection::new(Box::new(PrimaryIndex));
        collection.load((0..10).map(|id| doc! { "_id": id }))?;
        assert_eq!(collection.verify()?, [""; 0]);
        collection.write().patch(TABLE, 3, 0, &5u32.to_le_bytes())?;
        collection.write().patch(TABLE, 20, 0, &99u32.to_le_bytes())?;
        collection.write().patch(TABLE, u32::MAX, 0, &1u32.to_le_bytes())?;
        let wrong = |id| format!("the shortcut of id {id} leads to the wrong document");
        assert_eq!(collection.verify()?, [3, 20, u32::MAX].map(wrong));
        Ok(())
    }
}
