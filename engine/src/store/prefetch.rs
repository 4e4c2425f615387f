//! Software prefetch hints. They never fault and have no observable effect, so any address is safe.

#![allow(unsafe_code)]

/// Starts to load the cache line that holds `bytes[at]`. `at` may be out of bounds.
#[inline(always)]
pub fn prefetch(bytes: &[u8], at: usize) {
    let _address = bytes.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and changes nothing visible; SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch(_address.cast(), _MM_HINT_T0);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes nothing visible.
    unsafe {
        std::arch::asm!(
            "prfm pldl1keep, [{address}]",
            address = in(reg) _address,
            options(nostack, readonly, preserves_flags),
        );
    }
}

/// Starts to load `LINES` cache lines from the one that holds `bytes[at]`.
#[inline(always)]
pub fn prefetch_lines<const LINES: usize>(bytes: &[u8], at: usize) {
    (0..LINES).for_each(|line| prefetch(bytes, at.wrapping_add(line * 64)));
}
