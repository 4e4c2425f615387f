//! A read-only handle beside the writer. It shares only the files with it, as another process does.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cladedb::{Database, Options, doc};
use fastrand::Rng;
use tempfile::TempDir;

use super::{COLLECTION, Node, TreeSize, scale_count};
use crate::harness::Session;
use crate::harness::report::{Limit, Unit};
use crate::harness::runner::{quantile, timed};

pub const LATENCY_ROWS: [&str; 3] =
    ["live/reader-snapshot", "live/reader-commit", "live/reader-wake"];
pub const FILE_SIZE_ROW: &str = "live/reader-file-size";

/// Small enough that the updates cause several checkpoints.
const FILE_SIZE_MEMORY_BUDGET: usize = 8 << 20;

pub fn measure_latencies(session: &mut Session, size: TreeSize) -> Result<()> {
    let directory = TempDir::new_in(&session.scratch)?;
    let (_db, nodes) = size.load(directory.path(), Options::new())?;
    let reader = Options::new().read_only(true).open(&directory)?;
    let mut rng = Rng::with_seed(1);

    let batch_size = scale_count(session, 1000);
    let take_snapshots = |_| {
        let ((), time) = timed(|| {
            (0..batch_size).for_each(|_| drop(reader.snapshot()));
            Ok(())
        })?;
        Ok(time / f64::from(batch_size))
    };
    let snapshot_times: Vec<_> = (0..100).map(take_snapshots).collect::<Result<_>>()?;

    let mut commit_times = Vec::new();
    for revision in 1..=scale_count(session, 5000) {
        let id = rng.u32(..size.0);
        nodes.update(id, doc! { "$set": { "size": revision } })?;
        let (node, time) = timed(|| Ok(reader.collection::<Node>(COLLECTION).get(id)?))?;
        ensure!(node.is_some_and(|node| node.size == revision), "the reader missed a commit");
        commit_times.push(time);
    }

    let mut wake_times = Vec::new();
    let (mut commits, (sender, receiver)) = (reader.watch_commits(), mpsc::channel());
    let wake_count = scale_count(session, 300);
    thread::scope(|scope| {
        scope.spawn(move || {
            (0..wake_count).try_for_each(|_| {
                let has_commit = commits.wait_timeout(Duration::from_secs(10));
                sender.send((has_commit, Instant::now())).ok()
            })
        });
        for _ in 0..wake_count {
            thread::sleep(Duration::from_micros(rng.u64(1000..2000)));
            let start = Instant::now();
            nodes.update(0, doc! { "$inc": { "size": 1 } })?;
            let (has_commit, wake_time) = receiver.recv()?;
            ensure!(has_commit?, "the watcher missed a commit");
            wake_times.push((wake_time - start).as_nanos() as f64);
        }
        Ok(())
    })?;

    let limits = [Limit::AtMost(2e3), Limit::AtMost(1e6), Limit::None];
    let all_times = [snapshot_times, commit_times, wake_times];
    for ((row, limit), mut times) in LATENCY_ROWS.into_iter().zip(limits).zip(all_times) {
        if session.options.wants(row) {
            let note = format!("p99 {}", Unit::Nanoseconds.show(quantile(&mut times, 0.99)));
            session.report.cost(row, quantile(&mut times, 0.5), Unit::Nanoseconds, limit, &note)?;
        }
    }
    Ok(())
}

pub fn measure_file_size(session: &mut Session, size: TreeSize) -> Result<()> {
    let alone = measure_peak_file_size(session, size, false)?;
    let beside_reader = measure_peak_file_size(session, size, true)?;
    let note = format!("{} without a reader", Unit::Bytes.show(alone));
    let ratio = beside_reader / alone;
    Ok(session.report.cost(FILE_SIZE_ROW, ratio, Unit::Ratio, Limit::AtMost(1.25), &note)?)
}

/// The largest size of the data file during random updates.
fn measure_peak_file_size(session: &Session, size: TreeSize, has_reader: bool) -> Result<f64> {
    let directory = TempDir::new_in(&session.scratch)?;
    let options = Options::new().memory_budget(FILE_SIZE_MEMORY_BUDGET);
    let (_db, nodes) = size.load(directory.path(), options)?;
    let [_, data_file_name, ..] = Database::FILE_NAMES;
    let (is_done, mut rng, mut peak_bytes) = (AtomicBool::new(!has_reader), Rng::with_seed(2), 0);
    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            let db = Options::new().read_only(true).open(&directory)?;
            while !is_done.load(Ordering::Relaxed) {
                db.collection::<Node>(COLLECTION).get(0)?.context("the reader lost the root")?;
            }
            anyhow::Ok(())
        });
        let result = (0..scale_count(session, 50_000)).try_for_each(|_| {
            nodes.update(rng.u32(..size.0), doc! { "$inc": { "size": 1 } })?;
            peak_bytes = peak_bytes.max(fs::metadata(directory.path().join(data_file_name))?.len());
            anyhow::Ok(())
        });
        is_done.store(true, Ordering::Relaxed);
        result.and(reader.join().expect("the reader does not panic"))
    })?;
    Ok(peak_bytes as f64)
}
