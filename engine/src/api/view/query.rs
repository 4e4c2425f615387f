//! The builder of a view query, and its owned results.

use std::fmt;

use bson::Bson;
use cladedb_index::view::{Grouping, Groups, RawViewRow, RawViewRows, Selection};
use cladedb_index::{Direction, Error, Result, Value};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::View;
use crate::api::access::{Access, BorrowAccess};
use crate::api::decode::make_decoder;
use crate::catalog::ExecutionContext;
use crate::planner::index_usage::IndexUsage;
use crate::{Cursor, Database};

/// A row of a view.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ViewRow<T> {
    /// The `_id` of the document that emitted the row.
    pub id: Bson,
    /// The emitted key.
    pub key: Bson,
    /// The emitted value.
    pub value: Bson,
    /// The document; see [`ViewQuery::include_docs`].
    pub doc: Option<T>,
}

/// The reduction of a group of rows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ReducedRow {
    /// What the keys of the group share, or null for all rows together.
    pub key: Bson,
    /// The count, the sum or the statistics.
    pub value: Bson,
}

/// A query of a [`View`]. Rows come in the order of their keys, and then of their ids.
#[must_use = "a query does nothing until rows or reduce is called"]
pub struct ViewQuery<'v, T, A = Database> {
    view: &'v View<T, A>,
    selection: Selection,
    /// The first key that did not convert.
    error: Option<Error>,
}

impl<'v, T, A: Access> ViewQuery<'v, T, A> {
    #[inline]
    pub(super) fn new(view: &'v View<T, A>) -> Self {
        Self { view, selection: Selection::default(), error: None }
    }

    /// Only the rows of this key.
    pub fn key(self, key: impl Serialize) -> Self {
        self.keys([key])
    }

    /// Only the rows of these keys, in the order given.
    pub fn keys(mut self, keys: impl IntoIterator<Item: Serialize>) -> Self {
        self.selection.keys = keys.into_iter().map(|key| self.convert(key)).collect();
        self
    }

    /// Only the keys that are arrays and begin with these elements.
    pub fn prefix(mut self, elements: impl IntoIterator<Item: Serialize>) -> Self {
        self.selection.prefix = elements.into_iter().map(|next| self.convert(next)).collect();
        self
    }

    /// Starts at this key, which is the greatest when [descending](Self::descending).
    pub fn start_key(mut self, key: impl Serialize) -> Self {
        self.selection.start_key = self.convert(key);
        self
    }

    /// Starts at this document among the rows of the start key, as the next page does.
    pub fn start_id(mut self, id: impl Serialize) -> Self {
        self.selection.start_id = self.convert(id);
        self
    }

    /// Ends with the rows of this key.
    pub fn end_key(mut self, key: impl Serialize) -> Self {
        self.selection.end_key = self.convert(key);
        self
    }

    /// Ends with this document among the rows of the end key.
    pub fn end_id(mut self, id: impl Serialize) -> Self {
        self.selection.end_id = self.convert(id);
        self
    }

    /// Leaves out the rows at the end.
    pub fn exclude_end(mut self) -> Self {
        self.selection.excludes_end = true;
        self
    }

    /// Reads from the greatest key down.
    pub fn descending(mut self) -> Self {
        self.selection.direction = Direction::Descending;
        self
    }

    /// Passes over this many results.
    pub fn skip(mut self, count: u64) -> Self {
        self.selection.skip = count;
        self
    }

    /// Gives at most this many results.
    pub fn limit(mut self, count: u64) -> Self {
        self.selection.limit = Some(count);
        self
    }

    /// Gives each row the document that emitted it. A row whose value is `{"_id": …}` gets the
    /// document with that id instead, if there is one.
    pub fn include_docs(mut self) -> Self {
        self.selection.include_docs = true;
        self
    }

    /// The view's reduction of each group of the selected rows.
    pub fn reduce(mut self, grouping: Grouping) -> Result<Cursor<ReducedRow>> {
        self.check()?;
        let name = Value::from(self.view.name.as_str());
        let usage = IndexUsage::from_index_name(name.as_ref());
        self.view.collection.access().iterate_with_indexes(&usage, |source| {
            Ok(Box::new(self.groups_in(source, grouping)?.map(|group| {
                let (key, value) = group?;
                Ok(ReducedRow { key: key.as_ref().to_bson()?, value: value.as_ref().to_bson()? })
            })))
        })
    }

    fn convert(&mut self, key: impl Serialize) -> Option<Value> {
        Value::from_serialize(&key).map_err(|error| self.error.get_or_insert(error)).ok()
    }

    fn check(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    fn rows_in<'s>(&self, source: ExecutionContext<'s>) -> Result<RawViewRows<'s>> {
        let (index, context) = self.view.open(source)?;
        index.rows(context, &self.selection)
    }

    fn groups_in<'s>(
        &self,
        source: ExecutionContext<'s>,
        grouping: Grouping,
    ) -> Result<Groups<'s>> {
        let (index, context) = self.view.open(source)?;
        index.groups(context, &self.selection, grouping)
    }
}

impl<T: DeserializeOwned + 'static, A: Access> ViewQuery<'_, T, A> {
    /// The selected rows, whether or not the view has a reduction.
    pub fn rows(mut self) -> Result<Cursor<ViewRow<T>>> {
        self.check()?;
        let name = Value::from(self.view.name.as_str());
        let usage = IndexUsage::from_index_name(name.as_ref());
        self.view.collection.access().iterate_with_indexes(&usage, |source| {
            let decode = make_decoder(&self.view.collection.name);
            Ok(Box::new(self.rows_in(source)?.map(move |row| {
                let RawViewRow { id, key, value, doc, .. } = row?;
                let doc = doc.map(|document| decode(Ok(document))).transpose()?;
                Ok(ViewRow { id: id.to_bson()?, key: key.to_bson()?, value: value.to_bson()?, doc })
            })))
        })
    }
}

impl<'a, T, A: BorrowAccess<'a>> ViewQuery<'_, T, A> {
    /// As [`rows`](Self::rows), but they are borrowed, not copied.
    pub fn rows_raw(mut self) -> Result<RawViewRows<'a>> {
        self.check()?;
        self.rows_in(self.view.collection.access().source())
    }

    /// As [`reduce`](Self::reduce), but each key and value stays encoded.
    pub fn reduce_raw(mut self, grouping: Grouping) -> Result<Groups<'a>> {
        self.check()?;
        self.groups_in(self.view.collection.access().source(), grouping)
    }
}

impl<T, A: fmt::Debug> fmt::Debug for ViewQuery<'_, T, A> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("ViewQuery");
        fields.field("view", &self.view).field("selection", &self.selection).finish()
    }
}
