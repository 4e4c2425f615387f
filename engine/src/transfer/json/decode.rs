//! Drives serde_json straight into BSON bytes.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use cladedb_index::{DocBuilder, DocRef, MAX_NESTING, Value, ValueRef};
use regex::bytes::Regex;
use serde::de::{self, DeserializeSeed, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::wrapper::{decode_wrapper, is_legacy_regex, is_wrapper};
use crate::transfer::format_excerpt;

/// Leaves room for a command around a document, below serde_json's own limit of 128.
pub(super) const COMMAND_NESTING: usize = 120;

/// `{"$date": {"$numberLong": ..}}` is two levels of JSON and none of BSON.
const WRAPPER_NESTING: usize = 3;

/// Holds the limits, and buffers that are used again.
pub(in crate::transfer) struct JsonDecoder {
    max_bytes: usize,
    max_levels: usize,
    free_buffers: Vec<Vec<u8>>,
    /// serde_json turns an integer past 64 bits into a double silently.
    has_large_number: bool,
    /// In a command, `{"$regex": .., "$options": ..}` is a query operator.
    accepts_legacy_regex: bool,
}

impl JsonDecoder {
    pub fn new(max_bytes: usize, max_levels: usize) -> Self {
        Self {
            max_bytes,
            max_levels,
            free_buffers: Vec::new(),
            has_large_number: false,
            accepts_legacy_regex: false,
        }
    }

    pub fn for_documents() -> Self {
        let decoder = Self::new(cladedb_index::MAX_DOCUMENT_BYTES, MAX_NESTING + WRAPPER_NESTING);
        Self { accepts_legacy_regex: true, ..decoder }
    }

    /// Appends the value at the start of `text` to `into`, and returns the length of its text.
    /// After an error, `into` is as it was.
    pub fn append(
        &mut self,
        text: &[u8],
        into: &mut DocBuilder,
        name: &str,
    ) -> serde_json::Result<usize> {
        self.decode(text, |value| into.append(name, value)).map(|((), length)| length)
    }

    /// Passes the value at the start of `text` to `take`, if it is valid.
    pub fn decode<R>(
        &mut self,
        text: &[u8],
        take: impl FnOnce(ValueRef<'_>) -> R,
    ) -> serde_json::Result<(R, usize)> {
        let mut source = serde_json::Deserializer::from_slice(text);
        let mut holder = self.take_builder();
        self.has_large_number = false;
        FieldSeed { decoder: self, into: &mut holder, name: "", level: 0, outer_bytes: 0 }
            .deserialize(&mut source)?;
        let length = source.into_iter::<IgnoredAny>().byte_offset();
        if self.has_large_number {
            reject_integer_overflow(&text[..length])?;
        }
        let holder = holder.finish();
        let taken = take(DocRef::stored(&holder).values().next().unwrap_or(ValueRef::NULL));
        self.free_buffers.push(holder);
        Ok((taken, length))
    }

    fn take_builder(&mut self) -> DocBuilder {
        let mut buffer = self.free_buffers.pop().unwrap_or_default();
        buffer.clear();
        DocBuilder::after(buffer)
    }
}

fn reject_integer_overflow(text: &[u8]) -> serde_json::Result<()> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("the pattern is valid")
    });
    let tokens = TOKEN.find_iter(text).filter_map(|token| str::from_utf8(token.as_bytes()).ok());
    let mut integers = tokens.filter(|token| !token.contains(['"', '.', 'e', 'E']));
    match integers.find(|integer| integer.parse::<i64>().is_err()) {
        Some(integer) => Err(serde_json::Error::custom(format_overflow_error(integer))),
        None => Ok(()),
    }
}

fn format_overflow_error(integer: &str) -> String {
    let integer = format_excerpt(integer);
    format!("the integer {integer} does not fit in 64 bits; write it as text or as $numberDecimal")
}

/// The destination of one value.
struct FieldSeed<'a> {
    decoder: &'a mut JsonDecoder,
    into: &'a mut DocBuilder,
    name: &'a str,
    level: usize,
    /// The size so far of the objects around `into`, which have builders of their own.
    outer_bytes: usize,
}

impl FieldSeed<'_> {
    #[inline]
    fn append_value<E>(self, value: impl Into<Value>) -> Result<(), E> {
        self.into.append(self.name, value.into().as_ref());
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for FieldSeed<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        if self.level > self.decoder.max_levels {
            return Err(D::Error::custom(format!(
                "the nesting is deeper than {MAX_NESTING} levels"
            )));
        }
        if self.outer_bytes + self.into.size() > self.decoder.max_bytes {
            let limit = self.decoder.max_bytes >> 20;
            return Err(D::Error::custom(format!("the object is past the limit of {limit} MiB")));
        }
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for FieldSeed<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.append_value(ValueRef::NULL)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.append_value(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        match i32::try_from(value) {
            Ok(small) => self.append_value(small),
            Err(_) => self.append_value(value),
        }
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.visit_i64(
            i64::try_from(value)
                .map_err(|_| E::custom(format_overflow_error(&value.to_string())))?,
        )
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.decoder.has_large_number |= value.abs() >= i64::MAX as f64;
        self.append_value(value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        self.into.append_str(self.name, text);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        let FieldSeed { decoder, into, name, level, outer_bytes } = self;
        into.begin_array(name);
        let level = level + 1;
        while elements
            .next_element_seed(FieldSeed { decoder, into, name: "", level, outer_bytes })?
            .is_some()
        {}
        into.end();
        Ok(())
    }

    /// An object's type is known only at its end, so it is built apart and then copied.
    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let FieldSeed { decoder, into, name: own_name, level, outer_bytes } = self;
        let (level, outer_bytes) = (level + 1, outer_bytes + into.size());
        let mut object = decoder.take_builder();
        let mut names = smallvec::SmallVec::<[Cow<'de, str>; 16]>::new();
        while let Some(name) = fields.next_key_seed(NameSeed)? {
            fields.next_value_seed(FieldSeed {
                decoder,
                into: &mut object,
                name: &name,
                level,
                outer_bytes,
            })?;
            names.push(name);
        }
        names.sort_unstable_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
        if let Some([name, _]) = names.array_windows().find(|[a, b]| a == b) {
            return Err(A::Error::custom(format!("duplicate key {}", format_excerpt(name))));
        }
        let bytes = object.finish();
        let object = DocRef::stored(&bytes);
        let is_keyword = |name: &str| {
            is_wrapper(name.as_bytes())
                || name == "$regex" && decoder.accepts_legacy_regex && is_legacy_regex(object)
        };
        match names.iter().find(|name| is_keyword(name)) {
            None => into.append(own_name, object.into()),
            Some(keyword) => {
                let value = decode_wrapper(keyword, object).map_err(A::Error::custom)?;
                into.append(own_name, value.as_ref());
            }
        }
        decoder.free_buffers.push(bytes);
        Ok(())
    }
}

/// A field's name, borrowed unless it has escapes.
struct NameSeed;

impl<'de> DeserializeSeed<'de> for NameSeed {
    type Value = Cow<'de, str>;

    fn deserialize<D: de::Deserializer<'de>>(self, source: D) -> Result<Self::Value, D::Error> {
        source.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for NameSeed {
    type Value = Cow<'de, str>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a field name")
    }

    /// JSON has no NUL but by an escape, so a borrowed name has none.
    fn visit_borrowed_str<E: de::Error>(self, name: &'de str) -> Result<Self::Value, E> {
        Ok(name.into())
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
        if name.contains('\0') {
            return Err(E::custom(format!("the field name {} holds a NUL", format_excerpt(name))));
        }
        Ok(name.to_owned().into())
    }
}
