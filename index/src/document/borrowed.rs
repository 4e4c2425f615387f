//! Documents and values that are read in place. [`DocRef`] and [`ValueRef`] contain each other.
//!
//! Every accessor checks its bounds, so damaged bytes make a field absent and never cause a panic.

use std::fmt;

use bson::oid::ObjectId;
use bson::spec::ElementType;
use bson::{DateTime, Decimal128};

use super::bson_cache::BsonCache;
use super::encoding::{
    length_prefix, name_word, payload_end, short_name_len, split_c_string, starts_with_c_string,
    type_of_tag,
};
use super::number::Number;
use super::shape::{Shape, ShapeField};
use super::utf8::parse_utf8;
use crate::error::{Error, Result};

/// A document that is read in place. Reading its fields allocates nothing.
///
/// It is backed by BSON or, if it comes from a collection, possibly by a *shape*: a list of field
/// names and types that many documents share. Both forms have the same fields, order and types.
///
/// ```
/// use cladedb_index::DocRef;
///
/// let bytes = bson::doc! { "_id": 7, "name": "Felis" }.to_vec()?;
/// let document = DocRef::validate(&bytes)?;
/// assert_eq!(document.get("name").and_then(|name| name.as_str()), Some("Felis"));
/// # Ok::<(), cladedb_index::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct DocRef<'a> {
    /// BSON, or with a `binding` the values of a shaped document.
    bytes: &'a [u8],
    binding: Option<ShapeBinding<'a>>,
}

/// The shape of a document, and the cache that owns its BSON if that is borrowed.
#[derive(Clone, Copy)]
pub(crate) struct ShapeBinding<'a> {
    pub(crate) shape: Shape<'a>,
    pub(crate) bson_cache: &'a BsonCache,
}

impl<'a> DocRef<'a> {
    /// The document with no fields.
    pub const EMPTY: DocRef<'static> = DocRef { bytes: &[5, 0, 0, 0, 0], binding: None };

    /// Wraps BSON that was validated earlier. Other bytes are safe too, but may lose fields.
    #[inline]
    pub fn stored(bytes: &'a [u8]) -> Self {
        Self { bytes, binding: None }
    }

    #[inline(always)]
    pub(crate) fn from_shaped(values: &'a [u8], binding: ShapeBinding<'a>) -> Self {
        Self { bytes: values, binding: Some(binding) }
    }

    /// The document as BSON.
    ///
    /// The BSON of a shaped document is rebuilt, and its snapshot keeps that copy until it is
    /// dropped. For many documents, use [`to_bson_bytes`](Self::to_bson_bytes),
    /// [`append_bson_to`](Self::append_bson_to) or [`expand_into`](Self::expand_into).
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        match self.binding {
            None => self.bytes,
            Some(binding) => binding.bson_cache.intern_bytes(self.rebuild_bson()),
        }
    }

    /// The BSON, unless the document is shaped.
    #[inline(always)]
    pub(crate) fn get_plain_bytes(self) -> Option<&'a [u8]> {
        self.binding.is_none().then_some(self.bytes)
    }

    /// The shape and the values, if the document is shaped.
    #[inline(always)]
    pub(super) fn get_shaped_parts(self) -> Option<(Shape<'a>, &'a [u8])> {
        Some((self.binding?.shape, self.bytes))
    }

    /// The length of the document as BSON, in constant time.
    #[inline]
    pub fn get_bson_len(self) -> usize {
        self.bytes.len() + self.binding.map_or(0, |binding| binding.shape.get_bson_overhead())
    }

    /// Whether the document has no fields.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.get_bson_len() <= Self::EMPTY.bytes.len()
    }

    /// The value of a top-level field. A dot in `name` has no special meaning.
    #[inline(always)]
    pub fn get(self, name: impl AsRef<[u8]>) -> Option<ValueRef<'a>> {
        let name = name.as_ref();
        self.field(FieldName::new(name, name_word(name)?))
    }

    /// As [`get`](Self::get), for a name that many documents are searched for.
    #[doc(hidden)]
    #[inline(always)]
    pub fn field(
        self,
        FieldName { name, word: name_word, mask }: FieldName<'_>,
    ) -> Option<ValueRef<'a>> {
        if let Some(ShapeBinding { shape, .. }) = self.binding {
            let field = shape.find_field(name, name_word)?;
            return make_shaped_value(field, shape.get_payload(field, self.bytes)?);
        }
        let mut rest = self.bytes.get(FIRST_FIELD..)?;
        // Every stored document begins with `_id`, whose name then need not be measured.
        if let Some(&[tag, ref first @ ..]) = rest.first_chunk::<5>()
            && first == b"_id\0"
            && name_word != ID_WORD
        {
            rest = rest.get(payload_end(rest, tag, 5)?..)?;
        }
        loop {
            let Some((&[tag, word @ ..], after)): Option<(&FieldHeader, _)> =
                rest.split_first_chunk()
            else {
                rest = rest.get(Fields::from_bson(rest, 0).offset_of(name)?..)?;
                break;
            };
            let word = u64::from_le_bytes(word);
            if word & mask == name_word
                && name.get(8..).is_none_or(|end| starts_with_c_string(after, end))
            {
                break;
            }
            let length = match short_name_len(word) {
                Some(length) => length,
                None => 8 + split_c_string(after)?.0.len(),
            };
            rest = rest.get(payload_end(rest, tag, length + 2)?..)?;
        }
        // The value is made in one place, which lets it stay in registers.
        let (tag, start) = (*rest.first()?, name.len() + 2);
        value_at(rest, tag, start, payload_end(rest, tag, start)?)
    }

    /// The value of `_id`.
    #[inline(always)]
    pub fn id(self) -> Option<ValueRef<'a>> {
        self.get("_id")
    }

    /// The `_id` of a stored document, which must have one.
    #[doc(hidden)]
    #[inline]
    pub fn stored_id(self) -> Result<ValueRef<'a>> {
        self.id().ok_or_else(|| Error::Inconsistent("a stored document has no _id".into()))
    }

    /// The names and values of the fields, in order.
    #[inline]
    pub fn iter(self) -> Fields<'a> {
        match self.binding {
            None => Fields::from_bson(self.bytes, FIRST_FIELD),
            Some(ShapeBinding { shape, .. }) => Fields {
                document: self.bytes,
                at: shape.get_fixed_bytes(),
                shape: Some(shape),
                field_index: 0,
            },
        }
    }

    /// The values of the fields, in order.
    #[inline]
    pub fn values(self) -> Elements<'a> {
        Elements(self.iter())
    }
}

impl<'a> IntoIterator for DocRef<'a> {
    type Item = (&'a [u8], ValueRef<'a>);
    type IntoIter = Fields<'a>;

    #[inline]
    fn into_iter(self) -> Fields<'a> {
        self.iter()
    }
}

impl fmt::Display for DocRef<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&ValueRef::from(self.expand_into(&mut Vec::new())), formatter)
    }
}

impl fmt::Debug for DocRef<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// A name in the form in which documents are searched for it.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct FieldName<'n> {
    name: &'n [u8],
    /// A short name and its terminator, or the start of a long one, are compared as one word.
    word: u64,
    mask: u64,
}

impl<'n> FieldName<'n> {
    /// `word` is the [`name_word`] of `name`.
    #[inline(always)]
    pub(crate) fn new(name: &'n [u8], word: u64) -> Self {
        Self { name, word, mask: u64::MAX >> (56 - 8 * name.len().min(7)) }
    }

    #[inline]
    pub(super) fn find_in_shape(self, shape: Shape<'_>) -> Option<ShapeField<'_>> {
        shape.find_field(self.name, self.word)
    }
}

/// The fields of a document, each as the UTF-8 bytes of its name and its value.
#[derive(Clone, Debug)]
pub struct Fields<'a> {
    document: &'a [u8],
    /// The offset of the next field or, with a `shape`, of the next variable-width value.
    at: usize,
    shape: Option<Shape<'a>>,
    /// The index in `shape` of the next field.
    field_index: u8,
}

impl<'a> Fields<'a> {
    #[inline(always)]
    fn from_bson(document: &'a [u8], at: usize) -> Self {
        Self { document, at, shape: None, field_index: 0 }
    }

    #[inline(always)]
    fn read_shaped_field(&mut self, shape: Shape<'a>) -> Option<(&'a [u8], ValueRef<'a>)> {
        if self.field_index >= shape.get_field_count() {
            return None;
        }
        let field = shape.get_field(self.field_index);
        let (range, next_offset) = match field.get_fixed_range() {
            Some(range) => (range, self.at),
            None => {
                let range = field.get_variable_range(self.document, self.at)?;
                (range.clone(), range.end)
            }
        };
        let item = (shape.get_name(field)?, make_shaped_value(field, self.document.get(range)?)?);
        (self.at, self.field_index) = (next_offset, self.field_index + 1);
        Some(item)
    }

    #[inline(never)]
    fn offset_of(mut self, name: &[u8]) -> Option<usize> {
        loop {
            let at = self.at;
            if self.next()?.0 == name {
                return Some(at);
            }
        }
    }

    /// Whether no field is left, which tells the end of a document from damage.
    #[inline]
    pub(super) fn is_at_end(&self) -> bool {
        match self.shape {
            None => matches!(self.document.get(self.at..), Some([0])),
            Some(shape) => {
                self.field_index == shape.get_field_count() && self.at == self.document.len()
            }
        }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], ValueRef<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if let Some(shape) = self.shape {
            return self.read_shaped_field(shape);
        }
        let field = self.document.get(self.at..)?;
        let (&tag, rest) = field.split_first()?;
        let name =
            match rest.first_chunk().and_then(|word| short_name_len(u64::from_le_bytes(*word))) {
                Some(length) => rest.get(..length)?,
                None => split_c_string(rest)?.0,
            };
        let start = self.at + name.len() + 2;
        let end = payload_end(self.document, tag, start)?;
        let value = value_at(self.document, tag, start, end)?;
        self.at = end;
        Some((name, value))
    }
}

/// The elements of an array.
#[derive(Clone, Debug)]
pub struct Elements<'a>(Fields<'a>);

impl<'a> Iterator for Elements<'a> {
    type Item = ValueRef<'a>;

    #[inline]
    fn next(&mut self) -> Option<ValueRef<'a>> {
        self.0.next().map(|(_, value)| value)
    }
}

/// The offset of the first field, after the length prefix.
const FIRST_FIELD: usize = 4;

const ID_WORD: u64 = u64::from_le_bytes(*b"_id\0\0\0\0\0");

/// A field's type and the eight bytes after it.
type FieldHeader = [u8; 9];

#[inline(always)]
fn value_at(document: &[u8], tag: u8, start: usize, end: usize) -> Option<ValueRef<'_>> {
    Some(ValueRef::new(type_of_tag(tag)?, document.get(start..end)?))
}

#[inline(always)]
fn make_shaped_value<'a>(field: ShapeField<'_>, payload: &'a [u8]) -> Option<ValueRef<'a>> {
    Some(ValueRef::new(type_of_tag(field.get_tag())?, payload))
}

/// A BSON value that is read in place.
///
/// Equality and order are those of queries, so the integer 1 equals the double 1.0.
#[derive(Clone, Copy)]
pub struct ValueRef<'a> {
    element_type: ElementType,
    payload: &'a [u8],
}

impl<'a> ValueRef<'a> {
    /// Null.
    pub const NULL: ValueRef<'static> = ValueRef::new(ElementType::Null, &[]);

    /// Wraps a type and its encoded payload. Like [`DocRef::stored`], it checks nothing.
    #[inline]
    pub const fn new(element_type: ElementType, payload: &'a [u8]) -> Self {
        Self { element_type, payload }
    }

    /// The array whose elements are the fields of `elements`, which are named `0`, `1` and so on.
    #[inline]
    pub fn array(elements: DocRef<'a>) -> Self {
        Self::new(ElementType::Array, elements.as_bytes())
    }

    /// The BSON type.
    #[inline]
    pub fn element_type(self) -> ElementType {
        self.element_type
    }

    /// The encoded value, without type or name.
    #[inline]
    pub fn payload(self) -> &'a [u8] {
        self.payload
    }

    /// Whether both have the same type and bytes, which is stricter than equality.
    #[inline]
    pub fn is_identical(self, other: ValueRef<'_>) -> bool {
        self.element_type == other.element_type && self.payload == other.payload
    }

    /// Whether this is null.
    #[inline]
    pub fn is_null(self) -> bool {
        self.element_type == ElementType::Null
    }

    /// Whether this is an array.
    #[inline]
    pub fn is_array(self) -> bool {
        self.element_type == ElementType::Array
    }

    /// Whether this is an integer, a double or a decimal.
    #[inline]
    pub fn is_number(self) -> bool {
        use ElementType::{Decimal128, Double, Int32, Int64};
        matches!(self.element_type, Int32 | Int64 | Double | Decimal128)
    }

    /// Whether this is the NaN of doubles or of decimals.
    #[inline]
    pub fn is_nan(self) -> bool {
        matches!(Number::of(self), Some(Number::Double(double)) if double.is_nan())
    }

    /// The value of a 32-bit or 64-bit integer.
    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        match self.element_type {
            ElementType::Int32 => Some(i32::from_le_bytes(*self.payload.first_chunk()?).into()),
            ElementType::Int64 => Some(i64::from_le_bytes(*self.payload.first_chunk()?)),
            _ => None,
        }
    }

    /// The value of a number of any type that is whole and fits, such as the double 3.0.
    pub fn as_whole(self) -> Option<i64> {
        let (whole, has_fraction) = Number::of(self)?.truncate()?;
        (!has_fraction).then_some(whole)
    }

    /// A number of any type without its fraction, if that fits.
    pub fn as_truncated(self) -> Option<i64> {
        Some(Number::of(self)?.truncate()?.0)
    }

    /// The double nearest to a number of any type.
    #[inline]
    pub fn as_f64(self) -> Option<f64> {
        Some(match Number::of(self)? {
            Number::Integer(integer) => integer as f64,
            Number::Double(double) => double,
            Number::Decimal(decimal) => decimal.nearest_double(),
        })
    }

    /// The value of a decimal.
    #[inline]
    pub fn as_decimal128(self) -> Option<Decimal128> {
        self.fixed(ElementType::Decimal128).map(Decimal128::from_bytes)
    }

    /// The value of a boolean.
    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        self.fixed(ElementType::Boolean).map(|[byte]| byte != 0)
    }

    /// The value of a date.
    #[inline]
    pub fn as_datetime(self) -> Option<DateTime> {
        self.fixed(ElementType::DateTime).map(i64::from_le_bytes).map(DateTime::from_millis)
    }

    /// The value of an object id.
    #[inline]
    pub fn as_object_id(self) -> Option<ObjectId> {
        self.fixed(ElementType::ObjectId).map(ObjectId::from_bytes)
    }

    /// The text of a string.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        parse_utf8(self.as_str_bytes()?)
    }

    /// The bytes of a string, which spares the check of their encoding.
    #[inline]
    pub fn as_str_bytes(self) -> Option<&'a [u8]> {
        (self.element_type == ElementType::String).then(|| self.text())
    }

    /// The pattern and the options of a regular expression.
    pub fn as_regex(self) -> Option<(&'a str, &'a str)> {
        if self.element_type != ElementType::RegularExpression {
            return None;
        }
        let (pattern, rest) = split_c_string(self.payload)?;
        Some((str::from_utf8(pattern).ok()?, str::from_utf8(split_c_string(rest)?.0).ok()?))
    }

    /// An embedded document.
    #[inline]
    pub fn as_document(self) -> Option<DocRef<'a>> {
        (self.element_type == ElementType::EmbeddedDocument).then(|| DocRef::stored(self.payload))
    }

    /// The elements of an array.
    #[inline]
    pub fn as_array(self) -> Option<Elements<'a>> {
        self.is_array().then(|| DocRef::stored(self.payload).values())
    }

    #[inline]
    fn fixed<const N: usize>(self, element_type: ElementType) -> Option<[u8; N]> {
        self.payload.first_chunk().copied().filter(|_| self.element_type == element_type)
    }

    /// The text of a string, symbol or piece of code.
    #[inline]
    pub(crate) fn text(self) -> &'a [u8] {
        match self.payload {
            [_, _, _, _, text @ .., _] => text,
            _ => &[],
        }
    }

    /// The eight bytes of a date or timestamp.
    #[inline]
    pub(crate) fn word(self) -> u64 {
        self.payload.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    /// The two halves of code with a scope.
    pub(crate) fn code_and_scope(self) -> Option<(ValueRef<'a>, DocRef<'a>)> {
        let rest = self.payload.get(4..)?;
        let (code, scope) = rest.split_at_checked(length_prefix(rest)?.checked_add(4)?)?;
        Some((ValueRef::new(ElementType::JavaScriptCode, code), DocRef::stored(scope)))
    }

    /// The document inside a value of any type that has one.
    #[inline]
    pub(crate) fn nested(self) -> Option<DocRef<'a>> {
        match self.element_type {
            ElementType::EmbeddedDocument | ElementType::Array => {
                Some(DocRef::stored(self.payload))
            }
            ElementType::JavaScriptCodeWithScope => Some(self.code_and_scope()?.1),
            _ => None,
        }
    }
}

/// Borrows [`DocRef::as_bytes`], which rebuilds the BSON of a shaped document.
impl<'a> From<DocRef<'a>> for ValueRef<'a> {
    #[inline]
    fn from(document: DocRef<'a>) -> Self {
        Self::new(ElementType::EmbeddedDocument, document.as_bytes())
    }
}

impl From<bool> for ValueRef<'_> {
    #[inline]
    fn from(boolean: bool) -> Self {
        Self::new(ElementType::Boolean, if boolean { &[1] } else { &[0] })
    }
}

impl fmt::Display for ValueRef<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_bson() {
            Ok(value) => fmt::Display::fmt(&value, formatter),
            Err(_) => write!(formatter, "<malformed {:?}>", self.element_type),
        }
    }
}

impl fmt::Debug for ValueRef<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Number {
    #[inline]
    pub fn of(value: ValueRef<'_>) -> Option<Self> {
        match value.element_type() {
            ElementType::Double => Some(Self::Double(f64::from_bits(value.word()))),
            ElementType::Decimal128 => value.as_decimal128().map(Self::from_decimal128),
            _ => value.as_i64().map(Self::Integer),
        }
    }
}
