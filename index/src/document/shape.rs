//! A shape: the names and types of a document's top-level fields, in order, and where their values
//! are in a shaped document. `docs/format.md` describes the bytes.
//!
//! A shape is read in place from its stored record. The record has a fixed size and its indexes are
//! masked, so a damaged one makes a field absent and never causes a panic.

use std::ops::Range;

use super::encoding::{IRREGULAR, PREFIXED, get_width, length_prefix, name_word, split_c_string};

/// The size of a shape's record. Two fill a page.
pub(crate) const RECORD_BYTES: usize = 2032;

/// The most top-level fields in a shape.
pub(crate) const MAX_FIELDS: usize = 64;

/// The most bytes in the names of a shape's fields together.
pub(crate) const MAX_NAME_BYTES: usize = RECORD_BYTES - NAMES;

const NUMBER: usize = 0;
const FIELD_COUNT: usize = 1;
const FIXED_BYTES: usize = 2;
const BSON_OVERHEAD: usize = 4;
const HASH_TABLE: usize = 8;
const PREFIX_WIDTHS: usize = HASH_TABLE + BUCKET_COUNT;
const ENTRIES: usize = PREFIX_WIDTHS + MAX_FIELDS;
const NAMES: usize = ENTRIES + MAX_FIELDS * ENTRY_BYTES;

const BUCKET_COUNT: usize = 2 * MAX_FIELDS;
const ENTRY_BYTES: usize = 16;

/// The first bucket that is probed for a name with this [`name_word`].
#[inline(always)]
fn hash_word(word: u64) -> usize {
    (word.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - BUCKET_COUNT.ilog2())) as usize
}

/// One field of a shape.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ShapeField<'a>(&'a [u8; ENTRY_BYTES]);

impl ShapeField<'_> {
    #[inline(always)]
    fn get_name_word(self) -> u64 {
        self.0.first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
    }

    /// The BSON type tag.
    #[inline(always)]
    pub(crate) fn get_tag(self) -> u8 {
        self.0[8]
    }

    /// The field's [`get_width`].
    #[inline(always)]
    fn get_width(self) -> u8 {
        self.0[9]
    }

    /// The offset of a fixed-width value, or the number of variable-width values before another.
    #[inline(always)]
    fn get_position(self) -> usize {
        u16::from_le_bytes([self.0[10], self.0[11]]).into()
    }

    #[inline(always)]
    fn get_name_range(self) -> Range<usize> {
        let start = usize::from(u16::from_le_bytes([self.0[12], self.0[13]]));
        start..start + usize::from(u16::from_le_bytes([self.0[14], self.0[15]]))
    }

    /// The range of the value in every document of the shape, if its width is fixed.
    #[inline(always)]
    pub(crate) fn get_fixed_range(self) -> Option<Range<usize>> {
        let (start, width) = (self.get_position(), self.get_width());
        (width < PREFIXED).then(|| start..start + usize::from(width))
    }

    /// The range of a variable-width value that begins at `start` in `values`.
    #[inline(always)]
    pub(crate) fn get_variable_range(self, values: &[u8], start: usize) -> Option<Range<usize>> {
        Some(start..skip_value(values, start, self.get_width() % PREFIXED)?)
    }
}

/// The end of the value at `start`, which has `prefix_width` bytes more than its length prefix says.
#[inline(always)]
fn skip_value(values: &[u8], start: usize, prefix_width: u8) -> Option<usize> {
    let length = length_prefix(values.get(start..start.checked_add(4)?)?)?;
    (start + usize::from(prefix_width)).checked_add(length)
}

/// The record of a shape.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("Shape({})", self.get_number())]
pub(crate) struct Shape<'a>(&'a [u8; RECORD_BYTES]);

impl<'a> Shape<'a> {
    /// Wraps `record` if it holds the shape with this `number`.
    #[inline(always)]
    pub(crate) fn from_record(record: &'a [u8], number: u8) -> Option<Self> {
        Some(Self(record.try_into().ok()?)).filter(|shape| shape.get_number() == number)
    }

    /// Whether both borrow one record, which implies that they are equal.
    #[inline(always)]
    pub(crate) fn is_same_record(self, other: Shape<'_>) -> bool {
        std::ptr::eq(self.0, other.0)
    }

    #[inline(always)]
    pub(crate) fn get_number(self) -> u8 {
        self.0[NUMBER]
    }

    #[inline(always)]
    pub(crate) fn get_field_count(self) -> u8 {
        self.0[FIELD_COUNT]
    }

    /// The total size of the fixed-width values, and so the offset of the first variable-width one.
    #[inline(always)]
    pub(crate) fn get_fixed_bytes(self) -> usize {
        self.read_u16(FIXED_BYTES)
    }

    /// How many bytes a document's BSON has in addition to its values.
    #[inline]
    pub(crate) fn get_bson_overhead(self) -> usize {
        self.read_u16(BSON_OVERHEAD)
    }

    #[inline(always)]
    fn read_u16(self, offset: usize) -> usize {
        u16::from_le_bytes([self.0[offset], self.0[offset + 1]]).into()
    }

    #[inline(always)]
    pub(crate) fn get_field(self, index: u8) -> ShapeField<'a> {
        ShapeField(&self.0[ENTRIES..NAMES].as_chunks().0[usize::from(index) % MAX_FIELDS])
    }

    #[inline(always)]
    pub(crate) fn get_name(self, field: ShapeField<'_>) -> Option<&'a [u8]> {
        self.0.get(field.get_name_range())
    }

    /// The field called `name`, whose [`name_word`] is `word`.
    #[inline(always)]
    pub(crate) fn find_field(self, name: &[u8], word: u64) -> Option<ShapeField<'a>> {
        let first_bucket = hash_word(word);
        for bucket in first_bucket..first_bucket + BUCKET_COUNT {
            let field = self.get_field(self.0[HASH_TABLE + bucket % BUCKET_COUNT].checked_sub(1)?);
            // A name has no zero byte, so the word of a shorter name identifies it.
            if field.get_name_word() == word
                && (name.len() < 8 || self.get_name(field) == Some(name))
            {
                return Some(field);
            }
        }
        None
    }

    /// The payload of `field` in the `values` of a document of this shape.
    #[inline(always)]
    pub(crate) fn get_payload<'v>(
        self,
        field: ShapeField<'_>,
        values: &'v [u8],
    ) -> Option<&'v [u8]> {
        if let Some(range) = field.get_fixed_range() {
            return values.get(range);
        }
        let mut start = self.get_fixed_bytes();
        for &prefix_width in &self.0[PREFIX_WIDTHS..][..field.get_position() % MAX_FIELDS] {
            start = skip_value(values, start, prefix_width)?;
        }
        values.get(field.get_variable_range(values, start)?)
    }
}

/// Builds the record of shape `number` from its `signature`: for each field the type tag, the name
/// and a zero byte. Returns `None` if the signature is malformed or exceeds a limit.
pub(crate) fn build_record(number: u8, mut signature: &[u8]) -> Option<Vec<u8>> {
    let mut record = vec![0; NAMES];
    let (mut field_count, mut variable_count, mut fixed_bytes) = (0, 0, 0);
    // A length prefix and a terminator surround the fields.
    let bson_overhead = u16::try_from(signature.len() + 5).ok()?;
    while let Some((&tag, rest)) = signature.split_first() {
        let name;
        (name, signature) = split_c_string(rest)?;
        let (word, width) = (name_word(name)?, get_width(tag));
        if width == IRREGULAR
            || field_count == MAX_FIELDS
            || record.len() + name.len() > RECORD_BYTES
        {
            return None;
        }
        let position = if width < PREFIXED {
            fixed_bytes += usize::from(width);
            fixed_bytes - usize::from(width)
        } else {
            record[PREFIX_WIDTHS + variable_count] = width - PREFIXED;
            variable_count += 1;
            variable_count - 1
        };
        let numbers = [position, record.len(), name.len()].map(|it| (it as u16).to_le_bytes());
        let entry = [&word.to_le_bytes()[..], &[tag, width], numbers.as_flattened()].concat();
        record[ENTRIES + field_count * ENTRY_BYTES..][..ENTRY_BYTES].copy_from_slice(&entry);
        record.extend_from_slice(name);
        field_count += 1;
        let mut offsets = (hash_word(word)..).map(|bucket| HASH_TABLE + bucket % BUCKET_COUNT);
        let empty_bucket = offsets.find(|&offset| record[offset] == 0)?;
        record[empty_bucket] = field_count as u8;
    }
    (record[NUMBER], record[FIELD_COUNT]) = (number, field_count as u8);
    record[FIXED_BYTES..][..2].copy_from_slice(&(fixed_bytes as u16).to_le_bytes());
    record[BSON_OVERHEAD..][..2].copy_from_slice(&bson_overhead.to_le_bytes());
    record.resize(RECORD_BYTES, 0);
    (field_count > 0).then_some(record)
}
