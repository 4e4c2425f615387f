//! Append-only temporary storage, for the bulk load and the import.
//!
//! The bytes stay in memory while they are few, and then go to an unnamed file that a background
//! thread writes. Callers pass the database's directory, because the system's may be a tmpfs.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, mem};

use cladedb_index::{Error, Result};

use crate::store::MappedTempFile;
use crate::store::background_writer::{BackgroundWriter, WriteBuffer};

/// Aligned writes of this size are cached, and later mapped, as huge pages.
const HUGE_PAGE_BYTES: usize = 2 << 20;

pub(crate) struct SpillFile {
    directory: PathBuf,
    file: Option<(Arc<File>, BackgroundWriter)>,
    file_length: u64,
    /// The bytes after those in the file.
    buffer: Vec<u8>,
}

impl SpillFile {
    pub fn new(directory: &Path) -> Self {
        Self { directory: directory.to_owned(), file: None, file_length: 0, buffer: Vec::new() }
    }

    /// Once a write has failed, every attempt to read the contents fails too.
    #[inline]
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.buffer.len() >= HUGE_PAGE_BYTES {
            let length = self.buffer.len() / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
            self.write_buffer(length).map_err(|source| make_io_error(&self.directory, source))?;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Moves the first `length` bytes of the buffer to the file.
    fn write_buffer(&mut self, length: usize) -> io::Result<()> {
        let (_, writer) = match &mut self.file {
            Some(file) => file,
            none => {
                let file = Arc::new(tempfile::tempfile_in(&self.directory)?);
                none.insert((
                    Arc::clone(&file),
                    BackgroundWriter::new(move |write_buffer| {
                        write_buffer
                            .writes()
                            .try_for_each(|(bytes, offset)| file.write_all_at(bytes, offset))
                    }),
                ))
            }
        };
        let rest = self.buffer.split_off(length);
        let bytes = mem::take(&mut self.buffer);
        let write_buffer = WriteBuffer { bytes, file_ranges: vec![(self.file_length, length)] };
        self.buffer = writer.send(write_buffer)?.bytes;
        self.buffer.extend_from_slice(&rest);
        self.file_length += length as u64;
        Ok(())
    }

    /// Opens a sequential reader at the start of the contents. Its errors wrap an [`Error::Io`].
    #[cfg(feature = "transfer")]
    pub fn open_reader(&mut self) -> Result<impl io::Read + Send> {
        if let Some((_, writer)) = &mut self.file {
            writer.wait().map_err(|source| make_io_error(&self.directory, source))?;
        }
        let file = self.file.as_ref().map(|(file, _)| &**file);
        let reader = SpillReader { file, offset: 0, directory: &self.directory };
        Ok(io::Read::chain(reader, &self.buffer[..]))
    }

    /// Makes the contents one slice, by mapping the file if there is one.
    pub fn into_bytes(mut self) -> Result<SpilledBytes> {
        let mapping = self.map_file().map_err(|source| make_io_error(&self.directory, source))?;
        Ok(mapping.map_or(SpilledBytes::Buffered(self.buffer), SpilledBytes::Mapped))
    }

    fn map_file(&mut self) -> io::Result<Option<MappedTempFile>> {
        if self.file.is_some() {
            self.write_buffer(self.buffer.len())?;
        }
        let Some((file, mut writer)) = self.file.take() else { return Ok(None) };
        writer.wait()?;
        drop(writer);
        Arc::into_inner(file)
            .ok_or(io::ErrorKind::ResourceBusy.into())
            .and_then(MappedTempFile::new)
            .map(Some)
    }
}

fn make_io_error(directory: &Path, source: io::Error) -> Error {
    Error::Io { path: directory.to_owned(), source }
}

/// Reads the part of a [`SpillFile`] that is on disk.
#[cfg(feature = "transfer")]
struct SpillReader<'a> {
    file: Option<&'a File>,
    offset: u64,
    directory: &'a Path,
}

#[cfg(feature = "transfer")]
impl io::Read for SpillReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let Some(file) = self.file else { return Ok(0) };
        let length = file.read_at(into, self.offset).map_err(|source| {
            io::Error::new(source.kind(), make_io_error(self.directory, source))
        })?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// The complete contents of a [`SpillFile`].
pub(crate) enum SpilledBytes {
    Buffered(Vec<u8>),
    Mapped(MappedTempFile),
}

impl SpilledBytes {
    pub fn as_slice(&self) -> &[u8] {
        match self {
            Self::Buffered(buffer) => buffer,
            Self::Mapped(mapping) => mapping.bytes(),
        }
    }
}

#[cfg(all(test, feature = "transfer"))]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn contents_round_trip_in_memory_and_on_disk() {
        let directory = tempfile::tempdir().unwrap();
        for length in [0, 1000, HUGE_PAGE_BYTES, HUGE_PAGE_BYTES + 1, 3 * HUGE_PAGE_BYTES + 7] {
            let mut expected = vec![0; length];
            fastrand::Rng::with_seed(1).fill(&mut expected);
            let mut file = SpillFile::new(directory.path());
            expected.chunks(70_001).for_each(|chunk| file.append(chunk).unwrap());
            for _ in 0..2 {
                let mut actual = Vec::new();
                file.open_reader().unwrap().read_to_end(&mut actual).unwrap();
                assert!(actual == expected, "reader differs for length {length}");
            }
            let bytes = file.into_bytes().unwrap();
            assert!(bytes.as_slice() == expected, "slice differs for length {length}");
        }
    }
}
