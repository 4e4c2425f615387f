//! The `Serializer` implementation. Each method appends a payload and returns its element type,
//! which the enclosing document then writes before the field name.

use std::any::type_name;

use bson::oid::ObjectId;
use bson::spec::{BinarySubtype, ElementType};
use serde::Serialize;

use super::downcast::{downcast, downcast_value};
use super::error::{Result, SerializeError};
use crate::document::limits::MAX_NESTING;

/// A level of a document can take several calls, as an `Option` of a newtype of a struct does.
/// The validator enforces the exact limit.
const MAX_CALL_DEPTH: usize = 4 * MAX_NESTING;

/// The length and the subtype that precede binary data.
const BINARY_HEADER_BYTES: usize = 5;

pub(super) struct BsonWriter<'b> {
    pub bytes: &'b mut Vec<u8>,
    /// The offset of the document whose `_id: None` is omitted.
    pub root_offset: Option<usize>,
    /// Whether the last null came from `None`, and not from `()` or `Bson::Null`.
    pub is_last_null_none: bool,
    /// Map keys are human-readable, and their text is never rewritten.
    pub is_map_key: bool,
    pub(super) is_human_readable: bool,
    /// Whether an `IpAddr` or a `SocketAddr` encloses the current value.
    pub(super) is_in_address: bool,
    /// The Rust type of the current value.
    pub(super) type_name: &'static str,
    call_depth: usize,
}

impl<'b> BsonWriter<'b> {
    #[inline]
    pub fn for_value(bytes: &'b mut Vec<u8>) -> Self {
        Self {
            bytes,
            root_offset: None,
            is_last_null_none: false,
            is_map_key: false,
            is_human_readable: false,
            is_in_address: false,
            type_name: "",
            call_depth: 0,
        }
    }

    #[inline]
    pub fn for_document(bytes: &'b mut Vec<u8>) -> Self {
        Self { root_offset: Some(bytes.len()), ..Self::for_value(bytes) }
    }

    /// Appends the payload of `value`. All recursion passes through here.
    #[inline]
    pub fn write_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        // The `Serialize` implementations of these types allocate text.
        if let Some(id) = downcast::<T, ObjectId>(value) {
            return self.write_payload(ElementType::ObjectId, &id.bytes());
        } else if let Some(date) = downcast::<T, bson::DateTime>(value) {
            let millis = date.timestamp_millis();
            return self.write_payload(ElementType::DateTime, &millis.to_le_bytes());
        } else if let Some(encoded) = downcast_value(value) {
            self.is_last_null_none = false;
            return self.write_payload(encoded.element_type(), encoded.payload());
        }
        if self.call_depth == MAX_CALL_DEPTH {
            return Err(SerializeError::too_deep());
        }
        self.call_depth += 1;
        self.type_name = type_name::<T>();
        let result = value.serialize(&mut *self);
        self.call_depth -= 1;
        result
    }

    #[inline]
    pub fn write_payload(&mut self, element_type: ElementType, payload: &[u8]) -> Result {
        self.bytes.extend_from_slice(payload);
        Ok(element_type)
    }

    /// Overwrites the four bytes at `offset` with `length`.
    #[inline]
    pub fn set_length(&mut self, offset: usize, length: usize) {
        let length = u32::try_from(length).unwrap_or(u32::MAX);
        self.bytes[offset..offset + 4].copy_from_slice(&length.to_le_bytes());
    }

    /// Writes a newtype around bytes that the `bson` crate marks as `element_type`.
    pub(super) fn write_marked_bytes<T>(&mut self, element_type: ElementType, value: &T) -> Result
    where
        T: Serialize + ?Sized,
    {
        let offset = self.bytes.len();
        let inner_type = self.write_value(value)?;
        if inner_type != ElementType::Binary {
            return Ok(inner_type);
        }
        if element_type == ElementType::Binary {
            self.bytes[offset + BINARY_HEADER_BYTES - 1] = BinarySubtype::Uuid.into();
        } else {
            self.bytes.drain(offset..offset + BINARY_HEADER_BYTES);
        }
        Ok(element_type)
    }
}

#[inline]
pub(super) fn convert_u64(value: u64) -> Result<i64> {
    i64::try_from(value).map_err(|_| {
        SerializeError::new(format_args!(
            "the u64 {value} exceeds i64::MAX, the largest BSON integer; \
             store it as a bson::Decimal128 or a string"
        ))
    })
}
