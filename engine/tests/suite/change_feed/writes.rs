//! What each kind of write adds to the feed, and the command's arguments and reply.

use cladedb::bson::{DateTime, Document, bson};
use cladedb::{Database, doc};

use super::{Client, RETENTION, create_feed, read_documents};
use crate::support::{fresh, numbered, refusal, run};

#[test]
fn command_reply_has_documents_and_exact_deleted_ids() {
    let (db, collection) = fresh();
    run(&db, doc! { "create": "c", "changeFeed": true });
    collection.insert_one(doc! { "_id": 9_i64 }).unwrap();
    let first = run(&db, doc! { "changes": "c" });
    collection.delete(9).unwrap();
    collection.insert_one(doc! { "_id": 7, "name": "a" }).unwrap();
    let reply = run(&db, doc! { "changes": "c", "since": &first["next"], "limit": 2 });
    let expected = bson!([
        { "_id": 7, "document": { "_id": 7, "name": "a" } },
        { "_id": 9_i64, "deleted": true },
    ]);
    assert_eq!((&reply["changes"], &reply["more"]), (&expected, &false.into()));
    let in_transaction = run(&db, doc! { "transaction": [{ "changes": "c" }] });
    assert_eq!(in_transaction.get_array("replies").unwrap()[0]["next"], reply["next"]);
}

#[test]
fn invalid_arguments_are_rejected() {
    let (db, collection) = fresh();
    assert_eq!(refusal(&db, doc! { "changes": "c" }).0, 26);
    collection.insert_many(numbered(0..1)).unwrap();
    assert!(refusal(&db, doc! { "changes": "c" }).1.contains("collMod"));
    collection.enable_change_feed(RETENTION).unwrap();
    let insert = doc! { "insert": "c", "documents": [{}] };
    for (command, expected_text) in [
        (doc! { "changes": "c", "under": 0 }, "tree index"),
        (doc! { "changes": "c", "under": 0, "limit": 1 }, "limit"),
        (doc! { "changes": "c", "since": 5 }, "since"),
        (doc! { "transaction": [insert, { "changes": "c" }] }, "transaction"),
        (doc! { "collMod": "c", "changeFeed": "yes" }, "changeFeed"),
        (doc! { "collMod": "c", "changeFeed": { "retainSeconds": 0 } }, "retainSeconds"),
        (doc! { "collMod": "c", "changeFeed": { "retain": 5 } }, "retain"),
    ] {
        let message = refusal(&db, command).1;
        assert!(message.contains(expected_text), "{message}");
    }
}

#[test]
fn move_lists_only_nodes_that_cross_the_subtree_boundary() {
    let db = Database::temporary().unwrap();
    let (collection, mut client) = (create_feed(&db, "cascade"), Client::from_subtree(1));
    let links = [(1, None), (2, None), (3, Some(1)), (4, Some(2)), (5, Some(4)), (6, Some(5))];
    collection.insert_many(links.map(|(id, parent)| doc! { "_id": id, "parent": parent })).unwrap();
    // Enough nodes that the reader scans the journal instead of the subtree.
    collection.insert_many((100..200).map(|id| doc! { "_id": id, "parent": 3 })).unwrap();
    assert_eq!(client.sync(&collection, 0).unwrap().len(), 102);
    let steps: [(i32, i32, &[i32]); 5] =
        [(4, 1, &[4, 5, 6]), (4, 3, &[4]), (1, 2, &[1]), (5, 2, &[5, 6]), (6, 2, &[])];
    for (id, parent, expected_ids) in steps {
        collection.update(id, doc! { "$set": { "parent": parent } }).unwrap();
        client.assert_syncs(&collection, expected_ids);
    }
    collection.delete(2).unwrap();
    assert_eq!(client.sync(&collection, 0).unwrap().len(), 103);
    assert!(client.copy.is_empty());
}

#[test]
fn bulk_load_appears_in_the_feed() {
    let db = Database::temporary().unwrap();
    let collection = create_feed(&db, "refuse");
    let mut clients = [Client::default(), Client::from_subtree(0)];
    collection.insert_one(doc! { "_id": -1 }).unwrap();
    for client in &mut clients {
        client.sync(&collection, 0).unwrap();
    }
    collection.delete(-1).unwrap();
    let mut load = collection.load();
    for id in 0..5000 {
        load.push(doc! { "_id": id, "parent": (id > 0).then_some(id / 2) }).unwrap();
    }
    load.finish().unwrap();
    for mut client in clients {
        client.sync(&collection, 0).unwrap();
        assert!(client.copy.len() == 5000 && client.copy == read_documents(&collection));
    }
}

#[cfg(feature = "transfer")]
#[test]
fn import_appears_in_the_feed() {
    let db = Database::temporary().unwrap();
    let (collection, mut client) = (create_feed(&db, "refuse"), Client::from_subtree(1));
    client.assert_syncs(&collection, &[]);
    // The first import is a bulk load, and the second inserts.
    for (rows, expected_ids) in [("2,1\n1,\n3,\n", &[1, 2][..]), ("4,2\n5,3\n", &[4])] {
        let text = format!("_id,parent\n{rows}");
        cladedb::transfer::Import::new().run(&db, "c", text.as_bytes()).unwrap();
        client.assert_syncs(&collection, expected_ids);
    }
}

#[test]
fn rolled_back_statement_leaves_no_change() {
    let db = Database::temporary().unwrap();
    let (collection, mut client) = (create_feed(&db, "refuse"), Client::default());
    collection.insert_many([doc! { "_id": 1, "size": 1 }, doc! { "_id": 2, "size": "" }]).unwrap();
    client.assert_syncs(&collection, &[1, 2]);
    let failing = doc! { "q": {}, "u": { "$inc": { "size": 1 } }, "multi": true };
    let upsert = doc! { "q": { "_id": 3 }, "u": {}, "upsert": true };
    run(&db, doc! { "update": "c", "updates": [failing, upsert], "ordered": false });
    client.assert_syncs(&collection, &[3]);
}

#[test]
fn expiry_appears_in_the_feed() {
    let db = Database::temporary().unwrap();
    let (collection, mut client) = (create_feed(&db, "cascade"), Client::default());
    let expired = doc! { "_id": 1, "seen": DateTime::from_millis(0) };
    collection.insert_many([expired, doc! { "_id": 2, "parent": 1 }, doc! { "_id": 3 }]).unwrap();
    client.assert_syncs(&collection, &[1, 2, 3]);
    collection.create_index(doc! { "key": { "seen": 1 }, "expireAfterSeconds": 1 }).unwrap();
    collection.delete_expired().unwrap();
    client.assert_syncs(&collection, &[1, 2]);
    assert_eq!(client.copy.len(), 1);
}

#[test]
fn repeated_updates_take_bounded_space_and_are_listed_once() {
    let db = Database::temporary().unwrap();
    let (collection, mut client) = (create_feed(&db, "refuse"), Client::default());
    collection.insert_many(numbered(0..100)).unwrap();
    client.sync(&collection, 0).unwrap();
    collection.update(99, doc! { "$inc": { "revision": 1 } }).unwrap();
    let measure_used_bytes = |round_count| {
        for _ in 0..round_count {
            let (filter, update) =
                (doc! { "_id": { "$lt": 99 } }, doc! { "$inc": { "revision": 1 } });
            collection.update_many(filter, update).unwrap();
        }
        db.checkpoint().unwrap();
        db.stats().map(|stats| stats.file_bytes - stats.free_bytes).unwrap()
    };
    let (initial_bytes, final_bytes) = (measure_used_bytes(20), measure_used_bytes(200));
    assert!(final_bytes <= initial_bytes + (32 << 10), "{initial_bytes} to {final_bytes}");
    let listed_ids: Vec<_> = (0..10).flat_map(|_| client.sync(&collection, 10).unwrap()).collect();
    assert_eq!((listed_ids.len(), client.has_more), (100, false));
    assert_eq!(client.copy, read_documents(&collection));
}

#[test]
fn commands_are_split_into_batches() {
    let (db, replica) = (Database::temporary().unwrap(), Database::temporary().unwrap());
    let (collection, copy) = (create_feed(&db, "cascade"), create_feed(&replica, "refuse"));
    let chain = (0..1500).map(|id| doc! { "_id": -id, "parent": (id > 0).then_some(1 - id) });
    collection.insert_many(chain).unwrap();
    let mut token = None;
    for expected_count in [1500, 0] {
        let commands = collection.changes().since(token.as_deref()).run_as_commands().unwrap();
        token = Some(commands.token().to_owned());
        let commands: Vec<Document> = commands.map(Result::unwrap).collect();
        let comments: Vec<_> = commands.iter().map(|it| it.get_str("comment").ok()).collect();
        assert_eq!(comments, [None, token.as_deref()]);
        commands.into_iter().for_each(|command| drop(run(&replica, command)));
        assert_eq!(copy.len().unwrap(), expected_count);
        collection.delete(0).unwrap();
    }
}
