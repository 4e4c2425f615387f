//! The operations on a tree, and the plain arrays that every engine's answers are checked against.

use std::rc::Rc;

use anyhow::Result;
use fastrand::Rng;

use crate::datasets::checksum::{ONE, hit};
use crate::datasets::generate::zipf;
use crate::datasets::layout::Layout;
use crate::datasets::taxonomy::{Node, size_of};

/// One operation. Writes answer zero.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Get(u32),
    Children(u32),
    /// The node and all its descendants, with their documents.
    Subtree(u32),
    /// The proper ancestors, with their documents.
    Ancestors(u32),
    /// Whether the first is a proper ancestor of the second.
    IsAncestor(u32, u32),
    /// The id of the lowest common ancestor.
    Lca(u32, u32),
    /// The sum of the sizes in a subtree.
    Sum(u32),
    /// A new id, and its parent.
    Insert(u32, u32),
    /// An id, and its new parent.
    Move(u32, u32),
}

impl Op {
    pub fn writes(self) -> bool {
        matches!(self, Self::Insert(..) | Self::Move(..))
    }
}

/// How the workloads choose among the nodes.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Uniform,
    /// A few nodes, scattered over the tree, get most of the operations.
    Zipf,
}

/// A tree. Each engine has a copy, since a slow one gets through fewer writes.
#[derive(Clone)]
pub struct Model {
    /// The loaded ids. Random choices never include inserted ones, so engines see the same stream.
    pub ids: Rc<[u32]>,
    pub root: u32,
    pub access: Access,
    /// The loaded ids at each depth. No move changes a depth.
    levels: Rc<[Vec<u32>]>,
    parent: Vec<u32>,
    depth: Vec<u32>,
    subtree: Vec<u64>,
    children: Vec<u64>,
}

impl Model {
    pub fn new(nodes: &[Node]) -> Result<Self> {
        let Layout { parent, depth, count, sum, .. } = Layout::new(nodes)?;
        let mut children = vec![0; parent.len()];
        let mut levels = vec![Vec::new(); depth.iter().max().map_or(0, |&max| max as usize) + 1];
        for node in nodes {
            children[node.parent as usize] += hit(size_of(node.id));
            levels[depth[node.id as usize] as usize].push(node.id);
        }
        Ok(Self {
            ids: nodes.iter().map(|node| node.id).collect(),
            root: levels[0][0],
            access: Access::Uniform,
            levels: levels.into(),
            subtree: count.iter().zip(sum).map(|(&n, sum)| u64::from(n) * ONE + sum).collect(),
            parent,
            depth,
            children,
        })
    }

    /// The number of nodes in a subtree.
    pub fn count(&self, id: u32) -> u64 {
        self.subtree[id as usize] / ONE
    }

    pub fn child_count(&self, id: u32) -> u64 {
        self.children[id as usize] / ONE
    }

    pub fn parent(&self, id: u32) -> Option<u32> {
        Some(self.parent[id as usize]).filter(|&parent| parent != 0)
    }

    /// The proper ancestors, nearest first.
    pub fn ancestors(&self, id: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(self.parent(id), |&id| self.parent(id))
    }

    /// A random loaded node.
    pub fn pick(&self, rng: &mut Rng) -> u32 {
        let len = self.ids.len();
        self.ids[match self.access {
            Access::Uniform => rng.usize(..len),
            Access::Zipf => (zipf(rng, len) + 1) * 2_654_435_761 % len,
        }]
    }

    /// The movable nodes whose subtrees are within a quarter of `size`, shuffled. From 100,000 up,
    /// or in a tree that has none, it is the one that comes nearest.
    pub fn sized(&self, size: u64) -> Vec<u32> {
        let movable = self.levels.windows(2).filter(|pair| pair[0].len() > 1).flat_map(|p| &p[1]);
        let distance = |id: &u32| self.count(*id).abs_diff(size);
        let mut pool: Vec<u32> =
            movable.clone().copied().filter(|id| distance(id) <= size / 4).collect();
        if pool.is_empty() || size >= 100_000 {
            return movable.copied().min_by_key(distance).into_iter().collect();
        }
        Rng::with_seed(size).shuffle(&mut pool);
        pool
    }

    /// Asks about an ancestor of the node half of the time, and otherwise of another node.
    pub fn is_ancestor_op(&self, rng: &mut Rng) -> Op {
        let node = self.pick(rng);
        let from = if rng.bool() { node } else { self.pick(rng) };
        let steps = rng.usize(..self.depth[from as usize].max(1) as usize);
        Op::IsAncestor(self.ancestors(from).nth(steps).unwrap_or(self.root), node)
    }

    pub fn insert_op(&self, rng: &mut Rng) -> Op {
        Op::Insert(self.parent.len() as u32, self.pick(rng))
    }

    /// The new parent is as deep as the old one, so there is no cycle and the tree keeps its depth.
    pub fn move_op(&self, id: u32, rng: &mut Rng) -> Option<Op> {
        let level = self.depth[id as usize].checked_sub(1)?;
        let to = *rng.choice(&self.levels[level as usize])?;
        (to != self.parent[id as usize]).then_some(Op::Move(id, to))
    }

    /// Adds a subtree to the totals above it, or with `sign` -1 takes it away.
    fn link(&mut self, id: u32, sign: i64) {
        let add =
            |total: &mut u64, part: u64| *total = total.wrapping_add_signed(sign * part as i64);
        let (mut at, whole) = (self.parent[id as usize] as usize, self.subtree[id as usize]);
        add(&mut self.children[at], hit(size_of(id)));
        while at != 0 {
            add(&mut self.subtree[at], whole);
            at = self.parent[at] as usize;
        }
    }

    /// Applies an operation, and returns its right answer.
    pub fn run(&mut self, op: Op) -> u64 {
        match op {
            Op::Get(id) => hit(size_of(id)),
            Op::Children(id) => self.children[id as usize],
            Op::Subtree(id) => self.subtree[id as usize],
            Op::Ancestors(id) => self.ancestors(id).map(|above| hit(size_of(above))).sum(),
            Op::IsAncestor(above, id) => self.ancestors(id).any(|other| other == above).into(),
            Op::Lca(mut a, mut b) => {
                while a != b {
                    let a_is_deeper = self.depth[a as usize] > self.depth[b as usize];
                    let deeper = if a_is_deeper { &mut a } else { &mut b };
                    *deeper = self.parent[*deeper as usize];
                }
                a.into()
            }
            Op::Sum(id) => self.subtree[id as usize] % ONE,
            Op::Insert(id, parent) => {
                self.parent.push(parent);
                self.depth.push(self.depth[parent as usize] + 1);
                self.subtree.push(hit(size_of(id)));
                self.children.push(0);
                self.link(id, 1);
                0
            }
            Op::Move(id, to) => {
                self.link(id, -1);
                self.parent[id as usize] = to;
                self.link(id, 1);
                0
            }
        }
    }
}
