//! Binds `$text` to its index, and presents the matches to the planner as a set of nodes.

use std::rc::Rc;

use cladedb_index::{
    Error, ReachableSet, ReadContext, Result, RowId, RowIdStream, TextMatches, TextQuery, ValueRef,
};

use super::row_stream::BATCH_ROWS;
use crate::catalog::{ExecutionContext, IndexEntry};

/// The documents that match a `$text`.
#[derive(Clone)]
pub(crate) struct BoundText<'a> {
    pub matches: Rc<dyn TextMatches<'a> + 'a>,
    context: ReadContext<'a>,
}

impl<'a> BoundText<'a> {
    /// Searches the index `index_name`, or else the only text index of `collection`.
    #[inline(never)]
    pub fn bind(
        source: ExecutionContext<'a>,
        collection: &str,
        index_name: Option<&str>,
        query: &TextQuery,
    ) -> Result<(&'a IndexEntry, Self)> {
        let indexes =
            source.catalog.collection(collection).map_or(&[][..], |it| it.secondary_indexes());
        let mut candidates = indexes.iter().filter(|index| {
            index_name.is_none_or(|name| index.name == name)
                && index
                    .get_implementation()
                    .map_or(index.kind == "text", |it| it.text_searcher().is_some())
        });
        let index = match (candidates.next(), candidates.next(), index_name) {
            (Some(index), None, _) => index,
            (Some(first), Some(second), _) => {
                return Err(Error::InvalidArgument(format!(
                    "collection {collection:?} has several text indexes, including {:?} and {:?}; \
                     choose one with $index inside $text",
                    first.name, second.name
                )));
            }
            (None, _, Some(name)) => {
                return Err(Error::IndexNotFound(format!(
                    "{collection:?} has no text index named {name:?}"
                )));
            }
            (None, _, None) => {
                return Err(Error::IndexNotFound(format!(
                    "{collection:?} has no text index, which $text needs; create one, such as \
                     {{\"key\": {{\"title\": \"text\"}}}}"
                )));
            }
        };
        let searcher = index.require(source.storage)?.text_searcher();
        let context = index.context(source.storage);
        let matches = searcher.ok_or_else(|| index.unavailable())?.search(context, query)?.into();
        Ok((index, Self { matches, context }))
    }
}

impl<'a> ReachableSet<'a> for BoundText<'a> {
    fn estimate(&self) -> u64 {
        self.matches.estimate_count()
    }

    fn count(&self) -> Option<u64> {
        self.matches.get_exact_count()
    }

    fn contains(&self, id: ValueRef<'_>) -> Result<bool> {
        self.context.row_of(id)?.map_or(Ok(false), |row| self.matches.contains_row(row))
    }

    fn contains_row(&self, row: RowId) -> Result<Option<bool>> {
        self.matches.contains_row(row).map(Some)
    }

    fn for_each_id(&self, visit: &mut dyn FnMut(ValueRef<'_>) -> Result<()>) -> Result<()> {
        let (mut stream, mut rows) = (self.matches.open_rows(), Vec::new());
        loop {
            stream.fill(&mut rows, BATCH_ROWS)?;
            if rows.is_empty() {
                return Ok(());
            }
            rows.drain(..).try_for_each(|row| visit(self.context.document(row)?.stored_id()?))?;
        }
    }

    fn rows(&self) -> Result<Option<Box<dyn RowIdStream + 'a>>> {
        Ok(Some(self.matches.open_rows()))
    }
}
