//! Applies the options that convert the fields of one row: `--id`, `--root`, `--date` and `--number`.

use cladedb_index::{DocBuilder, DocRef, Value, ValueRef};

use super::DocumentSink;
use super::error::{format_field_list, make_line_error};
use super::field_path::{get_field, list_field_names, set_field};
use super::options::Import;
use crate::Result;
use crate::transfer::date::{DateError, parse_date};
use crate::transfer::format_excerpt;
use crate::transfer::number::{DecimalMark, ParsedNumber, parse_number};

/// The parent values that mark a root: the empty string, and those of `--root`.
pub(super) struct RootMarkers {
    values: Vec<Value>,
    includes_own_id: bool,
}

impl RootMarkers {
    pub fn from_options(options: &Import) -> Self {
        let texts = || options.roots.iter().map(String::as_str).filter(|root| *root != "self");
        let numbers = texts().filter_map(|root| root.parse::<i64>().ok()).map(Value::from);
        Self {
            values: texts().chain([""]).map(Value::from).chain(numbers).collect(),
            includes_own_id: options.roots.iter().any(|root| root == "self"),
        }
    }

    #[inline]
    pub fn contains(&self, parent: ValueRef<'_>, id: Option<ValueRef<'_>>) -> bool {
        self.values.iter().any(|value| value.as_ref() == parent)
            || self.includes_own_id && Some(parent) == id
    }
}

pub(super) struct FieldMapper<'a> {
    options: &'a Import,
    /// The parent field, if it may hold a root marker.
    parent_field: Option<&'a str>,
    root_markers: RootMarkers,
    has_empty_id: bool,
    has_empty_parent: bool,
    buffer: Vec<u8>,
}

impl<'a> FieldMapper<'a> {
    /// A table has no empty strings, so `is_table` saves a look-up in each row.
    pub fn new(options: &'a Import, is_table: bool) -> Self {
        let may_have_markers = !is_table || !options.roots.is_empty();
        Self {
            options,
            parent_field: options.get_input_parent_field().filter(|_| may_have_markers),
            root_markers: RootMarkers::from_options(options),
            has_empty_id: false,
            has_empty_parent: false,
            buffer: Vec::new(),
        }
    }

    #[inline]
    pub fn map_fields(
        &mut self,
        line: u64,
        document: DocRef<'_>,
        sink: DocumentSink<'_>,
    ) -> Result<()> {
        let options = self.options;
        let mut modified: Option<Vec<u8>> = None;
        let mut replace_field = |field: &str, value: ValueRef<'_>| {
            let current = modified.as_deref().map_or(document, DocRef::stored);
            modified = Some(set_field(current, field, value));
        };
        if let Some(field) = self.parent_field
            && self.has_root_marker(line, document, field)?
        {
            replace_field(field, ValueRef::NULL);
        }
        for field in &options.dates {
            if let Some(value) =
                get_field(document, field).filter(|value| value.as_datetime().is_none())
            {
                replace_field(field, convert_date(line, value, options)?.as_ref());
            }
        }
        for field in &options.numbers {
            if let Some(text) = get_field(document, field).and_then(ValueRef::as_str) {
                replace_field(field, convert_number(line, text.trim(), options)?.as_ref());
            }
        }
        let document = modified.as_deref().map_or(document, DocRef::stored);
        match &options.id {
            Some(field) => sink(line, self.assign_id(line, document, field)?),
            None => sink(line, document),
        }
    }

    fn has_root_marker(&mut self, line: u64, document: DocRef<'_>, field: &str) -> Result<bool> {
        let (id, parent) =
            (get_field(document, self.options.get_id_field()), get_field(document, field));
        let is_empty =
            |value: Option<ValueRef<'_>>| value.and_then(ValueRef::as_str_bytes) == Some(b"");
        self.has_empty_id |= is_empty(id);
        self.has_empty_parent |= is_empty(parent);
        if self.has_empty_id
            && self.has_empty_parent
            && !self.options.roots.iter().any(String::is_empty)
        {
            return Err(make_line_error(
                line,
                "the parent \"\" may mark a root or refer to the row whose id is \"\"; pass --root '' \
                 for a root, or declare the tree index with --definitions instead of --parent",
            ));
        }
        Ok(parent.is_some_and(|parent| self.root_markers.contains(parent, id)))
    }

    /// Moves a top-level `field` to `_id`, or copies an embedded one.
    #[inline]
    fn assign_id(&mut self, line: u64, document: DocRef<'_>, field: &str) -> Result<DocRef<'_>> {
        let Some(id) = get_field(document, field).filter(|id| !id.is_null()) else {
            let names = format_field_list(list_field_names(document));
            return Err(make_line_error(line, format!("the row has no {field:?}; it has {names}")));
        };
        self.buffer.clear();
        let mut builder = DocBuilder::after(std::mem::take(&mut self.buffer));
        builder.append("_id", id);
        for (name, value) in document.iter().filter(|&(name, _)| name != field.as_bytes()) {
            if name != b"_id" {
                builder.append(name, value);
            } else if value != id {
                let detail = format!("the row has an _id already, so {field:?} cannot become it");
                return Err(make_line_error(line, detail));
            }
        }
        self.buffer = builder.finish();
        Ok(DocRef::stored(&self.buffer))
    }
}

/// Converts text, or an integer such as 20240131. Empty text becomes null.
fn convert_date(line: u64, value: ValueRef<'_>, options: &Import) -> Result<Value> {
    match value.as_str().map(str::trim) {
        Some("") => Ok(Value::null()),
        Some(text) => parse_date_cell(line, text, options, "omit --date"),
        None if value.is_null() => Ok(Value::null()),
        None => parse_date_cell(line, &value.to_string(), options, "omit --date"),
    }
}

pub(super) fn parse_date_cell(
    line: u64,
    text: &str,
    options: &Import,
    remedy: &str,
) -> Result<Value> {
    parse_date(text, options.date_order).map(Value::from).map_err(|error| {
        let text = format_excerpt(text);
        make_line_error(
            line,
            match error {
                DateError::Ambiguous => {
                    format!("{text} is an ambiguous date; pass --date-order dmy or mdy")
                }
                DateError::Invalid => {
                    format!("{text} is not a valid date; write it as 2024-01-31, or {remedy}")
                }
            },
        )
    })
}

fn convert_number(line: u64, text: &str, options: &Import) -> Result<Value> {
    let mark = options.decimal.or((!text.contains(',')).then_some(DecimalMark::Point));
    let cause = match mark.map(|mark| parse_number(text, mark)) {
        _ if text.is_empty() => return Ok(Value::null()),
        Some(Some(ParsedNumber::Double(value))) => return Ok(value.into()),
        Some(Some(ParsedNumber::Integer(value))) => {
            return Ok(i32::try_from(value).map_or(value.into(), Value::from));
        }
        Some(None) => "is not a plain number",
        None => "contains a comma; pass --decimal point or --decimal comma",
    };
    Err(make_line_error(line, format!("--number: {} {cause}", format_excerpt(text))))
}
