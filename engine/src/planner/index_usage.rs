//! Decides, before an operation starts, whether a stale index must catch up for it.

use cladedb_index::{DocRef, Result, ValueRef};

use super::physical_plan::matches_hint;
use crate::catalog::{ExecutionContext, IndexEntry};
use crate::query::prepared::QuerySpec;

/// The indexes that an operation can use. It may include more than the operation does use.
#[derive(Clone, Copy, Default)]
pub(crate) struct IndexUsage<'u> {
    /// The collection among whose indexes the planner chooses.
    pub collection: Option<&'u str>,
    /// The name or the key of an index that the operation cannot run without.
    pub hint: Option<ValueRef<'u>>,
    /// Filters, sorts, projections, pipelines or commands, which can name indexes too.
    pub documents: [Option<DocRef<'u>>; 3],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CatchUp {
    Unnecessary,
    /// The planner could use a stale index, but the operation need not wait for it.
    Optional,
    Required,
}

impl<'u> IndexUsage<'u> {
    #[inline]
    pub fn from_query_spec(collection: &'u str, spec: QuerySpec<'u>) -> Self {
        let documents = [spec.filter, spec.sort, spec.projection];
        Self { collection: Some(collection), hint: spec.hint, documents }
    }

    /// The usage of an operation that reads one index, given by name.
    #[inline]
    pub fn from_index_name(name: ValueRef<'u>) -> Self {
        Self { hint: Some(name), ..Self::default() }
    }

    #[inline]
    pub fn get_catch_up(&self, source: ExecutionContext<'_>) -> Result<CatchUp> {
        let mut catch_up = CatchUp::Unnecessary;
        for collection in source.catalog.list_collections_with_deferred_indexes() {
            let is_planned = self.collection.map(|name| name == collection.name);
            for index in collection.secondary_indexes() {
                if index.get_implementation().is_none() || !index.is_stale(source.storage)? {
                    continue;
                }
                if is_planned != Some(false) && self.hint.is_some_and(|it| matches_hint(index, it))
                    || self.documents.iter().flatten().any(|it| requires_index(*it, index))
                {
                    return Ok(CatchUp::Required);
                }
                if is_planned == Some(true) {
                    catch_up = CatchUp::Optional;
                }
            }
        }
        Ok(catch_up)
    }
}

/// Whether `document` names `index`, or has an operator that needs its hierarchy or its postings.
fn requires_index(document: DocRef<'_>, index: &IndexEntry) -> bool {
    document.iter().any(|(name, value)| match name {
        b"hint" | b"queryView" if matches_hint(index, value) => true,
        b"$descendantOf" | b"$subtreeOf" | b"$ancestorOf" | b"$tree" | b"$meta" => {
            index.get_hierarchy().is_some()
        }
        b"$text" => index.get_implementation().is_some_and(|it| it.text_searcher().is_some()),
        _ => {
            (value.is_array() || value.as_document().is_some())
                && requires_index(DocRef::stored(value.payload()), index)
        }
    })
}
