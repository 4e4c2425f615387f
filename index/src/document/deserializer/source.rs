//! The value that is being deserialized, with the state that it inherits from its parent.

use bson::spec::ElementType;

use super::error::{DecodeError, DecodeResult};
use crate::document::borrowed::ValueRef;
use crate::document::limits::MAX_WRAPPED_NESTING;

#[derive(Clone, Copy)]
pub(super) struct ValueDeserializer<'de> {
    pub(super) value: ValueRef<'de>,
    pub(super) options: DecodeOptions,
}

/// The state that a value inherits from its parent.
#[derive(Clone, Copy)]
pub(super) struct DecodeOptions {
    pub(super) remaining_depth: u8,
    pub(super) is_human_readable: bool,
}

impl DecodeOptions {
    pub(super) const ROOT: Self =
        Self { remaining_depth: MAX_WRAPPED_NESTING as u8, is_human_readable: false };
}

impl<'de> ValueDeserializer<'de> {
    #[inline]
    pub(super) fn new(value: ValueRef<'de>) -> Self {
        Self { value, options: DecodeOptions::ROOT }
    }

    /// Unwraps the result of an accessor, which is `None` only for a malformed payload.
    #[inline]
    pub(super) fn require<T>(self, parsed: Option<T>) -> DecodeResult<T> {
        parsed.ok_or_else(|| DecodeError::from_malformed(self.value.element_type()))
    }

    #[inline]
    pub(super) fn has_type(self, element_type: ElementType) -> bool {
        self.value.element_type() == element_type
    }
}
