//! The `Deserializer` implementation, which passes each BSON type to a serde visitor.

use bson::spec::{BinarySubtype, ElementType};
use serde::de;
use serde::de::Visitor;
use serde::de::value::{BorrowedStrDeserializer, SeqDeserializer};

use super::access::FieldAccess;
use super::error::{DecodeError, DecodeResult};
use super::extended_json::{JsonDialect, split_binary, visit_extended_json};
use super::source::{DecodeOptions, ValueDeserializer};
use super::{alternate_form, bson_target};
use crate::document::newtype_names::{
    HUMAN_READABLE_NEWTYPE, RAW_ARRAY_NEWTYPE, RAW_BSON_NEWTYPE, RAW_DOCUMENT_NEWTYPE, UUID_NEWTYPE,
};

impl<'de> ValueDeserializer<'de> {
    /// Iterates over a document or array. `expected_names` are the fields of the target struct.
    #[inline]
    fn open_fields(self, expected_names: &'static [&str]) -> DecodeResult<FieldAccess<'de>> {
        let fields = self.require(self.value.nested())?.iter();
        let remaining_depth = self
            .options
            .remaining_depth
            .checked_sub(1)
            .ok_or_else(DecodeError::from_depth_limit)?;
        Ok(FieldAccess::new(
            fields,
            expected_names,
            DecodeOptions { remaining_depth, ..self.options },
        ))
    }

    /// Passes a value of any type to `visitor`. It is not inlined, so that the typed methods
    /// contain only their expected case.
    #[inline(never)]
    pub(super) fn visit_value<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        let value = self.value;
        match value.element_type() {
            ElementType::Int32 => visitor.visit_i32(self.require(value.as_i64())? as i32),
            ElementType::Int64 => visitor.visit_i64(self.require(value.as_i64())?),
            ElementType::Double => visitor.visit_f64(self.require(value.as_f64())?),
            ElementType::String => visitor.visit_borrowed_str(self.require(value.as_str())?),
            ElementType::Boolean => visitor.visit_bool(self.require(value.as_bool())?),
            ElementType::Null => visitor.visit_unit(),
            ElementType::EmbeddedDocument => visitor.visit_map(self.open_fields(&[])?),
            ElementType::Array => visitor.visit_seq(self.open_fields(&[])?),
            _ if let Some((BinarySubtype::Generic, bytes)) = split_binary(value) => {
                visitor.visit_borrowed_bytes(bytes)
            }
            _ => visit_extended_json(self, JsonDialect::Canonical, visitor),
        }
    }

    /// Passes the value to the visitor of one of the `bson` crate's raw types.
    fn visit_raw<V: Visitor<'de>>(self, name: &str, visitor: V) -> DecodeResult<V::Value> {
        match (name, self.value.element_type()) {
            (RAW_BSON_NEWTYPE, _)
            | (RAW_DOCUMENT_NEWTYPE, ElementType::EmbeddedDocument)
            | (RAW_ARRAY_NEWTYPE, ElementType::Array) => {
                visit_extended_json(self, JsonDialect::Raw, visitor)
            }
            (RAW_ARRAY_NEWTYPE, found) => Err(DecodeError::from_type_mismatch(found, &"an array")),
            (_, found) => Err(DecodeError::from_type_mismatch(found, &"a document")),
        }
    }
}

macro_rules! deserialize_numbers {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
            match self.value.as_i64() {
                Some(integer) if self.has_type(ElementType::Int32) => {
                    visitor.visit_i32(integer as i32)
                }
                Some(integer) => visitor.visit_i64(integer),
                None => self.visit_value(visitor),
            }
        }
    )*};
}

impl<'de> de::Deserializer<'de> for ValueDeserializer<'de> {
    type Error = DecodeError;

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.options.is_human_readable
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        match bson_target::copy_if_bson::<V>(|| self.value.to_bson()) {
            Some(copy) => copy,
            None => self.visit_value(visitor),
        }
    }

    deserialize_numbers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        match self.value.as_str() {
            Some(text) => visitor.visit_borrowed_str(text),
            None => self.visit_value(visitor),
        }
    }

    /// Types that parse text, such as timestamps, call this method; `String` does not.
    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        if let Some(text) = self.value.as_str() {
            return visitor.visit_borrowed_str(text);
        }
        match alternate_form::format_date(self.value) {
            Some(text) => visitor.visit_str(&text),
            None => self.visit_value(visitor),
        }
    }

    #[inline]
    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        if self.has_type(ElementType::ObjectId) {
            return visitor.visit_borrowed_bytes(self.value.payload());
        }
        match split_binary(self.value) {
            Some((BinarySubtype::Generic | BinarySubtype::Uuid, bytes)) => {
                visitor.visit_borrowed_bytes(bytes)
            }
            _ => self.visit_value(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        visitor: V,
    ) -> DecodeResult<V::Value> {
        match name {
            RAW_BSON_NEWTYPE | RAW_DOCUMENT_NEWTYPE | RAW_ARRAY_NEWTYPE => {
                self.visit_raw(name, visitor)
            }
            UUID_NEWTYPE => self.deserialize_any(visitor),
            _ => {
                self.options.is_human_readable |= name == HUMAN_READABLE_NEWTYPE;
                visitor.visit_newtype_struct(self)
            }
        }
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> DecodeResult<V::Value> {
        if !self.value.is_array()
            && let Some(components) = alternate_form::get_components(self.value, &visitor)
        {
            return visitor.visit_seq(SeqDeserializer::new(components.into_iter()));
        }
        self.visit_value(visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> DecodeResult<V::Value> {
        if self.has_type(ElementType::EmbeddedDocument) {
            return visitor.visit_map(self.open_fields(fields)?);
        }
        self.deserialize_tuple(fields.len(), visitor)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> DecodeResult<V::Value> {
        match self.value.element_type() {
            ElementType::String => {
                visitor.visit_enum(BorrowedStrDeserializer::new(self.require(self.value.as_str())?))
            }
            ElementType::EmbeddedDocument => visitor.visit_enum(self.open_fields(variants)?),
            found => Err(DecodeError::from_type_mismatch(found, &visitor)),
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool f32 f64 char byte_buf unit unit_struct seq tuple_struct map identifier
    }
}
