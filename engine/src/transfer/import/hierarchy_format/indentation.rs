//! Outlines: a line's parent is the nearest previous line with less indentation.
//!
//! Indentation is compared as text, so the result never depends on the width of a tab.

use bson::oid::ObjectId;
use cladedb_index::{DocRef, Value, ValueRef};

use super::converter::HierarchyConverter;
use super::node_writer::{DerivedFields, NodeWriter};
use crate::Result;
use crate::transfer::import::DocumentSink;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::outline::INDENTATION_FIELD;

struct OutlineNode {
    indentation_length: usize,
    id: Value,
    position: u32,
}

pub(super) struct IndentationConverter<'a> {
    writer: NodeWriter<'a>,
    previous_indentation: String,
    /// The previous line and its ancestors, root first.
    stack: Vec<OutlineNode>,
}

impl<'a> IndentationConverter<'a> {
    pub fn new(writer: NodeWriter<'a>) -> Self {
        Self { writer, previous_indentation: String::new(), stack: Vec::new() }
    }
}

impl HierarchyConverter for IndentationConverter<'_> {
    fn push_row(&mut self, line: u64, document: DocRef<'_>, sink: DocumentSink<'_>) -> Result<()> {
        let indentation =
            document.get(INDENTATION_FIELD).and_then(ValueRef::as_str).unwrap_or_default();
        if indentation.bytes().zip(self.previous_indentation.bytes()).any(|(new, old)| new != old) {
            let detail =
                "the indentation has tabs where the previous line has spaces, or the reverse";
            return Err(make_line_error(line, detail));
        }
        indentation.clone_into(&mut self.previous_indentation);
        let indentation_length = indentation.len();
        let depth = self.stack.partition_point(|node| node.indentation_length < indentation_length);
        let position = match self.stack.get(depth) {
            None => 0,
            Some(sibling) if sibling.indentation_length == indentation_length => {
                sibling.position + 1
            }
            Some(_) => {
                let detail = format!(
                    "the indentation decreases to {indentation_length} characters, which matches no \
                     outer level"
                );
                return Err(make_line_error(line, detail));
            }
        };
        self.stack.truncate(depth);
        let id = Value::from(ObjectId::new());
        let derived = DerivedFields {
            id: Some(id.as_ref()),
            parent: self.stack.last().map(|parent| parent.id.as_ref()),
            position: Some(position),
            name: None,
            omitted_field: Some(INDENTATION_FIELD),
        };
        self.writer.write_node(line, document, derived, sink)?;
        self.stack.push(OutlineNode { indentation_length, id, position });
        Ok(())
    }
}
