use bson::{Bson, Document, doc};
use fastrand::Rng;

use super::borrowed::{DocRef, ValueRef};
use super::builder::DocBuilder;
use super::compare::TypeOrder;
use super::limits::{MAX_DOCUMENT_BYTES, MAX_NESTING, MAX_WRAPPED_NESTING};
use super::owned::Value;
use super::path::{Path, PathMatch};
use super::samples;
use super::samples::decimal;
use super::sum::Sum;
use crate::error::Error;
use crate::key;

fn value(bson: impl Into<Bson>) -> Value {
    Value::from_bson(&bson.into()).unwrap()
}

fn nested(levels: usize) -> Vec<u8> {
    let mut builder = DocBuilder::new();
    (1..levels).for_each(|_| builder.begin_document(""));
    builder.finish()
}

#[test]
fn encoding_and_reading_agree_with_the_bson_crate() {
    for seed in 0..2000 {
        let document = samples::document(&mut Rng::with_seed(seed), 3);
        let bytes = DocBuilder::encode(&document).unwrap();
        assert_eq!(bytes, document.to_vec().unwrap(), "seed {seed}");
        let read = DocRef::validate(&bytes).unwrap();
        assert_eq!(read.to_document().unwrap().to_vec().unwrap(), bytes, "seed {seed}");
        assert_eq!(read.iter().count(), document.len(), "seed {seed}");
        for (name, field) in &document {
            assert!(read.get(name).unwrap().is_identical(value(field).as_ref()), "seed {seed}");
        }
        assert!(read.get("b").is_none(), "seed {seed}");
    }
}

#[test]
fn damaged_bytes_never_panic_and_validate_only_if_they_convert() {
    let path = Path::parse("a.0.ab").unwrap();
    for seed in 0..20_000 {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = DocBuilder::encode(&samples::document(&mut rng, 2)).unwrap();
        let at = rng.usize(..bytes.len());
        match rng.u8(..4) {
            0 => bytes.truncate(at),
            1 => bytes[at] = rng.u8(..),
            _ => bytes[at] = rng.u8(..20),
        }
        let damaged = DocRef::stored(&bytes);
        path.for_each(damaged, |_| {});
        assert!(ValueRef::from(damaged).compare(damaged.into()).is_eq(), "seed {seed}");
        assert!(!key::of(damaged.into()).is_empty(), "seed {seed}");
        let converted = damaged.to_document();
        assert!(converted.is_ok() || DocRef::validate(&bytes).is_err(), "seed {seed}");
        assert!(converted.is_ok() || damaged.deserialize::<Document>().is_err(), "seed {seed}");
    }
}

#[test]
fn a_repeated_name_is_refused_at_any_width_and_depth() {
    for width in [1, 5, 100_000] {
        let mut builder = DocBuilder::new();
        builder.begin_document("outer");
        (0..width).for_each(|number| builder.append(format!("f{number}"), ValueRef::NULL));
        let mut repeating = DocBuilder::new();
        let distinct = builder.finish();
        let fields = DocRef::validate(&distinct).unwrap().get("outer").unwrap().as_document();
        repeating.begin_document("outer");
        fields.unwrap().iter().for_each(|(name, value)| repeating.append(name, value));
        repeating.append("f0", true.into());
        let error = DocRef::validate(&repeating.finish()).unwrap_err();
        assert!(error.to_string().contains("\"f0\" appears twice"), "{error}");
    }
}

#[test]
fn size_and_nesting_are_limited() {
    assert!(DocRef::validate(&nested(MAX_NESTING)).is_ok());
    assert!(matches!(DocRef::validate(&nested(MAX_NESTING + 1)), Err(Error::LimitExceeded(_))));
    let of_size = |size: usize| DocBuilder::encode(&doc! { "a": "x".repeat(size - 13) }).unwrap();
    assert!(DocRef::validate(&of_size(MAX_DOCUMENT_BYTES)).is_ok());
    assert!(DocRef::validate(&of_size(MAX_DOCUMENT_BYTES + 1)).is_err());
}

#[test]
fn nothing_recurses_to_the_bottom_of_a_very_deep_document() {
    let bytes = nested(100_000);
    let deep = DocRef::stored(&bytes);
    assert!(deep.to_document().is_err());
    assert!(deep.deserialize::<Document>().is_err());
    assert!(ValueRef::from(deep).to_bson().is_err());
    assert_eq!(ValueRef::from(deep), ValueRef::from(deep));
    assert!(key::of(deep.into()).len() < 1000);
    assert!(key::decode(&[TypeOrder::Array as u8; 100_000]).is_err());

    let owned = DocRef::stored(&nested(MAX_WRAPPED_NESTING)).to_document().unwrap();
    assert!(DocBuilder::encode(&owned).is_ok());
    assert!(DocBuilder::encode(&doc! { "a": owned }).is_err());
    assert!(DocBuilder::encode(&doc! { "a\0b": 1 }).is_err());
}

#[test]
fn values_are_in_mongodbs_order() {
    let ascending = [
        Bson::MinKey,
        Bson::Null,
        f64::NAN.into(),
        f64::NEG_INFINITY.into(),
        decimal("-1E+400"),
        i64::MIN.into(),
        (i64::MIN + 1).into(),
        (-0.1).into(),
        decimal("-0.1"),
        0.into(),
        decimal("1E-400"),
        5e-324.into(),
        decimal("0.1"),
        decimal("0.1000000000000000055511151231257827"),
        0.1.into(),
        decimal("0.1000000000000000055511151231257828"),
        9_007_199_254_740_992.0.into(),
        9_007_199_254_740_993i64.into(),
        i64::MAX.into(),
        decimal("9223372036854775807.5"),
        9_223_372_036_854_775_808.0.into(),
        f64::MAX.into(),
        decimal("1E+400"),
        f64::INFINITY.into(),
        "".into(),
        "Z".into(),
        "a".into(),
        "a\0".into(),
        doc! {}.into(),
        doc! { "b": 1 }.into(),
        doc! { "a": "" }.into(),
        bson::bson!([]),
        bson::bson!([1, 2]),
        bson::bson!([2]),
        false.into(),
        bson::DateTime::from_millis(-1).into(),
        bson::DateTime::from_millis(0).into(),
        Bson::MaxKey,
    ]
    .map(value);
    for (at, low) in ascending.iter().enumerate() {
        for high in &ascending[at + 1..] {
            assert_eq!(
                (low.cmp(high).is_lt(), high.cmp(low).is_gt()),
                (true, true),
                "{low}, {high}"
            );
            assert!(key::of(low.as_ref()) < key::of(high.as_ref()), "{low}, {high}");
        }
    }
    assert_eq!(value(decimal("2.50")), value(2.5));
    assert_eq!(value(decimal("-0")), value(0i64));
}

#[test]
fn paths_go_through_arrays_as_filters_do() {
    let bytes = DocBuilder::encode(&doc! { "a": [1, { "b": [2, 3] }, { "c": 4 }, [{ "b": 5 }]] });
    let bytes = bytes.unwrap();
    let found = |path: &str| {
        let mut found = Vec::new();
        Path::parse(path).unwrap().for_each(DocRef::stored(&bytes), |it| {
            found.push(match it {
                PathMatch::Missing => "-".into(),
                PathMatch::Value(value) => value.to_string(),
                PathMatch::Element(element) => format!("<{element}>"),
            });
        });
        found.join(" ")
    };
    assert_eq!(found("a.b"), "<2> <3> [2, 3] -");
    assert_eq!(found("a.3.b"), "- - 5");
    assert_eq!(found("a.0"), "1 - -");
    assert_eq!(found("z.b"), "-");
    assert!(Path::parse("a.b").unwrap().get(DocRef::stored(&bytes)).is_none());
    for refused in
        ["", "a..b", "a.$b", "a\0", &"a".repeat(1025), &["a"; 101].join("."), &["0"; 11].join(".")]
    {
        assert!(Path::parse(refused).is_err(), "{refused:?}");
    }
}

#[test]
fn sums_are_exact_for_integers_and_compensated_for_doubles() {
    let sum = |terms: &[Bson]| {
        let (mut left, mut right) = (Sum::default(), Sum::default());
        for (at, term) in terms.iter().enumerate() {
            if at % 2 == 0 { &mut left } else { &mut right }.add(value(term).as_ref());
        }
        left.merge(&Sum::from_bytes(&right.to_bytes()));
        left.to_value().as_ref().to_bson().unwrap()
    };
    assert_eq!(sum(&[1.into(), "text".into(), 2.into()]), Bson::Int32(3));
    assert_eq!(sum(&[i32::MAX.into(), 1.into()]), Bson::Int64(1 << 31));
    assert_eq!(sum(&[i64::MAX.into(), 0.into(), 5.into(), (-6).into()]), Bson::Int64(i64::MAX - 1));
    assert_eq!(sum(&[i64::MAX.into(), i64::MAX.into()]), Bson::Double(2f64.powi(64)));
    assert_eq!(sum(&[1e100.into(), (-1e100).into(), 1.5.into()]), Bson::Double(1.5));
    assert_eq!(sum(&[f64::INFINITY.into(), 1.into()]), Bson::Double(f64::INFINITY));
}
