//! A collection's options and name, the rewriting of its documents, and their expiry.

use std::borrow::Borrow;

use bson::Document;
use cladedb_index::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::query_builder::QuerySpecBuilder;
use super::{Collection, UpdateResult};
use crate::api::access::{Access, WriteAccess};
use crate::executor;
use crate::planner::index_usage::IndexUsage;
use crate::write::serialize;

impl<T, A: Access> Collection<T, A> {
    /// Returns the collection's options. A collection that does not exist has none.
    pub fn get_options(&self) -> Result<Document> {
        self.access.read(|source| {
            let entry = source.catalog.collection(self.name());
            Ok(entry.map(|entry| entry.options.document.clone()).unwrap_or_default())
        })
    }
}

impl<T, A: WriteAccess> Collection<T, A> {
    /// Creates the collection with `options`, which are those of the command `create`.
    ///
    /// ```
    /// use cladedb::{Database, Error, bson::Document, doc};
    ///
    /// let files = Database::temporary()?.collection::<Document>("files");
    /// files.create(doc! { "validator": { "size": { "$gte": 0 } } })?;
    /// let result = files.insert_one(doc! { "size": -1 });
    /// assert!(matches!(result, Err(Error::ValidationFailed { .. })));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::CollectionExists`](crate::Error::CollectionExists) if it exists with other options.
    pub fn create(&self, options: impl Borrow<Document>) -> Result<()> {
        self.access.write(|writer| writer.create_collection_with(self.name(), options.borrow()))
    }

    /// Sets the given options of an existing collection, as `collMod` does, and keeps the others.
    /// Null removes an option. A new validator applies to later writes only.
    pub fn set_options(&self, options: impl Borrow<Document>) -> Result<()> {
        self.access.write(|writer| writer.set_collection_options(self.name(), options.borrow()))
    }

    /// Renames the collection in constant time, with its indexes, views and options, and returns a
    /// handle on `new_name`. Existing handles keep the old name.
    ///
    /// # Errors
    ///
    /// [`Error::CollectionExists`](crate::Error::CollectionExists) if `new_name` is in use. To
    /// replace that collection, drop it in the same transaction.
    pub fn rename_to(&self, new_name: &str) -> Result<Self> {
        self.access.write(|writer| writer.rename_collection(self.name(), new_name, false))?;
        Ok(Self::new(self.access.clone(), new_name))
    }

    /// Sets the `expireAfterSeconds` of the ordered index `index_name`, without rebuilding it.
    pub fn set_index_expiry(&self, index_name: &str, seconds: u32) -> Result<()> {
        let seconds = i64::from(seconds).into();
        self.access.write(|writer| writer.set_index_expiry(self.name(), index_name, seconds))
    }

    /// Deletes the documents that an index with `expireAfterSeconds` makes due. Returns their
    /// number, without those that a cascade removed.
    pub fn delete_expired(&self) -> Result<u64> {
        self.access.write(|writer| writer.delete_expired(self.name(), usize::MAX))
    }

    /// Replaces each document that matches `filter` with the result of `convert`, which receives
    /// it as `Old`. The `_id` is kept. If a call or a write fails, no document changes.
    ///
    /// It holds one document at a time, and four bytes for each match.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct OldFile {
    ///     kibibytes: i64,
    /// }
    ///
    /// let files = Database::temporary()?.collection::<Document>("files");
    /// files.insert_one(doc! { "_id": 1, "kibibytes": 2 })?;
    /// files.rewrite_many(doc! {}, |old: OldFile| Ok(doc! { "bytes": old.kibibytes * 1024 }))?;
    /// assert_eq!(files.get(1)?, Some(doc! { "_id": 1, "bytes": 2048_i64 }));
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn rewrite_many<Old: DeserializeOwned + 'static>(
        &self,
        filter: impl Borrow<Document>,
        mut convert: impl FnMut(Old) -> Result<T>,
    ) -> Result<UpdateResult>
    where
        T: Serialize,
    {
        let mut builder = QuerySpecBuilder::new(filter.borrow());
        let (query_spec, name) = (builder.build()?, self.name());
        self.access.write(|writer| {
            let source = writer.bind_indexes(&IndexUsage::from_query_spec(name, query_spec))?;
            let (mut cursor, mut rows) = (executor::find(source, name, query_spec)?, Vec::new());
            while let Some((row, _)) = cursor.next_stored()? {
                rows.push(row);
            }
            drop(cursor);
            let (mut modified_count, mut bytes) = (0, Vec::new());
            if !rows.is_empty() {
                writer.statement(name, |statement| {
                    for &row in &rows {
                        let context = statement.entry().context(statement.source().storage);
                        let new = convert(context.document(row)?.decode_in(name)?)?;
                        bytes.clear();
                        serialize(&new, &mut bytes)?;
                        modified_count += u64::from(statement.replace(row, &bytes)?);
                    }
                    Ok(())
                })?;
            }
            Ok(UpdateResult { matched_count: rows.len() as u64, modified_count, upserted_id: None })
        })
    }
}
