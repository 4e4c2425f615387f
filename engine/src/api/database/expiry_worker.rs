//! The thread that deletes expired documents from a writable database.
//!
//! It starts when a catalog first has an index with `expireAfterSeconds`. Dropping the worker joins
//! it, so the thread never keeps the database locked after its last handle is gone.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use cladedb_index::{Error, Result};
use parking_lot::Mutex;

use crate::Snapshot;
use crate::catalog::CollectionEntry;
use crate::store::{Durability, Store};
use crate::write::{ExpiryScan, StatementContext};

/// The documents that one transaction deletes, so that other writers wait only briefly.
const BATCH_SIZE: usize = 1000;
/// How long the thread waits for the writer lock before it checks for a stop request.
const WRITER_TIMEOUT: Duration = Duration::from_millis(100);

pub(super) struct ExpiryWorker {
    store: Arc<Store>,
    interval: Duration,
    thread: Mutex<Option<ExpiryThread>>,
}

struct ExpiryThread {
    /// Dropping it requests a stop.
    stop_sender: Sender<()>,
    handle: JoinHandle<()>,
    process_id: u32,
}

impl ExpiryWorker {
    pub fn new(store: Arc<Store>, interval: Duration) -> Arc<Self> {
        Arc::new(Self { store, interval, thread: Mutex::new(None) })
    }

    /// Returns a function that starts the thread. It is weak, because the store owns it.
    pub fn make_listener(self: &Arc<Self>) -> Arc<dyn Fn() + Send + Sync> {
        let worker = Arc::downgrade(self);
        Arc::new(move || worker.upgrade().iter().for_each(|worker| worker.start_thread()))
    }

    fn start_thread(&self) {
        let mut thread = self.thread.lock();
        if thread.is_some() {
            return;
        }
        let (stop_sender, stop_receiver) = mpsc::channel();
        let (store, interval) = (Arc::clone(&self.store), self.interval);
        let builder = thread::Builder::new().name("cladedb-expiry".into());
        match builder.spawn(move || run_passes(&store, interval, &stop_receiver)) {
            Ok(handle) => {
                *thread =
                    Some(ExpiryThread { stop_sender, handle, process_id: std::process::id() });
            }
            Err(error) => tracing::warn!(%error, "the expiry thread could not be started"),
        }
    }
}

impl Drop for ExpiryWorker {
    fn drop(&mut self) {
        let Some(thread) = self.thread.get_mut().take() else { return };
        if thread.process_id != std::process::id() {
            // The thread does not exist in the child of a `fork`.
            return std::mem::forget(thread);
        }
        drop(thread.stop_sender);
        if thread.handle.join().is_err() {
            tracing::warn!("the expiry thread panicked");
        }
    }
}

fn run_passes(store: &Store, interval: Duration, stop_receiver: &Receiver<()>) {
    while stop_receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
        let snapshot = Snapshot(store.snapshot());
        let expiring = snapshot.source().catalog.collections().filter(|entry| entry.has_expiry());
        let collections: Vec<_> = expiring.map(|entry| entry.name.clone()).collect();
        drop(snapshot);
        for collection in &collections {
            while stop_receiver.try_recv() == Err(TryRecvError::Empty) {
                match delete_batch(store, collection) {
                    Ok(0) => break,
                    Ok(_) | Err(Error::WriterTimeout(_)) => {}
                    Err(Error::WritesStopped(_)) => return,
                    Err(error) => {
                        tracing::warn!(collection, %error, "expired documents were not deleted");
                        break;
                    }
                }
            }
        }
    }
}

/// Takes the writer lock only if a snapshot shows an expired document.
fn delete_batch(store: &Store, collection: &str) -> Result<u64> {
    let snapshot = Snapshot(store.snapshot());
    let source = snapshot.source();
    let find_row = |entry: &CollectionEntry| {
        ExpiryScan::new(entry, bson::DateTime::now())?.find_rows(source, 1)
    };
    if source.catalog.collection(collection).map_or(Ok(Vec::new()), find_row)?.is_empty() {
        return Ok(0);
    }
    drop(snapshot);
    let mut writer = StatementContext::begin_timeout(store, WRITER_TIMEOUT)?;
    let deleted_count = writer.delete_expired(collection, BATCH_SIZE)?;
    // If this commit is lost, the documents merely expire again.
    writer.commit(Durability::Os)?;
    Ok(deleted_count)
}
