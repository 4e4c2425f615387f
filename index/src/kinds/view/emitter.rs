//! Gathers the rows that a map emits for one document.

use serde::Serialize;

use super::collation;
use super::entry::{FAILURE, ORDINAL_BYTES, StoredEntry};
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::limits::MAX_DOCUMENT_BYTES;
use crate::document::owned::Value;
use crate::error::{Error, Result};
use crate::key;
use crate::storage::{Entry, RowId};

/// What the rows of one document may take. It also keeps their number within an ordinal.
pub(super) const MAX_EMITTED_BYTES: usize = 4 * MAX_DOCUMENT_BYTES;

/// Where an entry's key starts, where its value starts, and where that ends.
type EmittedRange = [usize; 3];

/// Takes the rows of one document from a view's map.
#[derive(derive_more::Debug)]
#[debug("Emitter {{ .. }}")]
pub struct Emitter {
    bytes: Vec<u8>,
    spans: Vec<EmittedRange>,
    row: RowId,
    id: Value,
    /// Room in which rules build a key and a value.
    pub(super) scratch: Vec<u8>,
}

impl Emitter {
    pub(super) fn new() -> Self {
        let (bytes, spans, scratch) = Default::default();
        Self { bytes, spans, row: 0, id: Value::null(), scratch }
    }

    /// Adds a row. `key` and `value` take the form that a field of their type stores.
    ///
    /// # Errors
    ///
    /// [`Error::LimitExceeded`] once the document's rows take more than 64 MiB.
    pub fn emit(&mut self, key: impl Serialize, value: impl Serialize) -> Result<()> {
        let (key, value) = (Value::from_serialize(&key)?, Value::from_serialize(&value)?);
        self.emit_raw(key.as_ref(), value.as_ref())
    }

    /// As [`emit`](Self::emit), with borrowed values and no allocation.
    pub fn emit_raw(&mut self, key: ValueRef<'_>, value: ValueRef<'_>) -> Result<()> {
        if self.bytes.len() + key.payload().len() + value.payload().len() > MAX_EMITTED_BYTES {
            return Err(too_much());
        }
        self.bytes.reserve(256);
        let start = self.bytes.len();
        collation::encode(key, &mut self.bytes);
        self.finish_entry(start, key, value);
        Ok(())
    }

    fn finish_entry(&mut self, start: usize, key: ValueRef<'_>, value: ValueRef<'_>) {
        key::encode(self.id.as_ref(), &mut self.bytes);
        self.bytes.extend_from_slice(&[0; ORDINAL_BYTES]);
        let middle = self.bytes.len();
        StoredEntry { row: self.row, id: self.id.as_ref(), key, value }.write(&mut self.bytes);
        self.spans.push([start, middle, self.bytes.len()]);
    }

    /// Replaces the entries with those of `document`.
    pub(super) fn run(&mut self, map: &Map, row: RowId, document: DocRef<'_>) {
        self.bytes.clear();
        self.spans.clear();
        (self.row, self.id) = (row, document.id().unwrap_or(ValueRef::NULL).into());
        if let Err(error) = map(document, self) {
            self.spans.clear();
            self.bytes = vec![FAILURE];
            self.finish_entry(0, ValueRef::NULL, Value::from(error.to_string()).as_ref());
        }
        let Self { bytes, spans, .. } = self;
        spans.sort_by_key(|&[start, middle, _]| &bytes[start..middle]);
        let mut ordinal = 0_u32;
        for pair in spans.windows(2) {
            let [previous, next] = [pair[0], pair[1]].map(|span| span[0]..span[1] - ORDINAL_BYTES);
            ordinal = if bytes[previous] == bytes[next.clone()] { ordinal + 1 } else { 0 };
            bytes[next.end..][..ORDINAL_BYTES].copy_from_slice(&ordinal.to_be_bytes()[1..]);
        }
    }

    /// The entries in key order.
    pub(super) fn entries(&self) -> impl Iterator<Item = Entry<'_, '_>> {
        let entry =
            |&[start, middle, end]: &EmittedRange| self.bytes[start..end].split_at(middle - start);
        self.spans.iter().map(entry)
    }
}

pub(super) fn too_much() -> Error {
    let mebibytes = MAX_EMITTED_BYTES >> 20;
    Error::LimitExceeded(format!("the rows of one document may take at most {mebibytes} MiB"))
}

pub(super) type Map = dyn Fn(DocRef<'_>, &mut Emitter) -> Result<()> + Send + Sync;
