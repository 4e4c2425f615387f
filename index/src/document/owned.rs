//! An owned value, kept in its encoded form so that borrowing it is free.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

use bson::oid::ObjectId;
use bson::spec::ElementType;
use bson::{DateTime, Decimal128};
use smallvec::SmallVec;

use super::borrowed::{DocRef, ValueRef};

type Payload = SmallVec<[u8; 32]>;

/// An owned BSON value. Numbers, object ids and short strings need no allocation.
///
/// Equality and order are those of [`ValueRef`].
pub struct Value {
    element_type: ElementType,
    payload: Payload,
}

impl Value {
    /// Null.
    pub fn null() -> Self {
        ValueRef::NULL.into()
    }

    /// Takes a type and its encoded payload. Like [`DocRef::stored`], it checks nothing.
    pub fn from_payload(element_type: ElementType, payload: Vec<u8>) -> Self {
        Self { element_type, payload: payload.into() }
    }

    /// Borrows the value.
    #[inline]
    pub fn as_ref(&self) -> ValueRef<'_> {
        ValueRef::new(self.element_type, &self.payload)
    }

    #[inline]
    fn fixed<const N: usize>(element_type: ElementType, bytes: [u8; N]) -> Self {
        let mut inline = [0; 32];
        inline[..N].copy_from_slice(&bytes);
        Self { element_type, payload: Payload::from_buf_and_len(inline, N) }
    }

    /// A value that is laid out as a string is.
    #[inline]
    pub(crate) fn text(element_type: ElementType, text: &[u8]) -> Self {
        let mut payload = Payload::with_capacity(text.len() + 5);
        payload.extend_from_slice(&(text.len() as u32).wrapping_add(1).to_le_bytes());
        payload.extend_from_slice(text);
        payload.push(0);
        Self { element_type, payload }
    }
}

macro_rules! from_fixed_width {
    ($($source:ty => $element_type:ident, $bytes:expr;)*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Self {
                Self::fixed(ElementType::$element_type, $bytes(value))
            }
        }
    )*};
}

from_fixed_width! {
    i32 => Int32, i32::to_le_bytes;
    i64 => Int64, i64::to_le_bytes;
    u32 => Int64, |value| i64::from(value).to_le_bytes();
    f64 => Double, f64::to_le_bytes;
    bool => Boolean, |value| [u8::from(value)];
    ObjectId => ObjectId, |value: ObjectId| value.bytes();
    DateTime => DateTime, |value: DateTime| value.timestamp_millis().to_le_bytes();
    Decimal128 => Decimal128, |value: Decimal128| value.bytes();
}

impl From<&str> for Value {
    #[inline]
    fn from(text: &str) -> Self {
        Self::text(ElementType::String, text.as_bytes())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<ValueRef<'_>> for Value {
    #[inline]
    fn from(value: ValueRef<'_>) -> Self {
        Self { element_type: value.element_type(), payload: Payload::from_slice(value.payload()) }
    }
}

impl From<DocRef<'_>> for Value {
    fn from(document: DocRef<'_>) -> Self {
        let payload = match document.to_bson_bytes() {
            Cow::Borrowed(bytes) => Payload::from_slice(bytes),
            Cow::Owned(bytes) => bytes.into(),
        };
        Self { element_type: ElementType::EmbeddedDocument, payload }
    }
}

impl From<&Value> for Value {
    #[inline]
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

impl<'a> From<&'a Value> for ValueRef<'a> {
    #[inline]
    fn from(value: &'a Value) -> Self {
        value.as_ref()
    }
}

// The derived form would copy the payload a byte at a time.
impl Clone for Value {
    #[inline]
    fn clone(&self) -> Self {
        self.as_ref().into()
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.as_ref() == other.as_ref()
    }
}

impl Eq for Value {}

impl PartialOrd for Value {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Value {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_ref().compare(other.as_ref())
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.as_ref(), formatter)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
