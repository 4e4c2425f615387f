//! The writes that an index is shown, and the writes that it requests.

use bson::Bson;

use crate::document::borrowed::DocRef;
use crate::document::path::Path;
use crate::storage::RowId;

/// One write to one row. When both documents are present they have the same `_id`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Change<'a> {
    /// The row that changes.
    pub row: RowId,
    /// The document before, or `None` for an insert.
    pub old: Option<DocRef<'a>>,
    /// The document after, or `None` for a delete.
    pub new: Option<DocRef<'a>>,
    /// Whether `new` was given whole by the user, rather than derived from `old` by operators.
    pub is_replacement: bool,
}

impl<'a> Change<'a> {
    /// A change that is no replacement.
    pub fn new(row: RowId, old: Option<DocRef<'a>>, new: Option<DocRef<'a>>) -> Self {
        Self { row, old, new, is_replacement: false }
    }
}

/// A write that an index asks for, such as the next step of a cascading delete.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum FollowUp {
    /// Deletes the document in a row, if it is still there.
    Delete(RowId),
    /// Sets a field of the document in a row, if it is still there.
    Set(RowId, Path, Bson),
}
