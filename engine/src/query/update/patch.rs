//! Updates that only overwrite fixed-width values, such as a `$set` or `$inc` of a number.
//!
//! The result has the layout of the old document, so it is neither rebuilt nor validated again.

use bson::spec::ElementType;
use cladedb_index::DocRef;

use super::apply::Operators;
use super::operator::{FieldEdit, FieldTarget, Operator};
use crate::query::path_trie::{TrieEntry, TrieNode};

impl Operators {
    /// Replaces the contents of `output` with the updated copy of the BSON `old`. Returns `None` if
    /// the update needs the general path, which also reports any error.
    #[inline]
    pub(super) fn patch_fields(&self, old: &[u8], output: &mut Vec<u8>) -> Option<()> {
        let target = FieldTarget { root: DocRef::stored(old), is_insert: false, collation: None };
        output.clear();
        for TrieEntry { name, node, .. } in self.fields.fields() {
            let TrieNode::Leaf(operator @ (Operator::Set(_) | Operator::Arithmetic(..))) = node
            else {
                return None;
            };
            let old_value = target
                .root
                .get(name)
                .filter(|value| name[..] != *b"_id" && is_patchable(value.element_type()))?;
            let edit = operator.apply(name, Some(old_value), target, false).ok()?;
            let new_value = match &edit {
                FieldEdit::Put(value) => *value,
                FieldEdit::PutNew(value) => value.as_ref(),
                FieldEdit::Keep | FieldEdit::Remove => return None,
            };
            let payload = old_value.payload();
            if new_value.element_type() != old_value.element_type()
                || new_value.payload().len() != payload.len()
            {
                return None;
            }
            if output.is_empty() {
                output.extend_from_slice(old);
            }
            let offset = payload.as_ptr().addr() - old.as_ptr().addr();
            output[offset..][..payload.len()].copy_from_slice(new_value.payload());
        }
        (!output.is_empty()).then_some(())
    }
}

/// Whether the type has a fixed width, and every payload of that width is valid.
fn is_patchable(element_type: ElementType) -> bool {
    use ElementType::{DateTime, Decimal128, Double, Int32, Int64, ObjectId};
    matches!(element_type, Int32 | Int64 | Double | Decimal128 | DateTime | ObjectId)
}
