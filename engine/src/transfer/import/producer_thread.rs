//! A scoped thread that produces items into a bounded channel, for the calling thread to consume.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{Scope, ScopedJoinHandle};
use std::{mem, panic, thread};

use cladedb_index::DocRef;

use super::DocumentSink;
use super::error::make_input_error;
use crate::Result;

const BATCH_BYTES: usize = 128 << 10;
const MAX_QUEUED_BATCHES: usize = 4;

/// The consuming end. Dropping it makes the producer's next send fail, so that the thread ends.
pub(super) struct ProducerThread<'scope, T, E> {
    receiver: Receiver<T>,
    /// `None` once the thread has been joined.
    thread: Option<ScopedJoinHandle<'scope, std::result::Result<(), E>>>,
}

impl<'scope, T: Send + 'scope, E: Send + 'scope> ProducerThread<'scope, T, E> {
    /// Runs `produce` on a new thread, at most `capacity` items ahead of the consumer.
    pub fn spawn(
        scope: &'scope Scope<'scope, '_>,
        capacity: usize,
        produce: impl FnOnce(SyncSender<T>) -> std::result::Result<(), E> + Send + 'scope,
    ) -> Self {
        let (sender, receiver) = sync_channel(capacity);
        Self { receiver, thread: Some(scope.spawn(move || produce(sender))) }
    }

    /// Returns the next item. The producer's error, or its panic, follows its last item.
    pub fn receive_item(&mut self) -> std::result::Result<Option<T>, E> {
        if let Ok(item) = self.receiver.recv() {
            return Ok(Some(item));
        }
        if let Some(thread) = self.thread.take() {
            thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        }
        Ok(None)
    }
}

#[derive(Default)]
struct ParsedBatch {
    bytes: Vec<u8>,
    /// The line and the length of each document.
    documents: Vec<(u64, usize)>,
}

/// Runs `produce` on a new thread, and passes its documents to `sink` in order. If both fail, the
/// error of the earlier document is returned.
pub(super) fn run_producer_thread(
    produce: impl FnOnce(DocumentSink<'_>) -> Result<()> + Send,
    sink: DocumentSink<'_>,
) -> Result<()> {
    thread::scope(|scope| {
        let mut producer = ProducerThread::spawn(scope, MAX_QUEUED_BATCHES, move |sender| {
            // This error is never reported, since it follows an error of `sink`.
            let send =
                |batch| sender.send(batch).map_err(|_| make_input_error("the import has ended"));
            let mut batch = ParsedBatch::default();
            let outcome = produce(&mut |line, document| {
                if batch.documents.is_empty() {
                    batch.bytes.reserve(BATCH_BYTES + BATCH_BYTES / 8);
                }
                batch.bytes.extend_from_slice(document.as_bytes());
                batch.documents.push((line, document.as_bytes().len()));
                if batch.bytes.len() < BATCH_BYTES { Ok(()) } else { send(mem::take(&mut batch)) }
            });
            send(batch).and(outcome)
        });
        while let Some(batch) = producer.receive_item()? {
            let mut rest = &batch.bytes[..];
            for (line, length) in batch.documents {
                let document;
                (document, rest) = rest.split_at(length);
                sink(line, DocRef::stored(document))?;
            }
        }
        Ok(())
    })
}
