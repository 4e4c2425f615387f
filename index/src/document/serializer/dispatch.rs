//! The `Serializer` implementation, which maps each type of the serde data model to a BSON type.

use std::any::type_name;
use std::fmt::Display;

use bson::spec::{BinarySubtype, ElementType};
use serde::{Serialize, Serializer};

use super::compound::{Compound, Variant};
use super::error::{Result, SerializeError};
use super::ordering;
use super::writer::{BsonWriter, convert_u64};
use crate::document::newtype_names::{
    HUMAN_READABLE_NEWTYPE, RAW_ARRAY_NEWTYPE, RAW_DOCUMENT_NEWTYPE, UUID_NEWTYPE,
};

type SerdeName = &'static str;

macro_rules! serialize_numbers {
    ($($method:ident($source:ty) => $element_type:ident($stored:ty);)*) => {$(
        #[inline]
        fn $method(self, value: $source) -> Result {
            self.write_payload(ElementType::$element_type, &<$stored>::from(value).to_le_bytes())
        }
    )*};
}

impl<'w, 'b> Serializer for &'w mut BsonWriter<'b> {
    type Ok = ElementType;
    type Error = SerializeError;
    type SerializeSeq = Compound<'w, 'b>;
    type SerializeTuple = Compound<'w, 'b>;
    type SerializeTupleStruct = Compound<'w, 'b>;
    type SerializeMap = Compound<'w, 'b>;
    type SerializeStruct = Compound<'w, 'b>;
    type SerializeTupleVariant = Variant<'w, 'b>;
    type SerializeStructVariant = Variant<'w, 'b>;

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.is_human_readable || self.is_map_key
    }

    serialize_numbers! {
        serialize_bool(bool) => Boolean(u8);
        serialize_i8(i8) => Int32(i32);
        serialize_i16(i16) => Int32(i32);
        serialize_i32(i32) => Int32(i32);
        serialize_i64(i64) => Int64(i64);
        serialize_u8(u8) => Int32(i32);
        serialize_u16(u16) => Int32(i32);
        serialize_u32(u32) => Int64(i64);
        serialize_f32(f32) => Double(f64);
        serialize_f64(f64) => Double(f64);
    }

    #[inline]
    fn serialize_u64(self, value: u64) -> Result {
        self.serialize_i64(convert_u64(value)?)
    }

    fn serialize_i128(self, _: i128) -> Result {
        reject_128_bits("i128")
    }

    fn serialize_u128(self, _: u128) -> Result {
        reject_128_bits("u128")
    }

    #[inline]
    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result {
        self.bytes.reserve(value.len() + 5);
        self.bytes.extend_from_slice(&(value.len() as u32).wrapping_add(1).to_le_bytes());
        self.bytes.extend_from_slice(value.as_bytes());
        self.write_payload(ElementType::String, &[0])
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result {
        /// Unlike `io::Write::write_fmt`, this does not panic if `Display` fails.
        struct TextSink<'a>(&'a mut Vec<u8>);

        impl std::fmt::Write for TextSink<'_> {
            fn write_str(&mut self, text: &str) -> std::fmt::Result {
                self.0.extend_from_slice(text.as_bytes());
                Ok(())
            }
        }

        let offset = self.bytes.len();
        self.bytes.extend_from_slice(&[0; 4]);
        std::fmt::write(&mut TextSink(self.bytes), format_args!("{value}"))
            .map_err(SerializeError::new)?;
        if !self.is_map_key {
            ordering::normalize_text(type_name::<T>(), self.bytes, offset + 4)?;
        }
        self.bytes.push(0);
        self.set_length(offset, self.bytes.len() - offset - 4);
        Ok(ElementType::String)
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.bytes.extend_from_slice(&(value.len() as u32).to_le_bytes());
        self.bytes.push(BinarySubtype::Generic.into());
        self.write_payload(ElementType::Binary, value)
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.is_last_null_none = true;
        Ok(ElementType::Null)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result {
        self.write_value(value)
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.is_last_null_none = false;
        Ok(ElementType::Null)
    }

    #[inline]
    fn serialize_unit_struct(self, _: SerdeName) -> Result {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: SerdeName, _: u32, variant: SerdeName) -> Result {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: SerdeName, value: &T) -> Result {
        match name {
            UUID_NEWTYPE => self.write_marked_bytes(ElementType::Binary, value),
            RAW_DOCUMENT_NEWTYPE => self.write_marked_bytes(ElementType::EmbeddedDocument, value),
            RAW_ARRAY_NEWTYPE => self.write_marked_bytes(ElementType::Array, value),
            HUMAN_READABLE_NEWTYPE => {
                let previous = std::mem::replace(&mut self.is_human_readable, true);
                let result = self.write_value(value);
                self.is_human_readable = previous;
                result
            }
            _ => self.write_value(value),
        }
    }

    #[inline]
    fn serialize_newtype_variant<T>(
        self,
        name: SerdeName,
        _: u32,
        variant: SerdeName,
        value: &T,
    ) -> Result
    where
        T: Serialize + ?Sized,
    {
        let is_address = matches!(name, "IpAddr" | "SocketAddr");
        let previous = std::mem::replace(&mut self.is_in_address, is_address);
        let mut document = Compound::begin(self);
        document.write_field(variant, value)?;
        document.finish();
        self.is_in_address = previous;
        Ok(ElementType::EmbeddedDocument)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'w, 'b>> {
        Ok(Compound::begin(self))
    }

    #[inline]
    fn serialize_tuple(self, length: usize) -> Result<Compound<'w, 'b>> {
        if !self.is_in_address {
            ordering::check_tuple_type(self.type_name)?;
        }
        Ok(Compound::begin_tuple(self, length))
    }

    #[inline]
    fn serialize_tuple_struct(self, _: SerdeName, _: usize) -> Result<Compound<'w, 'b>> {
        Ok(Compound::begin(self))
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: SerdeName,
        _: u32,
        variant: SerdeName,
        _: usize,
    ) -> Result<Variant<'w, 'b>> {
        Variant::begin(self, variant, ElementType::Array)
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'w, 'b>> {
        Ok(Compound::begin(self))
    }

    #[inline]
    fn serialize_struct(self, name: SerdeName, _: usize) -> Result<Compound<'w, 'b>> {
        Ok(Compound::begin_struct(self, name))
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: SerdeName,
        _: u32,
        variant: SerdeName,
        _: usize,
    ) -> Result<Variant<'w, 'b>> {
        Variant::begin(self, variant, ElementType::EmbeddedDocument)
    }
}

fn reject_128_bits(type_name: &str) -> Result {
    Err(SerializeError::new(format_args!(
        "BSON has no {type_name}; store it as an i64, a bson::Decimal128 or a string"
    )))
}
