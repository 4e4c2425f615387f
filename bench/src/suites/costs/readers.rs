//! Readers beside each other, and beside a writer. Each read takes a snapshot of its own, so any
//! contention for snapshots shows.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::engines::tree::Peer;
use crate::harness::Session;
use crate::harness::report::{Limit, Unit};
use crate::harness::runner::{quantile, timed};
use crate::suites::tree::instance::{Instance, compare};
use crate::workload::model::{Model, Op};

const READS: f64 = 100_000.0;

/// Reads whose answers no insert of a leaf can change.
struct Reader {
    peer: Box<dyn Peer>,
    ops: Vec<Op>,
    expected: Vec<u64>,
}

impl Reader {
    fn new(instance: &mut Instance, count: usize, rng: &mut Rng) -> Result<Self> {
        let model = &mut instance.model;
        let op = |model: &Model, rng: &mut Rng| match rng.u8(..3) {
            0 => Op::Get(model.pick(rng)),
            1 => Op::Ancestors(model.pick(rng)),
            _ => model.is_ancestor_op(rng),
        };
        let ops: Vec<Op> = (0..count).map(|_| op(model, rng)).collect();
        let expected = ops.iter().map(|&op| model.run(op)).collect();
        Ok(Self { peer: handle(instance)?, ops, expected })
    }

    /// Returns the nanoseconds that the reads took.
    fn run(&mut self) -> Result<f64> {
        let mut answers = Vec::with_capacity(self.ops.len());
        let ((), time) =
            timed(|| self.peer.transact(&self.ops, &mut |answer| answers.push(answer)))?;
        compare(&self.ops, &answers, &self.expected).and(Ok(time))
    }
}

fn handle(instance: &Instance) -> Result<Box<dyn Peer>> {
    instance.peer.handle()?.context("the engine has no handles for threads")
}

/// The reads that two readers get done in the time that one takes for its own.
fn two_readers(instance: &mut Instance, count: usize, rng: &mut Rng) -> Result<f64> {
    let alone = Reader::new(instance, count, rng)?.run()?;
    let (mut first, mut second) =
        (Reader::new(instance, count, rng)?, Reader::new(instance, count, rng)?);
    thread::scope(|scope| {
        let other = scope.spawn(|| second.run());
        Ok(2.0 * alone / first.run()?.max(other.join().expect("no reader panics")?))
    })
}

/// The speed of a reader while another thread inserts without a pause, over its speed alone.
fn beside_writer(instance: &mut Instance, count: usize, rng: &mut Rng) -> Result<f64> {
    let alone = Reader::new(instance, count, rng)?.run()?;
    let (mut reader, stop) = (Reader::new(instance, count, rng)?, AtomicBool::new(false));
    let beside = thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let time = reader.run();
            stop.store(true, Ordering::Relaxed);
            time
        });
        while !stop.load(Ordering::Relaxed) {
            let op = instance.model.insert_op(rng);
            instance.model.run(op);
            instance.peer.transact(&[op], &mut |_| ())?;
        }
        reader.join().expect("no reader panics")
    })?;
    instance.peer.checkpoint()?;
    instance.check(&[Op::Subtree(instance.model.root)])?;
    Ok(alone / beside)
}

pub fn run(session: &mut Session, instance: &mut Instance) -> Result<()> {
    type Measure = fn(&mut Instance, usize, &mut Rng) -> Result<f64>;
    let rows: [(&str, Measure, f64); 2] =
        [("two-readers", two_readers, 1.8), ("reader-beside-writer", beside_writer, 0.8)];
    let (run_length, rng) = (session.options.run_length().for_reads(), &mut Rng::with_seed(10));
    let count = (READS * run_length.share).ceil() as usize;
    for (row, measure, least) in rows.into_iter().filter(|row| session.options.wants(row.0)) {
        let ratios = (0..run_length.rounds).map(|_| measure(instance, count, rng));
        let ratio = quantile(&mut ratios.collect::<Result<Vec<_>>>()?, 0.5);
        session.report.cost(
            row,
            ratio,
            Unit::Ratio,
            Limit::AtLeast(least),
            "the speed of one reader",
        )?;
    }
    Ok(())
}
