//! Consecutive `skip` and `limit` pages partition a result, and short pages stay cheap.

use cladedb::bson::Document;
use cladedb::{Collection, Database, Options, Result, doc};

use crate::every_plan::{ids, results_of_every_plan};
use crate::support::{first_batch, fresh};

/// `rank` has three values, `score` is unique and scattered, and `serial` follows the row order.
fn make_document(id: i32) -> Document {
    doc! {
        "_id": id, "rank": id % 3, "score": id * 7919 % 20_011, "serial": id, "block": id / 400,
        "bucket": id * 31 % 47, "tags": [id % 4, 4 + id % 5], "parent": (id > 0).then_some(id / 50),
    }
}

fn create_collection(count: i32, keys: &[Document]) -> Result<(Database, Collection<Document>)> {
    let (db, collection) = fresh();
    collection.insert_many((0..count).map(make_document))?;
    for key in keys {
        collection.create_index(doc! { "key": key })?;
    }
    Ok((db, collection))
}

/// The keys and the documents that an explained query examined.
fn count_examined(explained: &Document) -> Result<i64> {
    let stats = explained.get_document("executionStats")?;
    Ok(stats.get_i64("totalKeysExamined")? + stats.get_i64("totalDocsExamined")?)
}

/// Pages through `find`, the command and two pipelines, and returns the unpaged result.
fn assert_pages_partition(db: &Database, filter: &Document, sort: &Document) -> Result<Vec<i32>> {
    let collection = db.collection::<Document>("c");
    let find = || collection.find(filter).sort(sort);
    let run_command = |command| ids(first_batch(db, command).into_iter().map(Ok));
    let run_pipeline = |first_stages: &[Document], window: &[Document]| {
        let sort_stage = (!sort.is_empty()).then(|| doc! { "$sort": sort });
        let stages: Vec<_> = first_stages.iter().chain(&sort_stage).chain(window).collect();
        run_command(doc! { "aggregate": "c", "pipeline": stages, "cursor": {} })
    };
    let expected = ids(find().run()?)?;
    assert_eq!(expected.len() as u64, collection.count_documents(filter)?);
    // After `$project`, the pipeline sorts instead of the planner.
    let stages = [doc! { "$match": filter }, doc! { "$project": { "serial": 0 } }];
    let projected = run_pipeline(&stages, &[])?;
    let mut skip = 0;
    for limit in [1, 50, 130, 7, 400].into_iter().cycle() {
        let range = skip..expected.len().min(skip + limit);
        let case = format!("{filter} by {sort}, skip {skip}, limit {limit}");
        let page = ids(find().skip(skip as u64).limit(limit as u64).run()?)?;
        assert_eq!(page, expected[range.clone()], "{case}");
        let window = [doc! { "$skip": skip as i64 }, doc! { "$limit": limit as i64 }];
        let command = doc! {
            "find": "c", "filter": filter, "sort": sort, "skip": skip as i64, "limit": limit as i64,
        };
        assert_eq!(run_command(command)?, page, "command: {case}");
        assert_eq!(run_pipeline(&stages[..1], &window)?, page, "pipeline: {case}");
        assert_eq!(run_pipeline(&stages, &window)?, projected[range], "later stages: {case}");
        skip += limit;
        if skip >= expected.len() {
            break;
        }
    }
    Ok(expected)
}

#[test]
fn sorted_pages_order_ties_by_row_under_any_index() -> Result<()> {
    let keys = [
        doc! { "rank": 1 },
        doc! { "rank": -1 },
        doc! { "rank": 1, "score": 1 },
        doc! { "rank": -1, "tags": 1 },
        doc! { "rank": "interval", "score": "interval" },
    ];
    for key in keys {
        let (db, _) = create_collection(1000, std::slice::from_ref(&key))?;
        for direction in [1, -1] {
            let mut expected: Vec<_> = (0..1000).collect();
            expected.sort_by_key(|id| id % 3 * direction);
            let (filter, sort) = (doc! { "rank": { "$gte": 0 } }, doc! { "rank": direction });
            assert_eq!(assert_pages_partition(&db, &filter, &sort)?, expected, "{key}");
        }
    }
    Ok(())
}

#[test]
fn every_plan_orders_long_tie_groups_identically() -> Result<()> {
    let keys = [
        doc! { "rank": 1, "bucket": -1, "score": 1 },
        doc! { "block": -1, "tags": 1 },
        doc! { "bucket": 1, "rank": 1 },
        doc! { "tags": 1 },
        doc! { "parent": "tree" },
    ];
    let (_db, collection) = create_collection(1600, &keys)?;
    let cases = [
        (doc! { "rank": { "$in": [0, 2] }, "bucket": { "$gt": 9 } }, "rank"),
        (doc! { "score": { "$lt": 9000 } }, "rank"),
        (doc! { "rank": 1 }, "rank"),
        (doc! { "rank": 1 }, "bucket"),
        (doc! { "bucket": { "$in": [3, 4, 40] } }, "bucket"),
        (doc! { "tags": { "$gt": 2 } }, "block"),
        (doc! { "tags": { "$gt": 2 } }, "tags"),
        (doc! { "_id": { "$descendantOf": 0 }, "rank": 1 }, "$tree"),
    ];
    for (filter, field) in cases {
        for (direction, limit) in [(1, 40), (-1, 40), (1, 2000), (-1, 2000)] {
            let find = || collection.find(&filter).sort(doc! { field: direction }).limit(limit);
            let results = results_of_every_plan(|hint| ids(find().hint(hint).run()?));
            assert!(results.len() > 1 && results[0].len() >= 40, "{filter} by {field}");
            for (plan, result) in results.iter().enumerate() {
                assert_eq!(*result, results[0], "plan {plan}: {filter} by {field} {direction}");
            }
        }
    }
    Ok(())
}

#[test]
fn unsorted_pages_are_slices_of_the_whole_result() -> Result<()> {
    let keys = [doc! { "score": 1 }, doc! { "bucket": 1 }, doc! { "tags": 1 }];
    let (db, collection) = create_collection(1500, &keys)?;
    let filters = [
        doc! { "score": { "$gte": 100 } },
        doc! { "score": { "$gte": 5000 }, "rank": { "$ne": 1 } },
        doc! { "score": { "$lt": 6000 }, "bucket": { "$lt": 15 } },
        doc! { "tags": { "$gt": 2 } },
        doc! { "$or": [{ "score": { "$gt": 9000 } }, { "bucket": { "$lt": 20 } }] },
    ];
    for filter in filters {
        let mut result = assert_pages_partition(&db, &filter, &doc! {})?;
        let first = collection.find_one(&filter)?.expect("the filter has matches");
        assert_eq!(first.get_i32("_id")?, result[0], "{filter}");
        result.sort_unstable();
        assert_eq!(result, ids(collection.find(&filter).hint(doc! { "$natural": 1 }).run()?)?);
    }
    Ok(())
}

#[test]
fn unsorted_order_survives_deferred_index_catch_up() -> Result<()> {
    let (db, collection) = fresh();
    collection.create_index(doc! { "key": { "score": 1 }, "deferred": true })?;
    collection.insert_one(make_document(0))?;
    collection.insert_many((1..1000).map(make_document))?;
    let filter = doc! { "score": { "$lt": 2000 } };
    let read_snapshot = || -> Result<(Vec<i32>, bool)> {
        let snapshot = db.snapshot();
        let collection = snapshot.collection::<Document>("c");
        let explained = collection.find(&filter).explain()?;
        let plan = explained.get_document("queryPlanner")?.get_document("winningPlan")?;
        let page = ids(collection.find(&filter).skip(10).limit(50).run()?)?;
        Ok((page, plan.get_str("stage")? == "IXSCAN"))
    };
    let (stale_page, uses_stale_index) = read_snapshot()?;
    assert!(!uses_stale_index && stale_page.len() == 50);
    collection.find(&filter).hint("score_1").count()?;
    assert_eq!(read_snapshot()?, (stale_page, true));
    Ok(())
}

#[test]
fn sort_over_memory_budget_orders_ties_by_row() -> Result<()> {
    let db = Options::new().memory_budget(1 << 20).open_temporary()?;
    let collection = db.collection::<Document>("c");
    collection.insert_many((0..4000).map(|id| {
        doc! { "_id": id, "text": format!("{:0300}", id % 3), "score": -id }
    }))?;
    collection.create_index(doc! { "key": { "score": 1 } })?;
    let mut expected: Vec<_> = (0..4000).collect();
    expected.sort_by_key(|id| -(id % 3));
    let find = || collection.find(doc! { "score": { "$lte": 0 } }).sort(doc! { "text": -1 });
    for result in
        results_of_every_plan(|hint| ids(find().skip(1000).limit(2000).hint(hint).run()?))
    {
        assert_eq!(result, expected[1000..3000]);
    }
    Ok(())
}

#[test]
fn first_page_examines_few_keys_and_documents() -> Result<()> {
    let (_db, collection) = create_collection(12_000, &[doc! { "serial": 1 }])?;
    let late_matches = collection.find(doc! { "serial": { "$gte": 3000 } }).limit(1).explain()?;
    assert!(count_examined(&late_matches)? < 300, "{late_matches}");
    for key in [doc! { "rank": 1, "score": 1 }, doc! { "rank": 1 }] {
        collection.create_index(doc! { "key": key })?;
        for direction in [1, -1] {
            let page =
                collection.find(doc! {}).sort(doc! { "rank": direction }).limit(20).explain()?;
            assert!(count_examined(&page)? < 200, "{page}");
        }
    }
    Ok(())
}
