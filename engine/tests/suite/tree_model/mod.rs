//! Sibling order, paging, globs, inherited values and item totals against a naive model, under moves.

mod aggregates;
mod editing;
mod globs;
mod paging;
mod queries;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cladedb::bson::Document;
use cladedb::{Collection, Database, Durability, Options, Result, Tree, doc};
use fastrand::Rng;

use crate::support::get_first_seed;

const NAMES: [&str; 8] = ["a", "b", "ab", "a.rs", "b.rs", "ba.md", "é", "src"];

#[derive(Clone, PartialEq)]
struct Node {
    parent: Option<i32>,
    score: i32,
    name: &'static str,
    acl: Option<i32>,
}

/// A random forest, in a database and in a map.
struct Model {
    db: Database,
    collection: Collection<Document>,
    tree: Tree<Document>,
    nodes: BTreeMap<i32, Node>,
    /// Otherwise siblings sort by name alone.
    sorts_by_score: bool,
    next_id: i32,
    rng: Rng,
}

/// Runs `check` on a few random forests. Half build their index from existing documents.
fn check_random_forests(check: impl Fn(&mut Model) -> Result<()>) -> Result<()> {
    for seed in get_first_seed()..get_first_seed() + 4 {
        let db = Options::new().durability(Durability::Os).open_temporary()?;
        let collection = db.collection::<Document>("nodes");
        let (tree, sorts_by_score) = (collection.tree("parent"), seed % 2 == 0);
        let (nodes, rng) = (BTreeMap::new(), Rng::with_seed(seed));
        let mut model = Model { db, collection, tree, nodes, sorts_by_score, next_id: 0, rng };
        let options = match sorts_by_score {
            true => doc! { "orderBy": { "score": -1, "name": 1 } },
            false => doc! { "orderBy": "name" },
        };
        if seed % 4 < 2 {
            model.collection.ensure_tree_with("parent", &options)?;
        }
        (0..250).try_for_each(|_| model.insert_random_node())?;
        model.collection.ensure_tree_with("parent", &options)?;
        println!("seed {seed}");
        check(&mut model)?;
        crate::support::assert_sound(&model.db);
    }
    Ok(())
}

fn get_ids(documents: impl IntoIterator<Item = Document>) -> Vec<i32> {
    documents.into_iter().map(|document| document.get_i32("_id").unwrap()).collect()
}

impl Model {
    fn choose_node(&mut self) -> i32 {
        *self.rng.choice(self.nodes.keys()).unwrap()
    }

    /// Node 0 and the top level get many children, so that they span several blocks.
    fn choose_parent(&mut self) -> Option<i32> {
        match self.rng.u8(..10) {
            _ if self.nodes.is_empty() => None,
            0 => None,
            1..=3 => Some(0),
            _ => Some(self.choose_node()),
        }
    }

    fn save_node(&mut self, id: i32, node: Node) -> Result<()> {
        let Node { parent, score, name, acl } = node;
        self.nodes.insert(id, node);
        let document =
            doc! { "_id": id, "parent": parent, "score": score, "name": name, "acl": acl };
        self.collection.save(document).map(drop)
    }

    fn insert_random_node(&mut self) -> Result<()> {
        let node = Node {
            parent: self.choose_parent(),
            score: self.rng.i32(0..6),
            name: NAMES[self.rng.usize(..NAMES.len())],
            acl: (self.rng.u8(..5) == 0).then(|| self.rng.i32(..)),
        };
        self.next_id += 1;
        self.save_node(self.next_id - 1, node)
    }

    /// Moves, reorders or deletes the node `id`, or inserts another. Returns the affected nodes.
    fn apply_random_write(&mut self, id: i32) -> Result<Vec<i32>> {
        let (subtree, mut node) = (self.list_subtree(id), self.nodes[&id].clone());
        let parent = self.choose_parent();
        match self.rng.u8(..5) {
            0 if id != 0 && subtree.len() < 10 && !subtree.contains(&0) => {
                self.tree.delete_subtree(id)?;
                self.nodes.retain(|id, _| !subtree.contains(id));
                return Ok(subtree);
            }
            1 if parent.is_none_or(|parent| !subtree.contains(&parent)) => node.parent = parent,
            2 => node.score = self.rng.i32(0..6),
            3 => node.name = NAMES[self.rng.usize(..NAMES.len())],
            _ => return self.insert_random_node().map(|()| vec![self.next_id - 1]),
        }
        self.save_node(id, node).map(|()| subtree)
    }

    fn apply_random_writes(&mut self, write_count: usize) -> Result<()> {
        (0..write_count).try_for_each(|_| {
            let id = self.choose_node();
            self.apply_random_write(id).map(drop)
        })
    }

    fn list_children(&self, parent: Option<i32>) -> Vec<i32> {
        let mut children = Vec::from_iter(self.nodes.iter().filter(|it| it.1.parent == parent));
        children.sort_by_key(|(id, node)| {
            (Reverse(self.sorts_by_score.then_some(node.score)), node.name, **id)
        });
        children.into_iter().map(|(id, _)| *id).collect()
    }

    fn list_descendants(&self, top: Option<i32>) -> Vec<i32> {
        self.list_children(top).into_iter().flat_map(|child| self.list_subtree(child)).collect()
    }

    fn list_subtree(&self, top: i32) -> Vec<i32> {
        [vec![top], self.list_descendants(Some(top))].concat()
    }

    /// The node and then its ancestors, nearest first.
    fn iter_lineage(&self, id: i32) -> impl Iterator<Item = i32> {
        std::iter::successors(Some(id), |id| self.nodes[id].parent)
    }
}
