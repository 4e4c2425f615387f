//! Seeded random writes on chains, stars and bushy trees, and random damage.

use bson::doc;
use fastrand::Rng;

use super::model::{ModelNode, TreeModel};
use super::{assert_sound, collection, nodes};
use crate::document::path::Path;
use crate::error::Error;
use crate::kinds::tree::definition::OnDelete;
use crate::kinds::tree::layout::{INNER, LEAVES, LINKS, NODES, PARENTS, VALUES};
use crate::testing::collection::MemoryCollection;

const POLICIES: [OnDelete; 4] =
    [OnDelete::Refuse, OnDelete::Cascade, OnDelete::Adopt, OnDelete::Detach];

struct RandomRun {
    rng: Rng,
    seed: u64,
    model: TreeModel,
    collection: MemoryCollection,
    next_id: i32,
}

impl Drop for RandomRun {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the failing seed is {}", self.seed);
        }
    }
}

impl RandomRun {
    /// The seed chooses the shape, the policy and the size of the blocks.
    fn new(seed: u64, count: usize) -> Self {
        let policy = POLICIES[seed as usize % 4].as_str();
        let options =
            doc! { "orderBy": "position", "rollup": ["position", "size"], "onDelete": policy };
        let capacities = [Some((4, 4)), Some((5, 4)), Some((8, 5)), Some((16, 8)), None];
        let collection = collection(options, capacities[seed as usize % 5]);
        let mut run = Self {
            rng: Rng::with_seed(seed),
            seed,
            model: TreeModel::default(),
            collection,
            next_id: 0,
        };
        let mut ids = run.grow(count);
        if run.rng.bool() {
            ids = run.model.tour().into_iter().map(|node| node.0).collect();
        }
        run.collection.load(ids.into_iter().map(|id| run.model.document(id))).unwrap();
        run
    }

    /// Adds nodes to the model, and returns them shuffled.
    fn grow(&mut self, count: usize) -> Vec<i32> {
        let mut ids = Vec::new();
        for _ in 0..count {
            let usual = match self.seed % 3 {
                0 => self.model.0.keys().next_back().copied(),
                1 => self.model.0.keys().next().copied(),
                _ => self.model.pick(&mut self.rng),
            };
            let parent = match self.rng.u8(..100) {
                0 => None,
                1 => self.model.pick(&mut self.rng),
                _ => usual,
            };
            let size = self.size();
            self.model
                .0
                .insert(self.next_id, ModelNode { parent, position: self.rng.i32(0..20), size });
            ids.push(self.next_id);
            self.next_id += 1;
        }
        self.rng.shuffle(&mut ids);
        ids
    }

    fn size(&mut self) -> Option<i32> {
        (self.rng.u8(..8) > 0).then(|| self.rng.i32(-1000..1000))
    }

    fn step(&mut self) {
        match (self.rng.u8(..10), self.model.pick(&mut self.rng)) {
            (0..6, Some(id)) => self.change(id),
            (6, Some(id)) => self.delete(id),
            _ => {
                let count = self.rng.usize(1..8);
                for id in self.grow(count) {
                    self.collection.insert(&self.model.document(id)).unwrap();
                }
            }
        }
        self.collection.finish().unwrap();
    }

    fn change(&mut self, id: i32) {
        let mut node = self.model.0[&id];
        if self.rng.u8(..4) > 0 {
            node.parent = self.model.pick(&mut self.rng).filter(|_| self.rng.u8(..20) > 0);
        }
        if self.rng.bool() {
            node.position = self.rng.i32(0..20);
        }
        if self.rng.bool() {
            node.size = self.size();
        }
        let levels = node.parent.and_then(|parent| self.model.distance(id, parent));
        let old = self.model.0.insert(id, node).unwrap();
        match (self.collection.update(&self.model.document(id)), levels) {
            (Ok(()), None) => {}
            (Err(Error::Cycle(ids)), Some(levels)) => {
                assert_eq!(ids.len(), levels as usize + 2);
                self.model.0.insert(id, old);
            }
            (outcome, _) => panic!("{outcome:?} for a cycle of {levels:?}"),
        }
    }

    /// Deletes some of a subtree, in any order and in one statement.
    fn delete(&mut self, top: i32) {
        let policy = POLICIES[self.seed as usize % 4];
        let mut doomed = self.model.subtree(top);
        if policy != OnDelete::Refuse {
            doomed.retain(|&id| id == top || self.rng.u8(..4) == 0);
        }
        self.rng.shuffle(&mut doomed);
        doomed.iter().for_each(|&id| self.collection.delete(id).unwrap());
        if policy == OnDelete::Cascade {
            doomed = self.model.subtree(top);
        }
        for id in doomed {
            let heir =
                self.model.0.remove(&id).unwrap().parent.filter(|_| policy == OnDelete::Adopt);
            self.model
                .0
                .values_mut()
                .filter(|node| node.parent == Some(id))
                .for_each(|node| node.parent = heir);
        }
    }

    fn check(&mut self) {
        // This also holds each block to its least fill, which bounds the height.
        assert_sound(&self.collection);
        let height = nodes(&self.collection).tour.root().unwrap().level;
        assert!(1 << height <= 2 * self.model.0.len().max(1), "the height is {height}");
        self.model.compare(&self.collection, &mut self.rng);
    }
}

#[test]
fn random_writes_agree_with_a_naive_forest() {
    for seed in 0..60 {
        let mut run = RandomRun::new(seed, [0, 30, 250][seed as usize / 20]);
        run.check();
        for step in 0..120 {
            run.step();
            if step % 3 == 0 {
                run.check();
            }
        }
    }
}

#[test]
fn bulk_builds_of_every_small_size_are_sound() {
    for count in 0..150 {
        RandomRun::new(count as u64, count).check();
    }
}

#[test]
fn damage_is_reported_or_harmless_and_never_panics_or_hangs() {
    let mut reported = 0;
    for seed in 0..600 {
        let mut run = RandomRun::new(seed, 60);
        let table = [NODES, LEAVES, INNER, LINKS, PARENTS, VALUES][run.rng.usize(..6)];
        let number = run.rng.u32(..6);
        let width = run.collection.read().record(table, number).unwrap().len();
        let byte = if run.rng.bool() { run.rng.u8(..6) } else { run.rng.u8(..) };
        let offset = run.rng.usize(..if seed % 2 == 0 { width.min(18) } else { width });
        run.collection.write().patch(table, number, offset, &[byte]).unwrap();
        if run.collection.verify().unwrap().is_empty() {
            run.check();
            continue;
        }
        reported += 1;
        let (view, size) = (nodes(&run.collection), Path::parse("size").unwrap());
        for row in 0..60 {
            let _ = view
                .walk(Some(row), 0..=[1, u32::MAX][row as usize % 2])
                .and_then(|walk| walk.into_rows());
            let _ = (view.lineage(row).map(Iterator::count), view.rollup(row, &size));
            let _ = (view.descendant_count(row), view.lowest_common_ancestor(row, 59 - row));
        }
        for id in 0..20 {
            let _ =
                run.collection.update(&doc! { "_id": id, "parent": run.rng.i32(0..60), "size": 1 });
            let _ = run.collection.insert(&doc! { "_id": 100 + id, "parent": run.rng.i32(0..60) });
            let _ = run.collection.delete(59 - id);
        }
    }
    assert!(reported > 200, "only {reported} faults were reported");
}
