//! The position between two pages, and its text form.

use std::fmt;
use std::str::FromStr;

use cladedb_index::tree::SortValues;
use cladedb_index::{DocBuilder, DocRef, Error, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A position in a listing, from which the next [`Page`](super::Page) begins.
///
/// It holds the `orderBy` values and the `_id` of a node, and for depth-first pages those of its
/// ancestors too. So it stays valid when that node moves or is deleted. It converts to and from
/// text, which is safe in a URL but is not encrypted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PageToken {
    /// One BSON document of sort values for each level, from the top down.
    bytes: Vec<u8>,
}

impl PageToken {
    pub(super) fn from_position(position: &[SortValues<'_>]) -> Self {
        let mut bytes = Vec::with_capacity(64 * position.len());
        for values in position {
            let mut builder = DocBuilder::after(bytes);
            // An index has at most 32 order fields, so the names are distinct ASCII characters.
            (b'A'..).zip(values).for_each(|(name, value)| builder.append([name], *value));
            bytes = builder.finish();
        }
        Self { bytes }
    }

    /// Iterates over the sort values of each level, from the top down.
    pub(super) fn iter_levels(&self) -> impl Iterator<Item = SortValues<'_>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || Some(DocRef::stored(split_level(&mut rest)?).values().collect()))
    }
}

/// Removes the BSON document at the start of `bytes`, and returns it.
fn split_level<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    bytes.split_off(..u32::from_le_bytes(*bytes.first_chunk()?) as usize)
}

impl fmt::Display for PageToken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes.iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

impl FromStr for PageToken {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let make_error = || Error::InvalidArgument("the page token is malformed".into());
        let parse_byte = |start| u8::from_str_radix(text.get(start..start + 2)?, 16).ok();
        let bytes: Option<Vec<u8>> = (0..text.len()).step_by(2).map(parse_byte).collect();
        let bytes = bytes.ok_or_else(make_error)?;
        let mut rest = &bytes[..];
        loop {
            let level = split_level(&mut rest).ok_or_else(make_error)?;
            DocRef::validate_wrapped(level).map_err(|_| make_error())?;
            if rest.is_empty() {
                return Ok(Self { bytes });
            }
        }
    }
}

impl Serialize for PageToken {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for PageToken {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
