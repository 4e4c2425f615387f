//! Presents the BSON types that serde's data model lacks as the maps that the `bson` crate's
//! visitors expect, such as `{"$oid": ...}`.

use std::collections::BTreeMap;

use bson::oid::ObjectId;
use bson::spec::{BinarySubtype, ElementType};
use serde::de::value::MapDeserializer;
use serde::de::{Deserializer, IntoDeserializer, Visitor};

use super::error::{DecodeError, DecodeResult};
use super::source::ValueDeserializer;
use crate::document::borrowed::ValueRef;
use crate::document::newtype_names::{RAW_ARRAY_NEWTYPE, RAW_DOCUMENT_NEWTYPE};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum JsonDialect {
    /// For any visitor.
    Canonical,
    /// For the visitor of the `bson` crate's raw types, which borrows bytes.
    Raw,
}

/// The subtype and the data of a binary value.
#[inline]
pub(super) fn split_binary(value: ValueRef<'_>) -> Option<(BinarySubtype, &[u8])> {
    let (ElementType::Binary, [_, _, _, _, subtype, data @ ..]) =
        (value.element_type(), value.payload())
    else {
        return None;
    };
    match BinarySubtype::from(*subtype) {
        // This subtype repeats the length prefix.
        BinarySubtype::BinaryOld => Some((BinarySubtype::BinaryOld, data.get(4..)?)),
        subtype => Some((subtype, data)),
    }
}

pub(super) fn visit_extended_json<'de, V: Visitor<'de>>(
    source: ValueDeserializer<'de>,
    dialect: JsonDialect,
    visitor: V,
) -> DecodeResult<V::Value> {
    source.require(build_node(source, dialect))?.deserialize_any(visitor)
}

enum JsonNode<'de> {
    Stored(ValueDeserializer<'de>),
    Boolean(bool),
    Integer(i64),
    Unsigned(u32),
    Str(&'de str),
    String(String),
    Bytes(&'de [u8]),
    Map(Vec<(&'static str, JsonNode<'de>)>),
}

fn wrap_node<'de>(name: &'static str, node: JsonNode<'de>) -> JsonNode<'de> {
    JsonNode::Map(vec![(name, node)])
}

/// Returns `None` for a malformed value.
fn build_node(source: ValueDeserializer<'_>, dialect: JsonDialect) -> Option<JsonNode<'_>> {
    let (value, is_raw) = (source.value, dialect == JsonDialect::Raw);
    let payload = value.payload();
    let build_text = |value| str::from_utf8(ValueRef::text(value)).ok().map(JsonNode::Str);
    let build_id = |id: ObjectId| wrap_node("$oid", JsonNode::String(id.to_hex()));
    Some(match value.element_type() {
        ElementType::EmbeddedDocument | ElementType::Array if is_raw => {
            value.nested()?.check_nesting().ok()?;
            let name = if value.is_array() { RAW_ARRAY_NEWTYPE } else { RAW_DOCUMENT_NEWTYPE };
            wrap_node(name, JsonNode::Bytes(value.nested()?.as_bytes()))
        }
        ElementType::ObjectId => build_id(value.as_object_id()?),
        ElementType::DateTime => {
            let milliseconds = value.as_datetime()?.timestamp_millis();
            let body = match dialect {
                JsonDialect::Raw => JsonNode::Integer(milliseconds),
                JsonDialect::Canonical => {
                    wrap_node("$numberLong", JsonNode::String(milliseconds.to_string()))
                }
            };
            wrap_node("$date", body)
        }
        ElementType::Binary if !is_raw => {
            // The `bson` crate supplies the Base64 and hexadecimal encodings.
            let mut encoded: BTreeMap<String, BTreeMap<String, String>> =
                bson::deserialize_from_bson(value.to_bson().ok()?).ok()?;
            let body = encoded.get_mut("$binary")?;
            let mut take_entry = |name| Some((name, JsonNode::String(body.remove(name)?)));
            wrap_node("$binary", JsonNode::Map(vec![take_entry("subType")?, take_entry("base64")?]))
        }
        ElementType::Binary => {
            let (subtype, bytes) = split_binary(value)?;
            let subtype = JsonNode::Unsigned(u8::from(subtype).into());
            let body = vec![("subType", subtype), ("bytes", JsonNode::Bytes(bytes))];
            wrap_node("$binary", JsonNode::Map(body))
        }
        ElementType::RegularExpression => {
            let (pattern, options) = value.as_regex()?;
            let body =
                vec![("pattern", JsonNode::Str(pattern)), ("options", JsonNode::Str(options))];
            wrap_node("$regularExpression", JsonNode::Map(body))
        }
        ElementType::DbPointer => {
            let (namespace, id) = payload.split_last_chunk()?;
            let namespace = build_text(ValueRef::new(ElementType::String, namespace))?;
            let body = vec![("$ref", namespace), ("$id", build_id(ObjectId::from_bytes(*id)))];
            wrap_node("$dbPointer", JsonNode::Map(body))
        }
        ElementType::JavaScriptCodeWithScope => {
            let (code, scope) = value.code_and_scope()?;
            let scope = build_node(ValueDeserializer { value: scope.into(), ..source }, dialect)?;
            JsonNode::Map(vec![("$code", build_text(code)?), ("$scope", scope)])
        }
        ElementType::Timestamp => {
            let (time, increment) = ((value.word() >> 32) as u32, value.word() as u32);
            let body = vec![("t", JsonNode::Unsigned(time)), ("i", JsonNode::Unsigned(increment))];
            wrap_node("$timestamp", JsonNode::Map(body))
        }
        ElementType::JavaScriptCode => wrap_node("$code", build_text(value)?),
        ElementType::Symbol => wrap_node("$symbol", build_text(value)?),
        ElementType::Decimal128 => wrap_node("$numberDecimalBytes", JsonNode::Bytes(payload)),
        ElementType::Undefined => wrap_node("$undefined", JsonNode::Boolean(true)),
        ElementType::MaxKey => wrap_node("$maxKey", JsonNode::Unsigned(1)),
        ElementType::MinKey => wrap_node("$minKey", JsonNode::Unsigned(1)),
        _ => JsonNode::Stored(source),
    })
}

impl<'de> IntoDeserializer<'de, DecodeError> for JsonNode<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for JsonNode<'de> {
    type Error = DecodeError;

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        match self {
            Self::Stored(source) => source.deserialize_any(visitor),
            Self::Boolean(boolean) => visitor.visit_bool(boolean),
            Self::Integer(integer) => visitor.visit_i64(integer),
            Self::Unsigned(integer) => visitor.visit_u32(integer),
            Self::Str(text) => visitor.visit_borrowed_str(text),
            Self::String(text) => visitor.visit_string(text),
            Self::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Self::Map(entries) => {
                let entries = entries.into_iter().map(|(name, node)| (Self::Str(name), node));
                visitor.visit_map(MapDeserializer::new(entries))
            }
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> DecodeResult<V::Value> {
        match name {
            RAW_DOCUMENT_NEWTYPE => self.deserialize_any(visitor),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
