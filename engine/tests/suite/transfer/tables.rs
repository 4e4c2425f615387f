//! Tables as people and spreadsheets save them.

use std::io::{self, Read, Write};

use cladedb::bson::{DateTime, doc};
use cladedb::transfer::{DateOrder, DecimalMark, Import};
use cladedb::{Database, Error};

use super::{COLLECTION, assert_rejected, find_sorted, import_documents, run_import};

const CLEAN: &str = "id,up,name,price,sold\n1,,Käse,1234.5,true\n2,1,\"Brie, ripe\",-0.25,false\n";

fn tree() -> Import {
    Import::new().id("id").parent("up")
}

#[test]
fn csv_dialects_produce_identical_documents() {
    let expected = [
        doc! { "_id": 1, "name": "Käse", "price": 1234.5, "sold": true },
        doc! { "_id": 2, "up": 1, "name": "Brie, ripe", "price": -0.25, "sold": false },
    ];
    let semicolons = "id;up;name;price;sold\n1;;Käse;1.234,5;TRUE\n2;1;Brie, ripe;-0,25;False\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        CLEAN.to_owned(),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{CLEAN}\n  \n,,,,\n"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("id,up", "ID , Up"),
        CLEAN.replace("2,1,\"Brie, ripe\",", " 2.0 , 1.0, \"Brie, ripe\" ,"),
        CLEAN.replace("1234.5", "\"1,234.5\"").replace("-0.25", "\u{2212}2.5E-1"),
        format!("Cheeses,,,,\n,,,,\n{CLEAN}"),
        format!("# From the shop\nExported,today\nBy,the till\n\n{CLEAN}"),
        format!("```csv\n{CLEAN}```\n"),
        semicolons.to_owned(),
        format!("sep=;\n{semicolons}"),
        semicolons.replace(';', "\t").replace("1.234", "1\u{a0}234"),
    ];
    for content in texts.map(String::into_bytes).into_iter().chain([gzip.finish().unwrap(), utf16])
    {
        assert_eq!(
            import_documents(tree(), &content),
            expected,
            "{}",
            String::from_utf8_lossy(&content)
        );
    }
}

#[test]
fn column_is_numeric_only_if_conversion_is_lossless() {
    let table = "_id,zip,big,huge,mixed,list,phone\n\
                 1,007,3000000000,12345678901234567890,9007199254740993,\"1,2\",+4712\n\
                 2,120,1,1,1.50,\"3,4\",+4713\n";
    assert_eq!(
        import_documents(Import::new(), table)[1],
        doc! {
            "_id": 2, "zip": "120", "big": 1_i64, "huge": "1", "mixed": "1.50", "list": "3,4",
            "phone": "+4713",
        }
    );
}

#[test]
fn type_inference_uses_every_row() {
    let rows: String = (0..40_000).map(|id| format!("{id},\"{id}\"\n")).collect();
    let (db, report) = run_import(Import::new(), format!("_id,code\n{rows}40000,n/a\n"));
    assert_eq!(db.collection(COLLECTION).get(7).unwrap(), Some(doc! { "_id": 7, "code": "7" }));
    assert!(report.notes[0].contains("\"n/a\" on line 40002"), "{:?}", report.notes);
    let with_null = import_documents(Import::new().null("n/a"), "_id,code\n1,7\n2,n/a\n");
    assert_eq!(with_null, [doc! { "_id": 1, "code": 7 }, doc! { "_id": 2 }]);
}

#[test]
fn id_and_parent_columns_share_type() {
    let parent_of_last =
        |options, table| import_documents(options, table).pop().unwrap()["up"].clone();
    assert_eq!(parent_of_last(tree(), "id,up\n1,\nx,1\n"), "1".into());
    assert_eq!(parent_of_last(tree(), "id,up\n1,\n1.1,1\n1.10,1\n"), "1".into());
    assert_eq!(parent_of_last(tree().string("id"), "id,up\n1,\n2,1\n"), "1".into());
    assert_eq!(parent_of_last(tree().root("NULL"), "id,up\n1,NULL\n2,1\n"), 1.into());
}

#[test]
fn upsert_uses_type_of_stored_ids() {
    let (db, _) = run_import(tree(), "id,up,name\n1,,old\nx,1,old\n");
    let report =
        tree().upsert(true).run(&db, COLLECTION, &b"id,up,name\n1,,new\n2,1,new\n"[..]).unwrap();
    assert_eq!((report.documents, report.replaced), (2, 1));
    let names: Vec<_> =
        find_sorted(&db, doc! { "_id": 1 }).iter().map(|it| it["name"].clone()).collect();
    assert_eq!(names, ["new".into(), "new".into(), "old".into()]);
}

#[test]
fn import_rejects_ambiguous_decimal_separator() {
    let table = "_id;weight\n1;7\n2;1.250\n";
    assert_rejected(Import::new(), table, Some(3), &["1.250", "--decimal"]);
    assert_eq!(
        import_documents(Import::new().decimal(DecimalMark::Point), table)[1]["weight"],
        1.25.into()
    );
    assert_eq!(
        import_documents(Import::new().decimal(DecimalMark::Comma), table)[1]["weight"],
        1250.into()
    );
    assert_eq!(
        import_documents(Import::new(), "_id;weight;price\n2;1.250;0,5\n")[0]["weight"],
        1250.into()
    );
    assert_eq!(import_documents(Import::new(), table.replace(';', ","))[1]["weight"], 1.25.into());
    assert_eq!(
        import_documents(Import::new(), "_id;host\n1;192.168.100.200\n")[0]["host"],
        "192.168.100.200".into()
    );
}

#[test]
fn dates_stay_text_without_date_option() {
    let table = "_id,day\n1,01/02/2024\n";
    let (db, report) = run_import(Import::new(), table);
    assert_eq!(find_sorted(&db, doc! {})[0]["day"], "01/02/2024".into());
    assert!(report.notes[0].contains("--date"));
    assert_rejected(Import::new().date("day"), table, Some(2), &["01/02/2024", "--date-order"]);
    let day = DateTime::parse_rfc3339_str("2024-02-01T00:00:00Z").unwrap();
    assert_eq!(
        import_documents(Import::new().date("day").date_order(DateOrder::DayFirst), table)[0]["day"],
        day.into()
    );
}

#[test]
fn quoted_cells_preserve_content() {
    let long = "\"\"x\n".repeat(200_000);
    let documents = import_documents(
        Import::new(),
        format!("_id,text\n1,\" a \"\"b\"\"\r\nc \"\n2,5\" nail\n3,\"{long}\"\n"),
    );
    assert_eq!(documents[0]["text"], " a \"b\"\r\nc ".into());
    assert_eq!(documents[1]["text"], "5\" nail".into());
    assert_eq!(documents[2]["text"], long.replace("\"\"", "\"").into());
    assert_eq!(
        import_documents(Import::new().quotes(false), "_id\ttext\n1\t\"a\" b\n")[0]["text"],
        "\"a\" b".into()
    );
}

#[test]
fn import_reports_line_of_invalid_row() {
    let start = "id,up,name\r\n1,,\"two\r\nlines\"\r\n\r\n";
    for (row, words) in [
        ("2,1", &["3 cells, and found 2"][..]),
        ("2,1,a,b", &["3 cells, and found 4"]),
        ("2,1,\"open\n3,1,x", &["never closed"]),
        ("2,1,\"a\" b", &["closing quote", "--no-quotes"]),
        (",1,a", &["no \"id\""]),
        ("1,,again", &["duplicate", "line 2"]),
        ("2,NULL,a", &["NULL", "--root"]),
        ("Total,,", &["--totals skip"]),
        ("2,2,a", &["--root self"]),
    ] {
        assert_rejected(tree(), format!("{start}{row}\r\n"), Some(5), words);
    }
    assert_rejected(tree(), b"id,up,name\n1,,K\xe4se\n", Some(2), &["--encoding"]);
    assert_rejected(Import::new(), "a,b,a\n1,2,3\n", Some(1), &["two columns", "\"a\""]);
    assert_rejected(Import::new(), "name\nx,1\ny,2\n", Some(2), &["found 2"]);
    assert_rejected(Import::new().parent("up"), "a,b\nx,up\n", None, &["\"up\"", "\"b\""]);
    assert_rejected(tree(), "id,parent\n1,\n", None, &["\"up\"", "\"parent\""]);
}

#[test]
fn import_accepts_headerless_latin1_table() {
    let options = Import::new().delimiter(" :: ").columns(["_id", "-", "name"]).encoding("latin1");
    let documents = import_documents(options, b"# Release 2\n1 :: x :: K\xe4se :: ripe\n");
    assert_eq!(documents, [doc! { "_id": 1, "name": "Käse :: ripe" }]);
}

#[test]
fn truncated_gzip_changes_nothing() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let (whole, db) = (gzip.finish().unwrap(), Database::temporary().unwrap());
    let error = tree().run(&db, COLLECTION, &whole[..whole.len() - 4]).unwrap_err();
    assert!(matches!(error, Error::Io { .. }) && error.to_string().contains("gzip"), "{error}");
    assert!(db.list_collection_names().is_empty());
}

#[test]
fn import_rejects_unbounded_line() {
    let db = Database::temporary().unwrap();
    for start in ["a,b\n1,2\n3,", "a,b\n1,2\n3,\"\n", "{}\n{}\n{\"a\": \""] {
        let error = Import::new()
            .run(&db, COLLECTION, start.as_bytes().chain(io::repeat(b'x')))
            .unwrap_err();
        assert!(
            matches!(&error, Error::Import { line: Some(3), detail } if detail.contains("64 MiB")),
            "{error}"
        );
    }
}
