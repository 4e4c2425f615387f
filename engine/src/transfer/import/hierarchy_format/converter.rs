//! The interface of the converters, and the data structures that they share.

use std::hash::{BuildHasher, Hash, RandomState};

use bson::spec::ElementType;
use cladedb_index::{DocRef, ValueRef, key};

use crate::Result;
use crate::transfer::import::DocumentSink;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::field_path::get_field;

/// The line number of a node that is in the collection, and not in the input.
pub(super) const STORED_LINE: u64 = 0;

pub(super) trait HierarchyConverter {
    /// Receives a row, and either passes it to `sink` or defers it until `finish`.
    fn push_row(&mut self, line: u64, document: DocRef<'_>, sink: DocumentSink<'_>) -> Result<()>;

    fn finish(self: Box<Self>, _sink: DocumentSink<'_>, _notes: &mut Vec<String>) -> Result<()> {
        Ok(())
    }
}

/// A keyed 128-bit hash that stands for a path or an id. Collisions are negligible.
pub(super) type Fingerprint = [u64; 2];

#[derive(Default)]
pub(super) struct FingerprintHasher([RandomState; 2]);

impl FingerprintHasher {
    pub fn hash_item(&self, item: impl Hash) -> Fingerprint {
        self.0.each_ref().map(|state| state.hash_one(&item))
    }

    /// Ids that are equal in a query have one fingerprint.
    pub fn hash_id(&self, id: ValueRef<'_>) -> Fingerprint {
        self.hash_item(&*key::of(id))
    }
}

/// An arena of ids, each prefixed with its type and length.
#[derive(Default)]
pub(super) struct IdBuffer(Vec<u8>);

impl IdBuffer {
    /// Returns the offset of the copy.
    pub fn add_id(&mut self, id: ValueRef<'_>) -> usize {
        let offset = self.0.len();
        self.0.push(id.element_type() as u8);
        self.0.extend_from_slice(&(id.payload().len() as u32).to_le_bytes());
        self.0.extend_from_slice(id.payload());
        offset
    }

    pub fn get_id(&self, offset: usize) -> Option<ValueRef<'_>> {
        let (length, rest) = self.0.get(offset + 1..)?.split_first_chunk()?;
        let payload = rest.get(..u32::from_le_bytes(*length) as usize)?;
        Some(ValueRef::new(ElementType::from(self.0[offset])?, payload))
    }
}

/// The id of a row that other rows refer to.
pub(super) fn require_id(line: u64, document: DocRef<'_>) -> Result<ValueRef<'_>> {
    document
        .id()
        .ok_or_else(|| make_line_error(line, "the row has no _id; name the field of ids with --id"))
}

/// The elements of an array field, which may be null or absent.
pub(super) fn iterate_array<'a>(
    line: u64,
    document: DocRef<'a>,
    field: &str,
) -> Result<impl Iterator<Item = ValueRef<'a>> + use<'a>> {
    match get_field(document, field).filter(|value| !value.is_null()) {
        Some(value) if !value.is_array() => {
            Err(make_line_error(line, format!("{field:?} must be an array, but is {value}")))
        }
        value => Ok(value.and_then(ValueRef::as_array).into_iter().flatten()),
    }
}

/// The elements of `value` if it is an array, and otherwise `value` itself, without nulls.
pub(super) fn iterate_links(value: Option<ValueRef<'_>>) -> impl Iterator<Item = ValueRef<'_>> {
    let elements = value.and_then(ValueRef::as_array).into_iter().flatten();
    elements.chain(value.filter(|value| !value.is_array())).filter(|link| !link.is_null())
}
