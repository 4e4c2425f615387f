//! Materialized paths: path to document, and id to path.

use anyhow::Result;

use super::TreeLayout;
use super::binding::{Put, Table, Txn};
use crate::datasets::checksum::ONE;
use crate::datasets::layout::Layout;
use crate::datasets::taxonomy::Node;
use crate::engines::tree::document;
use crate::engines::tree::document::encode;
use crate::engines::tree::walk;
use crate::engines::tree::walk::{PAST_ANY_STEP, STEP, step};
use crate::workload::model::Op;

const DOCUMENTS: usize = 0;
const PATHS: usize = 1;

#[derive(Default)]
pub struct Paths {
    buffer: Vec<u8>,
}

fn move_subtree(txn: &mut Txn, id: u32, to: u32) -> Result<()> {
    let [documents, paths, _] = txn.cursors();
    let (old, new) = (paths.id(id).to_vec(), [paths.id(to), &step(id)].concat());
    // The new paths and the documents lie in the arena: an id, and where each begins and ends.
    let (mut arena, mut spans) = (Vec::new(), Vec::new());
    let mut entry = documents.seek(&old);
    while let Some((path, document)) = entry.filter(|entry| entry.0.starts_with(&old)) {
        let start = arena.len();
        [&new, &path[old.len()..], document].iter().for_each(|part| arena.extend_from_slice(part));
        spans.push((document::id(document), start, arena.len() - document.len(), arena.len()));
        txn.delete(DOCUMENTS)?;
        entry = txn.cursors()[DOCUMENTS].next();
    }
    document::set_parent(&mut arena[spans[0].2..], to);
    for &(_, start, middle, end) in &spans {
        txn.put(DOCUMENTS, &arena[start..middle], &arena[middle..end], Put::Anywhere)?;
    }
    spans.sort_unstable();
    spans.iter().try_for_each(|&(id, start, middle, _)| {
        txn.put(PATHS, &id.to_ne_bytes(), &arena[start..middle], Put::Anywhere)
    })
}

impl TreeLayout for Paths {
    const TABLES: &[Table] = &[Table::Bytes, Table::Integers];

    fn fill(&mut self, txn: &mut Txn, nodes: &[Node]) -> Result<()> {
        let (layout, mut path) = (Layout::new(nodes)?, Vec::new());
        let (mut arena, mut spans) = (Vec::new(), vec![0..0; nodes.len()]);
        for &position in &layout.order {
            let node = &nodes[position as usize];
            path.truncate(layout.depth[node.id as usize] as usize * STEP);
            path.extend(step(node.id));
            txn.put(DOCUMENTS, &path, encode(&[], node, &mut self.buffer), Put::Last)?;
            spans[position as usize] = arena.len()..arena.len() + path.len();
            arena.extend_from_slice(&path);
        }
        nodes.iter().zip(spans).try_for_each(|(node, span)| {
            txn.put(PATHS, &node.id.to_ne_bytes(), &arena[span], Put::Last)
        })
    }

    fn run(&mut self, txn: &mut Txn, op: Op) -> Result<u64> {
        let [documents, paths, _] = txn.cursors();
        let hit = |path| document::hit(documents.get(path));
        let mut answer = 0;
        match op {
            Op::Get(id) => answer = hit(paths.id(id)),
            Op::Children(id) => {
                let top = paths.id(id);
                documents.get(top);
                let mut entry = documents.next();
                while let Some((path, document)) = entry.filter(|entry| entry.0.starts_with(top)) {
                    if path.len() == top.len() + STEP {
                        (answer, entry) = (answer + document::hit(document), documents.next());
                    } else {
                        // Skip the rest of this child's subtree.
                        path[..top.len() + STEP].clone_into(&mut self.buffer);
                        self.buffer.push(PAST_ANY_STEP);
                        entry = documents.seek(&self.buffer);
                    }
                }
            }
            Op::Sum(id) => answer = self.run(txn, Op::Subtree(id))? % ONE,
            Op::Subtree(id) => {
                let top = paths.id(id);
                answer = hit(top);
                // In depth-first order, the subtree ends at the first path that is no longer.
                while let Some((_, below)) = documents.scan().filter(|e| e.0.len() > top.len()) {
                    answer += document::hit(below);
                }
            }
            Op::Ancestors(id) => answer = walk::paths_above(paths.id(id)).map(hit).sum(),
            Op::IsAncestor(above, id) => answer = walk::path_is_below(paths.id(id), above),
            Op::Lca(a, b) => answer = walk::path_lca(paths.id(a), paths.id(b)),
            Op::Insert(id, parent) => {
                let path = [paths.id(parent), &step(id)].concat();
                let document = encode(&[], &Node::leaf(id, parent), &mut self.buffer);
                txn.put(DOCUMENTS, &path, document, Put::Anywhere)?;
                txn.put(PATHS, &id.to_ne_bytes(), &path, Put::Last)?;
            }
            Op::Move(id, to) => move_subtree(txn, id, to)?,
        }
        Ok(answer)
    }
}
