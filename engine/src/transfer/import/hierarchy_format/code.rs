//! Prefix codes: a node's parent has the longest other code that is a prefix of its own.

use std::collections::BTreeSet;

use cladedb_index::{DocRef, Value, ValueRef};
use foldhash::HashMap;

use super::converter::{Fingerprint, FingerprintHasher, HierarchyConverter, IdBuffer, STORED_LINE};
use super::node_writer::{DerivedFields, NodeWriter};
use crate::Result;
use crate::transfer::format_excerpt;
use crate::transfer::import::DocumentSink;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::field_path::{get_field, set_field};
use crate::transfer::import::target::ImportTarget;
use crate::transfer::import::value_spool::ValueSpool;

/// Each prefix is hashed separately, so the work for a row is quadratic in this.
const MAX_CODE_BYTES: usize = 1024;

pub(super) struct CodeConverter<'a> {
    field: &'a str,
    writer: NodeWriter<'a>,
    hasher: FingerprintHasher,
    /// The id offset and the line of each code.
    nodes: HashMap<Fingerprint, (usize, u64)>,
    code_lengths: BTreeSet<usize>,
    ids: IdBuffer,
    rows: ValueSpool,
}

impl<'a> CodeConverter<'a> {
    pub fn new(
        field: &'a str,
        writer: NodeWriter<'a>,
        rows: ValueSpool,
        target: &ImportTarget<'_>,
    ) -> Result<Self> {
        let (hasher, nodes, code_lengths, ids) = Default::default();
        let mut converter = Self { field, writer, hasher, nodes, code_lengths, ids, rows };
        target.scan_documents(|document| {
            // A stored document without a valid code is not a candidate parent.
            converter.add_node(STORED_LINE, document).ok();
            Ok(true)
        })?;
        Ok(converter)
    }

    fn add_node(&mut self, line: u64, document: DocRef<'_>) -> Result<()> {
        let (value, code) = get_code(line, document, self.field)?;
        self.code_lengths.insert(code.len());
        let id_offset = self.ids.add_id(document.id().unwrap_or(value));
        match self.nodes.insert(self.hasher.hash_item(code), (id_offset, line)) {
            None | Some((_, STORED_LINE)) => Ok(()),
            Some((_, first_line)) => {
                let detail = format!("line {first_line} has the code {} too", format_excerpt(code));
                Err(make_line_error(line, detail))
            }
        }
    }
}

fn get_code<'d>(line: u64, document: DocRef<'d>, field: &str) -> Result<(ValueRef<'d>, &'d str)> {
    let value = get_field(document, field).unwrap_or(ValueRef::NULL);
    match value.as_str().map(str::trim) {
        Some(code) if code.len() > MAX_CODE_BYTES => {
            Err(make_line_error(line, format!("a code may have {MAX_CODE_BYTES} bytes at most")))
        }
        Some(code) if !code.is_empty() => Ok((value, code)),
        _ => Err(make_line_error(
            line,
            format!("--code: {field:?} must be text in every row, but is {value}"),
        )),
    }
}

impl HierarchyConverter for CodeConverter<'_> {
    fn push_row(&mut self, line: u64, document: DocRef<'_>, _: DocumentSink<'_>) -> Result<()> {
        let converted =
            get_field(document, self.field).and_then(ValueRef::as_whole).map(|number| {
                set_field(document, self.field, Value::from(number.to_string()).as_ref())
            });
        let document = converted.as_deref().map_or(document, DocRef::stored);
        self.add_node(line, document)?;
        self.rows.push(line, document.into())
    }

    fn finish(self: Box<Self>, sink: DocumentSink<'_>, _: &mut Vec<String>) -> Result<()> {
        let Self { field, mut writer, hasher, nodes, code_lengths, ids, mut rows } = *self;
        rows.replay_documents(&mut |line, document| {
            let (value, code) = get_code(line, document, field)?;
            let parent = code_lengths.range(..code.len()).rev().find_map(|&length| {
                ids.get_id(nodes.get(&hasher.hash_item(code.get(..length)?))?.0)
            });
            let derived = DerivedFields { id: Some(value), parent, ..Default::default() };
            writer.write_node(line, document, derived, sink)
        })
    }
}
