//! Reads the start of a file that another process writes, without a system call.
//!
//! # Safety argument
//!
//! No reference to the mapping is created. Its bytes are copied by volatile reads, which may see a
//! concurrent write in part; callers only compare the copies, and confirm a difference with `pread`.
//! The first page of a mapping is readable while the file has at least one byte, and neither the
//! data file nor the log is truncated below its header.

#![allow(unsafe_code)]

use std::sync::atomic::{Ordering, fence};

use cladedb_wal::NamedFile;
use memmap2::MmapRaw;

use crate::store::error::Result;
use crate::store::page_size::PAGE_BYTES;

/// The first page of a data file or a log.
pub struct MappedHeader(MmapRaw);

impl MappedHeader {
    /// The header of `file` must have been read, which shows that the file is not empty.
    pub fn new(file: &NamedFile) -> Result<Self> {
        Ok(Self(file.run(|file| file.map(PAGE_BYTES))?))
    }

    /// Copies `N` little-endian words from the aligned `offset`, after all earlier reads.
    #[inline]
    pub fn read_words<const N: usize>(&self, offset: usize) -> [u64; N] {
        assert!(offset.is_multiple_of(8) && offset + 8 * N <= self.0.len().min(PAGE_BYTES));
        fence(Ordering::SeqCst);
        let words = self.0.as_ptr().wrapping_add(offset).cast::<u64>();
        // SAFETY: the words are aligned and lie in the first page; see the module's argument.
        std::array::from_fn(|index| u64::from_le(unsafe { words.add(index).read_volatile() }))
    }
}
