//! The commit queue: order, shared syncs, and failure.

use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::{CommitQueue, Error, Result};

fn no_sync(_: u64) -> Result<()> {
    Err(Error::at("log".as_ref())(std::io::Error::other("no sync is due")))
}

#[test]
fn unsynced_commit_is_published_in_order() {
    let (queue, published) = (CommitQueue::new(0), RefCell::new(Vec::new()));
    let publish = |item| published.borrow_mut().push(item);
    for (sequence, needs_sync) in [(1, false), (2, true), (3, false), (4, true)] {
        queue.push(sequence, needs_sync, sequence, publish);
    }
    queue.wait(1, true, no_sync, publish).unwrap();
    assert_eq!((published.take(), queue.synced().unwrap()), (vec![1], 0));
    queue.wait(3, true, |_| Ok(()), publish).unwrap();
    queue.wait(4, true, no_sync, publish).unwrap();
    assert_eq!((published.take(), queue.synced().unwrap()), (vec![4], 4));
}

#[test]
fn sync_excludes_concurrently_appended_commit() {
    let queue = CommitQueue::new(0);
    queue.push(1, true, 1, |_| panic!("not synced"));
    let sync = |_| {
        queue.push(2, true, 2, |_| panic!("not synced"));
        Ok(())
    };
    queue.wait(1, false, sync, |item| assert_eq!(item, 1)).unwrap();
    assert_eq!(queue.synced().unwrap(), 1);
}

#[test]
fn failed_sync_prevents_retry_and_publication() {
    let (queue, publish) = (CommitQueue::new(0), |()| panic!("not synced"));
    (1..=2).for_each(|sequence| queue.push(sequence, true, (), publish));
    let fail = |_| Err(Error::at("log".as_ref())(std::io::Error::other("on fire")));
    assert!(matches!(queue.wait(1, false, fail, publish), Err(Error::Io { .. })));
    let later = queue.wait(2, false, no_sync, publish);
    assert!(matches!(later, Err(Error::Stopped(cause)) if cause.contains("on fire")));
    assert!(queue.synced().is_err());
}

#[test]
fn panic_in_sync_fails_other_waiters() {
    let queue = CommitQueue::new(0);
    queue.push(1, true, (), drop);
    queue.wait(1, false, |_| panic!("on fire"), drop).unwrap_err();
    assert!(matches!(queue.wait(1, false, |_| Ok(()), drop), Err(Error::Stopped(_))));
}

#[test]
fn concurrent_commits_return_only_when_synced_and_published_in_order() {
    let (queue, appended) = (CommitQueue::new(0), Mutex::new(0));
    let (durable, visible) = (AtomicU64::new(0), AtomicU64::new(0));
    let publish = |sequence| {
        assert!(visible.swap(sequence, SeqCst) < sequence && sequence <= durable.load(SeqCst));
    };
    let sync = |_| {
        let covered = *appended.lock().unwrap();
        std::thread::yield_now();
        durable.store(covered, SeqCst);
        Ok(())
    };
    let commit = || {
        let mut last = appended.lock().unwrap();
        *last += 1;
        let sequence = *last;
        queue.push(sequence, true, sequence, publish);
        drop(last);
        queue.wait(sequence, true, sync, publish).unwrap();
        assert!(visible.load(SeqCst) >= sequence);
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..100).for_each(|_| commit()));
        }
    });
    assert_eq!(visible.into_inner(), 400);
}
