//! The one error type of cladedb. It is defined here, below the engine, so that an index passes
//! a storage failure through unchanged.

use std::path::PathBuf;

use bson::Bson;

/// The result of any cladedb call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused an operation on a file.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// What the operating system reported.
        source: std::io::Error,
    },
    /// A file does not hold what was written to it.
    #[error("{} is damaged at page {page}: {detail}", file.display())]
    Corrupt {
        /// The damaged file.
        file: PathBuf,
        /// The 4 KiB page, counted from 0.
        page: u64,
        /// What is wrong there.
        detail: String,
    },
    /// Intact pages hold an index or a catalog entry that contradicts itself or the documents.
    #[error("the database is inconsistent: {0}")]
    Inconsistent(String),
    /// The file is no cladedb file, or needs a later release.
    #[error("{}: {detail}", file.display())]
    UnsupportedFormat {
        /// The file that was refused.
        file: PathBuf,
        /// The format that it has, and the one that this release reads.
        detail: String,
    },
    /// The directory holds no database, and the options forbid creating one.
    #[error("there is no database at {}", .0.display())]
    NoDatabase(PathBuf),
    /// Another handle or process has the database open for writing.
    #[error("{} is already open for writing; close it there, or open it read-only", .0.display())]
    Locked(PathBuf),
    /// A write was tried on a database that was opened read-only.
    #[error("the database is open read-only")]
    ReadOnly,
    /// A handle was used in a child process that inherited it through `fork`.
    #[error(
        "the database handle was inherited through fork; open the database again in this process"
    )]
    ForkedProcess,
    /// This thread already has a write transaction, so waiting for another would never end.
    #[error("this thread already has a write transaction open; write through that one")]
    NestedWrite,
    /// Another write transaction held the writer lock until the timeout elapsed.
    #[error("timed out after {0:?} waiting for another write transaction to end")]
    WriterTimeout(std::time::Duration),
    /// The database was closed, or an earlier write or sync failed, which leaves the outcome of its
    /// commit unknown.
    #[error("writing has stopped ({0}); reopen the database")]
    WritesStopped(String),
    /// An earlier operation failed halfway, so the transaction can only be rolled back.
    #[error("an earlier operation of this transaction failed halfway; nothing was committed")]
    TransactionAborted,
    /// A document is not valid BSON, or is not allowed in a collection.
    #[error("invalid document: {0}")]
    InvalidDocument(String),
    /// A filter, update, projection, pipeline, command or index definition is malformed.
    #[error("{0}")]
    InvalidArgument(String),
    /// Input is past a documented limit.
    #[error("{0}")]
    LimitExceeded(String),
    /// The input of an import is malformed or ambiguous, or one of its rows breaks a rule.
    #[error("{}{detail}", line.map_or_else(String::new, |line| format!("line {line}: ")))]
    Import {
        /// The line of the input, counted from 1, if the fault lies on one.
        line: Option<u64>,
        /// What is wrong, and how to mend it.
        detail: String,
    },
    /// A Rust value and a document do not convert into each other.
    #[error("cannot convert between a document and its Rust type: {}", describe_conversion(.0))]
    Conversion(#[from] bson::error::Error),
    /// A unique index already holds the key.
    #[error("duplicate key {key} in index {index}")]
    DuplicateKey {
        /// The name of the index.
        index: String,
        /// The key, as a document of the indexed fields.
        key: Box<Bson>,
    },
    /// No document has this `_id`.
    #[error("no document has _id {0}")]
    NotFound(Box<Bson>),
    /// The operation needs a collection that does not exist.
    #[error("there is no collection {0:?}")]
    CollectionNotFound(String),
    /// The name for a new or renamed collection is in use.
    #[error("the collection {0:?} already exists")]
    CollectionExists(String),
    /// A document does not match its collection's validator.
    #[error("the document with _id {id} fails validation: {detail}")]
    ValidationFailed {
        /// The `_id` of the rejected document.
        id: Box<Bson>,
        /// The field and the rule that it violates.
        detail: String,
    },
    /// An update or a replacement would change the `_id` of this document.
    #[error("the _id {0} cannot be changed; delete the document and insert another")]
    ImmutableId(Box<Bson>),
    /// The named index or view does not exist, or the collection has none of the needed kind.
    #[error("{0}")]
    IndexNotFound(String),
    /// An index exists with the same name and another definition, or the reverse.
    #[error("{0}")]
    IndexConflict(String),
    /// The index is behind the documents or its code is absent, so it cannot answer or enforce.
    #[error("{0}")]
    IndexUnavailable(String),
    /// A change feed token has expired, or is from another collection, subtree or history.
    #[error("the change feed token {0}; discard the copy and start again without \"since\"")]
    InvalidChangeToken(String),
    /// The write would make a node its own ancestor.
    #[error("this would close a cycle: {}", join_path(.0))]
    Cycle(Vec<Bson>),
    /// A transaction ended with a reference to a node that does not exist.
    #[error("{id} refers to {parent}, which does not exist")]
    MissingParent {
        /// The document that holds the reference.
        id: Box<Bson>,
        /// The id that no document has.
        parent: Box<Bson>,
    },
    /// A node was deleted while others remain below it.
    #[error("cannot delete {id}: {child} is below it; delete its subtree, or set onDelete")]
    HasChildren {
        /// The deleted node.
        id: Box<Bson>,
        /// One of the children that remain.
        child: Box<Bson>,
    },
}

/// The message of a decode error is complete without the `bson` crate's prefix.
fn describe_conversion(error: &bson::error::Error) -> String {
    match (&error.kind, &error.message) {
        (bson::error::ErrorKind::Deserialization { .. }, Some(message)) => message.clone(),
        _ => error.to_string(),
    }
}

/// Ids from child to parent. A long loop is shown by its ends.
fn join_path(ids: &[Bson]) -> String {
    const SHOWN_AT_EACH_END: usize = 8;
    let join = |ids: &[Bson]| ids.iter().map(Bson::to_string).collect::<Vec<_>>().join(" -> ");
    if ids.len() <= 2 * SHOWN_AT_EACH_END {
        return join(ids);
    }
    let (first, last) = (&ids[..SHOWN_AT_EACH_END], &ids[ids.len() - SHOWN_AT_EACH_END..]);
    format!("{} -> ... -> {}", join(first), join(last))
}
