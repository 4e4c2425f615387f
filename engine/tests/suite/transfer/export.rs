//! An import restores what an export wrote.

use cladedb::bson::spec::BinarySubtype;
use cladedb::bson::{self, Bson, DateTime, Document, doc};
use cladedb::transfer::{self, Apostrophes, Export, Format, Import, Pattern};
use cladedb::{Database, Error};

use super::{COLLECTION, find_sorted, format_tree, import_documents, run_import};

fn export_bytes(db: &Database, export: Export) -> Vec<u8> {
    let mut out = Vec::new();
    export.run(&db.snapshot(), COLLECTION, &mut out).unwrap();
    out
}

fn create_database(documents: impl IntoIterator<Item = Document>) -> Database {
    let db = Database::temporary().unwrap();
    db.collection::<Document>(COLLECTION).insert_many(documents).unwrap();
    db
}

#[test]
fn round_trip_preserves_every_type() {
    let scope = doc! { "z": 1_i64, "a": 2 };
    let db = create_database([doc! {
        "_id": bson::oid::ObjectId::new(),
        "numbers": [1, 1_i64, i64::MIN, 1.0, -0.0, 0.1 + 0.2, 1e300, 5e-324, f64::NAN, f64::NEG_INFINITY],
        "decimal": "1.50".parse::<bson::Decimal128>().unwrap(),
        "dates": [DateTime::from_millis(1), DateTime::from_millis(-1), DateTime::MAX],
        "text": "\"\\\0\u{1b}\u{7f}\u{9b}é😀",
        "binary": bson::Binary { subtype: BinarySubtype::Md5, bytes: vec![0, 255] },
        "regex": bson::Regex { pattern: "^a".try_into().unwrap(), options: "im".try_into().unwrap() },
        "code": [Bson::JavaScriptCode("f()".into()), bson::JavaScriptCodeWithScope { code: "g()".into(), scope }],
        "rare": [bson::Timestamp { time: u32::MAX, increment: 1 }, Bson::MinKey, Bson::MaxKey, Bson::Undefined, Bson::Symbol("s".into())],
        "z": { "z": Bson::Null, "a": {}, "$price": [] },
    }]);
    let dump = export_bytes(&db, Export::new().format(Format::Bson));
    for format in [Format::JsonLines, Format::Json, Format::Bson] {
        let (copy, _) = run_import(Import::new(), export_bytes(&db, Export::new().format(format)));
        assert_eq!(export_bytes(&copy, Export::new().format(Format::Bson)), dump, "{format:?}");
    }
    let line = String::from_utf8(export_bytes(&db, Export::new())).unwrap();
    assert!(!line.trim_end().contains(char::is_control), "{line}");
}

#[test]
fn json_export_rejects_wrapper_field_names() {
    let db = create_database([doc! { "a": { "$numberInt": "5" } }]);
    let error = Export::new().run(&db.snapshot(), COLLECTION, Vec::new()).unwrap_err();
    assert!(error.to_string().contains("$numberInt"), "{error}");
}

#[test]
fn csv_export_guards_formulas() {
    let texts = ["=1+1", "+1", "-x", "@sum", "\t=2", "'=quoted", "'plain", "a,\"b\"\nc"];
    let documents = (0..).zip(texts).map(|(id, text)| doc! { "_id": id, "=head": text, "n": -1 });
    let db = create_database(documents.clone());
    let table = export_bytes(&db, Export::new().format(Format::Csv));
    assert!(
        table
            .starts_with(b"_id,'=head,n\n0,'=1+1,-1\n1,'+1,-1\n2,'-x,-1\n3,'@sum,-1\n4,'\t=2,-1\n")
    );
    let options = Import::new().apostrophes(Apostrophes::Strip);
    assert_eq!(import_documents(options, table), documents.collect::<Vec<_>>());
}

#[test]
fn round_trip_preserves_random_forest_in_every_format_and_pattern() {
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut node = |id: i32| {
            let up = (id > 0 && random.u8(..10) > 0).then(|| random.i32(0..id));
            doc! { "_id": id, "up": up, "rank": random.i32(0..5) }
        };
        let db = create_database((0..60).map(&mut node));
        db.collection::<Document>(COLLECTION)
            .create_index(doc! { "key": { "up": "tree" }, "orderBy": "rank" })
            .unwrap();
        let mut trips =
            vec![(Export::new().format(Format::NestedJson), Import::new().children("children"))];
        for format in [Format::JsonLines, Format::Json, Format::Csv, Format::Tsv, Format::Bson] {
            let export = || Export::new().format(format);
            let definitions = transfer::definitions(&db.snapshot(), COLLECTION).unwrap();
            trips.extend([
                (export(), Import::new().definitions(definitions)),
                (export().with(Pattern::Parent), Import::new().parent("parent").order_by("rank")),
                (export().with(Pattern::Children), Import::new().children("children")),
                (
                    export().with(Pattern::Ancestors),
                    Import::new().ancestors("ancestors").order_by("rank"),
                ),
                (
                    export().with(Pattern::Path),
                    Import::new().ancestors("path").separator(",").order_by("rank"),
                ),
                (export().with(Pattern::NestedSet), Import::new().nested_set("left", "right")),
            ]);
        }
        for (export, options) in trips {
            let (copy, _) = run_import(options, export_bytes(&db, export.clone()));
            assert_eq!(
                format_tree(&copy, "_id"),
                format_tree(&db, "_id"),
                "seed {seed}, {export:?}"
            );
        }
    }
}

#[test]
fn path_pattern_lists_ancestors() {
    let (db, _) = run_import(Import::new().parent("up"), "_id,up\nc,b\nb,a\na,\n");
    let table = export_bytes(&db, Export::new().format(Format::Tsv).with(Pattern::Path));
    assert_eq!(String::from_utf8(table).unwrap(), "_id\tup\tpath\na\t\t\nb\ta\t,a,\nc\tb\t,a,b,\n");
    let error = Export::new().with(Pattern::Path).run(
        &create_database([doc! {}]).snapshot(),
        COLLECTION,
        Vec::new(),
    );
    assert!(matches!(error, Err(Error::IndexNotFound(_))));
}

#[test]
fn nested_round_trip_handles_deep_chain_on_small_stack() {
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    thread.spawn(round_trip_deep_chain).unwrap().join().unwrap();
}

fn round_trip_deep_chain() {
    let rows: String = (1..100_000).map(|id| format!("{id},{}\n", id - 1)).collect();
    let (db, _) = run_import(Import::new().parent("parent"), format!("_id,parent\n0,\n{rows}"));
    let nested = export_bytes(&db, Export::new().format(Format::NestedJson));
    let (copy, report) = run_import(Import::new().children("children"), nested);
    assert_eq!(report.documents, 100_000);
    assert_eq!(
        find_sorted(&copy, doc! { "$tree": -1 })[0],
        doc! { "_id": 99_999, "parent": 99_998, "position": 0 }
    );
}

#[test]
fn definitions_restore_indexes_and_views() {
    let db = create_database([doc! { "_id": 1, "kind": "cat" }]);
    db.collection::<Document>(COLLECTION)
        .create_index(doc! { "key": { "kind": 1 }, "unique": true })
        .unwrap();
    let reply = db.run_command(
        doc! { "createView": "kinds", "on": COLLECTION, "emit": [{ "key": "$kind" }] },
    );
    assert_eq!(reply, doc! { "ok": 1 });
    let definitions = transfer::definitions(&db.snapshot(), COLLECTION).unwrap();
    let (copy, _) =
        run_import(Import::new().definitions(definitions), export_bytes(&db, Export::new()));
    for command in [doc! { "listIndexes": COLLECTION }, doc! { "queryView": "kinds" }] {
        assert_eq!(copy.run_command(&command), db.run_command(&command));
    }
}

#[test]
fn round_trip_preserves_tree_for_each_id_type() {
    let texts = ["a|b", "x;y", "-minus", " padded ", "=1", "# c"];
    let generate_ids = |generate: fn(u8) -> Bson| (0..6).map(generate).collect::<Vec<_>>();
    for ids in [
        Vec::from(texts.map(Bson::from)),
        generate_ids(|index| bson::oid::ObjectId::from_bytes([0xa0 + index; 12]).into()),
        generate_ids(|index| bson::Uuid::from_bytes([index; 16]).into()),
        generate_ids(|index| (i64::from(index) << 40).into()),
    ] {
        let parents = [None, Some(0), Some(0), Some(2), Some(3), None];
        let rows = ids.iter().zip(parents);
        let db = create_database(rows.map(|(id, up)| doc! { "_id": id, "up": up.map(|index: usize| &ids[index]), "n": id.to_string() }));
        db.collection::<Document>(COLLECTION).ensure_tree("up").unwrap();
        let definitions = transfer::definitions(&db.snapshot(), COLLECTION).unwrap();
        for format in [Format::JsonLines, Format::Json, Format::Csv, Format::Tsv, Format::Bson] {
            for (pattern, options) in [
                (Pattern::Parent, Import::new().definitions(definitions.clone())),
                (Pattern::Parent, Import::new().parent("parent")),
                (Pattern::Children, Import::new().children("children")),
                (Pattern::Ancestors, Import::new().ancestors("ancestors")),
                (Pattern::Path, Import::new().ancestors("path")),
                (Pattern::NestedSet, Import::new().nested_set("left", "right")),
            ] {
                let content = export_bytes(&db, Export::new().format(format).with(pattern));
                let (copy, _) = run_import(options.apostrophes(Apostrophes::Strip), content);
                assert_eq!(
                    format_tree(&copy, "n"),
                    format_tree(&db, "n"),
                    "{format:?}, {pattern:?}"
                );
            }
        }
    }
}

#[test]
fn nested_round_trip_accepts_forest_without_children() {
    let (db, _) = run_import(Import::new().parent("up"), "_id,up\n1,\n2,\n");
    let nested = export_bytes(&db, Export::new().format(Format::NestedJson));
    assert_eq!(
        format_tree(&run_import(Import::new().children("children"), nested).0, "_id"),
        ["1", "2"]
    );
}

#[test]
fn csv_round_trip_preserves_embedded_parents_and_closures() {
    let [root, leaf] = [1, 2].map(|byte| bson::oid::ObjectId::from_bytes([0xa0 + byte; 12]));
    for (key, fields) in [
        (doc! { "data.up": "tree" }, doc! { "data": { "up": root } }),
        (doc! { "up": "closure" }, doc! { "up": [root] }),
    ] {
        let mut child = doc! { "_id": leaf };
        child.extend(fields);
        let db = create_database([doc! { "_id": root }, child]);
        let options = Import::new().definitions(doc! { "indexes": [{ "key": key }] });
        let (copy, _) = run_import(options, export_bytes(&db, Export::new().format(Format::Csv)));
        let filter =
            doc! { "_id": { "$descendantOf": &find_sorted(&copy, doc! { "_id": 1 })[0]["_id"] } };
        assert_eq!(copy.collection::<Document>(COLLECTION).count_documents(filter).unwrap(), 1);
    }
}

#[test]
fn csv_export_lists_lossy_columns_and_upsert_restores_their_types() {
    let document = doc! {
        "_id": bson::oid::ObjectId::new(), "name": "Brie", "count": 3, "zip": "90210",
        "day": DateTime::from_millis(86_400_000), "price": "1.50".parse::<bson::Decimal128>().unwrap(),
        "tags": ["soft"], "key": bson::Uuid::from_bytes([7; 16]),
    };
    let (db, mut table) = (create_database([document.clone()]), Vec::new());
    let report = Export::new()
        .format(Format::Csv)
        .run_with_report(&db.snapshot(), COLLECTION, &mut table)
        .unwrap();
    let listed: Vec<_> =
        document.keys().filter(|name| report.notes[0].contains(&format!("{name:?}"))).collect();
    assert_eq!(listed, ["_id", "zip", "day", "price", "tags", "key"]);
    assert_eq!(Import::new().upsert(true).run(&db, COLLECTION, &table[..]).unwrap().replaced, 1);
    assert_eq!(find_sorted(&db, doc! {}), [document]);
}
