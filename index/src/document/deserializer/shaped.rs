//! The deserializer of a whole shaped document, which passes its fields to serde in place.
//!
//! Only the top level is shaped, so the values go through `ValueDeserializer`. A target that needs
//! the document's BSON, such as `RawDocumentBuf`, is delegated to that deserializer too.

use bson::Bson;
use serde::de;
use serde::de::{Deserializer, Visitor};

use super::access::FieldAccess;
use super::bson_target;
use super::error::{DecodeError, DecodeResult};
use super::source::{DecodeOptions, ValueDeserializer};
use crate::document::borrowed::DocRef;
use crate::document::newtype_names::{
    HUMAN_READABLE_NEWTYPE, RAW_ARRAY_NEWTYPE, RAW_BSON_NEWTYPE, RAW_DOCUMENT_NEWTYPE, UUID_NEWTYPE,
};

/// What happens when the target needs the document's BSON.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BsonFallback {
    /// The BSON is borrowed from the snapshot's cache, because the target may keep it.
    Borrow,
    /// The attempt fails, and the caller repeats it on a temporary copy.
    Fail,
}

pub(super) struct ShapedDeserializer<'de> {
    document: DocRef<'de>,
    fallback: BsonFallback,
    options: DecodeOptions,
}

impl<'de> ShapedDeserializer<'de> {
    #[inline]
    pub(super) fn new(document: DocRef<'de>, fallback: BsonFallback) -> Self {
        Self { document, fallback, options: DecodeOptions::ROOT }
    }

    #[inline]
    fn open_fields(self, expected_names: &'static [&str]) -> FieldAccess<'de> {
        let remaining_depth = self.options.remaining_depth - 1;
        let options = DecodeOptions { remaining_depth, ..self.options };
        FieldAccess::new(self.document.iter(), expected_names, options)
    }

    #[cold]
    fn into_bson_deserializer(self) -> DecodeResult<ValueDeserializer<'de>> {
        if self.fallback == BsonFallback::Fail {
            return Err(de::Error::custom("the target type needs the document's BSON"));
        }
        Ok(ValueDeserializer { value: self.document.into(), options: self.options })
    }
}

impl<'de> Deserializer<'de> for ShapedDeserializer<'de> {
    type Error = DecodeError;

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.options.is_human_readable
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        match bson_target::copy_if_bson::<V>(|| self.document.to_document().map(Bson::Document)) {
            Some(copy) => copy,
            None => visitor.visit_map(self.open_fields(&[])),
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> DecodeResult<V::Value> {
        visitor.visit_map(self.open_fields(fields))
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> DecodeResult<V::Value> {
        visitor.visit_enum(self.open_fields(variants))
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        visitor.visit_some(self)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        visitor: V,
    ) -> DecodeResult<V::Value> {
        match name {
            RAW_BSON_NEWTYPE | RAW_DOCUMENT_NEWTYPE | RAW_ARRAY_NEWTYPE | UUID_NEWTYPE => {
                self.into_bson_deserializer()?.deserialize_newtype_struct(name, visitor)
            }
            _ => {
                self.options.is_human_readable |= name == HUMAN_READABLE_NEWTYPE;
                visitor.visit_newtype_struct(self)
            }
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> DecodeResult<V::Value> {
        self.into_bson_deserializer()?.deserialize_tuple(len, visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple_struct map identifier
    }
}
