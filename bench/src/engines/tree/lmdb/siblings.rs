//! Siblings side by side: (parent, id) to a byte that says whether the node may have children and
//! its document, and id to parent.

use anyhow::Result;

use super::TreeLayout;
use super::binding::{Cursor, Put, Table, Txn};
use crate::datasets::checksum::ONE;
use crate::datasets::taxonomy::{Node, edge, sorted_edges};
use crate::engines::tree::document;
use crate::engines::tree::document::{encode, u32_at};
use crate::engines::tree::walk;
use crate::workload::model::Op;

const DOCUMENTS: usize = 0;
const PARENTS: usize = 1;

#[derive(Default)]
pub struct Siblings {
    buffer: Vec<u8>,
    stack: Vec<u32>,
}

fn key(parent: u32, id: u32) -> [u8; 8] {
    edge(parent, id).to_ne_bytes()
}

impl Siblings {
    /// Lists a node's children, and stacks those that may have their own.
    #[inline]
    fn children(&mut self, documents: Cursor, id: u32) -> u64 {
        let (mut entry, mut answer) = (documents.seek(&key(id, 0)), 0);
        while let Some((key, value)) = entry {
            let edge = u64::from_ne_bytes(key.try_into().expect("eight bytes"));
            if edge >> 32 != u64::from(id) {
                break;
            }
            if value[0] != 0 {
                self.stack.push(edge as u32);
            }
            (answer, entry) = (answer + document::hit(&value[1..]), documents.scan());
        }
        answer
    }

    /// Stores the value in the buffer under a parent, and marks that as having children.
    fn attach(&mut self, txn: &mut Txn, id: u32, parent: u32, put: Put) -> Result<()> {
        txn.put(DOCUMENTS, &key(parent, id), &self.buffer, Put::Anywhere)?;
        txn.put(PARENTS, &id.to_ne_bytes(), &parent.to_le_bytes(), put)?;
        let [documents, parents, _] = txn.cursors();
        let parent_key = key(u32_at(parents.id(parent), 0), parent);
        documents.get(&parent_key).clone_into(&mut self.buffer);
        if std::mem::replace(&mut self.buffer[0], 1) == 0 {
            txn.put(DOCUMENTS, &parent_key, &self.buffer, Put::Current)?;
        }
        Ok(())
    }
}

impl TreeLayout for Siblings {
    const TABLES: &[Table] = &[Table::Integers, Table::Integers];

    fn fill(&mut self, txn: &mut Txn, nodes: &[Node]) -> Result<()> {
        let mut has_children = vec![0; nodes.last().map_or(0, |node| node.id as usize) + 1];
        nodes.iter().for_each(|node| has_children[node.parent as usize] = 1);
        for (edge, position) in sorted_edges(nodes) {
            let node = &nodes[position as usize];
            let value = encode(&[has_children[node.id as usize]], node, &mut self.buffer);
            txn.put(DOCUMENTS, &edge.to_ne_bytes(), value, Put::Last)?;
        }
        nodes.iter().try_for_each(|node| {
            txn.put(PARENTS, &node.id.to_ne_bytes(), &node.parent.to_le_bytes(), Put::Last)
        })
    }

    fn run(&mut self, txn: &mut Txn, op: Op) -> Result<u64> {
        let [documents, parents, _] = txn.cursors();
        let up = |id| u32_at(parents.id(id), 0);
        let hit = |parent, id| document::hit(&documents.get(&key(parent, id))[1..]);
        let mut answer = 0;
        self.stack.clear();
        match op {
            Op::Get(id) => answer = hit(up(id), id),
            Op::Children(id) => answer = self.children(documents, id),
            Op::Sum(id) => answer = self.run(txn, Op::Subtree(id))? % ONE,
            Op::Subtree(id) => {
                answer = hit(up(id), id) + self.children(documents, id);
                while let Some(id) = self.stack.pop() {
                    answer += self.children(documents, id);
                }
            }
            Op::Ancestors(id) => {
                let mut at = up(id);
                while at != 0 {
                    let parent = up(at);
                    (answer, at) = (answer + hit(parent, at), parent);
                }
            }
            Op::IsAncestor(above, id) => answer = walk::is_ancestor(above, id, |id| Ok(up(id)))?,
            Op::Lca(a, b) => answer = walk::lca(a, b, &mut self.stack, |id| Ok(up(id)))?,
            Op::Insert(id, parent) => {
                encode(&[0], &Node::leaf(id, parent), &mut self.buffer);
                self.attach(txn, id, parent, Put::Last)?;
            }
            Op::Move(id, to) => {
                documents.get(&key(up(id), id)).clone_into(&mut self.buffer);
                txn.delete(DOCUMENTS)?;
                document::set_parent(&mut self.buffer[1..], to);
                self.attach(txn, id, to, Put::Current)?;
            }
        }
        Ok(answer)
    }
}
