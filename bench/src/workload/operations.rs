//! The streams of operations that the rows run. Equal seeds give equal streams on equal trees.

use anyhow::{Context, Result};
use fastrand::Rng;

use super::model::{Model, Op};

/// How often a random choice is made again before any will do, since moves change the tree.
const ATTEMPTS: usize = 200;

/// About how many parents a trial of `children` visits.
const FAMILIES_PER_TURN: usize = 30_000;

/// A kind of work. A number is the size of the subtrees that it works on.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Get,
    Children,
    Subtree(u64),
    Ancestors,
    IsAncestor,
    Lca,
    Sum(u64),
    Insert,
    InsertSync,
    /// Durable inserts from this many threads.
    InsertThreads(usize),
    Move(u64),
    /// Moves of the parents of random nodes, as in `Mixed`.
    MoveAny,
    /// 80% reads, 15% inserts and 5% moves.
    Mixed,
}

impl Work {
    pub fn writes(self) -> bool {
        self.commits() || self == Self::Mixed
    }

    /// Whether every operation is a commit.
    pub fn commits(self) -> bool {
        self.syncs() || matches!(self, Self::Insert | Self::Move(_) | Self::MoveAny)
    }

    pub fn syncs(self) -> bool {
        matches!(self, Self::InsertSync | Self::InsertThreads(_))
    }
}

/// A kind of work, with the nodes of one tree that it draws on.
pub struct Workload {
    pub work: Work,
    pool: Vec<u32>,
    /// The size of the subtrees in the pool, which a small tree may keep below what was asked for.
    pub size: u64,
}

impl Workload {
    pub fn new(work: Work, model: &Model) -> Result<Self> {
        let target_size = match work {
            Work::Subtree(size) | Work::Sum(size) | Work::Move(size) => size,
            Work::Mixed | Work::MoveAny => 100,
            Work::Children => return Ok(Self { work, pool: families(model), size: 0 }),
            _ => return Ok(Self { work, pool: Vec::new(), size: 0 }),
        };
        let pool = model.sized(target_size);
        let first = *pool.first().context("the tree is too small: no node can move")?;
        Ok(Self {
            work,
            size: if pool.len() == 1 { model.count(first) } else { target_size },
            pool,
        })
    }

    /// The operations of a trial at full length, and the seconds after which it is cut short.
    pub fn length(&self) -> (usize, f64) {
        match self.work {
            Work::Get => (100_000, 0.2),
            Work::Children => (FAMILIES_PER_TURN, 0.2),
            Work::Subtree(_) => ((3_000_000 / self.size as usize).min(30_000), 0.2),
            Work::Ancestors | Work::IsAncestor | Work::Lca => (20_000, 0.2),
            Work::Sum(_) => (10_000, 0.15),
            Work::Insert => (50_000, 2.0),
            Work::InsertSync => (2_000, 1.0),
            Work::InsertThreads(_) => (8_000, 1.0),
            Work::Move(_) | Work::MoveAny => (10_000, 1.0),
            Work::Mixed => (100_000, 3.0),
        }
    }

    /// The operation at `index` of a round.
    pub fn op(&self, model: &Model, round: usize, index: usize) -> Op {
        let rng = &mut Rng::with_seed(
            ((round as u64) << 32 | index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15),
        );
        let in_turn = || self.pool[(round * self.length().0 + index) % self.pool.len()];
        match self.work {
            Work::Get => Op::Get(model.pick(rng)),
            Work::Children => Op::Children(in_turn()),
            Work::Subtree(_) => Op::Subtree(in_turn()),
            Work::Sum(_) => Op::Sum(in_turn()),
            Work::Ancestors => Op::Ancestors(model.pick(rng)),
            Work::IsAncestor => model.is_ancestor_op(rng),
            Work::Lca => Op::Lca(model.pick(rng), model.pick(rng)),
            Work::Insert | Work::InsertSync | Work::InsertThreads(_) => model.insert_op(rng),
            Work::Move(_) => self.move_sized(model, rng),
            Work::MoveAny => self.move_any(model, rng),
            Work::Mixed => match rng.u32(..100) {
                0..16 => Op::Get(model.pick(rng)),
                16..32 => Op::Children(choose(|| model.pick(rng), |id| model.count(id) > 1)),
                32..48 => Op::Subtree(self.still_sized(model, rng)),
                48..64 => Op::Ancestors(model.pick(rng)),
                64..72 => model.is_ancestor_op(rng),
                72..80 => Op::Lca(model.pick(rng), model.pick(rng)),
                80..95 => model.insert_op(rng),
                _ => self.move_any(model, rng),
            },
        }
    }

    /// A node of the pool whose subtree has neither halved nor doubled.
    fn still_sized(&self, model: &Model, rng: &mut Rng) -> u32 {
        let fits = |id| (self.size / 2..self.size * 2).contains(&model.count(id));
        choose(|| self.pool[rng.usize(..self.pool.len())], fits)
    }

    fn move_sized(&self, model: &Model, rng: &mut Rng) -> Op {
        // Every node of the pool has another place to go, so this ends.
        loop {
            if let Some(op) = model.move_op(self.still_sized(model, rng), rng) {
                return op;
            }
        }
    }

    fn move_any(&self, model: &Model, rng: &mut Rng) -> Op {
        let mut attempt = || model.move_op(model.parent(model.pick(rng))?, rng);
        (0..ATTEMPTS).find_map(|_| attempt()).unwrap_or_else(|| self.move_sized(model, rng))
    }
}

fn choose(mut draw: impl FnMut() -> u32, fits: impl Fn(u32) -> bool) -> u32 {
    (0..ATTEMPTS).map(|_| draw()).find(|&id| fits(id)).unwrap_or_else(draw)
}

/// Every node that has children. A few families are huge, so they are dealt out by size, which
/// gives each trial's stretch of the list about the same work.
fn families(model: &Model) -> Vec<u32> {
    let mut parents: Vec<u32> =
        model.ids.iter().copied().filter(|&id| model.count(id) > 1).collect();
    parents.sort_by_key(|&id| model.child_count(id));
    let hands = parents.len().div_ceil(FAMILIES_PER_TURN);
    let deal = |hand| {
        let mut hand: Vec<u32> = parents.iter().skip(hand).step_by(hands).copied().collect();
        Rng::with_seed(3).shuffle(&mut hand);
        hand
    };
    (0..hands).flat_map(deal).collect()
}
