//! The answer of any operation as one number, which is cheap to make and to check.
//!
//! An operation that lists documents adds up [`hit`] of each one's `size` field, so its answer
//! holds their count above bit 40 and the sum of their sizes below.

/// What each listed document adds to the count.
pub const ONE: u64 = 1 << 40;

/// What a document of this size adds to an answer.
#[inline]
pub fn hit(size: u32) -> u64 {
    ONE + u64::from(size)
}
