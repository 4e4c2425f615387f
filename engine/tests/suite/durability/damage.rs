//! Damaged files give the right answer or an error that locates the damage, and can be mended.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileExt;

use cladedb::bson::Document;
use cladedb::{Cursor, Database, DocRef, Error, Result, Snapshot, doc};
use cladedb_wal::simulation::{CrashKind, SimulatedDisk};
use fastrand::Rng;

use super::model::{INDEXES, NODES, State, id_of};
use super::{DATA, LOG, PATH, assert_sound, crash, on, setting};

const PAGE: usize = 4096;
const FIRST_PAGE: usize = 32;
const NODE_IDS: i32 = 250;

/// A closed database with every index kind, and what its file held at earlier checkpoints.
struct Specimen {
    disk: SimulatedDisk,
    state: State,
    data: Vec<u8>,
    log: Vec<u8>,
    earlier: Vec<Vec<u8>>,
}

impl Specimen {
    fn new() -> Self {
        let (disk, mut state, mut rng) =
            (SimulatedDisk::new(0), State::default(), Rng::with_seed(0));
        let (db, mut earlier) = (on(&disk).open(PATH).unwrap(), Vec::new());
        db.transaction(|txn| {
            INDEXES.into_iter().try_for_each(|name| state.toggle_index(txn, name))
        })
        .unwrap();
        for edits in [300, 20, 20, 20, 20] {
            earlier.push(disk.read(DATA).unwrap());
            db.transaction(|txn| {
                (0..edits).try_for_each(|_| state.edit_node(txn, &mut rng, NODE_IDS))?;
                txn.collection::<Document>(NODES).rebuild_index("deferred")
            })
            .and_then(|()| db.checkpoint())
            .unwrap();
        }
        db.close().unwrap();
        Self { data: disk.read(DATA).unwrap(), log: disk.read(LOG).unwrap(), disk, state, earlier }
    }

    fn pages(&self) -> std::ops::Range<usize> {
        FIRST_PAGE..self.data.len() / PAGE
    }

    fn open_with(&self, data: &[u8]) -> Result<Database> {
        self.disk.overwrite(DATA, data).and_then(|()| self.disk.overwrite(LOG, &self.log)).unwrap();
        on(&self.disk).open(PATH)
    }

    /// The file with one bit flipped in the header of each of `pages`.
    fn with_flips_in(&self, pages: &[usize]) -> Vec<u8> {
        let mut data = self.data.clone();
        pages.iter().for_each(|page| data[page * PAGE + 1] ^= 4);
        data
    }

    /// Damages the file in a random way, and returns it with the pages that were harmed.
    fn damaged(&self, rng: &mut Rng) -> (Vec<u8>, Vec<usize>) {
        let mut data = self.data.clone();
        let (page, other) = (rng.usize(self.pages()), rng.usize(self.pages()));
        let bytes = &mut data[page * PAGE..][..PAGE];
        match rng.u32(..16) {
            0..4 => bytes[rng.usize(..48)] ^= 1 << rng.u32(..8),
            4..8 => bytes[rng.usize(..PAGE)] ^= 1 << rng.u32(..8),
            8 => bytes[rng.usize(..8) * 512..][..512].fill(0),
            9 => rng.fill(bytes),
            10..13 => {
                let earlier = rng.choice(&self.earlier).unwrap();
                bytes.copy_from_slice(
                    earlier.get(page * PAGE..(page + 1) * PAGE).unwrap_or(&[0; PAGE]),
                );
            }
            13 => {
                bytes.copy_from_slice(&self.data[other * PAGE..][..PAGE]);
                data[other * PAGE..][..PAGE].copy_from_slice(&self.data[page * PAGE..][..PAGE]);
                return (data, vec![page, other]);
            }
            14 => {
                let meta = rng.usize(..2) * 16;
                data[meta * PAGE + rng.usize(..128)] ^= 1 << rng.u32(..8);
                return (data, vec![meta]);
            }
            _ => {
                data.truncate(page * PAGE + rng.usize(..PAGE));
                return (data, (page..self.pages().end).collect());
            }
        }
        (data, vec![page])
    }

    /// Salvages the nodes, which must all be genuine. Returns how many were lost.
    fn lost_in_salvage(&self, db: &Database) -> usize {
        let (mut left, mut errors) = (self.state.nodes.clone(), 0);
        let visit = |found: Result<DocRef<'_>>| {
            match found {
                Ok(node) => assert!(left.remove(&id_of(node)).as_deref() == Some(node.as_bytes())),
                Err(_) => errors += 1,
            }
            Ok(())
        };
        db.salvage(NODES, visit).unwrap();
        assert!(left.is_empty() || errors > 0, "documents were lost in silence");
        left.len()
    }
}

/// The answer to a question for each index.
fn answers(snapshot: &Snapshot) -> Vec<Result<Vec<i32>>> {
    let nodes = snapshot.collection::<Document>(NODES);
    let ids = |found: Result<Cursor<Document>>| {
        found?.map(|node| Ok(node?.get_i32("_id").unwrap())).collect::<Result<_>>()
    };
    let find = |index: &str, filter: Document| {
        let found = nodes.find(filter).hint(index).run_raw()?;
        found.map(|node| node.map(id_of)).collect()
    };
    let root = || nodes.find(doc! { "parent": null }).hint("tree").first();
    let root = || root().map(|node| node.unwrap().get_i32("_id").unwrap());
    let view = || {
        let rows = nodes.view("view").query().rows()?;
        rows.map(|row| Ok(row?.value.as_i32().unwrap())).collect()
    };
    vec![
        find("_id_", doc! { "_id": { "$gte": 0 } }),
        find("ordered", doc! { "links": { "$gte": 0 } }),
        find("prefix", doc! { "path": { "$under": "/1" } }),
        find("interval", doc! { "n": { "$lte": 60 }, "end": { "$gte": 40 } }),
        find("deferred", doc! { "end": { "$gte": 20 } }),
        ids(root().and_then(|root| nodes.tree("tree").subtree(root))),
        ids(root().and_then(|root| nodes.closure("closure").descendants(root))),
        view(),
    ]
}

/// The page that an error names, which must be a harmed one or begin a run that has one.
#[track_caller]
fn assert_located(error: &Error, harmed: &[usize]) {
    let begins = |page: u64| harmed.iter().any(|it| (page..page + 3).contains(&(*it as u64)));
    let is_located =
        matches!(error, Error::Corrupt { file, page, .. } if file == DATA && begins(*page));
    assert!(is_located, "pages {harmed:?} were harmed, but: {error}");
}

#[test]
fn damaged_files_give_right_answers_or_located_errors() {
    let specimen = Specimen::new();
    let right = answers(&specimen.open_with(&specimen.data).unwrap().snapshot());
    let right: Vec<_> = right.into_iter().map(Result::unwrap).collect();
    assert!(right.iter().all(|answer| !answer.is_empty()));
    let mut outcomes = BTreeMap::<&str, u64>::new();
    let files = setting("CLADEDB_DAMAGED_FILES").unwrap_or(600);
    for seed in 0..files {
        let (data, harmed) = specimen.damaged(&mut Rng::with_seed(seed));
        let db = match specimen.open_with(&data) {
            Ok(db) => db,
            Err(error) => {
                assert_located(&error, &harmed);
                let salvageable = on(&specimen.disk).open_for_salvage(PATH);
                let lost = salvageable.map(|db| specimen.lost_in_salvage(&db));
                lost.as_ref().err().inspect(|error| assert_located(error, &harmed));
                let outcome = if lost.is_ok() { "only salvaged" } else { "refused" };
                *outcomes.entry(outcome).or_default() += 1;
                continue;
            }
        };
        let (snapshot, mut errors) = (db.snapshot(), Vec::new());
        let scan =
            State::read(&snapshot).map(|found| assert!(found == specimen.state, "seed {seed}"));
        errors.extend(scan.err());
        for (answer, right) in answers(&snapshot).into_iter().zip(&right) {
            errors.extend(answer.map(|found| assert_eq!(&found, right, "seed {seed}")).err());
        }
        let problems = db.check().unwrap().problems;
        assert!(errors.is_empty() || !problems.is_empty(), "seed {seed}: check missed {errors:?}");
        specimen.lost_in_salvage(&db);
        let purge =
            db.collection::<Document>(NODES).update_many(doc! {}, doc! { "$inc": { "n": 1 } });
        errors.extend(purge.err());
        let reported = problems.iter().map(|problem| &problem.error);
        errors.iter().chain(reported).for_each(|error| assert_located(error, &harmed));
        *outcomes.entry(if problems.is_empty() { "harmless" } else { "found" }).or_default() += 1;
        crash(&specimen.disk, db, CrashKind::Kill);
    }
    println!("{files} damaged files: {outcomes:?}");
    assert!(outcomes["found"] > files / 5);
}

/// The pages whose damage `check` reports, with the index that owns each one.
fn owners(specimen: &Specimen) -> Vec<(usize, Option<String>)> {
    let owner = |page| {
        let db = specimen.open_with(&specimen.with_flips_in(&[page])).ok()?;
        let problem = db.check().unwrap().problems.pop()?;
        Some((page, problem.index))
    };
    specimen.pages().filter_map(owner).collect()
}

#[test]
fn check_lists_all_damage_indexes_rebuild_cleanly_and_documents_are_salvaged() {
    let specimen = Specimen::new();
    let owners = owners(&specimen);
    let is_branch = |page: usize| matches!(specimen.data[page * PAGE + 20..], [1, 1..=255, ..]);
    let is_leaf = |page: &usize| specimen.data[page * PAGE + 20..][..2] == [1, 0];

    let leaves: Vec<_> = owners.iter().map(|(page, _)| *page).filter(is_leaf).collect();
    let report = specimen.open_with(&specimen.with_flips_in(&leaves)).unwrap().check().unwrap();
    let page_of = |problem: &cladedb::Problem| match problem.error {
        Error::Corrupt { page, .. } => page as usize,
        _ => panic!("{problem}"),
    };
    assert_eq!(
        BTreeSet::from_iter(report.problems.iter().map(page_of)),
        BTreeSet::from_iter(leaves)
    );

    // Every index at once, where the damage hides the most.
    let of_indexes = owners.iter().filter(|(_, index)| index.is_some()).map(|(page, _)| *page);
    let of_indexes: Vec<_> = of_indexes.collect();
    assert!(of_indexes.iter().any(|page| is_branch(*page)));
    for crash_kind in [None, Some(CrashKind::TotalPowerCut)] {
        let mut db = specimen.open_with(&specimen.with_flips_in(&of_indexes)).unwrap();
        // The other indexes may read this one while they are built.
        for index in ["_id_"].into_iter().chain(INDEXES) {
            db.collection::<Document>(NODES).rebuild_index(index).unwrap();
        }
        if let Some(crash_kind) = crash_kind {
            crash(&specimen.disk, db, crash_kind);
            db = on(&specimen.disk).open(PATH).unwrap();
        }
        assert_sound(&db);
        assert!(State::read(&db.snapshot()).unwrap() == specimen.state);
    }

    for (page, _) in owners.iter().filter(|(_, index)| index.is_none()) {
        let db = specimen.open_with(&specimen.with_flips_in(&[*page])).unwrap();
        let most_lost = if is_branch(*page) { 0 } else { 40 };
        assert!(specimen.lost_in_salvage(&db) <= most_lost, "page {page}");
    }
}

#[test]
fn check_and_backup_notice_damage_to_a_page_that_was_read_before() {
    let directory = tempfile::tempdir().unwrap();
    let db = Database::open(directory.path().join("db")).unwrap();
    let c = db.collection::<Document>("c");
    c.insert_one(doc! { "_id": 1, "text": "a needle" }).and_then(|_| db.checkpoint()).unwrap();
    let path = directory.path().join("db/data.clade");
    let at = std::fs::read(&path).unwrap().windows(6).position(|bytes| bytes == b"needle").unwrap();
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    let rot_after_a_read = || {
        file.write_all_at(b"n", at as u64).unwrap();
        c.get(1).unwrap();
        file.write_all_at(b"w", at as u64).unwrap();
    };
    rot_after_a_read();
    assert!(matches!(db.backup(directory.path().join("copy")), Err(Error::Corrupt { .. })));
    rot_after_a_read();
    assert_eq!(db.check().unwrap().problems.len(), 1);
    assert!(matches!(c.get(1), Err(Error::Corrupt { .. })));
}

#[test]
fn a_database_that_cannot_be_recovered_is_salvaged_with_what_its_log_still_gives() {
    let disk = SimulatedDisk::new(0);
    let db = on(&disk).open(PATH).unwrap();
    let c = db.collection::<Document>("c");
    let document = |id: i32| doc! { "_id": id, "text": format!("<{id}>{}", "x".repeat(1500)) };
    c.insert_many((0..10).map(document)).and_then(|_| db.checkpoint()).unwrap();
    c.delete(0).and_then(|_| c.delete(5)).unwrap();
    (10..13).try_for_each(|id| c.insert_one(document(id)).map(drop)).unwrap();
    drop(c);
    crash(&disk, db, CrashKind::Kill);
    let salvage_without = |path: &str, text: &[u8]| {
        let mut bytes = disk.read(path).unwrap();
        let at = bytes.windows(text.len()).position(|window| window == text).unwrap();
        bytes[at] ^= 1;
        disk.overwrite(path, &bytes).unwrap();
        assert!(matches!(on(&disk).read_only(true).open(PATH), Err(Error::Corrupt { .. })));
        let (db, mut found) = (on(&disk).open_for_salvage(PATH).unwrap(), Vec::new());
        let keep = |document: Result<DocRef<'_>>| {
            found.push(document.map_or(-1, id_of));
            Ok(())
        };
        db.salvage("c", keep).unwrap();
        assert!(!db.check().unwrap().is_ok());
        found
    };
    // Each loss shows as -1: first the leaf of 4 and 5, then also the log from 11 on.
    assert_eq!(salvage_without(DATA, b"<5>"), [1, 2, 3, -1, 6, 7, 8, 9, 10, 11, 12]);
    assert_eq!(salvage_without(LOG, b"<11>"), [-1, 1, 2, 3, -1, 6, 7, 8, 9, 10]);
}

#[test]
fn a_cut_file_is_salvaged_if_it_still_lists_its_tables() {
    let disk = SimulatedDisk::new(0);
    let db = on(&disk).open(PATH).unwrap();
    let c = db.collection::<Document>("c");
    // Pages that are freed near the front then take the lists, and the long value goes last.
    for (id, bytes) in [(0, 1), (1, 1), (2, 100_000), (3, 1)] {
        c.insert_one(doc! { "_id": id, "text": "x".repeat(bytes) }).unwrap();
        db.checkpoint().unwrap();
    }
    drop((c, db));
    let data = disk.read(DATA).unwrap();
    disk.overwrite(DATA, &data[..data.len() - 3 * PAGE]).unwrap();
    assert!(matches!(on(&disk).open(PATH), Err(Error::Corrupt { .. })));
    let mut found = Vec::new();
    let keep = |document: Result<DocRef<'_>>| {
        found.push(document.map(id_of).ok());
        Ok(())
    };
    on(&disk).open_for_salvage(PATH).unwrap().salvage("c", keep).unwrap();
    assert_eq!(found, [Some(0), Some(1), None, Some(3)]);
}
