//! Decimal128 values: every way of summing them agrees, and malformed text is rejected.

use cladedb::bson::{Bson, Document, bson};
use cladedb::index::SumAccumulator;
use cladedb::{Result, Value, doc};
use fastrand::Rng;

use crate::support::{assert_sound, first_batch, fresh, run};

fn make_decimal(text: &str) -> Bson {
    Bson::Decimal128(text.parse().unwrap())
}

/// Asserts that `$sum`, roll-ups, views and merged accumulators all give `expected`, with the same
/// type and scale. Returns the view's `stats`.
#[track_caller]
fn assert_all_sums_equal(terms: &[Bson], expected: &Bson) -> Result<Document> {
    let (db, collection) = fresh();
    let tree = collection.ensure_tree_with("parent", doc! { "rollup": ["stored"] })?;
    // The depth-first order is the reverse of the insertion order.
    collection.insert_many(terms.iter().zip(0..).map(|(term, index): (_, i32)| {
        doc! { "_id": -index, "parent": (index > 0).then_some(0), "stored": term, "scanned": term }
    }))?;
    for field in ["stored", "scanned"] {
        assert_eq!(&tree.rollup(0, field)?.sum, expected, "roll-up of {field}: {terms:?}");
    }
    for filter in [doc! {}, doc! { "_id": { "$subtreeOf": 0 } }] {
        let group = doc! { "_id": null, "sum": { "$sum": "$stored" } };
        let pipeline = bson!([{ "$match": filter }, { "$group": group }]);
        let groups =
            first_batch(&db, doc! { "aggregate": "c", "pipeline": pipeline, "cursor": {} });
        assert_eq!(groups[0].get("sum"), Some(expected), "$sum: {terms:?}");
    }
    let reduce_view = |reduce: &str| {
        let emit = bson!([{ "key": "$_id", "value": "$stored" }]);
        run(&db, doc! { "createView": reduce, "on": "c", "emit": emit, "reduce": reduce });
        let reply = run(&db, doc! { "queryView": reduce });
        reply.get_array("rows").unwrap()[0].as_document().unwrap().get("value").unwrap().clone()
    };
    assert_eq!(&reduce_view("sum"), expected, "view: {terms:?}");
    let stats = reduce_view("stats").as_document().unwrap().clone();
    assert_eq!(stats.get("sum"), Some(expected), "stats: {terms:?}");

    let mut merged = SumAccumulator::default();
    for term in terms {
        let mut single = SumAccumulator::default();
        assert!(single.add_value(Value::from_bson(term)?.as_ref()));
        merged.merge_from(&single);
    }
    assert_eq!(&merged.to_value().as_ref().to_bson()?, expected, "merge: {terms:?}");
    assert_eq!(merged.get_term_count(), terms.len() as u64);
    assert_sound(&db);
    Ok(stats)
}

#[test]
fn stats_of_decimals_are_decimals() -> Result<()> {
    let [min, max, sum, sumsqr] = ["0.10", "0.20", "0.30", "0.0500"].map(make_decimal);
    let stats = assert_all_sums_equal(&[min.clone(), max.clone()], &sum)?;
    assert_eq!(stats, doc! { "sum": sum, "min": min, "max": max, "count": 2, "sumsqr": sumsqr });
    Ok(())
}

#[test]
fn decimal_sums_handle_mixed_types_and_extreme_values() -> Result<()> {
    let largest = "9.999999999999999999999999999999999E+6144";
    for (decimals, others, expected) in [
        (&["0.10"][..], bson!([1, 2_i64]), "3.10"),
        (&["0.10"], bson!([0.2]), "0.300000000000000"),
        (&["0.5"], bson!([i64::MAX, i64::MAX]), "18446744073709551614.5"),
        (&["1.50", "-1.50"], bson!([]), "0.00"),
        (&["0.000", "1.5"], bson!([]), "1.500"),
        (&["1E+40", "0.01", "-1E+40"], bson!([]), "0.01"),
        (&[largest, largest], bson!([]), "Infinity"),
        (&["1", "-Infinity"], bson!([]), "-Infinity"),
        (&["Infinity"], bson!([f64::NEG_INFINITY]), "NaN"),
        (&["NaN", "1"], bson!([]), "NaN"),
    ] {
        let mut terms: Vec<_> = decimals.iter().copied().map(make_decimal).collect();
        terms.extend_from_slice(others.as_array().unwrap());
        assert_all_sums_equal(&terms, &make_decimal(expected))?;
    }
    Ok(())
}

#[test]
fn decimal_sums_match_a_model_in_integer_cents() -> Result<()> {
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let cents: Vec<_> = (0..300).map(|_| i128::from(rng.i64(..))).collect();
        let from_cents = |cents: i128| make_decimal(&format!("{cents}E-2"));
        let terms: Vec<_> = cents.iter().copied().map(from_cents).collect();
        assert_all_sums_equal(&terms, &from_cents(cents.iter().sum()))?;
    }
    Ok(())
}

#[cfg(feature = "transfer")]
#[test]
fn json_rejects_malformed_number_decimal() {
    let parse_text = |text: &str| {
        cladedb::transfer::json::parse(
            format!(r#"{{"n": {{"$numberDecimal": {text:?}}}}}"#).as_bytes(),
        )
    };
    for text in [
        "", ".", "-", "+.", "e100", ".e1", "-+32.4", "++1", "0+1", ".+1", "1e", "1e+-1", "1e1.5",
        "1.2.3", " 1", "1 ", "1,5", "1_0", "--inf", "infinit", "１",
    ] {
        let message = parse_text(text).unwrap_err().to_string();
        assert!(message.contains(&format!("{text:?} is not a decimal number")), "{message}");
    }
    for text in ["1E+7000", "1E-7000", "1.0000000000000000000000000000000001"] {
        let message = parse_text(text).unwrap_err().to_string();
        assert!(message.contains("range of a Decimal128"), "{message}");
    }
    for text in
        ["0", "-0.00", "+1", "1.", ".5", "017.50", "1e3", "-1.5E-3", "-Infinity", "inf", "NaN"]
    {
        assert_eq!(parse_text(text).unwrap(), doc! { "n": make_decimal(text) });
    }
}
