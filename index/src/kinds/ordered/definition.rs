//! The parsed definition of an ordered index, and the numbers of its tables.

use crate::contract::definition::Predicate;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::path::Path;
use crate::key::{self, Collation};
use crate::storage::Direction;

pub(super) const ENTRIES: u32 = 0;
pub(super) const SHAPES: u32 = 1;
pub(super) const FAULTS: u32 = 2;
pub(crate) const TABLES: u32 = 3;

pub(super) struct IndexedField {
    pub(super) path: Path,
    pub(super) direction: Direction,
    /// Whether a part of the path may be a position in an array.
    pub(super) is_positional: bool,
}

impl IndexedField {
    pub(super) fn new(path: Path, direction: Direction) -> Self {
        let is_positional =
            path.parts().skip(1).any(|part| part.first().is_some_and(u8::is_ascii_digit));
        Self { path, direction, is_positional }
    }
}

pub(crate) struct OrderedIndex {
    pub(super) name: String,
    pub(super) fields: Vec<IndexedField>,
    pub(super) is_unique: bool,
    pub(super) is_sparse: bool,
    pub(super) partial: Option<Box<dyn Predicate>>,
    pub(super) collation: Option<Collation>,
}

impl OrderedIndex {
    /// An ascending index of one field, with no options.
    pub(crate) fn on(name: &str, path: Path) -> Self {
        let fields = vec![IndexedField::new(path, Direction::Ascending)];
        Self {
            name: name.into(),
            fields,
            is_unique: false,
            is_sparse: false,
            partial: None,
            collation: None,
        }
    }

    pub(super) fn covers(&self, document: DocRef<'_>) -> bool {
        self.partial.as_ref().is_none_or(|filter| filter.matches(document))
    }

    /// One plain field has as many keys as values, and they are never too many.
    pub(super) fn can_fault(&self) -> bool {
        self.fields.len() > 1 || self.fields[0].is_positional
    }

    pub(super) fn encode(&self, tuple: &[Option<ValueRef<'_>>], bytes: &mut Vec<u8>) {
        for (field, value) in self.fields.iter().zip(tuple) {
            let start = bytes.len();
            Collation::encode_with(self.collation.as_ref(), value.unwrap_or(ValueRef::NULL), bytes);
            if field.direction == Direction::Descending {
                key::invert(&mut bytes[start..]);
            }
        }
    }
}
