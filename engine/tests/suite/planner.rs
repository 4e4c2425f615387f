//! Which plans are chosen, and how much they read.

use cladedb::bson::{Bson, Document};
use cladedb::{Collection, Database, Error, Options, Result, doc};

use crate::every_plan::results_of_every_plan;
use crate::support::{first_batch, fresh, run};

/// What `explain` says of a query.
#[derive(Debug)]
struct Run {
    indexes: Vec<String>,
    steps: String,
    returned: i64,
    keys: i64,
    documents: i64,
}

impl Run {
    fn of(explained: Result<Document>) -> Self {
        let explained = explained.unwrap();
        let plan = explained.get_document("queryPlanner").unwrap();
        let plan = plan.get_document("winningPlan").unwrap();
        let texts = |name| {
            let texts = plan.get_array(name).unwrap().iter();
            texts.map(|text| text.as_str().unwrap().to_owned()).collect::<Vec<_>>()
        };
        let stat = |name| explained.get_document("executionStats").unwrap().get_i64(name).unwrap();
        Self {
            indexes: texts("indexes"),
            steps: texts("steps").join("; "),
            returned: stat("nReturned"),
            keys: stat("totalKeysExamined"),
            documents: stat("totalDocsExamined"),
        }
    }

    #[track_caller]
    fn assert_proportionate(&self, returned: i64) {
        assert_eq!(self.returned, returned, "{self:?}");
        assert!(self.keys <= 3 * returned + 40 && self.documents <= returned + 2, "{self:?}");
    }
}

/// The ids that match, in order, on which every plan must agree.
#[track_caller]
fn matching(c: &Collection<Document>, filter: Document) -> Vec<Bson> {
    let mut results = results_of_every_plan(|hint| {
        let found = c.find(&filter).hint(hint).sort(doc! { "_id": 1 }).run()?;
        found.map(|document| Ok(document?.get("_id").unwrap().clone())).collect::<Result<Vec<_>>>()
    });
    results.dedup();
    assert_eq!(results.len(), 1, "the plans of {filter} differ: {results:?}");
    assert_eq!(c.count_documents(&filter).unwrap(), results[0].len() as u64);
    results.remove(0)
}

fn list<T: Into<Bson>>(ids: impl IntoIterator<Item = T>) -> Vec<Bson> {
    ids.into_iter().map(Into::into).collect()
}

/// A tree of five levels with ten children a node, numbered breadth first, in all five patterns.
fn five_patterns() -> (Database, Collection<Document>) {
    const SIZES: [i32; 5] = [11_111, 1111, 111, 11, 1];
    let (db, c) = fresh();
    let mut nodes = vec![(Vec::<i32>::new(), 1)];
    let documents = (0..SIZES[0]).map(|id| {
        let (ancestors, left) = nodes[id as usize].clone();
        let depth = ancestors.len();
        let children: Vec<_> = (1..=10).map(|nth| 10 * id + nth).filter(|_| depth < 4).collect();
        for nth in 0..children.len() as i32 {
            nodes.push(([&ancestors[..], &[id]].concat(), left + 1 + 2 * nth * SIZES[depth + 1]));
        }
        let path: String = ancestors.iter().map(|id| format!("n{id},")).collect();
        doc! {
            "_id": id, "parent": ancestors.last(), "children": children, "ancestors": &ancestors,
            "path": format!(",{path}"), "left": left, "right": left + 2 * SIZES[depth] - 1,
            "rank": if id % 1000 == 0 { "rare" } else { "common" },
            "tags": [format!("two{}", id % 2), format!("three{}", id % 3), format!("many{}", id % 101)],
        }
    });
    c.insert_many(documents.collect::<Vec<_>>()).unwrap();
    let indexes = [
        doc! { "key": { "parent": "tree" }, "name": "tree" },
        doc! { "key": { "path": "prefix" }, "name": "prefix", "separator": "," },
        doc! { "key": { "left": "interval", "right": "interval" }, "name": "interval" },
    ];
    let ordered =
        ["parent", "children", "ancestors", "rank", "tags"].map(|it| doc! { "key": { it: 1 } });
    for index in indexes.into_iter().chain(ordered) {
        c.create_index(index).unwrap();
    }
    (db, c)
}

#[test]
fn each_pattern_reads_in_proportion_to_its_result() -> Result<()> {
    let (db, c) = five_patterns();
    let bounds =
        |id| c.get(id).unwrap().map(|it| (it.get_i32("left"), it.get_i32("right"))).unwrap();
    let ((left, right), (leaf_left, leaf_right)) = (bounds(55), bounds(5555));
    let cases = [
        (doc! { "_id": 55 }, 1),
        (doc! { "_id": { "$in": [7, 7000, -1] } }, 2),
        (doc! { "parent": 55 }, 10),
        (doc! { "children": 555 }, 1),
        (doc! { "ancestors": 55 }, 110),
        (doc! { "path": { "$regex": "^,n0,n5,n55," } }, 110),
        (doc! { "path": { "$regex": ",n55," } }, 110),
        (doc! { "path": { "$under": "n0,n5,n55", "$separator": "," } }, 100),
        (doc! { "path": { "$under": "", "$separator": ",", "$maxDepth": 2 } }, 110),
        (doc! { "path": { "$above": "n0,n5,n55", "$separator": "," } }, 21),
        (doc! { "left": { "$gt": left? }, "right": { "$lt": right? } }, 110),
        (doc! { "left": { "$lt": leaf_left? }, "right": { "$gt": leaf_right? } }, 4),
        (doc! { "_id": { "$descendantOf": 55 } }, 110),
        (doc! { "_id": { "$descendantOf": 5555 } }, 0),
        (doc! { "_id": { "$descendantOf": 0, "$maxDepth": 1 } }, 10),
        (doc! { "_id": { "$ancestorOf": 5555 } }, 4),
        (doc! { "$or": [{ "parent": 55 }, { "children": 55 }, { "_id": 551 }] }, 11),
        (doc! { "tags": { "$all": ["two0", "many0"] } }, 56),
    ];
    for (filter, returned) in cases {
        println!("{filter}");
        assert_eq!(matching(&c, filter.clone()).len() as i64, returned);
        let run = Run::of(c.find(&filter).explain());
        assert_eq!(run.returned, returned);
        assert!(run.keys <= 4 * returned + 40 && run.documents <= returned, "{run:?}");
    }

    let below_root = doc! { "_id": { "$descendantOf": 0 } };
    Run::of(c.find(&below_root).limit(10).explain()).assert_proportionate(10);
    Run::of(c.find(&below_root).sort(doc! { "$tree": 1 }).limit(10).explain())
        .assert_proportionate(10);
    Run::of(c.find(doc! {}).sort(doc! { "parent": -1 }).limit(5).explain()).assert_proportionate(5);
    let page = Run::of(c.find(doc! {}).sort(doc! { "_id": 1 }).skip(5000).limit(5).explain());
    assert_eq!((page.returned, page.documents), (5, 5), "{page:?}");
    let tied = Run::of(c.find(doc! {}).sort(doc! { "parent": -1, "left": 1 }).limit(15).explain());
    assert!(tied.returned == 15 && tied.documents < 100, "{tied:?}");

    for filter in [doc! { "rank": "common" }, doc! { "tags": { "$all": ["two0", "three0"] } }] {
        let count = Run::of(Ok(run(&db, doc! { "explain": { "count": "c", "query": filter } })));
        assert!(count.returned > 1000 && count.documents == 0, "{count:?}");
    }
    Ok(())
}

#[test]
fn a_subtree_with_a_second_condition_starts_from_the_smaller() {
    let (_db, c) = five_patterns();
    let explain = |top, rank| {
        Run::of(c.find(doc! { "_id": { "$descendantOf": top }, "rank": rank }).explain())
    };
    let leads = |run: &Run, index| run.steps.split(';').next().unwrap().contains(index);
    let (small_subtree, rare_rank) = (explain(555, "common"), explain(0, "rare"));
    assert!(leads(&small_subtree, "from tree"), "{small_subtree:?}");
    small_subtree.assert_proportionate(10);
    assert!(leads(&rare_rank, "from rank_1"), "{rare_rank:?}");
    rare_rank.assert_proportionate(11);
}

#[test]
fn a_scoped_hierarchy_feeds_a_compound_index_of_another_collection() -> Result<()> {
    let (db, readings) = fresh();
    let edges = db.collection::<Document>("edges");
    edges.create_index(
        doc! { "key": { "parent": "closure" }, "node": "child", "scope": "session" },
    )?;
    // A binary tree in one session, and a chain the other way in another.
    edges.insert_many((2..64).flat_map(|child| {
        [("s1", child / 2), ("s2", child + 1)]
            .map(|(session, parent)| doc! { "session": session, "child": child, "parent": parent })
    }))?;
    readings
        .create_index(doc! { "key": { "session": 1, "device": 1, "at": -1 }, "name": "sda" })?;
    readings.insert_many((0..12_800).map(|id| {
        doc! { "_id": id, "session": format!("s{}", 1 + id % 2), "device": id / 2 % 64, "at": id / 128 }
    }))?;

    let device = doc! { "$subtreeOf": 8, "$from": "edges" };
    let filter = |session| doc! { "session": session, "device": &device, "at": { "$gte": 90 } };
    let run = Run::of(readings.find(filter("s1")).explain());
    assert_eq!(run.indexes, ["sda"]);
    run.assert_proportionate(70);
    let devices = |filter| readings.distinct("device", filter).unwrap();
    assert_eq!(devices(filter("s1")), list([8, 16, 17, 32, 33, 34, 35]));
    assert_eq!(devices(filter("s2")), list(2..=8));
    assert_eq!(matching(&readings, doc! { "$or": [filter("s1"), filter("s2")] }).len(), 140);

    let unscoped =
        [doc! { "device": &device }, doc! { "$or": [{ "session": "s1" }, { "device": &device }] }];
    for filter in unscoped {
        let error = readings.count_documents(filter).unwrap_err().to_string();
        assert!(error.contains("session") && error.contains("$scope"), "{error}");
    }
    let given = doc! { "device": { "$ancestorOf": 8, "$from": "edges", "$scope": "s1" } };
    assert_eq!(devices(given), list([1, 2, 4]));
    Ok(())
}

#[test]
fn a_long_or_is_a_union_even_when_it_matches_most() -> Result<()> {
    let (_db, c) = fresh();
    c.insert_many((0..1000).map(|id| doc! { "_id": id }))?;
    let branches: Vec<_> = (0..900).map(|id| doc! { "_id": id }).collect();
    Run::of(c.find(doc! { "$or": branches }).explain()).assert_proportionate(900);
    // Clauses past the sixty-fourth are shown to no index, and must still be tested.
    let clauses: Vec<_> = (0..70).map(|id| doc! { "_id": { "$gt": id } }).collect();
    assert_eq!(matching(&c, doc! { "$and": clauses }), list(70..1000));
    Ok(())
}

#[test]
fn a_query_names_the_hierarchy_that_it_lacks() -> Result<()> {
    let (_db, c) = fresh();
    c.insert_one(doc! { "_id": 1 })?;
    let error =
        |operators: Document| c.count_documents(doc! { "_id": operators }).unwrap_err().to_string();
    assert!(error(doc! { "$descendantOf": 1 }).contains("no hierarchy index"));
    assert!(error(doc! { "$descendantOf": 1, "$from": "nowhere" }).contains("nowhere"));
    assert!(matches!(
        c.find(doc! {}).sort(doc! { "$tree": 1 }).run(),
        Err(Error::IndexNotFound(_))
    ));
    c.create_index(doc! { "key": { "parent": "tree" } })?;
    assert!(error(doc! { "$descendantOf": 1, "$index": "other" }).contains("other"));
    assert!(error(doc! { "$descendantOf": 1, "$scope": 1 }).contains("no scope"));
    c.create_index(doc! { "key": { "groups": "closure" } })?;
    assert!(error(doc! { "$descendantOf": 1 }).contains("$index"));
    Ok(())
}

#[test]
fn hints_force_an_index_or_a_scan_and_change_no_answer() -> Result<()> {
    let (_db, c) = fresh();
    c.insert_many((0..100).map(|id| doc! { "_id": id, "n": id % 2 }))?;
    c.insert_one(doc! { "_id": 100 })?;
    c.create_index(doc! { "key": { "n": 1 }, "sparse": true })?;
    let filter = doc! { "_id": 7, "n": 1 };
    assert_eq!(Run::of(c.find(&filter).explain()).indexes, ["_id_"]);
    assert_eq!(Run::of(c.find(&filter).hint("n_1").explain()).documents, 50);
    assert_eq!(Run::of(c.find(&filter).hint(doc! { "n": 1 }).explain()).indexes, ["n_1"]);
    assert_eq!(Run::of(c.find(&filter).hint(doc! { "$natural": 1 }).explain()).documents, 101);
    assert_eq!(c.find(doc! { "n": null }).hint("n_1").count()?, 1);
    assert!(matches!(c.find(&filter).hint("m_1").count(), Err(Error::IndexNotFound(_))));
    assert!(matches!(
        c.find(&filter).hint(doc! { "$x": 1 }).count(),
        Err(Error::InvalidArgument(_))
    ));
    Ok(())
}

#[test]
fn a_partial_index_serves_only_queries_that_imply_its_filter() -> Result<()> {
    let (_db, c) = fresh();
    let partial = doc! { "age": { "$gte": 18 } };
    c.create_index(
        doc! { "key": { "name": 1 }, "unique": true, "partialFilterExpression": partial },
    )?;
    c.insert_many((0..100).map(|age| doc! { "_id": age, "age": age, "name": age.max(18) }))?;
    let run = |age: Document| Run::of(c.find(doc! { "name": 18, "age": age }).explain());
    run(doc! { "$gte": 18 }).assert_proportionate(1);
    run(doc! { "$in": [18, 30] }).assert_proportionate(1);
    let wider = run(doc! { "$gt": 16 });
    assert_eq!((wider.returned, wider.documents), (2, 100));
    assert!(matches!(c.update(5, doc! { "$set": { "age": 40 } }), Err(Error::DuplicateKey { .. })));

    let reaching = doc! { "_id": { "$descendantOf": 1 } };
    let refused = c.create_index(doc! { "key": { "age": 1 }, "partialFilterExpression": reaching });
    assert!(matches!(refused, Err(Error::InvalidArgument(_))));
    Ok(())
}

#[test]
fn a_sort_beyond_the_memory_budget_merges_runs_or_fails_clearly() -> Result<()> {
    let db = Options::new().memory_budget(1 << 20).open_temporary()?;
    let c = db.collection::<Document>("c");
    let text = |id: i32, width| format!("{:0width$}", id * 7919 % 10_000);
    c.insert_many((0..10_000).map(|id| doc! { "_id": id, "text": text(id, 300) }))?;
    let mut expected: Vec<_> = (0..10_000).collect();
    expected.sort_by_key(|id| std::cmp::Reverse(text(*id, 4)));
    for limit in [10, 3000, 10_000] {
        let found = c.find(doc! {}).sort(doc! { "text": -1 }).limit(limit as u64).run()?;
        assert!(
            found
                .map(|it| it.unwrap().get_i32("_id").unwrap())
                .eq(expected[..limit].iter().copied())
        );
    }
    assert_eq!(c.distinct("text", doc! {})?.len(), 10_000);

    c.insert_many((0..4).map(|_| doc! { "text": "x".repeat(400_000) }))?;
    let sorted = c
        .find(doc! {})
        .sort(doc! { "text": 1 })
        .run()
        .and_then(Iterator::collect::<Result<Vec<_>>>);
    assert!(sorted.is_err_and(|error| error.to_string().contains("memory budget")));
    Ok(())
}

#[test]
fn a_prefix_does_not_catch_similarly_named_siblings() -> Result<()> {
    let (_db, c) = fresh();
    c.create_index(doc! { "key": { "path": "prefix" } })?;
    let paths = ["a/b", "a/b/x", "a/bc/x", "a/b-1", "a/b.1", "a/b_", "a/b%"];
    c.insert_many(paths.map(|path| doc! { "_id": path, "path": path }))?;
    let subtree = |top: &str| doc! { "path": { "$under": top, "$minDepth": 0 } };
    assert_eq!(matching(&c, subtree("a/b")), list(["a/b", "a/b/x"]));
    assert_eq!(matching(&c, doc! { "path": { "$under": "a/b_" } }), []);
    assert_eq!(matching(&c, doc! { "path": { "$under": "" } }).len(), 7);
    assert_eq!(matching(&c, doc! { "path": { "$above": "a/bc/x/y" } }), list(["a/bc/x"]));

    for id in matching(&c, subtree("a/b")) {
        let moved = id.as_str().unwrap().replacen("a/b", "a/b_/b", 1);
        c.update(id, doc! { "$set": { "path": moved } })?;
    }
    assert_eq!(matching(&c, subtree("a/b")), []);
    assert_eq!(matching(&c, subtree("a/b_")), list(["a/b", "a/b/x", "a/b_"]));
    assert_eq!(c.delete_many(subtree("a/b_/b"))?.deleted_count, 2);
    assert_eq!(matching(&c, subtree("a")).len(), 5);
    Ok(())
}

#[test]
fn long_paths_are_indexed_whole() -> Result<()> {
    let (_db, c) = fresh();
    c.create_index(doc! { "key": { "path": "prefix" } })?;
    c.create_index(doc! { "key": { "path": 1 }, "unique": true })?;
    let path = |chain: i32, depth: i32| -> String {
        (0..=depth).map(|at| format!("/{chain}{at:035}")).collect()
    };
    c.insert_many((0..600).map(|id| doc! { "_id": id, "path": path(id / 300, id % 300) }))?;
    let twins = ["a", "b"].map(|last| "x".repeat(4999) + last);
    c.insert_many([
        doc! { "_id": "a", "path": &twins[0] },
        doc! { "_id": "b", "path": &twins[1] },
    ])?;
    assert_eq!(matching(&c, doc! { "path": &twins[1] }), list(["b"]));
    assert_eq!(matching(&c, doc! { "path": { "$above": path(0, 299) } }), list(0..299));

    let tip = path(0, 299);
    for id in 300..600 {
        c.update(id, doc! { "$set": { "path": tip.clone() + &path(1, id % 300) } })?;
    }
    assert_eq!(matching(&c, doc! { "path": { "$under": path(0, 297) } }), list(298..600));
    let near = doc! { "path": { "$under": &tip, "$maxDepth": 2 } };
    assert_eq!(matching(&c, near.clone()), list([300, 301]));
    Run::of(c.find(near).explain()).assert_proportionate(2);
    Ok(())
}

#[test]
fn string_equality_is_exact_whenever_the_index_was_made() -> Result<()> {
    for index_at in [None, Some(0), Some(3)] {
        let (_db, c) = fresh();
        for (at, name) in ["Al", "Ali", "Bo", "Cy"].into_iter().enumerate() {
            if index_at == Some(at) {
                c.create_index(doc! { "key": { "name": 1 } })?;
            }
            c.insert_one(doc! { "_id": name, "name": name, "active": false })?;
        }
        assert_eq!(matching(&c, doc! { "name": "Al" }), list(["Al"]));
        assert_eq!(matching(&c, doc! { "name": "Al", "active": true }), []);
    }
    Ok(())
}

#[test]
fn a_document_does_not_collide_with_its_own_unique_entry() -> Result<()> {
    let (_db, c) = fresh();
    c.create_index(doc! { "key": { "mail": 1 }, "unique": true })?;
    c.insert_many([doc! { "_id": 1, "mail": ["a", "a"] }, doc! { "_id": 2, "mail": "b" }])?;
    assert!(c.update(1, doc! { "$set": { "seen": true } })?);
    let taken = c.update(1, doc! { "$push": { "mail": "b" } }).unwrap_err().to_string();
    assert_eq!(taken, r#"duplicate key { "mail": "b" } in index mail_1"#);
    assert!(matches!(
        c.insert_one(doc! { "_id": 2.0, "mail": "c" }),
        Err(Error::DuplicateKey { .. })
    ));
    assert_eq!(matching(&c, doc! { "mail": { "$in": ["b", "c"] } }), list([2]));
    assert_eq!(matching(&c, doc! { "mail": "a", "seen": true }), list([1]));
    Ok(())
}

#[test]
fn an_array_index_yields_each_document_once() -> Result<()> {
    let (db, c) = fresh();
    c.create_index(doc! { "key": { "n": 1 } })?;
    let arrays = [vec![3, 4, 4], vec![4], vec![], vec![9]].into_iter().zip(0..);
    c.insert_many(arrays.map(|(n, id)| doc! { "_id": id, "n": n }).chain([doc! { "_id": 4 }]))?;
    let filter = doc! { "n": { "$gte": 3 } };
    assert_eq!(matching(&c, filter.clone()), list([0, 1, 3]));
    let page =
        |skip| doc! { "find": "c", "filter": &filter, "hint": "n_1", "skip": skip, "limit": 1 };
    let pages = (0..5).flat_map(|skip| first_batch(&db, page(skip)));
    assert_eq!(pages.map(|it| it.get_i32("_id").unwrap()).collect::<Vec<_>>(), [0, 1, 3]);
    c.update(0, doc! { "$pop": { "n": 1 } })?;
    assert_eq!(matching(&c, doc! { "n": 4 }), list([0, 1]));
    Ok(())
}

#[test]
fn a_scan_steps_over_the_gaps_that_deletes_leave() -> Result<()> {
    let c = Database::temporary()?.collection::<Document>("c");
    c.insert_many((0..2000).map(|id| doc! { "_id": id, "a_long_name": id % 7, "a": [id % 3] }))?;
    let is_deleted = |id: &i32| (300..900).contains(id) || [0, 1255, 1256, 1999].contains(id);
    c.delete_many(doc! { "_id": { "$in": list((0..2000).filter(is_deleted)) } })?;

    let filter = doc! { "a_long_name": { "$lt": 3 }, "a": 1, "_id": { "$mod": [2, 0] } };
    let expected = list((0..2000).filter(|id| !is_deleted(id) && id % 7 < 3 && id % 6 == 4));
    assert_eq!(matching(&c, filter.clone()), expected);
    for (skip, limit) in [(0, 1), (3, 2), (5, 70), (70, 1000)] {
        let found = c.find(&filter).hint(doc! { "$natural": 1 }).skip(skip).limit(limit).run()?;
        let ids: Vec<_> = found.map(|it| it.unwrap().get("_id").unwrap().clone()).collect();
        assert!(ids.iter().eq(expected.iter().skip(skip as usize).take(limit as usize)));
    }
    Ok(())
}

#[test]
fn a_sort_with_a_limit_gives_the_start_of_the_whole_order() -> Result<()> {
    let c = Database::temporary()?.collection::<Document>("c");
    let mut random = fastrand::Rng::with_seed(1);
    let mut value = || match random.u8(..6) {
        0 => Bson::from(random.f64() * 100.0),
        1 => format!("{}", random.u8(..50)).into(),
        2 => vec![random.i32(-20..120), random.i32(-20..120)].into(),
        3 if random.u8(..20) == 0 => Bson::Null,
        _ => random.i32(0..100).into(),
    };
    c.insert_many((0..1500).map(|id| doc! { "_id": id, "a": value(), "b": { "c": value() } }))?;
    for (field, direction) in [("a", 1), ("a", -1), ("b.c", 1), ("b.c", -1), ("none", 1)] {
        let sorted = || c.find(doc! {}).sort(doc! { field: direction, "_id": -1 });
        let all = sorted().run()?.collect::<Result<Vec<_>>>()?;
        for limit in [1, 20, 300] {
            let first = sorted().limit(limit).run()?.collect::<Result<Vec<_>>>()?;
            assert_eq!(first, all[..limit as usize], "{field} {direction} {limit}");
        }
    }
    Ok(())
}

#[test]
fn a_field_is_told_from_others_whose_names_begin_alike() -> Result<()> {
    let c = Database::temporary()?.collection::<Document>("c");
    let name = |length: i32| &"abcdefghijklmnopqrst"[..length as usize];
    let lengths = [17, 3, 9, 20, 7, 16, 8, 1];
    let mut document = doc! { "_id": 0, "abcdefghX": -1 };
    document.extend(lengths.map(|length| (name(length).to_owned(), Bson::from(length))));
    c.insert_one(document)?;
    for length in 1..=20 {
        let value = if lengths.contains(&length) { length.into() } else { Bson::Null };
        assert_eq!(c.count_documents(doc! { name(length): value })?, 1, "{length}");
    }
    Ok(())
}
