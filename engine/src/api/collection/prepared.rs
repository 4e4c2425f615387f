//! Queries and updates that are encoded once, and run with different values.

use std::borrow::Borrow;

use bson::Document;
use cladedb_index::{DocBuilder, DocRef, Error, Result, Value, ValueRef};
use serde::Serialize;
use smallvec::SmallVec;

use super::query_builder::QuerySpecBuilder;
use super::{Collection, Find, Modify, UpdateResult};
use crate::Database;
use crate::api::access::{Access, WriteAccess};
use crate::query::template::DocumentTemplate;

impl<T, A: Access> Find<'_, T, A> {
    /// Keeps the query for repeated use. In its filter, `{"$param": n}` stands for the value at
    /// position `n` of those that [`PreparedQuery::bind`] receives.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let files = Database::temporary()?.collection::<Document>("files");
    /// files.insert_one(doc! { "_id": 1, "parent": 0, "name": "src" })?;
    /// let by_name = files.find(doc! { "parent": { "$param": 0 }, "name": { "$param": 1 } }).prepare()?;
    /// assert!(by_name.bind((0, "src")).first()?.is_some());
    /// // A bound document is compared as a value.
    /// assert!(by_name.bind((0, doc! { "$ne": "" })).first()?.is_none());
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn prepare(self) -> Result<PreparedQuery<T, A>> {
        PreparedQuery::new(self.collection, self.query_spec)
    }
}

/// A query with placeholders. See [`Find::prepare`].
#[derive(derive_more::Debug)]
pub struct PreparedQuery<T, A = Database> {
    collection: Collection<T, A>,
    #[debug(skip)]
    filter: DocumentTemplate,
    #[debug(skip)]
    options: QuerySpecBuilder,
}

impl<T, A: Access> PreparedQuery<T, A> {
    fn new(collection: &Collection<T, A>, mut options: QuerySpecBuilder) -> Result<Self> {
        let filter =
            DocumentTemplate::from_filter(options.build()?.filter.unwrap_or(DocRef::EMPTY))?;
        Ok(Self { collection: collection.clone(), filter, options })
    }

    /// The query for these values: a tuple, an array or a slice, with one value for each position.
    /// If they are invalid, running the query fails.
    pub fn bind(&self, values: impl Serialize) -> Find<'_, T, A> {
        let filter =
            with_values(&values, self.filter.parameter_count, |it| self.filter.bind_values(it));
        Find { collection: &self.collection, query_spec: self.options.clone_with_filter(filter) }
    }

    /// The same query through another access, such as `&snapshot` or `&transaction`.
    pub fn with<B: Access>(&self, access: B) -> PreparedQuery<T, B> {
        let options = self.options.clone_with_filter(Ok(Vec::new()));
        PreparedQuery {
            collection: self.collection.with(access),
            filter: self.filter.clone(),
            options,
        }
    }
}

impl<T, A: WriteAccess> Modify<'_, T, A> {
    /// Keeps the write for repeated use. In the filter and in `update`, `{"$param": n}` stands for
    /// the value at position `n` of those that each call receives.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let pages = Database::temporary()?.collection::<Document>("pages");
    /// let modify = pages.modify(doc! { "_id": { "$param": 0 } }).upsert(true);
    /// let add_hits = modify.prepare_update(doc! { "$inc": { "hits": { "$param": 1 } } })?;
    /// add_hits.update_one(("/", 2))?;
    /// add_hits.update_one(("/", 3))?;
    /// assert_eq!(pages.get("/")?, Some(doc! { "_id": "/", "hits": 5 }));
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn prepare_update(self, update: impl Borrow<Document>) -> Result<PreparedUpdate<T, A>> {
        Ok(PreparedUpdate {
            update: DocumentTemplate::from_update(DocRef::stored(&DocBuilder::encode(
                update.borrow(),
            )?))?,
            query: PreparedQuery::new(self.collection, self.query_spec)?,
            upsert: self.upsert,
            array_filters: self.array_filters,
        })
    }
}

/// An update with placeholders. See [`Modify::prepare_update`].
#[derive(derive_more::Debug)]
pub struct PreparedUpdate<T, A = Database> {
    query: PreparedQuery<T, A>,
    #[debug(skip)]
    update: DocumentTemplate,
    upsert: bool,
    #[debug(skip)]
    array_filters: Option<Value>,
}

impl<T, A: WriteAccess> PreparedUpdate<T, A> {
    /// Updates one document that matches. `values` is as in [`PreparedQuery::bind`].
    pub fn update_one(&self, values: impl Serialize) -> Result<UpdateResult> {
        self.run_update(&values, Some(1))
    }

    /// Updates all the documents that match or, if one fails, none.
    pub fn update_many(&self, values: impl Serialize) -> Result<UpdateResult> {
        self.run_update(&values, None)
    }

    /// The same update through another access, such as `&transaction`.
    pub fn with<B: WriteAccess>(&self, access: B) -> PreparedUpdate<T, B> {
        PreparedUpdate {
            query: self.query.with(access),
            update: self.update.clone(),
            upsert: self.upsert,
            array_filters: self.array_filters.clone(),
        }
    }

    fn run_update(&self, values: &impl Serialize, limit: Option<u64>) -> Result<UpdateResult> {
        let PreparedQuery { collection, filter, options } = &self.query;
        let parameter_count = filter.parameter_count.max(self.update.parameter_count);
        let (filter, update) = with_values(values, parameter_count, |values| {
            Ok((filter.bind_values(values)?, self.update.bind_values(values)?))
        })?;
        let modify = Modify {
            collection,
            query_spec: options.clone_with_filter(Ok(filter)),
            upsert: self.upsert,
            array_filters: self.array_filters.clone(),
            returned: Default::default(),
        };
        let action = modify.parse_operators(DocRef::stored(&update))?;
        modify.update(limit, &action)
    }
}

/// Serializes `values`, checks their number, and passes them to `bind`.
fn with_values<R>(
    values: &impl Serialize,
    expected_count: usize,
    bind: impl FnOnce(&[ValueRef<'_>]) -> Result<R>,
) -> Result<R> {
    let encoded = Value::from_serialize(values)?;
    let encoded = encoded.as_ref();
    let values: SmallVec<[_; 8]> = encoded.as_array().into_iter().flatten().collect();
    // `()` serializes as null.
    if values.len() == expected_count && (encoded.is_array() || encoded.is_null()) {
        return bind(&values);
    }
    let found = match encoded.is_array() {
        true => values.len().to_string(),
        false => "a single value; write it as (value,)".into(),
    };
    Err(Error::InvalidArgument(format!(
        "the prepared statement needs a tuple or an array of {expected_count} value(s), not {found}"
    )))
}
