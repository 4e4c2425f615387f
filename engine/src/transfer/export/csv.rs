//! Writes CSV or TSV, with a column for each top-level field that any document has, and reports
//! what an import of the result would not restore.

use std::io::Write;

use bson::spec::ElementType;
use cladedb_index::ValueRef;
use foldhash::HashMap;

use super::documents::ExportSource;
use crate::transfer::cell_text::{format_cell, is_totals_label};
use crate::transfer::formula_guard::needs_guard;
use crate::transfer::number::{DecimalMark, parse_boolean, parse_number};
use crate::transfer::{MAX_COLUMNS, format_excerpt, make_write_error};
use crate::{Error, Result};

/// The values of one column.
#[derive(Default)]
struct ColumnProfile {
    /// The distinct types, other than null.
    types: Vec<ElementType>,
    has_large_integer: bool,
    has_non_finite_double: bool,
    has_empty_text: bool,
    /// Whether a string is neither a number nor a boolean, so that the column is imported as text.
    has_plain_text: bool,
}

/// The result of the pass that precedes writing.
#[derive(Default)]
struct TableProfile {
    names: Vec<Vec<u8>>,
    columns: HashMap<Vec<u8>, ColumnProfile>,
    /// An import trims the cells that are not quoted.
    has_padded_text: bool,
    has_guarded_text: bool,
    ends_with_totals_label: bool,
}

pub(super) fn write_table(
    documents: &ExportSource<'_>,
    delimiter: u8,
    out: impl Write,
    notes: &mut Vec<String>,
) -> Result<u64> {
    let profile = TableProfile::from_documents(documents)?;
    if profile.names.is_empty() {
        return Ok(0);
    }
    let indexes: HashMap<&[u8], usize> = profile.names.iter().map(Vec::as_slice).zip(0..).collect();
    let mut cells = vec![Vec::new(); indexes.len()];
    for (cell, name) in cells.iter_mut().zip(&profile.names) {
        write_guarded_text(cell, &String::from_utf8_lossy(name));
    }
    let quote_style = if profile.has_padded_text {
        csv::QuoteStyle::NonNumeric
    } else {
        csv::QuoteStyle::Necessary
    };
    let mut writer =
        csv::WriterBuilder::new().delimiter(delimiter).quote_style(quote_style).from_writer(out);
    let convert_error = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => make_write_error(error),
        other => Error::Inconsistent(format!("{other:?}")),
    };
    writer.write_record(&cells).map_err(convert_error)?;
    let document_count = documents.for_each(|_, document| {
        cells.iter_mut().for_each(Vec::clear);
        for (name, value) in document.iter() {
            let cell = &mut cells[indexes[name]];
            match value.as_str() {
                Some(text) => write_guarded_text(cell, text),
                None => cell.extend_from_slice(format_cell(value)?.as_bytes()),
            }
        }
        writer.write_record(&cells).map_err(convert_error)
    })?;
    writer.flush().map_err(make_write_error)?;
    profile.add_notes(documents, notes);
    Ok(document_count)
}

fn write_guarded_text(cell: &mut Vec<u8>, text: &str) {
    if needs_guard(text) {
        cell.push(b'\'');
    }
    cell.extend_from_slice(text.as_bytes());
}

impl TableProfile {
    fn from_documents(documents: &ExportSource<'_>) -> Result<Self> {
        let mut profile = Self::default();
        documents.for_each(|_, document| {
            let mut previous_name = None;
            for (name, value) in document.iter() {
                match profile.columns.get_mut(name) {
                    Some(column) => column.add_value(value),
                    None => profile.add_column(name, previous_name)?.add_value(value),
                }
                if let Some(text) = value.as_str() {
                    let is_guarded = needs_guard(text);
                    profile.has_guarded_text |= is_guarded;
                    profile.has_padded_text |= text.ends_with(char::is_whitespace)
                        || !is_guarded && text.starts_with(char::is_whitespace);
                }
                previous_name = Some(name);
            }
            profile.ends_with_totals_label =
                document.id().and_then(ValueRef::as_str).is_some_and(is_totals_label);
            Ok(())
        })?;
        Ok(profile)
    }

    /// The column goes after `previous_name`, so that a field which the first rows lack, as a root
    /// lacks its parent, keeps its position.
    fn add_column(
        &mut self,
        name: &[u8],
        previous_name: Option<&[u8]>,
    ) -> Result<&mut ColumnProfile> {
        if self.names.len() == MAX_COLUMNS {
            return Err(Error::LimitExceeded(format!(
                "there are more than {MAX_COLUMNS} fields; export as JSON"
            )));
        }
        let previous_index =
            self.names.iter().rposition(|other| Some(other.as_slice()) == previous_name);
        self.names.insert(previous_index.map_or(0, |index| index + 1), name.to_vec());
        self.has_guarded_text |= needs_guard(&String::from_utf8_lossy(name));
        Ok(self.columns.entry(name.to_vec()).or_default())
    }

    fn add_notes(&self, documents: &ExportSource<'_>, notes: &mut Vec<String>) {
        let describe_column = |name: &Vec<u8>| {
            let loss = self.columns[name].describe_loss()?;
            Some(format!("{} ({loss})", format_excerpt(&String::from_utf8_lossy(name))))
        };
        let stored_names = self.names.iter().filter(|name| !documents.is_added_field(name));
        let losses: Vec<_> = stored_names.filter_map(describe_column).collect();
        if !losses.is_empty() {
            notes.push(format!(
                "a table does not keep the types of these columns: {}",
                losses.join(", ")
            ));
        }
        if self.has_guarded_text {
            notes.push("text that resembles a formula has an apostrophe before it; import with --apostrophes strip".into());
        }
        if self.ends_with_totals_label {
            notes.push("the last row resembles a row of totals; import with --totals keep".into());
        }
    }
}

impl ColumnProfile {
    fn add_value(&mut self, value: ValueRef<'_>) {
        if !value.is_null() && !self.types.contains(&value.element_type()) {
            self.types.push(value.element_type());
        }
        if let Some(text) = value.as_str() {
            let is_number = |mark| parse_number(text, mark).is_some();
            self.has_empty_text |= text.is_empty();
            self.has_plain_text = self.has_plain_text
                || !(text.is_empty()
                    || is_number(DecimalMark::Point)
                    || parse_boolean(text).is_some());
        }
        self.has_large_integer |=
            value.as_i64().is_some_and(|integer| i32::try_from(integer).is_err());
        self.has_non_finite_double |= value.as_f64().is_some_and(|double| !double.is_finite());
    }

    /// What the column holds, if an import would give it another type.
    fn describe_loss(&self) -> Option<&'static str> {
        match self.types[..] {
            [ElementType::String] if self.has_empty_text => Some("empty text"),
            [ElementType::String] if !self.has_plain_text => Some("text that needs --string"),
            [ElementType::Int64] if !self.has_large_integer => Some("64-bit integers"),
            [ElementType::Double] if self.has_non_finite_double => Some("non-finite doubles"),
            []
            | [
                ElementType::String
                | ElementType::Boolean
                | ElementType::Int32
                | ElementType::Int64
                | ElementType::Double,
            ] => None,
            [ElementType::DateTime] => Some("dates that need --date"),
            [ElementType::ObjectId] => Some("ObjectIds"),
            [ElementType::Decimal128] => Some("decimals"),
            [ElementType::Array] => Some("arrays"),
            [ElementType::EmbeddedDocument] => Some("documents"),
            [ElementType::Binary] => Some("binary data"),
            [_] => Some("another BSON type"),
            _ => Some("mixed types"),
        }
    }
}
