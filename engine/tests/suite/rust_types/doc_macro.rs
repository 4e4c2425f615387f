//! `cladedb::doc!` accepts all that `bson::doc!` does, with the same result.

use std::collections::HashSet;

use cladedb::bson::oid::ObjectId;
use cladedb::bson::{self, Bson, Document};
use cladedb::{doc, to_bson};

macro_rules! assert_same_document {
    ($($fields:tt)*) => { assert_eq!(doc! { $($fields)* }, bson::doc! { $($fields)* }) };
}

#[derive(Clone)]
struct OnlyIntoBson;

impl From<OnlyIntoBson> for Bson {
    fn from(_: OnlyIntoBson) -> Self {
        Self::Int32(7)
    }
}

#[test]
fn agrees_with_the_bson_macro() {
    let (name, id, null_count) = (String::from("name"), ObjectId::new(), 2);
    assert_same_document! {}
    assert_same_document! { "a": 1, "b": -1.5, "c": 1_u32, "d": u32::MAX, "e": 0.5_f32, "f": true, }
    assert_same_document! { "a": null, "b": [], "c": {}, "d": [null, [1, {}], { "e": [2,] },] }
    assert_same_document! { &name: &name, name.repeat(2): id, ("a"): &id, format!("{}", 1): &&name }
    assert_same_document! { std::env::consts::OS: null_count + 1, "b": if id == id { 1 } else { 2 } }
    assert_same_document! { "a": Some(1), "b": None::<&str>, "c": vec!["x"], "d": &[1_u32, 2][..] }
    assert_same_document! { "a": HashSet::from([1]), "b": ([1, 2]), "c": &mut 1, "d": Bson::MaxKey }
    assert_same_document! { "a": OnlyIntoBson, "b": vec![OnlyIntoBson], "c": [&OnlyIntoBson] }
    assert_same_document! { "a": doc! { "$oid": "text" }, "b": vec![Document::new()], "a": 2 }
}

#[test]
fn accepts_generic_values() {
    fn wrap_convertible(value: impl Into<Bson>) -> Document {
        doc! { "value": value }
    }
    assert_eq!(wrap_convertible("text"), bson::doc! { "value": "text" });
}

#[test]
fn accepts_an_integer_whose_type_is_inferred_later() {
    for index in 0..1 {
        assert_eq!(doc! { "index": index }, bson::doc! { "index": 0_i64 });
        assert_eq!(["first"].split_at(index).1, ["first"]);
    }
}

#[test]
fn prefers_serialize_to_into_bson() {
    #[derive(serde::Serialize)]
    struct Both(u8);

    impl From<Both> for Bson {
        fn from(_: Both) -> Self {
            Self::Null
        }
    }

    assert_eq!(doc! { "a": Both(1), "b": vec![Some(Both(2))] }, bson::doc! { "a": 1, "b": [2] });
    let (uuid, now) = (uuid::Uuid::new_v4(), chrono::Utc::now());
    let expected = bson::doc! { "a": to_bson(&uuid).unwrap(), "b": [to_bson(&now).unwrap()] };
    assert_eq!(doc! { "a": uuid, "b": [now] }, expected);
}
