//! Command documents and their replies.

use cladedb::bson::{Bson, Document, bson};
use cladedb::{Result, doc};

use crate::support::{all, first_batch, fresh, ids, numbered, refusal, run};

/// The index and code of each entry of `writeErrors`.
fn write_errors(reply: &Document) -> Vec<(i32, i32)> {
    let errors = reply.get_array("writeErrors").into_iter().flatten();
    errors
        .map(|error| (error["index"].as_i32().unwrap(), error["code"].as_i32().unwrap()))
        .collect()
}

#[test]
fn an_ordered_batch_stops_at_its_first_error_and_an_unordered_one_goes_on() {
    let documents: Vec<_> = numbered([1, 1, 2, 2, 3]).collect();
    for (ordered, stored, errors) in
        [(true, vec![1], vec![(1, 11000)]), (false, vec![1, 2, 3], vec![(1, 11000), (3, 11000)])]
    {
        let (db, c) = fresh();
        let reply = run(&db, doc! { "insert": "c", "documents": &documents, "ordered": ordered });
        assert_eq!(reply.get_i32("n").ok(), Some(stored.len() as i32));
        assert_eq!((ids(&c), write_errors(&reply)), (stored, errors));
    }
}

#[test]
fn a_statement_that_fails_halfway_is_undone_and_its_neighbours_stand() -> Result<()> {
    let (db, c) = fresh();
    c.insert_many([doc! { "_id": 1, "n": 1 }, doc! { "_id": 2, "n": "two" }])?;
    let reply = run(
        &db,
        doc! { "update": "c", "ordered": false, "updates": [
            { "q": { "_id": 1 }, "u": { "$inc": { "n": 10 } } },
            { "q": {}, "u": { "$inc": { "n": 100 } }, "multi": true },
            { "q": { "_id": 3 }, "u": { "n": 3 }, "upsert": true },
        ] },
    );
    assert_eq!(write_errors(&reply), [(1, 2)]);
    assert_eq!((reply.get_i32("n")?, reply.get_i32("nModified")?), (2, 1));
    assert_eq!(reply["upserted"], bson!([{ "index": 2, "_id": 3 }]));
    assert_eq!(c.distinct("n", doc! {})?, [Bson::from(3), 11.into(), "two".into()]);
    Ok(())
}

#[test]
fn a_transaction_commits_whole_or_changes_nothing() {
    let (db, c) = fresh();
    let insert = |id: i32| doc! { "insert": "c", "documents": [{ "_id": id }] };
    let reply = run(&db, doc! { "transaction": [insert(1), { "count": "c" }] });
    assert_eq!(reply["replies"], bson!([{ "n": 1, "ok": 1 }, { "n": 1, "ok": 1 }]));

    let reply = db.run_command(doc! { "transaction": [insert(2), { "drop": "d" }, insert(1)] });
    assert_eq!(
        [&reply["ok"], &reply["code"], &reply["index"]],
        [&0.into(), &11000.into(), &2.into()]
    );
    assert_eq!(refusal(&db, doc! { "transaction": [insert(2), { "transaction": [] }] }).0, 2);
    assert_eq!(ids(&c), [1]);
}

#[test]
fn commands_that_only_read_run_beside_an_open_transaction() -> Result<()> {
    let (db, c) = fresh();
    c.insert_one(doc! { "_id": 1 })?;
    let _writer = db.begin()?;
    for command in [
        doc! { "find": "c" },
        doc! { "count": "c" },
        doc! { "distinct": "c", "key": "_id" },
        doc! { "explain": { "find": "c" } },
        doc! { "explain": { "delete": "c", "deletes": [{ "q": {}, "limit": 0 }] } },
        doc! { "listIndexes": "c" },
        doc! { "listCollections": 1 },
        doc! { "transaction": [{ "find": "c" }, { "count": "c" }] },
    ] {
        run(&db, command);
    }
    assert!(refusal(&db, doc! { "drop": "c" }).1.contains("already has a write transaction"));
    Ok(())
}

#[test]
fn a_malformed_command_names_its_fault_and_changes_nothing() -> Result<()> {
    let (db, c) = fresh();
    c.insert_one(doc! { "_id": 1 })?;
    let delete =
        |second: Document| doc! { "delete": "c", "deletes": [{ "q": {}, "limit": 0 }, second] };
    for (command, cause) in [
        (doc! {}, "unknown command"),
        (doc! { "fnid": "c" }, "fnid"),
        (doc! { "find": 5 }, "must be a string"),
        (doc! { "find": "c", "filtre": {} }, "filtre"),
        (doc! { "find": "c", "limit": -1 }, "limit"),
        (doc! { "find": "c", "filter": { "a": { "$near": 1 } } }, "$near"),
        (doc! { "insert": "c" }, "documents"),
        (doc! { "insert": "c", "documents": [] }, "empty"),
        (doc! { "insert": "c", "documents": [{}, 1] }, "array of documents"),
        (doc! { "update": "c", "updates": [{ "u": {} }] }, "\"q\" is missing"),
        (doc! { "update": "c", "updates": [{ "q": {}, "u": 1 }] }, "\"u\""),
        (doc! { "findAndModify": "c", "remove": true, "new": true }, "remove"),
        (doc! { "explain": { "drop": "c" } }, "explain"),
        (delete(doc! { "q": {} }), "limit"),
        (delete(doc! { "q": {}, "limit": 2 }), "limit"),
        (delete(doc! { "q": {}, "limit": 0, "justOne": true }), "justOne"),
    ] {
        let (_, message) = refusal(&db, command);
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(all(&c), [doc! { "_id": 1 }]);
    Ok(())
}

#[test]
fn find_and_modify_reports_what_it_did() {
    let (db, _) = fresh();
    let update = doc! { "$inc": { "n": 1 } };
    let command =
        doc! { "findAndModify": "c", "query": { "_id": 1 }, "update": update, "upsert": true };
    let created = doc! { "n": 1, "updatedExisting": false, "upserted": 1 };
    assert_eq!(
        run(&db, command.clone()),
        doc! { "lastErrorObject": created, "value": null, "ok": 1 }
    );
    let reply = run(&db, command);
    assert_eq!(reply["lastErrorObject"], bson!({ "n": 1, "updatedExisting": true }));
    assert_eq!(reply["value"], bson!({ "_id": 1, "n": 1 }));
}

#[test]
fn collections_and_indexes_are_listed_and_dropped() {
    let (db, _) = fresh();
    let names = |command| -> Vec<_> {
        first_batch(&db, command).iter().map(|it| it.get_str("name").unwrap().to_owned()).collect()
    };
    assert_eq!(refusal(&db, doc! { "listIndexes": "c" }).0, 26);
    let indexes = ["a", "b", "d", "e"].map(|field| doc! { "key": { field: 1 } }).to_vec();
    let reply = run(&db, doc! { "createIndexes": "c", "indexes": indexes });
    assert_eq!([&reply["numIndexesBefore"], &reply["numIndexesAfter"]], [&1.into(), &5.into()]);

    assert_eq!(refusal(&db, doc! { "dropIndexes": "c", "index": ["a_1", "z_1"] }).0, 27);
    run(&db, doc! { "dropIndexes": "c", "index": { "b": 1 } });
    run(&db, doc! { "dropIndexes": "c", "index": ["d_1"] });
    run(&db, doc! { "reIndex": "c" });
    assert_eq!(names(doc! { "listIndexes": "c" }), ["_id_", "a_1", "e_1"]);
    run(&db, doc! { "dropIndexes": "c", "index": "*" });
    assert_eq!(names(doc! { "listIndexes": "c" }), ["_id_"]);

    run(&db, doc! { "insert": "b", "documents": [{}] });
    assert_eq!(names(doc! { "listCollections": 1, "filter": { "name": "c" } }), ["c"]);
    run(&db, doc! { "drop": "c" });
    assert_eq!(names(doc! { "listCollections": 1 }), ["b"]);
}

#[test]
fn the_raw_form_takes_the_deepest_document_and_refuses_damaged_bytes() -> Result<()> {
    let (db, c) = fresh();
    let nested = |levels| (1..levels).fold(doc! {}, |inner, _| doc! { "a": inner });
    let command = doc! { "insert": "c", "documents": [nested(100), nested(101)] }.to_vec()?;
    let reply = Document::from_reader(&db.run_command_raw(&command)[..])?;
    assert_eq!((c.len()?, write_errors(&reply)), (1, vec![(1, 15)]));

    for length in [0, 4, command.len() - 1] {
        let reply = Document::from_reader(&db.run_command_raw(&command[..length])[..])?;
        assert_eq!(reply.get_i32("code")?, 22);
    }
    Ok(())
}

#[test]
fn a_command_that_ends_with_a_broken_hierarchy_fails_whole() {
    let (db, c) = fresh();
    run(&db, doc! { "createIndexes": "c", "indexes": [{ "key": { "parent": "tree" } }] });
    let (root, child) = (doc! { "_id": 1 }, doc! { "_id": 2, "parent": 1 });
    let orphan = doc! { "_id": 3, "parent": 9 };
    assert_eq!(refusal(&db, doc! { "insert": "c", "documents": [&root, orphan] }).0, 121);
    assert!(all(&c).is_empty());

    run(&db, doc! { "insert": "c", "documents": [child, root] });
    let cycle = doc! { "q": { "_id": 1 }, "u": { "$set": { "parent": 2 } } };
    assert_eq!(write_errors(&run(&db, doc! { "update": "c", "updates": [cycle] })), [(0, 121)]);
    let delete_root = doc! { "q": { "_id": 1 }, "limit": 1 };
    assert_eq!(refusal(&db, doc! { "delete": "c", "deletes": [delete_root] }).0, 121);
    assert_eq!(ids(&c), [1, 2]);
}

#[test]
fn a_delete_counts_its_matches_and_not_its_cascade() -> Result<()> {
    let (db, c) = fresh();
    c.create_index(doc! { "key": { "parent": "tree" }, "onDelete": "cascade" })?;
    c.insert_many((0..3000).map(|id| doc! { "_id": id, "parent": (id > 0).then_some(id - 1) }))?;
    let deletes = [doc! { "q": { "_id": { "$in": [2, 7] } }, "limit": 0 }].to_vec();
    assert_eq!(run(&db, doc! { "delete": "c", "deletes": deletes }), doc! { "n": 2, "ok": 1 });
    assert_eq!(ids(&c), [0, 1]);
    Ok(())
}

#[test]
fn batch_reports_every_statement_that_fails_after_a_write() -> Result<()> {
    let (db, c) = fresh();
    c.create_index(doc! { "key": { "n": 1 }, "unique": true })?;
    c.insert_many([1, 2].map(|id| doc! { "_id": id, "n": id }))?;
    let before = all(&c);
    let spoiler = doc! { "q": {}, "u": { "$set": { "n": 0 } }, "multi": true };
    let batch =
        |size| doc! { "update": "c", "ordered": false, "updates": vec![spoiler.clone(); size] };
    assert_eq!(write_errors(&run(&db, batch(100))).len(), 100);
    assert_eq!(all(&c), before);
    Ok(())
}
