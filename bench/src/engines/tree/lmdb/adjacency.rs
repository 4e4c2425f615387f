//! An adjacency list: id to document, and parent to child ids. With `ROLLUPS`, a third table maps
//! an id to its parent and its subtree's totals, which every write keeps up.

use anyhow::Result;

use super::TreeLayout;
use super::binding::{Put, Table, Txn};
use crate::datasets::checksum::{ONE, hit};
use crate::datasets::layout::Layout;
use crate::datasets::taxonomy::{Node, size_of, sorted_edges};
use crate::engines::tree::document;
use crate::engines::tree::document::{encode, u32_at};
use crate::engines::tree::walk;
use crate::workload::model::Op;

const DOCUMENTS: usize = 0;
const CHILDREN: usize = 1;
const TOTALS: usize = 2;

#[derive(Default)]
pub struct Adjacency<const ROLLUPS: bool> {
    buffer: Vec<u8>,
    stack: Vec<u32>,
}

fn put_total(txn: &mut Txn, id: u32, parent: u32, total: u64, put: Put) -> Result<()> {
    let mut value = [0; 12];
    value[..4].copy_from_slice(&parent.to_le_bytes());
    value[4..].copy_from_slice(&total.to_le_bytes());
    txn.put(TOTALS, &id.to_ne_bytes(), &value, put)
}

/// The parent and the total of a node.
fn get_total(txn: &Txn, id: u32) -> (u32, u64) {
    let value = txn.cursors()[TOTALS].id(id);
    (u32_at(value, 0), u64::from_le_bytes(value[4..].try_into().expect("eight bytes")))
}

/// Adds to the totals of a node and its ancestors.
fn add_up(txn: &mut Txn, mut id: u32, change: i64) -> Result<()> {
    while id != 0 {
        let (parent, total) = get_total(txn, id);
        put_total(txn, id, parent, total.wrapping_add_signed(change), Put::Current)?;
        id = parent;
    }
    Ok(())
}

impl<const ROLLUPS: bool> TreeLayout for Adjacency<ROLLUPS> {
    const TABLES: &[Table] = if ROLLUPS {
        &[Table::Integers, Table::Sets, Table::Integers]
    } else {
        &[Table::Integers, Table::Sets]
    };

    fn fill(&mut self, txn: &mut Txn, nodes: &[Node]) -> Result<()> {
        for node in nodes {
            let document = encode(&[], node, &mut self.buffer);
            txn.put(DOCUMENTS, &node.id.to_ne_bytes(), document, Put::Last)?;
        }
        let mut last = None;
        for (edge, _) in sorted_edges(nodes) {
            let (parent, id) = ((edge >> 32) as u32, edge as u32);
            let put = if last.replace(parent) == Some(parent) { Put::LastInSet } else { Put::Last };
            txn.put(CHILDREN, &parent.to_ne_bytes(), &id.to_ne_bytes(), put)?;
        }
        if ROLLUPS {
            let Layout { count, sum, .. } = Layout::new(nodes)?;
            for node in nodes {
                let total = u64::from(count[node.id as usize]) * ONE + sum[node.id as usize];
                put_total(txn, node.id, node.parent, total, Put::Last)?;
            }
        }
        Ok(())
    }

    fn run(&mut self, txn: &mut Txn, op: Op) -> Result<u64> {
        let [documents, children, totals] = txn.cursors();
        let up = |id| {
            Ok(if ROLLUPS { u32_at(totals.id(id), 0) } else { document::parent(documents.id(id)) })
        };
        let mut answer = 0;
        match op {
            Op::Get(id) => answer = document::hit(documents.id(id)),
            Op::Children(id) => {
                children.for_each_member(id, |child| answer += document::hit(documents.id(child)));
            }
            Op::Sum(id) if ROLLUPS => answer = get_total(txn, id).1 % ONE,
            Op::Sum(id) => answer = self.run(txn, Op::Subtree(id))? % ONE,
            Op::Subtree(id) => {
                self.stack.clear();
                self.stack.push(id);
                while let Some(id) = self.stack.pop() {
                    answer += document::hit(documents.id(id));
                    children.for_each_member(id, |child| self.stack.push(child));
                }
            }
            Op::Ancestors(id) => {
                let mut at = document::parent(documents.id(id));
                while at != 0 {
                    let above = documents.id(at);
                    (answer, at) = (answer + document::hit(above), document::parent(above));
                }
            }
            Op::IsAncestor(above, id) => answer = walk::is_ancestor(above, id, up)?,
            Op::Lca(a, b) => answer = walk::lca(a, b, &mut self.stack, up)?,
            Op::Insert(id, parent) => {
                let document = encode(&[], &Node::leaf(id, parent), &mut self.buffer);
                txn.put(DOCUMENTS, &id.to_ne_bytes(), document, Put::Last)?;
                txn.put(CHILDREN, &parent.to_ne_bytes(), &id.to_ne_bytes(), Put::Anywhere)?;
                if ROLLUPS {
                    put_total(txn, id, parent, hit(size_of(id)), Put::Last)?;
                    add_up(txn, parent, hit(size_of(id)) as i64)?;
                }
            }
            Op::Move(id, to) => {
                documents.id(id).clone_into(&mut self.buffer);
                let from = document::parent(&self.buffer);
                document::set_parent(&mut self.buffer, to);
                children.seek_member(from, id);
                txn.delete(CHILDREN)?;
                txn.put(CHILDREN, &to.to_ne_bytes(), &id.to_ne_bytes(), Put::Anywhere)?;
                txn.put(DOCUMENTS, &id.to_ne_bytes(), &self.buffer, Put::Current)?;
                if ROLLUPS {
                    let total = get_total(txn, id).1;
                    put_total(txn, id, to, total, Put::Current)?;
                    add_up(txn, from, -(total as i64))?;
                    add_up(txn, to, total as i64)?;
                }
            }
        }
        Ok(answer)
    }
}
