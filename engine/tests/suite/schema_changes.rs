//! Validators, renames, the application version, rewrites, updates by pipeline and expiry.

use std::assert_matches;
use std::time::{Duration, Instant};

use cladedb::bson::{Bson, DateTime, Document};
use cladedb::{Collection, Database, Error, Options, doc};

use crate::support::{all, assert_sound, first_batch, fresh, ids, numbered, refusal, run};

fn get_violation(schema: Document, document: Document) -> Option<String> {
    let (_db, collection) = fresh();
    collection.create(doc! { "validator": { "$jsonSchema": schema } }).unwrap();
    match collection.insert_one(document) {
        Ok(_) => None,
        Err(Error::ValidationFailed { detail, .. }) => Some(detail),
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn each_schema_keyword_accepts_and_rejects() {
    let values = |valid: Bson, invalid: Bson| [valid, invalid];
    let list = |elements: &[i32]| Bson::from(elements);
    for (schema, keyword, [valid, invalid]) in [
        (doc! { "type": "boolean" }, "type", values(true.into(), 1.into())),
        (doc! { "bsonType": "number" }, "bsonType", values(1.5.into(), "1".into())),
        (
            doc! { "enum": [{ "a": 1, "b": 2 }] },
            "enum",
            values(doc! { "b": 2.0, "a": 1 }.into(), doc! { "a": 1 }.into()),
        ),
        (doc! { "minimum": 1, "exclusiveMinimum": true }, "minimum", values(2.into(), 1.into())),
        (doc! { "maximum": 1 }, "maximum", values("text".into(), f64::NAN.into())),
        (doc! { "multipleOf": 0.1 }, "multipleOf", values(0.3.into(), 0.35.into())),
        (doc! { "maxLength": 2 }, "maxLength", values("éé".into(), "abc".into())),
        (doc! { "pattern": "^a.$" }, "pattern", values("ab".into(), "b".into())),
        (doc! { "uniqueItems": true }, "uniqueItems", values(list(&[1, 2]), list(&[1, 1]))),
        (doc! { "minItems": 1 }, "minItems", values(list(&[1]), list(&[]))),
        (
            doc! { "items": [{}], "additionalItems": false },
            "additionalItems",
            values(list(&[1]), list(&[1, 2])),
        ),
        (doc! { "not": { "minimum": 1 } }, "not", values(0.into(), 1.into())),
        (doc! { "oneOf": [{ "minimum": 1 }, {}] }, "oneOf", values(0.into(), 1.into())),
        (doc! { "anyOf": [{ "minimum": 1 }] }, "anyOf", values(1.into(), 0.into())),
        (doc! { "allOf": [{ "minimum": 1 }] }, "minimum", values(1.into(), 0.into())),
        (
            doc! { "patternProperties": { "^x": {} }, "additionalProperties": false },
            "additionalProperties",
            values(doc! { "x1": 1 }.into(), doc! { "y": 1 }.into()),
        ),
        (
            doc! { "dependencies": { "a": ["b"] } },
            "dependencies",
            values(doc! { "b": 1 }.into(), doc! { "a": 1 }.into()),
        ),
        (
            doc! { "maxProperties": 0 },
            "maxProperties",
            values(doc! {}.into(), doc! { "a": 1 }.into()),
        ),
    ] {
        let schema = doc! { "properties": { "value": schema } };
        assert_eq!(get_violation(schema.clone(), doc! { "value": valid }), None, "{schema}");
        let detail = get_violation(schema, doc! { "value": invalid }).expect(keyword);
        assert!(detail.starts_with("field \"value") && detail.contains(keyword), "{detail}");
    }
}

#[test]
fn a_violation_names_the_nested_field_and_the_rule() {
    let schema = doc! { "properties": { "parts": { "items": { "required": ["name"] } } } };
    let detail = get_violation(schema, doc! { "parts": [{ "name": "a" }, {}] });
    assert_eq!(detail.unwrap(), r#"field "parts.1.name" violates required: ["name"]"#);
}

#[test]
fn invalid_options_are_rejected_and_create_nothing() {
    let db = Database::temporary().unwrap();
    for (validator, expected) in [
        (doc! { "$jsonSchema": { "format": "email" } }, "format"),
        (doc! { "$jsonSchema": { "type": "integer" } }, "integer"),
        (doc! { "a": { "$unknown": 1 } }, "$unknown"),
        (doc! { "_id": { "$descendantOf": 1 } }, "$descendantOf"),
    ] {
        let (_, message) = refusal(&db, doc! { "create": "c", "validator": validator });
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(refusal(&db, doc! { "create": "c", "capped": true }).0, 2);
    assert_eq!(refusal(&db, doc! { "collMod": "c", "validator": {} }).0, 26);
    assert!(db.list_collection_names().is_empty());
}

#[test]
fn a_validator_applies_to_loads_and_updates_but_not_to_stored_documents() {
    let (db, collection) = fresh();
    let options = doc! { "validator": { "size": { "$gte": 0 } } };
    collection.create(&options).unwrap();
    collection.create(&options).unwrap();
    assert_matches!(collection.create(doc! {}), Err(Error::CollectionExists(_)));
    let mut load = collection.load();
    load.push(doc! { "size": -1 }).unwrap();
    let message = load.finish().unwrap_err().to_string();
    assert!(message.contains("field \"size\" violates") && message.contains("$gte"), "{message}");

    collection.insert_one(doc! { "_id": 1, "size": 1 }).unwrap();
    collection.set_options(doc! { "validator": { "size": { "$gte": 5 } } }).unwrap();
    let increment = || collection.update(1, doc! { "$inc": { "size": 1 } });
    assert_matches!(increment(), Err(Error::ValidationFailed { .. }));
    run(&db, doc! { "collMod": "c", "validationLevel": "moderate" });
    assert!(increment().unwrap());
    assert!(collection.insert_one(doc! { "size": 1 }).is_err());
    collection.set_options(doc! { "validator": null, "validationLevel": null }).unwrap();
    assert_eq!(collection.get_options().unwrap(), doc! {});
    collection.insert_one(doc! { "size": -1 }).unwrap();
}

#[test]
fn a_migration_rolls_back_whole_and_survives_compaction() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("db");
    let db = Database::open(&path).unwrap();
    let drafts = db.collection::<Document>("drafts");
    drafts.ensure_tree("parent").unwrap();
    drafts.insert_many([doc! { "_id": 1 }, doc! { "_id": 2, "parent": 1 }]).unwrap();
    drop(drafts);
    let options = doc! { "validator": { "title": { "$exists": true } } };
    for should_commit in [false, true] {
        assert_eq!(db.list_collection_names(), ["drafts"]);
        let txn = db.begin().unwrap();
        assert_eq!(txn.get_application_version().unwrap(), 0);
        let posts = txn.collection::<Document>("drafts").rename_to("posts").unwrap();
        posts.set_options(&options).unwrap();
        txn.set_application_version(7).unwrap();
        if should_commit {
            txn.commit().unwrap();
        }
    }
    drop(db);
    Database::compact(&path, &Options::new()).unwrap();

    let db = Database::open(&path).unwrap();
    assert_eq!(run(&db, doc! { "getApplicationVersion": 1 }), doc! { "version": 7, "ok": 1 });
    let listed = first_batch(&db, doc! { "listCollections": 1 });
    assert_eq!((listed.len(), listed[0].get_document("options").unwrap()), (1, &options));
    let posts = db.collection::<Document>("posts");
    assert_eq!(posts.count_documents(doc! { "_id": { "$descendantOf": 1 } }).unwrap(), 1);
    assert!(posts.insert_one(doc! {}).is_err());
    assert_sound(&db);
}

#[test]
fn a_rename_replaces_its_target_only_with_drop_target() {
    let (db, source) = fresh();
    source.insert_many(numbered(0..2)).unwrap();
    let target = db.collection::<Document>("target");
    target.insert_many(numbered(5..6)).unwrap();
    assert_eq!(refusal(&db, doc! { "renameCollection": "c", "to": "target" }).0, 48);
    assert_eq!(refusal(&db, doc! { "renameCollection": "c", "to": "c", "dropTarget": true }).0, 2);
    assert_eq!(refusal(&db, doc! { "renameCollection": "absent", "to": "other" }).0, 26);
    run(&db, doc! { "renameCollection": "c", "to": "target", "dropTarget": true });
    assert_eq!((ids(&source), ids(&target)), (vec![], vec![0, 1]));
    assert_sound(&db);
}

#[test]
fn hierarchy_rules_are_checked_after_a_rename() {
    let (db, collection) = fresh();
    collection.ensure_tree("parent").unwrap();
    let result = db.transaction(|txn| {
        collection.with(txn).insert_one(doc! { "_id": 1, "parent": 9 })?;
        collection.with(txn).rename_to("renamed").map(drop)
    });
    assert_matches!(result, Err(Error::MissingParent { .. }));
}

#[test]
fn rewrites_and_pipelines_are_atomic() {
    let (_db, collection) = fresh();
    collection.insert_many(numbered(0..3)).unwrap();
    let result = collection.rewrite_many(doc! {}, |old: Document| match old.get_i32("_id")? {
        2 => Err(Error::InvalidArgument("conversion failed".into())),
        _ => Ok(doc! { "a": 1 }),
    });
    assert_matches!(result, Err(Error::InvalidArgument(_)));
    let failing = doc! { "$set": { "a": { "$divide": [1, { "$subtract": ["$_id", 2] }] } } };
    assert!(collection.modify(doc! {}).update_many_by_pipeline([failing]).is_err());
    assert_eq!(all(&collection), numbered(0..3).collect::<Vec<_>>());

    let filter = doc! { "_id": { "$gt": 0 } };
    let result =
        collection.rewrite_many(&filter, |old: Document| Ok(doc! { "a": old.get_i32("_id")? }));
    assert_eq!(result.unwrap().modified_count, 2);
    let stage = doc! { "$replaceWith": { "b": { "$add": ["$a", 1] }, "at": { "$type": "$$NOW" } } };
    collection.modify(&filter).update_many_by_pipeline([stage]).unwrap();
    assert_eq!(collection.get(2).unwrap(), Some(doc! { "_id": 2, "b": 3, "at": "date" }));
}

fn make_date(age_seconds: i64) -> DateTime {
    DateTime::from_millis(DateTime::now().timestamp_millis() - age_seconds * 1000)
}

fn create_expiring_index(collection: &Collection<Document>) {
    collection.create_index(doc! { "key": { "at": 1 }, "expireAfterSeconds": 3600 }).unwrap();
}

#[test]
fn only_old_dates_within_the_partial_filter_expire() {
    let (db, collection) = fresh();
    let partial = doc! { "kept": false };
    let index =
        doc! { "key": { "at": 1 }, "expireAfterSeconds": 3600, "partialFilterExpression": partial };
    collection.create_index(index).unwrap();
    let (old, recent) = (make_date(7200), make_date(600));
    let dates: [Bson; 5] =
        [old.into(), recent.into(), vec![recent, old].into(), 0.into(), Bson::Null];
    let documents = (0..).zip(dates).map(|(id, at)| doc! { "_id": id, "at": at, "kept": false });
    collection.insert_many(documents).unwrap();
    collection.insert_one(doc! { "_id": 5, "at": old, "kept": true }).unwrap();
    assert_eq!(run(&db, doc! { "deleteExpired": "c" }), doc! { "n": 2, "ok": 1 });
    run(
        &db,
        doc! { "collMod": "c", "index": { "keyPattern": { "at": 1 }, "expireAfterSeconds": 60 } },
    );
    assert_eq!(collection.delete_expired().unwrap(), 1);
    assert_eq!(ids(&collection), [3, 4, 5]);
    for (key, seconds) in
        [(doc! { "a": 1, "b": 1 }, 1), (doc! { "a": 1 }, -1), (doc! { "a": "tree" }, 1)]
    {
        let result = collection.create_index(doc! { "key": key, "expireAfterSeconds": seconds });
        assert!(result.unwrap_err().to_string().contains("expireAfterSeconds"));
    }
}

#[test]
fn expiry_follows_on_delete() {
    for (kind, on_delete, expected_ids) in [
        ("tree", "refuse", vec![1, 2]),
        ("tree", "cascade", vec![]),
        ("closure", "refuse", vec![1, 2]),
        ("closure", "unlink", vec![2]),
    ] {
        let (db, collection) = fresh();
        collection.create_index(doc! { "key": { "parent": kind }, "onDelete": on_delete }).unwrap();
        create_expiring_index(&collection);
        let old = make_date(7200);
        let documents = [
            doc! { "_id": 1, "at": old },
            doc! { "_id": 2, "parent": 1 },
            doc! { "_id": 3, "parent": 1, "at": old },
            doc! { "_id": 4, "parent": 3, "at": old },
            doc! { "_id": 5, "parent": 4, "at": old },
        ];
        collection.insert_many(documents).unwrap();
        collection.delete_expired().unwrap();
        assert_eq!(ids(&collection), expected_ids, "{kind} {on_delete}");
        assert_sound(&db);
    }
}

#[test]
fn a_writable_database_expires_in_the_background_and_reopens_at_once() {
    let directory = tempfile::tempdir().unwrap();
    let options = Options::new().expiry_interval(Duration::from_millis(1));
    for open_count in 0..3 {
        let collection = options.open(directory.path().join("db")).unwrap().collection("c");
        if open_count == 0 {
            create_expiring_index(&collection);
        }
        collection.insert_one(doc! { "at": make_date(7200) }).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        while !collection.is_empty().unwrap() {
            assert!(Instant::now() < deadline, "the document did not expire");
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

#[test]
fn expiry_deletes_serialized_timestamps_and_keeps_other_text() -> cladedb::Result<()> {
    let sessions = Database::temporary()?.collection::<Document>("sessions");
    sessions.create_index(doc! { "key": { "at": 1 }, "expireAfterSeconds": 3600 })?;
    let now = chrono::Utc::now();
    let old = now - chrono::TimeDelta::days(1);
    sessions.insert_many([
        doc! { "_id": 1, "at": old },
        doc! { "_id": 2, "at": jiff::Timestamp::UNIX_EPOCH },
        doc! { "_id": 3, "at": [now, old] },
        doc! { "_id": 4, "at": now },
        doc! { "_id": 5, "at": "12/31/2999" },
        doc! { "_id": 6, "at": ["12/31/2999", now] },
    ])?;
    assert_eq!(sessions.delete_expired()?, 3);
    assert_eq!(sessions.count_documents(doc! { "_id": { "$in": [4, 5, 6] } })?, 3);
    Ok(())
}
