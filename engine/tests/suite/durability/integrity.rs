//! Corruption that page checksums alone would miss, and salvage after the loss of any one page.

use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

use cladedb::bson::Document;
use cladedb::{Database, DocRef, Durability, Error, Options, Result, doc};
use cladedb_wal::FileSystem;
use cladedb_wal::simulation::{CrashKind, Fault, Operation, SimulatedDisk};

use super::model::id_of;
use super::{DATA, LOG, PAGE_BYTES, PATH, assert_sound, crash, find_bytes, on};
use crate::support::{all, ids};

/// The page that holds the durable sequence number.
const DURABLE_SEQUENCE_PAGE: usize = 1;

fn create_document(id: i32, label: &str) -> Document {
    doc! { "_id": id, "text": format!("<{label} {id}>{}", "x".repeat(300)) }
}

fn insert_document(db: &Database, id: i32) -> Result<()> {
    db.collection::<Document>("c").insert_one(create_document(id, "value")).map(drop)
}

/// The ids that salvage finds, and the number of errors that it reports.
fn salvage_ids(disk: &SimulatedDisk, collection: &str) -> (Vec<i32>, usize) {
    let (mut found_ids, mut error_count) = (Vec::new(), 0);
    let visit = |document: Result<DocRef<'_>>| {
        match document {
            Ok(document) => found_ids.push(id_of(document)),
            Err(_) => error_count += 1,
        }
        Ok(())
    };
    on(disk).open_for_salvage(PATH).unwrap().salvage(collection, visit).unwrap();
    found_ids.sort_unstable();
    (found_ids, error_count)
}

fn zero_page(disk: &SimulatedDisk, page: usize) {
    let mut data = disk.read(DATA).unwrap();
    data[page * PAGE_BYTES..][..PAGE_BYTES].fill(0);
    disk.overwrite(DATA, &data).unwrap();
}

#[test]
fn write_does_not_checksum_corruption_of_verified_page() {
    // An update in place, an update that splits the leaf, and an update of an overflow value.
    for (stored_bytes, updated_id, added_bytes) in [(1200, 2, 1), (1200, 2, 700), (9000, 1, 1)] {
        let directory = tempfile::tempdir().unwrap();
        let db = Database::open(&directory).unwrap();
        let collection = db.collection::<Document>("c");
        let create = |id| doc! { "_id": id, "text": format!("<{id}>{}", "x".repeat(stored_bytes)) };
        collection.insert_many((0..3).map(create)).and_then(|_| db.checkpoint()).unwrap();
        collection.get(1).unwrap();

        let path = directory.path().join("data.clade");
        let offset = find_bytes(&std::fs::read(&path).unwrap(), b"<1>").unwrap();
        let file = std::fs::File::options().write(true).open(&path).unwrap();
        file.write_all_at(b"9", offset as u64 + 1).unwrap();
        let update = doc! { "$set": { "extra": "y".repeat(added_bytes) } };
        assert!(matches!(collection.update(updated_id, update), Err(Error::Corrupt { .. })));
        assert!(matches!(collection.get(1), Err(Error::Corrupt { .. })));
    }
}

#[test]
fn lost_write_over_page_of_aborted_transaction_is_detected() {
    for crashes in [false, true] {
        let disk = SimulatedDisk::new(0);
        let open = || on(&disk).memory_budget(64 << 10).open(PATH).unwrap();
        let create_documents = |label| (0..300).map(move |id| create_document(id, label));
        let mut db = open();
        let transaction = db.begin().unwrap();
        transaction.collection::<Document>("c").insert_many(create_documents("old")).unwrap();
        transaction.rollback();
        let old_data = disk.read(DATA).unwrap();
        if crashes {
            crash(&disk, db, CrashKind::Kill);
            db = open();
        }
        db.collection::<Document>("c").insert_many(create_documents("new")).unwrap();
        db.close().unwrap();

        let (data, mut tested_page_count) = (disk.read(DATA).unwrap(), 0);
        let pages = old_data.chunks(PAGE_BYTES).zip(data.chunks(PAGE_BYTES)).enumerate();
        for (page, (old_page, new_page)) in pages {
            if find_bytes(old_page, b"<old").is_none() || find_bytes(new_page, b"<new").is_none() {
                continue;
            }
            let mut corrupt_data = data.clone();
            corrupt_data[page * PAGE_BYTES..][..PAGE_BYTES].copy_from_slice(old_page);
            disk.overwrite(DATA, &corrupt_data).unwrap();
            let db = on(&disk).read_only(true).open(PATH).unwrap();
            if db.check().unwrap().is_ok() {
                assert!(all(&db.collection("c")).into_iter().eq(create_documents("new")));
            } else {
                tested_page_count += 1;
            }
        }
        assert!(tested_page_count >= 3, "only {tested_page_count} lost writes were detected");
    }
}

#[test]
fn loss_of_synced_log_tail_is_corruption() {
    for is_truncated in [false, true] {
        let disk = SimulatedDisk::new(0);
        let db = on(&disk).open(PATH).unwrap();
        (0..100).try_for_each(|id| insert_document(&db, id)).unwrap();
        crash(&disk, db, CrashKind::Kill);
        let mut log = disk.read(LOG).unwrap();
        let offset = find_bytes(&log, b"<value 90>").unwrap();
        if is_truncated {
            log.truncate(offset)
        } else {
            log[offset..].fill(0)
        }
        disk.overwrite(LOG, &log).unwrap();

        for read_only in [true, false] {
            let error = on(&disk).read_only(read_only).open(PATH).unwrap_err();
            assert!(matches!(&error, Error::Corrupt { file, .. } if file == LOG), "{error}");
        }
        assert_eq!(salvage_ids(&disk, "c"), (Vec::from_iter(0..90), 1));
        // Only the durable sequence number distinguishes this log from a torn one.
        zero_page(&disk, DURABLE_SEQUENCE_PAGE);
        assert_eq!(ids(&on(&disk).open(PATH).unwrap().collection("c")).len(), 90);
    }
}

#[test]
fn reader_and_backup_exclude_commit_whose_sync_failed() {
    let disk = SimulatedDisk::new(0);
    let db = on(&disk).open(PATH).unwrap();
    insert_document(&db, 0).unwrap();
    let mut transaction = db.begin().unwrap();
    transaction.set_durability(Durability::Os);
    transaction.collection::<Document>("c").insert_one(create_document(1, "value")).unwrap();
    transaction.commit().unwrap();
    disk.schedule(Fault::Error, Some(Operation::Sync), 0);
    insert_document(&db, 2).unwrap_err();
    assert!(find_bytes(&disk.read(LOG).unwrap(), b"<value 2>").is_some());

    let reader = on(&disk).read_only(true).open(PATH).unwrap();
    reader.backup("/backup").unwrap();
    for db in [reader, on(&disk).open("/backup").unwrap()] {
        assert_eq!(ids(&db.collection("c")), [0, 1]);
    }
}

#[test]
fn reader_without_writer_sees_commits_past_stale_durable_sequence() {
    let disk = SimulatedDisk::new(0);
    let db = on(&disk).open(PATH).unwrap();
    (0..3).try_for_each(|id| insert_document(&db, id)).unwrap();
    crash(&disk, db, CrashKind::TotalPowerCut);
    assert_eq!(ids(&on(&disk).read_only(true).open(PATH).unwrap().collection("c")), [0, 1, 2]);
}

#[test]
fn closed_database_opens_without_log() {
    let directory = tempfile::tempdir().unwrap();
    insert_document(&Database::open(&directory).unwrap(), 0).unwrap();
    let log_path = directory.path().join("log.clade");
    std::fs::remove_file(&log_path).unwrap();
    let reader = Options::new().read_only(true).open(&directory).unwrap();
    let snapshot = reader.snapshot();
    assert!(!log_path.exists());

    // The reader has no log to lock, and its pages must still be kept.
    let db = Database::open(&directory).unwrap();
    for round in 0..5 {
        db.collection::<Document>("c").save(create_document(0, &round.to_string())).unwrap();
        db.checkpoint().unwrap();
    }
    assert_eq!(all(&snapshot.collection("c")), [create_document(0, "value")]);
    assert_sound(&db);
}

#[test]
fn missing_log_of_unclosed_database_is_corruption() {
    let disk = SimulatedDisk::new(0);
    let db = on(&disk).open(PATH).unwrap();
    insert_document(&db, 0).and_then(|()| db.checkpoint()).unwrap();
    crash(&disk, db, CrashKind::Kill);
    disk.remove(LOG.as_ref()).unwrap();
    for read_only in [true, false] {
        let error = on(&disk).read_only(read_only).open(PATH).unwrap_err();
        assert!(matches!(&error, Error::Corrupt { file, .. } if file == LOG), "{error}");
    }
    assert_eq!(salvage_ids(&disk, "c"), (vec![0], 1));
}

/// A closed database whose collections "a" and "b" have 100 documents each, in several leaves.
fn create_two_collections() -> SimulatedDisk {
    let disk = SimulatedDisk::new(0);
    let db = on(&disk).open(PATH).unwrap();
    for (name, first_id) in [("a", 0), ("b", 1000)] {
        let collection = db.collection::<Document>(name);
        collection
            .insert_many((first_id..first_id + 110).map(|id| create_document(id, name)))
            .unwrap();
        // The free pages then hold leaves with deleted documents.
        db.checkpoint().unwrap();
        collection.delete_many(doc! { "_id": { "$gte": first_id + 100 } }).unwrap();
    }
    db.close().unwrap();
    disk
}

#[test]
fn salvage_loses_only_documents_of_lost_page() {
    let disk = create_two_collections();
    let data = disk.read(DATA).unwrap();
    let page_count = data.len() / PAGE_BYTES;
    // The last iteration cuts the last page off.
    for iteration in 0..=page_count {
        let page = iteration.min(page_count - 1);
        disk.overwrite(DATA, &data[..page_count.min(2 * page_count - iteration - 1) * PAGE_BYTES])
            .unwrap();
        if iteration < page_count {
            zero_page(&disk, page);
        }
        let lost_page = &data[page * PAGE_BYTES..][..PAGE_BYTES];
        let (found_ids, error_count) = salvage_ids(&disk, "a");
        assert!(found_ids.is_sorted_by(|a, b| a < b) && found_ids.iter().all(|id| *id < 100));
        for id in (0..100).filter(|id| !found_ids.contains(id)) {
            let was_in_page = find_bytes(lost_page, format!("<a {id}>").as_bytes()).is_some();
            assert!(was_in_page && error_count > 0, "page {page}: document {id} is lost");
        }
    }
}

#[test]
fn salvage_separates_leaves_of_two_lost_branches() {
    let disk = create_two_collections();
    let data = disk.read(DATA).unwrap();
    let is_branch = |page: &usize| matches!(data[page * PAGE_BYTES + 20..], [1, 1..=255, ..]);
    (32..data.len() / PAGE_BYTES).filter(is_branch).for_each(|page| zero_page(&disk, page));
    assert_eq!(salvage_ids(&disk, "a"), (Vec::from_iter(0..100), 1));
    assert_eq!(salvage_ids(&disk, "b"), (Vec::from_iter(1000..1100), 1));
}

#[test]
fn opening_repairs_either_copy_of_superblock_and_manifest() {
    // With many collections the replica exceeds its reserved pages.
    for collection_count in [1, 200] {
        let disk = SimulatedDisk::new(0);
        let db = on(&disk).open(PATH).unwrap();
        let names = Vec::from_iter((0..collection_count).map(|index| format!("{index:0>255}")));
        db.transaction(|transaction| {
            let insert = |name: &String| {
                transaction.collection::<Document>(name).insert_one(doc! { "_id": 0 })
            };
            names.iter().map(insert).try_for_each(|result| result.map(drop))
        })
        .unwrap();
        db.close().unwrap();
        let data = disk.read(DATA).unwrap();
        let [manifest_page, replica_page] =
            [12, 22].map(|word| u32::from_le_bytes(data.as_chunks().0[word]) as usize);
        assert_eq!(replica_page >= 32, collection_count > 1);

        for page in BTreeSet::from([0, 16, manifest_page, replica_page]) {
            disk.overwrite(DATA, &data).unwrap();
            zero_page(&disk, page);
            let problems = on(&disk).read_only(true).open(PATH).unwrap().check().unwrap().problems;
            let [problem] = &problems[..] else { panic!("page {page}: {problems:?}") };
            assert!(problem.is_repaired_by_opening);
            assert!(problem.to_string().contains("opening the database for writing repairs it"));
            let db = on(&disk).open(PATH).unwrap();
            assert_eq!(db.list_collection_names(), names);
            assert_sound(&db);
        }
    }
}
