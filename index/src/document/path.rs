//! Dotted field paths, and MongoDB's way of following one through arrays.

use std::fmt;

use smallvec::SmallVec;

use super::borrowed::{DocRef, FieldName, ValueRef};
use super::encoding::name_word;
use super::limits::MAX_NESTING;
use crate::error::{Error, Result};

/// A part made of digits can be an array position or a field name, and both are followed. So each
/// can double the work, and their number is limited.
const MAX_NUMERIC_PARTS: usize = 10;

/// A query can hold a copy of a path for each of its operands.
const MAX_BYTES: usize = 1024;

/// A field, or a field inside others: `address.city`.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path {
    text: SmallVec<[u8; 24]>,
    first_part_len: usize,
    /// The [`name_word`] of the first part.
    first_word: u64,
}

// The derived form would copy the text a byte at a time.
impl Clone for Path {
    #[inline]
    fn clone(&self) -> Self {
        Self { text: SmallVec::from_slice(&self.text), ..*self }
    }
}

/// One of the things that a path leads to.
#[derive(Clone, Copy, Debug)]
pub enum PathMatch<'a> {
    /// A document on the way lacks the field, or a value on the way has no fields.
    Missing,
    /// The value at the end of the path. An array comes after its elements, unless the path ends
    /// in that array's position in another: then its elements are not visited.
    Value(ValueRef<'a>),
    /// An element of the array at the end of the path.
    Element(ValueRef<'a>),
}

impl<'a> PathMatch<'a> {
    /// The value or element, if there is one.
    #[inline]
    pub fn value(self) -> Option<ValueRef<'a>> {
        match self {
            Self::Missing => None,
            Self::Value(value) | Self::Element(value) => Some(value),
        }
    }
}

impl Path {
    /// Parses a path, none of whose parts may be empty or start with `$`.
    pub fn parse(text: &str) -> Result<Self> {
        if text.as_bytes().split(|&byte| byte == b'.').any(|part| matches!(part, [] | [b'$', ..])) {
            return Err(Error::InvalidArgument(format!(
                "{text:?} is no field path: a part of it is empty or starts with $"
            )));
        }
        Self::parse_any(text)
    }

    /// Parses a path whose parts can be any field names, as in a filter.
    #[inline(always)]
    pub fn parse_any(text: &str) -> Result<Self> {
        let bytes = text.as_bytes();
        if bytes.len() > MAX_BYTES {
            return Err(Error::LimitExceeded(format!(
                "a field path can have at most {MAX_BYTES} bytes"
            )));
        }
        if bytes.contains(&0) {
            return Err(Error::InvalidArgument(format!("field path {text:?} has a zero byte")));
        }
        let path = Self::unchecked(bytes);
        let is_numeric = |part: &&[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
        if path.is_dotted()
            && (path.parts().count() > MAX_NESTING
                || path.parts().filter(is_numeric).count() > MAX_NUMERIC_PARTS)
        {
            return Err(Error::LimitExceeded(format!(
                "a field path can have at most {MAX_NESTING} parts, {MAX_NUMERIC_PARTS} of them numbers"
            )));
        }
        Ok(path)
    }

    /// The path `_id`.
    #[inline]
    pub fn id() -> Self {
        Self::unchecked(b"_id")
    }

    #[inline(always)]
    fn unchecked(text: &[u8]) -> Self {
        let (first, _) = split(text);
        let first_word = name_word(first).unwrap_or_default();
        Self { text: SmallVec::from_slice(text), first_part_len: first.len(), first_word }
    }

    /// The path as it was written.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.text).unwrap_or_default()
    }

    /// The bytes of [`as_str`](Self::as_str), which are quicker to get.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.text
    }

    /// Whether this is `_id`.
    #[inline]
    pub fn is_id(&self) -> bool {
        self.as_bytes() == b"_id"
    }

    /// Whether there is more than one part.
    #[inline]
    pub fn is_dotted(&self) -> bool {
        self.first_part_len < self.text.len()
    }

    /// The names between the dots.
    #[inline]
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
        self.text.split(|&byte| byte == b'.')
    }

    /// Whether this is `other`, or a field inside it.
    pub fn starts_with(&self, other: &Path) -> bool {
        matches!(self.text.strip_prefix(other.as_bytes()), Some([] | [b'.', ..]))
    }

    /// The top-level field at which the path starts.
    #[inline(always)]
    pub fn first_value<'a>(&self, document: DocRef<'a>) -> Option<ValueRef<'a>> {
        document.field(self.first_name())
    }

    /// The name of that field.
    #[doc(hidden)]
    #[inline(always)]
    pub fn first_name(&self) -> FieldName<'_> {
        FieldName::new(&self.text[..self.first_part_len], self.first_word)
    }

    /// The value at the path, following embedded documents and no arrays.
    #[inline(always)]
    pub fn get<'a>(&self, document: DocRef<'a>) -> Option<ValueRef<'a>> {
        if !self.is_dotted() {
            return self.first_value(document);
        }
        self.holder_in(document)?.get(self.parts().next_back()?)
    }

    /// The embedded document to which the parts before the last lead.
    #[inline(never)]
    fn holder_in<'a>(&self, document: DocRef<'a>) -> Option<DocRef<'a>> {
        let mut parts = self.parts();
        parts.next_back();
        parts.try_fold(document, |document, part| document.get(part)?.as_document())
    }

    /// Whether two documents have the very same top-level field at the start of the path, and so
    /// the same of all that it leads to.
    pub fn starts_alike_in(&self, one: DocRef<'_>, other: DocRef<'_>) -> bool {
        match (self.first_value(one), self.first_value(other)) {
            (Some(one), Some(other)) => one.is_identical(other),
            (one, other) => one.is_none() && other.is_none(),
        }
    }

    /// Visits all that a filter on this path tests.
    ///
    /// An array on the way is searched through its embedded documents, and by position. Its other
    /// elements lead to nothing, not even [`PathMatch::Missing`], so there may be no visit at all.
    #[inline]
    pub fn for_each<'a>(&self, document: DocRef<'a>, mut visit: impl FnMut(PathMatch<'a>)) {
        self.any(document, |found, _| {
            visit(found);
            false
        });
    }

    /// Like [`for_each`](Self::for_each), but stops when `test` passes, and tells whether it did.
    /// `test` also gets the position in the first array on the way.
    #[inline]
    pub fn any<'a>(
        &self,
        document: DocRef<'a>,
        mut test: impl FnMut(PathMatch<'a>, Option<usize>) -> bool,
    ) -> bool {
        let rest = self.rest();
        match self.first_value(document) {
            Some(value) if rest.is_none() && !value.is_array() => {
                test(PathMatch::Value(value), None)
            }
            value => follow(value, rest, None, &mut test),
        }
    }

    /// The parts after the first.
    #[inline]
    fn rest(&self) -> Option<&[u8]> {
        self.text.get(self.first_part_len + 1..)
    }
}

#[inline]
fn split(path: &[u8]) -> (&[u8], Option<&[u8]>) {
    match path.iter().position(|&byte| byte == b'.') {
        Some(dot) => (&path[..dot], Some(&path[dot + 1..])),
        None => (path, None),
    }
}

/// Follows `rest` from `value`. Each call uses up a part, which bounds the recursion.
fn follow<'a>(
    value: Option<ValueRef<'a>>,
    rest: Option<&[u8]>,
    position: Option<usize>,
    test: &mut impl FnMut(PathMatch<'a>, Option<usize>) -> bool,
) -> bool {
    let Some(value) = value else { return test(PathMatch::Missing, position) };
    let Some(rest) = rest else {
        let mut elements = value.as_array().into_iter().flatten().enumerate();
        return elements
            .any(|(at, element)| test(PathMatch::Element(element), position.or(Some(at))))
            || test(PathMatch::Value(value), position);
    };
    let (part, rest) = split(rest);
    if !value.is_array() {
        return follow(value.as_document().and_then(|it| it.get(part)), rest, position, test);
    }
    DocRef::stored(value.payload()).iter().enumerate().any(|(at, (name, element))| {
        let (document, here) = (element.as_document(), position.or(Some(at)));
        if document.is_some_and(|document| follow(document.get(part), rest, here, test)) {
            return true;
        }
        let is_named = name == part && part.first().is_some_and(u8::is_ascii_digit);
        is_named
            && match rest {
                None => test(PathMatch::Value(element), here),
                Some(_) if document.is_none() && !element.is_array() => false,
                Some(_) => follow(Some(element), rest, position, test),
            }
    })
}

impl fmt::Display for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl fmt::Debug for Path {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), formatter)
    }
}
