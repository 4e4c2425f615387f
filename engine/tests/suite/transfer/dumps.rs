//! Whole databases in the directory layout of `mongodump`.

use std::fs;
use std::io::Write;
use std::path::Path;

use cladedb::Database;
use cladedb::bson::{Document, doc};
use cladedb::transfer::{Import, export_dump, json};

use super::assert_rejected;

fn write_gzipped(path: &Path, content: &[u8]) {
    let mut encoder =
        flate2::write::GzEncoder::new(fs::File::create(path).unwrap(), Default::default());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap();
}

fn write_collection(directory: &Path, stem: &str, metadata: &str) {
    fs::create_dir_all(directory).unwrap();
    let document = doc! { "_id": 1, "size": 5 }.to_vec().unwrap();
    write_gzipped(&directory.join(format!("{stem}.bson.gz")), &document);
    write_gzipped(&directory.join(format!("{stem}.metadata.json.gz")), metadata.as_bytes());
}

#[test]
fn dump_import_applies_indexes_and_options() {
    let directory = tempfile::tempdir().unwrap();
    let metadata = r#"{"options": {"validator": {"size": {"$gt": {"$numberInt": "0"}}}}, "indexes": [
        {"v": {"$numberInt": "2"}, "key": {"_id": {"$numberInt": "1"}}, "name": "_id_"},
        {"v": 2, "key": {"size": 1}, "name": "by_size", "unique": true, "ns": "shop.a"}]}"#;
    write_collection(&directory.path().join("shop"), "a+b%2Fc", metadata);
    write_collection(&directory.path().join("admin"), "system.version", "{}");
    let db = Database::temporary().unwrap();
    assert_eq!(Import::new().run_dump(&db, &directory).unwrap()["a b/c"].documents, 1);
    let collection = db.collection::<Document>("a b/c");
    assert!(collection.insert_one(doc! { "size": 0 }).is_err());
    assert!(collection.insert_one(doc! { "size": 5 }).is_err());
    assert_eq!(Import::new().upsert(true).run_dump(&db, &directory).unwrap()["a b/c"].replaced, 1);

    write_collection(&directory.path().join("blog"), "posts", "{}");
    let message = Import::new().run_dump(&db, &directory).unwrap_err().to_string();
    assert!(message.contains("\"blog\", \"shop\""), "{message}");
}

#[test]
fn dump_import_rejects_unsupported_features_by_name() {
    for (stem, metadata, expected) in [
        ("log", r#"{"options": {"capped": true, "size": 4096}, "indexes": []}"#, "\"capped\""),
        ("top", r#"{"options": {"viewOn": "a", "pipeline": []}, "indexes": []}"#, "\"viewOn\""),
        (
            "readings",
            r#"{"options": {"timeseries": {"timeField": "t"}}, "indexes": []}"#,
            "\"timeseries\"",
        ),
        ("system.buckets.readings", "{}", "time series"),
        ("towns", r#"{"indexes": [{"key": {"at": "2dsphere"}}]}"#, "2dsphere"),
    ] {
        let (directory, db) = (tempfile::tempdir().unwrap(), Database::temporary().unwrap());
        write_collection(directory.path(), "a", "{}");
        write_collection(directory.path(), stem, metadata);
        let message = Import::new().run_dump(&db, &directory).unwrap_err().to_string();
        assert!(message.contains(stem) && message.contains(expected), "{message}");
        assert!(db.list_collection_names().is_empty());
    }
    let bucket = doc! { "_id": 1, "control": { "version": 1, "min": {}, "max": {} }, "data": {} };
    assert_rejected(Import::new(), bucket.to_vec().unwrap(), None, &["time series"]);
}

#[test]
fn dump_round_trip_preserves_database() {
    let (directory, db) = (tempfile::tempdir().unwrap(), Database::temporary().unwrap());
    let name = "../nodes é";
    for command in [
        doc! { "create": name, "validator": { "size": { "$gt": 0 } } },
        doc! { "create": "empty" },
        doc! { "createIndexes": name, "indexes": [{ "key": { "up": "tree" } }, { "key": { "size": -1 }, "deferred": true }] },
        doc! { "createView": "sizes", "on": name, "emit": [{ "key": "$size" }] },
        doc! { "insert": name, "documents": [{ "_id": 1, "size": 2_i64 }, { "_id": 2, "up": 1, "size": 3 }] },
    ] {
        assert_eq!(db.run_command(&command)["ok"], 1.into(), "{command}");
    }
    let report = export_dump(&db, &directory).unwrap();
    assert_eq!(report.documents, 2);
    assert!(
        ["up_tree", "deferred", "sizes"].iter().all(|word| report.notes[0].contains(word)),
        "{report:?}"
    );
    let metadata = fs::read(directory.path().join("..%2Fnodes%20%C3%A9.metadata.json")).unwrap();
    let expected = [
        doc! { "v": 2, "key": { "_id": 1 }, "name": "_id_" },
        doc! { "v": 2, "name": "size_-1", "key": { "size": -1 } },
    ];
    assert_eq!(json::parse(&metadata).unwrap()["indexes"], Vec::from(expected).into());

    let copy = Database::temporary().unwrap();
    Import::new().run_dump(&copy, &directory).unwrap();
    for command in [
        doc! { "listCollections": 1 },
        doc! { "listIndexes": name },
        doc! { "find": name },
        doc! { "queryView": "sizes" },
    ] {
        assert_eq!(copy.run_command(&command), db.run_command(&command));
    }
}
