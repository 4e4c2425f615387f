//! The encoding of a short, sorted run of members.
//!
//! A block is a header byte and then each member as its difference from the one before, in
//! variable-length integers. The header holds the number of members, and whether earlier blocks
//! of the same set exist. A member whose high half repeats takes one integer, and any other two.

use crate::error::{Error, Result};

/// Two numbers, ordered by the high one first.
pub(super) type Member = u64;

/// The most members in a block. A change rewrites a whole block, so blocks are short.
pub(super) const CAPACITY: usize = 96;
const HAS_EARLIER: u8 = 0x80;

#[inline]
pub(super) fn member(high: u32, low: u32) -> Member {
    u64::from(high) << 32 | u64::from(low)
}

#[inline]
pub(super) fn high(member: Member) -> u32 {
    (member >> 32) as u32
}

#[inline]
pub(super) fn low(member: Member) -> u32 {
    member as u32
}

/// Appends a block of at most [`CAPACITY`] ascending members.
pub(super) fn encode(members: &[Member], has_earlier: bool, out: &mut Vec<u8>) {
    out.reserve(1 + 4 * members.len());
    out.push(members.len() as u8 | if has_earlier { HAS_EARLIER } else { 0 });
    let mut previous = 0;
    for &member in members {
        if high(member) == high(previous) {
            push_integer((member - previous) << 1, out);
        } else {
            push_integer(u64::from(high(member) - high(previous)) << 1 | 1, out);
            push_integer(low(member).into(), out);
        }
        previous = member;
    }
}

#[inline]
fn push_integer(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// A stored block.
#[derive(Clone, Copy)]
pub(super) struct MemberBlock<'a> {
    header: u8,
    body: &'a [u8],
}

impl<'a> MemberBlock<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8]) -> Result<Self> {
        let (&header, body) = bytes.split_first().ok_or_else(damaged)?;
        Ok(Self { header, body })
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        usize::from(self.header & !HAS_EARLIER)
    }

    /// Whether the set may have blocks before this one. Only its last block says so.
    #[inline]
    pub(super) fn has_earlier(self) -> bool {
        self.header & HAS_EARLIER != 0
    }

    /// Visits the members in order while `visit` returns true, and returns whether it always did.
    #[inline]
    pub(super) fn scan(self, mut visit: impl FnMut(Member) -> bool) -> Result<bool> {
        let mut bytes = self.body.iter();
        let mut current: Member = 0;
        for _ in 0..self.len() {
            let step = take_integer(&mut bytes).ok_or_else(damaged)?;
            let next = if step & 1 == 0 {
                current.checked_add(step >> 1)
            } else {
                let low = take_integer(&mut bytes).ok_or_else(damaged)? as u32;
                let high = high(current).checked_add(((step >> 1) as u32).max(1));
                high.map(|high| member(high, low))
            };
            current = next.ok_or_else(damaged)?;
            if !visit(current) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn append_to(self, members: &mut Vec<Member>) -> Result<()> {
        members.reserve(self.len());
        self.scan(|member| {
            members.push(member);
            true
        })
        .map(drop)
    }
}

#[inline]
fn take_integer(bytes: &mut std::slice::Iter<'_, u8>) -> Option<u64> {
    let mut value = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *bytes.next()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cold]
fn damaged() -> Error {
    Error::Inconsistent("a block of a closure index is malformed".into())
}

/// A document's row where documents are nodes, and otherwise a number given to an id.
pub(super) type NodeId = u32;
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encoding_is_fixed() -> Result<()> {
        let members = [member(0, 0), member(1, 5), member(1, 70), member(u32::MAX, u32::MAX)];
        let mut bytes = Vec::new();
        encode(&members, true, &mut bytes);
        let expected = [0x84, 0, 3, 5, 0x82, 1, 0xfd, 255, 255, 255, 31, 255, 255, 255, 255, 15];
        assert_eq!(bytes, expected);
        let mut decoded = Vec::new();
        MemberBlock::new(&bytes)?.append_to(&mut decoded)?;
        assert_eq!(decoded, members);
        for length in 0..bytes.len() {
            let cut =
                MemberBlock::new(&bytes[..length]).and_then(|block| block.append_to(&mut decoded));
            assert!(cut.is_err(), "cut to {length} bytes");
        }
        Ok(())
    }
}
