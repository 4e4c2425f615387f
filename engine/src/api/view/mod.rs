//! The handle on a view. A view is an index of its collection, and its name is unique in the
//! database, so that a command can find it by name alone.

mod query;

use bson::{Document, doc};
use cladedb_index::view::{ViewIndex, is_view_kind};
use cladedb_index::{Error, IndexKind, ReadContext, Result};
use compact_str::CompactString;

use super::access::Access;
use crate::catalog::{CollectionEntry, ExecutionContext, IndexEntry};
use crate::write::StatementContext;
use crate::{Collection, Database};
pub use query::{ReducedRow, ViewQuery, ViewRow};

/// The rows that a map emits for the documents of a collection, sorted by key.
///
/// ```
/// use cladedb::{Database, Grouping, bson::Document, doc};
///
/// let sales = Database::temporary()?.collection::<Document>("sales");
/// let rules = doc! { "emit": [{ "key": ["$region", "$year"], "value": "$amount" }], "reduce": "sum" };
/// let by_region = sales.ensure_view("by_region", rules)?;
/// sales.insert_many([
///     doc! { "region": "west", "year": 2020, "amount": 5 },
///     doc! { "region": "west", "year": 2021, "amount": 7 },
///     doc! { "region": "east", "year": 2021, "amount": 1 },
/// ])?;
/// let west = by_region.query().prefix(["west"]).reduce(Grouping::All)?.next().transpose()?;
/// assert_eq!(west.map(|row| row.value), Some(12.into()));
/// # Ok::<(), cladedb::Error>(())
/// ```
#[derive(derive_more::Debug)]
pub struct View<T, A = Database> {
    collection: Collection<T, A>,
    name: CompactString,
}

impl<T, A: Access> View<T, A> {
    pub(super) fn new(collection: Collection<T, A>, name: &str) -> Self {
        Self { collection, name: CompactString::new(name) }
    }

    /// The same view through another access, such as `&snapshot` or `&transaction`.
    #[inline]
    pub fn with<B: Access>(&self, access: B) -> View<T, B> {
        View { collection: self.collection.with(access), name: self.name.clone() }
    }

    /// The collection that holds the documents that are mapped.
    pub fn collection(&self) -> &Collection<T, A> {
        &self.collection
    }

    /// Starts a query for all the rows.
    #[inline]
    pub fn query(&self) -> ViewQuery<'_, T, A> {
        ViewQuery::new(self)
    }

    #[inline]
    fn open<'s>(&self, source: ExecutionContext<'s>) -> Result<(&'s ViewIndex, ReadContext<'s>)> {
        let name = self.name.as_str();
        let entry = source.catalog.collection(self.collection.name());
        open_view(
            source,
            entry
                .and_then(|entry| get_view_entry(entry, name))
                .ok_or_else(|| make_not_found_error(name))?,
        )
    }
}

impl<T, A: Access> Clone for View<T, A> {
    fn clone(&self) -> Self {
        self.with(self.collection.access().clone())
    }
}

#[inline]
fn get_view_entry<'s>(collection: &'s CollectionEntry, name: &str) -> Option<&'s IndexEntry> {
    collection.index(name).filter(|index| is_view_kind(&index.kind))
}

#[cold]
fn make_not_found_error(name: &str) -> Error {
    Error::IndexNotFound(format!("there is no view {name:?}"))
}

/// The view of this name, and the name of its collection.
pub(crate) fn find_view<'s>(
    source: ExecutionContext<'s>,
    name: &str,
) -> Result<(&'s str, &'s IndexEntry)> {
    let with_view =
        |entry: &'s CollectionEntry| Some((entry.name.as_str(), get_view_entry(entry, name)?));
    let mut found = source.catalog.collections().filter_map(with_view);
    match (found.next(), found.next()) {
        (Some((one, _)), Some((other, _))) => Err(Error::IndexConflict(format!(
            "{one:?} and {other:?} both have a view {name:?}; drop one with dropIndexes"
        ))),
        (only, _) => only.ok_or_else(|| make_not_found_error(name)),
    }
}

/// A view's implementation and tables, unless it is absent or stale.
#[inline]
pub(crate) fn open_view<'s>(
    source: ExecutionContext<'s>,
    entry: &'s IndexEntry,
) -> Result<(&'s ViewIndex, ReadContext<'s>)> {
    entry.require(source.storage)?;
    Ok((
        entry.downcast_implementation().ok_or_else(|| make_not_found_error(&entry.name))?,
        entry.context(source.storage),
    ))
}

/// Builds a view of this kind unless the same one exists.
pub(crate) fn create_view(
    writer: &mut StatementContext<'_>,
    collection: &str,
    name: &str,
    kind: &dyn IndexKind,
    mut options: Document,
) -> Result<()> {
    check_name_is_free(writer.source(), collection, name)?;
    options.extend(doc! { "key": { name: kind.name() }, "name": name });
    writer.create_index(collection, &options).map(drop)
}

pub(super) fn check_name_is_free(
    source: ExecutionContext<'_>,
    collection: &str,
    name: &str,
) -> Result<()> {
    let mut others = source.catalog.collections().filter(|entry| entry.name != collection);
    match others.find(|entry| get_view_entry(entry, name).is_some()) {
        Some(other) => Err(Error::IndexConflict(format!(
            "collection {:?} already has a view {name:?}",
            other.name
        ))),
        None => Ok(()),
    }
}
