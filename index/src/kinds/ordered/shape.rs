//! Where the documents have arrays at present. That decides whether two conditions can narrow one
//! scan, whether a count is exact, and whether key order is sort order.

use smallvec::{SmallVec, smallvec};

use super::definition::{OrderedIndex, SHAPES};
use super::tuples::TupleEnumerator;
use crate::contract::context::ReadContext;
use crate::document::borrowed::DocRef;
use crate::error::Result;
use crate::storage::Direction;
use crate::support::keyed::keys::Keys;
use crate::support::multikey_paths::MultikeyPaths;

/// Adds a key of field number and bit number for each bit of the document's own shapes.
pub(super) fn mark(index: &OrderedIndex, document: DocRef<'_>, keys: &mut Keys) {
    let mut walk = TupleEnumerator::new(index);
    if walk.run(document, &mut |_| {}).is_err() {
        return;
    }
    for (field, MultikeyPaths(mut bits)) in walk.shapes.into_iter().enumerate() {
        while bits != 0 {
            keys.add(&[field as u8, bits.trailing_zeros() as u8]);
            bits &= bits - 1;
        }
    }
}

impl OrderedIndex {
    /// The shape of each field over all the documents, at one seek for each bit that is set.
    pub(crate) fn shapes(&self, context: ReadContext<'_>) -> Result<SmallVec<[MultikeyPaths; 4]>> {
        let mut shapes: SmallVec<_> = smallvec![MultikeyPaths::PLAIN; self.fields.len()];
        let tree = context.tree(SHAPES);
        if tree.is_empty()? {
            return Ok(shapes);
        }
        let mut marks = tree.range(&[], None, Direction::Ascending)?;
        while let Some((&[field, bit @ ..128, ..], _)) = marks.next()? {
            match shapes.get_mut(usize::from(field)) {
                Some(shape) if shape.0 >> bit == 0 => shape.0 |= 1 << bit,
                _ => break,
            }
            marks.seek(&[field, bit + 1])?;
        }
        Ok(shapes)
    }
}
