//! Extended JSON, to and from BSON bytes, with the order of fields kept.
//!
//! ```
//! use cladedb::bson::doc;
//! use cladedb::transfer::json;
//!
//! let document = json::parse(br#"{"n": {"$numberLong": "7"}, "a": [1.0]}"#)?;
//! assert_eq!(document, doc! { "n": 7_i64, "a": [1.0] });
//! assert_eq!(json::to_string(&document.into())?, r#"{"n":7,"a":[1.0]}"#);
//! # Ok::<(), cladedb::Error>(())
//! ```

mod decode;
mod encode;
mod wrapper;

use std::io::Write;

use bson::{Bson, Document};
use cladedb_index::{DocBuilder, DocRef, Value, ValueRef};

pub(super) use decode::JsonDecoder;
pub(super) use encode::{Types, YEAR_10000, write_value};
pub(super) use wrapper::is_wrapper;

use crate::{Error, Result};

/// The most bytes of BSON that one JSON text may become. A command carries several documents.
const MAX_BSON_BYTES: usize = 48 << 20;

/// Reads one object in either form of Extended JSON.
pub fn parse(text: &[u8]) -> Result<Document> {
    DocRef::stored(&parse_raw(text)?).to_document()
}

/// Reads one object as BSON bytes.
pub fn parse_raw(text: &[u8]) -> Result<Vec<u8>> {
    let value = parse_value(text)?;
    match value.as_ref().as_document() {
        Some(document) => Ok(document.as_bytes().to_vec()),
        None => Err(Error::InvalidArgument("expected a JSON object, in braces".into())),
    }
}

/// Reads one value of any type.
pub fn parse_value(text: &[u8]) -> Result<Value> {
    let invalid = |detail: String| Error::InvalidArgument(format!("invalid JSON: {detail}"));
    let mut holder = DocBuilder::new();
    let length = decode::JsonDecoder::new(MAX_BSON_BYTES, decode::COMMAND_NESTING)
        .append(text, &mut holder, "")
        .map_err(|error| invalid(error.to_string()))?;
    if !text[length..].trim_ascii().is_empty() {
        return Err(invalid(format!("more text follows the value, after byte {length}")));
    }
    let holder = holder.finish();
    Ok(DocRef::stored(&holder).get("").unwrap_or(ValueRef::NULL).into())
}

/// Writes a value as relaxed Extended JSON on one line, with every control character escaped.
pub fn write(out: &mut impl Write, value: ValueRef<'_>) -> Result<()> {
    write_value(out, value, Types::Relaxed)
}

/// As [`write()`], but a 64-bit integer keeps its type, so that parsing gives the same bytes. A field
/// whose name Extended JSON reserves, such as `$oid`, is an error.
pub fn write_exact(out: &mut impl Write, value: ValueRef<'_>) -> Result<()> {
    write_value(out, value, Types::Exact)
}

/// A value as [`write()`] writes it.
pub fn to_string(value: &Bson) -> Result<String> {
    let mut text = Vec::new();
    write(&mut text, Value::from_bson(value)?.as_ref())?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}
