//! Kinds of fault that hierarchy libraries are prone to.

use std::collections::BTreeSet;
use std::sync::Barrier;
use std::thread;

use cladedb::bson::{Bson, Document};
use cladedb::{Database, Error, Place, Result, doc};

use super::{Forest, ids, listed};
use crate::support::all;

#[test]
fn parallel_inserts_get_places_of_their_own() -> Result<()> {
    let forest = Forest::drawn("P", doc! {});
    let add = || {
        for place in [Place::LastRoot, Place::Last("P")].repeat(100) {
            forest.tree.insert_at(doc! {}, place).unwrap();
        }
    };
    thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|_| scope.spawn(add)).collect();
        while writers.iter().any(|writer| !writer.is_finished()) {
            let snapshot = forest.db.snapshot();
            let tree = forest.tree.with(&snapshot);
            let reached = tree.roots_raw()?.count() as u64 + tree.descendant_count("P")?;
            assert_eq!(reached, tree.collection().len()?);
        }
        Ok::<_, Error>(())
    })?;
    assert_eq!(forest.tree.roots()?.count(), 801);
    let positions =
        forest.tree.children("P")?.map(|child| child.unwrap().get_i32("position").unwrap());
    assert_eq!(positions.collect::<BTreeSet<_>>().len(), 800);
    forest.check();
    Ok(())
}

#[test]
fn a_rejected_child_leaves_no_trace() -> Result<()> {
    let forest = Forest::drawn("P", doc! {});
    forest.nodes.create_index(doc! { "key": { "position": 1 }, "unique": true })?;
    let rejected = forest.nodes.insert_one(doc! { "_id": "x", "parent": "P", "position": 0 });
    assert!(matches!(rejected, Err(Error::DuplicateKey { .. })));
    assert_eq!(forest.draw(), "P");
    forest.nodes.insert_one(doc! { "_id": "y", "parent": "P", "position": 1 })?;
    assert_eq!(forest.reopen(doc! { "orderBy": "position" }).draw(), "P(y)");
    Ok(())
}

#[test]
fn saving_a_copy_without_the_parent_field_is_refused() {
    let forest = Forest::drawn("A(B(C))", doc! {});
    let error = forest.nodes.save(doc! { "_id": "C", "title": "new" }).unwrap_err();
    assert!(error.to_string().contains("omits parent"), "{error}");
    assert_eq!(forest.draw(), "A(B(C))");
}

#[test]
fn a_node_cannot_go_under_itself() -> Result<()> {
    let forest = Forest::drawn("A(B(C))", doc! {});
    forest.nodes.rebuild_index("parent_tree")?;
    let before = all(&forest.nodes);
    forest.db.transaction(|txn| {
        for place in [Place::Under("C"), Place::Last("A"), Place::Before("C")] {
            assert!(matches!(forest.tree.with(txn).move_to("A", place), Err(Error::Cycle(_))));
        }
        Ok(())
    })?;
    assert_eq!((all(&forest.nodes), forest.draw().as_str()), (before, "A(B(C))"));
    Ok(())
}

#[test]
fn a_loop_is_named_and_a_race_cannot_close_one() -> Result<()> {
    let looped = Database::temporary()?.collection::<Document>("c");
    looped.insert_many(
        [("A", "C"), ("B", "A"), ("C", "B")].map(|(id, up)| doc! { "_id": id, "parent": up }),
    )?;
    let error = looped.ensure_tree("parent").unwrap_err();
    assert!(error.to_string().ends_with(r#""A" -> "C" -> "B" -> "A""#), "{error}");
    assert_eq!(looped.list_indexes()?.len(), 1);

    let (forest, start) = (Forest::drawn("X,Y", doc! {}), Barrier::new(2));
    let race = |id, parent| {
        start.wait();
        forest.tree.move_to(id, Place::Under(parent)).is_ok()
    };
    let won = thread::scope(|scope| {
        let rival = scope.spawn(|| race("X", "Y"));
        (race("Y", "X"), rival.join().unwrap())
    });
    assert_ne!(won.0, won.1);
    assert_eq!(forest.draw(), if won.0 { "X(Y)" } else { "Y(X)" });
    Ok(())
}

#[test]
fn long_ids_make_long_chains() -> Result<()> {
    let forest = Forest::new(doc! {});
    let id = |chain: &str, link: i32| format!("{chain}{link:035}");
    for chain in ["a", "b"] {
        let links = (0..300)
            .map(|at| doc! { "_id": id(chain, at), "parent": (at > 0).then(|| id(chain, at - 1)) });
        forest.nodes.insert_many(links)?;
    }
    forest.tree.move_to(id("b", 0), Place::Under(id("a", 299)))?;
    let query = forest.nodes.find(doc! { "_id": id("b", 299) });
    let found = query.projection(doc! { "path": { "$meta": "path" } }).run()?.next().unwrap()?;
    assert_eq!(found.get_str("path").unwrap().len(), 599 * 37 + 1);

    let [one, two] = ["1", "2"].map(|end| "x".repeat(4999) + end);
    forest.nodes.insert_many([
        doc! { "_id": "z", "parent": &two },
        doc! { "_id": &one },
        doc! { "_id": &two },
    ])?;
    assert_eq!((forest.tree.descendant_count(one)?, forest.tree.descendant_count(two)?), (0, 1));
    forest.check();
    Ok(())
}

#[test]
fn the_tree_does_not_depend_on_load_order() -> Result<()> {
    let options = doc! { "orderBy": "position" };
    let node = |id: i32| doc! { "_id": id, "parent": (id > 0).then_some((id - 1) / 4), "position": id * 7 % 5 };
    let load = |documents: &[Document], is_indexed_first: bool| {
        let forest = Forest::new(options.clone());
        if !is_indexed_first {
            forest.nodes.drop_index("parent_tree")?;
        }
        forest.nodes.insert_many(documents)?;
        forest.nodes.ensure_tree_with("parent", &options)?;
        forest.check();
        forest.tree.forest_page(None, usize::MAX).map(|page| page.items)
    };
    let breadth_first: Vec<_> = (0..1000).map(node).collect();
    let depth_first = load(&breadth_first, true)?;
    let children_first = (0..1000).rev().map(node).collect();
    let mut shuffled = breadth_first.clone();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    for mut documents in [breadth_first, depth_first.clone(), children_first, shuffled] {
        assert_eq!(load(&documents, true)?, depth_first);
        assert_eq!(load(&documents, false)?, depth_first);
        documents.insert(500, doc! { "_id": "stray", "parent": "nobody" });
        for is_indexed_first in [true, false] {
            let error = load(&documents, is_indexed_first).unwrap_err();
            assert_eq!(error.to_string(), r#""stray" refers to "nobody", which does not exist"#);
        }
    }
    Ok(())
}

#[test]
fn moving_down_among_siblings_lands_once() -> Result<()> {
    let forest = Forest::drawn("P(a,b,c,d)", doc! {});
    forest.tree.move_to("a", Place::After("c"))?;
    let settled = all(&forest.nodes);
    for place in [Place::After("c"), Place::Before("d")].repeat(500) {
        forest.tree.move_to("a", place)?;
    }
    assert_eq!((all(&forest.nodes), forest.draw().as_str()), (settled, "P(b,c,a,d)"));
    Ok(())
}

#[test]
fn each_delete_policy_leaves_a_whole_tree() -> Result<()> {
    for (policy, without_a, without_r) in
        [("adopt", "R(x,y,B)", "x,y,B"), ("detach", "R(B),x,y", "x,y,B"), ("cascade", "R(B)", "")]
    {
        let forest = Forest::drawn("R(A(x,y),B)", doc! { "onDelete": policy });
        forest.nodes.delete("A")?;
        assert_eq!(forest.draw(), without_a);
        forest.nodes.delete("R")?;
        assert_eq!(forest.draw(), without_r);
        assert_eq!(listed(forest.tree.roots()), without_r.replace(',', ""));
        assert_eq!(forest.nodes.count_documents(doc! { "parent": null })?, forest.nodes.len()?);
    }
    let forest = Forest::drawn("R(A(x,y),B)", doc! {});
    assert!(matches!(forest.nodes.delete("A"), Err(Error::HasChildren { .. })));
    assert_eq!(forest.draw(), "R(A(x,y),B)");
    Ok(())
}

#[test]
fn an_item_filed_twice_counts_once() -> Result<()> {
    let forest = Forest::drawn("A(B,C)", doc! {});
    let items = forest.db.collection::<Document>("items");
    items.create_index(doc! { "key": { "in": 1 } })?;
    items
        .insert_many([doc! { "in": ["B", "C"], "price": 10 }, doc! { "in": ["A"], "price": 5 }])?;
    for (category, expected) in [("A", (2, 15)), ("B", (1, 10)), ("C", (1, 10))] {
        let filter = doc! { "in": { "$subtreeOf": category, "$from": "c" } };
        super::assert_plans_agree(&items, &filter);
        let sum =
            items.find(&filter).run()?.map(|item| item.unwrap().get_i32("price").unwrap()).sum();
        assert_eq!((items.count_documents(&filter)?, sum), expected);
    }
    Ok(())
}

#[test]
fn a_subtree_copies_into_itself_once() -> Result<()> {
    let forest = Forest::drawn("A(B,C)", doc! {});
    let copy = forest
        .tree
        .copy_subtree("A", Place::Last("B"), |id| id.as_str().unwrap().to_lowercase())?;
    assert_eq!((copy, forest.draw().as_str()), (Bson::from("a"), "A(B(a(b,c)),C)"));
    let clash =
        forest.tree.copy_subtree("a", Place::Root, |id| id.as_str().unwrap().replace('a', "new"));
    assert!(matches!(clash, Err(Error::DuplicateKey { .. })));
    assert_eq!(ids(forest.tree.roots()?), [Bson::from("A")]);
    Ok(())
}
