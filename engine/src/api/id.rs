//! The Rust values that can identify a document.

use cladedb_index::{Result, Value, ValueRef};
use serde::Serialize;

/// A value that can be passed as an `_id`.
///
/// Every `Serialize` type is one, in the form that a field of that type stores. Integers,
/// `ObjectId`s and short strings convert with no allocation. Numbers match by value, so `7`,
/// `7_i64` and a stored `7.0` are one id. Implement it for an id type that is not `Serialize`:
///
/// ```
/// use cladedb::{IntoId, Result, Value};
///
/// struct TaxonId(u32);
///
/// impl IntoId for TaxonId {
///     fn into_id(self) -> Result<Value> {
///         self.0.into_id()
///     }
/// }
/// ```
pub trait IntoId {
    /// The id as a BSON value.
    fn into_id(self) -> Result<Value>;

    /// Passes the id to `read` by reference. Moving a value that was just written stalls on every
    /// earlier cache miss.
    #[doc(hidden)]
    #[inline(always)]
    fn with_value_ref<R>(self, read: impl FnOnce(ValueRef<'_>) -> Result<R>) -> Result<R>
    where
        Self: Sized,
    {
        read(self.into_id()?.as_ref())
    }
}

impl<T: Serialize> IntoId for T {
    #[inline]
    fn into_id(self) -> Result<Value> {
        match ValueRef::from_encoded(&self) {
            Some(id) => Ok(id.into()),
            None => Value::from_serialize(&self),
        }
    }

    #[inline(always)]
    fn with_value_ref<R>(self, read: impl FnOnce(ValueRef<'_>) -> Result<R>) -> Result<R> {
        match ValueRef::from_encoded(&self) {
            Some(id) => read(id),
            None => read(Value::from_serialize(&self)?.as_ref()),
        }
    }
}
