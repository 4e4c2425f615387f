//! Updates, replacements and deletes by filter.

use std::borrow::Borrow;

use bson::{Bson, Document};
use cladedb_index::{DocBuilder, DocRef, Result, Value};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Collection;
use super::query_builder::QuerySpecBuilder;
use crate::api::access::WriteAccess;
use crate::query::Update;
use crate::query::shape_cache::CacheGuard;
use crate::write::{DocumentReceiver, ModifyAction, ModifyOutcome, serialize};
use crate::{Database, ReturnDocument};

/// What an update or a replacement did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UpdateResult {
    /// The number of documents that the filter found.
    pub matched_count: u64,
    /// The number of those that changed.
    pub modified_count: u64,
    /// The `_id` of the document that an upsert inserted.
    pub upserted_id: Option<Bson>,
}

/// What a delete did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeleteResult {
    /// The number of documents that the filter found, without those that a cascade removed.
    pub deleted_count: u64,
}

impl<T, A: WriteAccess> Collection<T, A> {
    /// Starts a write, with options, to the documents that match. The filter is evaluated once,
    /// before anything is written, and no other write can come between.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let pages = Database::temporary()?.collection::<Document>("pages");
    /// for _ in 0..2 {
    ///     pages.modify(doc! { "_id": "/" }).upsert(true).update_one(doc! { "$inc": { "hits": 1 } })?;
    /// }
    /// assert_eq!(pages.get("/")?, Some(doc! { "_id": "/", "hits": 2 }));
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn modify(&self, filter: impl Borrow<Document>) -> Modify<'_, T, A> {
        Modify {
            collection: self,
            query_spec: QuerySpecBuilder::new(filter.borrow()),
            upsert: false,
            array_filters: None,
            returned: ReturnDocument::default(),
        }
    }

    /// Applies update operators to one document that matches.
    pub fn update_one(
        &self,
        filter: impl Borrow<Document>,
        update: impl Borrow<Document>,
    ) -> Result<UpdateResult> {
        self.modify(filter).update_one(update)
    }

    /// Applies update operators to all the documents that match or, if one fails, to none.
    pub fn update_many(
        &self,
        filter: impl Borrow<Document>,
        update: impl Borrow<Document>,
    ) -> Result<UpdateResult> {
        self.modify(filter).update_many(update)
    }

    /// Replaces one document that matches. It keeps its `_id`.
    pub fn replace_one(
        &self,
        filter: impl Borrow<Document>,
        replacement: impl Borrow<T>,
    ) -> Result<UpdateResult>
    where
        T: Serialize,
    {
        self.modify(filter).replace_one(replacement)
    }

    /// Deletes one document that matches.
    pub fn delete_one(&self, filter: impl Borrow<Document>) -> Result<DeleteResult> {
        self.modify(filter).delete_one()
    }

    /// Deletes all the documents that match.
    pub fn delete_many(&self, filter: impl Borrow<Document>) -> Result<DeleteResult> {
        self.modify(filter).delete_many()
    }
}

impl<T: DeserializeOwned + 'static, A: WriteAccess> Collection<T, A> {
    /// Updates one document that matches, and returns it as it was before.
    pub fn find_one_and_update(
        &self,
        filter: impl Borrow<Document>,
        update: impl Borrow<Document>,
    ) -> Result<Option<T>> {
        self.modify(filter).find_and_update(update)
    }

    /// Replaces one document that matches, and returns it as it was before.
    pub fn find_one_and_replace(
        &self,
        filter: impl Borrow<Document>,
        replacement: impl Borrow<T>,
    ) -> Result<Option<T>>
    where
        T: Serialize,
    {
        self.modify(filter).find_and_replace(replacement)
    }

    /// Deletes one document that matches, and returns it.
    pub fn find_one_and_delete(&self, filter: impl Borrow<Document>) -> Result<Option<T>> {
        self.modify(filter).find_and_delete()
    }
}

/// A write by filter that is being put together. See [`Collection::modify`].
#[derive(derive_more::Debug)]
#[must_use = "nothing is written until a method such as update_one is called"]
pub struct Modify<'c, T, A = Database> {
    pub(super) collection: &'c Collection<T, A>,
    #[debug(skip)]
    pub(super) query_spec: QuerySpecBuilder,
    #[debug(skip)]
    pub(super) upsert: bool,
    #[debug(skip)]
    pub(super) array_filters: Option<Value>,
    #[debug(skip)]
    pub(super) returned: ReturnDocument,
}

/// The limits of a write to one document, and to all.
const ONE: Option<u64> = Some(1);
const ALL: Option<u64> = None;

impl<T, A: WriteAccess> Modify<'_, T, A> {
    /// Whether an update or a replacement that matches nothing inserts a document. An update
    /// starts from the fields that the filter fixes.
    pub fn upsert(mut self, upsert: bool) -> Self {
        self.upsert = upsert;
        self
    }

    /// Makes a write to one document take the first in this order.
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

    /// Forces an index, as [`Find::hint`](crate::api::collection::Find::hint) does.
    pub fn hint(mut self, hint: impl Into<Bson>) -> Self {
        self.query_spec.hint(&hint.into());
        self
    }

    /// The filters that choose the elements for each `$[name]` in an update's paths.
    pub fn array_filters(mut self, filters: impl IntoIterator<Item = Document>) -> Self {
        self.array_filters = self.query_spec.keep(Value::from_bson(&Bson::from_iter(filters)));
        self
    }

    /// Chooses the fields that a `find_and_` method returns.
    pub fn projection(mut self, projection: impl Borrow<Document>) -> Self {
        self.query_spec.projection(projection.borrow());
        self
    }

    /// Chooses which state of the document an update or a replacement returns.
    pub fn return_document(mut self, returned: ReturnDocument) -> Self {
        self.returned = returned;
        self
    }

    /// Applies update operators to one document.
    pub fn update_one(self, update: impl Borrow<Document>) -> Result<UpdateResult> {
        let action = self.operators(update.borrow())?;
        self.update(ONE, &action)
    }

    /// Applies update operators to all the documents or, if one fails, to none.
    pub fn update_many(self, update: impl Borrow<Document>) -> Result<UpdateResult> {
        let action = self.operators(update.borrow())?;
        self.update(ALL, &action)
    }

    /// Computes one document anew with `stages`, such as `$set` of expressions and `$unset`.
    pub fn update_one_by_pipeline(
        self,
        stages: impl IntoIterator<Item = Document>,
    ) -> Result<UpdateResult> {
        let action = self.parse_pipeline(stages)?;
        self.update(ONE, &action)
    }

    /// Computes all the documents anew with `stages` or, if one fails, none.
    pub fn update_many_by_pipeline(
        self,
        stages: impl IntoIterator<Item = Document>,
    ) -> Result<UpdateResult> {
        let action = self.parse_pipeline(stages)?;
        self.update(ALL, &action)
    }

    /// Replaces one document. It keeps its `_id`.
    pub fn replace_one(self, replacement: impl Borrow<T>) -> Result<UpdateResult>
    where
        T: Serialize,
    {
        let action = self.replacement(replacement.borrow())?;
        self.update(ONE, &action)
    }

    /// Deletes one document.
    pub fn delete_one(self) -> Result<DeleteResult> {
        Ok(DeleteResult { deleted_count: self.write(ONE, &ModifyAction::Delete, None)?.matched })
    }

    /// Deletes all the documents.
    pub fn delete_many(self) -> Result<DeleteResult> {
        Ok(DeleteResult { deleted_count: self.write(ALL, &ModifyAction::Delete, None)?.matched })
    }

    fn operators(&self, update: &Document) -> Result<ModifyAction> {
        self.parse_operators(DocRef::stored(&DocBuilder::encode(update)?))
    }

    pub(super) fn parse_operators(&self, update: DocRef<'_>) -> Result<ModifyAction> {
        let update =
            Update::acquire_operators(update, self.array_filters.as_ref().map(Value::as_ref))?;
        Ok(ModifyAction::Update { update, upsert: self.upsert })
    }

    fn parse_pipeline(&self, stages: impl IntoIterator<Item = Document>) -> Result<ModifyAction> {
        let stages = Value::from_bson(&Bson::from_iter(stages))?;
        let update =
            Update::parse(stages.as_ref(), self.array_filters.as_ref().map(Value::as_ref))?;
        Ok(ModifyAction::Update { update: CacheGuard::new_uncached(update), upsert: self.upsert })
    }

    fn replacement(&self, replacement: &T) -> Result<ModifyAction>
    where
        T: Serialize,
    {
        let mut bytes = Vec::new();
        serialize(replacement, &mut bytes)?;
        let update = CacheGuard::new_uncached(Update::replacement(DocRef::validate(&bytes)?)?);
        Ok(ModifyAction::Update { update, upsert: self.upsert })
    }

    pub(super) fn update(self, limit: Option<u64>, action: &ModifyAction) -> Result<UpdateResult> {
        let ModifyOutcome { matched, modified, upserted_id } = self.write(limit, action, None)?;
        let upserted_id = upserted_id.map(|id| id.as_ref().to_bson()).transpose()?;
        Ok(UpdateResult { matched_count: matched, modified_count: modified, upserted_id })
    }

    fn write(
        mut self,
        limit: Option<u64>,
        action: &ModifyAction,
        receiver: Option<DocumentReceiver<'_>>,
    ) -> Result<ModifyOutcome> {
        self.query_spec.limit = limit;
        let (query_spec, name) = (self.query_spec.build()?, self.collection.name());
        self.collection.access.write(|writer| writer.modify(name, query_spec, action, receiver))
    }
}

impl<T: DeserializeOwned + 'static, A: WriteAccess> Modify<'_, T, A> {
    /// Updates one document, and returns it.
    pub fn find_and_update(self, update: impl Borrow<Document>) -> Result<Option<T>> {
        let action = self.operators(update.borrow())?;
        self.find_and(&action)
    }

    /// Replaces one document, and returns it.
    pub fn find_and_replace(self, replacement: impl Borrow<T>) -> Result<Option<T>>
    where
        T: Serialize,
    {
        let action = self.replacement(replacement.borrow())?;
        self.find_and(&action)
    }

    /// Deletes one document, and returns it.
    pub fn find_and_delete(self) -> Result<Option<T>> {
        self.return_document(ReturnDocument::Before).find_and(&ModifyAction::Delete)
    }

    fn find_and(self, action: &ModifyAction) -> Result<Option<T>> {
        let (returned, mut found) = (self.returned, None);
        let name = self.collection.name();
        let mut receive =
            |document: DocRef<'_>| document.decode_in(name).map(|it| found = Some(it));
        self.write(ONE, action, Some((returned, &mut receive)))?;
        Ok(found)
    }
}
