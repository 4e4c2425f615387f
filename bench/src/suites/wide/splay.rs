//! A top-down splay tree (Sleator and Tarjan, 1985) of documents in memory, as the baseline for
//! skewed look-ups. It is no database: it has one thread, no file and no transactions.

use anyhow::{Result, bail};

use crate::datasets::taxonomy::Node;
use crate::engines::tree::{Peer, document};
use crate::workload::model::Op;

/// No node. Its slot is where a splay gathers its left and right trees.
const NONE: u32 = 0;

#[derive(Clone, Copy, Default)]
struct Slot {
    id: u32,
    /// The lesser and the greater child.
    children: [u32; 2],
    /// Where the document begins.
    offset: usize,
}

pub struct Splay {
    slots: Vec<Slot>,
    root: u32,
    documents: Vec<u8>,
}

impl Splay {
    /// A balanced tree of the nodes.
    pub fn new(nodes: &[Node]) -> Self {
        let (mut slots, mut documents, mut buffer) =
            (vec![Slot::default()], Vec::new(), Vec::new());
        for node in nodes {
            slots.push(Slot { id: node.id, children: [NONE; 2], offset: documents.len() });
            documents.extend_from_slice(document::encode(&[], node, &mut buffer));
        }
        let root = balance(&mut slots, 1..nodes.len() as u32 + 1);
        Self { slots, root, documents }
    }

    fn slot(&mut self, at: u32) -> &mut Slot {
        &mut self.slots[at as usize]
    }

    /// Brings the node with this id, or a neighbour, to the root.
    fn splay(&mut self, id: u32) {
        self.slot(NONE).children = [NONE; 2];
        // What is passed on the way to one side hangs, on that side, from the last node so passed.
        let (mut top, mut passed) = (self.root, [NONE; 2]);
        while self.slot(top).id != id {
            let side = usize::from(id > self.slot(top).id);
            let mut next = self.slot(top).children[side];
            if next != NONE
                && self.slot(next).id != id
                && usize::from(id > self.slot(next).id) == side
            {
                self.slot(top).children[side] = self.slot(next).children[1 - side];
                self.slot(next).children[1 - side] = top;
                (top, next) = (next, self.slot(next).children[side]);
            }
            if next == NONE {
                break;
            }
            self.slot(passed[side]).children[side] = top;
            (passed[side], top) = (top, next);
        }
        for side in [0, 1] {
            self.slot(passed[side]).children[side] = self.slot(top).children[1 - side];
            self.slot(top).children[1 - side] = self.slot(NONE).children[side];
        }
        self.root = top;
    }
}

/// Links a range of slots, to a depth that is the logarithm of its length, and returns its root.
fn balance(slots: &mut [Slot], range: std::ops::Range<u32>) -> u32 {
    if range.is_empty() {
        return NONE;
    }
    let middle = range.start.midpoint(range.end);
    let children = [range.start..middle, middle + 1..range.end].map(|half| balance(slots, half));
    slots[middle as usize].children = children;
    middle
}

impl Peer for Splay {
    fn read(&mut self, ops: &[Op], answers: &mut Vec<u64>) -> Result<()> {
        for &op in ops {
            let Op::Get(id) = op else { bail!("a splay tree cannot answer {op:?}") };
            self.splay(id);
            answers.push(document::hit(&self.documents[self.slots[self.root as usize].offset..]));
        }
        Ok(())
    }

    fn transact(&mut self, _: &[Op], _: &mut dyn FnMut(u64)) -> Result<()> {
        bail!("a splay tree has no transactions")
    }

    fn set_sync(&mut self, _: bool) -> Result<()> {
        Ok(())
    }
}
