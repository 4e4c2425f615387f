//! The newtype names by which the `bson` crate's types identify themselves to a serializer or a
//! deserializer.

pub(super) const RAW_BSON_NEWTYPE: &str = "$__private__bson_RawBson";
pub(super) const RAW_DOCUMENT_NEWTYPE: &str = "$__private__bson_RawDocument";
pub(super) const RAW_ARRAY_NEWTYPE: &str = "$__private__bson_RawArray";
pub(super) const HUMAN_READABLE_NEWTYPE: &str = "$__bson_private_human_readable";
pub(super) const UUID_NEWTYPE: &str = "$__bson_private_uuid";
