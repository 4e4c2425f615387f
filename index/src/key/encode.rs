//! Encodes values as keys, and compares and bounds the encoded keys.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};

use smallvec::SmallVec;

use super::bytes::{END, ESCAPE, KeySink, SIGN};
use super::number;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::compare::TypeOrder;
use crate::document::encoding::last_word;
use crate::document::limits::MAX_WRAPPED_NESTING;
use crate::document::number::Number;

const INLINE_BYTES: usize = 32;

/// An encoded value. One of up to 32 bytes needs no allocation.
#[derive(Debug, Default)]
pub struct Key(SmallVec<[u8; INLINE_BYTES]>);

/// The key of a value.
#[inline(always)]
pub fn of(value: ValueRef<'_>) -> Key {
    if let Some((bytes, length)) = value.as_i64().and_then(number::natural) {
        let mut inline = [0; INLINE_BYTES];
        inline[..bytes.len()].copy_from_slice(&bytes);
        return Key(SmallVec::from_buf_and_len(inline, length));
    }
    let mut key = Key::default();
    write(value, &mut key, MAX_WRAPPED_NESTING);
    key
}

/// Appends the key of a value.
#[inline]
pub fn encode(value: ValueRef<'_>, out: &mut Vec<u8>) {
    match value.as_i64().and_then(number::natural) {
        Some((bytes, length)) => {
            // A copy of fixed size is cheaper than one of the exact size.
            let end = out.len() + length;
            out.extend_from_slice(&bytes);
            out.truncate(end);
        }
        None => write(value, out, MAX_WRAPPED_NESTING),
    }
}

/// The order of two keys. Most differ within a few words, which takes less than a call of `memcmp`.
#[inline(always)]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    let shared = a.len().min(b.len());
    let (x, y) = (&a[..shared], &b[..shared]);
    let pairs = x.as_chunks().0.iter().zip(y.as_chunks().0);
    let words = match pairs.map(|(x, y)| [*x, *y].map(u64::from_be_bytes)).find(|[x, y]| x != y) {
        Some(words) => words,
        None => [last_word(x), last_word(y)],
    };
    (words[0], a.len()).cmp(&(words[1], b.len()))
}

/// Reverses the order of keys, or restores it.
#[inline]
pub fn invert(key: &mut [u8]) {
    key.iter_mut().for_each(|byte| *byte = !*byte);
}

/// What the keys of exactly those strings that start with `prefix` start with.
pub fn string_prefix(prefix: impl AsRef<[u8]>) -> Key {
    let mut key = Key::default();
    key.put(&[TypeOrder::String as u8]);
    write_escaped(prefix.as_ref(), &mut key);
    key
}

/// The least byte string after all that start with `prefix`, if there is one.
pub fn prefix_end(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX)?;
    let mut end = prefix[..=last].to_vec();
    end[last] += 1;
    Some(end)
}

/// The keys that a comparison with `value` can match: those of its bracket. NaN is apart from
/// the other numbers, and `MinKey` and `MaxKey` compare with everything.
pub fn type_bounds(value: ValueRef<'_>) -> Range<Key> {
    let (first, last) = match value.bracket() {
        TypeOrder::MinKey | TypeOrder::MaxKey => (TypeOrder::MinKey as u8, TypeOrder::MaxKey as u8),
        TypeOrder::Number if !value.is_nan() => (number::LEAST_TAG, number::GREATEST_TAG),
        bracket => (bracket as u8, bracket as u8),
    };
    Key::from(&[first][..])..Key::from(&[last + 1][..])
}

impl KeySink for Key {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }
}

fn write(value: ValueRef<'_>, out: &mut impl KeySink, levels: usize) {
    let bracket = value.bracket();
    if bracket == TypeOrder::Number {
        return number::write(Number::of(value).unwrap_or(Number::Double(f64::NAN)), out);
    }
    out.put(&[bracket as u8]);
    match bracket {
        TypeOrder::String | TypeOrder::Code => write_text(value.text(), out),
        TypeOrder::Document => write_fields(DocRef::stored(value.payload()), true, out, levels),
        TypeOrder::Array => write_fields(DocRef::stored(value.payload()), false, out, levels),
        TypeOrder::DateTime => out.put(&(value.word() ^ SIGN).to_be_bytes()),
        TypeOrder::Timestamp => out.put(&value.word().to_be_bytes()),
        TypeOrder::Binary | TypeOrder::DbPointer => {
            out.put(&(value.payload().len() as u32).to_be_bytes());
            out.put(value.payload());
        }
        TypeOrder::CodeWithScope => {
            let (code, scope) = value.code_and_scope().unwrap_or((ValueRef::NULL, DocRef::EMPTY));
            write_text(code.text(), out);
            write_fields(scope, true, out, levels);
        }
        _ => out.put(value.payload()),
    }
}

/// Only a damaged value runs out of `levels`, and what lies deeper is left out.
fn write_fields(document: DocRef<'_>, with_names: bool, out: &mut impl KeySink, levels: usize) {
    for (name, value) in document.iter().take_while(|_| levels > 0) {
        if with_names {
            out.put(&[value.bracket() as u8]);
            out.put(name);
            out.put(&[END]);
        }
        write(value, out, levels - 1);
    }
    out.put(&[END]);
}

#[inline]
fn write_text(text: &[u8], out: &mut impl KeySink) {
    write_escaped(text, out);
    out.put(&[END]);
}

#[inline]
fn write_escaped(text: &[u8], out: &mut impl KeySink) {
    // With no early exit, this test compiles to vector instructions.
    if text.iter().fold(true, |is_plain, &byte| is_plain & (byte > ESCAPE)) {
        return out.put(text);
    }
    for &byte in text {
        if byte > ESCAPE { out.put(&[byte]) } else { out.put(&[ESCAPE, byte + 1]) }
    }
}

impl Deref for Key {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Key {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Key {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl From<&[u8]> for Key {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }
}

// The derived forms would go a byte at a time.
impl Clone for Key {
    #[inline]
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

impl PartialEq for Key {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Key {}

impl PartialOrd for Key {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Key {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        compare(self, other)
    }
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}
