//! Positions under a descending order, edited copies, and swaps of unique keys.

use cladedb::bson::{Document, bson};
use cladedb::{Error, Place, Result, doc};
use fastrand::Rng;

use super::get_ids;
use crate::support::{assert_sound, fresh};

#[test]
fn positions_are_computed_in_a_descending_order() -> Result<()> {
    let (db, nodes) = fresh();
    let tree = nodes.ensure_tree_with("parent", doc! { "orderBy": { "rank": -1, "name": 1 } })?;
    nodes.insert_many([doc! { "_id": 0, "rank": 1 }, doc! { "_id": 1, "rank": 0 }])?;
    let (mut expected, mut rng) = (vec![0, 1], Rng::with_seed(1));
    for id in 2..80 {
        let (index, place) = match rng.u8(..6) {
            0 => (0, Place::FirstRoot),
            1 => (expected.len(), Place::LastRoot),
            2 => (2, Place::After(expected[1])),
            _ => (1, Place::Before(expected[1])),
        };
        tree.insert_at(doc! { "_id": id }, place)?;
        expected.insert(index, id);
    }
    assert_eq!(get_ids(tree.roots()?.map(Result::unwrap)), expected);
    assert_sound(&db);
    Ok(())
}

#[test]
fn order_by_rejects_invalid_sort_documents() {
    for order_by in [bson!({}), bson!({ "a": 2 }), bson!({ "a": "desc" }), bson!(["a"])] {
        let error = fresh().1.ensure_tree_with("parent", doc! { "orderBy": order_by }).unwrap_err();
        assert!(error.to_string().contains("orderBy"), "{error}");
    }
}

#[test]
fn copy_is_renamed_beside_its_original() -> Result<()> {
    let (db, files) = fresh();
    files.create_index(doc! { "key": { "parent": 1, "name": 1 }, "unique": true })?;
    let tree = files.ensure_tree("parent")?;
    files.insert_many([
        doc! { "_id": 1, "name": "a" },
        doc! { "_id": 2, "parent": 1, "name": "b" },
    ])?;
    let result = tree.copy_subtree_with(1, Place::Root, |_, _| {});
    assert!(matches!(result, Err(Error::DuplicateKey { .. })), "{result:?}");
    let id = tree.copy_subtree_with(1, Place::Root, |copy, depth| {
        if depth == 0 {
            copy.extend(doc! { "_id": 10, "name": "a 2" });
        }
    })?;
    let child = tree.resolve("name", &["a 2", "b"])?.unwrap();
    assert_eq!((child.get("parent"), &id), (Some(&id), &bson!(10)));
    assert!(child.get_object_id("_id").is_ok());
    assert_sound(&db);
    Ok(())
}

#[test]
fn check_at_commit_rejects_exactly_the_transactions_that_end_with_a_duplicate() -> Result<()> {
    let (db, seats) = fresh();
    let definition = doc! { "key": { "seat": 1 }, "unique": true, "checkAtCommit": true };
    seats.insert_many((0..4).map(|id| doc! { "_id": id, "seat": id / 2 }))?;
    assert!(matches!(seats.create_index(&definition), Err(Error::DuplicateKey { .. })));
    (0..4).try_for_each(|id| seats.save(doc! { "_id": id, "seat": id }).map(drop))?;
    seats.create_index(&definition)?;
    assert_eq!(seats.update_many(doc! {}, doc! { "$inc": { "seat": 1 } })?.modified_count, 4);

    let (mut committed, mut rng) = ([Some(1), Some(2), Some(3), Some(4)], Rng::with_seed(2));
    for _ in 0..150 {
        let mut pending = committed;
        let result = db.transaction(|txn| {
            let seats = txn.collection::<Document>("c");
            for _ in 0..4 {
                let (id, seat) = (rng.i32(0..4), (rng.u8(..6) > 0).then(|| rng.i32(0..5)));
                pending[id as usize] = seat;
                match seat {
                    Some(seat) => drop(seats.save(doc! { "_id": id, "seat": seat })?),
                    None => drop(seats.delete(id)?),
                }
                let holder_count = pending.iter().filter(|it| **it == Some(2)).count() as u64;
                assert_eq!(seats.count_documents(doc! { "seat": 2 })?, holder_count);
            }
            Ok(())
        });
        let is_unique =
            (0..5).all(|seat| pending.iter().filter(|it| **it == Some(seat)).count() < 2);
        match result {
            Ok(()) if is_unique => committed = pending,
            Err(Error::DuplicateKey { .. }) if !is_unique => {}
            other => panic!("{pending:?} gave {other:?}"),
        }
    }
    assert_sound(&db);
    assert!(seats.create_index(doc! { "key": { "row": 1 }, "checkAtCommit": true }).is_err());
    Ok(())
}
