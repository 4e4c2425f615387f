//! Atomicity, isolation, and what a failure does to a transaction.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::thread;

use cladedb::bson::Document;
use cladedb::{Durability, Error, Result, doc};

use crate::support::{all, fresh, ids, numbered};

#[test]
fn a_transaction_is_seen_whole_or_not_at_all() -> Result<()> {
    let (db, c) = fresh();
    let other = db.collection::<Document>("other");
    for commits in [false, true] {
        let before = db.snapshot();
        let mut txn = db.begin()?;
        txn.set_durability(Durability::Sync);
        c.with(&txn).insert_many(numbered(0..2))?;
        other.with(&txn).insert_one(doc! { "_id": 9 })?;
        other.with(&txn).create_index(doc! { "key": { "a": 1 } })?;
        assert_eq!(ids(&c.with(&txn)), [0, 1]);
        assert!(c.with(txn.reader()?).get_raw(1)?.is_some());
        assert!(c.is_empty()?);

        if commits {
            txn.commit()?
        } else {
            txn.rollback()
        }
        assert_eq!(c.len()? + other.len()?, if commits { 3 } else { 0 });
        assert_eq!(other.list_indexes()?.len(), if commits { 2 } else { 0 });
        assert!(before.list_collection_names().is_empty());
    }
    Ok(())
}

#[test]
fn a_snapshot_outlives_a_dropped_collection() -> Result<()> {
    let (db, c) = fresh();
    c.insert_many(numbered(0..3))?;
    let snapshot = db.snapshot();
    c.drop()?;
    c.insert_one(doc! { "_id": 7 })?;
    db.checkpoint()?;
    assert_eq!((ids(&c.with(&snapshot)), ids(&c)), (vec![0, 1, 2], vec![7]));
    Ok(())
}

#[test]
fn a_refused_write_leaves_the_transaction_usable() -> Result<()> {
    let (db, c) = fresh();
    c.create_index(doc! { "key": { "a": 1 }, "unique": true })?;
    db.transaction(|txn| {
        let c = c.with(txn);
        c.insert_many([doc! { "_id": 1, "a": 1 }, doc! { "_id": 2, "a": 2 }])?;
        assert!(matches!(c.insert_one(doc! { "_id": 3, "a": 1 }), Err(Error::DuplicateKey { .. })));
        assert!(c.update(2, doc! { "$set": { "a": 1 } }).is_err());
        assert!(c.update_many(doc! { "$bogus": 1 }, doc! { "$set": { "a": 1 } }).is_err());
        assert!(c.create_index(doc! { "key": { "b": 1 }, "unique": true }).is_err());
        c.insert_one(doc! { "_id": 3, "a": 3 })
    })?;
    assert_eq!(all(&c), [1, 2, 3].map(|id| doc! { "_id": id, "a": id }));
    assert_eq!(c.list_indexes()?.len(), 2);
    Ok(())
}

#[test]
fn a_failure_halfway_aborts_the_transaction() -> Result<()> {
    let (db, c) = fresh();
    let txn = db.begin()?;
    assert!(matches!(c.with(&txn).insert_many(numbered([1, 1])), Err(Error::DuplicateKey { .. })));
    assert!(matches!(c.with(&txn).get(1), Err(Error::TransactionAborted)));
    assert!(matches!(txn.commit(), Err(Error::TransactionAborted)));
    assert!(c.is_empty()?);
    Ok(())
}

#[test]
fn a_panic_rolls_back_and_frees_the_writer() -> Result<()> {
    let (db, c) = fresh();
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        db.transaction::<()>(|txn| {
            c.with(txn).insert_one(doc! { "_id": 1 })?;
            panic!("in a transaction")
        })
    }));
    assert!(panicked.is_err());

    // Here the transaction itself survives the panic, with half of a statement in it.
    let txn = db.begin()?;
    let documents = numbered(1..).inspect(|document| assert_ne!(document, &doc! { "_id": 3 }));
    assert!(catch_unwind(AssertUnwindSafe(|| c.with(&txn).insert_many(documents))).is_err());
    assert!(matches!(txn.commit(), Err(Error::TransactionAborted)));

    c.insert_one(doc! { "_id": 5 })?;
    assert_eq!(ids(&c), [5]);
    Ok(())
}

#[test]
fn a_nested_write_is_an_error_and_no_deadlock() -> Result<()> {
    let (db, c) = fresh();
    db.transaction(|txn| {
        assert!(matches!(db.begin(), Err(Error::NestedWrite)));
        assert!(matches!(c.insert_one(doc! {}), Err(Error::NestedWrite)));
        let c = c.with(txn);
        let reentrant = numbered([1]).inspect(|_| assert!(c.get(0).is_err()));
        c.insert_many(reentrant)
    })?;
    assert_eq!(ids(&c), [1]);
    Ok(())
}

#[test]
fn a_loop_over_results_can_write_in_the_same_transaction() -> Result<()> {
    let (db, c) = fresh();
    c.insert_many(numbered(0..3))?;
    db.transaction(|txn| {
        let c = c.with(txn);
        c.find(doc! {}).run()?.try_for_each(|document| {
            c.insert_one(doc! { "_id": document?.get_i32("_id")? + 10 }).map(drop)
        })
    })?;
    assert_eq!(ids(&c), [0, 1, 2, 10, 11, 12]);
    Ok(())
}

#[test]
fn eight_threads_check_out_exactly_three_copies() -> Result<()> {
    let (_db, books) = fresh();
    for book in 0..20 {
        books.insert_one(doc! { "_id": book, "available": 3, "checkout": [] })?;
        let start = Barrier::new(8);
        let check_out = |reader: i32| {
            start.wait();
            let take = doc! { "$inc": { "available": -1 }, "$push": { "checkout": reader } };
            books.update_one(doc! { "_id": book, "available": { "$gt": 0 } }, take).unwrap()
        };
        let taken: u64 = thread::scope(|scope| {
            let readers: Vec<_> = (0..8).map(|id| scope.spawn(move || check_out(id))).collect();
            readers.into_iter().map(|reader| reader.join().unwrap().modified_count).sum()
        });
        let book = books.get(book)?.unwrap();
        assert_eq!(
            (taken, book.get_i32("available")?, book.get_array("checkout")?.len()),
            (3, 0, 3)
        );
    }
    Ok(())
}

#[test]
fn readers_see_transfers_whole() -> Result<()> {
    let (db, accounts) = fresh();
    accounts.insert_many((0..4).map(|id| doc! { "_id": id, "coins": 100 }))?;
    let transfer = |from: i32| {
        db.transaction(|txn| {
            let accounts = accounts.with(txn);
            let coins = accounts.get(from)?.unwrap().get_i32("coins")?;
            accounts.update(from, doc! { "$set": { "coins": coins - 1 } })?;
            accounts.update((from + 1) % 4, doc! { "$inc": { "coins": 1 } })
        })
    };
    thread::scope(|scope| {
        let writers =
            [0, 1].map(|from| scope.spawn(move || (0..200).all(|_| transfer(from).unwrap())));
        while !writers.iter().all(|writer| writer.is_finished()) {
            assert_eq!(
                all(&accounts).iter().map(|it| it.get_i32("coins").unwrap()).sum::<i32>(),
                400
            );
        }
    });
    assert_eq!(accounts.get(2)?, Some(doc! { "_id": 2, "coins": 300 }));
    Ok(())
}

#[test]
fn cursor_in_unmodified_transaction_decodes_only_what_is_read() -> Result<()> {
    use std::sync::atomic::{AtomicUsize, Ordering};

    static DECODED_COUNT: AtomicUsize = AtomicUsize::new(0);
    struct Counted;
    impl<'de> serde::Deserialize<'de> for Counted {
        fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            DECODED_COUNT.fetch_add(1, Ordering::Relaxed);
            serde::de::IgnoredAny::deserialize(deserializer).map(|_| Self)
        }
    }
    let (db, items) = crate::support::fresh();
    items.insert_many(crate::support::numbered(0..1000))?;
    let transaction = db.begin()?;
    let mut cursor = transaction.collection::<Counted>("c").find(doc! {}).run()?;
    assert!(cursor.next().is_some());
    assert_eq!(DECODED_COUNT.load(Ordering::Relaxed), 1);
    items.with(&transaction).delete_many(doc! {})?;
    assert_eq!(items.with(&transaction).find(doc! {}).run()?.count(), 0);
    transaction.commit()?;
    assert_eq!(cursor.count(), 999);
    Ok(())
}
