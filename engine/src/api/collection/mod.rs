//! The handle on a collection, and its reads by `_id`.

mod aggregate;
mod find;
mod handles;
mod id_field;
mod indexes;
mod modify;
mod prepared;
mod query_builder;
mod schema;
mod search;
mod write;

use std::fmt;
use std::marker::PhantomData;

use cladedb_index::{DocRef, Result, Value, ValueRef};
use compact_str::CompactString;
use serde::de::DeserializeOwned;

use super::access::{Access, BorrowAccess};
use crate::catalog::{ExecutionContext, find_row};
use crate::{Database, IntoId};
pub use aggregate::Aggregate;
pub use find::{Find, RawCursor};
pub use modify::{DeleteResult, Modify, UpdateResult};
pub use prepared::{PreparedQuery, PreparedUpdate};
pub use search::{Search, SearchHit};
pub use write::{InsertManyResult, InsertOneResult};

/// A collection of documents, which are read and written as `T`.
///
/// `T` is any serde type, or [`bson::Document`]. `A` is the [`Access`]: by default the database,
/// which makes each call atomic by itself.
///
/// ```
/// use cladedb::{Database, doc};
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Debug, PartialEq, Serialize, Deserialize)]
/// struct Book {
///     #[serde(rename = "_id")]
///     isbn: String,
///     copies: i32,
/// }
///
/// let books = Database::temporary()?.collection::<Book>("books");
/// books.insert_one(Book { isbn: "0-14".into(), copies: 3 })?;
/// books.update("0-14", doc! { "$inc": { "copies": -1 } })?;
/// assert_eq!(books.get("0-14")?.map(|book| book.copies), Some(2));
/// # Ok::<(), cladedb::Error>(())
/// ```
pub struct Collection<T, A = Database> {
    access: A,
    pub(super) name: CompactString,
    document_type: PhantomData<fn() -> T>,
}

impl<T, A> Collection<T, A> {
    #[inline]
    pub(crate) fn new(access: A, name: &str) -> Self {
        Self { access, name: CompactString::new(name), document_type: PhantomData }
    }

    /// The collection's name.
    #[inline]
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// The same collection through another access, such as `&snapshot` or `&transaction`.
    #[inline]
    pub fn with<B: Access>(&self, access: B) -> Collection<T, B> {
        Collection { access, name: self.name.clone(), document_type: PhantomData }
    }

    #[inline]
    pub(crate) fn access(&self) -> &A {
        &self.access
    }
}

impl<T, A: Access> Collection<T, A> {
    /// The same collection, read and written as another type.
    pub fn clone_with_type<U>(&self) -> Collection<U, A> {
        Collection::new(self.access.clone(), self.name())
    }

    /// The number of documents, in constant time.
    pub fn len(&self) -> Result<u64> {
        self.access.read(|source| {
            let entry = source.catalog.collection(&self.name);
            entry.map_or(Ok(0), |entry| source.storage.len(entry.documents))
        })
    }

    /// Whether there are no documents.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// Whether a document has this `_id`.
    pub fn contains(&self, id: impl IntoId) -> Result<bool> {
        id.with_value_ref(|id| {
            self.access.read(|source| Ok(source.row_of(&self.name, id)?.is_some()))
        })
    }

    #[inline(always)]
    fn lookup<'s>(
        &self,
        source: ExecutionContext<'s>,
        id: ValueRef<'_>,
    ) -> Result<Option<DocRef<'s>>> {
        let Some(entry) = source.catalog.collection(&self.name) else { return Ok(None) };
        let context = entry.context(source.storage);
        find_row(context, id)?.map(|row| context.document(row)).transpose()
    }

    /// Finds all the rows first, so that the cache misses of the documents overlap.
    fn lookup_many<'s>(
        &self,
        source: ExecutionContext<'s>,
        ids: &[Value],
    ) -> Result<Vec<Option<DocRef<'s>>>> {
        let Some(entry) = source.catalog.collection(&self.name) else {
            return Ok(vec![None; ids.len()]);
        };
        let context = entry.context(source.storage);
        let rows =
            ids.iter().map(|id| find_row(context, id.as_ref())).collect::<Result<Vec<_>>>()?;
        let mut documents = Vec::with_capacity(rows.len());
        context
            .fetch_documents(&rows.iter().flatten().copied().collect::<Vec<_>>(), &mut documents)?;
        let mut documents = documents.into_iter();
        Ok(rows.iter().map(|row| row.and_then(|_| documents.next())).collect())
    }
}

impl<T: DeserializeOwned + 'static, A: Access> Collection<T, A> {
    /// The document with this `_id`.
    #[inline]
    pub fn get(&self, id: impl IntoId) -> Result<Option<T>> {
        id.with_value_ref(|id| self.access.read(|source| self.decode(self.lookup(source, id)?)))
    }

    /// The document for each id, in the order of the ids, and all from one state.
    pub fn get_many(&self, ids: impl IntoIterator<Item: IntoId>) -> Result<Vec<Option<T>>> {
        let ids = into_ids(ids)?;
        self.access.read(|source| {
            self.lookup_many(source, &ids)?.into_iter().map(|found| self.decode(found)).collect()
        })
    }

    #[inline]
    fn decode(&self, document: Option<DocRef<'_>>) -> Result<Option<T>> {
        document.map(|document| document.decode_in(&self.name)).transpose()
    }
}

impl<'a, T, A: BorrowAccess<'a>> Collection<T, A> {
    /// As [`get`](Self::get), but the document is borrowed, not copied.
    #[inline]
    pub fn get_raw(&self, id: impl IntoId) -> Result<Option<DocRef<'a>>> {
        id.with_value_ref(|id| self.lookup(self.access.source(), id))
    }

    /// As [`get_many`](Self::get_many), but the documents are borrowed, not copied.
    pub fn get_many_raw(
        &self,
        ids: impl IntoIterator<Item: IntoId>,
    ) -> Result<Vec<Option<DocRef<'a>>>> {
        self.lookup_many(self.access.source(), &into_ids(ids)?)
    }
}

fn into_ids(ids: impl IntoIterator<Item: IntoId>) -> Result<Vec<Value>> {
    ids.into_iter().map(IntoId::into_id).collect()
}

impl<T, A: Access> Clone for Collection<T, A> {
    #[inline]
    fn clone(&self) -> Self {
        self.with(self.access.clone())
    }
}

impl<T, A: fmt::Debug> fmt::Debug for Collection<T, A> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Collection");
        fields.field("name", &self.name).field("access", &self.access).finish()
    }
}
