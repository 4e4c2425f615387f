//! A loaded database with its model: runs its trials, and checks every answer.

use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::datasets::checksum::ONE;
use crate::engines::tree::Peer;
use crate::harness::files;
use crate::harness::runner::{Sample, Trial, timed};
use crate::workload::model::{Model, Op};
use crate::workload::operations::{Work, Workload};

/// How many writes of each trial are read back at the end.
const WRITES_READ_BACK: usize = 20;

/// The least that a batch has for each thread, so that all are at work for most of it.
const COMMITS_PER_THREAD: usize = 50;

pub struct Instance {
    pub peer: Box<dyn Peer>,
    pub model: Model,
    /// Declared after the peer, which closes before its files go.
    dir: TempDir,
    written: Vec<Op>,
}

impl Instance {
    /// Loads a database in a new directory, and returns it with the nanoseconds until it was durable.
    pub fn load(
        scratch: &Path,
        model: &Model,
        load: impl FnOnce(&Path) -> Result<Box<dyn Peer>>,
    ) -> Result<(Self, f64)> {
        let dir = TempDir::new_in(scratch)?;
        let (peer, time) = timed(|| {
            let peer = load(dir.path())?;
            files::sync(dir.path())?;
            Ok(peer)
        })?;
        Ok((Self { peer, model: model.clone(), dir, written: Vec::new() }, time))
    }

    /// Closes the database, and has `open` put another peer on its files.
    pub fn reopen(self, open: impl FnOnce(&Path) -> Result<Box<dyn Peer>>) -> Result<Self> {
        drop(self.peer);
        Ok(Self { peer: open(self.dir.path())?, ..self })
    }

    /// Closes the database, and leaves its files.
    pub fn close(self) -> TempDir {
        self.dir
    }

    /// Runs reads off the clock, and checks them.
    pub fn check(&mut self, ops: &[Op]) -> Result<()> {
        let expected: Vec<u64> = ops.iter().map(|&op| self.model.run(op)).collect();
        let mut answers = Vec::new();
        self.peer.read(ops, &mut answers)?;
        compare(ops, &answers, &expected)
    }

    /// Touches nearly every page, so that no row pays for first faults.
    pub fn warm(&mut self, whole_tree: bool) -> Result<()> {
        let sample = self.model.ids.iter().copied().step_by(8);
        let mut ops: Vec<Op> = sample.clone().map(Op::Get).collect();
        if whole_tree {
            let small = sample.step_by(4).filter(|&id| self.model.count(id) < 1000);
            ops.extend(small.map(Op::Subtree));
        }
        self.check(&ops)
    }

    /// Reads back a sample of the writes, and with `whole_tree` their places and every document.
    pub fn verify(&mut self, whole_tree: bool) -> Result<()> {
        let mut ops = Vec::new();
        for op in std::mem::take(&mut self.written) {
            let (Op::Insert(id, parent) | Op::Move(id, parent)) = op else { continue };
            ops.push(Op::Get(id));
            if whole_tree {
                ops.extend([Op::Ancestors(id), Op::Children(parent)]);
            }
            if whole_tree && self.model.count(parent) < 2000 {
                ops.extend([Op::Subtree(parent), Op::Sum(parent)]);
            }
        }
        if whole_tree && !ops.is_empty() {
            ops.push(Op::Subtree(self.model.root));
        }
        self.check(&ops)
    }

    /// Runs a trial. One with writes ends, on the clock, with a checkpoint and a sync.
    pub fn trial(&mut self, workload: &Workload, trial: Trial) -> Result<Sample> {
        let (operations, seconds) = workload.length();
        self.run(workload, trial, operations, seconds)
    }

    /// Runs a trial of another length than the workload's own.
    pub fn run(
        &mut self,
        workload: &Workload,
        trial: Trial,
        operations: usize,
        seconds: f64,
    ) -> Result<Sample> {
        let work = workload.work;
        self.peer.set_sync(work.syncs())?;
        let threads = if let Work::InsertThreads(threads) = work { threads } else { 0 };
        let mut handles = (0..threads).map(|_| self.peer.handle()).collect::<Result<Vec<_>>>()?;
        let mut timer = trial.start_timer(operations, seconds);
        timer.least_batch += threads * COMMITS_PER_THREAD;
        let (mut ops, mut expected, mut answers) = (Vec::new(), Vec::new(), Vec::new());
        let (mut commits, mut documents) = (Vec::new(), 0);
        let read_back = self.written.len() + WRITES_READ_BACK;
        while let Some(batch) = timer.next_batch() {
            ops.clear();
            expected.clear();
            for index in batch {
                let op = workload.op(&self.model, trial.round, index);
                ops.push(op);
                expected.push(self.model.run(op));
            }
            answers.clear();
            answers.reserve(ops.len());
            commits.reserve(ops.len());
            let peer = &mut *self.peer;
            timer.time(|| match work {
                Work::InsertThreads(_) => {
                    answers.resize(ops.len(), 0);
                    commit_from_threads(peer, &mut handles, &ops).map(|times| commits.extend(times))
                }
                _ if work.commits() => {
                    let mut last = Instant::now();
                    peer.transact(&ops, &mut |answer| {
                        let now = Instant::now();
                        commits.push((now - std::mem::replace(&mut last, now)).as_nanos() as f64);
                        answers.push(answer);
                    })
                }
                Work::Mixed => peer.transact(&ops, &mut |answer| answers.push(answer)),
                _ => peer.read(&ops, &mut answers),
            })?;
            compare(&ops, &answers, &expected)?;
            documents += expected.iter().map(|answer| answer / ONE).sum::<u64>();
            let room = read_back - self.written.len();
            self.written.extend(ops.iter().filter(|op| op.writes()).take(room));
        }
        if work.writes() {
            timer.time(|| -> Result<()> {
                self.peer.checkpoint()?;
                Ok(files::sync(self.dir.path())?)
            })?;
        }
        let units = if matches!(work, Work::Subtree(_)) { documents } else { timer.done as u64 };
        Ok(Sample { commits, ..timer.per(units) })
    }
}

pub fn compare(ops: &[Op], answers: &[u64], expected: &[u64]) -> Result<()> {
    ensure!(answers.len() == ops.len(), "{} answers to {} operations", answers.len(), ops.len());
    for ((op, answer), expected) in ops.iter().zip(answers).zip(expected) {
        ensure!(answer == expected, "wrong answer to {op:?}: {answer:#x}, and not {expected:#x}");
    }
    Ok(())
}

/// Shares writes out among threads, and returns the latency of each. The threads of an engine that
/// admits one committer at a time queue on a mutex, which is the cheapest way for them to wait.
fn commit_from_threads(
    peer: &mut dyn Peer,
    handles: &mut [Option<Box<dyn Peer>>],
    ops: &[Op],
) -> Result<Vec<f64>> {
    let (shared, next) = (Mutex::new(peer), AtomicUsize::new(0));
    let commit_next = |peer: &mut dyn Peer| match ops.get(next.fetch_add(1, Ordering::Relaxed)) {
        Some(&op) => peer.transact(&[op], &mut |_| ()).map(|()| true),
        None => Ok(false),
    };
    let work = |handle: &mut Option<Box<dyn Peer>>| -> Result<Vec<f64>> {
        let mut latencies = Vec::new();
        while let (true, latency) = timed(|| match handle {
            Some(own) => commit_next(&mut **own),
            None => commit_next(&mut **shared.lock().expect("no committer panics")),
        })? {
            latencies.push(latency);
        }
        Ok(latencies)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = handles.iter_mut().map(|own| scope.spawn(|| work(own))).collect();
        let latencies =
            threads.into_iter().map(|thread| thread.join().expect("no committer panics"));
        Ok(latencies.collect::<Result<Vec<_>>>()?.concat())
    })
}
