//! Varints, front-coded strings and bit-packed columns. No input makes a reader panic.

pub(super) fn append_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// Reads a varint, and advances `bytes` past it.
#[inline]
pub(super) fn take_varint<T: TryFrom<u64>>(bytes: &mut &[u8]) -> Option<T> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value.try_into().ok();
        }
    }
    None
}

/// Reads a varint length and that many bytes.
#[inline]
pub(super) fn take_section<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length: usize = take_varint(bytes)?;
    bytes.split_off(..length)
}

pub(super) fn append_section(bytes: &mut Vec<u8>, section: &[u8]) {
    append_varint(bytes, section.len() as u64);
    bytes.extend_from_slice(section);
}

/// Appends `text` as the length of its common prefix with `base`, and the remainder.
pub(super) fn append_front_coded(bytes: &mut Vec<u8>, base: &[u8], text: &[u8]) {
    let shared_length = base.iter().zip(text).take_while(|(left, right)| left == right).count();
    append_varint(bytes, shared_length as u64);
    append_section(bytes, &text[shared_length..]);
}

/// Reads the two parts of a string that [`append_front_coded`] wrote.
#[inline]
pub(super) fn take_front_coded<'a>(bytes: &mut &'a [u8], base: &'a [u8]) -> Option<[&'a [u8]; 2]> {
    Some([base.get(..take_varint::<usize>(bytes)?)?, take_section(bytes)?])
}

/// Appends a byte with the bit width of the largest of `values`, and all of them at that width.
pub(super) fn append_column(bytes: &mut Vec<u8>, values: impl Iterator<Item = u32> + Clone) {
    let width = values.clone().fold(0, |union, value| union | value).bit_width();
    bytes.push(width as u8);
    if width == 0 {
        return;
    }
    let (mut buffer, mut bit_count) = (0_u64, 0);
    for value in values {
        buffer |= u64::from(value) << bit_count;
        bit_count += width;
        if bit_count >= 32 {
            bytes.extend_from_slice(&(buffer as u32).to_le_bytes());
            (buffer, bit_count) = (buffer >> 32, bit_count - 32);
        }
    }
    bytes.extend_from_slice(&buffer.to_le_bytes()[..bit_count.div_ceil(8) as usize]);
}

/// The location of a bit-packed column within a block.
#[derive(Clone, Copy, Default)]
pub(super) struct PackedColumn {
    offset: usize,
    width: usize,
}

impl PackedColumn {
    /// Reads a column of `count` values from `remainder`, which is a suffix of `block`.
    #[inline]
    pub fn take(block: &[u8], remainder: &mut &[u8], count: usize) -> Option<Self> {
        let width = usize::from(*remainder.split_off_first().filter(|width| **width <= 32)?);
        let offset = block.len() - remainder.len();
        remainder.split_off(..count.checked_mul(width)?.div_ceil(8))?;
        Some(Self { offset, width })
    }

    /// Whether every value is zero.
    pub fn is_zero(self) -> bool {
        self.width == 0
    }

    #[inline(always)]
    pub fn get(self, block: &[u8], index: usize) -> u32 {
        let bit = index * self.width;
        let bytes = block.get(self.offset + bit / 8..).unwrap_or_default();
        let word = match bytes.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => bytes.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte)),
        };
        (word >> (bit % 8) & ((1 << self.width) - 1)) as u32
    }
}
