//! Holds the documents of a bulk load until all have arrived.

use std::path::Path;

use cladedb_index::storage::MAX_ROW;
use cladedb_index::{DocRef, Result};

use super::statement::too_many_documents;
use crate::spill_file::{SpillFile, SpilledBytes};

/// Collects the documents of a bulk load.
pub(crate) struct DocumentSpool {
    file: SpillFile,
    document_count: usize,
}

impl DocumentSpool {
    pub fn new(spill_directory: &Path) -> Self {
        Self { file: SpillFile::new(spill_directory), document_count: 0 }
    }

    pub fn len(&self) -> usize {
        self.document_count
    }

    /// Once a write has failed, [`finish`](Self::finish) fails too.
    #[inline]
    pub fn push(&mut self, document: DocRef<'_>) -> Result<()> {
        if self.document_count > MAX_ROW as usize {
            return Err(too_many_documents());
        }
        self.file.append(document.as_bytes())?;
        self.document_count += 1;
        Ok(())
    }

    pub fn finish(self) -> Result<SpooledDocuments> {
        Ok(SpooledDocuments { bytes: self.file.into_bytes()?, document_count: self.document_count })
    }
}

/// The documents of a bulk load, concatenated.
pub(crate) struct SpooledDocuments {
    bytes: SpilledBytes,
    document_count: usize,
}

impl SpooledDocuments {
    pub fn documents(&self) -> Vec<DocRef<'_>> {
        let mut bytes = self.bytes.as_slice();
        let mut documents = Vec::with_capacity(self.document_count);
        while let Some(length) = bytes.first_chunk().map(|length| u32::from_le_bytes(*length)) {
            let document;
            (document, bytes) = bytes.split_at(length as usize);
            documents.push(DocRef::stored(document));
        }
        documents
    }
}
