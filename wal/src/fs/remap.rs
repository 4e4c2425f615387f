//! Moves anonymous memory to a file without changing its address.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use memmap2::MmapRaw;

/// Copies `mapping` to `file`, and replaces it in place by a private mapping of that file, which
/// the kernel can evict. Concurrent readers see the same bytes throughout.
///
/// # Safety
///
/// `mapping` must be readable, writable and anonymous, and nothing may write to it during the call.
/// `file` must be empty, and have no name and no other handle.
pub unsafe fn remap_to_file(mapping: &MmapRaw, mut file: File) -> io::Result<()> {
    let (address, length) = (mapping.as_mut_ptr(), mapping.len());
    // SAFETY: the caller excludes writes to the mapping.
    file.write_all(unsafe { std::slice::from_raw_parts(address, length) })?;
    let (protection, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_FIXED);
    // SAFETY: the range belongs to `mapping`, and is replaced atomically by equal bytes.
    let result =
        unsafe { libc::mmap(address.cast(), length, protection, flags, file.as_raw_fd(), 0) };
    if result != libc::MAP_FAILED {
        return Ok(());
    }
    let error = io::Error::last_os_error();
    // POSIX allows a failed `MAP_FIXED` to remove the old mapping, which readers still borrow.
    // SAFETY: `msync` accesses no memory, and fails if the range is not mapped.
    if unsafe { libc::msync(address.cast(), length, libc::MS_ASYNC) } != 0 {
        std::process::abort();
    }
    Err(error)
}
