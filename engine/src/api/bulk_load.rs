//! The handle on a bulk load. It buffers documents, and writes nothing before it is finished.

use std::borrow::Borrow;
use std::fmt;

use cladedb_index::Result;
use serde::Serialize;

use crate::write::DocumentSpool;
use crate::{Collection, WriteAccess, write};

/// A bulk load that is gathering its documents; see [`Collection::load`].
#[must_use = "nothing is stored until the load is finished"]
pub struct Load<T, A = crate::Database> {
    collection: Collection<T, A>,
    spool: DocumentSpool,
    prepared: Vec<u8>,
}

impl<T, A: WriteAccess> Load<T, A> {
    pub(super) fn new(collection: Collection<T, A>) -> Self {
        let spool = DocumentSpool::new(collection.access().directory());
        Self { collection, spool, prepared: Vec::new() }
    }

    /// Adds a document. One without an `_id` gets a new ObjectId.
    pub fn push(&mut self, document: impl Borrow<T>) -> Result<()>
    where
        T: Serialize,
    {
        let mut bytes = Vec::new();
        write::serialize(document.borrow(), &mut bytes)?;
        self.push_raw(&bytes)
    }

    /// Adds a document that is already BSON, after validating it.
    #[inline]
    pub fn push_raw(&mut self, document: &[u8]) -> Result<()> {
        self.spool.push(write::normalize_document(document, &mut self.prepared)?)
    }

    /// Stores all the documents or none, and returns their number.
    pub fn finish(self) -> Result<u64> {
        let Self { collection, spool, .. } = self;
        let (name, gathered) = (collection.name(), spool.finish()?);
        let documents = gathered.documents();
        let count = documents.len() as u64;
        collection.access().write(|writer| writer.load_documents(name, documents))?;
        Ok(count)
    }
}

impl<T, A> fmt::Debug for Load<T, A> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Load").field("documents", &self.spool.len()).finish_non_exhaustive()
    }
}
