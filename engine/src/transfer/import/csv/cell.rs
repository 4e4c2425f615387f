//! Converts the text of a cell into a value of its column's type.

use std::borrow::Cow;

use bson::oid::ObjectId;
use cladedb_index::decimal::parse_decimal;
use cladedb_index::{DocBuilder, Value, ValueRef};
use foldhash::HashMap;

use super::column::{ColumnFormat, ColumnType};
use super::schema::{ColumnRole, TableColumn, apply_apostrophes};
use crate::Result;
use crate::transfer::cell_text::format_cell;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::field_mapper::parse_date_cell;
use crate::transfer::import::options::Import;
use crate::transfer::number::{ParsedNumber, get_fraction_digits, parse_boolean, parse_number};
use crate::transfer::{format_excerpt, json};

#[inline]
pub(super) fn is_absent(cell: &str, options: &Import) -> bool {
    cell.is_empty() || options.nulls.iter().any(|null| null == cell)
}

#[inline]
pub(super) fn is_root_marker(cell: &str, options: &Import) -> bool {
    options.roots.iter().any(|root| root == cell && root != "self")
}

/// The ids in a cell, as the text that each would have in a cell of its own, without root markers.
pub(super) fn list_ids<'c>(
    line: u64,
    cell: &'c str,
    role: ColumnRole,
    options: &Import,
) -> Result<Vec<Cow<'c, str>>> {
    let mut ids = Vec::new();
    if cell.starts_with('[') {
        let array = json::parse_value(cell.as_bytes()).map_err(|_| {
            make_line_error(line, format!("{} is not a JSON array of ids", format_excerpt(cell)))
        })?;
        for id in array.as_ref().as_array().into_iter().flatten() {
            ids.push(Cow::from(format_cell(id)?.into_owned()));
        }
    } else if role == ColumnRole::IdList {
        let text = apply_apostrophes(line, cell, options)?;
        let separator = options.separator.as_deref().unwrap_or(",");
        // An export encloses its list in separators, and does not pad the ids.
        let is_exact = text.starts_with(separator) && text.ends_with(separator);
        ids.extend(text.split(separator).map(|id| if is_exact { id } else { id.trim() }.into()));
    } else {
        ids.push(apply_apostrophes(line, cell, options)?.into());
    }
    ids.retain(|id| !id.is_empty() && !is_root_marker(id, options));
    Ok(ids)
}

pub(super) struct CellConverter<'a> {
    options: &'a Import,
    column: &'a TableColumn,
    format: ColumnFormat,
    /// The number of fraction digits of each double, if `format.may_have_collisions`.
    fraction_lengths: HashMap<u64, usize>,
}

impl<'a> CellConverter<'a> {
    pub fn new(options: &'a Import, column: &'a TableColumn, format: ColumnFormat) -> Self {
        Self { options, column, format, fraction_lengths: HashMap::default() }
    }

    #[inline]
    pub fn append_cell(&mut self, document: &mut DocBuilder, line: u64, cell: &str) -> Result<()> {
        let (options, TableColumn { name, role, .. }) = (self.options, self.column);
        match role {
            ColumnRole::Omitted => {}
            ColumnRole::Parent if is_root_marker(cell, options) => {
                document.append(name, ValueRef::NULL)
            }
            _ if is_absent(cell, options) => {}
            ColumnRole::IdList | ColumnRole::IdOrArray
                if *role == ColumnRole::IdList || cell.starts_with('[') =>
            {
                document.begin_array(name);
                for id in list_ids(line, cell, *role, options)? {
                    self.append_value(document, line, &id)?;
                }
                document.end();
            }
            _ => self.append_value(document, line, apply_apostrophes(line, cell, options)?)?,
        }
        Ok(())
    }

    #[inline]
    fn append_value(&mut self, document: &mut DocBuilder, line: u64, text: &str) -> Result<()> {
        let ColumnFormat { column_type, mark, may_have_collisions } = self.format;
        // The first pass has established that the cells of an inferred type parse.
        let value = match column_type {
            ColumnType::Text => None,
            ColumnType::Int32 => {
                parse_number(text, mark).map(|number| Value::from(number.to_f64() as i32))
            }
            ColumnType::Int64 => parse_number(text, mark).map(|number| match number {
                ParsedNumber::Integer(value) => Value::from(value),
                ParsedNumber::Double(value) => Value::from(value as i64),
            }),
            ColumnType::Double => {
                let value = parse_number(text, mark).map(ParsedNumber::to_f64);
                if let Some(value) = value.filter(|_| may_have_collisions) {
                    self.reject_collision(line, text, value)?;
                }
                value.map(Value::from)
            }
            ColumnType::Boolean => parse_boolean(text).map(Value::from),
            _ => self.parse_stored_type(line, text)?,
        };
        match value {
            Some(value) => document.append(&self.column.name, value.as_ref()),
            None => document.append_str(&self.column.name, text),
        }
        Ok(())
    }

    /// `None` keeps the text, since ids of several types may share a collection.
    fn parse_stored_type(&self, line: u64, text: &str) -> Result<Option<Value>> {
        let name = &self.column.name;
        let parse_json = || json::parse_value(text.as_bytes()).ok();
        let (value, expected) = match self.format.column_type {
            ColumnType::ObjectId => return Ok(ObjectId::parse_str(text).ok().map(Value::from)),
            ColumnType::Uuid => {
                return bson::Uuid::parse_str(text)
                    .ok()
                    .map(|uuid| Value::from_bson(&uuid.into()))
                    .transpose();
            }
            ColumnType::Date if !text.starts_with('{') => {
                return parse_date_cell(
                    line,
                    text,
                    self.options,
                    "store text beside the collection's dates with --string",
                )
                .map(Some);
            }
            ColumnType::Decimal => {
                let mark = self.format.mark.to_char();
                let is_grouping = |c: char| c != mark && (matches!(c, '.' | ',') || !c.is_ascii());
                let plain = match parse_number(text, self.format.mark) {
                    Some(_) => {
                        &text.replace('\u{2212}', "-").replace(is_grouping, "").replace(mark, ".")
                    }
                    None => text,
                };
                (parse_decimal(plain).ok().map(Value::from), "a decimal")
            }
            _ => (parse_json(), "JSON"),
        };
        value.map(Some).ok_or_else(|| {
            let text = format_excerpt(text);
            let remedy = format!("to store text, pass --string {name:?}");
            make_line_error(
                line,
                format!("column {name:?} must hold {expected}, but holds {text}; {remedy}"),
            )
        })
    }

    /// Fails if an earlier cell has the same value with another number of trailing zeros.
    fn reject_collision(&mut self, line: u64, text: &str, value: f64) -> Result<()> {
        let digits = get_fraction_digits(text, self.format.mark).filter(|_| value.fract() != 0.0);
        let Some(length) = digits.map(str::len) else { return Ok(()) };
        let other_length = *self.fraction_lengths.entry(value.to_bits()).or_insert(length);
        if other_length == length {
            return Ok(());
        }
        let name = &self.column.name;
        let detail = format!(
            "{} and an earlier {value:.*} are equal as numbers, and differ as text; pass \
             --string {name:?} or --number {name:?}",
            format_excerpt(text),
            other_length.min(20)
        );
        Err(make_line_error(line, detail))
    }
}
