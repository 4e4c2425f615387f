//! BSON validation, and the order of keys.
//!
//! What the validator accepts, the `bson` crate must read, and its keys must sort as its values
//! do. What it refuses must still be safe to read, since a damaged page can hold anything.

use std::hint::black_box;

use bson::{Bson, Decimal128, Document, doc};
use cladedb_generators::Input;
use cladedb_index::{DocBuilder, DocRef, Path, ValueRef, key};

/// Up to 16 of the values in a document, the shallowest first.
fn values_of(document: DocRef<'_>) -> Vec<ValueRef<'_>> {
    let mut values: Vec<_> = document.values().take(16).collect();
    for at in 0..16 {
        let Some(value) = values.get(at).copied() else { break };
        values.extend(value.as_document().map(DocRef::values).into_iter().flatten().take(4));
        values.extend(value.as_array().into_iter().flatten().take(4));
    }
    values.truncate(16);
    values
}

fn check_valid(document: DocRef<'_>) {
    let again = DocBuilder::encode(&document.to_document().unwrap()).unwrap();
    assert_eq!(DocRef::validate(&again).unwrap().as_bytes().len(), document.as_bytes().len());

    let keyed: Vec<_> = values_of(document).into_iter().map(|it| (it, key::of(it))).collect();
    for (value, key) in &keyed {
        let (decoded, length) = key::decode(key).unwrap();
        assert!(decoded.as_ref().compare(*value).is_eq(), "{value} came back as {decoded}");
        assert_eq!((length, key::length(key).unwrap()), (key.len(), key.len()), "{value}");
        for (other, other_key) in &keyed {
            assert_eq!(key.cmp(other_key), value.compare(*other), "{value} against {other}");
            assert!(key == other_key || !key.starts_with(other_key), "{value} extends {other}");
        }
    }
}

fn read_untrusted(document: DocRef<'_>) {
    black_box(Path::parse("a.0.b").unwrap().get(document));
    drop(document.to_document());
    let values = values_of(document);
    for (value, next) in values.iter().zip(values.iter().cycle().skip(1)) {
        black_box((key::of(*value), value.compare(*next), value.as_f64(), value.to_string()));
    }
}

/// One number in every type, and its neighbours, where rounding would confuse them.
fn close_numbers(input: &mut Input<'_>) -> Document {
    let integer = input.read_value::<i64>() >> input.choose_index(64);
    let double = if input.read_value() { integer as f64 } else { input.read_value() };
    let decimal = |text: String| text.parse::<Decimal128>().map_or(Bson::Null, Bson::from);
    let digits = input.choose_index(34);
    doc! {
        "integers": [integer as i32, integer, integer.wrapping_add(1), double as i64],
        "doubles": [double, double.next_up(), double.next_down()],
        "whole": decimal(format!("{integer}.0")),
        "near": decimal(format!("{double:.digits$e}")),
        "scaled": decimal(format!("{integer}e{}", input.read_value::<i16>() >> input.choose_index(16))),
        "any": Decimal128::from_bytes(input.read_value()),
    }
}

/// Runs one input, and panics if it exposes a fault.
pub fn run(bytes: &[u8]) {
    let Some((mode, rest)) = bytes.split_first() else { return };
    let document = match mode % 4 {
        0 => rest.to_vec(),
        1 => [&(rest.len() as u32 + 5).to_le_bytes(), rest, &[0]].concat(),
        2 => DocBuilder::encode(&close_numbers(&mut Input::new(rest))).unwrap(),
        _ => return assert!(key::decode(rest).ok().is_none_or(|(_, read)| read <= rest.len())),
    };
    match DocRef::validate(&document) {
        Ok(document) => check_valid(document),
        Err(_) => read_untrusted(DocRef::stored(&document)),
    }
}

/// Generates the initial corpus.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds: Vec<_> = crate::noise(8, 64).iter().map(|it| [&[2], &it[..]].concat()).collect();
    for value in cladedb_generators::list_sample_values() {
        let bytes = DocBuilder::encode(&doc! { "a": &value, "b": &value }).unwrap();
        seeds.push([&[1], &bytes[4..bytes.len() - 1]].concat());
        seeds.push([&[3], &key::of(DocRef::stored(&bytes).into())[..]].concat());
    }
    let deep = (1..100).fold(doc! {}, |inner, _| doc! { "": inner });
    seeds.push([vec![0], DocBuilder::encode(&deep).unwrap()].concat());
    seeds
}
