//! Writes frames to their pages in the file, with their checksums, in as few calls as it can.
//!
//! A long write goes on in the background. Its pages are unverified from the start, and the page
//! reader waits for it before it verifies any, so none is read too early.

use std::io;
use std::sync::Arc;

use super::files::StoreFiles;
use super::memory::PageTable;
use crate::store::background_writer::{BackgroundWriter, WriteBuffer};
use crate::store::format::page;
use crate::store::format::page::PAGE_BYTES;

/// The most that is gathered before it is handed over to be written.
pub const BATCH_BYTES: usize = 1 << 20;

/// A write that covers an aligned range of this size is cached as one huge page, which later costs
/// one fault and one TLB entry.
pub const PAGES_PER_HUGE_PAGE: u32 = 512;

/// One background writer and one background sync thread. The latter starts only for full buffers,
/// so a simulation with a small memory budget is deterministic.
pub struct PageFlusher {
    writer: BackgroundWriter,
    /// Syncs what is written so far, over and over, so that the last sync finds little to do. A
    /// mere start of the writeback would leave it all in the device's cache.
    syncer: BackgroundWriter,
}

impl PageFlusher {
    pub fn new(files: &Arc<StoreFiles>) -> Self {
        let (written, synced) = (Arc::clone(files), Arc::clone(files));
        let writer = BackgroundWriter::new(move |buffer| {
            buffer
                .writes()
                .try_for_each(|(bytes, offset)| written.data.file().write_at(bytes, offset))
        });
        Self { writer, syncer: BackgroundWriter::new(move |_| synced.data.file().sync()) }
    }

    /// Queues `buffer` for writing, and returns an empty one.
    pub fn send(&mut self, buffer: WriteBuffer) -> io::Result<WriteBuffer> {
        if buffer.bytes.len() >= BATCH_BYTES
            && self.writer.is_busy()
            && self.syncer.has_caught_up()?
        {
            self.syncer.send(WriteBuffer::default())?;
        }
        self.writer.send(buffer)
    }

    /// As [`send`](Self::send), but starts no thread for it.
    pub fn send_short(&mut self, buffer: WriteBuffer) -> io::Result<WriteBuffer> {
        if self.writer.is_busy() { self.send(buffer) } else { self.writer.write_now(buffer) }
    }

    /// Returns once all the pages can be read.
    pub fn wait(&mut self) -> io::Result<()> {
        self.writer.wait()
    }

    /// Ends the threads. A sync that failed must be reported, as no later one would.
    pub fn finish(mut self) -> io::Result<()> {
        self.writer.wait().and(self.syncer.wait())
    }
}

/// Writes those of `pages`, which ascend, that have frames. Returns the end of the last one.
pub fn write_frames(
    flusher: &mut PageFlusher,
    page_table: &PageTable,
    file_pages: u32,
    pages: impl Iterator<Item = u32>,
    batch_bytes: usize,
) -> io::Result<u32> {
    let mut buffer = WriteBuffer::default();
    // The pages of the last range.
    let (mut first, mut end) = (0, 0);
    for (number, frame) in pages.filter_map(|page| Some((page, page_table.frame_bytes(page)?))) {
        // Past the end of the file a gap holds nothing, so zeros can keep a huge page contiguous.
        let max_gap = if end >= file_pages { PAGES_PER_HUGE_PAGE / 8 } else { 0 };
        let is_near = end > 0 && number.checked_sub(end).is_some_and(|gap| gap <= max_gap);
        let huge_page_start = number / PAGES_PER_HUGE_PAGE * PAGES_PER_HUGE_PAGE;
        if !is_near || huge_page_start > first {
            if is_near {
                append_frame(&mut buffer, huge_page_start.saturating_sub(end), &[]);
            }
            if buffer.bytes.len() >= batch_bytes {
                buffer = flusher.send(buffer)?;
            }
            first = if is_near { huge_page_start.max(end) } else { number };
            end = first;
            buffer.file_ranges.push((page::offset_of(first), 0));
        }
        append_frame(&mut buffer, number - end, frame);
        end = number + page::pages_for(frame.len());
        (number..end).for_each(|page| page_table.mark_unverified(page));
    }
    let is_long = buffer.bytes.len() >= batch_bytes;
    let outcome = if is_long { flusher.send(buffer) } else { flusher.send_short(buffer) };
    outcome?;
    Ok(end)
}

/// Adds `gap` pages of zeros to the last range, and then the pages of `frame` unless it is empty.
fn append_frame(buffer: &mut WriteBuffer, gap: u32, frame: &[u8]) {
    let (before, bytes) = (buffer.bytes.len(), &mut buffer.bytes);
    bytes.resize(before + gap as usize * PAGE_BYTES, 0);
    if !frame.is_empty() {
        let start = bytes.len();
        bytes.extend_from_slice(frame);
        page::write_checksum(&mut bytes[start..]);
        bytes.resize(bytes.len().next_multiple_of(PAGE_BYTES), 0);
    }
    if let Some((_, length)) = buffer.file_ranges.last_mut() {
        *length += bytes.len() - before;
    }
}
