//! Materialized paths that end in the node's own name.
//!
//! Empty segments are ignored. Segments are trimmed, except in file paths, where `a` and `a ` are
//! different names.

use std::borrow::Cow;

use cladedb_index::{DocRef, Value, ValueRef};

use super::segment_tree::{MAX_SEGMENTS, SegmentList, SegmentSplitter};
use crate::transfer::format_excerpt;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::field_path::{get_field, set_field};
use crate::{Error, Result};

const DEFAULT_SEPARATOR: &str = "/";
/// A relative path that contains one of these contradicts the default separator.
const OTHER_SEPARATORS: [&str; 7] = [" > ", "\\", "::", ">", "|", "»", "→"];
/// These occur in names too, so they contradict the default only if no path contains that.
const WEAK_SEPARATORS: [&str; 5] = [".", ":", ",", ";", " - "];

pub(super) struct PathSplitter<'a> {
    field: &'a str,
    separator: Option<&'a str>,
    has_default_separator: bool,
    /// The error for the first path that has one of `WEAK_SEPARATORS`.
    weak_separator_error: Option<Error>,
}

impl<'a> PathSplitter<'a> {
    pub fn new(field: &'a str, separator: Option<&'a str>) -> Self {
        Self { field, separator, has_default_separator: false, weak_separator_error: None }
    }

    fn get_path<'d>(&self, document: DocRef<'d>) -> &'d str {
        get_field(document, self.field).and_then(ValueRef::as_str).unwrap_or_default()
    }
}

/// Whether each `separator` in `path` has a space on both sides.
fn has_padded_separators(path: &str, separator: &str) -> bool {
    path.match_indices(separator).all(|(offset, _)| {
        path[..offset].ends_with(' ') && path[offset + separator.len()..].starts_with(' ')
    })
}

fn make_separator_error(line: u64, path: &str, separator: &str) -> Error {
    let path = format_excerpt(path);
    let remedy = format!("pass --separator '{separator}' or --separator /");
    make_line_error(line, format!("the separator of the path {path} is ambiguous; {remedy}"))
}

impl SegmentSplitter for PathSplitter<'_> {
    const DUPLICATE_REMEDY: &'static str =
        "if they differ in trailing spaces, quote the cells or pass --no-quotes";

    fn prepare_row(&mut self, line: u64, document: DocRef<'_>) -> Result<Option<Vec<u8>>> {
        if self.separator.is_some() {
            return Ok(None);
        }
        let path = self.get_path(document);
        let find_separator = |separators: &[&'static str]| {
            separators.iter().copied().find(|separator| path.contains(separator))
        };
        if !path.starts_with('/') && !path.starts_with("./") {
            let is_mixed = path.contains(" / ") && !has_padded_separators(path, DEFAULT_SEPARATOR);
            if let Some(separator) = find_separator(&OTHER_SEPARATORS).or(is_mixed.then_some(" / "))
            {
                return Err(make_separator_error(line, path, separator));
            }
        }
        self.has_default_separator |= path.contains(DEFAULT_SEPARATOR);
        if !self.has_default_separator && self.weak_separator_error.is_none() && path != "." {
            self.weak_separator_error = find_separator(&WEAK_SEPARATORS)
                .map(|other| make_separator_error(line, path, other));
        }
        Ok(None)
    }

    fn validate_input(&mut self) -> Result<()> {
        self.weak_separator_error.take().filter(|_| !self.has_default_separator).map_or(Ok(()), Err)
    }

    fn split_row<'d>(&self, line: u64, document: DocRef<'d>) -> Result<SegmentList<'d>> {
        let (path, separator) =
            (self.get_path(document), self.separator.unwrap_or(DEFAULT_SEPARATOR));
        if path.trim().is_empty() {
            let detail = format!(
                "the row has no path in {:?}; if paths list only the ancestors, pass --ancestors \
                 instead of --path",
                self.field
            );
            return Err(make_line_error(line, detail));
        }
        let is_file_path =
            matches!(separator, "/" | "\\") && !has_padded_separators(path, separator);
        let segments =
            path.split(separator).map(|name| if is_file_path { name } else { name.trim() });
        Ok(segments.filter(|name| !name.is_empty()).take(MAX_SEGMENTS + 1).map(Cow::from).collect())
    }

    fn format_path<'d>(
        &self,
        document: DocRef<'d>,
        segments: &SegmentList<'d>,
        depth: usize,
    ) -> Cow<'d, str> {
        let path = self.get_path(document);
        let last_segment = segments[..depth].last().filter(|_| depth < segments.len());
        let range = last_segment.and_then(|segment| path.substr_range(segment));
        range.map_or(path, |range| &path[..range.end]).into()
    }

    fn create_ancestor(&self, _: DocRef<'_>, _: usize, path: &Value) -> Vec<u8> {
        set_field(DocRef::EMPTY, self.field, path.as_ref())
    }

    fn get_omitted_field(&self) -> Option<&'static str> {
        (self.field == "name").then_some("name")
    }
}
