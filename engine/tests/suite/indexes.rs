//! Naming, creating, dropping and rebuilding indexes.

use std::collections::BTreeMap;

use cladedb::bson::{Bson, Document};
use cladedb::{Database, Error, Options, Result, doc};

use crate::support::{assert_sound, fresh};

#[test]
fn creating_an_index_again_changes_nothing() -> Result<()> {
    let (_db, c) = fresh();
    assert_eq!(c.create_index(doc! { "key": { "a": 1, "b.c": -1 } })?, "a_1_b.c_-1");
    let respelt = doc! { "unique": false, "v": 2, "key": { "a": 1.0, "b.c": -1_i64 } };
    assert_eq!(c.create_index(respelt)?, "a_1_b.c_-1");
    assert_eq!(c.create_index(doc! { "key": { "_id": 1 } })?, "_id_");

    let listed = c.list_indexes()?;
    assert_eq!(listed[0], doc! { "name": "_id_", "key": { "_id": 1 } });
    listed.iter().try_for_each(|definition| c.create_index(definition).map(drop))?;
    assert_eq!((listed.len(), c.list_indexes()?), (2, listed));
    Ok(())
}

#[test]
fn a_name_and_a_definition_belong_together() -> Result<()> {
    let (_db, c) = fresh();
    c.create_index(doc! { "key": { "a": 1, "b": 1 }, "name": "x" })?;
    for conflicting in [
        doc! { "key": { "a": 1, "b": 1 } },
        doc! { "key": { "b": 1, "a": 1 }, "name": "x" },
        doc! { "key": { "a": 1, "b": 1 }, "name": "x", "unique": true },
        doc! { "key": { "a": 1, "b": 1 }, "name": "x", "deferred": true },
        doc! { "key": { "z": 1 }, "name": "_id_" },
    ] {
        assert!(
            matches!(c.create_index(&conflicting), Err(Error::IndexConflict(_))),
            "{conflicting}"
        );
    }
    c.create_index(doc! { "key": { "a": 1, "b": 1 }, "unique": true }).map(drop)
}

/// The ids in the order in which their documents are stored.
fn stored_order(db: &Database) -> Result<Vec<i32>> {
    let c = db.collection::<Document>("c");
    c.find(doc! {}).hint(doc! { "$natural": 1 }).run()?.map(|it| Ok(it?.get_i32("_id")?)).collect()
}

#[test]
fn a_load_and_a_compaction_store_documents_in_the_order_of_the_clustered_index() -> Result<()> {
    let long = "m".repeat(300);
    let documents = [
        doc! { "_id": 0, "k": "z" },
        doc! { "_id": 1, "k": ["y", "b"], "up": 0 },
        doc! { "_id": 2, "up": 0 },
        doc! { "_id": 3, "k": format!("{long}2"), "up": 1 },
        doc! { "_id": 4, "k": format!("{long}1") },
        doc! { "_id": 5, "k": "b" },
    ];
    for (index, loaded, compacted) in [
        (doc! { "key": { "k": 1 }, "sparse": true }, [2, 1, 5, 3, 4, 0], [2, 6, 1, 5, 3, 4, 0]),
        (doc! { "key": { "k": -1 } }, [0, 1, 3, 4, 5, 2], [0, 1, 3, 4, 5, 6, 2]),
        (doc! { "key": { "k": "prefix" } }, [2, 1, 5, 3, 4, 0], [2, 6, 1, 5, 3, 4, 0]),
        (doc! { "key": { "up": "tree" } }, [0, 1, 3, 2, 4, 5], [0, 1, 3, 2, 4, 5, 6]),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("db");
        let db = Database::open(&path)?;
        let c = db.collection::<Document>("c");
        c.create_index(doc! { "key": { "elsewhere": "tree" } })?;
        let mut index = index;
        index.insert("clustered", true);
        c.create_index(&index)?;
        let mut load = c.load();
        documents.iter().try_for_each(|document| load.push(document))?;
        load.finish()?;
        assert_eq!(stored_order(&db)?, loaded, "{index}");
        c.insert_one(doc! { "_id": 6, "k": "a" })?;
        drop(c);
        db.close()?;

        Database::compact(&path, &Options::new())?;
        let db = Database::open(&path)?;
        assert_eq!(stored_order(&db)?, compacted, "{index}");
        assert_sound(&db);
    }
    Ok(())
}

#[test]
fn only_one_index_is_clustered() -> Result<()> {
    let (_db, c) = fresh();
    let clustered = |field: &str| doc! { "key": { field: 1 }, "clustered": true };
    let name = c.create_index(clustered("a"))?;
    assert_eq!(c.create_index(&c.list_indexes()?[1])?, name);
    assert!(matches!(c.create_index(clustered("b")), Err(Error::IndexConflict(_))));
    c.drop_index(&name)?;
    c.create_index(clustered("b")).map(drop)
}

#[test]
fn a_malformed_definition_is_named() {
    let (db, c) = fresh();
    for (definition, cause) in [
        (doc! {}, "key"),
        (doc! { "key": { "a": "hashed" } }, "hashed"),
        (doc! { "key": { "a": "tree", "b": "prefix" } }, "both"),
        (doc! { "key": { "a": 1 }, "name": "*" }, "name"),
        (doc! { "key": { "a": 1 }, "uniqeu": true }, "uniqeu"),
        (doc! { "key": { "a": 1 }, "unique": true, "deferred": true }, "deferred"),
        (doc! { "key": { "a": 1 }, "clustered": "yes" }, "true or false"),
        (doc! { "key": { "a": "closure" }, "clustered": true }, "cannot be clustered"),
    ] {
        let message = c.create_index(definition).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(db.list_collection_names().is_empty());
}

#[test]
fn an_index_is_rebuilt_and_dropped_by_name() -> Result<()> {
    let (_db, c) = fresh();
    assert!(matches!(c.drop_index("a_1"), Err(Error::CollectionNotFound(_))));
    c.insert_many((0..100).map(|id| doc! { "_id": id, "a": id }))?;
    c.create_index(doc! { "key": { "a": 1 }, "unique": true })?;
    c.rebuild_index("a_1")?;
    c.rebuild_index("_id_")?;
    assert_eq!(c.find(doc! { "a": { "$lt": 10 } }).hint("a_1").count()?, 10);
    assert!(c.contains(99)? && c.insert_one(doc! { "a": 5 }).is_err());

    c.drop_index("a_1")?;
    c.insert_one(doc! { "a": 5 })?;
    assert!(matches!(c.drop_index("a_1"), Err(Error::IndexNotFound(_))));
    assert!(matches!(c.drop_index("_id_"), Err(Error::InvalidArgument(_))));
    Ok(())
}

#[test]
fn the_shortcuts_of_ids_follow_loads_deletes_and_rebuilds() -> Result<()> {
    for seed in 0..12 {
        let (rng, (db, c)) = (&mut fastrand::Rng::with_seed(seed), fresh());
        // Odd seeds mix in ids that can have no shortcut.
        let spread = if seed % 2 == 0 { 0..1500 } else { -50..6000 };
        let spell = |rng: &mut fastrand::Rng, id: i32| match rng.u8(..2 + seed as u8 % 2) {
            0 => Bson::Int32(id),
            1 => Bson::Int64(id.into()),
            _ => Bson::Double(id.into()),
        };
        let mut model = BTreeMap::new();
        for round in 0..3 {
            c.delete_many(doc! {})?;
            model.clear();
            let mut load = c.load();
            for _ in 0..1000 {
                let id = rng.i32(spread.clone());
                if model.insert(id, round).is_none() {
                    load.push(doc! { "_id": spell(rng, id), "n": id, "mark": round })?;
                }
            }
            load.finish()?;
            for mark in 10..400 {
                let id = rng.i32(spread.clone());
                if model.remove(&id).is_some() {
                    c.delete(spell(rng, id))?;
                }
                if rng.bool() {
                    c.insert_one(doc! { "_id": spell(rng, id), "n": id, "mark": mark })?;
                    model.insert(id, mark);
                }
            }
            if round == 1 {
                c.rebuild_index("_id_")?;
            }
            for id in spread.clone() {
                let found = c
                    .get(spell(rng, id))?
                    .map(|it| [it.get_i32("n").ok(), it.get_i32("mark").ok()]);
                assert_eq!(
                    found,
                    model.get(&id).map(|mark| [Some(id), Some(*mark)]),
                    "seed {seed}"
                );
            }
            assert!(db.check()?.is_ok(), "seed {seed}");
        }
    }
    Ok(())
}

#[test]
fn a_load_refuses_a_repeated_integer_id() -> Result<()> {
    for again in [Bson::Int32(7), Bson::Int64(7), Bson::Double(7.0)] {
        let (_db, c) = fresh();
        let mut load = c.load();
        (0..10).try_for_each(|id| load.push(doc! { "_id": id }))?;
        load.push(doc! { "_id": again })?;
        assert!(matches!(load.finish(), Err(Error::DuplicateKey { .. })) && c.is_empty()?);
    }
    Ok(())
}
