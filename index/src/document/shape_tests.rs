//! Compares shaped documents with the BSON that they were made from.

use std::collections::BTreeMap;
use std::fmt::Debug;

use bson::spec::ElementType;
use bson::{Bson, Document, RawDocument, RawDocumentBuf, doc};
use fastrand::Rng;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::borrowed::{DocRef, ShapeBinding, ValueRef};
use super::bson_cache::BsonCache;
use super::builder::DocBuilder;
use super::owned::Value;
use super::samples;
use super::shape::{MAX_FIELDS, MAX_NAME_BYTES, Shape, build_record};
use super::shape_conversion::{ShapeSignature, split_document};

/// Several names share their first eight bytes, and so their hash.
const NAMES: [&str; 10] =
    ["_id", "", "a", "é", "sevenAB", "eightABC", "eightABCD", "eightABCE", "eightABCDE", "a.b"];

struct ShapedSample {
    record: Vec<u8>,
    values: Vec<u8>,
    bson_cache: BsonCache,
}

impl ShapedSample {
    fn from_bson(bytes: &[u8]) -> Option<Self> {
        let (mut signature, mut values) = (ShapeSignature::new(), Vec::new());
        split_document(DocRef::stored(bytes), &mut signature, &mut values).then(|| Self {
            record: build_record(1, &signature).unwrap(),
            values,
            bson_cache: BsonCache::default(),
        })
    }

    fn get_document(&self) -> DocRef<'_> {
        let shape = Shape::from_record(&self.record, 1).unwrap();
        DocRef::from_shaped(&self.values, ShapeBinding { shape, bson_cache: &self.bson_cache })
    }
}

fn generate_bson(rng: &mut Rng) -> Vec<u8> {
    let mut names = NAMES;
    rng.shuffle(&mut names);
    let names = &names[..rng.usize(1..=NAMES.len())];
    let document = names.iter().map(|name| (name.to_string(), samples::value(rng, 2))).collect();
    DocBuilder::encode(&document).unwrap()
}

type ValueParts<'a> = (ElementType, &'a [u8]);

fn get_parts(value: ValueRef<'_>) -> ValueParts<'_> {
    (value.element_type(), value.payload())
}

fn list_fields(document: DocRef<'_>) -> Vec<(&[u8], ValueParts<'_>)> {
    document.iter().map(|(name, value)| (name, get_parts(value))).collect()
}

fn assert_same_decoding<T: DeserializeOwned + Debug>(shaped: DocRef<'_>, plain: DocRef<'_>) {
    assert_eq!(format!("{:?}", shaped.decode::<T>()), format!("{:?}", plain.decode::<T>()));
    let [actual, expected] = [shaped, plain].map(|it| format!("{:?}", it.deserialize::<T>()));
    assert_eq!(actual, expected);
}

#[test]
fn shaped_document_equals_its_bson() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let bytes = generate_bson(&mut rng);
        let plain = DocRef::validate(&bytes).unwrap();
        let Some(sample) = ShapedSample::from_bson(&bytes) else {
            assert!(plain.values().any(|value| value.as_regex().is_some()));
            continue;
        };
        let shaped = sample.get_document();
        assert_eq!(list_fields(shaped), list_fields(plain));
        for name in NAMES.into_iter().chain(["eightABCF", "seven", "a\0"]) {
            assert_eq!(shaped.get(name).map(get_parts), plain.get(name).map(get_parts), "{name}");
        }
        assert_eq!(shaped.get_bson_len(), bytes.len());
        assert_eq!(shaped.to_bson_bytes(), bytes);
        assert_eq!(shaped.as_bytes(), bytes);
        assert!(std::ptr::eq(shaped.as_bytes(), ValueRef::from(shaped).payload()));
        assert_eq!(Value::from(shaped).as_ref().payload(), bytes);
        let mut builder = DocBuilder::new();
        builder.append_document("a", shaped);
        assert_eq!(DocRef::stored(&builder.finish()).get("a").unwrap().payload(), bytes);
        assert_same_decoding::<Document>(shaped, plain);
        assert_same_decoding::<RawDocumentBuf>(shaped, plain);
        assert_same_decoding::<Option<BTreeMap<String, Bson>>>(shaped, plain);
        assert_same_decoding::<BTreeMap<String, i64>>(shaped, plain);
    }
}

#[test]
fn shape_limits_are_exact() {
    let encode = |names: Vec<String>| {
        DocBuilder::encode(&names.into_iter().map(|name| (name, "x".into())).collect()).unwrap()
    };
    let list_names = |count| (0..count).map(|index: usize| format!("field{index}")).collect();
    let [at_limit, past_limit] = [0, 1].map(|excess| {
        [encode(list_names(MAX_FIELDS + excess)), encode(vec!["n".repeat(MAX_NAME_BYTES + excess)])]
    });
    for bytes in at_limit {
        let sample = ShapedSample::from_bson(&bytes).unwrap();
        for (name, value) in DocRef::stored(&bytes) {
            assert!(sample.get_document().get(name).unwrap().is_identical(value));
        }
    }
    assert!(past_limit.iter().all(|bytes| ShapedSample::from_bson(bytes).is_none()));
    assert!(ShapedSample::from_bson(DocRef::EMPTY.as_bytes()).is_none());
}

#[test]
fn struct_borrows_from_shaped_document() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Node<'a> {
        size: u64,
        name: &'a str,
    }
    let bytes = DocBuilder::encode(&doc! { "_id": 1, "name": "Felis", "size": 7 }).unwrap();
    let sample = ShapedSample::from_bson(&bytes).unwrap();
    let node: Node<'_> = sample.get_document().deserialize().unwrap();
    assert_eq!(node, Node { size: 7, name: "Felis" });
    assert!(sample.values.as_ptr_range().contains(&node.name.as_ptr()));
    assert_eq!(sample.get_document().deserialize::<&RawDocument>().unwrap().as_bytes(), bytes);
}

#[test]
fn damaged_shape_or_values_never_panic() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..5000 {
        let Some(mut sample) = ShapedSample::from_bson(&generate_bson(&mut rng)) else { continue };
        let original_length = sample.values.len();
        let is_truncated = rng.bool() && original_length > 0;
        if is_truncated {
            sample.values.truncate(rng.usize(..original_length));
        } else {
            for _ in 0..rng.usize(..20) {
                sample.record[rng.usize(1..400)] = rng.u8(..);
            }
            if original_length > 0 {
                sample.values[rng.usize(..original_length)] = rng.u8(..);
            }
        }
        let document = sample.get_document();
        NAMES.iter().for_each(|name| _ = document.get(name).map(ValueRef::to_bson));
        let is_valid = DocRef::validate(&document.to_bson_bytes()).is_ok();
        let is_decodable = document.decode::<Document>().is_ok();
        assert!(!is_truncated || !is_valid && !is_decodable);
    }
}
