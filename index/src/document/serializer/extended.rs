//! The `bson` crate's own types. Each serializes as a struct with a name such as `$oid` and the
//! fields of its Extended JSON form, which this module converts to the BSON value.

use bson::oid::ObjectId;
use bson::spec::{BinarySubtype, ElementType};
use bson::{Binary, Bson, DateTime, Decimal128, Regex, Timestamp};

use super::error::{Result, SerializeError};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::decimal::parse_decimal;
use crate::document::owned::Value;

/// Returns the value that the struct `name` with `fields` represents, or `None` if `name` is not
/// one of the `bson` crate's.
pub(super) fn convert_struct(name: &str, fields: DocRef<'_>) -> Result<Option<Value>> {
    let body = fields.values().next().unwrap_or(ValueRef::NULL);
    let convert_text = |element_type| body.as_str_bytes().map(|it| Value::text(element_type, it));
    let create_empty = |element_type| Some(ValueRef::new(element_type, &[]).into());
    let value = match name {
        "$oid" => convert_object_id(body).map(Value::from),
        "$date" => convert_date(body),
        "$binary" => convert_binary(body),
        "$numberDecimal" => convert_decimal(body).map(Value::from),
        "$timestamp" => convert_timestamp(body),
        "$regularExpression" => convert_regex(body),
        "$dbPointer" => convert_db_pointer(body),
        "$codeWithScope" => convert_code_with_scope(body, fields),
        "$code" => convert_text(ElementType::JavaScriptCode),
        "$symbol" => convert_text(ElementType::Symbol),
        "$undefined" => create_empty(ElementType::Undefined),
        "$minKey" => create_empty(ElementType::MinKey),
        "$maxKey" => create_empty(ElementType::MaxKey),
        _ => return Ok(None),
    };
    value.map(Some).ok_or_else(|| SerializeError::new(format_args!("the {name} is malformed")))
}

fn get_field<'a>(body: ValueRef<'a>, name: &str) -> Option<ValueRef<'a>> {
    body.as_document()?.get(name)
}

/// The data of a binary value, after its length and subtype.
fn get_binary_data(value: ValueRef<'_>) -> Option<&[u8]> {
    value.payload().get(5..).filter(|_| value.element_type() == ElementType::Binary)
}

fn convert_object_id(body: ValueRef<'_>) -> Option<ObjectId> {
    body.as_object_id().or_else(|| ObjectId::parse_str(body.as_str()?).ok())
}

fn convert_date(body: ValueRef<'_>) -> Option<Value> {
    let millis = get_field(body, "$numberLong")?.as_str()?.parse().ok()?;
    Some(DateTime::from_millis(millis).into())
}

fn convert_binary(body: ValueRef<'_>) -> Option<Value> {
    let subtype = get_field(body, "subType")?;
    let subtype = BinarySubtype::from(match subtype.as_str() {
        Some(hex) => u8::from_str_radix(hex, 16).ok()?,
        None => u8::try_from(subtype.as_i64()?).ok()?,
    });
    let binary = match get_field(body, "base64") {
        Some(text) => Binary::from_base64(text.as_str()?, subtype).ok()?,
        None => Binary { subtype, bytes: get_binary_data(get_field(body, "bytes")?)?.to_vec() },
    };
    Value::from_bson(&binary.into()).ok()
}

fn convert_decimal(body: ValueRef<'_>) -> Option<Decimal128> {
    match body.as_str() {
        Some(text) => parse_decimal(text).ok(),
        None => Some(Decimal128::from_bytes(get_binary_data(body)?.try_into().ok()?)),
    }
}

fn convert_timestamp(body: ValueRef<'_>) -> Option<Value> {
    let get_u32 = |name| u32::try_from(get_field(body, name)?.as_i64()?).ok();
    Value::from_bson(&Timestamp { time: get_u32("t")?, increment: get_u32("i")? }.into()).ok()
}

fn convert_regex(body: ValueRef<'_>) -> Option<Value> {
    let mut options: Vec<char> = get_field(body, "options")?.as_str()?.chars().collect();
    options.sort_unstable();
    let regex = Regex {
        pattern: get_field(body, "pattern")?.as_str()?.to_owned().try_into().ok()?,
        options: String::from_iter(options).try_into().ok()?,
    };
    Value::from_bson(&Bson::RegularExpression(regex)).ok()
}

fn convert_db_pointer(body: ValueRef<'_>) -> Option<Value> {
    let namespace = Value::from(get_field(body, "$ref")?.as_str()?);
    let id = convert_object_id(get_field(body, "$id")?)?;
    let payload = [namespace.as_ref().payload(), &id.bytes()].concat();
    Some(Value::from_payload(ElementType::DbPointer, payload))
}

fn convert_code_with_scope(code: ValueRef<'_>, fields: DocRef<'_>) -> Option<Value> {
    let scope = fields.get("$scope")?.as_document()?;
    Some(Value::code_with_scope(code.as_str_bytes()?, scope.as_bytes()))
}
