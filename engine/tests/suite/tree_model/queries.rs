//! Sorted children, `$glob` and `$meta` in queries, against scans and the typed calls.

use cladedb::bson::{Bson, DateTime, Document, bson};
use cladedb::{Collection, Error, Result, doc};
use fastrand::Rng;

use super::{check_random_forests, get_ids};
use crate::support::{assert_plans_match_scan, assert_sound, fresh, get_first_seed, refusal};

fn count_examined_documents(nodes: &Collection<Document>, filter: Document, sort: Document) -> i64 {
    let explanation = nodes.find(filter).sort(sort).limit(10).explain().unwrap();
    crate::support::get_examined_count(&explanation)
}

#[test]
fn sorted_children_match_a_scan_for_values_of_any_type() -> Result<()> {
    let date = |milliseconds| DateTime::from_millis(milliseconds);
    let timestamp = "1970-01-01T00:00:00.002000000Z";
    let values = bson!([null, f64::NAN, 1, 1.0, 2, 3.5, "a", "b", timestamp, { "x": 1 }, true, date(1), date(3), [0, 9], []]);
    let values = values.as_array().unwrap();
    let orders = [bson!("a"), bson!({ "a": -1 }), bson!({ "a": -1, "b": 1 }), bson!("a.x")];
    for (seed, order_by) in (get_first_seed()..).zip(orders.iter().cycle()).take(12) {
        let ((db, nodes), mut rng) = (fresh(), Rng::with_seed(seed));
        let values = [&values[..], &values[..13], &values[2..6]][seed as usize % 3];
        nodes.ensure_tree_with("parent", doc! { "orderBy": order_by })?;
        let mut ids = Vec::from_iter(0..200);
        rng.shuffle(&mut ids);
        nodes.insert_many(ids.into_iter().map(|id| {
            let parent = (id > 2).then(|| if rng.bool() { 0 } else { rng.i32(0..id) });
            doc! { "_id": id, "parent": parent, "a": rng.choice(values).unwrap(), "b": rng.i32(0..3) }
        }))?;
        for _ in 0..40 {
            nodes.update(rng.i32(0..200), doc! { "$set": { "a": rng.choice(values).unwrap() } })?;
            let mut filter = doc! { "parent": (rng.u8(..5) > 0).then_some(0) };
            let operators = (0..rng.u8(..3)).map(|_| {
                let operator = ["$eq", "$lt", "$lte", "$gt", "$gte"][rng.usize(..5)];
                (operator.to_owned(), rng.choice(values).unwrap().clone())
            });
            filter.extend(
                Some(Document::from_iter(operators))
                    .filter(|it| !it.is_empty())
                    .map(|it| ("a".to_owned(), it.into())),
            );
            let sign = if rng.bool() { 1 } else { -1 };
            let sorts = [
                doc! { "$tree": sign },
                doc! { "a": sign },
                doc! { "a.x": sign },
                doc! { "a": sign, "_id": 1 },
                doc! { "b": sign, "_id": sign },
                doc! { "a": -sign, "b": sign, "_id": sign },
            ];
            assert_plans_match_scan(&nodes, &filter, &sorts[rng.usize(..6)], &doc! {});
        }
        assert_sound(&db);
    }
    Ok(())
}

#[test]
fn page_of_sorted_children_reads_few_documents() -> Result<()> {
    let (_db, nodes) = fresh();
    nodes.ensure_tree_with("parent", doc! { "orderBy": { "score": -1, "name": 1 } })?;
    nodes.insert_one(doc! { "_id": 0 })?;
    nodes.insert_many(
        (1..3000)
            .map(|id| doc! { "_id": id, "parent": 0, "score": id / 500, "name": id * 7 % 3001 }),
    )?;
    for (filter, sort) in [
        (doc! { "parent": 0 }, doc! { "$tree": 1 }),
        (doc! { "parent": 0 }, doc! { "$tree": -1 }),
        (doc! { "parent": 0 }, doc! { "score": -1, "name": 1 }),
        (doc! { "parent": 0, "score": { "$gt": 2 } }, doc! { "score": 1, "name": -1, "_id": -1 }),
        (doc! { "parent": 0, "score": 3 }, doc! { "name": 1 }),
    ] {
        let count = count_examined_documents(&nodes, filter.clone(), sort.clone());
        assert!(count <= 64, "{filter} by {sort} read {count} documents");
    }
    Ok(())
}

#[test]
fn glob_operator_reaches_the_nodes_of_the_typed_call() -> Result<()> {
    check_random_forests(|model| {
        let items = model.insert_random_items()?;
        for (pattern, start) in [("**/*.rs", None), ("*/{a,b}*", None), ("a*/**", Some(0))] {
            let expected =
                get_ids(model.tree.glob_under(start, "name", pattern)?.map(Result::unwrap));
            let mut operator = doc! { "$glob": pattern, "$field": "name" };
            operator.extend(start.map(|start| ("$start".to_owned(), start.into())));
            let found =
                model.collection.find(doc! { "_id": &operator }).sort(doc! { "$tree": 1 }).run()?;
            assert_eq!(get_ids(found.map(Result::unwrap)), expected);
            let filter = doc! { "_id": &operator, "score": { "$gt": 2 } };
            assert_plans_match_scan(&model.collection, &filter, &doc! { "$tree": -1 }, &doc! {});
            operator.insert("$from", "nodes");
            let item_count =
                items.iter().filter(|it| it.0.iter().any(|id| expected.contains(id))).count();
            let items = model.db.collection::<Document>("items");
            assert_eq!(items.count_documents(doc! { "node": operator })?, item_count as u64);
        }
        let filter = doc! { "_id": { "$glob": "**", "$field": "name", "$start": -1 } };
        assert_eq!(model.collection.count_documents(filter)?, 0);
        Ok(())
    })
}

#[test]
fn group_over_a_glob_does_not_use_the_rollup_of_its_start() -> Result<()> {
    let (_db, nodes) = fresh();
    nodes.ensure_tree_with("parent", doc! { "rollup": ["size"] })?;
    nodes.insert_one(doc! { "_id": 0 })?;
    nodes.insert_many(
        [("a", 1), ("b", 2)].map(|(name, size)| doc! { "parent": 0, "name": name, "size": size }),
    )?;
    let pipeline = [
        doc! { "$match": { "_id": { "$glob": "b", "$field": "name", "$start": 0 } } },
        doc! { "$group": { "_id": null, "size": { "$sum": "$size" } } },
    ];
    assert_eq!(
        nodes.aggregate(pipeline).run()?.next().transpose()?,
        Some(doc! { "_id": null, "size": 2 })
    );
    Ok(())
}

#[test]
fn meta_values_equal_the_typed_calls() -> Result<()> {
    check_random_forests(|model| {
        model.insert_random_items()?;
        if model.sorts_by_score {
            model.db.collection::<Document>("items").create_index(doc! { "key": { "node": 1 } })?;
        }
        model.apply_random_writes(20)?;
        let totals = model.tree.list_item_totals("items", "node", Some("quantity"))?;
        let projection = doc! {
            "acl": { "$meta": "inherited", "field": "acl" },
            "stock": { "$meta": "rollup", "field": "quantity", "from": "items", "on": "node" },
            "items": { "$meta": "itemCount", "from": "items", "on": "node" },
        };
        let found = model
            .collection
            .find(doc! {})
            .sort(doc! { "$tree": -1 })
            .projection(projection)
            .run()?;
        let found = found.collect::<Result<Vec<_>>>()?;
        assert_eq!(found.len(), totals.len());
        for (node, totals) in found.iter().rev().zip(totals) {
            let (id, rollup) = (node.get_i32("_id").unwrap(), totals.rollup);
            assert_eq!(node.get("acl"), Some(&model.find_inherited_acl(id).unwrap_or(Bson::Null)));
            assert_eq!(node.get_i32("items").unwrap() as u64, totals.item_count);
            let stock = doc! { "count": rollup.count as i32, "sum": rollup.sum, "min": rollup.min, "max": rollup.max };
            assert_eq!(node.get_document("stock").unwrap(), &stock);
        }
        Ok(())
    })
}

#[test]
fn invalid_glob_and_meta_options_are_named() -> Result<()> {
    let (db, nodes) = fresh();
    let glob = doc! { "_id": { "$glob": "a", "$field": "name" } };
    assert!(matches!(nodes.count_documents(glob), Err(Error::IndexNotFound(_))));
    nodes.ensure_tree("parent")?;
    for (option, value, expected) in [
        ("filter", doc! { "$glob": "a" }, "$field"),
        ("filter", doc! { "$field": "a" }, "$glob"),
        ("filter", doc! { "$glob": "a", "$field": "name", "$start": [1, 2] }, "$start"),
        ("filter", doc! { "$glob": "a", "$field": "name", "$maxDepth": 1 }, "$maxDepth"),
        ("projection", doc! { "$meta": "inherited" }, "\"field\""),
        ("projection", doc! { "$meta": "itemCount", "from": "a" }, "\"on\""),
        ("projection", doc! { "$meta": "depth", "from": "a", "on": "b" }, "itemCount"),
    ] {
        let (_, message) = refusal(&db, doc! { "find": "c", option: { "x": value } });
        assert!(message.contains(expected), "{message}");
    }
    Ok(())
}
