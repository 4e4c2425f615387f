//! The keys and documents that queries examine, on data that misleads a simple estimate.

use cladedb::bson::Document;
use cladedb::{Access, Collection, Result, doc};

use crate::support::fresh;

/// Checks the results against a scan, and returns the numbers of keys and documents examined.
#[track_caller]
fn count_examined<A: Access>(
    collection: &Collection<Document, A>,
    filter: &Document,
    sort: &Document,
    (skip, limit): (u64, u64),
) -> (i64, i64) {
    let find = || collection.find(filter).sort(sort).skip(skip).limit(limit);
    let [mut results, mut expected] = [find(), find().hint(doc! { "$natural": 1 })]
        .map(|find| find.run().unwrap().map(|it| it.unwrap().to_string()).collect::<Vec<_>>());
    if sort.is_empty() {
        results.sort();
        expected.sort();
    }
    assert_eq!(results, expected, "{filter} by {sort}");
    let explained = find().explain().unwrap();
    let stats = explained.get_document("executionStats").unwrap();
    (stats.get_i64("totalKeysExamined").unwrap(), stats.get_i64("totalDocsExamined").unwrap())
}

const ALL_RESULTS: (u64, u64) = (0, u64::MAX);

#[test]
fn keyset_paging_seeks_to_its_page() -> Result<()> {
    let (_db, events) = fresh();
    events.create_index(doc! { "key": { "user": 1, "at": 1 } })?;
    events.insert_many((0..6000).map(|id| doc! { "_id": id, "user": id % 6, "at": id / 12 }))?;
    for (operator, direction, user) in [("$gt", 1, 3), ("$lt", -1, 2)] {
        for at in [3, 250, 497] {
            let filter = doc! { "$or": [{ "user": { operator: user } }, { "user": user, "at": { operator: at } }] };
            let mut sort = doc! { "user": direction, "at": direction };
            let (keys, documents) = count_examined(&events, &filter, &sort, (0, 20));
            assert!(keys <= 150 && documents <= 20, "{filter}: {keys} keys, {documents} documents");
            sort.insert("_id", -1);
            let (keys, documents) = count_examined(&events, &filter, &sort, (0, 20));
            assert!(keys <= 150 && documents <= 40, "{filter}: {keys} keys, {documents} documents");
        }
    }
    let overlapping = doc! { "$or": [{ "user": { "$gt": 3 } }, { "user": 4, "at": { "$gt": 2 } }] };
    count_examined(&events, &overlapping, &doc! { "user": 1, "at": 1 }, (5, 30));
    Ok(())
}

#[test]
fn sorted_limit_abandons_index_order_when_matches_come_last() -> Result<()> {
    let (_db, events) = fresh();
    events.create_index(doc! { "key": { "at": 1 } })?;
    events.create_index(doc! { "key": { "status": 1 } })?;
    // Three matches come early, so the switch happens after some results were returned.
    let is_open = |id: i32| id >= 9800 || (10..13).contains(&id);
    events.insert_many(
        (0..10_000).map(|id| doc! { "_id": id, "at": id / 2, "status": is_open(id) }),
    )?;
    let filter = doc! { "status": true };
    for sort in [doc! { "at": 1 }, doc! { "at": 1, "_id": -1 }] {
        for page in [(0, 5), (2, 3), (4, 1)] {
            let (keys, documents) = count_examined(&events, &filter, &sort, page);
            assert!(
                keys <= 3200 && documents <= 400,
                "{page:?}: {keys} keys, {documents} documents"
            );
        }
    }
    let (_, documents) = count_examined(&events, &filter, &doc! { "at": -1 }, (0, 5));
    assert!(documents <= 10, "{documents} documents");
    Ok(())
}

#[test]
fn hierarchy_operator_on_edge_documents_uses_the_closure_index() -> Result<()> {
    let (_db, edges) = fresh();
    edges.create_index(doc! { "key": { "parent": "closure" }, "node": "child" })?;
    edges.insert_many((2..2048).map(|child| doc! { "child": child, "parent": child / 2 }))?;
    let filter = doc! { "child": { "$ancestorOf": 2047 } };
    let (keys, documents) = count_examined(&edges, &filter, &doc! {}, ALL_RESULTS);
    assert!(keys <= 30 && documents == 9, "{keys} keys, {documents} documents");
    Ok(())
}

/// With one pass over the array for each value, this takes 600 million comparisons.
#[test]
fn long_all_reads_each_array_a_bounded_number_of_times() -> Result<()> {
    let (_db, sets) = fresh();
    let values: Vec<i32> = (0..20_000).collect();
    sets.insert_one(doc! { "_id": "all", "tags": &values })?;
    sets.insert_one(
        doc! { "_id": "gap", "tags": [&values[..19_000], &values[19_001..]].concat() },
    )?;
    let filter = doc! { "tags": { "$all": &values } };
    assert_eq!(sets.distinct("_id", &filter)?, ["all".into()]);
    sets.update_one(&filter, doc! { "$set": { "tags.$": -1 } })?;
    assert_eq!(sets.count_documents(doc! { "tags.19999": -1 })?, 1);
    Ok(())
}

#[test]
fn children_estimate_is_not_misled_by_one_large_last_child() -> Result<()> {
    let (_db, nodes) = fresh();
    let get_parent = |id: i32| (id > 0).then_some(if id <= 71 { 0 } else { 71 });
    nodes.insert_many(
        (0..8000).map(|id| doc! { "_id": id, "parent": get_parent(id), "name": id }),
    )?;
    nodes.create_index(doc! { "key": { "parent": "tree" } })?;
    for filter in [
        doc! { "parent": 0 },
        doc! { "parent": 0, "name": 5 },
        doc! { "_id": { "$descendantOf": 0, "$maxDepth": 1 }, "name": 5 },
    ] {
        let (keys, documents) = count_examined(&nodes, &filter, &doc! {}, ALL_RESULTS);
        assert!(keys <= 150 && documents == 71, "{filter}: {keys} keys, {documents} documents");
    }
    let explained = nodes.find(doc! { "parent": 71 }).hint("parent_tree").explain()?;
    let plan = explained.get_document("queryPlanner")?.get_document("winningPlan")?;
    assert!((7900..7960).contains(&plan.get_i64("estimatedRows")?), "{plan}");
    Ok(())
}

#[test]
fn children_come_from_the_tree_while_parents_are_unresolved() -> Result<()> {
    let (db, nodes) = fresh();
    nodes.create_index(doc! { "key": { "parent": "tree" }, "onDelete": "adopt" })?;
    nodes.insert_many(
        (0..2000).map(|id| doc! { "_id": id, "parent": (id > 0).then(|| (id - 1) / 70) }),
    )?;
    let transaction = db.begin()?;
    let nodes = nodes.with(&transaction);
    nodes.delete(28)?;
    nodes.insert_many([doc! { "_id": -1, "parent": 5000 }, doc! { "_id": -2, "parent": 5000 }])?;
    for (filter, expected) in [
        (doc! { "parent": 0 }, 69 + 39),
        (doc! { "parent": 28 }, 0),
        (doc! { "parent": 5000 }, 2),
        (doc! { "parent": { "$in": [3, 5000] } }, 72),
        (doc! { "parent": null }, 1),
        (doc! { "parent": { "$in": [null, 5000] } }, 3),
    ] {
        assert_eq!(nodes.count_documents(&filter)?, expected, "{filter}");
        for sort in [doc! {}, doc! { "_id": 1 }] {
            let (_, documents) = count_examined(&nodes, &filter, &sort, ALL_RESULTS);
            assert!(documents <= expected as i64 + 2, "{filter}: {documents} documents");
        }
    }
    Ok(())
}

#[test]
fn children_come_from_the_tree_on_a_dotted_parent_field() -> Result<()> {
    let (_db, nodes) = fresh();
    nodes.create_index(doc! { "key": { "link.parent": "tree" } })?;
    nodes.insert_many(
        (0..2000)
            .map(|id| doc! { "_id": id, "link": { "parent": (id > 0).then(|| (id - 1) / 5) } }),
    )?;
    // A root to the tree, and a match to the filter.
    nodes.insert_one(doc! { "_id": -1, "link": [{ "parent": 7 }] })?;
    let filter = doc! { "link.parent": 7 };
    assert_eq!(nodes.count_documents(&filter)?, 6);
    assert_eq!(count_examined(&nodes, &filter, &doc! { "_id": 1 }, ALL_RESULTS).1, 7);
    Ok(())
}
