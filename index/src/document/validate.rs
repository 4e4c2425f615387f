//! The check that every document passes on its way in. It neither recurses nor, for a small
//! document, allocates.

use core::fmt::NumBuffer;

use bson::spec::ElementType;
use smallvec::SmallVec;

use super::borrowed::{DocRef, ValueRef};
use super::encoding::{last_word, length_prefix};
use super::limits::{MAX_DOCUMENT_BYTES, MAX_NESTING, MAX_WRAPPED_NESTING};
use crate::error::{Error, Result};

/// The subtype of binary data that repeats its own length.
const OLD_BINARY: u8 = 2;

/// The documents and arrays that are still to check, each with its level.
type Pending<'a> = SmallVec<[(ValueRef<'a>, usize); 8]>;

impl<'a> DocRef<'a> {
    /// Checks that `bytes` are one well-formed document: UTF-8 throughout, with no name twice in
    /// a document, and within [`MAX_DOCUMENT_BYTES`] and [`MAX_NESTING`].
    pub fn validate(bytes: &'a [u8]) -> Result<Self> {
        if bytes.len() > MAX_DOCUMENT_BYTES {
            return Err(Error::LimitExceeded(format!(
                "a document of {} bytes is past the limit of 16 MiB",
                bytes.len()
            )));
        }
        Self::validate_to_depth(bytes, MAX_NESTING)
    }

    /// As [`validate`](Self::validate), for a command or a reply, which may wrap many stored
    /// documents: it can have any size, and nest to [`MAX_WRAPPED_NESTING`].
    #[doc(hidden)]
    pub fn validate_wrapped(bytes: &'a [u8]) -> Result<Self> {
        Self::validate_to_depth(bytes, MAX_WRAPPED_NESTING)
    }

    #[inline]
    fn validate_to_depth(bytes: &'a [u8], max_nesting: usize) -> Result<Self> {
        let document = DocRef::stored(bytes);
        let mut pending = Pending::new();
        check_level(document, false, 1, &mut pending)?;
        while let Some((value, level)) = pending.pop() {
            if level > max_nesting {
                return Err(too_deep());
            }
            let nested = value.nested().unwrap_or(DocRef::stored(&[]));
            check_level(nested, value.is_array(), level, &mut pending)?;
        }
        Ok(document)
    }
}

/// Checks the fields of one document or array, and leaves those inside it `pending`.
fn check_level<'a>(
    document: DocRef<'a>,
    is_array: bool,
    level: usize,
    pending: &mut Pending<'a>,
) -> Result<()> {
    if length_prefix(document.as_bytes()) != Some(document.as_bytes().len()) {
        return Err(invalid("its length prefix is not its length"));
    }
    let mut fields = document.iter();
    // Names are compared only if their hashes are equal, or there are too many hashes to search.
    let (mut hashes, mut bits, mut may_repeat) = ([0; 16], 0u64, false);
    for (count, (name, value)) in fields.by_ref().enumerate() {
        if is_array {
            if name != count.format_into(&mut NumBuffer::new()).as_bytes() {
                return Err(invalid("the elements of an array are not numbered from 0"));
            }
        } else {
            let (hash, is_ascii) = hash_name(name);
            if !is_ascii && str::from_utf8(name).is_err() {
                return Err(invalid("a field name is not UTF-8"));
            }
            let bit = 1 << (hash >> 26);
            may_repeat |= count >= hashes.len() || bits & bit != 0 && hashes.contains(&hash);
            bits |= bit;
            hashes[count % hashes.len()] = hash;
        }
        match value.element_type() {
            ElementType::Int32 | ElementType::Int64 => {}
            ElementType::String if is_text(value.payload()) => {}
            _ if !is_well_formed(value) => return Err(malformed(name, value)),
            _ if value.nested().is_some() => pending.push((value, level + 1)),
            _ => {}
        }
    }
    if !fields.is_at_end() {
        return Err(invalid("a field is cut short or has an unknown type"));
    }
    if may_repeat { check_distinct_names(document) } else { Ok(()) }
}

/// A hash of a name, and whether the name is ASCII.
#[inline(always)]
fn hash_name(name: &[u8]) -> (u32, bool) {
    let start = name.first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
    let hash = (last_word(name) ^ start.rotate_left(29)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((hash >> 32) as u32 | 1, is_ascii(name))
}

/// Checks a value, apart from any document inside it.
fn is_well_formed(value: ValueRef<'_>) -> bool {
    let payload = value.payload();
    match value.element_type() {
        ElementType::String | ElementType::Symbol | ElementType::JavaScriptCode => is_text(payload),
        ElementType::Boolean => matches!(payload, [0 | 1]),
        ElementType::RegularExpression => value.as_regex().is_some(),
        ElementType::DbPointer => payload.split_last_chunk::<12>().is_some_and(|it| is_text(it.0)),
        ElementType::JavaScriptCodeWithScope => {
            value.code_and_scope().is_some_and(|(code, _)| is_text(code.payload()))
        }
        ElementType::Binary => match payload {
            [_, _, _, _, OLD_BINARY, data @ ..] => {
                length_prefix(data).is_some_and(|length| length == data.len() - 4)
            }
            _ => true,
        },
        _ => true,
    }
}

#[inline(always)]
fn is_text(payload: &[u8]) -> bool {
    matches!(payload, [_, _, _, _, text @ .., 0] if is_ascii(text) || str::from_utf8(text).is_ok())
}

/// Whole words, of which the last may overlap, so that the length seldom decides a branch.
#[inline(always)]
fn is_ascii(text: &[u8]) -> bool {
    let words = text.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
    words.fold(last_word(text), |bits, word| bits | word) & 0x8080_8080_8080_8080 == 0
}

fn check_distinct_names(document: DocRef<'_>) -> Result<()> {
    let mut names: SmallVec<[&[u8]; 32]> = document.iter().map(|(name, _)| name).collect();
    names.sort_unstable_by_key(|name| (name.len(), name.last(), *name));
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => {
            Err(invalid(&format!("field {:?} appears twice", String::from_utf8_lossy(pair[0]))))
        }
        None => Ok(()),
    }
}

#[cold]
fn malformed(name: &[u8], value: ValueRef<'_>) -> Error {
    let (name, element_type) = (String::from_utf8_lossy(name), value.element_type());
    invalid(&format!("the {element_type:?} in field {name:?} is malformed or not UTF-8"))
}

#[cold]
fn invalid(cause: &str) -> Error {
    Error::InvalidDocument(cause.into())
}

#[cold]
pub(super) fn too_deep() -> Error {
    Error::LimitExceeded(format!("a document nests deeper than the limit of {MAX_NESTING} levels"))
}
