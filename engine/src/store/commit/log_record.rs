//! The changes that a log record lists. A transaction and recovery apply them by the same code,
//! and neither runs index or user code to do it.

use cladedb_index::storage::TableId;

/// The order of the variants and of their fields is part of the file format.
#[derive(Clone, Copy, Debug, bincode::Encode, bincode::BorrowDecode)]
pub enum LogOperation<'a> {
    Put {
        table: TableId,
        key: &'a [u8],
        value: &'a [u8],
    },
    Delete {
        table: TableId,
        key: &'a [u8],
    },
    DeleteRange {
        table: TableId,
        start: &'a [u8],
        end: Option<&'a [u8]>,
    },
    Patch {
        table: TableId,
        number: u32,
        offset: u32,
        bytes: &'a [u8],
    },
    Clear {
        table: TableId,
    },
    /// Makes an array of this width, or a tree if there is none.
    Create {
        table: TableId,
        width: Option<u16>,
    },
    Drop {
        table: TableId,
    },
}

impl LogOperation<'_> {
    /// The bytes of keys and values that logging the operation would copy.
    #[inline]
    pub fn payload_bytes(&self) -> usize {
        match self {
            Self::Put { key, value, .. } => key.len() + value.len(),
            Self::Delete { key: bytes, .. } | Self::Patch { bytes, .. } => bytes.len(),
            Self::DeleteRange { start, end, .. } => start.len() + end.map_or(0, <[u8]>::len),
            Self::Clear { .. } | Self::Create { .. } | Self::Drop { .. } => 0,
        }
    }
}
