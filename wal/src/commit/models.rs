//! loom models of the commit path: the real queue, publisher and reclaimer, over pages that are
//! loom cells, so that a page reused under a reader is reported as a data race.
//!
//! ```sh
//! RUSTFLAGS="--cfg loom" cargo test -p cladedb-wal --lib --target-dir target/loom models
//! ```

use std::io;
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU64, Ordering::SeqCst};
use loom::thread;

use super::commit_queue::CommitQueue;
use super::current_version::CurrentVersion;
use super::job_monitor::JobMonitor;
use super::reclaim::{Reclaimer, Versioned};
use super::sync::{Arc, Mutex};
use crate::error::{Error, Result};

const PAGES: usize = 4;

/// A version has one page, which holds its sequence number.
struct ModelVersion {
    sequence: u64,
    page: usize,
}

impl Versioned for ModelVersion {
    fn get_created_sequence(&self) -> u64 {
        self.sequence
    }
}

struct ModelWriter {
    versions: Reclaimer<ModelVersion, ModelVersion>,
    free: Vec<usize>,
}

/// Loom checks that accesses to the cell are ordered; the atomic carries the value.
struct ModelPage(UnsafeCell<()>, std::sync::atomic::AtomicU64);

/// The store's commit protocol, with one page for a tree and two counters for a log.
struct ModelStore {
    pages: [ModelPage; PAGES],
    writer: Mutex<ModelWriter>,
    queue: CommitQueue<Arc<ModelVersion>>,
    visible: CurrentVersion<ModelVersion>,
    appended: AtomicU64,
    durable: AtomicU64,
    syncs: AtomicU64,
    failing_sync: Option<u64>,
}

impl ModelStore {
    fn new(failing_sync: Option<u64>) -> std::sync::Arc<Self> {
        let first = Arc::new(ModelVersion { sequence: 0, page: 0 });
        let versions = Reclaimer::new(0, first.clone());
        #[expect(clippy::arc_with_non_send_sync, reason = "loom's threads are coroutines")]
        std::sync::Arc::new(Self {
            pages: std::array::from_fn(|_| ModelPage(UnsafeCell::new(()), 0.into())),
            writer: Mutex::new(ModelWriter { versions, free: (1..PAGES).rev().collect() }),
            queue: CommitQueue::new(0),
            visible: CurrentVersion::new(first),
            appended: AtomicU64::new(0),
            durable: AtomicU64::new(0),
            syncs: AtomicU64::new(0),
            failing_sync,
        })
    }

    fn commit(&self, needs_sync: bool) -> Result<u64> {
        let publish = |version| self.visible.publish(version);
        let mut guard = self.writer.lock();
        let ModelWriter { versions, free } = &mut *guard;
        self.queue.synced()?;
        versions.collect(false, |freed| free.push(freed.into_inner().page));
        let old = ModelVersion { ..*versions.newest() };
        let (sequence, page) = (old.sequence + 1, free.pop().unwrap());
        self.pages[page].0.with_mut(|_| self.pages[page].1.store(sequence, SeqCst));
        self.appended.store(sequence, SeqCst);
        let version = Arc::new(ModelVersion { sequence, page });
        versions.push(sequence, version.clone(), &mut vec![old]);
        self.queue.push(sequence, needs_sync, version, publish);
        drop(guard);
        self.queue.wait(sequence, true, |_| self.sync(), publish).map(|()| sequence)
    }

    fn sync(&self) -> Result<()> {
        let covered = self.appended.load(SeqCst);
        if Some(self.syncs.fetch_add(1, SeqCst)) == self.failing_sync {
            return Err(Error::at("log".as_ref())(io::ErrorKind::Other.into()));
        }
        self.durable.fetch_max(covered, SeqCst);
        Ok(())
    }

    /// Takes a snapshot, checks that its page is its own, and returns its sequence number.
    fn read(&self) -> u64 {
        let guard = self.visible.pin_version();
        let page = &self.pages[guard.page];
        assert_eq!(page.0.with(|_| page.1.load(SeqCst)), guard.sequence);
        guard.sequence
    }
}

fn model(
    failing_sync: Option<u64>,
    threads: &'static [fn(&ModelStore)],
    afterwards: fn(&ModelStore),
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let store = ModelStore::new(failing_sync);
        let spawn = |body: &'static fn(&ModelStore)| {
            let store = store.clone();
            thread::spawn(move || body(&store))
        };
        let others: Vec<_> = threads[1..].iter().map(spawn).collect();
        threads[0](&store);
        others.into_iter().for_each(|thread| thread.join().unwrap());
        afterwards(&store);
    });
}

fn commit_durably(store: &ModelStore) {
    let sequence = store.commit(true).unwrap();
    assert!(store.durable.load(SeqCst) >= sequence, "acknowledged before it was durable");
    assert!(store.read() >= sequence, "acknowledged before it was visible");
}

fn commit_thrice_without_sync(store: &ModelStore) {
    (1..=3).for_each(|sequence| assert_eq!(store.commit(false).unwrap(), sequence));
}

#[test]
fn concurrent_reader_never_observes_reused_page() {
    let reader = |store: &ModelStore| assert!(store.read() <= store.read());
    let threads = Vec::leak(vec![commit_thrice_without_sync, reader]);
    model(None, threads, |store| assert_eq!(store.read(), 3));
}

#[test]
fn visible_version_is_monotonic_across_readers() {
    fn reader(store: &ModelStore) {
        // `syncs` is otherwise unused here, and carries what one reader tells the other.
        let seen_by_another = store.syncs.load(SeqCst);
        let sequence = store.read();
        assert!(sequence >= seen_by_another);
        store.syncs.fetch_max(sequence, SeqCst);
    }
    model(None, &[|store| assert_eq!(store.commit(false).unwrap(), 1), reader, reader], |_| {});
}

#[test]
fn all_pages_are_reclaimed_after_readers_finish() {
    model(None, &[commit_thrice_without_sync, |store| assert!(store.read() <= 3)], |store| {
        let ModelWriter { versions, free } = &mut *store.writer.lock();
        versions.collect(true, |freed| free.push(freed.into_inner().page));
        free.push(versions.newest().page);
        free.sort_unstable();
        assert!(free.iter().copied().eq(0..PAGES));
    });
}

#[test]
fn group_sync_acknowledges_only_covered_commits() {
    model(None, &[commit_durably, commit_durably], |store| assert_eq!(store.read(), 2));
}

#[test]
fn commit_is_durable_before_publication() {
    fn reader(store: &ModelStore) {
        assert!(store.read() <= store.durable.load(SeqCst));
    }
    model(None, &[commit_durably, commit_durably, reader], |_| {});
}

#[test]
fn unsynced_commit_waits_for_earlier_synced_commit() {
    fn unsynced(store: &ModelStore) {
        let sequence = store.commit(false).unwrap();
        assert!(store.durable.load(SeqCst) >= sequence - 1 && store.read() >= sequence);
    }
    model(None, &[commit_durably, unsynced], |_| {});
}

#[test]
fn failed_sync_wakes_all_waiters_without_retry() {
    fn commit_and_expect_failure(store: &ModelStore) {
        assert!(store.commit(true).is_err());
    }
    model(
        Some(0),
        &[commit_and_expect_failure, commit_and_expect_failure, commit_and_expect_failure],
        |store| {
            assert_eq!((store.syncs.load(SeqCst), store.read()), (1, 0));
        },
    );
}

/// The checkpoint thread reads a page through no guard of its own: the writer pins the version,
/// and unpins it only after it has received the result.
#[test]
fn checkpoint_page_is_reused_only_after_result_is_received() {
    for result in [Ok(0), Err("sync failed")] {
        loom::model(move || {
            let store = ModelStore::new(None);
            let monitor = Arc::new(JobMonitor::default());
            let mut pinned_version = Some(store.visible.pin_version());
            let (job_store, job_monitor) = (store.clone(), monitor.clone());
            let job = thread::spawn(move || {
                job_monitor.report_progress(0.5);
                let page = &job_store.pages[0];
                assert_eq!(page.0.with(|_| page.1.load(SeqCst)), 0);
                job_monitor.set_result(result);
            });
            let commit_and_overwrite_free_pages = || {
                store.commit(false).unwrap();
                for page in store.writer.lock().free.iter().map(|index| &store.pages[*index]) {
                    page.0.with_mut(|_| page.1.store(u64::MAX, SeqCst));
                }
            };
            for _ in 0..2 {
                commit_and_overwrite_free_pages();
                if let Some(received) = monitor.poll_result(0.7, Duration::ZERO) {
                    assert_eq!(received, result);
                    pinned_version = None;
                }
            }
            if pinned_version.is_some() {
                assert_eq!(monitor.wait_for_result(), result);
            }
            drop(pinned_version);
            commit_and_overwrite_free_pages();
            assert_ne!(store.pages[0].1.load(SeqCst), 0, "page 0 was not reused");
            job.join().unwrap();
        });
    }
}
