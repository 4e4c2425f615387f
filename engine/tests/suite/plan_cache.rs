//! A query of a cached shape has the plan and the results of a newly parsed one. Each thread has its
//! own cache, so a new thread gives the uncached behavior.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cladedb::bson::{Bson, Document, Regex};
use cladedb::index::keyed::{Keyed, KeyedIndex, Keys};
use cladedb::index::offer::{Offer, Request};
use cladedb::index::{Definition, DocRef, Index, IndexKind, ReadContext};
use cladedb::{Collection, Options, Result, doc};

use crate::support::fresh;

/// The `explain` output without its elapsed time, and the results.
fn run_query(
    collection: &Collection<Document>,
    filter: &Document,
    sort: &Document,
) -> (Document, Vec<Document>) {
    let find = || collection.find(filter).sort(sort).limit(20);
    let mut explained = find().explain().unwrap();
    explained.get_document_mut("executionStats").unwrap().remove("executionTimeMicros");
    (explained, find().run().unwrap().map(Result::unwrap).collect())
}

/// Returns the names of the indexes that the plan uses.
#[track_caller]
fn assert_cached_equals_uncached(
    collection: &Collection<Document>,
    filter: Document,
    sort: Document,
) -> Bson {
    let run = || run_query(collection, &filter, &sort);
    let expected = std::thread::scope(|scope| scope.spawn(run).join().unwrap());
    assert_eq!(run(), expected, "{filter} by {sort}");
    expected.0["queryPlanner"].as_document().unwrap()["winningPlan"].as_document().unwrap()["indexes"].clone()
}

fn create_skewed_collection() -> Result<Collection<Document>> {
    let (_, collection) = fresh();
    collection.insert_many((0..600).map(|id| {
        let (a, b) = if id < 300 { (0, id) } else { (id, 0) };
        doc! { "_id": id, "a": a, "b": b, "parent": (id > 0).then(|| (id - 1) / 3), "path": format!("{}/{id}", id % 9) }
    }))?;
    Ok(collection)
}

#[test]
fn cached_plan_follows_index_changes_and_skewed_operands() -> Result<()> {
    let collection = create_skewed_collection()?;
    let get_indexes =
        |a, b| assert_cached_equals_uncached(&collection, doc! { "a": a, "b": b }, doc! {});
    let list_names = |names: &[&str]| Bson::from(names.to_vec());
    assert_eq!(get_indexes(0, 7), list_names(&[]));
    collection.create_index(doc! { "key": { "a": 1 } })?;
    collection.create_index(doc! { "key": { "b": 1 } })?;
    for _ in 0..2 {
        assert_eq!(get_indexes(0, 7), list_names(&["b_1"]));
        assert_eq!(get_indexes(400, 0), list_names(&["a_1"]));
    }
    collection.drop_index("a_1")?;
    assert_eq!(get_indexes(0, 7), list_names(&["b_1"]));
    let other_database = create_skewed_collection()?;
    assert_eq!(other_database.count_documents(doc! { "a": 0, "b": 7 })?, 1);
    Ok(())
}

#[test]
fn cached_plan_rechecks_predicates_after_arrays_appear() -> Result<()> {
    let collection = create_skewed_collection()?;
    collection.create_index(doc! { "key": { "b": 1 } })?;
    let make_range = |low: i32| doc! { "b": { "$gt": low, "$lt": low + 3 } };
    assert_cached_equals_uncached(&collection, make_range(10), doc! { "b": -1 });
    assert_eq!(collection.count_documents(make_range(10))?, 2);
    collection.insert_one(doc! { "_id": -1, "b": [1, 1000] })?;
    assert_cached_equals_uncached(&collection, make_range(20), doc! { "b": -1 });
    assert_eq!(collection.count_documents(make_range(20))?, 3);
    Ok(())
}

#[test]
fn every_parameter_position_is_rebound() -> Result<()> {
    let collection = create_skewed_collection()?;
    for key in [doc! { "b": 1 }, doc! { "parent": "tree" }, doc! { "path": "prefix" }] {
        collection.create_index(doc! { "key": key })?;
    }
    for n in [5, 8, 5, 299] {
        let regex = Regex {
            pattern: format!("^{n}/").try_into().unwrap(),
            options: String::new().try_into().unwrap(),
        };
        let filters = [
            doc! { "_id": n, "a": { "$ne": n } },
            doc! { "_id": { "$in": [n, 8] } },
            doc! { "b": { "$nin": [n], "$lt": n + 2, "$not": { "$lte": n - 3 } } },
            doc! { "$or": [{ "b": n }, { "$and": [{ "a": 300 + n }, { "b": { "$all": [0] } }] }] },
            doc! { "$nor": [{ "b": { "$lt": n } }, { "a": { "$elemMatch": { "$gt": n } } }] },
            doc! { "_id": { "$descendantOf": n, "$maxDepth": n % 3 } },
            doc! { "_id": { "$subtreeOf": [n, n + 1] } },
            doc! { "path": { "$under": n.to_string() } },
            doc! { "path": &regex, "b": { "$gte": n } },
            doc! { "path": { "$in": [regex, "0/9"] } },
            doc! { "$expr": { "$eq": ["$b", n] }, "a": n - 5 },
            doc! { "b": { "$mod": [n, 1] } },
            doc! { "path": { "$lt": format!("2024-01-01T00:00:00.{n:09}Z") } },
        ];
        for filter in filters {
            assert_cached_equals_uncached(&collection, filter, doc! {});
        }
    }
    Ok(())
}

#[test]
fn open_cursors_of_one_shape_keep_their_own_operands() -> Result<()> {
    let collection = create_skewed_collection()?;
    let open_cursor = |limit: i32| collection.find(doc! { "a": 0, "b": { "$lt": limit } }).run();
    let cursors = [open_cursor(3)?, open_cursor(200)?, open_cursor(40)?];
    assert_eq!(cursors.map(Iterator::count), [3, 200, 40]);
    // More shapes than the cache holds.
    for field_number in (0..100).chain(0..100) {
        assert_eq!(
            collection.count_documents(doc! { "_id": 1, format!("f{field_number}"): null })?,
            1
        );
    }
    Ok(())
}

/// An index kind that makes no offers, and counts the requests for them.
#[derive(Clone)]
struct CountingKind(Arc<AtomicUsize>);

impl IndexKind for CountingKind {
    fn name(&self) -> &str {
        "counting"
    }

    fn version(&self) -> &str {
        "1"
    }

    fn open(&self, _: &Definition<'_>) -> Result<Box<dyn Index>> {
        Ok(Box::new(Keyed(self.clone())))
    }
}

impl KeyedIndex for CountingKind {
    fn keys(&self, _: u32, _: DocRef<'_>, _: &mut Keys) {}

    fn offers<'a>(&'a self, _: ReadContext<'a>, _: &Request<'_>) -> Result<Vec<Offer<'a>>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(Vec::new())
    }
}

#[test]
fn unique_lookup_and_sorted_page_ask_only_the_chosen_index() -> Result<()> {
    let request_count = Arc::new(AtomicUsize::new(0));
    let db = Options::new().index_kind(CountingKind(request_count.clone())).open_temporary()?;
    let nodes = db.collection::<Document>("nodes");
    nodes.create_index(doc! { "key": { "parent": "counting" } })?;
    nodes.create_index(doc! { "key": { "parent": 1, "name": 1 }, "unique": true })?;
    nodes.create_index(doc! { "key": { "modified": 1 } })?;
    nodes.insert_many(
        (0..500).map(|id| doc! { "parent": id / 10, "name": id % 10, "modified": id }),
    )?;
    assert!(nodes.find_one(doc! { "parent": 4, "name": 2 })?.is_some());
    let page = nodes.find(doc! { "modified": { "$gt": 7 } }).sort(doc! { "modified": 1 }).limit(20);
    assert_eq!(page.run()?.count(), 20);
    assert_eq!(request_count.load(Ordering::Relaxed), 0);
    assert_eq!(nodes.count_documents(doc! { "name": 2 })?, 50);
    assert_eq!(request_count.load(Ordering::Relaxed), 1);
    Ok(())
}

fn run_pipeline(
    collection: &Collection<Document>,
    stages: impl IntoIterator<Item = Document>,
) -> Vec<Document> {
    collection.aggregate(stages).run().unwrap().map(Result::unwrap).collect()
}

#[test]
fn cached_pipeline_uses_the_operands_and_the_time_of_each_call() -> Result<()> {
    let collection = create_skewed_collection()?;
    for (limit, group_id) in [(3, "x"), (9, "x"), (5, "y"), (3, "x")] {
        let group = doc! { "$group": { "_id": group_id, "last": { "$max": "$_id" } } };
        let results =
            run_pipeline(&collection, [doc! { "$match": { "_id": { "$lte": limit } } }, group]);
        assert_eq!(results, [doc! { "_id": group_id, "last": limit }]);
    }
    let read_time = || {
        run_pipeline(&collection, [doc! { "$limit": 1 }, doc! { "$project": { "now": "$$NOW" } }])
    };
    let first = read_time();
    std::thread::sleep(std::time::Duration::from_millis(2));
    assert_ne!(read_time(), first);
    Ok(())
}

/// Documents whose `key` has every kind of value, or is missing.
fn create_join_collection() -> Result<Collection<Document>> {
    let (_, collection) = fresh();
    let keys = cladedb::bson::bson!([1, 1.0, 2, "a", null, [1, 2], [], { "x": 1 }, "2024-01-01T00:00:00.500000000Z", "2024-01-01T00:00:00.5Z"]);
    let keys = keys.as_array().unwrap();
    collection.insert_many((0..33).map(|id| match keys.get(id % 11) {
        Some(key) => doc! { "_id": id, "key": key, "rank": id % 3 },
        None => doc! { "_id": id, "rank": id % 3 },
    }))?;
    collection.create_index(doc! { "key": { "key": 1 } })?;
    Ok(collection)
}

#[test]
fn correlated_lookup_planned_once_equals_one_parsed_for_each_document() -> Result<()> {
    let collection = create_join_collection()?;
    let filters = [
        doc! { "$expr": { "$eq": ["$key", "$$key"] } },
        doc! { "$expr": { "$and": [{ "$eq": ["$$rank", "$rank"] }, { "$lte": ["$key", "$$key"] }] }, "_id": { "$ne": 4 } },
        doc! { "$or": [{ "$expr": { "$eq": ["$rank", "$$key.x"] } }, { "rank": 2 }] },
        doc! { "rank": 1 },
    ];
    for (filter, has_fields) in filters.iter().flat_map(|filter| [(filter, false), (filter, true)])
    {
        let run_lookup = |projection: Document| {
            let pipeline = [
                doc! { "$match": filter },
                doc! { "$sort": { "_id": -1 } },
                doc! { "$limit": 4 },
                projection,
            ];
            let mut lookup = doc! { "from": "c", "let": { "key": "$key", "rank": "$rank" }, "pipeline": pipeline, "as": "found" };
            if has_fields {
                lookup.extend(doc! { "localField": "key", "foreignField": "key" });
            }
            run_pipeline(&collection, [doc! { "$lookup": lookup }])
        };
        // A variable in a later stage makes the pipeline be parsed for each document.
        let expected = run_lookup(doc! { "$project": { "_id": 1, "absent": "$$rank.absent" } });
        assert!(expected.iter().any(|it| !it.get_array("found").unwrap().is_empty()));
        assert_eq!(run_lookup(doc! { "$project": { "_id": 1 } }), expected, "{filter}");
    }
    Ok(())
}

#[test]
fn stages_moved_before_a_join_give_the_same_results() -> Result<()> {
    let collection = create_join_collection()?;
    let lookup = doc! { "$lookup": { "from": "c", "localField": "rank", "foreignField": "rank", "as": "same" } };
    let unwind = doc! { "$unwind": "$same" };
    let page = [
        doc! { "$match": { "rank": 1 } },
        doc! { "$sort": { "_id": -1 } },
        doc! { "$skip": 1 },
        doc! { "$limit": 2 },
    ];
    let tails = [
        page.to_vec(),
        vec![doc! { "$match": { "same._id": 4 } }, doc! { "$limit": 3 }],
        vec![doc! { "$sort": { "same.rank": -1 } }, doc! { "$limit": 3 }],
        vec![
            unwind.clone(),
            doc! { "$match": { "same.key": { "$in": [1, null] }, "rank": 2, "same": { "$exists": true } } },
        ],
        vec![
            doc! { "$unwind": { "path": "$same", "includeArrayIndex": "index" } },
            doc! { "$match": { "same.key": 2 } },
        ],
    ];
    for tail in tails {
        // No stage moves past an empty `$set`.
        let expected = run_pipeline(
            &collection,
            [vec![lookup.clone(), doc! { "$set": {} }], tail.clone()].concat(),
        );
        assert!(!expected.is_empty());
        assert_eq!(
            run_pipeline(&collection, [vec![lookup.clone()], tail.clone()].concat()),
            expected,
            "{tail:?}"
        );
    }
    let explained = collection.aggregate([&[lookup][..], &page].concat()).explain()?;
    assert_eq!(explained.get_array("laterStages")?, &["$lookup".into()]);
    assert_eq!(explained.get_document("executionStats")?.get_i64("nReturned")?, 2);
    Ok(())
}
