//! The plan cache: parsed queries and their plans, by collection name and query shape.
//!
//! A cached query behaves exactly as a newly parsed one, for three reasons:
//!
//! - The key holds every field of [`QuerySpec`] except `skip`, `limit` and the filter's parameters.
//!   It is built by exhaustive destructuring, so a new field does not compile until it is handled.
//! - A debug build compares each cache hit with a new parse.
//! - A plan is valid for one generation of the catalog, and holds nothing that depends on data.

use std::cell::RefCell;
use std::thread::LocalKey;

use cladedb_index::{DocRef, Result, ValueRef};
use smallvec::SmallVec;

use super::physical_plan::PhysicalPlan;
use crate::catalog::CollectionEntry;
use crate::query::pipeline::Stage;
use crate::query::prepared::{Query, QuerySpec};
use crate::query::shape_cache::{
    CacheGuard, CacheSource, Cacheable, MAX_CACHED_DOCUMENT_BYTES, Parameter, REGEX_WEIGHT,
    ShapeCache, ShapeWriter,
};

/// A parsed query and its most recent plan.
pub(crate) struct PlannedQuery {
    pub query: Query,
    /// In a pipeline, the stages that read the results of the query.
    pub later_stages: Vec<Stage>,
    plan: Option<PhysicalPlan>,
}

pub(crate) type CachedQuery = CacheGuard<PlannedQuery>;

impl PlannedQuery {
    #[inline]
    pub fn new(query: Query, later_stages: Vec<Stage>) -> Self {
        Self { query, later_stages, plan: None }
    }

    #[inline]
    pub(super) fn bind_parameters(&mut self, parameters: &[Parameter<'_>]) {
        if self.query.filter.bind_parameters(parameters) {
            self.plan = None;
        }
    }

    /// Returns the query with its plan for `collection`, which is built unless it is current.
    #[inline]
    pub fn get_or_build_plan(
        &mut self,
        collection: &CollectionEntry,
        generation: u64,
    ) -> Result<(&Query, &PhysicalPlan)> {
        let Self { query, plan, .. } = self;
        plan.take_if(|plan| plan.generation != generation);
        let plan = match plan {
            Some(plan) => plan,
            None => plan.insert(PhysicalPlan::build(query, collection, generation)?),
        };
        Ok((query, plan))
    }
}

impl Cacheable for PlannedQuery {
    #[inline(always)]
    fn get_cache() -> &'static LocalKey<RefCell<ShapeCache<Self>>> {
        thread_local!(static CACHE: RefCell<ShapeCache<PlannedQuery>> = const { ShapeCache::new() });
        &CACHE
    }
}

/// A query in any form from which the executor can run it.
pub(crate) trait IntoCachedQuery {
    fn into_cached_query(self, collection: &str) -> Result<CachedQuery>;
}

impl IntoCachedQuery for QuerySpec<'_> {
    #[inline]
    fn into_cached_query(self, collection: &str) -> Result<CachedQuery> {
        CachedQuery::acquire(&QueryCacheSource { collection, spec: self })
    }
}

impl IntoCachedQuery for Query {
    #[inline]
    fn into_cached_query(self, _collection: &str) -> Result<CachedQuery> {
        Ok(CachedQuery::new_uncached(PlannedQuery::new(self, Vec::new())))
    }
}

impl IntoCachedQuery for CachedQuery {
    #[inline]
    fn into_cached_query(self, _collection: &str) -> Result<CachedQuery> {
        Ok(self)
    }
}

/// Counts the expression operators in `value` that hold a regex, and with `includes_filters` the
/// regexes of filters too.
pub(super) fn count_expression_regexes(value: ValueRef<'_>, includes_filters: bool) -> usize {
    let is_container = value.is_array() || value.as_document().is_some();
    let fields = if is_container { DocRef::stored(value.payload()) } else { DocRef::EMPTY };
    let count_in_field = |(name, value): (&[u8], ValueRef<'_>)| {
        let is_filter_regex = name == b"$regex" || value.as_regex().is_some();
        let is_counted =
            if is_filter_regex { includes_filters } else { name.starts_with(b"$regex") };
        usize::from(is_counted) + count_expression_regexes(value, includes_filters)
    };
    fields.iter().map(count_in_field).sum()
}

struct QueryCacheSource<'a> {
    collection: &'a str,
    spec: QuerySpec<'a>,
}

impl<'a> CacheSource for QueryCacheSource<'a> {
    type Parsed = PlannedQuery;
    type Parameters = SmallVec<[Parameter<'a>; 4]>;

    #[inline]
    fn write_shape(&self, shape: &mut Vec<u8>) -> Option<Self::Parameters> {
        let QuerySpec { filter, sort, projection, hint, collation, skip: _, limit: _ } = self.spec;
        let filter = filter.unwrap_or(DocRef::EMPTY);
        let literals = [sort.map(ValueRef::from), projection.map(ValueRef::from), hint, collation];
        let literal_bytes: usize = literals.iter().flatten().map(|it| it.payload().len()).sum();
        if filter.as_bytes().len() + literal_bytes > MAX_CACHED_DOCUMENT_BYTES {
            return None;
        }
        let mut writer = ShapeWriter::new(shape);
        writer.write_filter(filter, 0)?;
        literals.into_iter().for_each(|literal| writer.write_optional(literal));
        let parameters = writer.parameters;
        shape.extend_from_slice(self.collection.as_bytes());
        Some(parameters)
    }

    fn parse(&self) -> Result<PlannedQuery> {
        Ok(PlannedQuery::new(self.spec.parse()?, Vec::new()))
    }

    fn get_weight(
        &self,
        parsed: &mut PlannedQuery,
        parameters: &Self::Parameters,
    ) -> Option<usize> {
        let Query { filter, collation, .. } = &mut parsed.query;
        let documents = [self.spec.filter, self.spec.projection].into_iter().flatten();
        let in_expressions: usize =
            documents.map(|it| count_expression_regexes(it.into(), false)).sum();
        let weight = 1 + REGEX_WEIGHT * (filter.count_compiled_regexes() + in_expressions);
        let (is_accepted, _) = filter
            .edit_without_collation(collation.as_ref(), |it| it.accepts_parameters(parameters));
        is_accepted.then_some(weight)
    }

    #[inline]
    fn bind_parameters(&self, parsed: &mut PlannedQuery, parameters: &Self::Parameters) {
        (parsed.query.skip, parsed.query.limit) = (self.spec.skip, self.spec.limit);
        let Query { filter, collation, .. } = &mut parsed.query;
        let (has_variant_changed, has_collation_changed) =
            filter.edit_without_collation(collation.as_ref(), |it| it.bind_parameters(parameters));
        if has_variant_changed || has_collation_changed {
            parsed.plan = None;
        }
        debug_assert_eq!(
            format!("{:?}", Some(&parsed.query)),
            format!("{:?}", self.spec.parse().ok()),
            "the cached query differs from a new parse"
        );
    }
}
