//! Seeded property tests: the stored bytes equal the `bson` crate's, and decode to the input.

use std::collections::BTreeMap;

use cladedb::bson::oid::ObjectId;
use cladedb::bson::serde_helpers::HumanReadable;
use cladedb::bson::spec::ElementType;
use cladedb::bson::{self, Binary, Bson, Document, RawBson, RawDocumentBuf};
use cladedb::{DocRef, Value};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Wrapper;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Sample {
    Unit,
    Signed(i8, i16, i32, i64),
    Unsigned { byte: u8, short: u16, word: u32, long: u64 },
    Tuple((bool, char, f32, f64, ())),
    Text(Option<String>),
    Ids(ObjectId, Uuid, bson::Uuid, bson::DateTime),
    UuidKeys(BTreeMap<Uuid, u8>),
    List(Vec<Sample>),
    Map(BTreeMap<String, Sample>),
    Struct(Box<Wrapper<Sample>>),
}

fn generate_text(random: &mut Rng) -> String {
    (0..random.usize(..6))
        .map(|_| random.choice(['a', 'Z', '7', 'é', '語', ' ']).unwrap())
        .collect()
}

fn generate_bytes<const N: usize>(random: &mut Rng) -> [u8; N] {
    std::array::from_fn(|_| random.u8(..))
}

fn generate_sample(random: &mut Rng, depth: u32) -> Sample {
    let length = random.usize(..12);
    match random.u8(..if depth == 0 { 7 } else { 10 }) {
        0 => Sample::Unit,
        1 => Sample::Signed(random.i8(..), random.i16(..), random.i32(..), random.i64(..)),
        2 => Sample::Unsigned {
            byte: random.u8(..),
            short: random.u16(..),
            word: random.u32(..),
            long: random.u64(..1 << 63),
        },
        3 => Sample::Tuple((random.bool(), random.char(..), random.f32(), random.f64(), ())),
        4 => Sample::Text(random.bool().then(|| generate_text(random))),
        5 => Sample::Ids(
            ObjectId::from_bytes(generate_bytes(random)),
            Uuid::from_bytes(generate_bytes(random)),
            bson::Uuid::from_bytes(generate_bytes(random)),
            bson::DateTime::from_millis(random.i64(..)),
        ),
        6 => Sample::UuidKeys([(Uuid::from_u128(random.u128(..)), random.u8(..))].into()),
        7 => Sample::List((0..length).map(|_| generate_sample(random, depth - 1)).collect()),
        8 => Sample::Map(
            (0..length)
                .map(|_| (generate_text(random), generate_sample(random, depth - 1)))
                .collect(),
        ),
        _ => Sample::Struct(Box::new(Wrapper { value: generate_sample(random, depth - 1) })),
    }
}

fn generate_document(random: &mut Rng, depth: u32) -> Document {
    (0..random.usize(..6)).map(|_| (generate_text(random), generate_bson(random, depth))).collect()
}

fn generate_bson(random: &mut Rng, depth: u32) -> Bson {
    let text = generate_text(random);
    match random.u8(..if depth == 0 { 18 } else { 21 }) {
        0 => Bson::Null,
        1 => Bson::Undefined,
        2 => Bson::MinKey,
        3 => Bson::MaxKey,
        4 => random.bool().into(),
        5 => random.i32(..).into(),
        6 => random.i64(..).into(),
        7 => f64::from_bits(random.u64(..)).into(),
        8 => format!("{}E-3", random.i64(..)).parse::<bson::Decimal128>().unwrap().into(),
        9 => text.into(),
        10 => Bson::Symbol(text),
        11 => Bson::JavaScriptCode(text),
        12 => ObjectId::from_bytes(generate_bytes(random)).into(),
        13 => bson::DateTime::from_millis(random.i64(..)).into(),
        14 => bson::Timestamp { time: random.u32(..), increment: random.u32(..) }.into(),
        15 => {
            let subtype = random.choice([0, 1, 2, 4, 5, 0x80]).unwrap().into();
            Binary { subtype, bytes: text.into_bytes() }.into()
        }
        16 => {
            let options = bson::cstr!("im").into();
            bson::Regex { pattern: text.try_into().unwrap(), options }.into()
        }
        17 => {
            let namespace = Value::from(text);
            let payload = [namespace.as_ref().payload(), &generate_bytes::<12>(random)].concat();
            Value::from_payload(ElementType::DbPointer, payload).as_ref().to_bson().unwrap()
        }
        18 => generate_document(random, depth - 1).into(),
        19 => (0..random.usize(..12)).map(|_| generate_bson(random, depth - 1)).collect(),
        _ => {
            let scope = generate_document(random, depth - 1);
            bson::JavaScriptCodeWithScope { code: text, scope }.into()
        }
    }
}

fn serialize_bytes(value: &impl Serialize) -> Vec<u8> {
    Value::from_serialize(value).unwrap().as_ref().payload().to_vec()
}

#[test]
fn serde_data_model_agrees_with_bson_and_round_trips() {
    for seed in 0..500 {
        let input = Wrapper { value: generate_sample(&mut Rng::with_seed(seed), 3) };
        let bytes = serialize_bytes(&input);
        assert_eq!(bytes, bson::serialize_to_vec(&input).unwrap(), "seed {seed}");
        let decoded: Wrapper<Sample> = DocRef::validate(&bytes).unwrap().decode().unwrap();
        assert_eq!(decoded, input, "seed {seed}");

        let readable = HumanReadable(input);
        assert_eq!(serialize_bytes(&readable), bson::serialize_to_vec(&readable).unwrap());
    }
}

#[test]
fn every_bson_type_agrees_with_bson() {
    for seed in 0..500 {
        let document = generate_document(&mut Rng::with_seed(seed), 2);
        let expected = document.to_vec().unwrap();
        assert_eq!(serialize_bytes(&document), expected, "seed {seed}");
        assert_eq!(serialize_bytes(&HumanReadable(&document)), expected, "seed {seed}");

        let raw = RawDocumentBuf::from_bytes(expected.clone()).unwrap();
        assert_eq!(serialize_bytes(&raw), expected, "seed {seed}");
        for field in &raw {
            let value = Wrapper::<RawBson> { value: field.unwrap().1.into() };
            assert_eq!(
                serialize_bytes(&value),
                bson::serialize_to_vec(&value).unwrap(),
                "{value:?}"
            );
        }
    }
}
