//! The memory of frames, in slabs whose addresses never change.
//!
//! The frames of a *page slab* are reused one by one. Those of an *overflow slab* are allocated in
//! sequence, and the slab is unmapped when the last of them is released.
//!
//! A snapshot borrows from the frames of its version, so a checkpoint cannot free those. When such
//! frames fill the heap limit, the oldest slab is *offloaded*: remapped in place to a temporary
//! file, whose pages the kernel can evict. It too is unmapped when its last frame is released.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::PathBuf;

use memmap2::{MmapMut, MmapRaw};

use crate::store::format::page::PAGE_BYTES;

const FIRST_SLAB_BYTES: usize = 256 << 10;
pub const SLAB_BYTES: usize = 2 << 20;
/// Below this, the granularity of slabs matters more than the limit.
const MIN_OFFLOAD_BYTES: usize = 3 * SLAB_BYTES;

/// Anonymous memory whose first `huge_bytes` are in huge pages where the kernel has them, which
/// saves faults and TLB misses.
pub fn map_huge_pages(bytes: usize, _huge_bytes: usize) -> io::Result<MmapRaw> {
    let mapping = MmapRaw::from(MmapMut::map_anon(bytes)?);
    #[cfg(target_os = "linux")]
    let _ = mapping.advise_range(memmap2::Advice::HugePage, 0, _huge_bytes);
    Ok(mapping)
}

pub struct HeapLimit {
    pub max_bytes: usize,
    /// Where the temporary files go.
    pub directory: PathBuf,
}

impl HeapLimit {
    /// Offloads `slab` if another one would exceed the limit, and slabs of its kind take at least
    /// half of it. Returns whether it did.
    ///
    /// # Safety
    ///
    /// `slab` must be anonymous, and nothing may write to it during the call.
    unsafe fn offload_if_exceeded(
        &self,
        slab: &MmapRaw,
        kind_bytes: usize,
        total_bytes: usize,
    ) -> bool {
        if total_bytes + SLAB_BYTES <= self.max_bytes
            || kind_bytes < MIN_OFFLOAD_BYTES.max(self.max_bytes / 2)
        {
            return false;
        }
        let file = tempfile::tempfile_in(&self.directory);
        // SAFETY: the caller vouches for the slab, and the file is new and has no name.
        let result = file.and_then(|file| unsafe { cladedb_wal::remap_to_file(slab, file) });
        result.inspect_err(|error| tracing::debug!(%error, "a slab stays on the heap")).is_ok()
    }
}

/// An overflow slab, or an offloaded page slab.
struct CountedSlab {
    mapping: MmapRaw,
    used_frame_count: usize,
}

#[derive(Default)]
pub struct Slabs {
    /// The page slabs on the heap, oldest first.
    page_slabs: VecDeque<MmapRaw>,
    page_slab_bytes: usize,
    /// By address.
    counted_slabs: BTreeMap<usize, CountedSlab>,
    /// The addresses of the overflow slabs on the heap, oldest first. The last takes new frames.
    overflow_slabs: VecDeque<usize>,
    overflow_slab_bytes: usize,
    /// The allocated bytes of the last overflow slab.
    overflow_offset: usize,
    offloaded_page_slab_count: usize,
}

fn choose_slab_bytes(is_first: bool) -> usize {
    if is_first { FIRST_SLAB_BYTES } else { SLAB_BYTES }
}

impl Slabs {
    /// # Safety
    ///
    /// No frame of a page slab may be free, and no frame may be written during the call.
    pub unsafe fn allocate_page_slab(&mut self, limit: Option<&HeapLimit>) -> io::Result<&MmapRaw> {
        let (kind_bytes, total_bytes) = (self.page_slab_bytes, self.count_heap_bytes());
        // SAFETY: a page slab on the heap is anonymous, and the caller excludes writes.
        let offload = |slab: &mut MmapRaw| unsafe {
            limit.is_some_and(|limit| limit.offload_if_exceeded(slab, kind_bytes, total_bytes))
        };
        if let Some(mapping) = self.page_slabs.pop_front_if(offload) {
            self.page_slab_bytes -= mapping.len();
            self.offloaded_page_slab_count += 1;
            let (address, used_frame_count) = (mapping.as_ptr().addr(), mapping.len() / PAGE_BYTES);
            self.counted_slabs.insert(address, CountedSlab { mapping, used_frame_count });
        }
        let bytes = choose_slab_bytes(self.page_slabs.is_empty());
        let slab = map_huge_pages(bytes, bytes)?;
        self.page_slab_bytes += bytes;
        Ok(self.page_slabs.push_back_mut(slab))
    }

    /// Returns the address of `bytes` of unused memory.
    ///
    /// # Safety
    ///
    /// No frame may be written during the call.
    pub unsafe fn allocate_overflow_frame(
        &mut self,
        bytes: usize,
        limit: Option<&HeapLimit>,
    ) -> io::Result<*mut u8> {
        let (last_address, offset) = (self.overflow_slabs.back().copied(), self.overflow_offset);
        if let Some(slab) = last_address.and_then(|address| self.counted_slabs.get_mut(&address))
            && bytes <= slab.mapping.len() - offset
        {
            slab.used_frame_count += 1;
            self.overflow_offset += bytes;
            return Ok(slab.mapping.as_mut_ptr().wrapping_add(offset));
        }
        let slab_bytes = bytes.max(choose_slab_bytes(last_address.is_none()));
        let mapping = map_huge_pages(slab_bytes, slab_bytes)?;
        let frame = mapping.as_mut_ptr();
        last_address.into_iter().for_each(|address| self.unmap_if_unused(address));
        while let Some(limit) = limit
            && let Some(oldest) = self.overflow_slabs.front().map(|it| &self.counted_slabs[it].mapping)
            // SAFETY: an overflow slab on the heap is anonymous, and the caller excludes writes.
            && unsafe { limit.offload_if_exceeded(oldest, self.overflow_slab_bytes, self.count_heap_bytes()) }
        {
            self.overflow_slab_bytes -= oldest.len();
            self.overflow_slabs.pop_front();
        }
        self.counted_slabs.insert(frame.addr(), CountedSlab { mapping, used_frame_count: 1 });
        self.overflow_slabs.push_back(frame.addr());
        self.overflow_slab_bytes += slab_bytes;
        self.overflow_offset = bytes;
        Ok(frame)
    }

    fn count_heap_bytes(&self) -> usize {
        self.page_slab_bytes + self.overflow_slab_bytes
    }

    /// Whether the release of a page's frame may have to be counted.
    pub fn has_offloaded_page_slabs(&self) -> bool {
        self.offloaded_page_slab_count > 0
    }

    /// Takes back the frame of a page if its slab is offloaded, and returns whether it is.
    ///
    /// # Safety
    ///
    /// Nothing may refer to the frame at `address`, and it must not have been released already.
    pub unsafe fn release_page_frame(&mut self, address: usize) -> bool {
        let Some((start, used_frame_count)) = self.decrement_frame_count(address) else {
            return false;
        };
        if used_frame_count == 0 {
            self.counted_slabs.remove(&start);
            self.offloaded_page_slab_count -= 1;
        }
        true
    }

    /// # Safety
    ///
    /// As for [`release_page_frame`](Self::release_page_frame).
    pub unsafe fn release_overflow_frame(&mut self, address: usize) {
        let Some((start, 0)) = self.decrement_frame_count(address) else { return };
        if self.overflow_slabs.back() != Some(&start) {
            self.unmap_if_unused(start);
        } else if self.counted_slabs[&start].mapping.len() <= SLAB_BYTES {
            self.overflow_offset = 0;
        } else {
            self.unmap_if_unused(start);
            // The slab that is now last may be full.
            let last = self.overflow_slabs.back();
            self.overflow_offset = last.map_or(0, |it| self.counted_slabs[it].mapping.len());
        }
    }

    /// Returns the address of the counted slab that holds `address`, and its remaining frames.
    fn decrement_frame_count(&mut self, address: usize) -> Option<(usize, usize)> {
        let candidate = self.counted_slabs.range_mut(..=address).next_back();
        let (&start, slab) =
            candidate.filter(|(start, it)| address - **start < it.mapping.len())?;
        slab.used_frame_count -= 1;
        Some((start, slab.used_frame_count))
    }

    fn unmap_if_unused(&mut self, overflow_slab: usize) {
        if self.counted_slabs[&overflow_slab].used_frame_count == 0
            && let Some(slab) = self.counted_slabs.remove(&overflow_slab)
            && let Some(index) = self.overflow_slabs.iter().position(|it| *it == overflow_slab)
        {
            self.overflow_slabs.remove(index);
            self.overflow_slab_bytes -= slab.mapping.len();
        }
    }
}
