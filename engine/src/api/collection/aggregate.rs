//! Aggregation pipelines.

use std::borrow::Borrow;
use std::iter;

use bson::{Bson, Document};
use cladedb_index::{DocBuilder, DocRef, Result, Value};
use serde::de::DeserializeOwned;

use super::Collection;
use crate::api::access::{Access, BorrowAccess};
use crate::api::decode::make_decoder;
use crate::executor::pipeline;
use crate::executor::pipeline::Pipeline;
use crate::planner::index_usage::IndexUsage;
use crate::planner::pipeline_cache::PipelineSpec;
use crate::{Cursor, Database};

impl<T, A: Access> Collection<T, A> {
    /// Starts a MongoDB aggregation pipeline. All its stages read one state of the database.
    ///
    /// ```
    /// use cladedb::{Database, Result, bson::Document, doc};
    ///
    /// let files = Database::temporary()?.collection::<Document>("files");
    /// files.insert_many([doc! { "kind": "rs", "size": 3 }, doc! { "kind": "rs", "size": 4 }])?;
    /// let totals = files.aggregate([doc! { "$group": { "_id": "$kind", "size": { "$sum": "$size" } } }]);
    /// assert_eq!(totals.run()?.collect::<Result<Vec<_>>>()?, [doc! { "_id": "rs", "size": 7 }]);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn aggregate(
        &self,
        pipeline: impl IntoIterator<Item: Borrow<Document>>,
    ) -> Aggregate<'_, T, A> {
        let mut stages = DocBuilder::new_array();
        let encoded = pipeline.into_iter().try_for_each(|stage| {
            stages.begin_document("");
            stages.append_fields(stage.borrow()).map(|()| stages.end())
        });
        let stages = encoded.map(|()| stages.finish_value());
        Aggregate { collection: self, stages, hint: None, collation: None }
    }
}

/// A pipeline that is being put together. See [`Collection::aggregate`].
#[derive(derive_more::Debug)]
#[must_use = "a pipeline does nothing until it is run"]
pub struct Aggregate<'c, T, A = Database> {
    collection: &'c Collection<T, A>,
    #[debug(skip)]
    stages: Result<Value>,
    #[debug(skip)]
    hint: Option<Result<Value>>,
    #[debug(skip)]
    collation: Option<Result<Value>>,
}

impl<T, A: Access> Aggregate<'_, T, A> {
    /// Forces an index on the leading stages, as [`Find::hint`](crate::Find::hint) does.
    pub fn hint(mut self, hint: impl Into<Bson>) -> Self {
        self.hint = Some(Value::from_bson(&hint.into()));
        self
    }

    /// Compares strings under a collation in every stage, as [`Find::collation`](crate::Find::collation) does.
    pub fn collation(mut self, collation: impl Borrow<Document>) -> Self {
        self.collation = Some(Value::from_bson(&collation.borrow().clone().into()));
        self
    }

    /// Runs the pipeline.
    pub fn run(self) -> Result<Cursor<Document>> {
        self.run_as()
    }

    /// Runs the pipeline, and reads each result as an `R`.
    pub fn run_as<R: DeserializeOwned + 'static>(self) -> Result<Cursor<R>> {
        let Collection { access, name, .. } = self.collection;
        self.with_spec(|spec, usage| {
            if !access.can_iterate_lazily() {
                return access.read_with_indexes(usage, |source| {
                    let results = Pipeline::open(source, name, spec)?;
                    Cursor::gather_documents(source, name, results, |it| it.next_document())
                });
            }
            access.iterate_with_indexes(usage, |source| {
                let (mut results, decode) =
                    (Pipeline::open(source, name, spec)?, make_decoder(name));
                Ok(Box::new(iter::from_fn(move || {
                    results.next_document().transpose().map(&decode)
                })))
            })
        })
    }

    /// Describes the query that the leading stages become, as
    /// [`Find::explain`](crate::Find::explain) does, and lists the `laterStages`.
    pub fn explain(self) -> Result<Document> {
        let Collection { access, name, .. } = self.collection;
        self.with_spec(|spec, usage| {
            access.read_with_indexes(usage, |source| pipeline::explain(source, name, spec))
        })
    }

    /// Passes the encoded arguments to `operation`, unless one of them failed to encode.
    fn with_spec<R>(
        self,
        operation: impl FnOnce(PipelineSpec<'_>, &IndexUsage<'_>) -> Result<R>,
    ) -> Result<R> {
        let (stages, hint, collation) =
            (self.stages?, self.hint.transpose()?, self.collation.transpose()?);
        let [hint, collation] = [&hint, &collation].map(|it| it.as_ref().map(Value::as_ref));
        let documents = [Some(DocRef::stored(stages.as_ref().payload())), None, None];
        let usage = IndexUsage { collection: Some(self.collection.name()), hint, documents };
        operation(PipelineSpec { stages: stages.as_ref(), hint, collation }, &usage)
    }
}

impl<'a, T, A: BorrowAccess<'a>> Aggregate<'_, T, A> {
    /// Runs the pipeline, and lends each result to `visit` without converting it.
    pub fn for_each_raw(self, mut visit: impl FnMut(DocRef<'_>) -> Result<()>) -> Result<()> {
        let (source, name) = (self.collection.access.source(), self.collection.name());
        let mut results = self.with_spec(|spec, _| Pipeline::open(source, name, spec))?;
        while let Some(document) = results.next_document()? {
            visit(document)?;
        }
        Ok(())
    }
}
