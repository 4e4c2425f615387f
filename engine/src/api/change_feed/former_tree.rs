//! The tree as it was at a token's position, derived from the present one and the journal.
//!
//! A node's former parent is that of its first later move or delete, or else its present parent.
//! A node whose first later change is an insert did not exist.

use std::collections::hash_map;

use cladedb_index::tree::Nodes;
use cladedb_index::{Error, Result, RowId, ValueRef, key};
use foldhash::HashMap;

use super::reader::FeedReader;
use crate::catalog::journal::StructuralKind;

/// Identifies a node, whether or not it still exists.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum NodeKey {
    Present(RowId),
    /// The key of its `_id`.
    Deleted(Box<[u8]>),
}

#[derive(Clone, Copy)]
enum FormerLink<'s> {
    Absent,
    /// The key of the parent's `_id`, which is empty for a root.
    Parent(&'s [u8]),
}

/// Where a node was.
#[derive(Clone, Copy, Default)]
pub(super) struct FormerLocation {
    /// 1 for a root, and 0 for a node that did not exist.
    pub level: u64,
    pub is_in_subtree: bool,
}

pub(super) struct FormerTree<'s> {
    reader: FeedReader<'s>,
    nodes: Nodes<'s>,
    subtree_root: Option<NodeKey>,
    links: HashMap<NodeKey, FormerLink<'s>>,
    locations: HashMap<NodeKey, FormerLocation>,
    /// The nodes that existed and have since moved or been deleted, each with its former `_id`.
    pub displaced_nodes: Vec<(NodeKey, ValueRef<'s>)>,
}

impl<'s> FormerTree<'s> {
    /// Returns `None` if a change after `position` was made without a tree index on the field.
    pub fn read(
        reader: FeedReader<'s>,
        nodes: Nodes<'s>,
        subtree_root: Option<NodeKey>,
        position: u64,
    ) -> Result<Option<Self>> {
        let (FeedReader { storage, journal, .. }, field) =
            (reader, nodes.index().parent_field().as_str());
        let first_segment = journal.find_segment(storage, position + 1);
        for item in [first_segment].into_iter().chain(journal.scan_segments(storage, position)?) {
            if !item?.1.parent_fields.contains(&field) {
                return Ok(None);
            }
        }
        let (mut links, mut displaced_nodes) = (HashMap::default(), Vec::new());
        for item in journal.scan_structural_changes(storage, position)? {
            let (position, change) = item?;
            let link = match change.former_parents.iter().find(|(name, _)| *name == field) {
                Some(&(_, parent_key)) => FormerLink::Parent(parent_key),
                None if change.kind == StructuralKind::Insert => FormerLink::Absent,
                None => continue,
            };
            let id = change.get_id()?;
            let node = if reader.get_latest_position(change.row)? == position {
                NodeKey::Present(change.row)
            } else {
                reader.find_node(&key::of(id))?
            };
            if let hash_map::Entry::Vacant(slot) = links.entry(node) {
                if let FormerLink::Parent(_) = link {
                    displaced_nodes.push((slot.key().clone(), id));
                }
                slot.insert(link);
            }
        }
        let locations = HashMap::default();
        Ok(Some(Self { reader, nodes, subtree_root, links, locations, displaced_nodes }))
    }

    /// Whether the node in `row` was inserted or moved after the position.
    pub fn is_relinked(&self, row: RowId) -> bool {
        self.links.contains_key(&NodeKey::Present(row))
    }

    /// Each node is visited once over all calls, so their total time is linear.
    pub fn locate_node(&mut self, node: NodeKey) -> Result<FormerLocation> {
        let node_count = self.reader.context.document_count()? + self.links.len() as u64;
        let (mut path, mut next, mut location) =
            (Vec::new(), Some(node), FormerLocation::default());
        while let Some(node) = next {
            if let Some(known) = self.locations.get(&node) {
                location = *known;
                break;
            }
            next = match (self.links.get(&node), &node) {
                (Some(FormerLink::Parent([])), _) => None,
                (Some(FormerLink::Parent(key)), _) => Some(self.reader.find_node(key)?),
                (None, NodeKey::Present(row)) => self.nodes.parent(*row)?.map(NodeKey::Present),
                (Some(FormerLink::Absent), _) | (None, NodeKey::Deleted(_)) => break,
            };
            path.push(node);
            if path.len() as u64 > node_count {
                return Err(Error::Inconsistent("the change feed describes a cycle".into()));
            }
        }
        for node in path.into_iter().rev() {
            location.level += 1;
            location.is_in_subtree |= self.subtree_root.as_ref() == Some(&node);
            self.locations.insert(node, location);
        }
        Ok(location)
    }
}

impl FeedReader<'_> {
    pub fn find_node(&self, id_key: &[u8]) -> Result<NodeKey> {
        let row = self.context.row_of_key(id_key)?;
        Ok(row.map_or_else(|| NodeKey::Deleted(id_key.into()), NodeKey::Present))
    }
}
