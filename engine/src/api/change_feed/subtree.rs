//! The difference between a subtree at a token's position and the same subtree now.
//!
//! A node enters or leaves a subtree only if it or an ancestor is relinked. So each displaced node
//! decides for itself and for its descendants down to the next relinked ones.

use cladedb_index::tree::Nodes;
use cladedb_index::{Result, RowId, ValueRef, key};

use super::former_tree::{FormerTree, NodeKey};
use super::reader::{Difference, FeedReader};
use super::token::make_token_error;
use crate::catalog::find_row;

/// About how many nodes of a subtree can be tested for a change in the time that it takes to test
/// one change for being in the subtree.
const ANCESTRY_TEST_COST: u64 = 8;

impl<'s> FeedReader<'s> {
    pub fn compare_subtree(
        self,
        nodes: Nodes<'s>,
        root_id: ValueRef<'_>,
        since_position: Option<u64>,
    ) -> Result<Difference<'s>> {
        let mut difference = Difference::default();
        if since_position == Some(self.last_position) {
            return Ok(difference);
        }
        let root_row = find_row(self.context, root_id)?;
        if let Some(root_row) = root_row {
            difference.changed_rows = self.list_changed_rows(nodes, root_row, since_position)?;
        }
        let Some(position) = since_position else { return Ok(difference) };
        let root = root_row
            .map_or_else(|| NodeKey::Deleted(key::of(root_id)[..].into()), NodeKey::Present);
        let mut former_tree =
            FormerTree::read(self, nodes, Some(root), position)?.ok_or_else(|| {
                make_token_error("precedes writes that were made without the tree index")
            })?;
        for (node, id) in std::mem::take(&mut former_tree.displaced_nodes) {
            let row = if let NodeKey::Present(row) = node { Some(row) } else { None };
            let is_inside = match root_row.zip(row) {
                Some((root_row, row)) => nodes.distance(root_row, row)?.is_some(),
                None => false,
            };
            if former_tree.locate_node(node)?.is_in_subtree == is_inside {
                continue;
            }
            if !is_inside {
                difference.deleted_ids.push(id);
            }
            let Some(row) = row else { continue };
            let mut descendants = nodes.walk(Some(row), 1..=u32::MAX)?;
            while let Some(step) = descendants.step()? {
                if former_tree.is_relinked(step.row) {
                    descendants.skip_children()?;
                } else if !is_inside {
                    difference.deleted_ids.push(nodes.id(step.row)?);
                } else if self.get_latest_position(step.row)? <= position {
                    difference.changed_rows.push(step.row);
                }
            }
        }
        Ok(difference)
    }

    /// The rows of the present subtree whose documents were written after `since_position`. It
    /// reads the subtree or the journal, whichever costs less.
    fn list_changed_rows(
        self,
        nodes: Nodes<'s>,
        root_row: RowId,
        since_position: Option<u64>,
    ) -> Result<Vec<RowId>> {
        let list_subtree = || nodes.walk(Some(root_row), 0..=u32::MAX)?.into_rows();
        let Some(position) = since_position else { return list_subtree() };
        if nodes.descendant_count(root_row)? / ANCESTRY_TEST_COST < self.last_position - position {
            // The rows of a subtree are mostly adjacent, so most lookups hit the same page.
            let (mut first_row, mut records) = (0, &[][..]);
            return filter_rows(list_subtree()?, |row| {
                if row.wrapping_sub(first_row) as usize >= records.len() {
                    let (first, bytes) =
                        self.storage.records_around(self.journal.latest_positions, row)?;
                    (first_row, records) = (first, bytes.as_chunks().0);
                }
                let record = records.get(row.wrapping_sub(first_row) as usize);
                Ok(record.is_some_and(|bytes| u64::from_le_bytes(*bytes) > position))
            });
        }
        let mut everywhere = Difference::default();
        self.scan_journal(position, usize::MAX, &mut everywhere)?;
        filter_rows(everywhere.changed_rows, |row| Ok(nodes.distance(root_row, row)?.is_some()))
    }
}

fn filter_rows(
    rows: Vec<RowId>,
    mut is_kept: impl FnMut(RowId) -> Result<bool>,
) -> Result<Vec<RowId>> {
    let test_row = |row| is_kept(row).map(|is_kept| is_kept.then_some(row)).transpose();
    rows.into_iter().filter_map(test_row).collect()
}
