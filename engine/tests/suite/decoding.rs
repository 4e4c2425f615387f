//! Decoding of stored documents into Rust types: old and alternate forms, buffered types, errors.

use std::fmt::Debug;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::time::{Duration, SystemTime};

use cladedb::bson::{self, Bson, Document};
use cladedb::{Database, Error, Result, doc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use time::macros::{datetime, utc_datetime};

use crate::support::fresh;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Plain<T> {
    value: T,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Flattened<T> {
    #[serde(flatten)]
    inner: T,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged<T> {
    Only { value: T },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged<T> {
    Other { other: bool },
    Only { value: T },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Newtype<T>(T);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Point,
    Circle(u64),
    Line(i32, i32),
    Square { side: f64 },
}

fn insert_and_get<T: DeserializeOwned + 'static>(database: &Database, stored: Document) -> T {
    let collection = database.collection::<Document>("c");
    let mut document = doc! { "_id": 1 };
    document.extend(stored);
    collection.save(document).unwrap();
    collection.clone_with_type().get(1).unwrap().unwrap()
}

/// Asserts that `stored` decodes as `expected` in a plain struct and in each buffered container.
#[track_caller]
fn assert_decodes<T>(database: &Database, stored: Bson, expected: T)
where
    T: DeserializeOwned + Debug + PartialEq + 'static,
{
    let mut document = doc! { "kind": "Only" };
    document.insert("value", stored);
    let get = || document.clone();
    assert_eq!(insert_and_get::<Plain<T>>(database, get()).value, expected);
    assert_eq!(insert_and_get::<Flattened<Plain<T>>>(database, get()).inner.value, expected);
    let Tagged::Only { value } = insert_and_get::<Tagged<T>>(database, get());
    assert_eq!(value, expected);
    assert_eq!(insert_and_get::<Untagged<T>>(database, get()), Untagged::Only { value: expected });
}

/// Asserts that `value` decodes from what the `bson` crate writes, as earlier releases did.
#[track_caller]
fn assert_old_form_decodes<T>(database: &Database, value: T)
where
    T: Serialize + DeserializeOwned + Debug + PartialEq + 'static,
{
    let bytes = bson::serialize_to_vec(&Plain { value: &value }).unwrap();
    let old_form = Document::from_reader(&bytes[..]).unwrap().remove("value").unwrap();
    assert_decodes(database, old_form, value);
}

/// Asserts that `value` decodes from its old form and from what an insert writes.
#[track_caller]
fn assert_round_trips<T>(database: &Database, value: T)
where
    T: Serialize + DeserializeOwned + Clone + Debug + PartialEq + 'static,
{
    assert_old_form_decodes(database, value.clone());
    let collection = database.collection::<Tagged<T>>("tagged");
    collection.delete_many(doc! {}).unwrap();
    collection.insert_one(Tagged::Only { value: value.clone() }).unwrap();
    let mut stored = collection.clone_with_type::<Document>().find_one(doc! {}).unwrap().unwrap();
    assert_decodes(database, stored.remove("value").unwrap(), value);
}

const TIMESTAMP_TEXT: &str = "2024-02-29T12:34:56.789Z";
const TIMESTAMP_MILLISECONDS: u64 = 1_709_210_096_789;

fn make_date() -> bson::DateTime {
    bson::DateTime::from_millis(TIMESTAMP_MILLISECONDS as i64)
}

fn make_system_time() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(TIMESTAMP_MILLISECONDS)
}

#[test]
fn timestamps_round_trip_in_every_container() {
    let database = &Database::temporary().unwrap();
    assert_round_trips(database, TIMESTAMP_TEXT.parse::<chrono::DateTime<chrono::Utc>>().unwrap());
    assert_round_trips(database, TIMESTAMP_TEXT.parse::<jiff::Timestamp>().unwrap());
    assert_old_form_decodes(database, datetime!(2024-02-29 12:34:56.123456789 -03:30));
    assert_old_form_decodes(database, utc_datetime!(2024-02-29 12:34:56.123456789));
    assert_round_trips(database, make_system_time());
    assert_round_trips(database, make_date());
}

#[test]
fn addresses_round_trip_in_every_container() {
    let database = &Database::temporary().unwrap();
    let (v4, v6) = (Ipv4Addr::new(192, 0, 2, 1), Ipv6Addr::new(0x2001, 0xDB8, 0, 0, 0, 0, 0, 1));
    assert_round_trips(database, vec![IpAddr::V4(v4), IpAddr::V6(v6)]);
    assert_old_form_decodes(database, (v4, v6));
    assert_round_trips(database, Some(SocketAddr::from((v6, 80))));
    assert_old_form_decodes(database, (SocketAddrV4::new(v4, 80), SocketAddrV6::new(v6, 80, 0, 0)));
    assert_old_form_decodes(database, (v4, [192u8, 0, 2, 1]));
}

#[test]
fn ids_newtypes_and_enums_round_trip_in_every_container() {
    let database = &Database::temporary().unwrap();
    assert_round_trips(database, Newtype(uuid::Uuid::from_u128(7)));
    assert_round_trips(database, bson::Uuid::from_bytes([7; 16]));
    assert_round_trips(database, bson::oid::ObjectId::from_bytes([7; 12]));
    assert_round_trips(database, Newtype(i64::MAX as u64));
    let shapes = [Shape::Point, Shape::Circle(1), Shape::Line(1, 2), Shape::Square { side: 0.5 }];
    assert_round_trips(database, shapes.to_vec());
}

#[test]
fn bson_date_decodes_as_any_timestamp_type() {
    let (database, date) = (&Database::temporary().unwrap(), || Bson::DateTime(make_date()));
    let chrono_timestamp: chrono::DateTime<chrono::Utc> = TIMESTAMP_TEXT.parse().unwrap();
    assert_decodes(database, date(), chrono_timestamp);
    assert_decodes(database, date(), TIMESTAMP_TEXT.parse::<jiff::Timestamp>().unwrap());
    assert_decodes(database, date(), datetime!(2024-02-29 12:34:56.789 UTC));
    assert_decodes(database, date(), utc_datetime!(2024-02-29 12:34:56.789));
    assert_decodes(database, date(), make_system_time());
}

#[test]
fn binary_subtype_4_decodes_as_uuid() {
    let stored = bson::Uuid::from_bytes([7; 16]).into();
    assert_decodes(&Database::temporary().unwrap(), stored, uuid::Uuid::from_bytes([7; 16]));
}

#[test]
fn buffered_conversion_leaves_other_fields_unchanged() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Mixed {
        date: bson::DateTime,
        system_time: SystemTime,
        any: Bson,
        timestamp: jiff::Timestamp,
    }
    let date = make_date();
    let stored = doc! { "date": date, "system_time": date, "any": date, "timestamp": date };
    let decoded: Flattened<Mixed> = insert_and_get(&Database::temporary().unwrap(), stored);
    let timestamp = TIMESTAMP_TEXT.parse().unwrap();
    let expected = Mixed { date, system_time: make_system_time(), any: date.into(), timestamp };
    assert_eq!(decoded.inner, expected);
}

#[test]
fn document_field_is_not_parsed_as_extended_json() {
    let (database, _) = fresh();
    for value in
        [doc! { "k": { "$numberLong": "5", "other": 1 } }, doc! { "k": { "$numberLong": "5" } }]
    {
        let decoded: Plain<Document> = insert_and_get(&database, doc! { "value": &value });
        assert_eq!(decoded.value, value);
    }
}

#[derive(Debug, Deserialize)]
struct File {
    #[expect(dead_code, reason = "only decoded")]
    versions: Vec<Plain<u32>>,
}

const INVALID_ID: i32 = 4;

/// A root with the `_id` 0 and 100 children, of which `INVALID_ID` does not decode as a `File`.
fn create_files() -> Database {
    let database = Database::temporary().unwrap();
    let files = database.collection::<Document>("files");
    files.ensure_tree("parent").unwrap();
    files.insert_one(doc! { "_id": 0, "versions": [] }).unwrap();
    let children = (1..=100).map(|id| {
        let value = if id == INVALID_ID { -1 } else { 1 };
        doc! { "_id": id, "parent": 0, "versions": [{ "value": 1 }, { "value": value }] }
    });
    files.insert_many(children).unwrap();
    database
}

#[track_caller]
fn assert_error_location<T: Debug>(result: Result<T>) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::Conversion(_)), "{error}");
    let location = r#"collection "files": _id 4: field "versions.1.value": invalid value"#;
    assert!(error.to_string().contains(location), "{error}");
}

#[track_caller]
fn assert_cursor_continues<T: Debug + 'static>(
    cursor: Result<cladedb::Cursor<T>>,
    expected_count: usize,
) {
    let (decoded, mut errors): (Vec<_>, Vec<_>) = cursor.unwrap().partition(Result::is_ok);
    assert_eq!((decoded.len(), errors.len()), (expected_count - 1, 1));
    assert_error_location(errors.remove(0));
}

#[test]
fn decode_error_names_collection_id_and_field() {
    let files = create_files().collection::<File>("files");
    assert_error_location(files.get(INVALID_ID));
    assert_error_location(files.get_many([1, INVALID_ID]));
    assert_error_location(files.find_one(doc! { "_id": INVALID_ID }));
    assert_error_location(files.clone_with_type::<Flattened<File>>().get(INVALID_ID));
    let tree = files.ensure_tree("parent").unwrap();
    assert_error_location(tree.lowest_common_ancestor(INVALID_ID, INVALID_ID));
    assert_error_location(tree.descendants_page(0, None, 10));
}

#[test]
fn cursor_continues_after_decode_error() {
    let database = create_files();
    let files = database.collection::<File>("files");
    assert_cursor_continues(files.find(doc! {}).run(), 101);
    assert_cursor_continues(files.aggregate([doc! { "$match": {} }]).run_as::<File>(), 101);
    let tree = files.ensure_tree("parent").unwrap();
    assert_cursor_continues(tree.children(0), 100);
    assert_cursor_continues(tree.leaves(0), 100);
    assert_cursor_continues(tree.walk_typed(0, 1), 101);
    let closure = files.ensure_closure("parent").unwrap();
    assert_cursor_continues(closure.descendants(0), 100);
    let view = files.ensure_view("ids", doc! { "emit": [{ "key": "$_id" }] }).unwrap();
    assert_cursor_continues(view.query().include_docs().rows(), 101);
    let transaction = database.begin().unwrap();
    assert_cursor_continues(files.with(&transaction).find(doc! {}).run(), 101);
}
