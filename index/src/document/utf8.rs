//! UTF-8 validation with an inlined path for ASCII, which most stored strings are.
//!
//! # Safety
//!
//! ASCII is valid UTF-8, and every byte is tested. No string is assumed to be valid.

#![allow(unsafe_code)]

/// `bytes` as text, unless they are not UTF-8.
#[inline(always)]
pub(super) fn parse_utf8(bytes: &[u8]) -> Option<&str> {
    if bytes.is_ascii() {
        // SAFETY: every byte is below 0x80, so each is a complete code point.
        return Some(unsafe { str::from_utf8_unchecked(bytes) });
    }
    str::from_utf8(bytes).ok()
}
