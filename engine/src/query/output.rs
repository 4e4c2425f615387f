//! Builds result documents in a reused buffer, within the document size limit.

use cladedb_index::{DocBuilder, Error, MAX_DOCUMENT_BYTES, Result};

/// Stops a result from growing past the size of a document.
#[inline]
pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_DOCUMENT_BYTES {
        return Ok(());
    }
    Err(Error::LimitExceeded("the resulting document is past the limit of 16 MiB".into()))
}

/// Replaces the contents of `buffer` with the document that `write` builds.
#[inline]
pub(crate) fn overwrite(
    buffer: &mut Vec<u8>,
    write: impl FnOnce(&mut DocBuilder) -> Result<()>,
) -> Result<()> {
    buffer.clear();
    let mut builder = DocBuilder::after(std::mem::take(buffer));
    write(&mut builder)?;
    *buffer = builder.finish();
    Ok(())
}

/// [`overwrite`], for a document that must be within the limit of size.
#[inline]
pub(crate) fn rebuild(
    buffer: &mut Vec<u8>,
    write: impl FnOnce(&mut DocBuilder) -> Result<()>,
) -> Result<()> {
    overwrite(buffer, write)?;
    check_size(buffer.len())
}
