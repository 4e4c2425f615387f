//! Nested sets: a node's bounds lie strictly within its parent's, in the same scope. Gaps are allowed.

use std::collections::BTreeMap;

use bson::oid::ObjectId;
use cladedb_index::{DocRef, Value, ValueRef};

use super::converter::{HierarchyConverter, IdBuffer};
use super::node_writer::{DerivedFields, NodeWriter};
use crate::Result;
use crate::transfer::import::DocumentSink;
use crate::transfer::import::error::make_line_error;
use crate::transfer::import::field_path::get_field;
use crate::transfer::import::value_spool::ValueSpool;

struct NestedSetNode {
    scope_index: u32,
    left: i64,
    right: i64,
    line: u64,
    /// Offsets increase in the order of the rows.
    id_offset: usize,
    parent_offset: Option<usize>,
    position: u32,
}

pub(super) struct NestedSetConverter<'a> {
    bound_fields: [&'a str; 2],
    scope_field: Option<&'a str>,
    writer: NodeWriter<'a>,
    /// Numbers the scopes in the order of their first rows.
    scope_indexes: BTreeMap<Value, u32>,
    nodes: Vec<NestedSetNode>,
    ids: IdBuffer,
    rows: ValueSpool,
}

impl<'a> NestedSetConverter<'a> {
    pub fn new(
        bound_fields: [&'a str; 2],
        scope_field: Option<&'a str>,
        writer: NodeWriter<'a>,
        rows: ValueSpool,
    ) -> Self {
        let (scope_indexes, nodes, ids) = Default::default();
        Self { bound_fields, scope_field, writer, scope_indexes, nodes, ids, rows }
    }
}

impl HierarchyConverter for NestedSetConverter<'_> {
    fn push_row(&mut self, line: u64, document: DocRef<'_>, _: DocumentSink<'_>) -> Result<()> {
        let [left, right] = self.bound_fields.map(|field| {
            let bound = get_field(document, field).unwrap_or(ValueRef::NULL);
            bound.as_whole().ok_or_else(|| {
                make_line_error(
                    line,
                    format!("{field:?} must be an integer in every row, but is {bound}"),
                )
            })
        });
        let (left, right) = (left?, right?);
        if left >= right {
            let detail = format!("the left bound {left} is not below the right bound {right}");
            return Err(make_line_error(line, detail));
        }
        let scope = self.scope_field.and_then(|field| get_field(document, field));
        let scope_count = self.scope_indexes.len() as u32;
        let scope_index = *self
            .scope_indexes
            .entry(scope.map_or_else(Value::null, Value::from))
            .or_insert(scope_count);
        let id = document.id().map_or_else(|| ObjectId::new().into(), Value::from);
        let (id_offset, parent_offset) = (self.ids.add_id(id.as_ref()), None);
        self.nodes.push(NestedSetNode {
            scope_index,
            left,
            right,
            line,
            id_offset,
            parent_offset,
            position: 0,
        });
        self.rows.push(line, document.into())
    }

    fn finish(self: Box<Self>, sink: DocumentSink<'_>, _: &mut Vec<String>) -> Result<()> {
        let Self { mut writer, scope_indexes, mut nodes, ids, mut rows, .. } = *self;
        let mut scope_ranks = vec![0; scope_indexes.len()];
        for (rank, index) in scope_indexes.into_values().enumerate() {
            scope_ranks[index as usize] = rank;
        }
        nodes.sort_unstable_by_key(|node| {
            (scope_ranks[node.scope_index as usize], node.left, node.id_offset)
        });
        link_nodes(&mut nodes)?;
        nodes.sort_unstable_by_key(|node| node.id_offset);
        let mut nodes = nodes.iter();
        rows.replay_documents(&mut |line, document| {
            let derived = nodes.next().map(|node| DerivedFields {
                id: ids.get_id(node.id_offset),
                parent: node.parent_offset.and_then(|offset| ids.get_id(offset)),
                position: Some(node.position),
                ..Default::default()
            });
            writer.write_node(line, document, derived.unwrap_or_default(), sink)
        })
    }
}

/// Sets the parent and position of `nodes`, which are sorted by scope and left bound.
fn link_nodes(nodes: &mut [NestedSetNode]) -> Result<()> {
    let mut ancestors: Vec<usize> = Vec::new();
    for index in 0..nodes.len() {
        let NestedSetNode { scope_index, left, right, line, .. } = nodes[index];
        let is_closed = |other: &mut usize| {
            nodes[*other].scope_index != scope_index || nodes[*other].right < left
        };
        let mut position = 0;
        while let Some(previous) = ancestors.pop_if(is_closed) {
            position = nodes[previous].position + 1;
        }
        let parent = ancestors.last().map(|&parent| &nodes[parent]);
        if let Some(other) = parent.filter(|other| other.left == left || other.right <= right) {
            let detail = format!(
                "the bounds {left} to {right} overlap {} to {} on line {}, and do not lie within \
                 them; if the bounds restart for each tree, name the tree's field with --scope",
                other.left, other.right, other.line
            );
            return Err(make_line_error(line, detail));
        }
        nodes[index].parent_offset = parent.map(|parent| parent.id_offset);
        nodes[index].position = position;
        ancestors.push(index);
    }
    Ok(())
}
