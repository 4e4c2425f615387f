//! A tree index against lists of children.

use std::collections::BTreeMap;

use bson::{Document, doc};
use cladedb::{Database, Error, Place, Result, Tree};
use cladedb_generators::Input;

use super::ids;

/// The parent of each node. A node's `size` is its id.
#[derive(Default)]
struct Model(BTreeMap<i32, Option<i32>>);

impl Model {
    fn node(&self, input: &mut Input<'_>) -> Option<i32> {
        self.0.keys().nth(input.choose_index(self.0.len())).copied()
    }

    /// The node, then its ancestors.
    fn lineage(&self, id: i32) -> Vec<i32> {
        std::iter::successors(Some(id), |id| self.0[id]).collect()
    }

    /// The subtree in depth-first order, with siblings in the order of `nodes`.
    fn subtree(&self, top: i32, nodes: &[i32]) -> Vec<i32> {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        nodes.iter().for_each(|id| children.entry(self.0[id]).or_default().push(*id));
        let (mut found, mut stack) = (Vec::new(), vec![top]);
        while let Some(id) = stack.pop() {
            found.push(id);
            stack.extend(children.get(&Some(id)).into_iter().flatten().rev());
        }
        found
    }

    fn remove_subtree(&mut self, top: i32) -> usize {
        let doomed = self.subtree(top, &Vec::from_iter(self.0.keys().copied()));
        doomed.iter().filter_map(|id| self.0.remove(id)).count()
    }
}

/// Adds a chain, a bush or a fan.
fn grow(tree: &Tree<Document>, model: &mut Model, input: &mut Input<'_>) -> Result<()> {
    let first = model.0.last_key_value().map_or(0, |(id, _)| id + 1);
    let top = model.node(input).filter(|_| !input.is_one_in(5));
    let (count, fan) =
        (input.choose_item(&[1, 1, 2, 5, 30, 150]), input.choose_item(&[1, 2, 7, 200]));
    let (spread, mut batch) = (input.choose_item(&[1, 3, 1000]), Vec::new());
    for at in 0..count.min(600 - model.0.len() as i32) {
        let (id, parent) = (first + at, if at == 0 { top } else { Some(first + (at - 1) / fan) });
        batch.push(doc! { "_id": id, "up": parent, "size": id, "at": id * 7 % spread });
        model.0.insert(id, parent);
    }
    if input.read_value() {
        batch.reverse();
    }
    if input.read_value() {
        return tree.collection().insert_many(batch).map(drop);
    }
    let mut load = tree.collection().load();
    batch.iter().try_for_each(|node| load.push(node))?;
    load.finish().map(drop)
}

fn relocate(tree: &Tree<Document>, model: &mut Model, [id, anchor]: [i32; 2], side: usize) {
    let place = [Place::Under, Place::First, Place::Last, Place::Before, Place::After][side];
    let parent = if side < 3 { Some(anchor) } else { model.0[&anchor] };
    let siblings = || ids(parent.map_or_else(|| tree.roots(), |parent| tree.children(parent)));
    if parent.is_some_and(|parent| model.lineage(parent).contains(&id)) {
        return assert!(matches!(tree.move_to(id, place(anchor)), Err(Error::Cycle(_))));
    }
    if id == anchor {
        return;
    }
    let mut expected = siblings();
    expected.retain(|sibling| *sibling != id);
    tree.move_to(id, place(anchor)).unwrap();
    model.0.insert(id, parent);
    let found = siblings();
    let position = |among: &[i32], id| among.iter().position(|it| *it == id).unwrap();
    let at = match side {
        0 => position(&found, id),
        1 => 0,
        2 => expected.len(),
        _ => position(&expected, anchor) + side - 3,
    };
    expected.insert(at, id);
    assert_eq!(found, expected, "{id} to {:?}", place(anchor));
}

fn delete(tree: &Tree<Document>, model: &mut Model, id: i32, policy: &str) {
    let outcome = tree.collection().delete(id);
    if policy == "refuse" && model.0.values().any(|parent| *parent == Some(id)) {
        return assert!(matches!(outcome, Err(Error::HasChildren { .. })), "{outcome:?}");
    }
    assert!(outcome.unwrap());
    if policy == "cascade" {
        model.remove_subtree(id);
        return;
    }
    let heir = model.0.remove(&id).flatten().filter(|_| policy == "adopt");
    model.0.values_mut().filter(|parent| **parent == Some(id)).for_each(|parent| *parent = heir);
}

fn compare(tree: &Tree<Document>, model: &Model, [id, other]: [i32; 2]) -> Result<()> {
    let scan = tree.collection().find(doc! {}).hint(doc! { "$natural": 1 });
    let nodes = ids(scan.sort(doc! { "at": 1, "_id": 1 }).run());
    assert_eq!(nodes.len(), model.0.len());
    let (subtree, mut lineage) = (model.subtree(id, &nodes), model.lineage(id));
    assert_eq!(ids(tree.subtree(id)), subtree);
    assert_eq!(tree.descendant_count(id)?, subtree.len() as u64 - 1);
    let sizes = subtree.iter().copied().map(i64::from);
    let rollup = tree.rollup(id, "size")?;
    assert_eq!(rollup.sum_as_i64(), Some(sizes.sum()));
    assert_eq!(rollup.max, subtree.iter().max().map(Into::into));
    assert_eq!(tree.is_ancestor(other, id)?, lineage[1..].contains(&other));
    let common = model.lineage(other).into_iter().find(|it| lineage.contains(it));
    let found = tree.lowest_common_ancestor(id, other)?;
    assert_eq!(found.map(|it| it.get_i32("_id").unwrap()), common);
    assert_eq!(tree.depth(id)? as usize, lineage.len() - 1);
    lineage[1..].reverse();
    assert_eq!(ids(tree.ancestors(id)), lineage[1..]);
    Ok(())
}

pub fn run(db: &Database, input: &mut Input<'_>) -> Result<()> {
    let policy = input.choose_item(&["refuse", "cascade", "adopt", "detach"]);
    let options = doc! { "orderBy": "at", "rollup": ["size"], "onDelete": policy };
    let tree = db.collection::<Document>("c").ensure_tree_with("up", options)?;
    let mut model = Model::default();
    for _ in 0..48 {
        let (Some(id), Some(other)) = (model.node(input), model.node(input)) else {
            grow(&tree, &mut model, input)?;
            continue;
        };
        if !input.has_more() {
            return compare(&tree, &model, [id, other]);
        }
        match input.choose_index(14) {
            0..3 => grow(&tree, &mut model, input)?,
            3..8 => relocate(&tree, &mut model, [id, other], input.choose_index(5)),
            8 | 9 => delete(&tree, &mut model, id, policy),
            10 => assert_eq!(tree.delete_subtree(id)?.len(), model.remove_subtree(id)),
            11 => {
                let moved = id..id + input.choose_integer(40);
                let filter = doc! { "_id": { "$gte": moved.start, "$lt": moved.end } };
                let outcome =
                    tree.collection().update_many(filter, doc! { "$set": { "up": other } });
                if model.lineage(other).iter().any(|it| moved.contains(it)) {
                    assert!(matches!(outcome, Err(Error::Cycle(_))), "{outcome:?}");
                } else {
                    outcome?;
                    model.0.range_mut(moved).for_each(|(_, parent)| *parent = Some(other));
                }
            }
            12 => tree.collection().rebuild_index("up_tree")?,
            _ => compare(&tree, &model, [id, other])?,
        }
    }
    Ok(())
}
