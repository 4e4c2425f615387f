//! MongoDB's total order of values, with strings compared by code point.

use std::cmp::Ordering;

use bson::spec::ElementType;

use super::borrowed::{DocRef, ValueRef};
use super::limits::MAX_WRAPPED_NESTING;
use super::number::Number;

/// The types that compare with each other by value. Brackets sort in the order given here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[repr(u8)]
// The numbers are the first bytes of keys, and so part of the file format.
pub enum TypeOrder {
    /// The least value.
    MinKey = 0x04,
    /// The deprecated `undefined`.
    Undefined = 0x08,
    /// Null.
    Null = 0x0C,
    /// Integers, doubles and decimals.
    Number = 0x10,
    /// Strings and symbols.
    String = 0x30,
    /// Embedded documents.
    Document = 0x34,
    /// Arrays.
    Array = 0x38,
    /// Binary data.
    Binary = 0x3C,
    /// Object ids.
    ObjectId = 0x40,
    /// Booleans.
    Boolean = 0x44,
    /// Dates.
    DateTime = 0x48,
    /// Timestamps.
    Timestamp = 0x4C,
    /// Regular expressions.
    Regex = 0x50,
    /// The deprecated database pointers.
    DbPointer = 0x54,
    /// JavaScript code.
    Code = 0x58,
    /// JavaScript code with a scope.
    CodeWithScope = 0x5C,
    /// The greatest value.
    MaxKey = 0x60,
}

impl ValueRef<'_> {
    /// The bracket of the value's type.
    #[inline]
    pub fn bracket(self) -> TypeOrder {
        use ElementType as Type;
        match self.element_type() {
            Type::MinKey => TypeOrder::MinKey,
            Type::Undefined => TypeOrder::Undefined,
            Type::Null => TypeOrder::Null,
            Type::Int32 | Type::Int64 | Type::Double | Type::Decimal128 => TypeOrder::Number,
            Type::String | Type::Symbol => TypeOrder::String,
            Type::EmbeddedDocument => TypeOrder::Document,
            Type::Array => TypeOrder::Array,
            Type::Binary => TypeOrder::Binary,
            Type::ObjectId => TypeOrder::ObjectId,
            Type::Boolean => TypeOrder::Boolean,
            Type::DateTime => TypeOrder::DateTime,
            Type::Timestamp => TypeOrder::Timestamp,
            Type::RegularExpression => TypeOrder::Regex,
            Type::DbPointer => TypeOrder::DbPointer,
            Type::JavaScriptCode => TypeOrder::Code,
            Type::JavaScriptCodeWithScope => TypeOrder::CodeWithScope,
            Type::MaxKey => TypeOrder::MaxKey,
        }
    }

    /// Orders two values as MongoDB does: by [`TypeOrder`], then by value.
    #[inline(always)]
    pub fn compare(self, other: ValueRef<'_>) -> Ordering {
        match (self.as_i64(), other.as_i64()) {
            (Some(left), Some(right)) => left.cmp(&right),
            _ => compare(self, other, MAX_WRAPPED_NESTING),
        }
    }
}

/// Only damaged values run out of `levels`, and those are ordered by their bytes.
fn compare(left: ValueRef<'_>, right: ValueRef<'_>, levels: usize) -> Ordering {
    let bytes = || left.payload().cmp(right.payload());
    left.bracket().cmp(&right.bracket()).then_with(|| match left.bracket() {
        TypeOrder::Number => match (Number::of(left), Number::of(right)) {
            (Some(left), Some(right)) => left.compare(right),
            (left, right) => left.is_some().cmp(&right.is_some()),
        },
        TypeOrder::String | TypeOrder::Code => left.text().cmp(right.text()),
        TypeOrder::DateTime => (left.word() as i64).cmp(&(right.word() as i64)),
        TypeOrder::Timestamp => left.word().cmp(&right.word()),
        TypeOrder::Binary | TypeOrder::DbPointer => {
            left.payload().len().cmp(&right.payload().len()).then_with(bytes)
        }
        TypeOrder::Document | TypeOrder::Array if levels > 0 => {
            compare_fields(DocRef::stored(left.payload()), DocRef::stored(right.payload()), levels)
        }
        TypeOrder::CodeWithScope if levels > 0 => {
            match (left.code_and_scope(), right.code_and_scope()) {
                (Some(left), Some(right)) => (left.0.text().cmp(right.0.text()))
                    .then_with(|| compare_fields(left.1, right.1, levels)),
                _ => bytes(),
            }
        }
        _ => bytes(),
    })
}

fn compare_fields(left: DocRef<'_>, right: DocRef<'_>, levels: usize) -> Ordering {
    let (mut left, mut right) = (left.iter(), right.iter());
    loop {
        let order = match (left.next(), right.next()) {
            (Some((left_name, left)), Some((right_name, right))) => (left.bracket(), left_name)
                .cmp(&(right.bracket(), right_name))
                .then_with(|| compare(left, right, levels - 1)),
            (left, right) => return left.is_some().cmp(&right.is_some()),
        };
        if order.is_ne() {
            return order;
        }
    }
}

impl<'b> PartialEq<ValueRef<'b>> for ValueRef<'_> {
    #[inline(always)]
    fn eq(&self, other: &ValueRef<'b>) -> bool {
        match (self.as_str_bytes(), other.as_str_bytes()) {
            (Some(left), Some(right)) => left == right,
            _ => self.compare(*other).is_eq(),
        }
    }
}

impl Eq for ValueRef<'_> {}

impl<'b> PartialOrd<ValueRef<'b>> for ValueRef<'_> {
    #[inline]
    fn partial_cmp(&self, other: &ValueRef<'b>) -> Option<Ordering> {
        Some(self.compare(*other))
    }
}

impl Ord for ValueRef<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.compare(*other)
    }
}
