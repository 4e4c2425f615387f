//! Handles that a child process inherits through `fork`.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};

use cladedb::bson::Document;
use cladedb::{Database, Error, Options, Result, doc};

use super::assert_sound;

/// Runs `body` in a forked child, and asserts that it does not panic. The parent keeps `inherited`.
#[track_caller]
fn run_in_child<T>(inherited: T, body: impl FnOnce(T)) -> T {
    let mut status = 0;
    // SAFETY: the child uses only values of this thread and the allocator, which the C library keeps
    // usable after `fork`, and never returns to the test harness. `status` outlives the wait.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            // A lock that another test's thread held during the fork would block the child forever.
            libc::alarm(60);
            libc::_exit(catch_unwind(AssertUnwindSafe(|| body(inherited))).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0, "an assertion failed in the child");
    inherited
}

#[track_caller]
fn assert_rejected<T>(result: Result<T>) {
    assert!(matches!(result, Err(Error::ForkedProcess)));
}

/// A chain of 300 nodes, checkpointed so that reads use the mapping.
fn create_database() -> Database {
    let db = Database::temporary().unwrap();
    let nodes = db.collection::<Document>("nodes");
    nodes.ensure_tree("parent").unwrap();
    nodes
        .insert_many((0..300).map(|id| doc! { "_id": id, "parent": (id > 0).then(|| id - 1) }))
        .unwrap();
    db.checkpoint().unwrap();
    db
}

#[test]
fn reads_fail_in_forked_child() {
    let db = create_database();
    let (snapshot, destination) = (db.snapshot(), tempfile::tempdir().unwrap());
    let nodes = snapshot.collection::<Document>("nodes");
    assert_eq!(nodes.find(doc! {}).run().unwrap().count(), 300);
    run_in_child((), |()| {
        assert_rejected(nodes.get(1));
        assert_rejected(nodes.get_raw(1));
        assert_rejected(nodes.count_documents(doc! {}));
        assert_rejected(nodes.count_documents(doc! { "_id": { "$descendantOf": 0 } }));
        assert_rejected(db.collection::<Document>("nodes").get(1));
        assert_rejected(db.check());
        assert_rejected(db.stats());
        assert_rejected(db.backup(&destination));
        assert_rejected(db.salvage("nodes", |_| Ok(())));
    });
    assert_eq!(std::fs::read_dir(&destination).unwrap().count(), 0);
    assert!(nodes.get(1).unwrap().is_some());
}

#[test]
fn open_cursors_fail_in_forked_child() {
    let db = create_database();
    let snapshot = db.snapshot();
    let nodes = snapshot.collection::<Document>("nodes");
    let tree = nodes.tree("parent_tree");
    let mut cursors: Vec<Box<dyn Iterator<Item = Result<()>>>> = vec![
        Box::new(nodes.find(doc! {}).run().unwrap().map(|item| item.map(drop))),
        Box::new(nodes.find(doc! {}).run_raw().unwrap().map(|item| item.map(drop))),
        Box::new(tree.subtree_raw(0).unwrap().map(|item| item.map(drop))),
        Box::new(tree.walk_forest(u32::MAX).unwrap().map(|item| item.map(drop))),
    ];
    cursors.iter_mut().for_each(|cursor| cursor.next().unwrap().unwrap());
    let cursors = run_in_child(cursors, |cursors| {
        cursors.into_iter().for_each(|mut cursor| {
            assert_rejected(cursor.next().unwrap());
            assert!(cursor.next().is_none());
        });
    });
    cursors.into_iter().for_each(|cursor| assert_eq!(cursor.flatten().count(), 299));
}

#[test]
fn forked_child_cannot_write_or_commit_inherited_transaction() {
    let db = create_database();
    let read_files =
        || ["data.clade", "log.clade"].map(|name| std::fs::read(db.path().join(name)).unwrap());
    let original_files = read_files();
    run_in_child((), |()| {
        assert_rejected(db.collection::<Document>("other").insert_one(doc! {}));
        assert_rejected(db.checkpoint());
    });
    let transaction = db.begin().unwrap();
    transaction.collection::<Document>("other").insert_one(doc! { "_id": 1 }).unwrap();
    let transaction =
        run_in_child(transaction, |transaction| assert_rejected(transaction.commit()));
    let transaction = run_in_child(transaction, |transaction| {
        assert_rejected(transaction.collection::<Document>("other").insert_one(doc! {}));
    });
    assert!(read_files() == original_files);
    transaction.commit().unwrap();
    assert_sound(&db);
}

#[test]
fn drop_in_forked_child_keeps_parent_lock_and_temporary_directory() {
    let db = run_in_child(create_database(), drop);
    assert!(Database::exists(db.path()));
    assert!(matches!(Database::open(db.path()), Err(Error::Locked(_))));
    db.collection::<Document>("other").insert_one(doc! {}).unwrap();
    assert_sound(&db);
}

/// The transaction exceeds its memory budget, so the parent has a background writer thread.
#[test]
fn forked_child_does_not_wait_for_background_writer() {
    let db = Options::new().memory_budget(4 << 20).open_temporary().unwrap();
    let create_documents = || (0..4000).map(|_| doc! { "padding": "x".repeat(3000) });
    let transaction = db.begin().unwrap();
    transaction.collection::<Document>("c").insert_many(create_documents()).unwrap();
    let transaction = run_in_child(transaction, drop);
    let transaction = run_in_child(transaction, |transaction| {
        assert_rejected(transaction.collection::<Document>("c").insert_many(create_documents()));
        assert!(transaction.commit().is_err());
    });
    transaction.commit().unwrap();
    assert_eq!(db.collection::<Document>("c").count_documents(doc! {}).unwrap(), 4000);
    assert_sound(&db);
}
