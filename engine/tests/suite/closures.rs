//! The closure index through the typed handle, filters and commands.

use std::collections::{BTreeMap, BTreeSet};

use cladedb::bson::{Bson, Document};
use cladedb::{Closure, Collection, Database, Error, Result, doc};
use fastrand::Rng;

use crate::support::{all, assert_sound, fresh, numbered, refusal, run};

fn sorted(ids: impl IntoIterator<Item = Bson>) -> Vec<i32> {
    let mut ids: Vec<i32> = ids.into_iter().map(|id| id.as_i32().unwrap()).collect();
    ids.sort_unstable();
    ids
}

/// The definition of each form of graph over the field `to`.
fn forms() -> [Document; 4] {
    [
        doc! { "onDelete": "unlink" },
        doc! { "links": "children", "onDelete": "unlink" },
        doc! { "node": "from" },
        doc! { "node": "from", "links": "children" },
    ]
}

#[test]
fn a_direct_edge_can_join_a_diamond_and_leave_it() -> Result<()> {
    let [a, b, c, d] = [0, 1, 2, 3];
    for form in forms() {
        let (db, nodes) = fresh();
        let graph = nodes.ensure_closure_with("to", &form)?;
        nodes.insert_many((0..4).map(|id| doc! { "_id": id, "from": id }))?;
        for (child, parent) in [(b, a), (c, a), (d, b), (d, c), (d, a)] {
            assert!(graph.link(child, parent)?, "{form}");
        }
        assert!(!graph.link(d, a)?);
        for (parent, distance) in [(a, 1), (b, 2), (c, 2)] {
            assert_eq!(sorted(graph.descendant_ids(a)?), [b, c, d], "{form}");
            assert_eq!(graph.distance(a, d)?, Some(distance));
            assert!(graph.unlink(d, parent)?);
            assert_sound(&db);
        }
        assert_eq!((sorted(graph.descendant_ids(a)?), graph.distance(a, d)?), (vec![b, c], None));
        assert!(!graph.unlink(d, a)?);
    }
    Ok(())
}

#[test]
fn an_item_filed_twice_counts_once() -> Result<()> {
    let documents = [
        doc! { "_id": "A" },
        doc! { "_id": "B", "in": "A" },
        doc! { "_id": "C", "in": "A" },
        doc! { "_id": "p", "in": ["B", "C"], "price": 10 },
        doc! { "_id": "q", "in": ["A"], "price": 5 },
    ];
    let (db, graph) = fresh();
    graph.ensure_closure("in")?;
    graph.insert_many(&documents)?;
    let items = db.collection::<Document>("items");
    items.insert_many(&documents[3..])?;
    items.create_index(doc! { "key": { "in": 1 } })?;
    let totals = |found: Vec<Document>| {
        (found.len(), found.iter().map(|item| item.get_i32("price").unwrap()).sum::<i32>())
    };
    for (category, expected) in [("A", (2, 15)), ("B", (1, 10)), ("C", (1, 10))] {
        let below = doc! { "_id": { "$descendantOf": category }, "price": { "$exists": true } };
        assert_eq!(totals(graph.find(below).run()?.collect::<Result<_>>()?), expected);
        let filed = doc! { "in": { "$subtreeOf": category, "$from": "c" } };
        assert_eq!(totals(items.find(filed).run()?.collect::<Result<_>>()?), expected);
    }
    Ok(())
}

#[test]
fn the_handle_lists_by_depth_and_names_what_is_wrong() -> Result<()> {
    let (db, nodes) = fresh();
    assert!(matches!(nodes.closure("to").reaches(0, 1), Err(Error::IndexNotFound(_))));
    let graph = nodes.ensure_closure("to")?;
    nodes.insert_many(numbered((0..4).rev()))?;
    (1..4).try_for_each(|id| graph.link(id, id - 1).map(drop))?;
    assert_eq!(graph.descendant_ids(0)?, [1, 2, 3].map(Bson::from));
    assert_eq!(graph.depths(..2).ancestor_ids(3)?, [3, 2].map(Bson::from));
    assert_eq!(
        (graph.depths(2..).descendant_count(0)?, graph.depths(..0).descendant_count(0)?),
        (2, 0)
    );
    assert_eq!(graph.ancestors(1)?.collect::<Result<Vec<_>>>()?, [doc! { "_id": 0 }]);

    let before = db.snapshot();
    assert_eq!(
        graph.link(0, 2).unwrap_err().to_string(),
        "this would close a cycle: 0 -> 2 -> 1 -> 0"
    );
    assert!(matches!(graph.link(0, 9), Err(Error::NotFound(_))));
    assert!(matches!(graph.descendants(9), Err(Error::NotFound(_))));
    assert!(matches!(nodes.delete(1), Err(Error::HasChildren { .. })));
    assert!(matches!(nodes.insert_one(doc! { "to": 9 }), Err(Error::MissingParent { .. })));
    assert_eq!(nodes.delete_many(doc! { "_id": { "$subtreeOf": 1 } })?.deleted_count, 3);
    assert_eq!((graph.pair_count()?, graph.with(&before).descendants_raw(0)?.count()), (0, 3));
    Ok(())
}

#[test]
fn scopes_and_repeated_edges_stay_apart() -> Result<()> {
    let (db, edges) = fresh();
    let graph =
        edges.ensure_closure_with("edge.to", doc! { "node": "edge.from", "scope": "day" })?;
    let (monday, tuesday) = (graph.scope("mon")?, graph.scope("tue")?);
    monday.link("a", "b")?;
    tuesday.link("b", "a")?;
    edges.insert_one(doc! { "_id": 1, "day": "mon", "edge": { "from": "a", "to": ["b", "c"] } })?;
    assert!(matches!(graph.reaches("b", "a"), Err(Error::InvalidArgument(_))));
    assert_eq!((monday.reaches("b", "a")?, tuesday.reaches("b", "a")?), (true, false));
    assert_eq!((monday.descendant_count("b")?, monday.descendants("b")?.count()), (1, 2));

    assert!(monday.unlink("a", "b")?);
    assert_eq!((edges.len()?, monday.ancestor_ids("a")?), (2, vec!["c".into()]));
    assert!(matches!(monday.ancestor_ids("b"), Err(Error::NotFound(_))));
    assert_sound(&db);
    Ok(())
}

#[test]
fn a_long_chain_is_refused_whole() -> Result<()> {
    let chain = || (0..100_000).map(|id| doc! { "_id": id, "to": (id > 0).then_some(id - 1) });
    let (db, nodes) = fresh();
    nodes.ensure_closure("to")?;
    let (_, message) = refusal(&db, doc! { "insert": "c", "documents": Vec::from_iter(chain()) });
    assert!(message.contains("maxPairs") && message.contains("tree index"), "{message}");
    assert!(matches!(nodes.insert_many(chain()), Err(Error::LimitExceeded(_))));
    assert!(nodes.is_empty()?);

    nodes.drop_index("to_closure")?;
    nodes.insert_many(chain())?;
    assert!(matches!(nodes.ensure_closure("to"), Err(Error::LimitExceeded(_))));
    assert_eq!(nodes.list_indexes()?.len(), 1);
    Ok(())
}

const IDS: i32 = 14;

/// One write by a random route. A refusal is in order if it is one that the index may give.
fn write_at_random(db: &Database, graph: &Closure<Document>, random: &mut Rng) {
    let nodes: Collection<Document> = db.collection("c");
    let [id, other, third] = [(); 3].map(|()| random.i32(0..IDS));
    let by_id = doc! { "_id": id };
    let document = |id: i32, to: &[i32]| doc! { "_id": id, "from": id % 10, "to": to };
    let command = |command: Document| {
        let reply = db.run_command(command);
        let failure = reply.get_array("writeErrors").map_or(Some(&reply), |it| it[0].as_document());
        let code = failure.and_then(|failure| failure.get_i32("code").ok());
        assert!(matches!(code, None | Some(121 | 11000)), "{reply}");
        Ok(())
    };
    let change = |filter: Document, update: Document| nodes.update_many(filter, update).map(drop);
    let outcome = match random.u8(..13) {
        0 => nodes.insert_one(document(id, &[])).map(drop),
        1 => nodes.insert_many([document(id, &[other]), document(other, &[])]).map(drop),
        2 => nodes.save(document(id, &[other, third])).map(drop),
        3 => change(
            doc! { "_id": id, "to": { "$type": "array" } },
            doc! { "$push": { "to": other } },
        ),
        4 => change(
            doc! { "to": { "$elemMatch": { "$eq": id } } },
            doc! { "$set": { "to.$": other } },
        ),
        5 => change(doc! { "to": { "$type": "array" } }, doc! { "$pull": { "to": other } }),
        6 => nodes.delete(id).map(drop),
        7 | 8 => graph.link(id, other).map(drop),
        9 => db.transaction(|txn| {
            graph.with(txn).unlink(id, other)?;
            graph.with(txn).link(other, id).map(drop)
        }),
        10 => command(
            doc! { "findAndModify": "c", "query": by_id, "update": document(id, &[other]), "upsert": true },
        ),
        11 => command(
            doc! { "insert": "c", "documents": [document(id, &[third]), document(third, &[])], "ordered": false },
        ),
        _ => command(doc! { "transaction": [
            { "delete": "c", "deletes": [{ "q": by_id, "limit": 1 }] },
            { "insert": "c", "documents": [document(id, &[third])] },
        ] }),
    };
    match outcome {
        Ok(()) | Err(Error::Cycle(_) | Error::MissingParent { .. } | Error::NotFound(_)) => {}
        Err(Error::DuplicateKey { .. }) => {}
        Err(error) => panic!("{error}"),
    }
}

/// The children of each node, as the documents state them.
fn model(documents: &[Document], form: &Document) -> BTreeMap<i32, BTreeSet<i32>> {
    let mut children: BTreeMap<i32, BTreeSet<i32>> = BTreeMap::new();
    for document in documents {
        let id = document.get_i32(form.get_str("node").unwrap_or("_id")).unwrap();
        children.entry(id).or_default();
        let links = document.get_array("to").map_or(vec![], |ids| sorted(ids.clone()));
        for link in links.into_iter().chain(document.get_i32("to")) {
            let (child, parent) = if form.contains_key("links") { (link, id) } else { (id, link) };
            children.entry(child).or_default();
            children.entry(parent).or_default().insert(child);
        }
    }
    children
}

#[test]
fn every_write_route_keeps_the_graph_true() -> Result<()> {
    for (seed, form) in forms().into_iter().enumerate() {
        let (db, nodes) = fresh();
        let graph = nodes.ensure_closure_with("to", &form)?;
        let (mut random, mut most_pairs) = (Rng::with_seed(seed as u64), 0);
        for step in 0..500 {
            write_at_random(&db, &graph, &mut random);
            let children = model(&all(&nodes), &form);
            for &start in children.keys() {
                let (mut seen, mut level) = (BTreeSet::new(), children[&start].clone());
                for depth in 1..=IDS as u32 {
                    let found = sorted(graph.depths(depth..=depth).descendant_ids(start)?);
                    assert!(found.iter().eq(&level), "seed {seed}, step {step}, from {start}");
                    seen.extend(level.iter().copied());
                    level = &level
                        .iter()
                        .flat_map(|id| &children[id])
                        .copied()
                        .collect::<BTreeSet<_>>()
                        - &seen;
                }
                assert!(!seen.contains(&start), "seed {seed}, step {step}: a cycle");
            }
            let (id, field) = (random.i32(0..IDS), form.get_str("node").unwrap_or("_id"));
            for filter in
                [doc! { field: { "$ancestorOf": id } }, doc! { "to": id }, doc! { "from": id }]
            {
                let scanned =
                    run(&db, doc! { "count": "c", "query": &filter, "hint": { "$natural": 1 } });
                assert_eq!(
                    run(&db, doc! { "count": "c", "query": &filter }),
                    scanned,
                    "seed {seed}"
                );
            }
            most_pairs = most_pairs.max(graph.pair_count()?);
            if step % 50 == 49 {
                assert_sound(&db);
            }
        }
        assert!(most_pairs > 20, "seed {seed} made only {most_pairs} pairs");
    }
    Ok(())
}

#[test]
fn delete_many_removes_descendants_first() -> Result<()> {
    const NODE_COUNT: i32 = 150;
    for form in forms() {
        let (db, nodes) = fresh();
        let graph = nodes.ensure_closure_with("to", &form)?;
        let create_node =
            |id: i32| doc! { "_id": id, "from": id, "to": Vec::from_iter((id - 5).max(0)..id) };
        nodes.insert_many((0..NODE_COUNT).map(create_node))?;
        let deleted_ids = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
        let recorded_ids = deleted_ids.clone();
        // A view maps each document again as it is deleted.
        let view = cladedb::MapView::new("order", "1", move |node, _| {
            recorded_ids.lock().unwrap().extend(node.id().and_then(|id| id.as_i64()));
            Ok(())
        });
        nodes.ensure_map_view(view, doc! {})?;
        deleted_ids.lock().unwrap().clear();

        nodes.delete_many(doc! { "_id": { "$gte": 10 } })?;
        let mut expected = Vec::from_iter(10..i64::from(NODE_COUNT));
        if !form.contains_key("links") {
            expected.reverse();
        }
        assert_eq!(*deleted_ids.lock().unwrap(), expected, "{form}");
        assert_eq!(graph.descendant_ids(5)?.len() + graph.ancestor_ids(5)?.len(), 9, "{form}");
        assert_sound(&db);
    }
    Ok(())
}
