//! Writes to a file on another thread, so that a long job prepares its next bytes meanwhile.
//!
//! Buffers are written in order, and none after a failure, which every later call reports. A job of
//! one batch starts no thread. Unless the caller polls, it learns an outcome only where it waits
//! for it, so a run on a simulated disk repeats exactly.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use cladedb_wal::ForkGeneration;

const MAX_QUEUED_BUFFERS: usize = 6;
const MAX_QUEUED_BYTES: usize = 12 << 20;

/// Ranges of a file, back to back.
#[derive(Default)]
pub struct WriteBuffer {
    pub bytes: Vec<u8>,
    /// The offset in the file and the length of each.
    pub file_ranges: Vec<(u64, usize)>,
}

impl WriteBuffer {
    /// The bytes of each range, with its offset.
    pub fn writes(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let mut rest = &self.bytes[..];
        let file_ranges = self.file_ranges.iter();
        file_ranges.map_while(move |&(offset, length)| Some((rest.split_off(..length)?, offset)))
    }

    fn emptied(mut self) -> Self {
        self.bytes.clear();
        self.file_ranges.clear();
        self
    }
}

type WriteFunction = Arc<dyn Fn(&WriteBuffer) -> io::Result<()> + Send + Sync>;

struct WorkerThread {
    buffers: Sender<WriteBuffer>,
    written: Receiver<io::Result<WriteBuffer>>,
    thread: JoinHandle<()>,
    fork_generation: ForkGeneration,
}

pub struct BackgroundWriter {
    write: WriteFunction,
    worker: Option<WorkerThread>,
    /// The length of each batch that was sent and whose outcome is not yet received.
    queued_lengths: VecDeque<usize>,
    failure: Option<(io::ErrorKind, String)>,
}

impl BackgroundWriter {
    pub fn new(write: impl Fn(&WriteBuffer) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self {
            write: Arc::new(write),
            worker: None,
            queued_lengths: VecDeque::new(),
            failure: None,
        }
    }

    /// Queues `buffer` for writing, and returns an empty one.
    pub fn send(&mut self, buffer: WriteBuffer) -> io::Result<WriteBuffer> {
        self.check()?;
        if self.worker.is_none() {
            // Where no thread can be had, this one does the work.
            self.worker = WorkerThread::start(Arc::clone(&self.write)).ok();
        }
        let Some(worker) = &self.worker else { return self.write_now(buffer) };
        self.queued_lengths.push_back(buffer.bytes.len());
        // A worker that has ended has left its reason to be received.
        let _ = worker.buffers.send(buffer);
        let mut empty = WriteBuffer::default();
        while self.queued_lengths.len() > MAX_QUEUED_BUFFERS
            || self.queued_lengths.iter().sum::<usize>() > MAX_QUEUED_BYTES
        {
            empty = self.receive()?;
        }
        Ok(empty)
    }

    /// Whether a batch has been sent since the last wait.
    pub fn is_busy(&self) -> bool {
        !self.queued_lengths.is_empty()
    }

    /// Whether all that was sent is written by now. The answer depends on timing.
    pub fn has_caught_up(&mut self) -> io::Result<bool> {
        self.check()?;
        while let Some(outcome) = self.worker.as_ref().and_then(|it| it.written.try_recv().ok()) {
            self.queued_lengths.pop_front();
            self.record_result(outcome)?;
        }
        Ok(!self.is_busy())
    }

    /// Returns once `buffer` and all before it are written.
    pub fn write_now(&mut self, buffer: WriteBuffer) -> io::Result<WriteBuffer> {
        self.wait()?;
        let outcome = (self.write)(&buffer);
        self.record_result(outcome.map(|()| buffer))
    }

    /// Returns once all that was sent is written.
    pub fn wait(&mut self) -> io::Result<()> {
        self.check()?;
        (0..self.queued_lengths.len()).try_for_each(|_| self.receive().map(drop))
    }

    fn receive(&mut self) -> io::Result<WriteBuffer> {
        self.queued_lengths.pop_front();
        let outcome = self.worker.as_ref().and_then(|worker| worker.written.recv().ok());
        self.record_result(outcome.unwrap_or_else(|| Err(io::Error::other("a write panicked"))))
    }

    fn record_result(&mut self, outcome: io::Result<WriteBuffer>) -> io::Result<WriteBuffer> {
        outcome
            .map(WriteBuffer::emptied)
            .inspect_err(|error| self.failure = Some((error.kind(), error.to_string())))
    }

    fn check(&self) -> io::Result<()> {
        if self.worker.as_ref().is_some_and(WorkerThread::is_inherited) {
            return Err(io::Error::other("this process is a fork of the one that began the write"));
        }
        self.failure.as_ref().map_or(Ok(()), |(kind, cause)| Err(io::Error::new(*kind, &**cause)))
    }
}

impl Drop for BackgroundWriter {
    fn drop(&mut self) {
        match self.worker.take() {
            // Its channels may have been locked at the moment of the fork.
            Some(worker) if worker.is_inherited() => std::mem::forget(worker),
            Some(WorkerThread { buffers, thread, .. }) => {
                drop(buffers);
                // No write may outlive its owner. A panic has been reported, or no longer matters.
                let _ = thread.join();
            }
            None => {}
        }
    }
}

impl WorkerThread {
    fn start(write: WriteFunction) -> io::Result<Self> {
        let ((buffers, queue), (outcomes, written)) = (channel::<WriteBuffer>(), channel());
        let thread = thread::Builder::new().name("cladedb-write".into()).spawn(move || {
            for buffer in queue {
                let outcome = write(&buffer).map(|()| buffer);
                let has_failed = outcome.is_err();
                if outcomes.send(outcome).is_err() || has_failed {
                    break;
                }
            }
        })?;
        Ok(Self { buffers, written, thread, fork_generation: ForkGeneration::get_current() })
    }

    /// A fork has none of its parent's threads.
    fn is_inherited(&self) -> bool {
        !self.fork_generation.is_current()
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    #[test]
    fn writes_are_ordered_and_stop_after_failure() {
        for failing in 0..25 {
            let offsets = Arc::new(Mutex::new(Vec::new()));
            let seen = Arc::clone(&offsets);
            let mut writer = BackgroundWriter::new(move |buffer| {
                seen.lock().extend(buffer.writes().map(|(_, offset)| offset));
                if buffer.file_ranges[0].0 == failing {
                    Err(io::ErrorKind::StorageFull.into())
                } else {
                    Ok(())
                }
            });
            let buffer = |offset| WriteBuffer { bytes: vec![1], file_ranges: vec![(offset, 1)] };
            (0..19).for_each(|offset| drop(writer.send(buffer(offset))));
            let outcome = writer.write_now(buffer(19)).map(drop).map_err(|error| error.kind());
            assert_eq!(outcome.err(), (failing < 20).then_some(io::ErrorKind::StorageFull));
            assert_eq!(writer.wait().is_err(), failing < 20);
            assert!(offsets.lock().iter().copied().eq(0..=failing.min(19)));
        }
    }
}
