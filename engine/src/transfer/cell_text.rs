//! The conventions for CSV cells that import and export share.

use std::borrow::Cow;

use bson::Bson;
use bson::spec::ElementType;
use cladedb_index::ValueRef;

use super::json;
use crate::Result;

/// In milliseconds. A date outside the four-digit years is written as JSON.
const YEAR_0: i64 = -62_167_219_200_000;

const TOTALS_LABELS: [&str; 9] =
    ["total", "totals", "grand total", "sum", "gesamt", "summe", "totaal", "totale", "totalt"];

/// The text of `value` in a cell, before quoting and the formula guard. Null is empty.
pub(super) fn format_cell(value: ValueRef<'_>) -> Result<Cow<'_, str>> {
    let date = value
        .as_datetime()
        .filter(|date| (YEAR_0..json::YEAR_10000).contains(&date.timestamp_millis()));
    Ok(if let Some(text) = value.as_str() {
        text.into()
    } else if value.is_null() {
        "".into()
    } else if let Some(text) = date.and_then(|date| date.try_to_rfc3339_string().ok()) {
        text.into()
    } else if let Some(id) = value.as_object_id() {
        id.to_hex().into()
    } else if let Some(uuid) = get_uuid(value) {
        uuid.to_string().into()
    } else if let Some(decimal) = value.as_decimal128() {
        decimal.to_string().into()
    } else {
        let mut text = Vec::new();
        json::write(&mut text, value)?;
        String::from_utf8_lossy_owned(text).into()
    })
}

pub(super) fn get_uuid(value: ValueRef<'_>) -> Option<bson::Uuid> {
    match (value.element_type() == ElementType::Binary).then(|| value.to_bson())? {
        Ok(Bson::Binary(binary)) => binary.to_uuid().ok(),
        _ => None,
    }
}

/// Whether `cell` is a usual label of a totals row.
#[inline]
pub(super) fn is_totals_label(cell: &str) -> bool {
    cell.as_bytes().first().is_some_and(|byte| matches!(byte | 0x20, b't' | b'g' | b's'))
        && TOTALS_LABELS.iter().any(|label| label.eq_ignore_ascii_case(cell.trim_suffix(':')))
}
