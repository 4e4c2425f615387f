//! [`FrameReuseCache`], with integers as frames.

use crate::store::format::page::PAGE_BYTES;
use crate::store::pager::frame_cache::{FrameReuseCache, LINE_BYTES};

const ORIGINAL: u32 = 40;
const COPY: u32 = 41;
const FRAME: u8 = 7;

fn create_cache_with_previous_frame() -> FrameReuseCache<u8> {
    let mut cache = FrameReuseCache::default();
    assert_eq!(cache.record_copy(COPY, ORIGINAL), None);
    assert_eq!(cache.retain_frame(ORIGINAL, Some(FRAME)), None);
    cache
}

#[test]
fn take_returns_previous_frame_once_with_written_lines() {
    let mut cache = create_cache_with_previous_frame();
    cache.record_write(COPY, 0..LINE_BYTES);
    cache.record_write(COPY, 3 * LINE_BYTES - 1..3 * LINE_BYTES + 1);
    cache.record_write(COPY, PAGE_BYTES - 1..PAGE_BYTES);
    assert_eq!(cache.take(COPY), Some((FRAME, 1 << 63 | 0b1101)));
    assert_eq!(cache.take(COPY), None);
}

#[test]
fn forget_returns_previous_frame() {
    let mut cache = create_cache_with_previous_frame();
    assert_eq!(cache.forget(COPY), Some(FRAME));
    assert_eq!(cache.take(COPY), None);
}

#[test]
fn colliding_page_evicts_previous_frame() {
    let (mut cache, colliding_page) = (create_cache_with_previous_frame(), COPY + (1 << 16));
    assert_eq!(cache.take(colliding_page), None);
    assert_eq!(cache.record_copy(colliding_page, 50), Some(FRAME));
    assert_eq!(cache.take(COPY), None);
}

#[test]
fn reused_page_number_does_not_replace_previous_frame() {
    let mut cache = create_cache_with_previous_frame();
    assert_eq!(cache.retain_frame(ORIGINAL, Some(FRAME + 1)), Some(FRAME + 1));
    assert_eq!(cache.take(COPY), Some((FRAME, 0)));
}

#[test]
fn frame_is_not_retained_for_copy_of_another_original() {
    let mut cache = FrameReuseCache::default();
    cache.record_copy(COPY, ORIGINAL);
    cache.record_copy(COPY, 50);
    assert_eq!(cache.retain_frame(ORIGINAL, Some(FRAME)), Some(FRAME));
    assert_eq!(cache.take(COPY), None);
}
