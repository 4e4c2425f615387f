//! One field for each level. A row is the node at its last non-empty level, and its path is the
//! non-empty levels joined by the separator.

use std::borrow::Cow;

use cladedb_index::{DocRef, Value, ValueRef};
use foldhash::HashSet;

use super::converter::{Fingerprint, FingerprintHasher, STORED_LINE};
use super::segment_tree::{SegmentList, SegmentSplitter};
use crate::Result;
use crate::transfer::cell_text::format_cell;
use crate::transfer::format_excerpt;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::field_path::{get_field, set_field};
use crate::transfer::import::options::EmptyLevels;

pub(super) struct LevelSplitter<'a> {
    fields: Vec<&'a str>,
    separator: &'a str,
    empty_levels: Option<EmptyLevels>,
    /// Kept only for `EmptyLevels::Fill`.
    previous_row: Vec<u8>,
    hasher: FingerprintHasher,
    /// A level may contain the separator, so different nodes can have the same path.
    default_ids: HashSet<Fingerprint>,
}

impl<'a> LevelSplitter<'a> {
    pub fn new(
        fields: Vec<&'a str>,
        separator: Option<&'a str>,
        empty_levels: Option<EmptyLevels>,
    ) -> Self {
        let (separator, previous_row) =
            (separator.unwrap_or("/"), DocRef::EMPTY.as_bytes().to_vec());
        let (hasher, default_ids) = Default::default();
        Self { fields, separator, empty_levels, previous_row, hasher, default_ids }
    }
}

fn get_level<'d>(document: DocRef<'d>, field: &str) -> Option<ValueRef<'d>> {
    get_field(document, field).filter(|value| {
        !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty())
    })
}

/// Copies the first `max_count` non-empty `fields` of `source` into `document`.
fn copy_levels(
    document: DocRef<'_>,
    source: DocRef<'_>,
    fields: &[&str],
    max_count: usize,
) -> Vec<u8> {
    let levels = fields.iter().filter_map(|field| Some((field, get_level(source, field)?)));
    levels.take(max_count).fold(document.as_bytes().to_vec(), |bytes, (field, value)| {
        set_field(DocRef::stored(&bytes), field, value)
    })
}

impl SegmentSplitter for LevelSplitter<'_> {
    const DUPLICATE_REMEDY: &'static str = "add a column that distinguishes the rows to --levels";

    fn prepare_row(&mut self, line: u64, document: DocRef<'_>) -> Result<Option<Vec<u8>>> {
        let first_index = self.fields.iter().position(|field| get_level(document, field).is_some());
        let empty_fields = &self.fields[..first_index.unwrap_or(0)];
        match (self.empty_levels, empty_fields) {
            (Some(EmptyLevels::Fill), _) => {
                let previous_row = DocRef::stored(&self.previous_row);
                self.previous_row = copy_levels(document, previous_row, empty_fields, usize::MAX);
                Ok(Some(self.previous_row.clone()))
            }
            (None, [field, ..]) => {
                let detail = format!(
                    "the first level {field:?} is empty; pass --empty-levels fill to repeat the \
                     previous row, or --empty-levels skip to ignore it"
                );
                Err(make_line_error(line, detail))
            }
            _ => Ok(None),
        }
    }

    fn split_row<'d>(&self, line: u64, document: DocRef<'d>) -> Result<SegmentList<'d>> {
        let mut segments = SegmentList::new();
        for value in self.fields.iter().filter_map(|field| get_level(document, field)) {
            segments.push(
                value.as_str().map_or_else(|| format_cell(value), |text| Ok(text.trim().into()))?,
            );
        }
        // If the last level is the field `name`, a stored inner node has its derived name there.
        if line == STORED_LINE
            && self.fields.last() == Some(&"name")
            && let [ancestors @ .., _] = &segments[..]
            && document.id().and_then(ValueRef::as_str) == Some(&ancestors.join(self.separator))
        {
            segments.pop();
        }
        if segments.is_empty() {
            return Err(make_line_error(line, "every field of --levels is empty in this row"));
        }
        Ok(segments)
    }

    fn format_path<'d>(
        &self,
        _: DocRef<'d>,
        segments: &SegmentList<'d>,
        depth: usize,
    ) -> Cow<'d, str> {
        segments[..depth].join(self.separator).into()
    }

    fn create_ancestor(&self, document: DocRef<'_>, depth: usize, _: &Value) -> Vec<u8> {
        copy_levels(DocRef::EMPTY, document, &self.fields, depth)
    }

    fn register_default_id(&mut self, line: u64, id: &str) -> Result<()> {
        if self.default_ids.insert(self.hasher.hash_item(id)) {
            return Ok(());
        }
        let remedy = "pass a --separator that no level contains";
        Err(make_line_error(
            line,
            format!("two nodes would have the _id {}; {remedy}", format_excerpt(id)),
        ))
    }
}
