//! The key layout of the interval index: key classes, and the order-preserving form of an end.

use bson::spec::ElementType;

use crate::document::borrowed::ValueRef;

/// The bytes of a key before its second end: three of header and eight of the first end.
pub(super) const SECOND_END_OFFSET: usize = 11;
pub(super) const BY_LEFT: u8 = 0;
pub(super) const BY_LEVEL_AND_LEFT: u8 = 1;
pub(super) const BY_LEVEL_AND_RIGHT: u8 = 2;
pub(super) const IMPROPER: u8 = 3;
pub(super) const ONE_ENDED: u8 = 4;

/// A number or a date, in an order that may merge neighbours but never swaps them.
#[derive(Clone, Copy)]
pub(super) struct Point {
    /// 0 for a number, 1 for a date.
    pub(super) domain: u8,
    pub(super) ordinal: u64,
    /// Whether the ordinal stands for exactly this value.
    pub(super) is_exact: bool,
}

impl Point {
    pub(super) fn of(value: ValueRef<'_>) -> Option<Self> {
        const SIGN: u64 = 1 << 63;
        if let Some(date) = value.as_datetime() {
            let ordinal = date.timestamp_millis() as u64 ^ SIGN;
            return Some(Self { domain: 1, ordinal, is_exact: true });
        }
        // Adding zero turns -0.0 into 0.0.
        let double = value.as_f64().filter(|double| !double.is_nan())? + 0.0;
        let bits = double.to_bits();
        let ordinal = if bits & SIGN == 0 { bits | SIGN } else { !bits };
        let is_exact = ValueRef::new(ElementType::Double, &bits.to_le_bytes()) == value;
        Some(Self { domain: 0, ordinal, is_exact })
    }
}

pub(super) fn entry_key(class: [u8; 3], first: u64, second: u64) -> [u8; 19] {
    let mut key = [0; 19];
    key[..3].copy_from_slice(&class);
    key[3..].copy_from_slice(&(u128::from(first) << 64 | u128::from(second)).to_be_bytes());
    key
}

/// The first byte of the entry of a proper interval, and the ordinal that ends its key.
pub(super) fn second_end(entry: &[u8]) -> Option<(u8, u64)> {
    Some((*entry.first()?, u64::from_be_bytes(*entry.get(SECOND_END_OFFSET..)?.first_chunk()?)))
}
