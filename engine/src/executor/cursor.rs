//! Opens the operators of a query, iterates over its results, and applies its sort, skip, limit and
//! projection.

use cladedb_index::key::Collation;
use cladedb_index::{DocRef, Result, RowId};

use super::node_properties::NodePropertyCache;
use super::plan_description::PlanDescriptions;
use super::row_operators::batch_filter::DocumentBatch;
use super::row_operators::fetch::{Fetch, Prefetch, ResidualFilter};
use super::row_operators::sort::RowSorter;
use super::row_operators::text_ranking::{get_ranking_limit, rank_rows};
use crate::catalog::{CollectionEntry, ExecutionContext};
use crate::planner::binder::BoundQuery;
use crate::planner::candidate_plan::{AccessPaths, OutputKind};
use crate::planner::instantiation::{PlanningOptions, instantiate_plan};
use crate::planner::plan_cache::CachedQuery;
use crate::query::{MetaProperty, no_meta};

const MIN_SORT_BATCH_ROWS: u64 = 32;

/// The results of a query. It ends at its first error.
pub(crate) struct QueryCursor<'a> {
    planned: CachedQuery,
    bound: BoundQuery<'a>,
    collection: Option<&'a CollectionEntry>,
    /// `None` if the collection does not exist, or only `known_count` is needed.
    fetch: Option<Fetch<'a>>,
    /// Until the matches have been sorted, how many fields of the order they already follow.
    unsorted: Option<usize>,
    /// The number of matches, where an index knows it.
    known_count: Option<u64>,
    batch: DocumentBatch<'a>,
    next: usize,
    to_skip: u64,
    /// How many more may enter a batch.
    remaining: u64,
    examined_to_sort: Option<u64>,
    /// The keys and documents that a plan examined before it exceeded its row budget.
    examined_before_fallback: (u64, u64),
    projected: Vec<u8>,
    node_properties: NodePropertyCache<'a>,
}

impl<'a> QueryCursor<'a> {
    /// Binds the query and opens its plan. `descriptions` receives the candidates.
    pub(super) fn open(
        source: ExecutionContext<'a>,
        collection: &str,
        planned: CachedQuery,
        output_kind: OutputKind,
        descriptions: Option<&mut PlanDescriptions>,
    ) -> Result<Box<Self>> {
        let is_count = output_kind == OutputKind::Count;
        let mut cursor = Box::new(Self {
            bound: BoundQuery::bind(source, collection, &planned.query, is_count)?,
            collection: source.catalog.collection(collection),
            fetch: None,
            unsorted: None,
            known_count: None,
            batch: DocumentBatch::default(),
            next: 0,
            to_skip: planned.query.skip,
            remaining: planned.query.limit.unwrap_or(u64::MAX),
            examined_to_sort: None,
            examined_before_fallback: (0, 0),
            projected: Vec::new(),
            node_properties: NodePropertyCache::default(),
            planned,
        });
        let is_explained = descriptions.is_some();
        cursor.open_plan(
            PlanningOptions { output_kind, is_explained, is_fallback: false },
            descriptions,
        )?;
        Ok(cursor)
    }

    fn open_plan(
        &mut self,
        options: PlanningOptions,
        descriptions: Option<&mut PlanDescriptions>,
    ) -> Result<()> {
        let Some(collection) = self.collection else { return Ok(()) };
        let generation = self.bound.source.catalog.get_generation();
        let (query, plan) = self.planned.get_or_build_plan(collection, generation)?;
        let mut access_paths = AccessPaths::new();
        let instance =
            instantiate_plan((query, plan), collection, &self.bound, options, &mut access_paths)?;
        let chosen = &instance.chosen;
        if let Some(descriptions) = descriptions {
            descriptions.describe(query, &access_paths, chosen, &instance.candidates);
        }
        self.unsorted = chosen.needs_sort.then_some(chosen.sorted_fields);
        let is_settled = chosen.settled.trailing_ones() as usize >= query.filter.clauses().len();
        if options.output_kind == OutputKind::Count && is_settled && chosen.probe_inputs.is_empty()
        {
            let properties = chosen.driving_input.map(|position| access_paths[position].properties);
            self.known_count = properties
                .map_or(Some(instance.document_count), |it| it.is_counted.then_some(it.rows));
        }
        if self.known_count.is_none() {
            let context = collection.context(self.bound.source.storage);
            let BoundQuery { source, traversals, .. } = &self.bound;
            if self.unsorted.is_some()
                && let Some(limit) = get_ranking_limit(
                    query,
                    traversals,
                    (&access_paths, chosen),
                    source.memory_budget,
                )
            {
                let rows = rank_rows(context, query, traversals, limit)?;
                (self.fetch, self.unsorted) = (Some(Fetch::from_matches(context, rows)), None);
                return Ok(());
            }
            self.fetch = Some(Fetch::open(
                context,
                &mut access_paths,
                chosen,
                query,
                &self.bound.traversals,
            )?);
        }
        Ok(())
    }

    /// Replaces a plan that exceeded its row budget. Every plan of a sorted query has the same order,
    /// so the new one skips the results that were already returned.
    #[cold]
    fn open_fallback_plan(&mut self) -> Result<()> {
        if let Some(fetch) = &self.fetch {
            self.examined_before_fallback = (fetch.keys_examined(), fetch.documents_examined);
        }
        let query = &self.planned.query;
        self.to_skip = query.skip.saturating_add(query.limit.unwrap_or(u64::MAX) - self.remaining);
        let output_kind = OutputKind::Documents;
        self.open_plan(
            PlanningOptions { output_kind, is_explained: false, is_fallback: true },
            None,
        )
    }

    /// The next result as it is stored, whatever the projection.
    #[inline]
    pub fn next_stored(&mut self) -> Result<Option<(RowId, DocRef<'a>)>> {
        if self.next == self.batch.rows.len() && !self.refill_batch(Prefetch::Documents)? {
            return Ok(None);
        }
        self.next += 1;
        Ok(Some((self.batch.rows[self.next - 1], self.batch.documents[self.next - 1])))
    }

    /// The next result, projected.
    #[inline]
    pub fn next_projected(&mut self) -> Result<Option<DocRef<'_>>> {
        match self.next_stored()? {
            Some((row, document)) => self.project(row, document).map(Some),
            None => Ok(None),
        }
    }

    /// Applies the projection to the document in a row.
    #[inline]
    pub fn project<'s>(&'s mut self, row: RowId, document: DocRef<'s>) -> Result<DocRef<'s>> {
        let Some(projection) = &self.planned.query.projection else { return Ok(document) };
        let position = if projection.needs_position() { self.position(document)? } else { None };
        let meta = |meta: &MetaProperty| match (meta, self.bound.tree) {
            (MetaProperty::Node(property), Some(tree)) => {
                self.node_properties.compute_property(self.bound.source, tree, row, property)
            }
            (MetaProperty::TextScore, _) => Ok(self.bound.compute_text_score(row)?.into()),
            _ => no_meta(meta),
        };
        projection.apply(document, position, &meta, &mut self.projected)?;
        Ok(DocRef::stored(&self.projected))
    }

    /// Returns the `textScore` of a result.
    pub fn compute_text_score(&self, row: RowId) -> Result<f64> {
        self.bound.compute_text_score(row)
    }

    pub(super) fn get_collation(&self) -> Option<&Collation> {
        self.planned.query.collation.as_ref()
    }

    /// What a positional `$` stands for in a result.
    pub fn position(&self, document: DocRef<'_>) -> Result<Option<usize>> {
        self.planned
            .query
            .filter
            .position(document, &|traversal, id| self.bound.traversals.contains(traversal, id))
    }

    pub(super) fn count(&mut self) -> Result<u64> {
        if let Some(count) = self.known_count {
            return Ok(count.saturating_sub(self.to_skip).min(self.remaining));
        }
        let mut count = 0;
        while self.refill_batch(Prefetch::RowIds)? {
            count += self.batch.rows.len() as u64;
        }
        Ok(count)
    }

    /// The index entries and the documents read so far.
    pub(super) fn get_examined_counts(&self) -> (u64, u64) {
        let Some(fetch) = &self.fetch else { return (0, 0) };
        let tests: u64 = self.bound.traversals.0.iter().map(|bound| bound.tests.get()).sum();
        let (keys, documents) = self.examined_before_fallback;
        let examined_documents = self.examined_to_sort.unwrap_or(fetch.documents_examined);
        (keys + fetch.keys_examined() + tests, documents + examined_documents)
    }

    /// Makes the next batch, and returns whether it has anything.
    fn refill_batch(&mut self, prefetch: Prefetch) -> Result<bool> {
        self.next = 0;
        self.batch.rows.clear();
        if self.remaining > 0 {
            self.fill_batch(prefetch).inspect_err(|_| {
                self.batch.rows.clear();
                self.remaining = 0;
            })?;
        }
        let filled = self.batch.rows.len() as u64;
        self.remaining = if filled == 0 { 0 } else { self.remaining - filled };
        Ok(filled > 0)
    }

    fn fill_batch(&mut self, prefetch: Prefetch) -> Result<()> {
        self.read_plan_batch(prefetch)?;
        if self.batch.rows.is_empty() && self.fetch.as_ref().is_some_and(Fetch::is_over_budget) {
            self.open_fallback_plan()?;
            self.read_plan_batch(prefetch)?;
        }
        Ok(())
    }

    fn read_plan_batch(&mut self, prefetch: Prefetch) -> Result<()> {
        let Some(fetch) = &mut self.fetch else { return Ok(()) };
        let (query, BoundQuery { source, traversals, tree }) = (&self.planned.query, &self.bound);
        let residual_filter = ResidualFilter { clauses: query.filter.clauses(), traversals };
        let batch = &mut self.batch;
        if let Some(sorted_fields) = self.unsorted.take() {
            let (sort, row_limit) = (query.sort.clone().unwrap_or_default(), query.get_row_limit());
            let text =
                sort.uses_text_score().then(|| traversals.require_text().cloned()).transpose()?;
            let mut sorter =
                RowSorter::new(sort, *tree, text, sorted_fields, row_limit, source.memory_budget);
            // Where the first fields are in order, the sort ends soon after its limit.
            let size = row_limit
                .filter(|_| sorted_fields > 0)
                .map_or(u64::MAX, |it| it.max(MIN_SORT_BATCH_ROWS));
            let mut needs_more_rows = true;
            while needs_more_rows {
                fetch.next_batch(batch, size, Prefetch::Documents, residual_filter)?;
                needs_more_rows =
                    !batch.rows.is_empty() && sorter.push(&batch.rows, &batch.documents)?;
            }
            if batch.rows.is_empty() && fetch.is_over_budget() {
                return Ok(());
            }
            self.examined_to_sort = Some(fetch.documents_examined);
            fetch.reorder(sorter.finish(fetch.context)?);
        }
        while self.to_skip > 0 {
            fetch.next_batch(batch, self.to_skip, Prefetch::RowIds, residual_filter)?;
            if batch.rows.is_empty() {
                return Ok(());
            }
            self.to_skip -= batch.rows.len() as u64;
        }
        fetch.next_batch(batch, self.remaining, prefetch, residual_filter)
    }
}
