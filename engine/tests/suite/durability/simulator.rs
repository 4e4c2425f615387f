//! Crashes one database again and again, and compares it with a model after each recovery.
//!
//! A *life* is one process: it opens the database, works until a fault strikes or its steps run
//! out, and ends in an outage. A fault may strike the opening too, so crashes pile up.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use cladedb::bson::Document;
use cladedb::{Database, Durability, Error, Options, Result, Snapshot, Transaction, doc};
use cladedb_wal::FileSystem;
use cladedb_wal::simulation::{CrashKind, Fault, Operation, SimulatedDisk};
use fastrand::Rng;

use super::model::{History, INDEXES, NODES, State};
use super::{assert_sound, setting};

const DATABASE: &str = "/var/lib/db";
const BACKUP: &str = "/backup";
const CRASHES_FOR_A_SEED: u64 = 100;
const MEMORY_BUDGETS: [usize; 5] = [32 << 10, 256 << 10, 1 << 20, 256 << 20, 256 << 20];

/// How many crashes came in each activity, and how often the database was then verified.
#[derive(Debug, Default)]
pub struct Tally {
    crashes: BTreeMap<&'static str, u64>,
    verified_recoveries: u64,
}

impl Tally {
    fn total(&self) -> u64 {
        self.crashes.values().sum()
    }
}

struct Simulation {
    rng: Rng,
    disk: SimulatedDisk,
    options: Options,
    history: History,
    /// The nodes' ids are below this.
    ids: i32,
    is_created: bool,
    /// What the process was doing when the fault struck, or is doing if none has.
    activity: &'static str,
    snapshots: Vec<(Snapshot, State)>,
    /// What another process has opened read-only. It outlives a kill.
    reader: Option<(Snapshot, State)>,
    /// What the backup must hold, and whether it must exist.
    backup: Option<(State, bool)>,
}

/// Runs one seed on the disk as `wrap` presents it, and returns what went wrong.
pub fn simulate(
    seed: u64,
    wrap: impl FnOnce(SimulatedDisk) -> Arc<dyn FileSystem>,
    tally: &mut Tally,
) -> Result<(), String> {
    let (disk, mut rng) = (SimulatedDisk::new(seed), Rng::with_seed(!seed));
    let mut simulation = Simulation {
        ids: if rng.u32(..32) == 0 { 200 } else { rng.i32(2..20) },
        rng,
        options: Options::new().file_system(wrap(disk.clone())),
        disk,
        history: History::new(State::default()),
        is_created: false,
        activity: "",
        snapshots: Vec::new(),
        reader: None,
        backup: None,
    };
    catch_unwind(AssertUnwindSafe(|| simulation.run(tally))).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        format!("seed {seed}: {}", text.or(panic.downcast_ref().copied()).unwrap_or_default())
    })
}

impl Simulation {
    fn run(&mut self, tally: &mut Tally) {
        let enough = tally.total() + CRASHES_FOR_A_SEED;
        while tally.total() < enough {
            let has_ended_cleanly = self.live(tally).is_some();
            if !has_ended_cleanly || self.disk.struck().is_some() {
                *tally.crashes.entry(self.activity).or_default() += 1;
            }
            self.restart();
        }
        self.recover(&self.options.clone(), tally).unwrap();
    }

    /// Returns `None` if the process did not get to close the database.
    fn live(&mut self, tally: &mut Tally) -> Option<()> {
        let options = self.options.clone().memory_budget(self.pick(MEMORY_BUDGETS));
        let endangers_opening = self.rng.u32(..4) == 0 || !self.is_created && self.rng.bool();
        if endangers_opening {
            self.schedule_fault(if self.is_created { 1 } else { 2 });
        }
        let db = self.recover(&options, tally)?;
        if !std::mem::replace(&mut self.is_created, true) {
            self.populate(&db);
        }
        if !endangers_opening {
            self.schedule_fault(1);
        }
        let mut failures = 0;
        for _ in 0..self.rng.u32(..10) {
            // One more step after a failure shows that it is refused, or else is kept.
            failures += u32::from(self.step(&db).is_none());
            if failures == 2 {
                break;
            }
        }
        self.snapshots.drain(..).for_each(assert_unchanged);
        if failures > 0 || self.rng.u32(..3) > 0 {
            self.begin("idleness");
            // Dropping a database after an error must be as safe as dying.
            if self.disk.struck().is_none() || self.rng.bool() {
                self.disk.halt();
            }
            return None;
        }
        self.attempt("closing", || db.close())?;
        self.history.make_durable();
        if self.rng.bool() {
            self.schedule_fault(2);
            self.attempt("compaction", || Database::compact(DATABASE, &options))?;
        }
        Some(())
    }

    fn recover(&mut self, options: &Options, tally: &mut Tally) -> Option<Database> {
        let activity = if self.is_created { "recovery" } else { "creation" };
        let options = options.clone().create(!self.is_created);
        let db = self.attempt(activity, || options.open(DATABASE))?;
        self.history = History::new(self.history.verify(&db.snapshot()));
        assert_sound(&db);
        tally.verified_recoveries += 1;
        Some(db)
    }

    fn populate(&mut self, db: &Database) {
        let eighths = self.pick([1, 2, 4, 8]);
        self.commit(db, |txn, state, rng, ids| {
            let mut chosen = INDEXES.into_iter().filter(|_| rng.u32(..8) < eighths);
            chosen.try_for_each(|name| state.toggle_index(txn, name))?;
            (0..ids).try_for_each(|_| state.edit_node(txn, rng, ids))
        });
    }

    fn schedule_fault(&mut self, reach: u32) {
        let fault = self.pick([
            Fault::Halt,
            Fault::Halt,
            Fault::Halt,
            Fault::Error,
            Fault::Error,
            Fault::Full,
        ]);
        let (only, most_spared) = match self.rng.u32(..32) {
            0 => (Some(Operation::Map), 2),
            1 => (Some(Operation::SyncDirectory), 3),
            2..12 => (Some(Operation::Sync), 5),
            12..22 => (None, 6),
            _ => (None, 20),
        };
        self.disk.schedule(fault, only, self.rng.u32(..most_spared * reach));
    }

    fn step(&mut self, db: &Database) -> Option<()> {
        match self.rng.u32(..64) {
            0..4 => {
                self.attempt("checkpoint", || db.checkpoint())?;
                self.history.make_durable();
            }
            4..7 => self.snapshots.push((db.snapshot(), self.history.verify(&db.snapshot()))),
            7 => self.snapshots.pop().into_iter().for_each(assert_unchanged),
            8 => {
                let options = self.options.clone().read_only(true);
                let other = self.attempt("reading", || options.open(DATABASE))?.snapshot();
                let state = self.history.verify(&other);
                self.reader.replace((other, state)).into_iter().for_each(assert_unchanged);
            }
            9 if self.backup.is_none() => {
                let state = self.history.verify(&db.snapshot());
                let outcome = self.attempt("backup", || db.backup(BACKUP));
                self.backup = Some((state, outcome.is_some()));
                outcome?;
            }
            10..13 => {
                // A query catches the deferred index up, so that `check` compares it too.
                let nodes = db.collection::<Document>(NODES);
                self.attempt("commit", || nodes.count_documents(doc! { "end": { "$gt": 9 } }))?;
            }
            13..15 => {
                let (mut discarded, mut rng, ids) =
                    (self.history.latest().clone(), self.rng.fork(), self.ids);
                self.attempt("rollback", || {
                    let txn = db.begin()?;
                    (0..3).try_for_each(|_| discarded.edit_node(&txn, &mut rng, ids))
                })?;
            }
            20 => self.attempt("checkpoint", || db.shrink())?,
            15 => self.commit(db, |_, _, _, _| Ok(()))?,
            16 => self.commit(db, |txn, state, rng, _| state.reload_journal(txn, rng))?,
            17 => self.commit(db, |txn, state, rng, _| {
                state.toggle_index(txn, rng.choice(INDEXES).unwrap())
            })?,
            18 => self.commit(db, |txn, state, rng, _| {
                let nodes = txn.collection::<Document>(NODES);
                rng.choice(&state.indexes).map_or(Ok(()), |name| nodes.rebuild_index(name))
            })?,
            choice => self.commit(db, |txn, state, rng, ids| {
                let edits = if choice == 19 { 10 } else { 1 };
                (0..edits).try_for_each(|_| state.edit_node(txn, rng, ids))?;
                state.stamp_journal(txn, rng)
            })?,
        }
        Some(())
    }

    fn commit(
        &mut self,
        db: &Database,
        change: impl FnOnce(&Transaction<'_>, &mut State, &mut Rng, i32) -> Result<()>,
    ) -> Option<()> {
        let (mut state, mut rng, ids) = (self.history.latest().clone(), self.rng.fork(), self.ids);
        let mut txn = self.attempt("spill", || db.begin())?;
        self.attempt("spill", || change(&txn, &mut state, &mut rng, ids))?;
        let durability = self.pick([Durability::Sync, Durability::Os]);
        txn.set_durability(durability);
        let outcome = self.attempt("commit", || txn.commit());
        self.history.record(state, outcome.is_some());
        if outcome.is_some() && durability == Durability::Sync {
            self.history.make_durable();
        }
        outcome
    }

    fn begin(&mut self, activity: &'static str) {
        if self.disk.struck().is_none() {
            self.activity = activity;
        }
    }

    /// Makes a call that may fail, but only by the disk's fault.
    fn attempt<T>(
        &mut self,
        activity: &'static str,
        call: impl FnOnce() -> Result<T>,
    ) -> Option<T> {
        self.begin(activity);
        match call() {
            Ok(value) => Some(value),
            Err(Error::Io { .. } | Error::WritesStopped(_)) if self.disk.struck().is_some() => None,
            Err(error) => panic!("{activity} failed: {error}"),
        }
    }

    fn restart(&mut self) {
        use CrashKind::{Eviction, Kill, PowerCut, TotalPowerCut};
        let crash_kind =
            self.pick([Kill, Kill, Eviction, PowerCut, PowerCut, PowerCut, TotalPowerCut]);
        if crash_kind != Kill {
            self.reader.take().into_iter().for_each(assert_unchanged);
            self.history.may_have_lost_cache = true;
        }
        self.disk.restart(crash_kind);
        let Some((state, must_exist)) = self.backup.take() else { return };
        match self.options.clone().create(false).open(BACKUP) {
            Ok(copy) => {
                History::new(state).verify(&copy.snapshot());
                assert_sound(&copy);
                drop(copy);
                for name in ["data.clade", "log.clade"] {
                    self.disk.remove(&Path::new(BACKUP).join(name)).unwrap();
                }
                self.disk.sync_directory(BACKUP.as_ref()).unwrap();
            }
            Err(Error::NoDatabase(_)) if !must_exist => {}
            Err(error) => panic!("the backup is lost: {error}"),
        }
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }
}

fn assert_unchanged((snapshot, state): (Snapshot, State)) {
    assert!(State::read(&snapshot).unwrap() == state, "a snapshot has changed");
}

#[test]
fn survives_simulated_crashes() {
    let crash_count = setting("CLADEDB_CRASHES");
    let mut tally = Tally::default();
    for seed in crate::support::get_first_seed().. {
        simulate(seed, |disk| Arc::new(disk), &mut tally).unwrap();
        if tally.total() >= crash_count.unwrap_or(4000) {
            break;
        } else if tally.total() % 50_000 == 0 {
            println!("{} crashes so far", tally.total());
        }
    }
    println!("survived {} crashes: {tally:?}", tally.total());
    if crash_count.is_none() {
        for activity in [
            "creation",
            "recovery",
            "commit",
            "spill",
            "checkpoint",
            "closing",
            "backup",
            "compaction",
        ] {
            assert!(tally.crashes.contains_key(activity), "no crash came during {activity}");
        }
    }
}
