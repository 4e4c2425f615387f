//! Ranked text search.

use std::borrow::Borrow;
use std::iter;

use bson::{Document, doc};
use cladedb_index::Result;
use serde::de::DeserializeOwned;

use super::Collection;
use super::query_builder::QuerySpecBuilder;
use crate::api::access::Access;
use crate::api::decode::make_decoder;
use crate::planner::index_usage::IndexUsage;
use crate::{Cursor, Database, executor};

impl<T, A: Access> Collection<T, A> {
    /// Starts a search of the collection's text index, which needs the feature `text`. `terms` has
    /// words, `"phrases"`, and either of them negated by a leading `-`.
    ///
    /// ```
    /// # #[cfg(feature = "text")] {
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let pages = Database::temporary()?.collection::<Document>("pages");
    /// pages.create_index(doc! { "key": { "title": "text" } })?;
    /// pages.insert_one(doc! { "_id": 1, "title": "Moving a subtree" })?;
    /// let best = pages.search("moves").limit(10).run()?.next().unwrap()?;
    /// assert_eq!(best.document.get_i32("_id")?, 1);
    /// # }
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn search(&self, terms: &str) -> Search<'_, T, A> {
        let text = doc! { "$search": terms };
        Search { collection: self, text, filter: Document::new(), skip: 0, limit: None }
    }
}

/// A document that matches a [`Search`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SearchHit<T> {
    /// Its BM25 score. Higher is better.
    pub score: f64,
    /// The document.
    pub document: T,
}

/// A text search that is being put together. See [`Collection::search`].
#[derive(derive_more::Debug)]
#[must_use = "a search does nothing until it is run"]
pub struct Search<'c, T, A = Database> {
    collection: &'c Collection<T, A>,
    /// The operand of `$text`.
    text: Document,
    filter: Document,
    skip: u64,
    limit: Option<u64>,
}

impl<T, A: Access> Search<'_, T, A> {
    /// Keeps the documents that also match `filter`, such as `{"_id": {"$subtreeOf": id}}`.
    pub fn filter(mut self, filter: impl Borrow<Document>) -> Self {
        self.filter = filter.borrow().clone();
        self
    }

    /// Makes a match need every term, rather than any.
    pub fn require_all_terms(mut self) -> Self {
        self.text.insert("$operator", "and");
        self
    }

    /// Lets the last term also match the words that begin with it.
    pub fn match_prefix(mut self) -> Self {
        self.text.insert("$prefix", true);
        self
    }

    /// Chooses among several text indexes.
    pub fn use_index(mut self, name: &str) -> Self {
        self.text.insert("$index", name);
        self
    }

    /// Omits the best `count` results.
    pub fn skip(mut self, count: u64) -> Self {
        self.skip = count;
        self
    }

    /// Returns at most `count` results, which lets the index skip the postings that cannot rank.
    pub fn limit(mut self, count: u64) -> Self {
        self.limit = Some(count);
        self
    }

    /// Runs the search. The results come by descending score.
    ///
    /// # Errors
    ///
    /// [`Error::IndexNotFound`](crate::Error::IndexNotFound) if there is no text index.
    pub fn run(mut self) -> Result<Cursor<SearchHit<T>>>
    where
        T: DeserializeOwned + 'static,
    {
        if self.filter.insert("$text", self.text).is_some() {
            return Err(crate::Error::InvalidArgument(
                "the filter of a search cannot have $text".into(),
            ));
        }
        let mut builder = QuerySpecBuilder::new(&self.filter);
        builder.sort(&doc! { "score": { "$meta": "textScore" } });
        (builder.skip, builder.limit) = (self.skip, self.limit);
        let (query_spec, name) = (builder.build()?, self.collection.name());
        let usage = IndexUsage::from_query_spec(name, query_spec);
        self.collection.access.iterate_with_indexes(&usage, |source| {
            let mut results = executor::find(source, name, query_spec)?;
            let decode = make_decoder(&self.collection.name);
            Ok(Box::new(iter::from_fn(move || {
                Some(results.next_stored().transpose()?.and_then(|(row, document)| {
                    Ok(SearchHit {
                        score: results.compute_text_score(row)?,
                        document: decode(Ok(document))?,
                    })
                }))
            })))
        })
    }
}
