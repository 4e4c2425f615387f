//! Serializes sequences, maps, structs and enum variants as BSON arrays and documents.

use std::any::type_name;

use bson::spec::ElementType;
use serde::ser;
use serde::ser::Serialize;

use super::error::{Result, SerializeError};
use super::writer::BsonWriter;
use super::{extended, ordering};
use crate::document::borrowed::DocRef;

/// An open document or array.
pub(super) struct Compound<'w, 'b> {
    writer: &'w mut BsonWriter<'b>,
    /// The offset of the length prefix.
    offset: usize,
    /// The offset of the current field's type tag.
    field_offset: usize,
    element_count: usize,
    /// The name of a struct, which identifies the `bson` crate's own types.
    struct_name: &'static str,
    /// Whether the elements so far have the types of a date and time of the `time` crate.
    is_time_tuple: bool,
}

impl<'w, 'b> Compound<'w, 'b> {
    #[inline]
    pub fn begin(writer: &'w mut BsonWriter<'b>) -> Self {
        let offset = writer.bytes.len();
        writer.bytes.extend_from_slice(&[0; 4]);
        let field_offset = offset + 4;
        Self {
            writer,
            offset,
            field_offset,
            element_count: 0,
            struct_name: "",
            is_time_tuple: false,
        }
    }

    #[inline]
    pub fn begin_struct(writer: &'w mut BsonWriter<'b>, struct_name: &'static str) -> Self {
        Self { struct_name, ..Self::begin(writer) }
    }

    #[inline]
    pub fn begin_tuple(writer: &'w mut BsonWriter<'b>, length: usize) -> Self {
        Self { is_time_tuple: ordering::is_time_tuple_length(length), ..Self::begin(writer) }
    }

    /// Appends a placeholder for the type tag, and `name`.
    #[inline]
    fn write_name(&mut self, name: &[u8]) {
        let bytes = &mut *self.writer.bytes;
        self.field_offset = bytes.len();
        bytes.reserve(name.len() + 2);
        bytes.push(0);
        bytes.extend_from_slice(name);
        bytes.push(0);
    }

    /// Appends the value of the field whose name was written last, and sets its type tag.
    #[inline]
    fn write_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let name_range = self.field_offset + 1..self.writer.bytes.len() - 1;
        match self.writer.write_value(value) {
            Ok(ElementType::Null) if self.is_absent_id() => {
                self.writer.bytes.truncate(self.field_offset);
            }
            Ok(element_type) => self.writer.bytes[self.field_offset] = element_type as u8,
            Err(error) => return Err(error.within(&self.writer.bytes[name_range])),
        }
        Ok(())
    }

    /// Whether the null field that was written last is a top-level `_id: None`.
    #[inline]
    fn is_absent_id(&self) -> bool {
        self.writer.is_last_null_none
            && self.writer.root_offset == Some(self.offset)
            && self.writer.bytes[self.field_offset..] == *b"\0_id\0"
    }

    #[inline]
    pub fn write_field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<()> {
        check_name(name.as_bytes())?;
        self.write_name(name.as_bytes());
        self.write_value(value)
    }

    #[inline]
    fn write_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.write_name(
            self.element_count.format_into(&mut core::fmt::NumBuffer::new()).as_bytes(),
        );
        self.element_count += 1;
        self.write_value(value)
    }

    #[inline]
    pub fn finish(&mut self) {
        close_document(self.writer, self.offset);
    }
}

#[inline]
fn close_document(writer: &mut BsonWriter<'_>, offset: usize) {
    writer.bytes.push(0);
    writer.set_length(offset, writer.bytes.len() - offset);
}

#[inline]
fn check_name(name: &[u8]) -> Result<()> {
    if name.contains(&0) { Err(SerializeError::from_field_name(name)) } else { Ok(()) }
}

macro_rules! impl_array {
    ($($trait:ident::$method:ident),*) => {$(
        impl ser::$trait for Compound<'_, '_> {
            type Ok = ElementType;
            type Error = SerializeError;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
                self.write_element(value)
            }

            #[inline]
            fn end(mut self) -> Result {
                self.finish();
                Ok(ElementType::Array)
            }
        }
    )*};
}

impl_array!(SerializeSeq::serialize_element, SerializeTupleStruct::serialize_field);

impl ser::SerializeTuple for Compound<'_, '_> {
    type Ok = ElementType;
    type Error = SerializeError;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.is_time_tuple = self.is_time_tuple
            && ordering::is_time_tuple_element(self.element_count, type_name::<T>());
        self.write_element(value)
    }

    #[inline]
    fn end(self) -> Result {
        if self.is_time_tuple {
            return Err(ordering::reject_time_tuple());
        }
        ser::SerializeSeq::end(self)
    }
}

impl ser::SerializeMap for Compound<'_, '_> {
    type Ok = ElementType;
    type Error = SerializeError;

    /// Serializes `key` as a string value, whose length prefix then becomes the type tag.
    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.field_offset = self.writer.bytes.len();
        let previous = std::mem::replace(&mut self.writer.is_map_key, true);
        let result = self.writer.write_value(key);
        self.writer.is_map_key = previous;
        if result? != ElementType::String {
            return Err(SerializeError::new(format_args!(
                "a map key of type {} is not a string; convert the keys to strings, or store \
                 a Vec of pairs",
                type_name::<T>().trim_start_matches('&')
            )));
        }
        let (bytes, offset) = (&mut *self.writer.bytes, self.field_offset);
        bytes.copy_within(offset + 4.., offset + 1);
        bytes.truncate(bytes.len() - 3);
        bytes[offset] = 0;
        check_name(&bytes[offset + 1..bytes.len() - 1])
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        if self.writer.bytes.get(self.field_offset) != Some(&0) {
            return Err(SerializeError::new("serialize_value was called before serialize_key"));
        }
        self.write_value(value)
    }

    #[inline]
    fn end(mut self) -> Result {
        self.finish();
        Ok(ElementType::EmbeddedDocument)
    }
}

impl ser::SerializeStruct for Compound<'_, '_> {
    type Ok = ElementType;
    type Error = SerializeError;

    #[inline]
    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &T,
    ) -> Result<()> {
        self.write_field(name, value)
    }

    #[inline]
    fn end(mut self) -> Result {
        self.finish();
        if self.struct_name.starts_with('$') {
            let fields = DocRef::stored(&self.writer.bytes[self.offset..]);
            if let Some(value) = extended::convert_struct(self.struct_name, fields)? {
                self.writer.bytes.truncate(self.offset);
                let value = value.as_ref();
                return self.writer.write_payload(value.element_type(), value.payload());
            }
        }
        Ok(ElementType::EmbeddedDocument)
    }
}

/// An open tuple or struct variant: a document whose only field is named after the variant.
pub(super) struct Variant<'w, 'b> {
    contents: Compound<'w, 'b>,
    outer_offset: usize,
    name: &'static str,
}

impl<'w, 'b> Variant<'w, 'b> {
    #[inline]
    pub fn begin(
        writer: &'w mut BsonWriter<'b>,
        name: &'static str,
        element_type: ElementType,
    ) -> Result<Self> {
        check_name(name.as_bytes())?;
        let mut outer = Compound::begin(writer);
        outer.write_name(name.as_bytes());
        outer.writer.bytes[outer.field_offset] = element_type as u8;
        Ok(Self { outer_offset: outer.offset, contents: Compound::begin(outer.writer), name })
    }

    #[inline]
    fn finish(mut self) -> Result {
        self.contents.finish();
        close_document(self.contents.writer, self.outer_offset);
        Ok(ElementType::EmbeddedDocument)
    }
}

impl ser::SerializeTupleVariant for Variant<'_, '_> {
    type Ok = ElementType;
    type Error = SerializeError;

    #[inline]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.contents.write_element(value).map_err(|error| error.within(self.name.as_bytes()))
    }

    #[inline]
    fn end(self) -> Result {
        self.finish()
    }
}

impl ser::SerializeStructVariant for Variant<'_, '_> {
    type Ok = ElementType;
    type Error = SerializeError;

    #[inline]
    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &T,
    ) -> Result<()> {
        self.contents.write_field(name, value).map_err(|error| error.within(self.name.as_bytes()))
    }

    #[inline]
    fn end(self) -> Result {
        self.finish()
    }
}
