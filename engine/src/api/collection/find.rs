//! Reads by filter.

use std::borrow::Borrow;
use std::iter::{self, FusedIterator};

use bson::{Bson, Document};
use cladedb_index::{DocRef, Error, Path, Result};
use cladedb_wal::ForkGeneration;
use serde::de::DeserializeOwned;

use super::Collection;
use super::query_builder::QuerySpecBuilder;
use crate::api::access::{Access, BorrowAccess};
use crate::api::decode::make_decoder;
use crate::catalog::ExecutionContext;
use crate::executor;
use crate::planner::index_usage::IndexUsage;
use crate::query::prepared::QuerySpec;
use crate::{Cursor, Database};

impl<T, A: Access> Collection<T, A> {
    /// Starts a query for the documents that match a MongoDB filter.
    ///
    /// ```
    /// use cladedb::{Database, Result, bson::Document, doc};
    ///
    /// let squares = Database::temporary()?.collection::<Document>("squares");
    /// squares.insert_many((0..10).map(|n| doc! { "_id": n * n }))?;
    /// let found = squares.find(doc! { "_id": { "$lt": 50 } }).sort(doc! { "_id": -1 }).limit(2);
    /// assert_eq!(found.run()?.collect::<Result<Vec<_>>>()?, [doc! { "_id": 49 }, doc! { "_id": 36 }]);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    #[inline]
    pub fn find(&self, filter: impl Borrow<Document>) -> Find<'_, T, A> {
        Find { collection: self, query_spec: QuerySpecBuilder::new(filter.borrow()) }
    }

    /// Any one document that matches.
    pub fn find_one(&self, filter: impl Borrow<Document>) -> Result<Option<T>>
    where
        T: DeserializeOwned + 'static,
    {
        self.find(filter).first()
    }

    /// The number of documents that match.
    pub fn count_documents(&self, filter: impl Borrow<Document>) -> Result<u64> {
        self.find(filter).count()
    }

    /// The distinct values of a field among the documents that match, in order. An array stands
    /// for its elements.
    pub fn distinct(&self, field: &str, filter: impl Borrow<Document>) -> Result<Vec<Bson>> {
        let path = Path::parse(field)?;
        let values = self
            .find(filter)
            .read(|source, name, query| executor::distinct(source, name, &path, query))?;
        values.iter().map(|value| value.as_ref().to_bson()).collect()
    }
}

/// A query that is being put together. See [`Collection::find`].
#[derive(derive_more::Debug)]
#[must_use = "a query does nothing until it is run"]
pub struct Find<'c, T, A = Database> {
    pub(super) collection: &'c Collection<T, A>,
    #[debug(skip)]
    pub(super) query_spec: QuerySpecBuilder,
}

impl<T, A: Access> Find<'_, T, A> {
    /// Orders the results: `{"year": -1, "title": 1}`, or `{"$tree": 1}` for depth-first order.
    /// Without it the order is unspecified.
    pub fn sort(mut self, sort: impl Borrow<Document>) -> Self {
        self.query_spec.sort(sort.borrow());
        self
    }

    /// Compares strings under a collation, such as `{"locale": "en", "strength": 2}`. It needs the
    /// cargo feature `collation`.
    pub fn collation(mut self, collation: impl Borrow<Document>) -> Self {
        self.query_spec.set_collation(collation.borrow());
        self
    }

    /// Chooses the fields of each result, which must still fit `T`: see
    /// [`clone_with_type`](Collection::clone_with_type).
    pub fn projection(mut self, projection: impl Borrow<Document>) -> Self {
        self.query_spec.projection(projection.borrow());
        self
    }

    /// Leaves out the first `count` results.
    pub fn skip(mut self, count: u64) -> Self {
        self.query_spec.skip = count;
        self
    }

    /// Stops after `count` results. Unlike in a command, 0 means none.
    pub fn limit(mut self, count: u64) -> Self {
        self.query_spec.limit = Some(count);
        self
    }

    /// Forces an index, by its name or its key, or with `{"$natural": 1}` a full scan.
    pub fn hint(mut self, hint: impl Into<Bson>) -> Self {
        self.query_spec.hint(&hint.into());
        self
    }

    /// Runs the query.
    pub fn run(mut self) -> Result<Cursor<T>>
    where
        T: DeserializeOwned + 'static,
    {
        let (query_spec, name) = (self.query_spec.build()?, self.collection.name());
        let usage = IndexUsage::from_query_spec(name, query_spec);
        if !self.collection.access.can_iterate_lazily() {
            return self.collection.access.read_with_indexes(&usage, |source| {
                let results = executor::find(source, name, query_spec)?;
                Cursor::gather_documents(source, &self.collection.name, results, |it| {
                    it.next_projected()
                })
            });
        }
        self.collection.access.iterate_with_indexes(&usage, |source| {
            let mut results = executor::find(source, name, query_spec)?;
            let decode = make_decoder(&self.collection.name);
            Ok(Box::new(iter::from_fn(move || results.next_projected().transpose().map(&decode))))
        })
    }

    /// Runs the query for its first result.
    pub fn first(mut self) -> Result<Option<T>>
    where
        T: DeserializeOwned + 'static,
    {
        self.query_spec.limit = Some(self.query_spec.limit.unwrap_or(1).min(1));
        self.read(|source, name, query| {
            let mut results = executor::find(source, name, query)?;
            results.next_projected()?.map(|document| document.decode_in(name)).transpose()
        })
    }

    /// Counts the results, from an index alone where one suffices.
    pub fn count(self) -> Result<u64> {
        self.read(|source, name, query| executor::count(source, name, query))
    }

    /// Runs the query, and describes the plans that were weighed and the work that was done.
    pub fn explain(self) -> Result<Document> {
        self.read(|source, name, query| executor::explain(source, name, query))
    }

    #[inline]
    fn read<R>(
        mut self,
        operation: impl Fn(ExecutionContext<'_>, &str, QuerySpec<'_>) -> Result<R>,
    ) -> Result<R> {
        let (query_spec, name) = (self.query_spec.build()?, self.collection.name());
        let usage = IndexUsage::from_query_spec(name, query_spec);
        self.collection
            .access
            .read_with_indexes(&usage, |source| operation(source, name, query_spec))
    }
}

impl<'a, T, A: BorrowAccess<'a>> Find<'_, T, A> {
    /// Runs the query for documents that are borrowed, not copied. They are whole, so a
    /// [`projection`](Self::projection) is an error.
    #[inline]
    pub fn run_raw(mut self) -> Result<RawCursor<'a>> {
        let query = self.query_spec.build()?;
        if query.projection.is_some_and(|projection| !projection.is_empty()) {
            return Err(Error::InvalidArgument(
                "a borrowed document cannot be projected; read its fields, or use run".into(),
            ));
        }
        let cursor =
            executor::find(self.collection.access.source(), self.collection.name(), query)?;
        Ok(RawCursor { cursor, fork_generation: Some(ForkGeneration::get_current()) })
    }
}

/// The lazy results of a query, borrowed from a snapshot. It ends after its first error.
#[derive(derive_more::Debug)]
#[debug("RawCursor {{ .. }}")]
#[must_use = "a cursor does nothing until it is iterated"]
pub struct RawCursor<'a> {
    cursor: Box<executor::QueryCursor<'a>>,
    /// `None` once the check has failed.
    fork_generation: Option<ForkGeneration>,
}

impl<'a> Iterator for RawCursor<'a> {
    type Item = Result<DocRef<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if !self.fork_generation?.is_current() {
            self.fork_generation = None;
            return Some(Err(Error::ForkedProcess));
        }
        self.cursor.next_stored().map(|found| found.map(|(_, document)| document)).transpose()
    }
}

impl FusedIterator for RawCursor<'_> {}
