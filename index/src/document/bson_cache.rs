//! Owns the BSON that is rebuilt for a caller who borrows it from a snapshot or a transaction.
//!
//! # Safety
//!
//! A stored `Vec` is never modified, and is dropped only through `&mut BsonCache`. Rehashing moves
//! the `Vec` but not its heap buffer, so the buffer outlives every shared borrow of the cache.

#![allow(unsafe_code)]

use std::sync::{Mutex, OnceLock, PoisonError};

use foldhash::HashSet;

/// A set of byte strings with stable addresses. It allocates nothing until its first entry.
#[derive(Default, derive_more::Debug)]
#[debug("BsonCache {{ .. }}")]
pub struct BsonCache(OnceLock<Box<Mutex<HashSet<Vec<u8>>>>>);

impl BsonCache {
    /// Stores `bytes` unless an equal entry exists, and borrows the entry.
    pub(crate) fn intern_bytes(&self, bytes: Vec<u8>) -> &[u8] {
        let entries = self.0.get_or_init(Box::default);
        let mut entries = entries.lock().unwrap_or_else(PoisonError::into_inner);
        let (start, length) = match entries.get(&bytes) {
            Some(entry) => (entry.as_ptr(), entry.len()),
            None => {
                let buffer = (bytes.as_ptr(), bytes.len());
                entries.insert(bytes);
                buffer
            }
        };
        // SAFETY: the buffer belongs to an entry, which is immutable while `self` is borrowed.
        unsafe { std::slice::from_raw_parts(start, length) }
    }

    /// Frees every entry.
    #[inline]
    pub fn clear_entries(&mut self) {
        self.0.take();
    }
}

/// A clone is empty, since nothing borrows from it yet.
impl Clone for BsonCache {
    #[inline]
    fn clone(&self) -> Self {
        Self::default()
    }
}
