//! Keeps the values that an import must read twice, in a [`SpillFile`].

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use bson::spec::ElementType;
use cladedb_index::{DocRef, ValueRef};

use super::DocumentSink;
use super::error::make_read_error;
use crate::Result;
use crate::spill_file::SpillFile;

const BUFFER_BYTES: usize = 256 << 10;

/// A sequence of values, each with the line of input that it came from.
pub(super) struct ValueSpool(SpillFile);

impl ValueSpool {
    pub fn new(spill_directory: &Path) -> Self {
        Self(SpillFile::new(spill_directory))
    }

    #[inline]
    pub fn push(&mut self, line: u64, value: ValueRef<'_>) -> Result<()> {
        self.0.append(&line.to_le_bytes())?;
        self.0.append(&[value.element_type() as u8])?;
        self.0.append(&(value.payload().len() as u32).to_le_bytes())?;
        self.0.append(value.payload())
    }

    /// Visits every value in the order of `push`.
    pub fn replay(&mut self, mut visit: impl FnMut(u64, ValueRef<'_>) -> Result<()>) -> Result<()> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, self.0.open_reader()?);
        let (mut line, mut tag, mut length, mut bytes) = ([0; 8], [0], [0; 4], Vec::new());
        while !reader.fill_buf().map_err(make_read_error)?.is_empty() {
            let mut read = || {
                reader.read_exact(&mut line)?;
                reader.read_exact(&mut tag)?;
                reader.read_exact(&mut length)?;
                bytes.resize(u32::from_le_bytes(length) as usize, 0);
                reader.read_exact(&mut bytes)
            };
            read().map_err(make_read_error)?;
            let element_type = ElementType::from(tag[0]).unwrap_or(ElementType::Null);
            visit(u64::from_le_bytes(line), ValueRef::new(element_type, &bytes))?;
        }
        Ok(())
    }

    /// As `replay`, for a spool of documents.
    pub fn replay_documents(&mut self, sink: DocumentSink<'_>) -> Result<()> {
        self.replay(|line, value| sink(line, DocRef::stored(value.payload())))
    }
}
