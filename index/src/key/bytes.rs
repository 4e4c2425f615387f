//! The reserved bytes of the key format, and the byte sink and reader that the codecs share.

use std::borrow::Cow;

use crate::document::encoding::split_c_string;

pub(super) const END: u8 = 0;
pub(super) const ESCAPE: u8 = 1;
pub(super) const SIGN: u64 = 1 << 63;

/// Where a key is written.
pub(super) trait KeySink {
    fn put(&mut self, bytes: &[u8]);
}

impl KeySink for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// The bytes that are left to read.
pub(super) struct KeyReader<'a>(pub &'a [u8]);

impl<'a> KeyReader<'a> {
    #[inline]
    pub(super) fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub(super) fn word(&mut self) -> Option<u64> {
        Some(u64::from_be_bytes(self.take(8)?.try_into().ok()?))
    }

    pub(super) fn terminated(&mut self) -> Option<&'a [u8]> {
        let (text, rest) = split_c_string(self.0)?;
        self.0 = rest;
        Some(text)
    }

    pub(super) fn text(&mut self) -> Option<Cow<'a, [u8]>> {
        let escaped = self.terminated()?;
        if !escaped.contains(&ESCAPE) {
            return Some(escaped.into());
        }
        let (mut text, mut bytes) = (Vec::new(), escaped.iter());
        while let Some(&byte) = bytes.next() {
            text.push(if byte == ESCAPE { bytes.next()? - 1 } else { byte });
        }
        Some(text.into())
    }
}
