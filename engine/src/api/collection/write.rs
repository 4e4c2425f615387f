//! Inserts, and the writes that name their document by `_id`.

use std::borrow::Borrow;

use bson::{Bson, Document};
use cladedb_index::{DocBuilder, DocRef, Result, RowId, ValueRef};
use serde::Serialize;

use super::Collection;
use super::id_field::check_has_id_field;
use crate::IntoId;
use crate::api::access::WriteAccess;
use crate::catalog::find_row;
use crate::query::Update;
use crate::write::{Statement, serialize};

/// What an insert of one document did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InsertOneResult {
    /// The document's `_id`, which is a new ObjectId if it had none. [`Decode`](crate::Decode)
    /// converts it to your id type.
    pub inserted_id: Bson,
}

impl InsertOneResult {
    #[inline]
    fn of(stored: DocRef<'_>) -> Result<Self> {
        Ok(Self { inserted_id: stored.stored_id()?.to_bson()? })
    }
}

/// What an insert of many documents did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InsertManyResult {
    /// The number of documents.
    pub inserted_count: u64,
}

impl<T: Serialize, A: WriteAccess> Collection<T, A> {
    /// Inserts a document. One without an `_id` gets a new ObjectId.
    ///
    /// # Errors
    ///
    /// [`Error::DuplicateKey`](crate::Error::DuplicateKey) if its `_id` or a unique key is taken.
    #[inline]
    pub fn insert_one(&self, document: impl Borrow<T>) -> Result<InsertOneResult> {
        self.statement(|it| InsertOneResult::of(it.insert_serialized(document.borrow())?))
    }

    /// Inserts all the documents or none. They are streamed, so there may be more of them than
    /// fit in memory.
    pub fn insert_many(
        &self,
        documents: impl IntoIterator<Item: Borrow<T>>,
    ) -> Result<InsertManyResult> {
        let inserted_count = self.statement(|it| it.insert_all::<T>(documents.into_iter()))?;
        Ok(InsertManyResult { inserted_count })
    }

    /// Replaces the document that has this one's `_id`, or else inserts it. Returns the `_id`.
    ///
    /// A struct whose `_id` is `None`, or a map without that key, is inserted with a new ObjectId.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidDocument`](crate::Error::InvalidDocument) if `T` is a struct with no field
    /// that serializes as `_id`, since every call would insert another document.
    pub fn save(&self, document: impl Borrow<T>) -> Result<Bson> {
        let mut bytes = Vec::new();
        serialize(document.borrow(), &mut bytes)?;
        let id = DocRef::stored(&bytes).id();
        if id.is_none() {
            check_has_id_field(document.borrow())?;
        }
        self.statement(|statement| {
            let context = statement.entry().context(statement.source().storage);
            match id.zip(id.map_or(Ok(None), |id| find_row(context, id))?) {
                Some((id, row)) => statement.replace(row, &bytes).and_then(|_| id.to_bson()),
                None => statement.insert(&bytes)?.stored_id()?.to_bson(),
            }
        })
    }
}

impl<T, A: WriteAccess> Collection<T, A> {
    /// Inserts a document that is already BSON, after validating it.
    #[inline]
    pub fn insert_raw(&self, document: &[u8]) -> Result<InsertOneResult> {
        self.statement(|statement| InsertOneResult::of(statement.insert(document)?))
    }

    /// Applies update operators to the document with this `_id`, and returns whether there is one.
    pub fn update(&self, id: impl IntoId, update: impl Borrow<Document>) -> Result<bool> {
        let update =
            Update::acquire_operators(DocRef::stored(&DocBuilder::encode(update.borrow())?), None)?;
        self.with_row(id.into_id()?.as_ref(), |it, row| it.update(row, &update).map(drop))
    }

    /// Deletes the document with this `_id`, and returns whether there was one.
    pub fn delete(&self, id: impl IntoId) -> Result<bool> {
        self.with_row(id.into_id()?.as_ref(), |statement, row| statement.delete(row))
    }

    #[inline]
    fn statement<R>(&self, body: impl FnOnce(&mut Statement<'_, '_>) -> Result<R>) -> Result<R> {
        self.access.write(|writer| writer.statement(self.name(), body))
    }

    fn with_row(
        &self,
        id: ValueRef<'_>,
        body: impl FnOnce(&mut Statement<'_, '_>, RowId) -> Result<()>,
    ) -> Result<bool> {
        self.access.write(|writer| {
            let Some(row) = writer.source().row_of(self.name(), id)? else { return Ok(false) };
            writer.statement(self.name(), |statement| body(statement, row)).map(|()| true)
        })
    }
}
