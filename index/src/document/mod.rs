//! Borrowed and owned BSON, the shaped form of stored documents, and MongoDB's order of values.
//!
//! Documents are validated once, on their way in. The accessors here then only skip, but they
//! check every bound all the same: damaged bytes make a field absent, and never cause a panic.

pub(crate) mod borrowed;
pub(crate) mod bson_cache;
pub(crate) mod builder;
pub(crate) mod column;
pub(crate) mod compare;
mod convert;
pub mod decimal;
mod deserializer;
pub(crate) mod encoding;
pub(crate) mod limits;
mod newtype_names;
pub(crate) mod number;
pub(crate) mod option_reader;
pub(crate) mod owned;
pub(crate) mod path;
#[cfg(test)]
pub(crate) mod samples;
pub mod segments;
pub(crate) mod serializer;
pub(crate) mod shape;
pub(crate) mod shape_conversion;
#[cfg(test)]
mod shape_tests;
pub(crate) mod sum;
pub(crate) mod sum_accumulator;
#[cfg(test)]
mod tests;
mod utf8;
mod validate;
