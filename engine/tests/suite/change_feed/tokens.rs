//! Which tokens are accepted.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use cladedb::{Database, Durability, Options, doc};
use cladedb_wal::simulation::{CrashKind, SimulatedDisk};

use super::{Client, RETENTION, create_feed};
use crate::support::{numbered, refusal, run};

#[test]
fn token_is_bound_to_collection_and_subtree() {
    let db = Database::temporary().unwrap();
    let (collection, other) = (create_feed(&db, "refuse"), db.collection("other"));
    other.enable_change_feed(RETENTION).unwrap();
    let (mut whole, mut subtree) = (Client::default(), Client::from_subtree(1));
    whole.assert_syncs(&collection, &[]);
    subtree.assert_syncs(&collection, &[]);
    whole.assert_rejected(&other, "another collection");
    whole.assert_rejected(&create_feed(&Database::temporary().unwrap(), "refuse"), "another");
    Client { under: Some(1), ..whole.clone() }.assert_rejected(&collection, "under");
    Client { under: Some(2), ..subtree.clone() }.assert_rejected(&collection, "under");
    Client { under: None, ..subtree }.assert_rejected(&collection, "under");

    let token = whole.token.unwrap();
    for index in 0..token.len() {
        let digit = if &token[index..=index] == "0" { "1" } else { "0" };
        let altered = [&token[..index], digit, &token[index + 1..]].concat();
        for text in [&altered, &token[..index], "é"] {
            assert_eq!(refusal(&db, doc! { "changes": "c", "since": text }).0, 286);
        }
    }
}

#[test]
fn drop_and_disable_invalidate_tokens() {
    let db = Database::temporary().unwrap();
    for command in [doc! { "drop": "c" }, doc! { "collMod": "c", "changeFeed": false }] {
        let (collection, mut client) = (create_feed(&db, "refuse"), Client::default());
        client.assert_syncs(&collection, &[]);
        run(&db, command);
        client.assert_rejected(&collection, "has no change feed");
        client.assert_rejected(&create_feed(&db, "refuse"), "earlier change feed");
    }
    crate::support::assert_sound(&db);
}

#[test]
fn rename_keeps_tokens_of_the_source_and_invalidates_those_of_the_target() {
    let db = Database::temporary().unwrap();
    let (source, target) = (create_feed(&db, "refuse"), db.collection("target"));
    target.enable_change_feed(RETENTION).unwrap();
    let (mut source_client, mut target_client) = (Client::default(), Client::default());
    source_client.assert_syncs(&source, &[]);
    target_client.assert_syncs(&target, &[]);
    source.insert_many(numbered(0..2)).unwrap();
    run(&db, doc! { "renameCollection": "c", "to": "target", "dropTarget": true });
    target_client.assert_rejected(&target, "another collection");
    source_client.assert_rejected(&source, "has no change feed");
    target.insert_many(numbered(2..3)).unwrap();
    source_client.assert_syncs(&target, &[0, 1, 2]);
}

#[test]
fn restored_backup_rejects_tokens_of_undone_commits() {
    let (db, directory) = (Database::temporary().unwrap(), tempfile::tempdir().unwrap());
    let (collection, mut early) = (create_feed(&db, "refuse"), Client::default());
    early.assert_syncs(&collection, &[]);
    collection.insert_many(numbered(0..3)).unwrap();
    db.backup(&directory).unwrap();
    collection.insert_many(numbered(3..5)).unwrap();
    let (mut late, mut paged) = (early.clone(), early.clone());
    late.assert_syncs(&collection, &[0, 1, 2, 3, 4]);
    // This page ends before the backup does, but has the documents of a later state.
    assert_eq!(paged.sync(&collection, 1).unwrap(), [0]);

    let restored = Options::new().open(&directory).unwrap().collection("c");
    late.assert_rejected(&restored, "undone");
    restored.insert_many(numbered(10..15)).unwrap();
    late.assert_rejected(&restored, "undone");
    paged.assert_rejected(&restored, "undone");
    early.assert_syncs(&restored, &[0, 1, 2, 10, 11, 12, 13, 14]);
}

#[test]
fn power_cut_rejects_tokens_of_undone_commits() {
    let disk = SimulatedDisk::new(0);
    let options = Options::new().durability(Durability::Os).file_system(Arc::new(disk.clone()));
    let db = options.open("/db").unwrap();
    let (collection, mut durable) = (create_feed(&db, "refuse"), Client::default());
    collection.insert_many(numbered(0..2)).unwrap();
    db.checkpoint().unwrap();
    durable.assert_syncs(&collection, &[0, 1]);
    collection.insert_many(numbered(2..3)).unwrap();
    let mut undone = durable.clone();
    undone.assert_syncs(&collection, &[2]);
    disk.halt();
    drop((db, collection));
    disk.restart(CrashKind::TotalPowerCut);

    let collection = options.open("/db").unwrap().collection("c");
    collection.insert_many(numbered(3..5)).unwrap();
    undone.assert_rejected(&collection, "undone");
    durable.assert_syncs(&collection, &[3, 4]);
}

#[test]
fn token_expires_with_the_first_change_after_it() {
    let db = Database::temporary().unwrap();
    let (collection, mut stale) = (create_feed(&db, "refuse"), Client::default());
    run(&db, doc! { "collMod": "c", "changeFeed": { "retainSeconds": 1 } });
    stale.assert_syncs(&collection, &[]);
    collection.insert_many(numbered(0..3)).unwrap();
    collection.update(0, doc! { "$set": { "size": 1 } }).unwrap();
    let mut current = Client::default();
    current.assert_syncs(&collection, &[0, 1, 2]);
    sleep(Duration::from_millis(1100));
    stale.assert_rejected(&collection, "expired");
    current.assert_syncs(&collection, &[]);

    collection.delete(1).unwrap();
    collection.enable_change_feed(RETENTION).unwrap();
    stale.assert_rejected(&collection, "expired");
    current.assert_syncs(&collection, &[1]);
    Client::default().assert_syncs(&collection, &[0, 2]);
}

#[test]
fn subtree_token_is_rejected_after_writes_without_the_tree_index() {
    let db = Database::temporary().unwrap();
    let (collection, mut client) = (create_feed(&db, "refuse"), Client::from_subtree(1));
    collection.insert_many([doc! { "_id": 1 }, doc! { "_id": 2, "parent": 1 }]).unwrap();
    client.assert_syncs(&collection, &[1, 2]);
    collection.ensure_tree("owner").unwrap();
    collection.update(1, doc! { "$set": { "owner": 2 } }).unwrap();
    let token = client.token.as_deref();
    assert!(refusal(&db, doc! { "changes": "c", "under": 1 }).1.contains("\"index\""));
    let reply = run(&db, doc! { "changes": "c", "under": 1, "index": "parent", "since": token });
    assert_eq!(reply.get_array("changes").unwrap().len(), 1);

    run(&db, doc! { "dropIndexes": "c", "index": "*" });
    collection.update(2, doc! { "$set": { "parent": null } }).unwrap();
    collection.ensure_tree("parent").unwrap();
    client.assert_rejected(&collection, "without the tree index");
}
