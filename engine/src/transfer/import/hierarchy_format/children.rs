//! Arrays of child ids. The JSON reader has already converted nested objects into these.

use cladedb_index::DocRef;
use foldhash::HashMap;

use super::converter::{
    Fingerprint, FingerprintHasher, HierarchyConverter, IdBuffer, iterate_array, require_id,
};
use super::node_writer::{DerivedFields, NodeWriter};
use crate::Result;
use crate::transfer::import::DocumentSink;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::value_spool::ValueSpool;

/// An element of a parent's array.
struct ChildReference {
    parent_offset: usize,
    position: u32,
    has_row: bool,
}

pub(super) struct ChildrenConverter<'a> {
    field: &'a str,
    writer: NodeWriter<'a>,
    hasher: FingerprintHasher,
    references: HashMap<Fingerprint, ChildReference>,
    ids: IdBuffer,
    rows: ValueSpool,
}

impl<'a> ChildrenConverter<'a> {
    pub fn new(field: &'a str, writer: NodeWriter<'a>, rows: ValueSpool) -> Self {
        let (hasher, references, ids) = Default::default();
        Self { field, writer, hasher, references, ids, rows }
    }
}

impl HierarchyConverter for ChildrenConverter<'_> {
    fn push_row(&mut self, line: u64, document: DocRef<'_>, _: DocumentSink<'_>) -> Result<()> {
        let id = require_id(line, document)?;
        let mut id_offset = None;
        for (position, child) in (0..).zip(iterate_array(line, document, self.field)?) {
            let parent_offset = *id_offset.get_or_insert_with(|| self.ids.add_id(id));
            let reference = ChildReference { parent_offset, position, has_row: false };
            if let Some(other) = self.references.insert(self.hasher.hash_id(child), reference) {
                let other = self.ids.get_id(other.parent_offset).unwrap_or(id);
                let remedy =
                    "for several parents, import without --children and add a closure index";
                let detail = format!("{child} is a child of both {other} and {id}; {remedy}");
                return Err(make_line_error(line, detail));
            }
        }
        self.rows.push(line, document.into())
    }

    fn finish(self: Box<Self>, sink: DocumentSink<'_>, _: &mut Vec<String>) -> Result<()> {
        let Self { field, mut writer, hasher, mut references, ids, mut rows } = *self;
        let mut root_positions = 0..;
        rows.replay_documents(&mut |line, document| {
            let mut derived = DerivedFields { omitted_field: Some(field), ..Default::default() };
            match references.get_mut(&hasher.hash_id(require_id(line, document)?)) {
                Some(reference) => {
                    reference.has_row = true;
                    derived.parent = ids.get_id(reference.parent_offset);
                    derived.position = Some(reference.position);
                }
                None => derived.position = root_positions.next(),
            }
            writer.write_node(line, document, derived, sink)
        })?;
        if references.values().all(|reference| reference.has_row) {
            return Ok(());
        }
        rows.replay_documents(&mut |line, document| {
            let mut children = iterate_array(line, document, field)?;
            match children.find(|child| !references[&hasher.hash_id(*child)].has_row) {
                Some(child) => {
                    Err(make_line_error(line, format!("no row has the id of the child {child}")))
                }
                None => Ok(()),
            }
        })
    }
}
