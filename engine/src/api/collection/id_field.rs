//! Determines whether a Rust value that serialized without an `_id` has such a field at all.
//!
//! `save` inserts a struct whose `_id` is `None`, but must reject one that can never have an `_id`.
//! The serialized bytes of the two are alike, so this module serializes the value again and
//! inspects only its top-level field names, including the skipped ones.

use std::any::type_name;
use std::fmt;

use cladedb_index::Error;
use serde::ser::{Impossible, Serialize, SerializeMap, SerializeStruct, Serializer};

/// Fails if the type of `value` has no field that serializes as `_id`. Maps always pass.
#[cold]
pub(super) fn check_has_id_field<T: Serialize>(value: &T) -> Result<(), Error> {
    if matches!(value.serialize(IdFieldProbe), Ok(IdField::Declared | IdField::Unknown)) {
        return Ok(());
    }
    Err(Error::InvalidDocument(format!(
        "cannot save {}: no field serializes as _id, so every call would insert another document; \
         mark the id field with #[serde(rename = \"_id\")], which overrides rename_all, \
         or use insert_one",
        type_name::<T>()
    )))
}

/// What the field names show about `_id`. Over several names, the greatest applies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum IdField {
    /// The names are determined at run time, so another value of the type may have an `_id`.
    Unknown,
    Missing,
    Declared,
}

/// Classifies a document or, given a string, one key of a map. It fails on enum variants that
/// serialize as `{variant: ..}`, which have no `_id`, and on most values that are not documents.
struct IdFieldProbe;

type ProbeResult<T = IdField> = Result<T, fmt::Error>;
type StaticName = &'static str;
type Unsupported = Impossible<IdField, fmt::Error>;

macro_rules! return_constant {
    ($result:expr => $type:ty; $($method:ident($($parameter:ty),*))*) => {$(
        fn $method(self, $(_: $parameter),*) -> ProbeResult<$type> {
            $result
        }
    )*};
}

impl Serializer for IdFieldProbe {
    type Ok = IdField;
    type Error = fmt::Error;
    type SerializeSeq = Unsupported;
    type SerializeTuple = Unsupported;
    type SerializeTupleStruct = Unsupported;
    type SerializeTupleVariant = Unsupported;
    type SerializeStructVariant = Unsupported;
    type SerializeMap = MapProbe;
    type SerializeStruct = StructProbe;

    return_constant! {
        Ok(IdField::Unknown) => IdField;
        serialize_bool(bool) serialize_char(char) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_f32(f32) serialize_f64(f64) serialize_none() serialize_unit()
        serialize_unit_struct(StaticName) serialize_unit_variant(StaticName, u32, StaticName)
    }

    return_constant! {
        Err(fmt::Error) => Unsupported;
        serialize_seq(Option<usize>) serialize_tuple(usize) serialize_tuple_struct(StaticName, usize)
        serialize_tuple_variant(StaticName, u32, StaticName, usize)
        serialize_struct_variant(StaticName, u32, StaticName, usize)
    }

    fn serialize_str(self, key: &str) -> ProbeResult {
        Ok(match key {
            "_id" => IdField::Declared,
            // The names that the rules of `rename_all` produce from `_id`.
            "id" | "Id" | "_ID" | "-id" | "-ID" => IdField::Missing,
            _ => IdField::Unknown,
        })
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> ProbeResult {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: StaticName,
        value: &T,
    ) -> ProbeResult {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: StaticName,
        _: u32,
        _: StaticName,
        _: &T,
    ) -> ProbeResult {
        Err(fmt::Error)
    }

    fn serialize_map(self, length: Option<usize>) -> ProbeResult<MapProbe> {
        Ok(MapProbe { is_flattened_struct: length.is_none(), id_field: IdField::Unknown })
    }

    fn serialize_struct(self, _: StaticName, _: usize) -> ProbeResult<StructProbe> {
        Ok(StructProbe(IdField::Missing))
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

struct StructProbe(IdField);

impl SerializeStruct for StructProbe {
    type Ok = IdField;
    type Error = fmt::Error;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        name: StaticName,
        _: &T,
    ) -> ProbeResult<()> {
        self.skip_field(name)
    }

    fn skip_field(&mut self, name: StaticName) -> ProbeResult<()> {
        self.0 = self.0.max(IdFieldProbe.serialize_str(name)?);
        Ok(())
    }

    fn end(self) -> ProbeResult {
        Ok(self.0)
    }
}

/// A struct with a `#[serde(flatten)]` field serializes as a map of unknown length, and does not
/// report its skipped fields. Only a renamed `_id` shows that it has none.
struct MapProbe {
    is_flattened_struct: bool,
    id_field: IdField,
}

impl SerializeMap for MapProbe {
    type Ok = IdField;
    type Error = fmt::Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> ProbeResult<()> {
        if self.is_flattened_struct {
            self.id_field =
                self.id_field.max(key.serialize(IdFieldProbe).unwrap_or(IdField::Unknown));
        }
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, _: &T) -> ProbeResult<()> {
        Ok(())
    }

    fn end(self) -> ProbeResult {
        Ok(self.id_field)
    }
}
