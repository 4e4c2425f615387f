//! The integrity check: every page, then every document, then every index against the documents.
//!
//! It reports all that it finds. An index is compared only if its own pages and its collection's
//! are whole, since it could otherwise only repeat their errors.

use std::fmt;

use cladedb_index::storage::{MAX_ROW, TableId};
use cladedb_index::{DocRef, Error, Result};
use foldhash::HashSet;

use crate::Snapshot;
use crate::catalog::{CollectionEntry, ExecutionContext, IndexEntry};
use crate::store::Store;

/// How many problems of one index or collection are listed before the rest are only counted.
const MAX_LISTED_PROBLEMS: usize = 100;

/// What [`Database::check`](crate::Database::check) found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct CheckReport {
    /// Everything that is wrong.
    pub problems: Vec<Problem>,
    /// The pages that were verified.
    pub pages: u64,
    /// The documents that were validated.
    pub documents: u64,
    /// The indexes that were compared with their documents.
    pub indexes: u64,
    /// The collection and name of each index that was not compared, because it is behind or its
    /// implementation is absent. Such an index answers nothing.
    pub skipped_indexes: Vec<(String, String)>,
}

impl CheckReport {
    /// Whether nothing is wrong.
    pub fn is_ok(&self) -> bool {
        self.problems.is_empty()
    }
}

/// One fault in a database.
#[derive(Debug)]
#[non_exhaustive]
pub struct Problem {
    /// The collection that it lies in, if any.
    pub collection: Option<String>,
    /// The index that it lies in, if any. Rebuilding the index then repairs it.
    pub index: Option<String>,
    /// What is wrong.
    pub error: Error,
    /// Whether the damage is in one of two copies of a record. Nothing is lost, and opening the
    /// database for writing repairs it.
    pub is_repaired_by_opening: bool,
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.collection, &self.index) {
            (Some(collection), Some(index)) => {
                write!(formatter, "index {index:?} of {collection:?}: ")?
            }
            (Some(collection), None) => write!(formatter, "collection {collection:?}: ")?,
            (None, _) => {}
        }
        self.error.fmt(formatter)
    }
}

impl Problem {
    fn new(collection: Option<&CollectionEntry>, index: Option<&IndexEntry>, error: Error) -> Self {
        let collection = collection.map(|entry| entry.name.clone());
        Self {
            collection,
            index: index.map(|index| index.name.clone()),
            error,
            is_repaired_by_opening: false,
        }
    }
}

fn find_table_owner(
    source: ExecutionContext<'_>,
    table: TableId,
) -> Option<(&CollectionEntry, Option<&IndexEntry>)> {
    source.catalog.collections().find_map(|entry| {
        let index = entry.indexes.iter().find(|index| index.tables().any(|own| own == table));
        (index.is_some() || entry.list_document_tables().any(|own| own == table))
            .then_some((entry, index))
    })
}

/// Runs one part of the check, and adds to `problems` what it reports or fails with.
fn collect_problems<T: Default>(
    problems: &mut Vec<Problem>,
    entry: &CollectionEntry,
    index: Option<&IndexEntry>,
    part: impl FnOnce(&mut dyn FnMut(String)) -> Result<T>,
) -> T {
    let mut add = |error| problems.push(Problem::new(Some(entry), index, error));
    let mut count = 0;
    let outcome = part(&mut |detail| {
        count += 1;
        if count <= MAX_LISTED_PROBLEMS {
            add(Error::Inconsistent(detail));
        }
    });
    if count > MAX_LISTED_PROBLEMS {
        add(Error::Inconsistent(format!(
            "there are {} more such problems",
            count - MAX_LISTED_PROBLEMS
        )));
    }
    outcome.map_err(add).unwrap_or_default()
}

fn check_documents(
    source: ExecutionContext<'_>,
    entry: &CollectionEntry,
    problem: &mut dyn FnMut(String),
) -> Result<u64> {
    if let Some(shapes) = entry.shapes {
        shapes.verify_shapes(source.storage, problem)?;
    }
    let (mut count, mut buffer) = (0, Vec::new());
    for item in entry.context(source.storage).documents(0)? {
        let (row, document) = item?;
        match DocRef::validate(document.expand_into(&mut buffer).as_bytes()) {
            Ok(document) if document.id().is_some() && row <= MAX_ROW => count += 1,
            Ok(_) => problem(format!("the document in row {row} has no _id or no valid row")),
            Err(error) => problem(format!("row {row} holds an {error}")),
        }
    }
    Ok(count)
}

/// Checks the latest commit of `store`.
pub(crate) fn check_integrity(store: &Store) -> Result<CheckReport> {
    let inspection = store.inspect()?;
    let snapshot = Snapshot(inspection.snapshot.clone());
    let (source, mut report) = (snapshot.source(), CheckReport::default());
    let mut damaged = HashSet::default();
    report.pages = inspection.check(&mut |table, error| {
        damaged.extend(table);
        let owner = table.and_then(|table| find_table_owner(source, table));
        let (collection, index) = owner.unzip();
        report.problems.push(Problem::new(collection, index.flatten(), error));
    })?;
    for (problem, _) in report.problems.iter_mut().zip(inspection.list_repairable_errors()) {
        problem.is_repaired_by_opening = true;
    }
    report.problems.splice(..0, store.log_damage().map(|it| Problem::new(None, None, it)));
    for entry in source.catalog.collections() {
        if entry.list_document_tables().any(|table| damaged.contains(&table)) {
            continue;
        }
        let problems_before = report.problems.len();
        report.documents += collect_problems(&mut report.problems, entry, None, |problem| {
            check_documents(source, entry, problem)
        });
        if report.problems.len() > problems_before {
            continue;
        }
        for index in &entry.indexes {
            let mut needed = entry.indexes[0].tables().chain(index.tables());
            if needed.any(|table| damaged.contains(&table)) {
                continue;
            }
            let was_compared =
                collect_problems(&mut report.problems, entry, Some(index), |problem| {
                    let Some(implementation) = index.usable(source.storage)? else {
                        return Ok(Some(false));
                    };
                    implementation
                        .verify(index.context(source.storage), problem)
                        .map(|()| Some(true))
                });
            match was_compared {
                Some(false) => {
                    report.skipped_indexes.push((entry.name.clone(), index.name.clone()))
                }
                _ => report.indexes += 1,
            }
        }
    }
    Ok(report)
}
