//! The expression operators and accumulators at the edges that the conformance files leave out.

use cladedb::bson::{Bson, DateTime, Decimal128, Document, bson};
use cladedb::{Collection, Result, doc};

use crate::support::{fresh, numbered};

fn aggregate(collection: &Collection<Document>, stages: Vec<Document>) -> Result<Vec<Document>> {
    collection.aggregate(stages).run()?.collect()
}

fn evaluate(collection: &Collection<Document>, expression: &Bson) -> Result<Option<Bson>> {
    let stage = doc! { "$project": { "value": expression.clone() } };
    Ok(aggregate(collection, vec![stage])?[0].remove("value"))
}

fn parse_date(text: &str) -> Bson {
    DateTime::parse_rfc3339_str(text).unwrap().into()
}

fn parse_decimal(text: &str) -> Bson {
    text.parse::<Decimal128>().unwrap().into()
}

#[test]
fn operators_return_the_expected_values() {
    let (_db, collection) = fresh();
    collection.insert_many(numbered(0..1)).unwrap();
    // A Saturday, on the day before daylight saving time begins in New York.
    let date = parse_date("2024-03-09T17:30:00.250Z");
    let zone = "America/New_York";
    let cases = bson!([
        [{ "$round": [2.5, 0] }, 2.0],
        [{ "$round": [2.675, 2] }, 2.67],
        [{ "$round": [1250, -2] }, 1200],
        [{ "$round": [parse_decimal("1.235"), 2] }, parse_decimal("1.24")],
        [{ "$trunc": [-1.99, 1] }, -1.9],
        [{ "$floor": parse_decimal("-1.5") }, parse_decimal("-2")],
        [{ "$pow": [2, 40] }, 1_i64 << 40],
        [{ "$pow": [-1, -3] }, -1],
        [{ "$pow": [2, -1] }, 0.5],
        [[{ "$sqrt": 9 }, { "$exp": 0 }, { "$ln": 1 }, { "$log10": 100 }], [3.0, 1.0, 0.0, 2.0]],
        [{ "$range": [5, 0, -2] }, [5, 3, 1]],
        [{ "$indexOfArray": [[1, 2, 1], 1, 1] }, 2],
        [{ "$indexOfCP": ["éaéa", "a", 2] }, 3],
        [{ "$indexOfCP": ["a", "", 2] }, -1],
        [{ "$strLenBytes": "é" }, 2],
        [{ "$ltrim": { "input": "xyax", "chars": "yx" } }, "ax"],
        [{ "$rtrim": { "input": " a\u{a0}" } }, " a"],
        [{ "$arrayToObject": [[["a", 1], ["b", 2], ["a", 3]]] }, { "a": 3, "b": 2 }],
        [{ "$setUnion": [[1, 1.0], [2_i64, 2]] }, [1, 2_i64]],
        [{ "$let": { "vars": { "a": "$absent", "b": 2 }, "in": [{ "$type": "$$a" }, "$$b"] } }, ["missing", 2]],
        [{ "$toString": 2.5 }, "2.5"],
        [{ "$toDecimal": 2.5 }, parse_decimal("2.50000000000000")],
        [{ "$toDate": "2024-03-09T12:30:00.250-05:00" }, date.clone()],
        [{ "$toDate": "2024-03-09" }, parse_date("2024-03-09T00:00:00Z")],
        [{ "$toString": { "$toObjectId": "0123456789abcdef01234567" } }, "0123456789abcdef01234567"],
        [{ "$type": { "$convert": { "input": "1e999", "to": 1, "onError": "$$REMOVE" } } }, "missing"],
        [{ "$hour": { "date": date.clone(), "timezone": "+05:30" } }, 23],
        [{ "$hour": { "date": date.clone(), "timezone": "$absent" } }, null],
        [[{ "$week": date.clone() }, { "$isoWeek": date.clone() }, { "$dayOfYear": [date.clone()] }], [9, 10, 69]],
        [{ "$millisecond": parse_date("1969-12-31T23:59:59.750Z") }, 750],
        [{ "$dateToString": { "date": date.clone() } }, "2024-03-09T17:30:00.250Z"],
        [{ "$dateToString": { "date": date.clone(), "timezone": zone, "format": "%w %U %z %Z %b%%" } }, "7 09 -0500 -300 Mar%"],
        [{ "$dateAdd": { "startDate": date.clone(), "unit": "day", "amount": 1, "timezone": zone } }, parse_date("2024-03-10T16:30:00.250Z")],
        [{ "$dateSubtract": { "startDate": parse_date("2024-03-31T00:00:00Z"), "unit": "month", "amount": 1 } }, parse_date("2024-02-29T00:00:00Z")],
        [{ "$dateTrunc": { "date": date.clone(), "unit": "week", "startOfWeek": "Mon" } }, parse_date("2024-03-04T00:00:00Z")],
        [{ "$dateDiff": { "startDate": date, "endDate": parse_date("2024-03-10T00:00:00Z"), "unit": "week" } }, 1_i64],
    ]);
    for case in cases.as_array().unwrap() {
        let [expression, expected] = &case.as_array().unwrap()[..] else { unreachable!() };
        assert_eq!(
            evaluate(&collection, expression).unwrap().as_ref(),
            Some(expected),
            "{expression}"
        );
    }
}

#[test]
fn errors_name_their_cause() {
    let (_db, collection) = fresh();
    collection.insert_many(numbered(0..1)).unwrap();
    let date = DateTime::from_millis(0);
    for (expression, expected) in [
        (bson!({ "$dateParts": 1 }), "unknown expression operator"),
        (bson!({ "$trim": { "input": "a", "characters": "a" } }), "characters"),
        (bson!({ "$dateTrunc": { "date": date } }), "unit"),
        (bson!({ "$year": { "date": date, "timezone": "Mars/Olympus" } }), "Mars/Olympus"),
        (bson!({ "$year": DateTime::MAX }), "9999"),
        (bson!({ "$dateAdd": { "startDate": date, "unit": "year", "amount": i64::MAX } }), "9999"),
        (bson!({ "$dateToString": { "date": date, "format": "%Q" } }), "%Q"),
        (bson!({ "$toInt": "1.5" }), "converts to int"),
        (bson!({ "$round": [i64::MAX, -1] }), "64 bits"),
        (bson!({ "$switch": { "branches": [{ "case": false, "then": 1 }] } }), "no default"),
        (bson!({ "$range": [0, i32::MAX] }), "16 MiB"),
        (bson!({ "$arrayToObject": [[["a\0", 1]]] }), "NUL"),
        (
            bson!({ "$reduce": { "input": { "$range": [0, 100_000] }, "initialValue": 0, "in": ["$$value"] } }),
            "nest",
        ),
    ] {
        let message = evaluate(&collection, &expression).unwrap_err().to_string();
        assert!(message.contains(expected), "{expression}: {message}");
    }
}

#[test]
fn ranked_accumulators_and_buckets_follow_the_sort() {
    let (_db, collection) = fresh();
    collection.insert_many(numbered([2, 0, 4, 1, 3])).unwrap();
    let group = doc! { "$group": {
        "_id": null,
        "top": { "$top": { "sortBy": { "_id": -1 }, "output": "$_id" } },
        "bottom": { "$bottomN": { "n": 2, "sortBy": { "_id": -1 }, "output": "$_id" } },
    } };
    assert_eq!(
        aggregate(&collection, vec![group]).unwrap(),
        [doc! { "_id": null, "top": 4, "bottom": [1, 0] }]
    );

    let count_buckets = |boundaries: &[i32]| {
        aggregate(
            &collection,
            vec![doc! { "$bucket": { "groupBy": "$_id", "boundaries": Bson::from(boundaries) } }],
        )
    };
    assert_eq!(
        count_buckets(&[0, 2, 5]).unwrap(),
        [doc! { "_id": 0, "count": 2 }, doc! { "_id": 2, "count": 3 }]
    );
    assert!(count_buckets(&[0, 4]).unwrap_err().to_string().contains("without a default"));
    assert!(count_buckets(&[5, 0]).unwrap_err().to_string().contains("ascending"));
}

#[test]
fn a_facet_has_the_same_results_with_and_without_buffering() {
    let (db, collection) = fresh();
    collection.insert_many(numbered(0..9)).unwrap();
    db.collection::<Document>("other").insert_many(numbered(20..23)).unwrap();
    let filter = doc! { "$match": { "_id": { "$gte": 5 } } };
    let facet = doc! { "$facet": {
        "last": [{ "$match": { "_id": { "$lt": 8 } } }, { "$sort": { "_id": -1 } }, { "$limit": 1 }],
        "total": [{ "$unionWith": { "coll": "other", "pipeline": [{ "$limit": 2 }] } }, { "$count": "n" }],
    } };
    let expected = [doc! { "last": [{ "_id": 7 }], "total": [{ "n": 6 }] }];
    assert_eq!(aggregate(&collection, vec![filter.clone(), facet.clone()]).unwrap(), expected);
    assert_eq!(
        aggregate(&collection, vec![filter, doc! { "$limit": 99 }, facet.clone()]).unwrap(),
        expected
    );
    assert!(aggregate(&collection, vec![doc! { "$facet": { "nested": [facet] } }]).is_err());
}
