//! The serde serializer that turns documents, operands and ids into BSON.
//!
//! A Rust value has one stored form, whichever call receives it. That form is the `bson` crate's,
//! except where [`ordering`] finds that it would not sort as the Rust value does. Recursion is
//! bounded, and the output is not yet validated.

mod compound;
mod dispatch;
mod downcast;
pub(super) mod error;
mod extended;
mod ordering;
mod writer;

use bson::Bson;
use bson::oid::ObjectId;
use bson::spec::ElementType;
use serde::{Serialize, Serializer};

use self::downcast::{downcast, downcast_str, downcast_value};
use self::error::{SerializeError, defer_error};
use self::writer::BsonWriter;
use super::borrowed::ValueRef;
use super::owned::Value;
use crate::error::Result;

/// Appends `value` to `buffer` as a document. A top-level `_id` that is `None` is omitted, so that
/// the write generates one.
#[inline]
pub fn serialize_document(value: &impl Serialize, buffer: &mut Vec<u8>) -> Result<()> {
    let mut writer = BsonWriter::for_document(buffer);
    match writer.write_value(value)? {
        ElementType::EmbeddedDocument => Ok(()),
        other => Err(SerializeError::new(format_args!(
            "a document must be a struct or a map, but this value serializes as {other:?}"
        ))
        .into()),
    }
}

impl Value {
    /// Serializes `value` as a field of a document stores it.
    #[inline(always)]
    pub fn from_serialize<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        // Each condition is constant for a given `T`. These types need no buffer.
        if let Some(&integer) = downcast::<T, i32>(value) {
            Ok(integer.into())
        } else if let Some(&integer) = downcast::<T, i64>(value) {
            Ok(integer.into())
        } else if let Some(&integer) = downcast::<T, u32>(value) {
            Ok(integer.into())
        } else if let Some(&integer) = downcast::<T, u64>(value) {
            Ok(writer::convert_u64(integer)?.into())
        } else if let Some(&id) = downcast::<T, ObjectId>(value) {
            Ok(id.into())
        } else if let Some(text) = downcast_str(value) {
            Ok(text.into())
        } else if let Some(bson) = downcast::<T, Bson>(value) {
            Self::from_bson(bson)
        } else {
            Ok(serialize_value(value)?)
        }
    }
}

impl<'a> ValueRef<'a> {
    /// Borrows `value` if it is a [`Value`] or a [`ValueRef`], which are encoded already.
    #[doc(hidden)]
    #[inline(always)]
    pub fn from_encoded<T: ?Sized>(value: &'a T) -> Option<Self> {
        downcast_value(value)
    }
}

fn serialize_value<T: Serialize + ?Sized>(value: &T) -> Result<Value, SerializeError> {
    let mut payload = Vec::with_capacity(64);
    let element_type = BsonWriter::for_value(&mut payload).write_value(value)?;
    Ok(Value::from_payload(element_type, payload))
}

/// Serializes the value of a `doc!` field. An error is deferred to its use, and names the
/// field by the path that `get_path` returns.
pub fn serialize_operand<T: Serialize>(value: &T, get_path: impl FnOnce() -> String) -> Bson {
    serialize_value(value)
        .and_then(|value| value.as_ref().to_bson().map_err(SerializeError::new))
        .unwrap_or_else(|error| defer_error(&error.within(get_path().as_bytes())))
}

impl Serialize for ValueRef<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_bson().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_ref().serialize(serializer)
    }
}
