//! Prepared queries and updates, and the cache of parsed updates.

use cladedb::bson::{Bson, Document, Regex, bson};
use cladedb::{Error, Result, doc};

use crate::support::{all, fresh};

fn make_placeholder(number: i32) -> Document {
    doc! { "$param": number }
}

fn make_match_all_regex() -> Bson {
    Regex {
        pattern: ".*".to_owned().try_into().unwrap(),
        options: String::new().try_into().unwrap(),
    }
    .into()
}

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(result: Result<T>, expected: &str) {
    assert!(
        matches!(&result, Err(Error::InvalidArgument(it)) if it.contains(expected)),
        "{result:?}"
    );
}

#[test]
fn prepared_query_equals_the_literal_query() -> Result<()> {
    let (db, nodes) = fresh();
    nodes.create_index(doc! { "key": { "parent": "tree" } })?;
    nodes.insert_many((0..60).map(|id| {
        doc! { "_id": id, "parent": (id > 0).then(|| (id - 1) / 3), "tags": [{ "n": id % 7 }], "pair": { "a": id % 4 } }
    }))?;
    let builders: [fn(Bson, Bson) -> Document; 7] = [
        |a, b| doc! { "parent": a, "_id": { "$ne": b } },
        |a, b| doc! { "$or": [{ "_id": { "$in": [&a, 50] } }, { "parent": { "$not": { "$lt": b } } }] },
        |a, b| doc! { "_id": { "$descendantOf": a, "$maxDepth": b } },
        |a, b| doc! { "tags": { "$elemMatch": { "n": { "$gte": a, "$lte": b } } } },
        |a, b| doc! { "tags": { "$all": [{ "$elemMatch": { "n": b } }] }, "_id": { "$gt": a } },
        |a, b| doc! { "pair": { "a": a }, "_id": { "$gt": b } },
        |a, b| doc! { "$expr": { "$eq": [{ "$add": ["$parent", a] }, b] } },
    ];
    for build_filter in builders {
        let find = |filter: Document| nodes.find(filter).sort(doc! { "_id": -1 }).skip(0).limit(9);
        let prepared =
            find(build_filter(make_placeholder(0).into(), make_placeholder(1).into())).prepare()?;
        for (a, b) in [(1, 2), (0, 6), (3, 5)] {
            let expected: Vec<_> =
                find(build_filter(a.into(), b.into())).run()?.collect::<Result<_>>()?;
            assert!(!expected.is_empty());
            assert_eq!(prepared.bind((a, b)).run()?.collect::<Result<Vec<_>>>()?, expected);
            assert_eq!(
                prepared.with(&db.snapshot()).bind([a, b]).run_raw()?.count(),
                expected.len()
            );
        }
    }
    Ok(())
}

#[test]
fn bound_filter_value_is_never_an_operator() -> Result<()> {
    let (_db, users) = fresh();
    users.insert_one(doc! { "_id": 1, "name": "ann" })?;
    let operators = [bson!({ "$ne": null }), make_match_all_regex(), bson!("$name")];
    for filter in [
        doc! { "name": make_placeholder(0) },
        doc! { "$expr": { "$eq": ["$name", make_placeholder(0)] } },
    ] {
        let prepared = users.find(filter).prepare()?;
        assert_eq!(prepared.bind(["ann"]).count()?, 1);
        for operator in &operators {
            assert_eq!(prepared.bind([operator]).count()?, 0, "{operator}");
        }
    }
    let prepared = users.find(doc! { "name": { "$in": make_placeholder(0) } }).prepare()?;
    assert_eq!(prepared.bind([["bo", "ann"]]).count()?, 1);
    assert_invalid(prepared.bind([[make_match_all_regex()]]).count(), "$param 0");
    assert_invalid(prepared.bind("ann").count(), "(value,)");
    assert_invalid(prepared.bind((1, 2)).count(), "1 value(s), not 2");
    for filter in [
        doc! { "$or": [make_placeholder(0)] },
        doc! { "$and": make_placeholder(0) },
        doc! { "name": { "$not": make_placeholder(0) } },
        doc! { "name": { "$elemMatch": make_placeholder(0) } },
        doc! { "name": { "$param": 0, "$gt": 1 } },
        doc! { "name": make_placeholder(-1) },
    ] {
        assert_invalid(users.find(filter).prepare(), "$param");
    }
    assert_eq!(users.find(doc! {}).prepare()?.bind(()).count()?, 1);
    Ok(())
}

#[test]
fn bound_update_value_is_never_an_operator() -> Result<()> {
    let (db, lists) = fresh();
    lists.insert_one(doc! { "_id": 1, "items": ["a", { "k": 1, "v": 2 }] })?;
    let prepare = |update| lists.modify(doc! { "_id": make_placeholder(0) }).prepare_update(update);
    let pull = prepare(doc! { "$pull": { "items": make_placeholder(1) } })?;
    for condition in [bson!({ "$ne": null }), make_match_all_regex(), bson!({ "k": 1 })] {
        assert_eq!(pull.update_one((1, condition))?.modified_count, 0);
    }
    assert_eq!(pull.update_one((1, doc! { "k": 1, "v": 2 }))?.modified_count, 1);
    let push = prepare(doc! { "$push": { "items": make_placeholder(1) } })?;
    db.transaction(|txn| push.with(txn).update_many((1, ["b", "c"])))?;
    assert_eq!(all(&lists), [doc! { "_id": 1, "items": ["a", ["b", "c"]] }]);
    // As a modifier, this value would empty the array.
    _ = push.update_one((1, doc! { "$each": [], "$slice": 0 }));
    assert!(all(&lists)[0].get_array("items").unwrap().len() >= 2);
    assert_invalid(prepare(doc! { "$set": make_placeholder(1) }), "$param 1");
    assert_invalid(prepare(doc! { "$rename": { "items": make_placeholder(1) } }), "$param 1");
    Ok(())
}

#[test]
fn cached_update_uses_the_operands_of_each_call() -> Result<()> {
    let (_db, counters) = fresh();
    counters.insert_one(doc! { "_id": 1, "n": 0 })?;
    for step in 1..=3 {
        let update = doc! { "$set": { "z.b": step, "a": -step }, "$unset": { "x": 1 }, "$inc": { "n": step }, "$max": { "z.a": 10 * step } };
        counters.update_one(doc! { "_id": 1 }, update)?;
    }
    assert_eq!(all(&counters), [doc! { "_id": 1, "n": 6, "a": -3, "z": { "a": 30, "b": 3 } }]);
    counters.update(1, doc! { "$inc": { "n": 1 } })?;
    assert_invalid(counters.update(1, doc! { "$inc": { "n": "1" } }), "a number");
    Ok(())
}
