//! Which parts of an indexed path hold arrays, which determines whether key bounds are exact.

use bson::spec::ElementType;

use crate::document::borrowed::ValueRef;

/// Bit `n` is set if the first `n` parts of the path lead to an array. Bit 0 is set if the field
/// holds a type that filters treat specially: a regex, a symbol or `undefined`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MultikeyPaths(pub u128);

impl MultikeyPaths {
    pub const PLAIN: Self = Self(0);

    pub fn has_arrays(self) -> bool {
        self.0 > 1
    }

    pub fn has_rare_types(self) -> bool {
        self.0 & 1 == 1
    }

    /// Whether there is an array deeper than `above` parts, and no deeper than `down_to`.
    pub fn has_arrays_between(self, above: usize, down_to: usize) -> bool {
        (above + 1..=down_to).any(|depth| self.0 >> depth & 1 == 1)
    }

    pub fn note_array(&mut self, depth: usize) {
        self.0 |= 1 << depth;
    }

    pub fn note_value(&mut self, value: ValueRef<'_>) {
        use ElementType::{RegularExpression, Symbol, Undefined};
        self.0 |=
            u128::from(matches!(value.element_type(), RegularExpression | Symbol | Undefined));
    }
}

/// Stands for an empty array, which has no element to be indexed under.
pub(crate) const NO_ELEMENT: ValueRef<'static> = ValueRef::new(ElementType::Undefined, &[]);
