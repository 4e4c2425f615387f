//! Pipelines, and the proof that no index or shortcut changes their answers.

use std::collections::{BTreeMap, VecDeque};

use cladedb::bson::{Bson, Document, bson};
use cladedb::{Access, Collection, Database, Error, Options, Result, doc};
use fastrand::Rng;

use crate::support::{first_batch, fresh, numbered, refusal, run};

#[track_caller]
fn results<A: Access>(
    collection: &Collection<Document, A>,
    pipeline: &[Document],
) -> Vec<Document> {
    collection.aggregate(pipeline).run().unwrap().map(Result::unwrap).collect()
}

/// The elements of each result's `found`, sorted, under the result's `_id`.
fn joined(results: Vec<Document>) -> BTreeMap<String, Vec<String>> {
    let entry = |result: Document| {
        let mut found: Vec<_> =
            result.get_array("found").unwrap().iter().map(Bson::to_string).collect();
        found.sort();
        (result.get("_id").unwrap().to_string(), found)
    };
    results.into_iter().map(entry).collect()
}

#[test]
fn stages_compose() {
    let (db, orders) = fresh();
    let documents = [
        doc! { "_id": 1, "lines": [{ "item": "a", "n": 2 }, { "item": "b", "n": 1 }] },
        doc! { "_id": 2, "lines": [{ "item": "a", "n": 5 }, { "item": "c", "n": 9 }] },
        doc! { "_id": 3, "lines": [] },
    ];
    orders.insert_many(documents).unwrap();
    let pipeline = [
        doc! { "$sort": { "_id": -1 } },
        doc! { "$unwind": { "path": "$lines", "includeArrayIndex": "at" } },
        doc! { "$group": { "_id": "$lines.item", "n": { "$sum": "$lines.n" }, "in": { "$push": "$_id" }, "at": { "$max": "$at" } } },
        doc! { "$sort": { "n": -1 } },
        doc! { "$match": { "n": { "$lt": 100 } } },
        doc! { "$limit": 2 },
        doc! { "$skip": 1 },
        doc! { "$set": { "twice.n": { "$multiply": ["$n", 2] } } },
        doc! { "$unset": "n" },
    ];
    let expected = [doc! { "_id": "a", "in": [2, 1], "at": 0i64, "twice": { "n": 14 } }];
    assert_eq!(results(&orders, &pipeline), expected);
    assert_eq!(
        first_batch(&db, doc! { "aggregate": "c", "pipeline": &pipeline[..], "cursor": {} }),
        expected
    );

    let kept = doc! { "$unwind": { "path": "$lines", "preserveNullAndEmptyArrays": true } };
    assert_eq!(results(&orders, &[kept, doc! { "$count": "n" }]), [doc! { "n": 5 }]);
    assert!(results(&orders, &[doc! { "$skip": 3 }, doc! { "$count": "n" }]).is_empty());

    let (snapshot, mut items) = (db.snapshot(), Vec::new());
    let lines = [doc! { "$unwind": "$lines" }, doc! { "$replaceWith": "$lines" }];
    let lent = orders.with(&snapshot).aggregate(lines).for_each_raw(|line| {
        items.extend(line.get("item").and_then(|item| item.as_str()).map(str::to_owned));
        Ok(())
    });
    lent.unwrap();
    items.sort();
    assert_eq!(items, ["a", "a", "b", "c"]);
}

#[test]
fn a_late_sort_with_a_limit_equals_a_full_sort() {
    let (_db, numbers) = fresh();
    let mut rng = Rng::with_seed(1);
    numbers.insert_many((0..500).map(|id| doc! { "_id": id, "n": rng.i32(0..40) })).unwrap();
    let sorted =
        [doc! { "$sort": { "_id": 1 } }, doc! { "$set": {} }, doc! { "$sort": { "n": -1 } }];
    let all = results(&numbers, &sorted);
    assert!(all.is_sorted_by_key(|it| (-it.get_i32("n").unwrap(), it.get_i32("_id").unwrap())));
    for (skip, limit) in [(0, 1), (7, 30), (490, 30)] {
        let window = [doc! { "$skip": skip }, doc! { "$limit": limit }];
        let expected: Vec<_> =
            all.iter().skip(skip as usize).take(limit as usize).cloned().collect();
        assert_eq!(results(&numbers, &[&sorted[..], &window].concat()), expected);
    }
}

#[test]
fn a_lookup_finds_what_a_filter_finds_by_scan_hash_or_index() {
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let mut document = |id: i32| {
            let (one, other) = (rng.i32(0..8), f64::from(rng.i32(0..8)));
            match rng.choice([
                bson!(one),
                bson!(other),
                bson!([one, other]),
                bson!([]),
                bson!(null),
                bson!(""),
            ]) {
                Some(Bson::String(_)) | None => doc! { "_id": id },
                Some(value) => doc! { "_id": id, "v": value },
            }
        };
        let (db, local) = fresh();
        let foreign = db.collection::<Document>("foreign");
        local.insert_many((0..140).map(&mut document)).unwrap();
        foreign.insert_many((0..[9, 60, 200, 400][seed as usize]).map(&mut document)).unwrap();
        for field in ["v", "_id"] {
            let with_matches = |mut document: Document| {
                let values = match document.get("v") {
                    Some(Bson::Array(values)) if !values.is_empty() => values.clone(),
                    Some(Bson::Array(_)) | None => vec![Bson::Null],
                    Some(value) => vec![value.clone()],
                };
                let found = foreign.find(doc! { field: { "$in": values } }).run().unwrap();
                document.insert("found", found.collect::<Result<Vec<_>>>().unwrap());
                document
            };
            let expected = joined(results(&local, &[]).into_iter().map(with_matches).collect());
            let mut lookup =
                doc! { "from": "foreign", "localField": "v", "foreignField": field, "as": "found" };
            assert_eq!(
                joined(results(&local, &[doc! { "$lookup": &lookup }])),
                expected,
                "seed {seed}"
            );
            foreign.create_index(doc! { "key": { "v": 1 } }).unwrap();
            assert_eq!(
                joined(results(&local, &[doc! { "$lookup": &lookup }])),
                expected,
                "seed {seed}"
            );

            let unwound = [doc! { "$lookup": &lookup }, doc! { "$unwind": "$found" }];
            assert_eq!(results(&local, &unwound).len(), expected.values().flatten().count());
            lookup.insert("pipeline", bson!([{ "$match": {} }]));
            assert_eq!(
                joined(results(&local, &[doc! { "$lookup": lookup }])),
                expected,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_lookup_pipeline_sees_the_variables_of_each_document() {
    let (_db, numbers) = fresh();
    numbers.insert_many(numbered(1..4)).unwrap();
    let smaller =
        bson!([{ "$match": { "$expr": { "$lt": ["$_id", "$$own"] } } }, { "$count": "n" }]);
    let pipeline = [
        doc! { "$sort": { "_id": 1 } },
        doc! { "$lookup": { "from": "c", "let": { "own": "$_id" }, "pipeline": smaller, "as": "less" } },
        doc! { "$lookup": { "from": "c", "pipeline": [{ "$count": "n" }], "as": "all" } },
        doc! { "$project": { "_id": 0, "n": { "$concatArrays": ["$less.n", "$all.n"] } } },
    ];
    assert_eq!(
        results(&numbers, &pipeline),
        [doc! { "n": [3] }, doc! { "n": [1, 3] }, doc! { "n": [2, 3] }]
    );
}

/// The ids that a breadth-first search finds, with their depths.
fn search(starts: Vec<i32>, max_depth: i64, next: impl Fn(i32) -> Vec<i32>) -> BTreeMap<i32, i64> {
    let (mut found, mut queue) =
        (BTreeMap::new(), VecDeque::from_iter(starts.into_iter().map(|id| (id, 0))));
    while let Some((id, depth)) = queue.pop_front() {
        if depth <= max_depth && !found.contains_key(&id) {
            found.insert(id, depth);
            queue.extend(next(id).into_iter().map(|id| (id, depth + 1)));
        }
    }
    found
}

#[test]
fn a_graph_lookup_equals_a_naive_search_with_or_without_a_hierarchy() {
    const NODES: i32 = 25;
    for (seed, kind) in
        [None, Some("tree"), Some("closure")].into_iter().cycle().take(9).enumerate()
    {
        let mut rng = Rng::with_seed(seed as u64);
        // Without an index, links lead anywhere and make cycles.
        let mut links_of = |id: i32| {
            let (count, bound) =
                (if kind == Some("tree") { 2 } else { 3 }, kind.map_or(NODES, |_| id));
            (0..rng.i32(0..count).min(bound)).map(|_| rng.i32(0..bound)).collect()
        };
        let links: Vec<Vec<i32>> = (0..NODES).map(&mut links_of).collect();
        let node = |id: i32| match &links[id as usize][..] {
            [] => doc! { "_id": id },
            [only] => doc! { "_id": id, "up": only },
            many => doc! { "_id": id, "up": many },
        };
        let (_db, nodes) = fresh();
        nodes.insert_many((0..NODES).map(node)).unwrap();
        if let Some(kind) = kind {
            nodes.create_index(doc! { "key": { "up": kind } }).unwrap();
        }
        let up = |id: i32| links[id as usize].clone();
        let down = |id: i32| (0..NODES).filter(|other| up(*other).contains(&id)).collect();
        for (from, to, max_depth, has_depth) in [
            ("up", "_id", 99, false),
            ("up", "_id", 1, true),
            ("_id", "up", 0, false),
            ("_id", "up", 99, true),
        ] {
            let next = |id| if from == "up" { up(id) } else { down(id) };
            let element = |(id, depth)| {
                let mut element = node(id);
                element.extend(if has_depth {
                    doc! { "depth": depth }
                } else {
                    doc! {}
                });
                element
            };
            let result = |id| {
                let found = search(next(id), max_depth, next).into_iter().map(element);
                doc! { "_id": id, "found": found.collect::<Vec<_>>() }
            };
            let mut lookup = doc! {
                "from": "c", "startWith": format!("${from}"), "connectFromField": from,
                "connectToField": to, "maxDepth": max_depth, "as": "found",
            };
            lookup.extend(if has_depth {
                doc! { "depthField": "depth" }
            } else {
                doc! {}
            });
            let found = joined(results(&nodes, &[doc! { "$graphLookup": lookup }]));
            assert_eq!(found, joined((0..NODES).map(result).collect()), "seed {seed}, from {from}");
        }
    }
}

#[test]
fn a_graph_lookup_follows_links_that_a_tree_does_not_count() {
    let (db, nodes) = fresh();
    nodes.create_index(doc! { "key": { "up": "tree" } }).unwrap();
    nodes
        .insert_many([doc! { "_id": 1, "up": null }, doc! { "_id": 2, "up": 1 }, doc! { "_id": 3 }])
        .unwrap();
    let below = |start: Bson, restriction: Option<Document>| {
        let mut lookup = doc! {
            "from": "c", "startWith": start, "connectFromField": "_id", "connectToField": "up", "as": "found",
        };
        lookup.extend(restriction.map_or(doc! {}, |it| doc! { "restrictSearchWithMatch": it }));
        [
            doc! { "$limit": 1 },
            doc! { "$graphLookup": lookup },
            doc! { "$replaceWith": { "ids": "$found._id" } },
        ]
    };
    assert_eq!(results(&nodes, &below(Bson::Null, None)), [doc! { "ids": [1, 2] }]);
    assert_eq!(results(&nodes, &below(Bson::Null, Some(doc! { "_id": 2 }))), [doc! { "ids": [] }]);
    let transaction = db.begin().unwrap();
    nodes.with(&transaction).insert_one(doc! { "_id": 5, "up": 4 }).unwrap();
    assert_eq!(results(&nodes.with(&transaction), &below(4.into(), None)), [doc! { "ids": [5] }]);
}

#[test]
fn a_group_over_a_subtree_uses_roll_ups_only_where_they_equal_a_scan() {
    let mut rolled_up = 0;
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let sizes = [
            bson!(3),
            bson!(-8),
            bson!(5),
            bson!("big"),
            bson!(0.1),
            Bson::Decimal128("0.1".parse().unwrap()),
        ];
        let (_db, nodes) = fresh();
        nodes.create_index(doc! { "key": { "up": "tree" }, "rollup": ["size"] }).unwrap();
        let node = |id: i32| {
            let up = (id > 0).then(|| rng.i32(0..id));
            doc! { "_id": id, "up": up, "size": &sizes[rng.usize(..=seed as usize)] }
        };
        nodes.insert_many((0..20).map(node)).unwrap();
        for (root, operator, accumulator) in (0..21).flat_map(|root| {
            [
                (root, "$subtreeOf", "$sum"),
                (root, "$subtreeOf", "$max"),
                (root, "$descendantOf", "$avg"),
            ]
        }) {
            let pipeline = [
                doc! { "$match": { "_id": { operator: root } } },
                doc! { "$sort": { "_id": 1 } },
                doc! { "$group": { "_id": null, "n": { "$sum": 1 }, "size": { accumulator: "$size" } } },
            ];
            let scanned = nodes.aggregate(&pipeline).hint(doc! { "$natural": 1 }).run().unwrap();
            assert_eq!(
                results(&nodes, &pipeline),
                scanned.map(Result::unwrap).collect::<Vec<_>>(),
                "seed {seed}"
            );
            rolled_up += usize::from(
                nodes.aggregate(&pipeline).explain().unwrap().contains_key("rollupIndex"),
            );
        }
    }
    assert!(rolled_up > 100, "only {rolled_up} pipelines used roll-ups");
}

#[test]
fn leading_stages_go_through_the_planner() {
    let (db, nodes) = fresh();
    nodes.create_index(doc! { "key": { "up": "tree" } }).unwrap();
    nodes
        .insert_many((0..1000).map(|id| doc! { "_id": id, "up": (id > 0).then_some((id - 1) / 2) }))
        .unwrap();
    let pipeline = [
        doc! { "$sort": { "$tree": 1 } },
        doc! { "$match": { "_id": { "$subtreeOf": 300 } } },
        doc! { "$project": { "depth": { "$meta": "depth" } } },
        doc! { "$match": { "_id": { "$descendantOf": 300 } } },
    ];
    assert_eq!(
        results(&nodes, &pipeline),
        [doc! { "_id": 601, "depth": 9 }, doc! { "_id": 602, "depth": 9 }]
    );
    let plan = run(&db, doc! { "explain": { "aggregate": "c", "pipeline": &pipeline[..] } });
    assert_eq!(
        plan.get_document("executionStats").unwrap().get_i64("totalDocsExamined").unwrap(),
        3
    );
    assert_eq!(plan.get("laterStages"), Some(&bson!(["$match"])));
}

#[test]
fn joined_array_over_memory_budget_fails_unless_unwound() {
    let directory = tempfile::tempdir().unwrap();
    let db: Database =
        Options::new().memory_budget(1 << 20).open(directory.path().join("db")).unwrap();
    let texts = db.collection::<Document>("c");
    texts
        .insert_many((0..3000).map(|id| doc! { "_id": id, "k": 1, "text": format!("{id:1000}") }))
        .unwrap();
    let run = |stages: &[Document]| texts.aggregate(stages).run()?.collect::<Result<Vec<_>>>();
    let late_sort = [doc! { "$set": {} }, doc! { "$sort": { "text": 1 } }, doc! { "$limit": 5 }];
    let lookup =
        doc! { "$lookup": { "from": "c", "localField": "k", "foreignField": "k", "as": "all" } };
    let unwound =
        [doc! { "$limit": 2 }, lookup, doc! { "$unwind": "$all" }, doc! { "$count": "n" }];
    assert!(
        matches!(run(&unwound[..2]), Err(Error::LimitExceeded(it)) if it.contains("memory budget"))
    );
    assert_eq!(run(&late_sort).unwrap().len(), 5);
    assert_eq!(run(&unwound).unwrap(), [doc! { "n": 6000 }]);
}

#[test]
fn a_faulty_pipeline_names_its_fault() {
    let (db, _) = fresh();
    let nest = |inner| bson!([{ "$lookup": { "from": "c", "as": "a", "pipeline": inner } }]);
    for (pipeline, cause) in [
        (bson!([{ "$out": "other" }]), "$out"),
        (bson!([{ "$group": { "_id": 1, "n": { "$median": 1 } } }]), "$median"),
        (bson!([{ "$lookup": { "from": "c", "as": "a", "localField": "b" } }]), "foreignField"),
        (bson!([{ "$unwind": "$a" }, { "$sort": { "$tree": 1 } }]), "start of a pipeline"),
        (bson!(vec![doc! { "$skip": 0 }; 201]), "at most 200 stages"),
        ((0..30).fold(bson!([]), |inner, _| nest(inner)), "at most 200 stages"),
    ] {
        let (_, message) = refusal(&db, doc! { "aggregate": "c", "pipeline": pipeline });
        assert!(message.contains(cause), "{message}");
    }
}
