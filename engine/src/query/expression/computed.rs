//! The value of an evaluated expression.

use std::borrow::Cow;

use bson::spec::ElementType;
use cladedb_index::{DocRef, Value, ValueRef};

/// The value of an expression, borrowed where it can be.
pub(crate) enum Computed<'a> {
    Missing,
    Borrowed(ValueRef<'a>),
    Owned(Value),
}

impl<'a> Computed<'a> {
    /// Borrows `document` if it is BSON, and owns its rebuilt BSON if it is shaped.
    pub(super) fn from_document(document: DocRef<'a>) -> Self {
        match document.to_bson_bytes() {
            Cow::Borrowed(bytes) => Self::Borrowed(DocRef::stored(bytes).into()),
            Cow::Owned(bytes) => {
                Self::Owned(Value::from_payload(ElementType::EmbeddedDocument, bytes))
            }
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<ValueRef<'_>> {
        match self {
            Self::Missing => None,
            Self::Borrowed(value) => Some(*value),
            Self::Owned(value) => Some(value.as_ref()),
        }
    }

    #[inline]
    pub(crate) fn or_null(&self) -> ValueRef<'_> {
        self.get().unwrap_or(ValueRef::NULL)
    }

    pub(super) fn copied(value: Option<ValueRef<'_>>) -> Computed<'static> {
        value.map_or(Computed::Missing, |value| Computed::Owned(value.into()))
    }
}

impl<'a> From<Option<ValueRef<'a>>> for Computed<'a> {
    #[inline]
    fn from(value: Option<ValueRef<'a>>) -> Self {
        value.map_or(Self::Missing, Self::Borrowed)
    }
}
