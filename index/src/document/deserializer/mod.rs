//! The serde deserializer of documents and values.
//!
//! It accepts everything that the `bson` crate's deserializer accepts, and like that one is not
//! human-readable. It differs in three ways: `Bson` and `Document` targets are never parsed as
//! Extended JSON, the conversions of [`alternate_form`] are accepted, and errors have a field path.
//! Strings are always checked for UTF-8, and recursion is limited to [`MAX_WRAPPED_NESTING`](crate::MAX_WRAPPED_NESTING).

mod access;
mod alternate_form;
mod bson_target;
mod buffered;
mod dispatch;
mod error;
mod extended_json;
mod probe;
mod shaped;
mod source;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use self::error::DecodeError;
use self::shaped::{BsonFallback, ShapedDeserializer};
use self::source::ValueDeserializer;
use super::borrowed::{DocRef, ValueRef};
use super::owned::Value;
use crate::error::{Error, Result};

impl<'a> DocRef<'a> {
    /// Deserializes the document as a Rust type, which may borrow its strings.
    ///
    /// # Errors
    ///
    /// [`Error::Conversion`], with the `_id` and the field path.
    #[inline]
    pub fn deserialize<T: Deserialize<'a>>(self) -> Result<T> {
        if self.get_plain_bytes().is_some() {
            return ValueRef::from(self).deserialize();
        }
        T::deserialize(ShapedDeserializer::new(self, BsonFallback::Borrow))
            .map_err(|error| self.make_decode_error(error, None))
    }

    /// Deserializes the document as an owned Rust type. Unlike [`deserialize`](Self::deserialize),
    /// it also converts IP addresses, UUIDs and dates inside `#[serde(flatten)]` fields and tagged
    /// or untagged enums, which requires a temporary copy.
    #[inline]
    pub fn decode<T: DeserializeOwned>(self) -> Result<T> {
        self.decode_or_retry(None)
    }

    /// As [`decode`](Self::decode), with the name of the `collection` in the error.
    #[doc(hidden)]
    #[inline]
    pub fn decode_in<T: DeserializeOwned>(self, collection: impl AsRef<[u8]>) -> Result<T> {
        self.decode_or_retry(Some(collection.as_ref()))
    }

    #[inline]
    fn decode_or_retry<T: DeserializeOwned>(self, collection: Option<&[u8]>) -> Result<T> {
        if self.get_plain_bytes().is_some() {
            return self.decode_bson(collection);
        }
        // A failed attempt is repeated on BSON, so both forms have the same errors and conversions.
        T::deserialize(ShapedDeserializer::new(self, BsonFallback::Fail))
            .or_else(|_| DocRef::stored(&self.rebuild_bson()).decode_bson(collection))
    }

    #[inline]
    fn decode_bson<T: DeserializeOwned>(self, collection: Option<&[u8]>) -> Result<T> {
        T::deserialize(ValueDeserializer::new(self.into()))
            .or_else(|error| buffered::retry_decode(self, error))
            .map_err(|error| self.make_decode_error(error, collection))
    }

    #[cold]
    fn make_decode_error(self, error: DecodeError, collection: Option<&[u8]>) -> Error {
        error.into_error(collection, self.expand_into(&mut Vec::new()).into())
    }
}

impl<'a> ValueRef<'a> {
    /// Deserializes the value as a Rust type, which may borrow its strings.
    ///
    /// ```
    /// use cladedb_index::Value;
    ///
    /// assert_eq!(Value::from(7).as_ref().deserialize::<u64>()?, 7);
    /// assert!(Value::from(-7).as_ref().deserialize::<u64>().is_err());
    /// # Ok::<(), cladedb_index::Error>(())
    /// ```
    #[inline]
    pub fn deserialize<T: Deserialize<'a>>(self) -> Result<T> {
        T::deserialize(ValueDeserializer::new(self)).map_err(|error| error.into_error(None, self))
    }
}

impl Value {
    /// Deserializes the value as a Rust type, which may borrow its strings.
    #[inline]
    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        self.as_ref().deserialize()
    }
}
