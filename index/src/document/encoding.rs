//! Byte-level BSON primitives: type tags, field names and payload lengths. All check their bounds.

use bson::spec::ElementType;

/// The length of a name that ends within its first eight bytes.
#[inline(always)]
pub(super) fn short_name_len(word: u64) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xFF;
    // The lowest bit that is set is the top bit of the first zero byte.
    let zeros = word.wrapping_sub(ONES) & !word & ONES << 7;
    (zeros != 0).then(|| zeros.trailing_zeros() as usize / 8)
}

/// The first eight bytes of a name as a little-endian word, unless the name has a zero byte.
#[inline(always)]
pub(crate) fn name_word(name: &[u8]) -> Option<u64> {
    let append = |word: u64, &byte: &u8| (byte != 0).then_some(word << 8 | u64::from(byte));
    name.iter().rev().try_fold(0, append)
}

/// A loop, since the text is usually too short to be worth a call of `memcmp`.
#[inline(always)]
pub(super) fn starts_with_c_string(bytes: &[u8], text: &[u8]) -> bool {
    bytes.get(text.len()) == Some(&0) && bytes.iter().zip(text).all(|(one, other)| one == other)
}

/// As `ElementType::from`, without a call.
#[inline(always)]
pub(crate) fn type_of_tag(tag: u8) -> Option<ElementType> {
    // The usual types are constants here, so a caller's test of the type folds away.
    if tag == ElementType::Int32 as u8 {
        return Some(ElementType::Int32);
    }
    if tag == ElementType::String as u8 {
        return Some(ElementType::String);
    }
    TYPES[usize::from(tag)]
}

/// Splits around the first zero byte.
#[inline(always)]
pub(crate) fn split_c_string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let end = bytes.iter().position(|&byte| byte == 0)?;
    Some((&bytes[..end], &bytes[end + 1..]))
}

#[inline(always)]
pub(super) fn length_prefix(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.first_chunk()?) as usize)
}

/// Where the payload that begins at `start` claims to end.
#[inline(always)]
pub(super) fn payload_end(document: &[u8], tag: u8, start: usize) -> Option<usize> {
    let prefixed = |width: u8| {
        (start + usize::from(width)).checked_add(length_prefix(document.get(start..start + 4)?)?)
    };
    if tag == ElementType::Int32 as u8 {
        return Some(start + 4);
    }
    if tag == ElementType::String as u8 {
        return prefixed(4);
    }
    match get_width(tag) {
        width @ ..PREFIXED => Some(start + usize::from(width)),
        width @ PREFIXED..IRREGULAR => prefixed(width - PREFIXED),
        _ => Some(start + irregular_len(tag, document.get(start..)?)?),
    }
}

/// The size of a payload with this type `tag`, or [`PREFIXED`] and more, or [`IRREGULAR`].
#[inline(always)]
pub(super) fn get_width(tag: u8) -> u8 {
    WIDTHS[usize::from(tag)]
}

#[cold]
fn irregular_len(tag: u8, body: &[u8]) -> Option<usize> {
    if tag != ElementType::RegularExpression as u8 {
        return None;
    }
    let (_, options) = split_c_string(body)?;
    Some(body.len() - split_c_string(options)?.1.len())
}

/// Added to a width that is counted on top of the payload's length prefix.
pub(super) const PREFIXED: u8 = 0x40;

/// The width of a regular expression, and of a byte that is no type.
pub(super) const IRREGULAR: u8 = 0x80;

const LAYOUTS: [(ElementType, u8); 21] = [
    (ElementType::Double, 8),
    (ElementType::String, PREFIXED + 4),
    (ElementType::EmbeddedDocument, PREFIXED),
    (ElementType::Array, PREFIXED),
    (ElementType::Binary, PREFIXED + 5),
    (ElementType::Undefined, 0),
    (ElementType::ObjectId, 12),
    (ElementType::Boolean, 1),
    (ElementType::DateTime, 8),
    (ElementType::Null, 0),
    (ElementType::RegularExpression, IRREGULAR),
    (ElementType::DbPointer, PREFIXED + 16),
    (ElementType::JavaScriptCode, PREFIXED + 4),
    (ElementType::Symbol, PREFIXED + 4),
    (ElementType::JavaScriptCodeWithScope, PREFIXED),
    (ElementType::Int32, 4),
    (ElementType::Timestamp, 8),
    (ElementType::Int64, 8),
    (ElementType::Decimal128, 16),
    (ElementType::MaxKey, 0),
    (ElementType::MinKey, 0),
];

const TABLES: ([Option<ElementType>; 256], [u8; 256]) = {
    let (mut types, mut widths) = ([None; 256], [IRREGULAR; 256]);
    let mut at = 0;
    while at < LAYOUTS.len() {
        let (element_type, width) = LAYOUTS[at];
        types[element_type as usize] = Some(element_type);
        widths[element_type as usize] = width;
        at += 1;
    }
    (types, widths)
};

static TYPES: [Option<ElementType>; 256] = TABLES.0;

static WIDTHS: [u8; 256] = TABLES.1;

/// Orders strings of one length by their last eight bytes or fewer. Its loads may overlap.
#[inline(always)]
pub(crate) fn last_word(bytes: &[u8]) -> u64 {
    let half = |half: &[u8; 4]| u64::from(u32::from_be_bytes(*half));
    match (bytes.last_chunk(), bytes.first_chunk().zip(bytes.last_chunk()), bytes) {
        (Some(word), ..) => u64::from_be_bytes(*word),
        (_, Some((first, last)), _) => half(first) << 32 | half(last),
        (.., [first, .., last]) => half(&[0, *first, bytes[1], *last]),
        (.., [only]) => u64::from(*only),
        (.., []) => 0,
    }
}
