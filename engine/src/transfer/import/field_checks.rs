//! Checks over all rows that the fields which options name exist and have usable values.

use cladedb_index::DocRef;

use super::error::{make_line_error, make_unknown_field_error};
use super::field_path::{get_field, list_field_names};
use crate::transfer::number::resembles_number;
use crate::{Error, Result};

/// Fields that at least one row must have.
pub(super) struct RequiredFields<'a> {
    unseen_fields: Vec<&'a str>,
    first_row_names: Option<Vec<String>>,
}

impl<'a> RequiredFields<'a> {
    pub fn new(fields: Vec<&'a str>) -> Self {
        Self { unseen_fields: fields, first_row_names: None }
    }

    #[inline]
    pub fn observe_row(&mut self, document: DocRef<'_>) {
        if !self.unseen_fields.is_empty() {
            self.first_row_names.get_or_insert_with(|| list_field_names(document).collect());
            self.unseen_fields.retain(|field| get_field(document, field).is_none());
        }
    }

    pub fn check_all_seen(&self) -> Result<()> {
        self.unseen_fields.first().map_or(Ok(()), |field| {
            Err(make_unknown_field_error(field, self.first_row_names.iter().flatten()))
        })
    }
}

/// Rejects a roll-up field whose sums would omit numbers in text, or would be 0 throughout.
pub(super) struct RollupCheck<'a> {
    field: &'a str,
    has_number: bool,
    /// The error for the first value that is neither null nor a number.
    first_error: Option<Error>,
}

impl<'a> RollupCheck<'a> {
    pub fn new(field: &'a str) -> Self {
        Self { field, has_number: false, first_error: None }
    }

    #[inline]
    pub fn observe_row(&mut self, line: u64, document: DocRef<'_>) -> Result<()> {
        let field = self.field;
        let Some(value) = get_field(document, field).filter(|value| !value.is_null()) else {
            return Ok(());
        };
        let make_error = |remedy: &str| {
            make_line_error(
                line,
                format!("--rollup {field:?} requires numbers, found {value}; {remedy}"),
            )
        };
        if value.is_number() {
            self.has_number = true;
        } else if value.as_str().is_some_and(resembles_number) {
            return Err(make_error(&format!("to convert text, pass --number {field:?}")));
        } else {
            self.first_error
                .get_or_insert_with(|| make_error("correct the values, or omit --rollup"));
        }
        Ok(())
    }

    pub fn check_has_number(self) -> Result<()> {
        self.first_error.filter(|_| !self.has_number).map_or(Ok(()), Err)
    }
}
