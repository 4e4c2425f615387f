//! Nine-digit timestamp operands against BSON dates and the shorter fractions that release 0.1.0 stored.

use std::cmp::Ordering;

use cladedb::bson::{Bson, DateTime, Document};
use cladedb::{Collection, Error, doc};

use crate::support::{all, assert_sound, fresh};

/// Seconds and nanoseconds.
type Instant = (u32, u32);

const OLD: &str = "2024-05-01T10:00:07.500Z";
const NEW: &str = "2024-05-01T10:00:07.500000000Z";

fn format_instant((seconds, nanoseconds): Instant, digit_count: usize) -> String {
    let fraction = format!(".{nanoseconds:09}");
    let fraction = if digit_count == 0 { "" } else { &fraction[..=digit_count] };
    format!("2024-05-01T10:00:{seconds:02}{fraction}Z")
}

/// Few distinct digits, so that one instant is often a truncation of another.
fn generate_instant(random: &mut fastrand::Rng) -> Instant {
    let fractions = [0, 1, 500_000_000, 500_100_000, 500_100_010, 500_100_011, 50_000_000, 999];
    (random.u32(7..9), fractions[random.usize(..fractions.len())])
}

/// Formats with any fraction width that loses no digit.
fn format_at_random_width(random: &mut fastrand::Rng, instant: Instant) -> String {
    let minimum = format!("{:09}", instant.1).trim_end_matches('0').len();
    format_instant(instant, random.usize(minimum..=9))
}

fn find_ids(collection: &Collection<Document>, filter: &Document, hint: Option<&str>) -> Vec<i32> {
    let mut find = collection.find(filter.clone());
    if let Some(index) = hint {
        find = find.hint(index);
    }
    let mut ids: Vec<_> =
        find.run().unwrap().map(|it| it.unwrap().get_i32("_id").unwrap()).collect();
    ids.sort_unstable();
    ids
}

type Accepts = fn(Ordering) -> bool;

const COMPARISONS: [(&str, Accepts); 6] = [
    ("$eq", Ordering::is_eq),
    ("$ne", Ordering::is_ne),
    ("$lt", Ordering::is_lt),
    ("$lte", Ordering::is_le),
    ("$gt", Ordering::is_gt),
    ("$gte", Ordering::is_ge),
];

#[test]
fn comparisons_follow_time_order_with_and_without_indexes() {
    check_comparisons(generate_instant, |random, it| format_at_random_width(random, it).into());
}

#[test]
fn comparisons_follow_time_order_across_dates_and_text() {
    check_comparisons(
        |random| (random.u32(7..9), [0, 1_000_000, 500_000_000][random.usize(..3)]),
        |random, instant| {
            let text = format_at_random_width(random, instant);
            if random.bool() {
                text.into()
            } else {
                DateTime::parse_rfc3339_str(text).unwrap().into()
            }
        },
    );
}

fn check_comparisons(
    generate_instant: fn(&mut fastrand::Rng) -> Instant,
    encode_instant: fn(&mut fastrand::Rng, Instant) -> Bson,
) {
    let mut random = fastrand::Rng::with_seed(13);
    let rows: Vec<[Instant; 3]> =
        (0..120).map(|_| std::array::from_fn(|_| generate_instant(&mut random))).collect();
    let documents: Vec<_> = (0..)
        .zip(&rows)
        .map(|(id, row): (i32, _)| {
            let [a, b, c] = row.map(|it| encode_instant(&mut random, it));
            doc! { "_id": id, "at": &a, "list": [&a, &b], "nested": { "a": a, "b": b, "c": c } }
        })
        .collect();
    let ((_scan_db, scanned), (db, indexed)) = (fresh(), fresh());
    for field in ["at", "list", "nested"] {
        indexed.create_index(doc! { "key": { field: 1 }, "name": field }).unwrap();
    }
    scanned.insert_many(&documents).unwrap();
    indexed.insert_many(&documents).unwrap();

    let check = |field: &str, filter: Document, model: &dyn Fn(&[Instant; 3]) -> bool| {
        let expected: Vec<i32> =
            (0..).zip(&rows).filter(|(_, row)| model(row)).map(|(id, _)| id).collect();
        assert_eq!(find_ids(&scanned, &filter, None), expected, "scan of {filter}");
        assert_eq!(find_ids(&indexed, &filter, None), expected, "plan for {filter}");
        assert_eq!(find_ids(&indexed, &filter, Some(field)), expected, "hint for {filter}");
        assert_eq!(indexed.count_documents(&filter).unwrap(), expected.len() as u64, "{filter}");
    };
    for operand in &rows[..40] {
        let [a, b, c] = operand.map(|it| format_instant(it, 9));
        for (name, accepts) in COMPARISONS {
            let passes = |stored: &Instant| accepts(stored.cmp(&operand[0]));
            check("at", doc! { "at": { name: &a } }, &|row| passes(&row[0]));
            check("at", doc! { "at": { "$not": { name: &a } } }, &|row| !passes(&row[0]));
            check("at", doc! { "$expr": { name: ["$at", &a] } }, &|row| passes(&row[0]));
            let any_element = |row: &[Instant; 3]| row[..2].iter().any(passes);
            check("list", doc! { "list": { "$elemMatch": { name: &a } } }, &any_element);
            if name != "$ne" {
                check("list", doc! { "list": { name: &a } }, &any_element);
            }
            let nested = doc! { "nested": { name: { "a": &a, "b": &b, "c": &c } } };
            check("nested", nested, &|row| accepts(row.cmp(operand)));
        }
        let is_listed = |row: &[Instant; 3]| operand[..2].contains(&row[0]);
        check("at", doc! { "at": { "$in": [&a, &b] } }, &is_listed);
        check("at", doc! { "at": { "$nin": [&a, &b] } }, &|row| !is_listed(row));
        check("at", doc! { "$expr": { "$in": ["$at", [&a, &b]] } }, &is_listed);
        check("list", doc! { "list": [&a, &b] }, &|row| row[..2] == operand[..2]);
    }
    assert_sound(&db);
}

#[test]
fn delete_many_with_ne_keeps_the_equal_timestamp() {
    let (_db, events) = fresh();
    let kept = doc! { "_id": 1, "at": OLD };
    events.insert_many([&kept, &doc! { "_id": 2, "at": "2024-05-01T10:00:07Z" }]).unwrap();
    assert_eq!(events.delete_many(doc! { "at": { "$ne": NEW } }).unwrap().deleted_count, 1);
    assert_eq!(all(&events), [kept]);
}

#[test]
fn equality_matches_an_operand_with_too_many_representations_to_list() {
    let (_db, events) = fresh();
    let build_span = |at: &str| Bson::from(vec![at; 5]);
    events.insert_one(doc! { "_id": 1, "spans": [build_span(OLD)] }).unwrap();
    for filter in
        [doc! { "spans": build_span(NEW) }, doc! { "spans": { "$in": [build_span(NEW)] } }]
    {
        assert_eq!(find_ids(&events, &filter, None), [1]);
    }
    events.update(1, doc! { "$addToSet": { "spans": { "$each": [build_span(NEW), 3] } } }).unwrap();
    assert_eq!(all(&events), [doc! { "_id": 1, "spans": [build_span(OLD), 3] }]);
    events.update(1, doc! { "$pullAll": { "spans": [build_span(NEW)] } }).unwrap();
    assert_eq!(all(&events), [doc! { "_id": 1, "spans": [3] }]);
}

#[test]
fn partial_index_with_timestamp_bound_does_not_change_results() {
    let (db, events) = fresh();
    let definition =
        doc! { "key": { "at": 1 }, "partialFilterExpression": { "at": { "$gt": NEW } } };
    events.create_index(definition).unwrap();
    let stored = ["2024-05-01T10:00:07Z", OLD, "2024-05-01T10:00:07.501Z", "2024-05-01T10:00:09Z"];
    events
        .insert_many((0..).zip(stored).map(|(id, at): (i32, _)| doc! { "_id": id, "at": at }))
        .unwrap();
    assert_eq!(find_ids(&events, &doc! { "at": { "$gt": NEW } }, None), [2, 3]);
    assert_eq!(find_ids(&events, &doc! { "at": { "$gte": NEW } }, None), [1, 2, 3]);
    assert_eq!(find_ids(&events, &doc! { "at": OLD }, None), [1]);
    assert_sound(&db);
}

#[test]
fn update_operators_compare_by_time() {
    let (_db, events) = fresh();
    let (earlier, later) = ("2024-05-01T10:00:07Z", "2024-05-01T10:00:07.500000001Z");
    let lists =
        doc! { "_id": 1, "pull": [OLD, earlier], "all": [OLD], "set": [OLD], "each": [OLD] };
    events.insert_many([lists, doc! { "_id": 2, "min": OLD, "max": OLD }]).unwrap();
    let update = doc! {
        "$pull": { "pull": NEW },
        "$pullAll": { "all": [NEW] },
        "$addToSet": { "set": NEW, "each": { "$each": [NEW, later] } },
    };
    events.update(1, update).unwrap();
    events.update(2, doc! { "$min": { "min": later }, "$max": { "max": later } }).unwrap();
    let expected = [
        doc! { "_id": 1, "pull": [earlier], "all": [], "set": [OLD], "each": [OLD, later] },
        doc! { "_id": 2, "min": OLD, "max": later },
    ];
    assert_eq!(all(&events), expected);
}

#[test]
fn upsert_matches_the_old_form_and_inserts_the_new_form() {
    let (_db, events) = fresh();
    let increment = |at: &str| {
        events
            .modify(doc! { "at": at })
            .upsert(true)
            .update_one(doc! { "$inc": { "n": 1 } })
            .unwrap();
    };
    let other = "2024-05-01T10:00:08.000000000Z";
    events.insert_one(doc! { "_id": 1, "at": OLD }).unwrap();
    increment(NEW);
    increment(other);
    let documents = all(&events);
    assert_eq!(documents[0], doc! { "_id": 1, "at": OLD, "n": 1 });
    assert_eq!((documents.len(), documents[1].get_str("at").unwrap()), (2, other));
}

#[test]
fn reads_and_writes_by_timestamp_id_find_the_old_form() {
    let (db, events) = fresh();
    events.insert_one(doc! { "_id": OLD, "n": 1 }).unwrap();
    assert!(events.contains(NEW).unwrap());
    assert_eq!(events.get(NEW).unwrap(), Some(doc! { "_id": OLD, "n": 1 }));
    assert_eq!(events.get_many([NEW]).unwrap(), [events.get(OLD).unwrap()]);
    assert!(!events.contains("2024-05-01T10:00:07.500000001Z").unwrap());
    assert!(matches!(events.insert_one(doc! { "_id": NEW }), Err(Error::DuplicateKey { .. })));
    assert!(events.update(NEW, doc! { "$inc": { "n": 1 } }).unwrap());
    assert_eq!(all(&events), [doc! { "_id": OLD, "n": 2 }]);
    events.replace_one(doc! { "_id": NEW }, doc! { "_id": NEW, "n": 3 }).unwrap();
    assert_eq!(all(&events), [doc! { "_id": OLD, "n": 3 }]);
    events.save(doc! { "_id": NEW, "n": 4 }).unwrap();
    assert_eq!(all(&events), [doc! { "_id": OLD, "n": 4 }]);
    assert_sound(&db);
    assert!(events.delete(NEW).unwrap());
}

#[test]
fn hierarchy_operator_starts_at_the_old_form() {
    let (_db, events) = fresh();
    events.create_index(doc! { "key": { "parent": "tree" } }).unwrap();
    events.insert_many([doc! { "_id": OLD }, doc! { "_id": 1, "parent": OLD }]).unwrap();
    assert_eq!(find_ids(&events, &doc! { "_id": { "$descendantOf": NEW } }, None), [1]);
}

/// Stores each of the ascending `values` with the `bson` crate's serializer, as release 0.1.0 did,
/// and uses each as an operand.
fn check_typed_operands<T: serde::Serialize>(values: &[T]) {
    let (_db, events) = fresh();
    for (id, value) in (0..).zip(values) {
        let stored = cladedb::bson::serialize_to_bson(value).unwrap();
        events.insert_one(doc! { "_id": id, "at": stored }).unwrap();
    }
    for (index, value) in (0..).zip(values) {
        for (name, accepts) in COMPARISONS {
            let expected: Vec<i32> =
                (0..values.len() as i32).filter(|id| accepts(id.cmp(&index))).collect();
            let filter = doc! { "at": { name: value } };
            assert_eq!(find_ids(&events, &filter, None), expected, "{filter}");
        }
    }
}

#[test]
fn chrono_and_jiff_operands_match_the_old_stored_forms() {
    let fractions = [0, 1, 500_000_000, 500_100_000, 500_100_010, 500_100_011];
    let utc = fractions.map(|it| chrono::DateTime::from_timestamp(1_700_000_000, it).unwrap());
    check_typed_operands(&utc);
    check_typed_operands(&utc.map(|it| it.naive_utc()));
    check_typed_operands(&utc.map(|it| it.time()));
    let texts = utc.map(|it| it.to_rfc3339());
    check_typed_operands(&texts.map(|it| it.parse::<jiff::Timestamp>().unwrap()));
}

#[test]
fn date_matches_its_millisecond_under_partial_and_interval_indexes() {
    let date = DateTime::parse_rfc3339_str(OLD).unwrap();
    let operand = "2024-05-01T10:00:07.500999999Z";
    for definition in [
        doc! { "key": { "at": -1 } },
        doc! { "key": { "at": "interval", "end": "interval" } },
        doc! { "key": { "at": 1 }, "partialFilterExpression": { "at": { "$gt": NEW } } },
        doc! { "key": { "at": 1 }, "partialFilterExpression": { "at": { "$gte": date } } },
    ] {
        let (db, events) = fresh();
        events.create_index(definition).unwrap();
        events.insert_one(doc! { "_id": 1, "at": date, "end": date }).unwrap();
        events.insert_one(doc! { "_id": 2, "at": operand, "end": operand }).unwrap();
        events.insert_many((3..200).map(|id| doc! { "_id": id, "at": 0, "end": 1 })).unwrap();
        for name in ["$eq", "$lte", "$gte"] {
            assert_eq!(find_ids(&events, &doc! { "at": { name: operand } }, None), [1, 2]);
        }
        assert_eq!(find_ids(&events, &doc! { "at": { "$gt": NEW } }, None), [2]);
        assert_sound(&db);
    }
}

#[test]
fn sorted_range_with_limit_examines_only_its_page() {
    let (_db, events) = fresh();
    events.create_index(doc! { "key": { "at": 1 } }).unwrap();
    let create_event = |id: u32| doc! { "_id": id, "at": format_instant((8, id), 9) };
    events.insert_many((0..1000).map(create_event)).unwrap();
    for direction in [1, -1] {
        let page = events.find(doc! { "at": { "$gt": NEW } }).sort(doc! { "at": direction });
        let plan = page.limit(3).explain().unwrap();
        let statistics = plan.get_document("executionStats").unwrap();
        let examined_count = statistics.get("totalDocsExamined").unwrap().to_string();
        assert_eq!(examined_count, "3", "{plan}");
    }
}

#[test]
fn date_field_decodes_from_text_and_other_fields_are_unchanged() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Event {
        raw: Bson,
        at: DateTime,
        text: String,
        history: Vec<Option<DateTime>>,
    }
    let (_db, events) = fresh();
    let date = DateTime::parse_rfc3339_str(OLD).unwrap();
    events.insert_one(doc! { "_id": 1, "raw": NEW, "at": DateTime::MIN, "text": NEW }).unwrap();
    let at: chrono::DateTime<chrono::Utc> = "2024-05-01T10:00:07.5009Z".parse().unwrap();
    let history = doc! { "$set": { "at": at, "history": [date, at, null, "1969-12-31T23:59:59.999500000Z"] } };
    events.update(1, history).unwrap();
    let history = vec![Some(date), Some(date), None, Some(DateTime::from_millis(-1))];
    let expected = Event { raw: NEW.into(), at: date, text: NEW.into(), history };
    assert_eq!(events.clone_with_type::<Event>().get(1).unwrap(), Some(expected));
}
