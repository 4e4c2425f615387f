//! Converts Extended JSON to a form in which equivalent replies are equal. It uses none of the
//! engine's comparison code, which is under test.

use bigdecimal::BigDecimal;
use cladedb::bson::DateTime;
use serde::Deserialize;

use super::ordered_json::Json;

/// The orders that a step does not compare.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OrderFlags {
    /// The results are a multiset.
    pub unordered: bool,
    /// The arrays at these paths in each result are multisets.
    unordered_fields: Vec<String>,
    /// The order of fields in documents is not compared.
    any_field_order: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NormalForm {
    Null,
    Boolean(bool),
    /// The exact value of a number of any type.
    Finite(BigDecimal),
    Infinite {
        is_negative: bool,
    },
    NotANumber,
    String(String),
    Date(i64),
    ObjectId(String),
    Binary {
        subtype: u8,
        base64: String,
    },
    Array(Vec<NormalForm>),
    Document(Vec<(String, NormalForm)>),
}

fn normalize_double(value: f64) -> NormalForm {
    match BigDecimal::try_from(value) {
        Ok(exact) => NormalForm::Finite(exact),
        Err(_) if value.is_nan() => NormalForm::NotANumber,
        Err(_) => NormalForm::Infinite { is_negative: value < 0.0 },
    }
}

fn parse_double(text: &str) -> NormalForm {
    normalize_double(text.parse().unwrap())
}

/// Returns `None` if `{key: body}` is not an Extended JSON wrapper with several spellings.
fn normalize_wrapper(key: &str, body: &Json) -> Option<NormalForm> {
    Some(match key {
        "$numberInt" | "$numberLong" | "$numberDecimal" => {
            let text = body.as_str()?;
            text.parse().map_or_else(|_| parse_double(text), NormalForm::Finite)
        }
        "$numberDouble" => parse_double(body.as_str()?),
        "$date" => NormalForm::Date(match body.as_str() {
            Some(text) => DateTime::parse_rfc3339_str(text).unwrap().timestamp_millis(),
            None => body.get_field("$numberLong")?.as_str()?.parse().unwrap(),
        }),
        "$oid" => NormalForm::ObjectId(body.as_str()?.to_lowercase()),
        "$binary" => NormalForm::Binary {
            subtype: u8::from_str_radix(body.get_field("subType")?.as_str()?, 16).unwrap(),
            base64: body.get_field("base64")?.as_str()?.to_owned(),
        },
        _ => return None,
    })
}

/// `path` is the dotted path of `value` in its result, without array indexes.
pub fn normalize_value(value: &Json, flags: &OrderFlags, path: &str) -> NormalForm {
    match value {
        Json::Null => NormalForm::Null,
        Json::Bool(value) => NormalForm::Boolean(*value),
        Json::String(text) => NormalForm::String(text.clone()),
        Json::Number(number) => match number.as_i128() {
            Some(integer) => NormalForm::Finite(integer.into()),
            None => normalize_double(number.as_f64().unwrap()),
        },
        Json::Array(items) => {
            let mut items: Vec<_> =
                items.iter().map(|item| normalize_value(item, flags, path)).collect();
            if flags.unordered_fields.iter().any(|field| field == path) {
                items.sort();
            }
            NormalForm::Array(items)
        }
        Json::Object(fields) => {
            if let [(key, body)] = &fields[..]
                && let Some(scalar) = normalize_wrapper(key, body)
            {
                return scalar;
            }
            let separator = if path.is_empty() { "" } else { "." };
            let normalize_field = |(name, value): &(String, Json)| {
                (name.clone(), normalize_value(value, flags, &format!("{path}{separator}{name}")))
            };
            let mut fields: Vec<_> = fields.iter().map(normalize_field).collect();
            if flags.any_field_order {
                fields.sort();
            }
            NormalForm::Document(fields)
        }
    }
}
