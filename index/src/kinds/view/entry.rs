//! How a row of a view is stored.
//!
//! The key is the emitted key in [collation](crate::kinds::view::collation), the encoded `_id`, and three bytes
//! that number the rows which one document emits under one key. The value holds the same key and
//! id as BSON, so that a query borrows them with their types intact:
//!
//! | Bytes | Content |
//! |---|---|
//! | 4 | the document's row |
//! | 3 | the element types of value, key and id |
//! | 4, 4 | the lengths of value and key |
//! | the rest | the payloads of value, key and id |

use crate::document::borrowed::ValueRef;
use crate::document::encoding::type_of_tag;
use crate::error::Error;
use crate::storage::RowId;

/// Takes the place of the key where the map failed, and the value is then the message.
pub(super) const FAILURE: u8 = 0;
pub(super) const ORDINAL_BYTES: usize = 3;

pub(super) struct StoredEntry<'a> {
    pub(super) row: RowId,
    pub(super) id: ValueRef<'a>,
    pub(super) key: ValueRef<'a>,
    pub(super) value: ValueRef<'a>,
}

impl<'a> StoredEntry<'a> {
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let parts = [self.value, self.key, self.id];
        out.extend_from_slice(&self.row.to_le_bytes());
        out.extend_from_slice(&parts.map(|part| part.element_type() as u8));
        for part in &parts[..2] {
            out.extend_from_slice(&(part.payload().len() as u32).to_le_bytes());
        }
        parts.iter().for_each(|part| out.extend_from_slice(part.payload()));
    }

    /// `None` if the bytes are [`malformed`]. Callers that take it apart at once copy nothing.
    #[inline(always)]
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (row, rest) = bytes.split_first_chunk()?;
        let (&[value_type, key_type, id_type], rest) = rest.split_first_chunk()?;
        let (value_length, rest) = rest.split_first_chunk()?;
        let (key_length, rest) = rest.split_first_chunk()?;
        let (value, rest) = rest.split_at_checked(u32::from_le_bytes(*value_length) as usize)?;
        let (key, id) = rest.split_at_checked(u32::from_le_bytes(*key_length) as usize)?;
        Some(Self {
            row: RowId::from_le_bytes(*row),
            id: ValueRef::new(type_of_tag(id_type)?, id),
            key: ValueRef::new(type_of_tag(key_type)?, key),
            value: ValueRef::new(type_of_tag(value_type)?, value),
        })
    }
}

#[cold]
pub(super) fn malformed() -> Error {
    Error::Inconsistent("a view holds a malformed row".into())
}

/// A view's one table; see [`entry`].
pub(super) const ENTRIES: u32 = 0;
