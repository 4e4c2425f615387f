//! The store's own error: the public one in a box, so that a result fits in registers.

use cladedb_index::Error;

use super::page_size::PAGE_BYTES;

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug)]
pub struct StoreError(Box<Error>);

impl StoreError {
    #[cold]
    pub fn inconsistent(detail: impl Into<String>) -> Self {
        Error::Inconsistent(detail.into()).into()
    }

    #[cold]
    #[inline(never)]
    pub fn from_forked_process() -> Self {
        Error::ForkedProcess.into()
    }

    pub fn error(&self) -> &Error {
        &self.0
    }

    pub fn is_corruption(&self) -> bool {
        matches!(self.error(), Error::Corrupt { .. })
    }

    pub fn io_kind(&self) -> Option<std::io::ErrorKind> {
        if let Error::Io { source, .. } = self.error() { Some(source.kind()) } else { None }
    }
}

impl From<Error> for StoreError {
    #[cold]
    fn from(error: Error) -> Self {
        Self(Box::new(error))
    }
}

impl From<StoreError> for Error {
    #[cold]
    fn from(error: StoreError) -> Self {
        *error.0
    }
}

impl From<cladedb_wal::Error> for StoreError {
    #[cold]
    fn from(error: cladedb_wal::Error) -> Self {
        Self::from(match error {
            cladedb_wal::Error::Io { path, source } => Error::Io { path, source },
            cladedb_wal::Error::Damaged { path, offset, detail } => {
                let detail = format!("{detail} (at byte {offset})");
                Error::Corrupt { file: path, page: offset / PAGE_BYTES as u64, detail }
            }
            cladedb_wal::Error::Stopped(cause) => Error::WritesStopped(cause),
        })
    }
}
