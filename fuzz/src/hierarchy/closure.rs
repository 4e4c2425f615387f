//! A closure index, in each of its three forms, against a breadth-first search.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bson::{Bson, Document, doc};
use cladedb::{Database, Error, Result, Transaction};
use cladedb_generators::Input;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Parents,
    Children,
    Edges,
}

/// The nodes are the numbers below `nodes`, and each edge is a child and its parent.
#[derive(Clone, Default)]
struct Model {
    nodes: i32,
    edges: BTreeSet<(i32, i32)>,
}

/// The distance to each node that `edges` lead to from `start`, itself included.
fn distances(edges: &BTreeSet<(i32, i32)>, start: i32) -> BTreeMap<i32, u32> {
    let (mut found, mut queue) = (BTreeMap::new(), VecDeque::from([(start, 0)]));
    while let Some((id, distance)) = queue.pop_front() {
        if let Entry::Vacant(entry) = found.entry(id) {
            entry.insert(distance);
            queue.extend(edges.range((id, 0)..(id + 1, 0)).map(|edge| (edge.1, distance + 1)));
        }
    }
    found
}

fn assert_nearest_first(found: Vec<Bson>, mut expected: BTreeMap<i32, u32>) {
    let take = |id: &Bson| expected.remove(&id.as_i32().unwrap()).expect("a stranger or a repeat");
    assert!(Vec::from_iter(found.iter().map(take)).is_sorted());
    assert!(Vec::from_iter(expected.values()) == [&0], "{expected:?} are missing");
}

fn edit(txn: &Transaction<'_>, form: Form, model: &mut Model, input: &mut Input<'_>) -> Result<()> {
    let collection = txn.collection::<Document>("c");
    let graph = collection.closure("to");
    let name = if form == Form::Edges { "from" } else { "_id" };
    let (id, other) = (input.choose_integer(model.nodes), input.choose_integer(model.nodes));
    match if model.nodes == 0 { 0 } else { input.choose_index(12) } {
        0..3 => {
            let (count, is_chain) =
                input.choose_item(&[(1, true), (3, false), (12, true), (100, false)]);
            for new in model.nodes..(model.nodes + count).min(250) {
                let parents = [id, if is_chain { new - 1 } else { other }];
                let parents = if new == 0 { &[] } else { &parents[..] };
                if form == Form::Parents {
                    collection.insert_one(doc! { name: new, "to": parents })?;
                } else {
                    collection.insert_one(doc! { name: new })?;
                    parents.iter().try_for_each(|parent| graph.link(new, *parent).map(drop))?;
                }
                model.edges.extend(parents.iter().map(|parent| (new, *parent)));
                model.nodes += 1;
            }
        }
        3..7 if distances(&model.edges, other).contains_key(&id) => {
            assert!(matches!(graph.link(id, other), Err(Error::Cycle(_))));
        }
        3..7 => assert_eq!(graph.link(id, other)?, model.edges.insert((id, other))),
        7..10 => {
            let edge = model.edges.range((id, 0)..).next().copied().unwrap_or((id, other));
            assert_eq!(graph.unlink(edge.0, edge.1)?, model.edges.remove(&edge));
        }
        10 => {
            assert_eq!(
                graph.distance(other, id)?,
                distances(&model.edges, id).get(&other).copied()
            );
            compare(txn, model, id)?;
        }
        _ => {
            let links = if form == Form::Edges { "to" } else { name };
            collection.delete_many(doc! { "$or": [{ name: id }, { links: id }] })?;
            collection.insert_one(doc! { name: id })?;
            model.edges.retain(|edge| edge.0 != id && edge.1 != id);
        }
    }
    Ok(())
}

fn compare(txn: &Transaction<'_>, model: &Model, id: i32) -> Result<()> {
    let graph = txn.collection::<Document>("c").closure("to");
    let below = distances(&model.edges.iter().map(|edge| (edge.1, edge.0)).collect(), id);
    assert_eq!(graph.descendant_count(id)?, below.len() as u64 - 1);
    assert_nearest_first(graph.descendant_ids(id)?, below);
    assert_nearest_first(graph.ancestor_ids(id)?, distances(&model.edges, id));
    Ok(())
}

pub fn run(db: &Database, input: &mut Input<'_>) -> Result<()> {
    let form = input.choose_item(&[Form::Parents, Form::Children, Form::Edges]);
    let options = match form {
        Form::Parents => doc! { "onDelete": "unlink" },
        Form::Children => doc! { "onDelete": "unlink", "links": "children" },
        Form::Edges => doc! { "node": "from" },
    };
    db.collection::<Document>("c").ensure_closure_with("to", options)?;
    let mut model = Model::default();
    for _ in 0..16 {
        if !input.has_more() {
            break;
        }
        let (txn, mut changed) = (db.begin()?, model.clone());
        for _ in 0..=input.choose_index(5) {
            edit(&txn, form, &mut changed, input)?;
        }
        if !input.is_one_in(6) {
            txn.commit()?;
            model = changed;
        }
    }
    let txn = db.begin()?;
    (0..model.nodes)
        .step_by(1 + model.nodes as usize / 4)
        .try_for_each(|id| compare(&txn, &model, id))
}
