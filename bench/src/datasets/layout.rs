//! The depth-first order of a tree, in which the clustered schemas load their rows.

use anyhow::{Result, ensure};

use super::taxonomy::{Node, size_of};

/// Everything but `order` is indexed by id. Siblings are in id order.
pub struct Layout {
    /// The positions of the nodes in their list, in depth-first order.
    pub order: Vec<u32>,
    pub parent: Vec<u32>,
    /// A node's place in `order`.
    pub place: Vec<u32>,
    pub depth: Vec<u32>,
    /// The nodes of a subtree, its top included.
    pub count: Vec<u32>,
    /// The sizes of those nodes.
    pub sum: Vec<u64>,
}

impl Layout {
    /// Fails unless the nodes are exactly one tree.
    pub fn new(nodes: &[Node]) -> Result<Self> {
        let roots = nodes.iter().filter(|node| node.parent == 0).count();
        ensure!(roots == 1, "the rows must have one root, and have {roots}");
        ensure!(nodes.is_sorted_by(|a, b| a.id < b.id), "two rows have the same id");
        let slots = nodes.iter().map(|node| node.id.max(node.parent) as usize).max().unwrap_or(0);
        let zeros = || vec![0u32; slots + 1];
        let (mut first_child, mut next_sibling, mut position) = (zeros(), zeros(), zeros());
        let (mut parent, mut place, mut depth, mut count) = (zeros(), zeros(), zeros(), zeros());
        let (mut sum, mut order) = (vec![0u64; slots + 1], Vec::with_capacity(nodes.len()));
        for (index, node) in nodes.iter().enumerate().rev() {
            let id = node.id as usize;
            next_sibling[id] = std::mem::replace(&mut first_child[node.parent as usize], node.id);
            (position[id], parent[id]) = (index as u32, node.parent);
        }
        let (mut at, mut level) = (first_child[0] as usize, 0u32);
        while at != 0 {
            (place[at], depth[at]) = (order.len() as u32, level);
            order.push(position[at]);
            if first_child[at] != 0 {
                (at, level) = (first_child[at] as usize, level + 1);
                continue;
            }
            while at != 0 {
                count[at] = order.len() as u32 - place[at];
                sum[at] += u64::from(size_of(at as u32));
                sum[parent[at] as usize] += sum[at];
                if next_sibling[at] != 0 {
                    at = next_sibling[at] as usize;
                    break;
                }
                (at, level) = (parent[at] as usize, level.saturating_sub(1));
            }
        }
        let strays = nodes.len() - order.len();
        ensure!(strays == 0, "{strays} rows do not lead to the root");
        Ok(Self { order, parent, place, depth, count, sum })
    }
}
