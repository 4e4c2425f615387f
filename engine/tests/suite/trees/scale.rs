//! Trees that are very deep or very wide, on a small stack. Work is counted, never timed.

use cladedb::bson::{Bson, Document};
use cladedb::{Place, Result, doc};

use super::{Forest, ids};

const MILLION: i32 = 1_000_000;

fn on_a_small_stack(test: fn() -> Result<()>) {
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(test);
    thread.unwrap().join().unwrap().unwrap();
}

/// A forest whose index is built in bulk over nodes numbered from 0.
fn built(count: i32, options: Document, node: impl Fn(i32) -> Document) -> Result<Forest> {
    let forest = Forest::new(options.clone());
    forest.nodes.drop_index("parent_tree")?;
    forest.nodes.insert_many((0..count).map(node))?;
    forest.nodes.ensure_tree_with("parent", options)?;
    Ok(forest)
}

fn link(id: i32) -> Document {
    doc! { "_id": id, "parent": (id > 0).then_some(id - 1) }
}

/// The results of a query, and the index entries that it read.
fn examined(forest: &Forest, filter: Document, limit: u64) -> Result<(i64, i64)> {
    let explanation = forest.nodes.find(filter).limit(limit).explain()?;
    let stats = explanation.get_document("executionStats").unwrap();
    let number =
        |name| stats.get(name).and_then(|n| n.as_i64().or(n.as_i32().map(i64::from))).unwrap();
    assert!(number("totalDocsExamined") < 200, "{explanation}");
    Ok((number("nReturned"), number("totalKeysExamined")))
}

#[test]
fn a_chain_of_a_million() {
    on_a_small_stack(|| {
        let forest = built(MILLION, doc! { "rollup": ["_id"] }, link)?;
        let (tree, last) = (&forest.tree, MILLION - 1);
        assert_eq!(tree.depth(last)?, last as u32);
        assert_eq!(tree.with(&forest.db.snapshot()).ancestors_raw(last)?.count(), last as usize);
        assert_eq!(
            tree.rollup(0, "_id")?.sum_as_i64(),
            Some(i64::from(last) * i64::from(MILLION) / 2)
        );
        tree.move_to(500_000, Place::Under(10))?;
        assert_eq!(tree.lowest_common_ancestor(last, 499_999)?, Some(link(10)));
        assert!(tree.is_ancestor(10, last)? && !tree.is_ancestor(11, last)?);

        for (filter, limit, expected) in [
            (doc! { "_id": { "$descendantOf": last } }, 1000, 0),
            (doc! { "_id": { "$descendantOf": 0, "$maxDepth": 1 } }, 1000, 1),
            (doc! { "_id": { "$descendantOf": 0 } }, 10, 10),
        ] {
            let (found, keys) = examined(&forest, filter, limit)?;
            assert!(found == expected && keys < 200, "{found} results took {keys} keys");
        }
        forest.check_integrity();
        Ok(())
    });
}

#[test]
fn a_node_with_a_million_children() {
    on_a_small_stack(|| {
        let child = |id| doc! { "_id": id, "parent": (id > 0).then_some(0), "position": -2 * id };
        let forest = built(MILLION + 1, doc! { "orderBy": "position" }, child)?;
        let tree = &forest.tree;
        for id in (1..MILLION).step_by(1000) {
            forest.nodes.insert_one(doc! { "_id": -id, "parent": 0, "position": -2 * id - 1 })?;
            let around = tree.descendants_page(0, Some(&tree.get_page_token(0, id + 1)?), 2)?.items;
            assert_eq!(
                [around[0].get_i32("_id").unwrap(), around[1].get_i32("_id").unwrap()],
                [-id, id]
            );
        }
        tree.move_to(1, Place::First(0))?;
        assert_eq!(tree.children(0)?.next().unwrap()?.get_i32("_id").unwrap(), 1);
        assert_eq!(forest.nodes.get(MILLION)?, Some(child(MILLION)), "no sibling is renumbered");
        assert_eq!(tree.descendant_count(0)?, 1_001_000);
        forest.check_integrity();
        Ok(())
    });
}

#[test]
fn a_long_chain_arrives_backwards_and_is_deleted_from_the_top() {
    on_a_small_stack(|| {
        let forest = Forest::new(doc! { "onDelete": "cascade" });
        forest.nodes.insert_many((0..100_000).rev().map(link))?;
        assert_eq!(forest.tree.depth(99_999)?, 99_999);
        forest.check_integrity();
        forest.nodes.rebuild_index("parent_tree")?;
        assert_eq!(forest.tree.delete_subtree(50_000)?.len(), 50_000);
        forest.nodes.delete(0)?;
        assert!(forest.nodes.is_empty()?);
        forest.check_integrity();
        Ok(())
    });
}

#[test]
fn one_gap_takes_ten_thousand_nodes() -> Result<()> {
    const ROOTS: i32 = 100_000;
    let root = |id: i32| doc! { "_id": id, "position": i64::from(id) << 20 };
    let forest = built(ROOTS, doc! { "orderBy": "position" }, root)?;
    forest.tree.move_to(ROOTS - 1, Place::FirstRoot)?;
    forest.db.transaction(|txn| {
        let tree = forest.tree.with(txn);
        (ROOTS..ROOTS + 10_000)
            .try_for_each(|id| tree.insert_at(doc! { "_id": id }, Place::Before(50_000)).map(drop))
    })?;
    let order = [ROOTS - 1..ROOTS, 0..50_000, ROOTS..ROOTS + 10_000, 50_000..ROOTS - 1];
    assert!(ids(forest.tree.roots()?).into_iter().eq(order.into_iter().flatten().map(Bson::from)));
    let renumbered =
        (0..ROOTS).filter(|&id| forest.nodes.get(id).unwrap() != Some(root(id))).count();
    assert!(renumbered < 2000, "{renumbered} of the old siblings were renumbered");
    assert_eq!(
        forest.nodes.count_documents(doc! { "position": { "$gt": i64::from(ROOTS) << 20 } })?,
        0
    );
    forest.check_integrity();
    Ok(())
}
