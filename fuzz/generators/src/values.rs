//! Fixed BSON values.

use bson::{Binary, Bson, Decimal128, JavaScriptCodeWithScope, Regex, Timestamp, doc};

pub(crate) fn create_regex(pattern: &str, options: &str) -> Bson {
    let [pattern, options] = [pattern, options].map(|text| text.try_into().unwrap());
    Regex { pattern, options }.into()
}

/// Returns a value of each type that the `bson` crate can construct.
pub fn list_sample_values() -> Vec<Bson> {
    let subtype = bson::spec::BinarySubtype::BinaryOld;
    let mut values = vec![Bson::Null, Bson::Undefined, Bson::MinKey, Bson::MaxKey, true.into()];
    values.extend([7.into(), Bson::Int64(-1 << 53), 2.5.into(), "a\0é".into()]);
    values.extend([
        "1.50".parse::<Decimal128>().unwrap().into(),
        bson::DateTime::from_millis(-5).into(),
        bson::oid::ObjectId::from_bytes([3; 12]).into(),
        Timestamp { time: 1, increment: 2 }.into(),
        Binary { subtype, bytes: vec![1, 0] }.into(),
        create_regex("^a", "i"),
        Bson::Symbol("a".into()),
        Bson::JavaScriptCode("f()".into()),
        JavaScriptCodeWithScope { code: "f(x)".into(), scope: doc! { "x": 1 } }.into(),
        bson::bson!([{ "b": 1 }, []]),
        doc! { "0": { "b": "c" } }.into(),
    ]);
    values
}
