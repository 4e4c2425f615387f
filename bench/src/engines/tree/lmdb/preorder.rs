//! A static depth-first layout: a node's place in that order to its subtree's count, its parent's
//! place and its document, and id to place and count.

use anyhow::{Result, bail};

use super::TreeLayout;
use super::binding::{Put, Table, Txn};
use crate::datasets::checksum::ONE;
use crate::datasets::layout::Layout;
use crate::datasets::taxonomy::Node;
use crate::engines::tree::document;
use crate::engines::tree::document::{encode, u32_at};
use crate::workload::model::Op;

const DOCUMENTS: usize = 0;
const SPANS: usize = 1;

#[derive(Default)]
pub struct Preorder;

fn pair(first: u32, second: u32) -> [u8; 8] {
    (u64::from(second) << 32 | u64::from(first)).to_le_bytes()
}

impl TreeLayout for Preorder {
    const TABLES: &[Table] = &[Table::Integers, Table::Integers];

    fn fill(&mut self, txn: &mut Txn, nodes: &[Node]) -> Result<()> {
        let Layout { order, place, count, .. } = Layout::new(nodes)?;
        let mut buffer = Vec::new();
        for (position, at) in order.into_iter().zip(0u32..) {
            let node = &nodes[position as usize];
            let head = pair(count[node.id as usize], place[node.parent as usize]);
            txn.put(DOCUMENTS, &at.to_ne_bytes(), encode(&head, node, &mut buffer), Put::Last)?;
        }
        nodes.iter().try_for_each(|node| {
            let span = pair(place[node.id as usize], count[node.id as usize]);
            txn.put(SPANS, &node.id.to_ne_bytes(), &span, Put::Last)
        })
    }

    fn run(&mut self, txn: &mut Txn, op: Op) -> Result<u64> {
        let [documents, spans, _] = txn.cursors();
        let span = |id| {
            let value = spans.id(id);
            u32_at(value, 0)..u32_at(value, 0) + u32_at(value, 4)
        };
        let (count, parent) = (|value| u32_at(value, 0), |value| u32_at(value, 4));
        let hit = |value: &[u8]| document::hit(&value[8..]);
        let mut answer = 0;
        match op {
            Op::Get(id) => answer = hit(documents.id(span(id).start)),
            Op::Children(id) => {
                let span = span(id);
                let (mut at, mut adjacent) = (span.start + 1, false);
                while at < span.end {
                    let next = if adjacent { documents.next() } else { None };
                    let child = next.map_or_else(|| documents.id(at), |entry| entry.1);
                    answer += hit(child);
                    (at, adjacent) = (at + count(child), count(child) == 1);
                }
            }
            Op::Subtree(id) => {
                let span = span(id);
                answer = hit(documents.id(span.start));
                for _ in 1..span.len() {
                    answer += hit(documents.scan().expect("the subtree goes on").1);
                }
            }
            Op::Sum(id) => answer = self.run(txn, Op::Subtree(id))? % ONE,
            Op::Ancestors(id) => {
                let mut at = span(id).start;
                let mut value = documents.id(at);
                while at != 0 {
                    at = parent(value);
                    value = documents.id(at);
                    answer += hit(value);
                }
            }
            Op::IsAncestor(above, id) => {
                answer = (above != id && span(above).contains(&span(id).start)).into();
            }
            Op::Lca(a, b) => {
                let (a, b) = (span(a).start, span(b).start);
                let (mut at, other) = (a.min(b), a.max(b));
                let mut value = documents.id(at);
                while at + count(value) <= other {
                    at = parent(value);
                    value = documents.id(at);
                }
                answer = document::id(&value[8..]).into();
            }
            Op::Insert(..) | Op::Move(..) => bail!("a static layout cannot change"),
        }
        Ok(answer)
    }
}
