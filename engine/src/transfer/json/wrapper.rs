//! The type wrappers of Extended JSON, such as `{"$oid": ..}`, including the legacy forms of
//! `mongoexport`.

use bson::oid::ObjectId;
use bson::{Binary, Bson, DateTime, JavaScriptCodeWithScope, Regex};
use cladedb_index::decimal::parse_decimal;
use cladedb_index::{DocRef, Value, ValueRef};

use crate::transfer::date::parse_date;
use crate::transfer::format_excerpt;

/// Each keyword, and the value that it takes.
const WRAPPERS: [(&str, &str); 16] = [
    ("$oid", "a string of 24 hexadecimal digits"),
    ("$date", "an ISO 8601 string or a number of milliseconds"),
    ("$numberInt", "a string with a 32-bit integer"),
    ("$numberLong", "a string with a 64-bit integer"),
    ("$numberDouble", "a string with a number"),
    ("$numberDecimal", "a string with a decimal of at most 34 digits"),
    ("$binary", r#"{"base64": string, "subType": hexadecimal string}"#),
    ("$uuid", "a string with a hyphenated UUID"),
    ("$timestamp", r#"{"t": integer, "i": integer}"#),
    ("$regularExpression", r#"{"pattern": string, "options": string}"#),
    ("$symbol", "a string"),
    ("$code", "a string"),
    ("$dbPointer", r#"{"$ref": string, "$id": ObjectId}"#),
    ("$minKey", "1"),
    ("$maxKey", "1"),
    ("$undefined", "true"),
];

/// Whether a field named `name` makes its object a type wrapper.
#[inline]
pub(in crate::transfer) fn is_wrapper(name: &[u8]) -> bool {
    name.starts_with(b"$") && WRAPPERS.iter().any(|(keyword, _)| keyword.as_bytes() == name)
}

/// Whether `object` is exactly `{"$regex": string, "$options": string}`.
pub(super) fn is_legacy_regex(object: DocRef<'_>) -> bool {
    let is_string = |name| object.get(name).and_then(ValueRef::as_str).is_some();
    object.iter().count() == 2 && is_string("$regex") && is_string("$options")
}

/// Converts `object`, which has the field `keyword`, or returns an error message.
pub(super) fn decode_wrapper(keyword: &str, object: DocRef<'_>) -> Result<Value, String> {
    convert_wrapper(keyword, object).ok_or_else(|| {
        let wrapper = WRAPPERS.iter().find(|(known, _)| *known == keyword);
        let expected = wrapper.map_or("a string without NUL", |(_, expected)| expected);
        let value = object.get(keyword).unwrap_or(ValueRef::NULL);
        if let ("$numberDecimal", Some(Err(error))) = (keyword, value.as_str().map(parse_decimal)) {
            return format!("invalid {keyword}: {error}");
        }
        let found = format_excerpt(&value.as_str().map_or_else(|| value.to_string(), Into::into));
        let others = if object.iter().count() > 1 { " and other fields" } else { "" };
        format!("invalid {keyword}: expected {expected}, found {found}{others}")
    })
}

fn convert_wrapper(keyword: &str, object: DocRef<'_>) -> Option<Value> {
    let inner = object.get(keyword)?;
    let get_string = |name| object.get(name).and_then(ValueRef::as_str);
    let value: Bson = match (keyword, inner.as_str(), object.iter().count()) {
        ("$oid", Some(text), 1) => return ObjectId::parse_str(text).ok().map(Value::from),
        ("$numberInt", Some(text), 1) => return text.parse::<i32>().ok().map(Value::from),
        ("$numberLong", Some(text), 1) => return text.parse::<i64>().ok().map(Value::from),
        ("$numberDecimal", Some(text), 1) => return parse_decimal(text).ok().map(Value::from),
        ("$date", Some(text), 1) if text.get(4..5) == Some("-") => {
            return parse_date(text, None).ok().map(Value::from);
        }
        ("$date", None, 1) => return Some(DateTime::from_millis(inner.as_whole()?).into()),
        ("$binary", Some(text), 2) => {
            let subtype = u8::from_str_radix(get_string("$type")?, 16).ok()?;
            Binary::from_base64(text, Some(subtype.into())).ok()?.into()
        }
        ("$regex", Some(pattern), 2) => {
            let mut options: Vec<char> = get_string("$options")?.chars().collect();
            options.sort_unstable();
            let options = String::from_iter(options).try_into().ok()?;
            Regex { pattern: pattern.try_into().ok()?, options }.into()
        }
        // A `serde_json::Value` would sort the fields of the scope.
        ("$code", Some(code), 2) => {
            let scope = object.get("$scope")?.as_document()?.to_document().ok()?;
            JavaScriptCodeWithScope { code: code.into(), scope }.into()
        }
        _ => Bson::try_from(Bson::from(object.to_document().ok()?).into_relaxed_extjson()).ok()?,
    };
    Value::from_bson(&value).ok()
}
