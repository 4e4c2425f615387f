//! JSON and BSON files.

use cladedb::bson::spec::BinarySubtype;
use cladedb::bson::{self, DateTime, Document, doc};
use cladedb::transfer::{DateOrder, Format, Import};

use super::{COLLECTION, assert_rejected, find_sorted, format_tree, import_documents, run_import};

#[test]
fn import_accepts_lines_arrays_and_indented_objects() {
    let (first, second) =
        (r#"{"_id": 1, "z": 1.0, "a": [3000000000]}"#, r#"{"_id": {"$numberLong": "2"}}"#);
    for text in [
        format!("{first}\n{second}\n"),
        format!("\u{feff}\r\n{first}\r\n \r\n{second}"),
        format!("{first}\r{second}\r"),
        format!("[{first},{second}]"),
        format!("[\n{},\n{second}\n]\n", first.replace(", ", ",\n  ")),
    ] {
        let documents = import_documents(Import::new(), &text);
        assert_eq!(
            documents,
            [doc! { "_id": 1, "z": 1.0, "a": [3_000_000_000_i64] }, doc! { "_id": 2_i64 }]
        );
        assert!(documents[0].keys().eq(["_id", "z", "a"]), "{text}");
    }
}

#[test]
fn import_reads_values_across_buffer_boundaries() {
    let nodes: Vec<_> = (0..20_000)
        .map(|id| {
            format!(r#"{{"_id":{id},"n":-1234567.{id}1e-3,"s":"é\u00e9","t":true,"kids":[]}}"#)
        })
        .collect();
    let text = format!("[{}]", nodes.join(","));
    for options in [Import::new(), Import::new().children("kids")] {
        for (id, document) in import_documents(options, &text).iter().enumerate() {
            let number: f64 = format!("-1234567.{id}1e-3").parse().unwrap();
            assert_eq!((&document["n"], &document["s"]), (&number.into(), &"éé".into()));
        }
    }
}

#[test]
fn import_reports_line_of_invalid_document() {
    let nested = |levels| format!(r#"{{"a": {}1{}}}"#, "[".repeat(levels), "]".repeat(levels));
    for (document, word) in [
        (r#"{"a": {"b": 1, "b": 2}}"#, "duplicate key \"b\""),
        (r#"{"a": 9223372036854775808}"#, "64 bits"),
        (r#"{"a": [-123456789012345678901234567890]}"#, "64 bits"),
        (r#"{"a": 1e999}"#, "out of range"),
        (r#"{"a": {"$oid": "abc"}}"#, "$oid"),
        (r#"{"a": {"$numberInt": "1", "b": 2}}"#, "$numberInt"),
        (r#"{"a\u0000": 1}"#, "NUL"),
        (r#"{"_id": [1]}"#, "_id"),
        (r#"{"_id": 1.0}"#, "line 1"),
        (r#"{"a": NaN}"#, "NaN"),
        (r#"{"a": 1,}"#, "trailing comma"),
        (r#"{"a": "#, "ends inside"),
        ("17", "expected an object"),
        (&nested(100), "100"),
        (&nested(100_000), "100"),
    ] {
        assert_rejected(Import::new(), format!("{{\"_id\": 1}}\n\n{document}\n"), Some(3), &[word]);
    }
    assert_rejected(Import::new(), b"{}\n{\"a\": \"\xe4\"}", Some(2), &["--encoding"]);
    assert_rejected(Import::new(), "[{},\n{}\n{}]", Some(3), &["expected `,`"]);
    assert_rejected(
        Import::new().parent("up"),
        r#"{"parent": 1}"#,
        None,
        &["\"up\"", "\"parent\""],
    );
    assert_eq!(import_documents(Import::new(), nested(99)).len(), 1);
}

#[test]
fn import_accepts_large_doubles_and_digit_strings() {
    let documents =
        import_documents(Import::new(), r#"{"_id": "\"123456789012345678901234", "a": 1e30}"#);
    assert_eq!(documents, [doc! { "_id": "\"123456789012345678901234", "a": 1e30 }]);
}

#[test]
fn import_reports_document_number_in_corrupt_bson() {
    let dump = [doc! { "_id": 1 }, doc! { "_id": 2 }].map(|it| it.to_vec().unwrap()).concat();
    assert_eq!(import_documents(Import::new(), &dump).len(), 2);
    for cut in 15..dump.len() {
        assert_rejected(Import::new(), &dump[..cut], None, &["document 2"]);
    }
    assert_rejected(Import::new().format(Format::Bson), "not BSON at all", None, &["document 1"]);
}

#[test]
fn failed_import_leaves_collection_unchanged() {
    let (db, _) = run_import(Import::new(), r#"{"_id": 1, "v": "old"}"#);
    let error = Import::new()
        .parent("up")
        .run(&db, COLLECTION, &b"{\"_id\": 2, \"up\": 1}\n{\"_id\": 1}"[..])
        .unwrap_err();
    assert!(
        error.to_string().starts_with("line 2") && error.to_string().contains("--upsert"),
        "{error}"
    );
    assert!(
        Import::new().upsert(true).run(&db, COLLECTION, &br#"{"_id": 1} {"v": 2}"#[..]).is_err()
    );
    assert_eq!(find_sorted(&db, doc! {}), [doc! { "_id": 1, "v": "old" }]);
    assert_eq!(db.collection::<Document>(COLLECTION).list_indexes().unwrap().len(), 1);
}

#[test]
fn rows_option_reads_documents_inside_wrapper() {
    let text = r#"{"meta": {"rows": 1}, "rows": [{"doc": {"_id": 1}, "k": 0}, {"doc": null}], "n": 2}
        {"rows": [{"k": [], "doc": {"_id": 2, "up": 1}}]} {"rows": []}"#;
    let (db, report) = run_import(Import::new().rows("rows.doc").parent("up"), text);
    assert_eq!(format_tree(&db, "_id"), ["1", "-2"]);
    assert!(report.notes[0].contains("null values skipped"), "{:?}", report.notes);
    let nested = r#"{"tree": {"n": "a", "kids": [{"n": "b"}]}}"#;
    assert_eq!(
        format_tree(&run_import(Import::new().rows("tree").children("kids"), nested).0, "n"),
        ["a", "-b"]
    );
    assert_rejected(Import::new().rows("rows.dco"), text, Some(1), &["\"dco\"", "\"doc\""]);
}

#[test]
fn import_accepts_legacy_extended_json() {
    let text = r#"{"_id": 1, "a": {"$date": "2011-06-15T00:00:00.000-0700"}, "b": {"$date": -5},
        "c": {"$type": "80", "$binary": "AP8="}, "d": {"$regex": "^a", "$options": "mi"}, "e": {"$regex": "x"}}"#;
    let expected = doc! {
        "_id": 1,
        "a": DateTime::parse_rfc3339_str("2011-06-15T07:00:00Z").unwrap(),
        "b": DateTime::from_millis(-5),
        "c": bson::Binary { subtype: BinarySubtype::UserDefined(0x80), bytes: vec![0, 255] },
        "d": bson::Regex { pattern: "^a".try_into().unwrap(), options: "im".try_into().unwrap() },
        "e": { "$regex": "x" },
    };
    assert_eq!(import_documents(Import::new(), text), [expected]);
    assert_rejected(
        Import::new(),
        r#"{"a": {"$date": "soon"}}"#,
        Some(1),
        &["expected an ISO 8601", "soon"],
    );
}

#[test]
fn date_option_accepts_common_formats() {
    let format_row = |text: &str| format!("{{\"day\": {text:?}}}");
    let assert_date = |options: Import, text, expected: &str| {
        let documents = import_documents(options.date("day"), format_row(text));
        assert_eq!(
            documents[0]["day"],
            DateTime::parse_rfc3339_str(expected).unwrap().into(),
            "{text}"
        );
    };
    for text in [
        "2024-01-31",
        "2024/1/31",
        "31/01/2024",
        "1/31/2024",
        "31.01.2024",
        "31 Jan 2024",
        "January 31, 2024",
        "31-JAN-24",
        "20240131",
        "2024-01-31 0:00",
        "1/31/2024 12:00 AM",
        "2024-01-31T01:00:00.000+01:00",
    ] {
        assert_date(Import::new(), text, "2024-01-31T00:00:00Z");
    }
    for text in [
        "2024-01-31 14:05:09+00",
        "2024-01-31 15:05:09 +0100",
        "2024-01-31 14:05:09 UTC",
        "1/31/2024 2:05:09 PM",
        "20240131T140509Z",
    ] {
        assert_date(Import::new(), text, "2024-01-31T14:05:09Z");
    }
    assert_date(Import::new(), "9999-12-31 23:59:59.999", "9999-12-31T23:59:59.999Z");
    assert_date(Import::new().date_order(DateOrder::MonthFirst), "1/2/24", "2024-01-02T00:00:00Z");
    for text in ["01/02/2024", "31/1/24"] {
        assert_rejected(Import::new().date("day"), format_row(text), Some(1), &["--date-order"]);
    }
    for text in [
        "2023-02-29",
        "45322",
        "1701011200",
        "31 Foo 2024",
        "1.2.3",
        "2024-01-31 10:00 EST",
        "2024-01-311",
    ] {
        assert_rejected(
            Import::new().date("day"),
            format_row(text),
            Some(1),
            &["not a valid date"],
        );
    }
}
