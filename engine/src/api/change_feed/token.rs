//! The token that a client passes from one read of the feed to the next.
//!
//! Its text is the hexadecimal form of a bincode record and that record's CRC-32.

use bincode::{BorrowDecode, Encode};
use cladedb_index::storage::Storage;
use cladedb_index::{Error, Result};

use crate::catalog::journal::{Journal, JournalState, get_unix_time};
use crate::store::codec;

#[derive(Clone, Copy, Encode, BorrowDecode)]
pub(super) struct FeedToken<'a> {
    /// The client has every change up to this position.
    pub position: u64,
    /// The journal's last position when the token was issued. The client's documents depend on
    /// every change up to it, even if `position` is less.
    pub last_position: u64,
    /// The nonce of the segment that contains `last_position`.
    pub nonce: u64,
    /// The parent field, and the key of the subtree's root.
    pub subtree: Option<(&'a str, &'a [u8])>,
    /// While the first copy is incomplete, the key of the next `_id` to copy.
    pub scan_start: Option<&'a [u8]>,
}

impl<'a> FeedToken<'a> {
    pub fn encode(&self) -> Result<String> {
        let mut bytes = codec::encode(self)?;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        Ok(digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect())
    }

    /// Decodes `text` into `buffer`, which the token borrows.
    pub fn decode(text: &str, buffer: &'a mut Vec<u8>) -> Result<Self> {
        let make_error = || make_token_error("is malformed");
        let (pairs, []) = text.as_bytes().as_chunks::<2>() else { return Err(make_error()) };
        for pair in pairs {
            let [high, low] = pair.map(|digit| char::from(digit).to_digit(16));
            let (high, low) = high.zip(low).ok_or_else(make_error)?;
            buffer.push((high << 4 | low) as u8);
        }
        let (mut record, checksum) = buffer.split_last_chunk().ok_or_else(make_error)?;
        if crc32fast::hash(record) != u32::from_le_bytes(*checksum) {
            return Err(make_error());
        }
        codec::take(&mut record).map_err(|_| make_error())
    }

    /// Fails unless `journal` has the history that issued the token, and every later change.
    pub fn validate(
        &self,
        storage: &dyn Storage,
        journal: &Journal,
        state: &JournalState,
        last_position: u64,
    ) -> Result<()> {
        let make_expiry_error = || {
            let seconds = journal.retain_milliseconds / 1000;
            make_token_error(&format!("has expired (retainSeconds is {seconds})"))
        };
        if self.position < state.expired_position.get() {
            return Err(make_expiry_error());
        }
        if !(self.position..=last_position).contains(&self.last_position)
            || journal.find_segment(storage, self.last_position)?.1.nonce != self.nonce
        {
            return Err(make_token_error(
                "is from another collection, an earlier change feed, or commits that were undone",
            ));
        }
        // Expiry must not depend on whether a write has removed the expired segments yet.
        if self.position < last_position {
            let (_, segment) = journal.find_segment(storage, self.position + 1)?;
            if journal.is_expired(&segment, get_unix_time()) {
                return Err(make_expiry_error());
            }
        }
        Ok(())
    }
}

#[cold]
pub(super) fn make_token_error(problem: &str) -> Error {
    Error::InvalidChangeToken(problem.to_owned())
}
