//! Seeded comparisons with the `bson` crate's deserializer, and decoding of malformed bytes.

use std::collections::BTreeMap;
use std::fmt::Debug;

use bson::oid::ObjectId;
use bson::{Binary, Bson, DateTime, Document, RawArrayBuf, RawBson, RawDocumentBuf, doc};
use fastrand::Rng;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::document::borrowed::DocRef;
use crate::document::builder::DocBuilder;
use crate::document::samples;

#[derive(Debug, Deserialize)]
struct Field<T> {
    a: T,
}

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "compared through Debug")]
#[allow(clippy::large_enum_variant, reason = "the variants mirror unboxed application types")]
enum External {
    #[serde(rename = "a")]
    Newtype(i64),
    #[serde(rename = "ab")]
    Struct { a: Option<f64> },
    #[serde(rename = "é")]
    Tuple(Bson, Bson),
    #[serde(rename = "")]
    Unit,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
#[expect(dead_code, reason = "compared through Debug")]
enum Untagged {
    Integer(u32),
    Sequence(Vec<Untagged>),
    Map(BTreeMap<String, Untagged>),
    Other(Bson),
}

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "compared through Debug")]
struct Flattened {
    a: Option<Bson>,
    #[serde(flatten)]
    remaining: Document,
}

/// Asserts that both deserializers give the same result for `T`, and that some samples decode.
fn assert_agreement<T: DeserializeOwned + Debug>() {
    let mut success_count = 0;
    for seed in 0..2000 {
        let mut rng = Rng::with_seed(seed);
        let document = doc! { "a": samples::value(&mut rng, 2), "b": samples::value(&mut rng, 1) };
        let bytes = DocBuilder::encode(&document).unwrap();
        let expected = bson::deserialize_from_slice::<Field<T>>(&bytes).ok();
        let actual = DocRef::stored(&bytes).decode::<Field<T>>().ok();
        let type_name = std::any::type_name::<T>();
        assert_eq!(format!("{actual:?}"), format!("{expected:?}"), "{type_name}, seed {seed}");
        success_count += u32::from(actual.is_some());
    }
    assert!(success_count > 0, "no sample decodes as {}", std::any::type_name::<T>());
}

macro_rules! assert_agreement {
    ($($target:ty),*) => { $(assert_agreement::<$target>();)* };
}

#[test]
fn standard_types_agree_with_bson_crate() {
    assert_agreement!(i8, u32, i64, u64, f64, bool, String, (), Option<i32>, Vec<f64>, (f64, f64));
    assert_agreement!(BTreeMap<String, Bson>, External, Untagged, Flattened);
}

#[test]
fn bson_types_agree_with_bson_crate() {
    assert_agreement!(Bson, Document, ObjectId, DateTime, Binary, bson::Decimal128, bson::Regex);
    assert_agreement!(bson::Timestamp, RawBson, RawDocumentBuf, RawArrayBuf);
}

#[test]
fn extended_json_names_decode_as_stored() {
    for stored in [
        doc! { "k": { "$numberLong": "5", "other": 1 } },
        doc! { "k": [{ "$numberLong": "5" }] },
        doc! { "$oid": "not hexadecimal" },
    ] {
        let bytes = doc! { "a": &stored }.to_vec().unwrap();
        let document = DocRef::stored(&bytes);
        assert_eq!(document.decode::<Field<Document>>().unwrap().a, stored);
        assert_eq!(
            document.decode::<Field<Option<Bson>>>().unwrap().a,
            Some(stored.clone().into())
        );
        let raw = document.deserialize::<Field<&bson::RawDocument>>().unwrap().a;
        assert_eq!(raw.as_bytes(), stored.to_vec().unwrap());
    }
}

#[test]
fn strings_are_borrowed_and_checked_for_utf8() {
    let mut bytes = doc! { "a": "é" }.to_vec().unwrap();
    assert_eq!(DocRef::stored(&bytes).deserialize::<Field<&str>>().unwrap().a, "é");
    let last_text_index = bytes.len() - 3;
    bytes[last_text_index] = 0xFF;
    assert!(DocRef::stored(&bytes).deserialize::<Field<&str>>().is_err());
}

#[test]
fn integer_keys_are_parsed() {
    let bytes = doc! { "-1": 1, "2": 2 }.to_vec().unwrap();
    let decoded: BTreeMap<i32, u8> = DocRef::stored(&bytes).decode().unwrap();
    assert_eq!(decoded, BTreeMap::from([(-1, 1), (2, 2)]));
}

#[test]
fn malformed_bytes_fail_without_panic() {
    for seed in 0..10_000 {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = DocBuilder::encode(&samples::document(&mut rng, 2)).unwrap();
        let index = rng.usize(..bytes.len());
        bytes[index] = rng.u8(..20);
        let document = DocRef::stored(&bytes);
        let is_decoded = document.decode::<Untagged>().is_ok();
        assert!(is_decoded || DocRef::validate(&bytes).is_err(), "seed {seed}");
        drop(document.decode::<BTreeMap<String, RawBson>>());
    }
}

#[test]
fn recursion_is_limited() {
    let mut builder = DocBuilder::new();
    (0..10_000).for_each(|_| builder.begin_document("a"));
    let error = DocRef::stored(&builder.finish()).decode::<Untagged>().unwrap_err();
    assert!(error.to_string().contains("nesting exceeds 128 levels"), "{error}");
}
