//! Decides each column's type from its cells, the options, and the documents that are already stored.
//!
//! A column takes the type that its field has in the collection, so that one filter finds the old
//! and the new documents.

use cladedb_index::ValueRef;

use super::column::{ColumnEvidence, ColumnFormat, ColumnType, DecimalMarkEvidence};
use super::schema::{ColumnRole, TableColumn};
use super::survey::TableSurvey;
use crate::transfer::cell_text::get_uuid;
use crate::transfer::import::error::{make_input_error, make_line_error};
use crate::transfer::import::options::Import;
use crate::transfer::import::target::ImportTarget;
use crate::{Error, Result};

/// The number of stored values of each field that are examined.
const SAMPLE_VALUES: usize = 1000;

/// `sheet_types` has the type that all of a column's cells have in a spreadsheet, if any.
pub(super) fn resolve_formats(
    columns: &[TableColumn],
    survey: &TableSurvey<'_>,
    (delimiter, sheet_types): (u8, &[Option<ColumnType>]),
    options: &Import,
    target: &ImportTarget<'_>,
    notes: &mut Vec<String>,
) -> Result<Vec<ColumnFormat>> {
    let mut marks =
        (0..columns.len()).filter_map(|index| survey.get_evidence(index).get_implied_mark());
    let implied = marks.next().filter(|&first| marks.all(|mark| mark == first));
    let mark_evidence = DecimalMarkEvidence { specified: options.decimal, implied, delimiter };
    let has_role = |role| columns.iter().any(|column| column.role == role);
    let has_text_keys = !has_role(ColumnRole::Id) && options.hierarchy_format.is_some()
        || columns
            .iter()
            .any(|column| column.role.is_key() && options.strings.contains(&column.name));
    let stored_types = sample_stored_types(columns, target)?;
    let mut formats = Vec::new();
    for (index, TableColumn { name, role, is_unnamed }) in columns.iter().enumerate() {
        let evidence = survey.get_evidence(index);
        let is_data = *role == ColumnRole::Data;
        let requires_numbers =
            is_data && (options.numbers.contains(name) || options.rollups.contains(name));
        if *is_unnamed && !evidence.is_empty() {
            notes.push(format!("column {} has no name, and is stored as {name:?}", index + 1));
        }
        let sheet_type =
            sheet_types.get(index).copied().flatten().filter(|_| is_data && !requires_numbers);
        let fixed_type = match (role, &stored_types[index][..]) {
            (ColumnRole::Json, _) => Some(ColumnType::Json),
            (ColumnRole::Segments | ColumnRole::Text | ColumnRole::Omitted, _) => {
                Some(ColumnType::Text)
            }
            _ if role.is_key() && has_text_keys => Some(ColumnType::Text),
            _ if requires_numbers => None,
            (_, [ColumnType::Text]) => Some(ColumnType::Text),
            (
                _,
                [ColumnType::Text, ColumnType::ObjectId] | [ColumnType::ObjectId, ColumnType::Text],
            ) => Some(ColumnType::ObjectId),
            (_, []) => sheet_type,
            _ => None,
        };
        if let Some(column_type) = fixed_type {
            if sheet_type == Some(ColumnType::Text)
                && stored_types[index].is_empty()
                && !evidence.is_empty()
            {
                let note = format!(
                    "column {name:?} has numbers in text cells, and stays text; to convert them, pass --number {name:?}"
                );
                notes.extend(if evidence.is_numeric() {
                    Some(note)
                } else {
                    evidence.format_text_note(name)
                });
            }
            formats.push(ColumnFormat { column_type, ..ColumnFormat::TEXT });
            continue;
        }
        let mut format = evidence.infer_format(name, mark_evidence)?;
        if requires_numbers && !format.column_type.is_number() {
            let option = if options.numbers.contains(name) { "--number" } else { "--rollup" };
            return Err(make_type_error(
                evidence,
                &format!("{option} {name:?} requires numbers"),
                "",
            ));
        }
        format.may_have_collisions &= !requires_numbers && stored_types[index].is_empty();
        format.column_type = match (&stored_types[index][..], format.column_type) {
            (_, inferred) if evidence.is_empty() => inferred,
            // The references in embedded documents keep their type, which an exported `_id` loses.
            ([], ColumnType::Text) if role.is_key() && has_role(ColumnRole::Json) => {
                ColumnType::ObjectId
            }
            ([stored], inferred) if !requires_numbers || stored.is_number() => {
                reconcile_types(name, evidence, *stored, inferred)?
            }
            (_, inferred) => inferred,
        };
        if format.column_type == ColumnType::Text && is_data {
            notes.extend(evidence.format_text_note(name));
        }
        formats.push(format);
    }
    Ok(formats)
}

fn reconcile_types(
    name: &str,
    evidence: &ColumnEvidence,
    stored: ColumnType,
    inferred: ColumnType,
) -> Result<ColumnType> {
    use ColumnType::*;
    let stored_values = match (stored, inferred) {
        (Double, Int32 | Int64 | Double) | (Boolean, Boolean) => return Ok(inferred),
        (ObjectId | Uuid, _) if inferred != Text => return Ok(inferred),
        (Double, _) => "numbers",
        (Boolean, _) => "booleans",
        _ => return Ok(stored),
    };
    let requirement =
        format!("the collection stores {stored_values} in the field of column {name:?}");
    let alternative = format!("to store text beside them, pass --string {name:?}");
    Err(match stored {
        Double => make_type_error(evidence, &requirement, &format!("; {alternative}")),
        _ => make_input_error(format!("{requirement}, and this file does not; {alternative}")),
    })
}

fn make_type_error(evidence: &ColumnEvidence, requirement: &str, alternative: &str) -> Error {
    match evidence.get_non_number() {
        Some((line, cell)) if evidence.is_key() => make_line_error(
            *line,
            format!(
                "{requirement}, but {cell} is not an integer; pass --root {cell} if it marks a root{alternative}"
            ),
        ),
        Some((line, cell)) => {
            let remedy = evidence.format_number_remedy(cell);
            make_line_error(
                *line,
                format!("{requirement}, but {cell} is not a plain number; {remedy}{alternative}"),
            )
        }
        None => make_input_error(format!(
            "{requirement}, but no numeric type holds all cells exactly{alternative}"
        )),
    }
}

/// The distinct types of the first stored values of each column's field.
fn sample_stored_types(
    columns: &[TableColumn],
    target: &ImportTarget<'_>,
) -> Result<Vec<Vec<ColumnType>>> {
    let mut types = vec![Vec::new(); columns.len()];
    let mut pending: Vec<_> =
        (0..columns.len()).filter(|&index| !columns[index].is_unnamed).collect();
    let mut document_count = 0;
    target.scan_documents(|document| {
        document_count += 1;
        pending.retain(|&index| {
            let column = &columns[index];
            let value = document.get(if column.role.is_key() { "_id" } else { &column.name });
            let column_type = value.filter(|value| !value.is_null()).map(classify_value);
            let new_type = column_type.filter(|column_type| !types[index].contains(column_type));
            types[index].extend(new_type);
            document_count < SAMPLE_VALUES || types[index].is_empty()
        });
        Ok(!pending.is_empty())
    })?;
    Ok(types)
}

/// `Double` stands for every binary number type, since those compare by value.
fn classify_value(value: ValueRef<'_>) -> ColumnType {
    use bson::spec::ElementType::*;
    match value.element_type() {
        String => ColumnType::Text,
        Int32 | Int64 | Double => ColumnType::Double,
        Decimal128 => ColumnType::Decimal,
        Boolean => ColumnType::Boolean,
        DateTime => ColumnType::Date,
        ObjectId => ColumnType::ObjectId,
        _ if get_uuid(value).is_some() => ColumnType::Uuid,
        _ => ColumnType::Json,
    }
}
