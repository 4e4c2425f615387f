//! Collects and encodes the arguments of `Find` and `Modify`.

use bson::{Bson, Document};
use cladedb_index::{DocBuilder, DocRef, Error, Result, Value};

use crate::query::prepared::QuerySpec;

/// The encoded parts of a query. An encoding error is returned by [`build`](Self::build).
#[derive(Debug, Default)]
pub(super) struct QuerySpecBuilder {
    filter: Option<Vec<u8>>,
    sort: Option<Vec<u8>>,
    projection: Option<Vec<u8>>,
    hint: Option<Value>,
    collation: Option<Vec<u8>>,
    pub skip: u64,
    pub limit: Option<u64>,
    error: Option<Error>,
}

impl QuerySpecBuilder {
    #[inline(always)]
    pub fn new(filter: &Document) -> Self {
        let mut builder = Self::default();
        builder.filter = builder.keep(DocBuilder::encode(filter));
        builder
    }

    /// A copy with another filter, which is already encoded.
    #[inline]
    pub fn clone_with_filter(&self, filter: Result<Vec<u8>>) -> Self {
        let mut builder = Self {
            filter: None,
            sort: self.sort.clone(),
            projection: self.projection.clone(),
            hint: self.hint.clone(),
            collation: self.collation.clone(),
            skip: self.skip,
            limit: self.limit,
            error: None,
        };
        builder.filter = builder.keep(filter);
        builder
    }

    pub fn sort(&mut self, sort: &Document) {
        self.sort = self.keep(DocBuilder::encode(sort));
    }

    pub fn projection(&mut self, projection: &Document) {
        self.projection = self.keep(DocBuilder::encode(projection));
    }

    pub fn set_collation(&mut self, collation: &Document) {
        self.collation = self.keep(DocBuilder::encode(collation));
    }

    pub fn hint(&mut self, hint: &Bson) {
        self.hint = self.keep(Value::from_bson(hint));
    }

    /// The encoded form of a part, or `None` with the error kept for [`build`](Self::build).
    #[inline]
    pub fn keep<T>(&mut self, encoded: Result<T>) -> Option<T> {
        encoded.map_err(|error| self.error = Some(error)).ok()
    }

    #[inline(always)]
    pub fn build(&mut self) -> Result<QuerySpec<'_>> {
        self.error.take().map_or(Ok(()), Err)?;
        let [filter, sort, projection] = [&self.filter, &self.sort, &self.projection]
            .map(|it| it.as_deref().map(DocRef::stored));
        let hint = self.hint.as_ref().map(Value::as_ref);
        let collation = self.collation.as_deref().map(|it| DocRef::stored(it).into());
        Ok(QuerySpec {
            filter,
            sort,
            projection,
            hint,
            collation,
            skip: self.skip,
            limit: self.limit,
        })
    }
}
