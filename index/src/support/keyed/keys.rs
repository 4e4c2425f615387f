//! The buffer that collects the index keys of one document.

use std::ops::Range;

use smallvec::SmallVec;

use crate::storage::RowId;

/// The keys of one document.
#[derive(derive_more::Debug)]
#[debug("Keys {{ .. }}")]
pub struct Keys {
    bytes: Vec<u8>,
    entries: SmallVec<[Range<usize>; 8]>,
    pub(super) row: RowId,
}

impl Keys {
    pub(crate) fn new(row: RowId) -> Self {
        Self { bytes: Vec::new(), entries: SmallVec::new(), row }
    }

    /// Adds a key.
    #[inline]
    pub fn add(&mut self, key: &[u8]) {
        self.add_with(|bytes| bytes.extend_from_slice(key));
    }

    /// Adds the key that `write` appends to a buffer. It must leave the earlier bytes alone.
    #[inline]
    pub fn add_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        self.bytes.reserve(64);
        write(&mut self.bytes);
        self.bytes.extend_from_slice(&self.row.to_be_bytes());
        self.entries.push(start..self.bytes.len());
    }

    /// Each key followed by the row.
    pub(crate) fn entries(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.iter().map(|entry| &self.bytes[entry.clone()])
    }

    pub(super) fn restart(&mut self, row: RowId) {
        self.bytes.clear();
        self.entries.clear();
        self.row = row;
    }

    pub(super) fn sort(&mut self) {
        let bytes = &self.bytes;
        self.entries.sort_unstable_by_key(|entry| &bytes[entry.clone()]);
        self.entries.dedup_by_key(|entry| &bytes[entry.clone()]);
    }
}
