//! Starts and completes checkpoints, which put a version into the file whole.
//!
//! A *background* checkpoint pins the newest version and starts a new log segment, and commits go
//! on while it is written. A *foreground* checkpoint commits the open transaction, and restarts the
//! log under a new salt. At most one is running. Only after its superblock is durable are the
//! previous log segment and the pages of the previous checkpoint reused. After any error here,
//! nothing more may be written.

use std::sync::Arc;

use cladedb_wal::{LogGeneration, LogPosition};

use super::checkpoint_job::{CheckpointJob, CheckpointRunner};
use super::manifest::{CheckpointManifest, encode_catalog};
use super::state::{RunningCheckpoint, StoreState, StoreVersion};
use crate::store::error::Result;
use crate::store::format::meta::{REPLICA_SLOTS, Superblock, new_salt};
use crate::store::format::page;
use crate::store::format::page::{BODY, Extent, PagePointer};
use crate::store::pager::page_writer::PageWriter;

/// The fraction of their allowance that commits use before a running checkpoint delays them.
const UNTHROTTLED_FRACTION: f64 = 0.25;

/// The pages between the manifest and a replica that is too large for a reserved slot.
const REPLICA_DISTANCE: u32 = 16;

impl StoreState {
    #[inline]
    pub fn is_checkpoint_due(&self) -> bool {
        self.running_checkpoint.is_none()
            && (self.page_writer.committed_dirty_bytes() > self.limits.committed_dirty_bytes
                || self.get_segment_bytes() > self.limits.log_bytes)
    }

    /// Whether the log has records, or the stored checkpoint needs repair.
    pub fn is_checkpoint_stale(&self) -> bool {
        self.sequence() > self.superblock.log_generation.sequence
            || self.superblock.log_start != LogPosition::FIRST
            || self.has_corrupt_records
    }

    /// Starts to write the newest version, which must be visible. No transaction may have changes.
    pub fn start_background_checkpoint(&mut self) -> Result<()> {
        let (segment_bytes, allowance) =
            (self.get_segment_bytes(), self.limits.get_log_allowance());
        let Some(log) = &mut self.log else { return Ok(()) };
        let log_start = log.begin_segment(allowance);
        let generation =
            LogGeneration { sequence: self.sequence(), ..self.superblock.log_generation };
        let create_runner = match self.limits.has_checkpoint_thread() {
            true => CheckpointRunner::spawn,
            false => create_inline_runner,
        };
        self.start_checkpoint(generation, log_start, segment_bytes, create_runner)
    }

    /// Commits the open transaction, changed or not, as `sequence` by writing a checkpoint. No
    /// earlier commit may still be waiting for a sync.
    pub fn checkpoint(&mut self, sequence: u64) -> Result<Arc<StoreVersion>> {
        self.finish_checkpoint()?;
        let (generation, segment_bytes) =
            (LogGeneration { sequence, salt: new_salt() }, self.get_segment_bytes());
        self.start_checkpoint(generation, LogPosition::FIRST, segment_bytes, create_inline_runner)?;
        self.finish_checkpoint()?;
        if let Some(log) = &mut self.log {
            log.recycle(generation);
        }
        Ok(self.install_version(sequence))
    }

    fn start_checkpoint(
        &mut self,
        log_generation: LogGeneration,
        log_start: LogPosition,
        segment_bytes: u64,
        create_runner: fn(CheckpointJob) -> CheckpointRunner,
    ) -> Result<()> {
        self.reserve_page_sequences()?;
        let catalog_operations = encode_catalog(self.get_table_reader(), &self.superblock)?;
        let flusher = self.page_writer.reader.flusher.take();
        let version = self.install_version(log_generation.sequence);

        for extent in self.superblock.list_record_extents() {
            self.free_after_checkpoint.push(extent, self.superblock.page_sequence);
        }
        let mut unused = self.unused_extents();
        // The records are allocated after they are encoded, which may extend the file.
        let end = self.page_writer.free_list.end();
        unused.push(Extent { first: end, pages: u32::MAX - end });
        let manifest_bytes =
            CheckpointManifest { tables: version.tables.clone(), unused }.encode()?;
        let replica_bytes = [&manifest_bytes[..], &catalog_operations].concat();
        let [manifest, replica] = [&manifest_bytes, &replica_bytes].map(|value| PagePointer {
            page: 0,
            created_sequence: version.page_sequence,
            count: value.len() as u64,
        });
        let (manifest, replica) = self.allocate_records(manifest, replica)?;

        let superblock = Superblock {
            log_generation,
            log_start,
            pages: self.page_writer.free_list.end(),
            manifest,
            replica,
            page_sequence: version.page_sequence,
            ..self.superblock.with_reservation(version.page_sequence)?
        };
        let mut reader = self.page_writer.reader.clone();
        reader.flusher = flusher;
        let records = vec![(replica, replica_bytes), (manifest, manifest_bytes)];
        let pages = self.page_writer.start_checkpoint();
        let job = CheckpointJob::new(reader, superblock, pages, records, self.limits.batch_bytes);
        self.running_checkpoint = Some(RunningCheckpoint {
            runner: create_runner(job),
            _pinned_version: version,
            superblock,
            segment_bytes,
        });
        Ok(())
    }

    /// Returns both pointers with their page numbers.
    fn allocate_records(
        &mut self,
        mut manifest: PagePointer,
        mut replica: PagePointer,
    ) -> Result<(PagePointer, PagePointer)> {
        let replica_pages = page::pages_for(BODY + replica.count as usize);
        let slot =
            REPLICA_SLOTS[usize::from(self.superblock.replica.page == REPLICA_SLOTS[0].first)];
        let mut padding = Vec::new();
        replica.page = slot.first;
        if replica_pages > slot.pages {
            let padded = self.page_writer.allocate_extent(replica_pages + 2 * REPLICA_DISTANCE)?;
            replica.page = padded.first + REPLICA_DISTANCE;
            padding.extend([padded.first, replica.page + replica_pages]);
        }
        manifest.page =
            self.page_writer.allocate_extent(manifest.as_overflow_extent().pages)?.first;
        for first in padding {
            self.page_writer.free_list.merge(Extent { first, pages: REPLICA_DISTANCE });
        }
        Ok((manifest, replica))
    }

    /// Delays the caller if commits consume their allowance of frames or log faster than the
    /// running checkpoint progresses.
    pub fn apply_backpressure(&mut self) -> Result<()> {
        let dirty_fraction = self.page_writer.committed_dirty_bytes() as f64
            / self.limits.get_dirty_allowance() as f64;
        let log_fraction = self.get_segment_bytes() as f64 / self.limits.get_log_allowance() as f64;
        let throttled_fraction = dirty_fraction.max(log_fraction) - UNTHROTTLED_FRACTION;
        self.advance_checkpoint(throttled_fraction / (1.0 - UNTHROTTLED_FRACTION))
    }

    /// Waits for the running checkpoint, if there is one.
    pub fn finish_checkpoint(&mut self) -> Result<()> {
        self.advance_checkpoint(1.0)
    }

    /// Completes the running checkpoint if it ends on its way to `min_progress`. A transaction may
    /// be open.
    pub fn advance_checkpoint(&mut self, min_progress: f64) -> Result<()> {
        let Some(mut running) = self.running_checkpoint.take() else { return Ok(()) };
        let Some(written_pages) = running.runner.advance(min_progress)? else {
            self.running_checkpoint = Some(running);
            return Ok(());
        };
        tracing::debug!(
            sequence = running.superblock.log_generation.sequence,
            log_bytes = running.segment_bytes,
            frame_count = written_pages.frames.len(),
            pages = running.superblock.pages,
            "wrote a checkpoint"
        );
        (self.superblock, self.has_corrupt_records) = (running.superblock, false);
        self.page_writer.finish_checkpoint(self.superblock.page_sequence, written_pages);
        if let Some(log) = &mut self.log {
            log.release_previous_segment();
        }
        // The version is still pinned, so none of its pages has been reclaimed.
        self.release_reclaimed_extents()
    }

    /// Frees what only earlier checkpoints used. The newest version must be the checkpoint's.
    pub fn release_checkpointed_extents(&mut self) -> Result<()> {
        self.reclaim(true);
        self.release_reclaimed_extents()
    }

    fn release_reclaimed_extents(&mut self) -> Result<()> {
        let PageWriter { reader, free_list, .. } = &mut self.page_writer;
        let checkpoint = self.superblock.page_sequence;
        self.free_after_checkpoint.release_after_checkpoint(
            checkpoint,
            &reader.files,
            free_list,
        )?;
        self.page_writer.free_list.consolidate();
        self.truncate_data_file()
    }

    /// Completes a pending truncation if it can. No page may be on its way to the file.
    fn truncate_data_file(&mut self) -> Result<()> {
        let (reader, oldest) = (&self.page_writer.reader, self.versions.get_oldest().page_sequence);
        if self.pending_truncation.is_some_and(|page_sequence| oldest >= page_sequence)
            && !reader.files.has_outside_readers()?
        {
            reader.files.data.run(|file| file.set_size(page::offset_of(reader.file_pages)))?;
            self.pending_truncation = None;
        }
        Ok(())
    }

    /// Frees the extents that readers in other processes have stopped using.
    #[cold]
    pub fn release_unpinned_extents(&mut self) -> Result<()> {
        let PageWriter { reader, free_list, .. } = &mut self.page_writer;
        self.free_after_checkpoint.retry_release(&reader.files, free_list)
    }

    /// Makes the superblock cover the current page sequence number, before pages are written under
    /// it. No checkpoint may be running.
    fn reserve_page_sequences(&mut self) -> Result<()> {
        let current = self.page_writer.get_page_sequence();
        if current > self.superblock.reserved_page_sequence {
            self.write_superblock(self.superblock.with_reservation(current)?)?;
        }
        Ok(())
    }

    pub fn write_superblock(&mut self, superblock: Superblock) -> Result<()> {
        superblock.write(&self.page_writer.reader.files.data)?;
        self.superblock = superblock;
        Ok(())
    }

    /// Writes the open transaction's frames to the file, after which it commits by checkpoint.
    pub fn spill(&mut self) -> Result<()> {
        self.transaction.stop_logging();
        self.finish_checkpoint()?;
        self.reserve_page_sequences()?;
        self.page_writer.spill(self.limits.batch_bytes)
    }

    /// Lets the disk keep up with a bulk write that will commit by checkpoint anyway.
    pub fn spill_finished(&mut self) -> Result<()> {
        const BATCHES_AT_ONCE: usize = 4;
        let is_due =
            self.page_writer.dirty_bytes_since_spill() > BATCHES_AT_ONCE * self.limits.batch_bytes;
        if is_due && !self.transaction.is_logged() && self.log.is_some() {
            self.finish_checkpoint()?;
            self.reserve_page_sequences()?;
            self.page_writer.spill_finished(self.limits.batch_bytes)?;
        }
        Ok(())
    }

    #[inline]
    fn get_segment_bytes(&self) -> u64 {
        self.log.as_ref().map_or(self.replayed_bytes, |log| log.bytes_written())
    }

    /// The bytes of the commits since the last completed checkpoint.
    pub fn log_bytes(&self) -> u64 {
        self.get_segment_bytes() + self.running_checkpoint.as_ref().map_or(0, |it| it.segment_bytes)
    }
}

fn create_inline_runner(job: CheckpointJob) -> CheckpointRunner {
    CheckpointRunner::Inline(Box::new(job))
}
