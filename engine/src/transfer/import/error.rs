//! Constructors of the errors that an import reports.

use std::io;

use crate::Error;
use crate::transfer::format_excerpt;

pub(super) const MAX_LISTED_FIELDS: usize = 20;

pub(super) fn make_line_error(line: u64, detail: impl Into<String>) -> Error {
    Error::Import { line: Some(line), detail: detail.into() }
}

pub(super) fn make_input_error(detail: impl Into<String>) -> Error {
    Error::Import { line: None, detail: detail.into() }
}

pub(super) fn make_encoding_error(line: u64) -> Error {
    make_line_error(line, "the text is not UTF-8; name its encoding, as in --encoding windows-1252")
}

/// A stream has no path to name.
pub(super) fn make_read_error(source: io::Error) -> Error {
    source.downcast().unwrap_or_else(|source| Error::Io { path: "input".into(), source })
}

pub(super) fn format_field_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = names.into_iter().take(MAX_LISTED_FIELDS);
    names.map(|name| format_excerpt(name.as_ref())).collect::<Vec<_>>().join(", ")
}

/// The error for an option that names a field which the input lacks.
pub(super) fn make_unknown_field_error(
    name: &str,
    present_names: impl IntoIterator<Item = impl AsRef<str>>,
) -> Error {
    make_input_error(match format_field_list(present_names).as_str() {
        "" => format!("no row has the field {name:?}, because the input is empty"),
        names => format!("no row has the field {name:?}; the fields are {names}"),
    })
}
