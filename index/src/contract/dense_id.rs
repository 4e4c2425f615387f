//! The record format of the dense id map: an array from integer `_id` to row id plus one.
//!
//! The primary index writes the array, and every `ReadContext` reads it.

use crate::document::borrowed::ValueRef;
use crate::storage::RowId;

/// The table's number within the index on `_id`.
pub(crate) const TABLE: u32 = 1;

/// The record that an id has or would have.
#[inline]
pub(crate) fn number_of(id: ValueRef<'_>) -> Option<u32> {
    id.as_i64()?.try_into().ok()
}

#[inline]
pub(crate) fn decode(record: &[u8]) -> Option<RowId> {
    RowId::from_le_bytes(*record.first_chunk()?).checked_sub(1)
}
