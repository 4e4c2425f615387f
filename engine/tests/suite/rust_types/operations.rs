//! Each supported type through get, filter, sort, update and tree calls.

use std::fmt::Debug;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, SystemTime};

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use cladedb::bson::oid::ObjectId;
use cladedb::bson::{self, Bson, Document};
use cladedb::{Database, IntoId, Place, Result, Value, doc, to_bson};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Wrapper;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Node<T> {
    #[serde(rename = "_id")]
    id: T,
    parent: Option<T>,
    value: T,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged<T> {
    Fields { value: T },
    Newtype(Wrapper<T>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Flattened<T> {
    #[serde(flatten)]
    inner: Wrapper<T>,
}

trait FieldType: Serialize + DeserializeOwned + Clone + PartialEq + Debug + 'static {}

impl<T: Serialize + DeserializeOwned + Clone + PartialEq + Debug + 'static> FieldType for T {}

/// `values` has at least three elements, in strictly ascending order.
fn check_operations<T: FieldType>(values: &[T]) -> Result<()> {
    let db = Database::temporary()?;
    let nodes = db.collection::<Node<T>>("nodes");
    let tree = nodes.ensure_tree("parent")?;
    let (first, second, last) = (&values[0], &values[1], &values[values.len() - 1]);
    let create_node = |value: &T| Node {
        id: value.clone(),
        parent: (value != first).then(|| first.clone()),
        value: value.clone(),
    };
    nodes.insert_many(values.iter().rev().map(create_node))?;

    for is_indexed in [false, true] {
        if is_indexed {
            nodes.create_index(doc! { "key": { "value": 1 } })?;
        }
        for (index, value) in values.iter().enumerate() {
            assert_eq!(nodes.get(value)?, Some(create_node(value)));
            assert_eq!(nodes.find_one(doc! { "value": value })?, Some(create_node(value)));
            for (operator, expected) in
                [("$lt", index), ("$gte", values.len() - index), ("$ne", values.len() - 1)]
            {
                let count = nodes.count_documents(doc! { "value": { operator: value } })?;
                assert_eq!(count, expected as u64, "{operator} {value:?}");
            }
        }
        assert_eq!(nodes.count_documents(doc! { "value": { "$in": &values[1..3] } })?, 2);
        let sorted = nodes.find(doc! {}).sort(doc! { "value": -1 }).run()?;
        let sorted: Vec<T> = sorted.map(|node| Ok(node?.value)).collect::<Result<_>>()?;
        assert!(sorted.iter().eq(values.iter().rev()), "{sorted:?}");
    }

    assert_eq!(tree.children(first)?.count(), values.len() - 1);
    tree.move_to(last, Place::Under(second))?;
    assert_eq!(tree.parent(last)?, Some(create_node(second)));
    assert_eq!(tree.depth(last.clone())?, tree.depth(first)? + 2);
    assert_eq!(nodes.count_documents(doc! { "_id": { "$descendantOf": second } })?, 1);

    assert!(nodes.update(first, doc! { "$set": { "value": last } })?);
    assert_eq!(nodes.get(first)?.unwrap().value, *last);
    assert!(nodes.delete(last)?);

    for value in values {
        check_round_trip(&db, value, Tagged::Fields { value: value.clone() })?;
        check_round_trip(&db, value, Tagged::Newtype(Wrapper { value: value.clone() }))?;
        check_round_trip(&db, value, Flattened { inner: Wrapper { value: value.clone() } })?;
    }
    Ok(())
}

fn check_round_trip<D>(db: &Database, value: &impl Serialize, document: D) -> Result<()>
where
    D: Serialize + DeserializeOwned + PartialEq + Debug + 'static,
{
    let documents = db.collection::<D>("round_trip");
    documents.insert_one(&document)?;
    assert_eq!(documents.find_one(doc! { "value": value })?, Some(document));
    assert_eq!(documents.delete_many(doc! { "value": value })?.deleted_count, 1);
    Ok(())
}

fn parse_all<T: std::str::FromStr<Err: Debug>>(texts: &[&str]) -> Vec<T> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

const TIMESTAMPS: [&str; 6] = [
    "1969-12-31T23:59:59.999999999Z",
    "2026-01-01T00:00:00Z",
    "2026-01-01T00:00:00.500Z",
    "2026-01-01T00:00:00.500100Z",
    "2026-01-01T00:00:00.500100001Z",
    "2026-01-01T00:00:01Z",
];

#[test]
fn supports_uuids() -> Result<()> {
    let values = [1, 1 << 64, u128::MAX].map(Uuid::from_u128);
    check_operations(&values)?;
    check_operations(&values.map(|uuid| bson::Uuid::from_bytes(uuid.into_bytes())))
}

#[test]
fn supports_chrono_types() -> Result<()> {
    check_operations(&parse_all::<DateTime<Utc>>(&TIMESTAMPS))?;
    check_operations(&parse_all::<NaiveDateTime>(&TIMESTAMPS.map(|it| it.trim_end_matches('Z'))))?;
    check_operations(&parse_all::<NaiveDate>(&["0999-12-31", "2026-01-09", "2026-01-10"]))?;
    check_operations(&parse_all::<NaiveTime>(&["09:00:00", "09:00:00.5", "09:00:00.5001"]))
}

#[test]
fn supports_jiff_types() -> Result<()> {
    use jiff::civil;
    check_operations(&parse_all::<jiff::Timestamp>(&TIMESTAMPS))?;
    check_operations(&parse_all::<civil::DateTime>(
        &TIMESTAMPS.map(|it| it.trim_end_matches('Z')),
    ))?;
    check_operations(&parse_all::<civil::Date>(&["0999-12-31", "2026-01-09", "2026-01-10"]))?;
    check_operations(&parse_all::<civil::Time>(&["09:00:00", "09:00:00.5", "09:00:00.5001"]))
}

#[test]
fn supports_std_time_types() -> Result<()> {
    let durations = [Duration::new(1, 5), Duration::new(1, 999_999_999), Duration::new(2, 0)];
    check_operations(&durations)?;
    check_operations(&durations.map(|duration| SystemTime::UNIX_EPOCH + duration))
}

#[test]
fn supports_addresses() -> Result<()> {
    check_operations(&parse_all::<IpAddr>(&["9.0.0.255", "10.0.0.1", "::1", "fe80::1"]))?;
    check_operations(&parse_all::<SocketAddr>(&["9.0.0.1:80", "9.0.0.1:443", "[::1]:22"]))
}

#[test]
fn supports_primitives_newtypes_and_enums() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Newtype<T>(T);
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Level {
        Error,
        Info,
        Warning,
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    enum Key {
        Number(u64),
        Pair { left: u8, right: u8 },
    }

    check_operations(&[0, 1 << 40, i64::MAX as u64])?;
    check_operations(&[0_u8, 1, 255])?;
    check_operations(&['a', 'b', 'é'])?;
    check_operations(&["", "a", "b"].map(String::from))?;
    check_operations(&[1, 2, 3].map(|byte| ObjectId::from_bytes([byte; 12])))?;
    check_operations(&[-1, 0, 1].map(bson::DateTime::from_millis))?;
    check_operations(&[1_u64, 2, 3].map(Newtype))?;
    check_operations(&[1, 2, 3].map(Uuid::from_u128).map(Newtype))?;
    check_operations(&[Level::Error, Level::Info, Level::Warning])?;
    check_operations(&[Key::Number(9), Key::Number(10), Key::Pair { left: 0, right: 1 }])
}

#[test]
fn random_timestamps_round_trip_and_sort_in_time_order() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(13);
    let mut timestamps: Vec<DateTime<Utc>> = Vec::new();
    for _ in 0..8 {
        let seconds = random.i64(-62_000_000_000..253_000_000_000);
        for digit_count in [0, 1, 3, 6, 9] {
            let nanoseconds = random.u32(..10_u32.pow(digit_count)) * 10_u32.pow(9 - digit_count);
            timestamps.push(DateTime::from_timestamp(seconds, nanoseconds).unwrap());
        }
    }
    timestamps.sort();
    timestamps.dedup();
    for timestamp in &timestamps {
        let expected = timestamp.to_rfc3339_opts(chrono::SecondsFormat::Nanos, true);
        assert_eq!(to_bson(&expected.parse::<jiff::Timestamp>().unwrap())?, (&expected).into());
        assert_eq!(to_bson(timestamp)?, expected.into());
    }
    check_operations(&timestamps)
}

#[test]
fn delete_many_with_ne_keeps_the_documents_of_a_uuid() -> Result<()> {
    let db = Database::temporary()?;
    let (documents, owner) = (db.collection::<Wrapper<Uuid>>("documents"), Uuid::new_v4());
    documents.insert_one(Wrapper { value: owner })?;
    assert_eq!(documents.delete_many(doc! { "value": { "$ne": owner } })?.deleted_count, 0);
    let Bson::Binary(stored) = to_bson(&owner)? else { panic!("a Uuid must be binary") };
    assert_eq!(stored.subtype, bson::spec::BinarySubtype::Generic);
    Ok(())
}

#[test]
fn filter_finds_an_expired_timestamp() -> Result<()> {
    let db = Database::temporary()?;
    let sessions = db.collection::<Wrapper<DateTime<Utc>>>("sessions");
    sessions.insert_one(Wrapper { value: Utc::now() - TimeDelta::days(1) })?;
    assert_eq!(sessions.count_documents(doc! { "value": { "$lt": Utc::now() } })?, 1);
    Ok(())
}

#[test]
fn text_that_resembles_a_timestamp_is_unchanged() -> Result<()> {
    let text = "2026-01-01T00:00:00.5Z";
    assert_eq!(to_bson(&Wrapper { value: text.to_owned() })?, doc! { "value": text }.into());
    assert_eq!(to_bson(&format_args!("{text}"))?, text.into());
    Ok(())
}

#[test]
fn id_of_none_is_generated_and_explicit_null_is_kept() -> Result<()> {
    #[derive(Serialize, Deserialize)]
    struct Note {
        _id: Option<ObjectId>,
    }
    #[derive(Serialize)]
    struct FlattenedNote {
        #[serde(flatten)]
        note: Note,
    }

    let db = Database::temporary()?;
    let notes = db.collection::<Note>("notes");
    for _ in 0..3 {
        notes.save(Note { _id: None })?;
    }
    notes
        .clone_with_type::<FlattenedNote>()
        .insert_one(FlattenedNote { note: Note { _id: None } })?;
    assert_eq!(notes.count_documents(doc! { "_id": { "$type": "objectId" } })?, 4);

    notes.clone_with_type::<Document>().insert_one(doc! { "other": null, "_id": null })?;
    assert!(notes.contains(Bson::Null)?);

    let nested = db.collection::<Wrapper<Note>>("nested");
    nested.insert_one(Wrapper { value: Note { _id: None } })?;
    assert_eq!(nested.count_documents(doc! { "value": { "_id": null } })?, 1);
    assert_eq!(nested.count_documents(doc! { "value": Note { _id: None } })?, 1);
    Ok(())
}

#[test]
fn owned_and_borrowed_ids_are_equal() -> Result<()> {
    struct CustomId(u32);

    impl IntoId for CustomId {
        fn into_id(self) -> Result<Value> {
            self.0.into_id()
        }
    }

    let (number, text) = (Value::from(7), String::from("seven"));
    let db = Database::temporary()?;
    let documents = db.collection::<Document>("documents");
    documents.insert_many([doc! { "_id": &number }, doc! { "_id": &text }])?;
    assert!(documents.contains(CustomId(7))? && documents.contains(7_usize)?);
    assert!(documents.contains(&number)? && documents.contains(number.as_ref())?);
    assert!(documents.contains(&text)? && documents.contains(text.as_str())?);
    assert_eq!(documents.get_many([text.as_str()].iter())?, [Some(doc! { "_id": &text })]);
    assert!(documents.contains(number)? && documents.contains(text)?);
    Ok(())
}
