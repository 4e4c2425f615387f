//! The sizes of a database and its parts.

use cladedb_index::Result;

use crate::Snapshot;
use crate::store::Store;

/// What [`Database::stats`](crate::Database::stats) measured.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The size of the data file, once the latest commits are in it.
    pub file_bytes: u64,
    /// The part of the data file that is free for reuse, now or once older snapshots are dropped.
    /// `shrink` and `compact` return it to the file system.
    pub free_bytes: u64,
    /// The commits in the log, which the next checkpoint will put into the data file.
    pub log_bytes: u64,
    /// How many commits ago the oldest snapshot of this process that is still held was taken.
    pub oldest_snapshot_age: u64,
    /// The collections, by name.
    pub collections: Vec<CollectionStats>,
}

/// The sizes of one collection.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CollectionStats {
    /// Its name.
    pub name: String,
    /// The number of documents.
    pub documents: u64,
    /// The pages that hold the documents and their shapes.
    pub bytes: u64,
    /// Its indexes, `_id_` first.
    pub indexes: Vec<IndexStats>,
}

/// The size of one index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexStats {
    /// Its name.
    pub name: String,
    /// The name of its kind.
    pub kind: String,
    /// The pages that hold it.
    pub bytes: u64,
    /// Whether it can answer now: its implementation is available, and it is not stale.
    pub is_available: bool,
}

/// Measures the latest commit of `store`.
pub(crate) fn collect_stats(store: &Store) -> Result<Stats> {
    let inspection = store.inspect()?;
    let (pages, snapshot) = (&inspection.snapshot, Snapshot(inspection.snapshot.clone()));
    let source = snapshot.source();
    let mut collections = Vec::new();
    for entry in source.catalog.collections() {
        let mut indexes = Vec::new();
        for index in &entry.indexes {
            indexes.push(IndexStats {
                name: index.name.clone(),
                kind: index.kind.clone(),
                bytes: index.tables().map(|table| pages.table_bytes(table)).sum::<Result<_>>()?,
                is_available: index.usable(source.storage)?.is_some(),
            });
        }
        collections.push(CollectionStats {
            name: entry.name.clone(),
            documents: entry.context(source.storage).document_count()?,
            bytes: entry
                .list_document_tables()
                .map(|table| pages.table_bytes(table))
                .sum::<Result<_>>()?,
            indexes,
        });
    }
    Ok(Stats {
        file_bytes: inspection.total_bytes(),
        free_bytes: inspection.unused_bytes(),
        log_bytes: inspection.log_bytes,
        oldest_snapshot_age: inspection.oldest_snapshot_age,
        collections,
    })
}
