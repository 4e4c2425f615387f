//! Seeded trees of any size, for runs without a data file.

use std::sync::LazyLock;

use fastrand::Rng;

use super::taxonomy::Node;

/// The form of a generated tree.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Like a taxonomy: nine leaves in ten, subtrees of every size and a few huge families.
    Bushy,
    /// Two chains under the root, so that a node has somewhere to move at its own depth.
    Chain,
    /// Two hubs under the root, which share all the other nodes.
    Star,
}

const RANKS: [&str; 8] =
    ["species", "no rank", "genus", "strain", "subspecies", "family", "order", "class"];

static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let rng = &mut Rng::with_seed(1);
    let mut name = |_| format!("{} {} {}", word(rng), word(rng), rng.u32(..100_000));
    (0..1 << 16).map(&mut name).collect()
});

/// A number below `bound`, where `k` has a chance in proportion to about `1 / (k + 1)`.
pub fn zipf(rng: &mut Rng, bound: usize) -> usize {
    ((bound as f64 + 1.0).powf(rng.f64()) as usize).clamp(1, bound) - 1
}

/// A word of a vocabulary in which a few words are common and most are rare.
pub fn word(rng: &mut Rng) -> String {
    let mut letters = Rng::with_seed(zipf(rng, 50_000) as u64);
    (0..letters.usize(6..12)).map(|_| letters.lowercase()).collect()
}

/// A tree whose ids say nothing of a node's place, so children often precede their parents.
pub fn tree(shape: Shape, len: usize) -> Vec<Node> {
    let rng = &mut Rng::with_seed(len as u64);
    let mut ids: Vec<u32> = (1..=len as u32).collect();
    rng.shuffle(&mut ids[1..]);
    let inner = (len / 10).max(3);
    let mut node = |index: usize| {
        let parent = match (index, shape) {
            (0, _) => 0,
            (1 | 2, _) => ids[0],
            (_, Shape::Chain) => ids[index - 2],
            (_, Shape::Star) => ids[1 + index % 2],
            _ if index < inner => ids[rng.usize(1..index)],
            _ => ids[inner - 1 - (rng.f64().powi(3) * (inner - 1) as f64) as usize],
        };
        let (rank, name) = (RANKS[zipf(rng, RANKS.len())], &NAMES[rng.usize(..NAMES.len())]);
        Node { id: ids[index], parent, rank, name }
    };
    let mut nodes: Vec<Node> = (0..len).map(&mut node).collect();
    nodes.sort_unstable_by_key(|node| node.id);
    nodes
}
