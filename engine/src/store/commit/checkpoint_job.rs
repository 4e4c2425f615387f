//! The file operations of one checkpoint, as steps that need no writer lock.
//!
//! The order is: write the frames to pages that the last checkpoint does not use, write the
//! manifest and its replica, sync, then write and sync each copy of the superblock. A crash at any
//! point leaves one whole checkpoint and its log. The owner of a job pins the version that the job
//! writes, and writes no page itself until it has received the result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use cladedb_wal::{ForkGeneration, JobMonitor};

use crate::store::error::{Result, StoreError};
use crate::store::format::meta::Superblock;
use crate::store::format::page;
use crate::store::format::page::{PAGE_BYTES, PagePointer};
use crate::store::pager::flush::{BATCH_BYTES, PAGES_PER_HUGE_PAGE};
use crate::store::pager::page_reader::PageReader;
use crate::store::pager::page_writer::WrittenPages;

/// The progress of a job whose pages are written, and of one whose pages are synced.
const WRITTEN_PROGRESS: f64 = 0.7;
const SYNCED_PROGRESS: f64 = 0.9;

/// The longest that one commit waits for a job that is behind, while memory and log space remain.
const MAX_COMMIT_DELAY: Duration = Duration::from_millis(1);

pub struct CheckpointJob {
    reader: PageReader,
    superblock: Superblock,
    /// Ascending. Those that were spilled have no frame.
    pages: Vec<u32>,
    written_page_count: usize,
    written_frames: Vec<PagePointer>,
    /// The replica and the manifest, each with its value.
    records: Vec<(PagePointer, Vec<u8>)>,
    batch_bytes: usize,
    progress: f64,
}

impl CheckpointJob {
    pub fn new(
        reader: PageReader,
        superblock: Superblock,
        pages: Vec<u32>,
        records: Vec<(PagePointer, Vec<u8>)>,
        batch_bytes: usize,
    ) -> Self {
        Self {
            reader,
            superblock,
            pages,
            written_page_count: 0,
            written_frames: Vec::new(),
            records,
            batch_bytes,
            progress: 0.0,
        }
    }

    /// Returns the result if this was the last step.
    fn run_step(&mut self) -> Result<Option<WrittenPages>> {
        if self.written_page_count < self.pages.len() {
            self.write_batch()?;
        } else if self.progress < SYNCED_PROGRESS {
            self.write_records_and_sync()?;
        } else {
            self.superblock.write(&self.reader.files.data)?;
            let frames = std::mem::take(&mut self.written_frames);
            return Ok(Some(WrittenPages { frames, file_pages: self.reader.file_pages }));
        }
        Ok(None)
    }

    fn write_batch(&mut self) -> Result<()> {
        let remaining = &self.pages[self.written_page_count..];
        let mut count = (self.batch_bytes / PAGE_BYTES).clamp(1, remaining.len());
        if self.batch_bytes >= BATCH_BYTES {
            // One write must cover a huge page for the kernel to cache it as one.
            let last_huge_page = remaining[count - 1] / PAGES_PER_HUGE_PAGE;
            count = remaining.partition_point(|page| page / PAGES_PER_HUGE_PAGE <= last_huge_page);
        }
        let batch = remaining[..count].iter().copied();
        self.reader.write_frames(batch.clone(), self.batch_bytes)?;
        self.written_frames.extend(batch.filter_map(|page| {
            let created_sequence = self.reader.page_table.get_frame_sequence(page)?;
            Some(PagePointer { page, created_sequence, count: 0 })
        }));
        self.written_page_count += count;
        self.progress = WRITTEN_PROGRESS * self.written_page_count as f64 / self.pages.len() as f64;
        Ok(())
    }

    fn write_records_and_sync(&mut self) -> Result<()> {
        self.reader.finish_writes()?;
        let (data, page_count) = (&self.reader.files.data, self.superblock.pages);
        if self.reader.file_pages < page_count {
            // The file is longer than `file_pages` while a truncation is pending.
            data.run(|file| file.set_size(file.size()?.max(page::offset_of(page_count))))?;
            self.reader.file_pages = page_count;
        }
        for (pointer, value) in self.records.drain(..) {
            let mut bytes = page::create_overflow(pointer, &value);
            let used_bytes = page::used(&bytes);
            page::write_checksum(&mut bytes[..used_bytes]);
            data.run(|file| file.write_at(&bytes, page::offset_of(pointer.page)))?;
        }
        data.run(|file| file.sync())?;
        self.progress = SYNCED_PROGRESS;
        Ok(())
    }

    /// Runs every step, and reports the progress to `monitor`.
    fn run_to_end(mut self, monitor: &JobMonitor<Result<WrittenPages>>) -> Result<WrittenPages> {
        loop {
            match self.run_step()? {
                Some(written_pages) => return Ok(written_pages),
                None => monitor.report_progress(self.progress),
            }
        }
    }
}

/// Runs a job, on its own thread or on those that call [`advance`](Self::advance).
pub enum CheckpointRunner {
    Inline(Box<CheckpointJob>),
    Background(CheckpointThread),
}

impl CheckpointRunner {
    /// Starts a thread for `job`, or runs it inline if none can be created.
    pub fn spawn(job: CheckpointJob) -> Self {
        let monitor = Arc::new(JobMonitor::default());
        let (job_monitor, (sender, receiver)) = (Arc::clone(&monitor), mpsc::channel());
        let run_job = move || {
            let run = || receiver.recv().map(|job: CheckpointJob| job.run_to_end(&job_monitor));
            job_monitor.set_result(match catch_unwind(AssertUnwindSafe(run)) {
                Ok(Ok(result)) => result,
                _ => Err(StoreError::inconsistent("the checkpoint thread panicked")),
            });
        };
        let Ok(thread) = thread::Builder::new().name("cladedb-checkpoint".into()).spawn(run_job)
        else {
            return Self::Inline(Box::new(job));
        };
        sender.send(job).expect("the thread holds the receiver until it has the job");
        let fork_generation = ForkGeneration::get_current();
        Self::Background(CheckpointThread { monitor, thread: Some(thread), fork_generation })
    }

    /// Lets the job approach `min_progress`, and returns its result if it has ended. A
    /// `min_progress` of 1 or more waits for the end. Not to be called after a result or an error.
    pub fn advance(&mut self, min_progress: f64) -> Result<Option<WrittenPages>> {
        match self {
            Self::Inline(job) => {
                while job.progress < min_progress {
                    if let Some(written_pages) = job.run_step()? {
                        return Ok(Some(written_pages));
                    }
                }
                Ok(None)
            }
            Self::Background(thread) if min_progress >= 1.0 => {
                thread.monitor.wait_for_result().map(Some)
            }
            Self::Background(thread) => {
                thread.monitor.poll_result(min_progress, MAX_COMMIT_DELAY).transpose()
            }
        }
    }
}

pub struct CheckpointThread {
    monitor: Arc<JobMonitor<Result<WrittenPages>>>,
    thread: Option<JoinHandle<()>>,
    fork_generation: ForkGeneration,
}

impl Drop for CheckpointThread {
    fn drop(&mut self) {
        match self.thread.take() {
            // No write may outlive its owner. The thread catches its own panics.
            Some(thread) if self.fork_generation.is_current() => drop(thread.join()),
            // A forked child does not have the thread.
            inherited => std::mem::forget(inherited),
        }
    }
}
