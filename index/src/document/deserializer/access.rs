//! Presents the fields of a document or array to serde as a map, a sequence or an enum.
//!
//! An error in a value gets the field's name here, so the path costs nothing on success.

use serde::de;
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::error::{DecodeError, DecodeResult};
use super::source::{DecodeOptions, ValueDeserializer};
use crate::document::borrowed::{Fields, ValueRef};
use crate::document::encoding::last_word;
use crate::document::utf8::parse_utf8;

pub(super) struct FieldAccess<'de> {
    fields: Fields<'de>,
    /// The remaining field names of the target struct. A stored name that equals the first of them
    /// needs no UTF-8 check.
    expected_names: &'static [&'static str],
    current_field: (&'de [u8], ValueRef<'de>),
    options: DecodeOptions,
}

impl<'de> FieldAccess<'de> {
    #[inline]
    pub(super) fn new(
        fields: Fields<'de>,
        expected_names: &'static [&'static str],
        options: DecodeOptions,
    ) -> Self {
        Self { fields, expected_names, current_field: (&[], ValueRef::NULL), options }
    }

    /// Moves to the next field, and returns whether there is one.
    #[inline(always)]
    fn advance_field(&mut self) -> DecodeResult<bool> {
        match self.fields.next() {
            Some(field) => {
                self.current_field = field;
                Ok(true)
            }
            None if self.fields.is_at_end() => Ok(false),
            None => Err(de::Error::custom("a field is truncated or has an unknown type")),
        }
    }

    #[inline(always)]
    fn get_name(&mut self) -> DecodeResult<&'de str> {
        let (name, _) = self.current_field;
        if let [expected, remaining @ ..] = self.expected_names
            && is_same_name(expected.as_bytes(), name)
        {
            self.expected_names = remaining;
            return Ok(expected);
        }
        parse_utf8(name).ok_or_else(|| de::Error::custom("a field name is not UTF-8"))
    }

    #[inline(always)]
    fn read_value<T>(
        &self,
        read: impl FnOnce(ValueDeserializer<'de>) -> DecodeResult<T>,
    ) -> DecodeResult<T> {
        let (name, value) = self.current_field;
        read(ValueDeserializer { value, options: self.options })
            .map_err(|error| error.locate_in(value).prepend_field(name))
    }
}

/// Compares names of up to eight bytes without a call of `memcmp`.
#[inline(always)]
fn is_same_name(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len()
        && if left.len() <= 8 { last_word(left) == last_word(right) } else { left == right }
}

impl<'de> MapAccess<'de> for FieldAccess<'de> {
    type Error = DecodeError;

    #[inline(always)]
    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> DecodeResult<Option<K::Value>> {
        if !self.advance_field()? {
            return Ok(None);
        }
        seed.deserialize(KeyDeserializer(self.get_name()?)).map(Some)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> DecodeResult<S::Value> {
        self.read_value(|value| seed.deserialize(value))
    }
}

impl<'de> SeqAccess<'de> for FieldAccess<'de> {
    type Error = DecodeError;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> DecodeResult<Option<S::Value>> {
        if self.advance_field()? { self.next_value_seed(seed).map(Some) } else { Ok(None) }
    }
}

impl<'de> EnumAccess<'de> for FieldAccess<'de> {
    type Error = DecodeError;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> DecodeResult<(S::Value, Self)> {
        match self.next_key_seed(seed)? {
            Some(variant) => Ok((variant, self)),
            None => Err(de::Error::custom("expected an enum variant, found an empty document")),
        }
    }
}

impl<'de> VariantAccess<'de> for FieldAccess<'de> {
    type Error = DecodeError;

    fn unit_variant(self) -> DecodeResult<()> {
        Err(de::Error::custom("expected a string for a unit variant, found a document"))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(mut self, seed: S) -> DecodeResult<S::Value> {
        self.next_value_seed(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> DecodeResult<V::Value> {
        self.read_value(|value| value.visit_value(visitor))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> DecodeResult<V::Value> {
        self.read_value(|value| value.deserialize_struct("", fields, visitor))
    }
}

/// Deserializes a field name as a string, an integer, a unit variant, or a newtype of those.
struct KeyDeserializer<'de>(&'de str);

macro_rules! parse_integer_keys {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
            match (self.0.parse(), self.0.parse()) {
                (Ok(signed), _) => visitor.visit_i64(signed),
                (_, Ok(unsigned)) => visitor.visit_u64(unsigned),
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for KeyDeserializer<'de> {
    type Error = DecodeError;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> DecodeResult<V::Value> {
        visitor.visit_borrowed_str(self.0)
    }

    parse_integer_keys! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> DecodeResult<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> DecodeResult<V::Value> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.0))
    }

    serde::forward_to_deserialize_any! {
        bool f32 f64 char str string bytes byte_buf option unit unit_struct seq tuple tuple_struct
        map struct identifier ignored_any
    }
}
