//! Values that have no correct stored form fail with the field path and the remedy.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use cladedb::bson::Document;
use cladedb::{Database, Error, Result, doc, to_bson};
use serde::Serialize;
use time::macros::datetime;

use super::{Wrapper, assert_error_contains};

/// Checks that `value` fails as a field, an operand and an id, and that nothing is written.
fn check_rejection<T: Serialize>(value: T, remedy: &str) -> Result<()> {
    let db = Database::temporary()?;
    let documents = db.collection::<Document>("documents");
    let original = doc! { "_id": 1 };
    documents.insert_one(&original)?;

    let nested = Wrapper { value: vec![None, Some(Wrapper { value: &value })] };
    let result = documents.clone_with_type::<Wrapper<Vec<_>>>().insert_one(nested);
    assert_error_contains(result, &["\"value.1.value\"", remedy]);
    assert_error_contains(documents.insert_one(doc! { "size": &value }), &["\"size\"", remedy]);
    let result = documents.delete_many(doc! { "size": { "$ne": &value } });
    assert_error_contains(result, &["size.$ne", remedy]);
    let result = documents.update(1, doc! { "$set": { "size": [&value] } });
    assert_error_contains(result, &["$set.size", remedy]);
    let result = documents.aggregate([doc! { "$match": { "size": &value } }]).run();
    assert_error_contains(result, &["$match.size", remedy]);
    assert_error_contains(documents.get(&value), &[remedy]);

    assert_eq!(documents.find(doc! {}).run()?.collect::<Result<Vec<_>>>()?, [original]);
    Ok(())
}

#[test]
fn rejects_integers_outside_bson_range() -> Result<()> {
    check_rejection(i64::MAX as u64 + 1, "Decimal128")?;
    check_rejection(1_i128, "BSON has no i128")?;
    check_rejection(1_u128, "BSON has no u128")
}

#[test]
fn rejects_invalid_map_keys() -> Result<()> {
    check_rejection(BTreeMap::from([(1_u32, 1)]), "convert the keys to strings")?;
    check_rejection(BTreeMap::from([("a\0b", 1)]), "zero byte")
}

#[test]
fn rejects_time_crate_tuples() -> Result<()> {
    #[derive(Serialize)]
    #[serde(transparent)]
    struct Transparent(time::OffsetDateTime);

    let timestamp = datetime!(2026-01-01 0:00 UTC);
    check_rejection(timestamp, "milliseconds_i64")?;
    check_rejection(Box::new(timestamp), "milliseconds_i64")?;
    check_rejection(Transparent(timestamp), "milliseconds_i64")?;
    check_rejection(timestamp.to_utc(), "milliseconds_i64")?;
    check_rejection(datetime!(2026-01-01 0:00), "milliseconds_i64")?;
    check_rejection(timestamp.date(), "as text")?;
    check_rejection(timestamp.time(), "as text")?;
    check_rejection(timestamp - timestamp, "std::time::Duration")
}

#[test]
fn accepts_the_remedy_for_offset_date_time() -> Result<()> {
    #[derive(Serialize)]
    struct Milliseconds(
        #[serde(with = "time::serde::timestamp::milliseconds_i64")] time::OffsetDateTime,
    );

    assert_eq!(to_bson(&Milliseconds(datetime!(1970-01-01 1:00:01.5 +1)))?, 1500_i64.into());
    Ok(())
}

#[test]
fn rejects_other_forms_that_do_not_sort() -> Result<()> {
    check_rejection(
        DateTime::parse_from_rfc3339("2026-01-01T00:00:00+02:00").unwrap(),
        "to_utc()",
    )?;
    check_rejection(DateTime::<Utc>::MAX_UTC, "0000 to 9999")?;
    check_rejection(NaiveDate::MIN, "0000 to 9999")?;
    check_rejection(chrono::NaiveDateTime::MAX, "0000 to 9999")?;
    check_rejection(TimeDelta::days(1), "std::time::Duration")?;
    check_rejection(jiff::Timestamp::MIN, "0000 to 9999")?;
    check_rejection(jiff::civil::Date::MIN, "0000 to 9999")?;
    check_rejection(jiff::ZonedDateTime::default(), "timestamp()")?;
    check_rejection(jiff::SignedDuration::ZERO, "std::time::Duration")?;
    check_rejection(Ipv4Addr::LOCALHOST, "store an IpAddr")?;
    check_rejection(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 80), "store a SocketAddr")
}

#[test]
fn rejects_unbounded_recursion() -> Result<()> {
    struct Infinite;

    impl Serialize for Infinite {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            Wrapper { value: Some(self) }.serialize(serializer)
        }
    }

    let db = Database::temporary()?;
    let documents = db.collection::<Infinite>("documents");
    assert!(matches!(documents.insert_one(Infinite), Err(Error::LimitExceeded(_))));
    assert_error_contains(documents.count_documents(doc! { "value": Infinite }), &["100 levels"]);
    Ok(())
}

#[test]
fn rejects_a_document_that_is_not_a_struct_or_map() -> Result<()> {
    let db = Database::temporary()?;
    assert_error_contains(db.collection::<Vec<i32>>("lists").insert_one(vec![1]), &["a struct"]);
    Ok(())
}
