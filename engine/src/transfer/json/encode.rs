//! Writes borrowed BSON as Extended JSON.

use std::io::{self, Write};

use bson::Bson;
use cladedb_index::{MAX_WRAPPED_NESTING, Value, ValueRef};
use serde::ser::{Error as _, Serialize, SerializeMap, Serializer};

use super::wrapper::{is_legacy_regex, is_wrapper};
use crate::transfer::make_write_error;
use crate::{Error, Result};

/// In milliseconds. The `bson` crate prints any later date as the last moment before this.
pub(in crate::transfer) const YEAR_10000: i64 = 253_402_300_800_000;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::transfer) enum Types {
    /// A 64-bit integer is a plain number.
    Relaxed,
    /// Reading the text gives the same bytes, or else writing fails.
    Exact,
}

pub(in crate::transfer) fn write_value(
    out: &mut impl Write,
    value: ValueRef<'_>,
    types: Types,
) -> Result<()> {
    let mut serializer = serde_json::Serializer::with_formatter(out, EscapeControls);
    Extended { value, types, level: 0 }.serialize(&mut serializer).map_err(|error| {
        if error.is_io() {
            make_write_error(error.into())
        } else {
            Error::InvalidDocument(error.to_string())
        }
    })
}

struct Extended<'a> {
    value: ValueRef<'a>,
    types: Types,
    level: usize,
}

impl Serialize for Extended<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self { value, types, level } = *self;
        if level > MAX_WRAPPED_NESTING {
            return Err(S::Error::custom("it is nested too deeply"));
        }
        let inner = |value| Extended { value, types, level: level + 1 };
        if let Some(document) = value.as_document() {
            let mut object = out.serialize_map(None)?;
            for (name, value) in document.iter() {
                let name = str::from_utf8(name).map_err(S::Error::custom)?;
                if types == Types::Exact
                    && (is_wrapper(name.as_bytes())
                        || name == "$regex" && is_legacy_regex(document))
                {
                    let detail = format!("JSON cannot hold a field named {name}; export as BSON");
                    return Err(S::Error::custom(detail));
                }
                object.serialize_entry(name, &inner(value))?;
            }
            return object.end();
        }
        if let Some(elements) = value.as_array() {
            return out.collect_seq(elements.map(inner));
        }
        if let Some(text) = value.as_str() {
            return out.serialize_str(text);
        }
        match value.to_bson().map_err(S::Error::custom)? {
            Bson::Int64(number) if types == Types::Exact => {
                out.collect_map([("$numberLong", number.to_string())])
            }
            Bson::DateTime(date) if date.timestamp_millis() >= YEAR_10000 => {
                Bson::DateTime(date).into_canonical_extjson().serialize(out)
            }
            Bson::Double(number) if number.is_nan() => out.collect_map([("$numberDouble", "NaN")]),
            Bson::JavaScriptCodeWithScope(script) => {
                let code = Value::from(script.code);
                let scope = Value::from_bson(&script.scope.into()).map_err(S::Error::custom)?;
                let part = |value| Extended { value, types, level: level + 1 };
                out.collect_map([("$code", part(code.as_ref())), ("$scope", part(scope.as_ref()))])
            }
            other => other.into_relaxed_extjson().serialize(out),
        }
    }
}

/// JSON lets DEL and the C1 controls stand bare, and terminals obey some of them.
struct EscapeControls;

impl serde_json::ser::Formatter for EscapeControls {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        if memchr::memchr2(0x7f, 0xc2, text.as_bytes()).is_some() {
            for (at, control) in text.char_indices().filter(|(_, c)| c.is_control()) {
                write!(out, "{}\\u{:04x}", &text[written..at], u32::from(control))?;
                written = at + control.len_utf8();
            }
        }
        out.write_all(&text.as_bytes()[written..])
    }
}
