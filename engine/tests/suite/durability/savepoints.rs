//! Statements of a batch that fail after a write, and the table directory of a large catalog.

use cladedb::bson::Document;
use cladedb::doc;
use cladedb_wal::simulation::{CrashKind, SimulatedDisk};
use fastrand::Rng;

use super::{PATH, assert_sound, crash, on};
use crate::support::{all, run};

/// An update of a range of ids, which may violate the unique index after it has changed some.
fn create_update(rng: &mut Rng) -> Document {
    let first_id = rng.i32(..).rem_euclid(60);
    let filter = doc! { "_id": { "$gte": first_id, "$lt": first_id + rng.i32(1..20) } };
    let padding = "x".repeat(rng.choice([10, 900, 5000]).unwrap());
    let update = match rng.bool() {
        true => doc! { "$set": { "padding": padding, "key": rng.i32(1000..2000) } },
        false => doc! { "$set": { "padding": padding } },
    };
    doc! { "q": filter, "u": update, "multi": true }
}

#[test]
fn batch_equals_separate_commands() {
    // Under the small budget, statements spill between a savepoint and its rollback.
    for (seed, budget) in (0..6).zip([64 << 10, 256 << 20].into_iter().cycle()) {
        let (disks, mut rng) = ([seed; 2].map(SimulatedDisk::new), Rng::with_seed(seed));
        let open = |disk| on(disk).memory_budget(budget).open(PATH).unwrap();
        let [batched, separate] = disks.each_ref().map(open);
        for db in [&batched, &separate] {
            let collection = db.collection::<Document>("c");
            collection.create_index(doc! { "key": { "key": 1 }, "unique": true }).unwrap();
            collection.insert_many((0..60).map(|id| doc! { "_id": id, "key": id })).unwrap();
        }
        let (snapshot, initial) = (batched.snapshot(), all(&batched.collection("c")));
        let updates = Vec::from_iter((0..80).map(|_| create_update(&mut rng)));
        let count_errors = |db, updates: &[Document]| {
            let reply = run(db, doc! { "update": "c", "ordered": false, "updates": updates });
            reply.get_array("writeErrors").map_or(0, Vec::len)
        };
        let error_count = count_errors(&batched, &updates);
        assert!(error_count > 20);
        assert_eq!(
            error_count,
            updates.chunks(1).map(|it| count_errors(&separate, it)).sum::<usize>()
        );

        let expected = all(&separate.collection("c"));
        assert!(all(&batched.collection("c")) == expected, "seed {seed}");
        assert_eq!(all(&snapshot.collection("c")), initial);
        assert_sound(&batched);
        drop(snapshot);
        crash(&disks[0], batched, CrashKind::PowerCut);
        assert!(all(&open(&disks[0]).collection("c")) == expected, "seed {seed}");
    }
}

#[test]
fn snapshot_and_rollback_keep_roots_of_shared_table_directory() {
    // Enough tables for two branches of the directory.
    let (disk, names) = (SimulatedDisk::new(0), Vec::from_iter((0..900).map(|it| it.to_string())));
    let db = on(&disk).open(PATH).unwrap();
    let save_all = |value: i32| {
        let transaction = db.begin().unwrap();
        for name in &names {
            transaction
                .collection::<Document>(name)
                .save(doc! { "_id": name, "value": value })
                .unwrap();
        }
        transaction
    };
    save_all(1).commit().unwrap();
    let first_snapshot = db.snapshot();
    save_all(2).commit().unwrap();
    save_all(3).rollback();
    db.collection::<Document>("other").insert_one(doc! {}).unwrap();
    for (snapshot, value) in [(first_snapshot, 1), (db.snapshot(), 2)] {
        for name in &names {
            assert_eq!(all(&snapshot.collection(name)), [doc! { "_id": name, "value": value }]);
        }
    }
}
