//! The one place that calls bincode, for the catalog, checkpoints and logged operations.
//!
//! Decoding allocates from declared lengths, so it always has a limit, and encoding refuses what
//! decoding would.

use bincode::config::{Configuration, Limit, LittleEndian, Varint};
use bincode::{BorrowDecode, Decode, Encode};
use cladedb_index::{Error, Result};

const DECODED_BYTES: usize = 1 << 28;
/// The limit counts values as they are in memory, where one encoded byte can take eight.
const ENCODED_BYTES: usize = DECODED_BYTES / 8;

/// A transaction with more to log than this commits by checkpoint.
pub const MAX_LOGGED_BYTES: usize = ENCODED_BYTES;

const CONFIG: Configuration<LittleEndian, Varint, Limit<DECODED_BYTES>> =
    bincode::config::standard().with_limit();

/// Appends `value` to `bytes`.
#[inline]
pub fn append(value: &impl Encode, bytes: &mut Vec<u8>) -> Result<()> {
    let start = bytes.len();
    match append_unlimited(value, bytes) {
        Ok(()) if bytes.len() - start <= ENCODED_BYTES => Ok(()),
        _ => Err(Error::LimitExceeded("a catalog record exceeds 32 MiB".into())),
    }
}

/// As [`append`], for a value that consists of byte strings, which take no more memory when decoded.
#[inline]
pub(crate) fn append_unlimited(value: &impl Encode, bytes: &mut Vec<u8>) -> Result<()> {
    bincode::encode_into_writer(value, Appender(bytes), CONFIG).map_err(malformed)
}

/// Spares each small field the cost of `std::io::Write`.
struct Appender<'a>(&'a mut Vec<u8>);

impl bincode::enc::write::Writer for Appender<'_> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> Result<(), bincode::error::EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

pub fn encode(value: &impl Encode) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    append(value, &mut bytes).map(|()| bytes)
}

/// Decodes a value that fills `bytes`.
pub fn decode<T: Decode<()>>(bytes: &[u8]) -> Result<T> {
    match bincode::decode_from_slice(bytes, CONFIG).map_err(malformed)? {
        (value, length) if length == bytes.len() => Ok(value),
        _ => Err(malformed("it has bytes left over")),
    }
}

/// Decodes a value from the front of `bytes`, and moves past it.
pub fn take<'a, T: BorrowDecode<'a, ()>>(bytes: &mut &'a [u8]) -> Result<T> {
    let (value, length) = bincode::borrow_decode_from_slice(bytes, CONFIG).map_err(malformed)?;
    *bytes = &bytes[length..];
    Ok(value)
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::Inconsistent(format!("a stored record is malformed: {cause}"))
}
