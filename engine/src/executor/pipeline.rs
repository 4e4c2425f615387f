//! Runs aggregation pipelines.
//!
//! The leading stages become one planned query, and each later one an operator that reads
//! the one before it. Only `$sort`, `$group` and `$facet` hold more than one document. Past the
//! memory budget, the first two spill.

use bson::{Document, doc};
use cladedb_index::{DocBuilder, DocRef, Error, Result, ValueRef};

use super::document_operators::facet::BufferedDocuments;
use super::document_operators::filter::FilterOperator;
use super::document_operators::graph_lookup::GraphSearch;
use super::document_operators::group::GroupOperator;
use super::document_operators::join_probe::AdaptiveJoinProbe;
use super::document_operators::limit::LimitOperator;
use super::document_operators::lookup::{
    JoinMethod, LookupOperator, check_joined_size, get_local_values, write_joined,
};
use super::document_operators::map::MapOperator;
use super::document_operators::operator::BoxedOperator;
use super::document_operators::query_source::QuerySource;
use super::document_operators::sort::SortOperator;
use super::document_operators::summary::find_summary;
use super::document_operators::union_with::UnionWithOperator;
use super::document_operators::unwind::UnwindOperator;
use super::explain::explain_count;
use crate::catalog::ExecutionContext;
use crate::planner::binder::BoundTraversals;
use crate::planner::pipeline_cache::{CorrelatedPlan, plan_stages};
use crate::planner::pipeline_rewrite::{StageQueue, prepend_filter, take_skip_and_limit};
use crate::planner::plan_cache::{CachedQuery, IntoCachedQuery};
use crate::query::no_meta;
use crate::query::pipeline::{Lookup, Stage, copy_with_value};
use crate::query::prepared::Hint;
use crate::query::{Filter, as_compared, check_size, overwrite};

/// The results of a pipeline. It ends at its first error.
pub(crate) struct Pipeline<'a> {
    stream: BoxedOperator<'a>,
    has_ended: bool,
}

impl<'a> Pipeline<'a> {
    pub fn open(
        source: ExecutionContext<'a>,
        collection: &str,
        pipeline: impl IntoCachedQuery,
    ) -> Result<Self> {
        let planned = pipeline.into_cached_query(collection)?;
        Ok(Self { stream: open_planned_pipeline(source, collection, planned)?, has_ended: false })
    }

    #[inline]
    pub fn next_document(&mut self) -> Result<Option<DocRef<'_>>> {
        if std::mem::replace(&mut self.has_ended, true) || !self.stream.advance()? {
            return Ok(None);
        }
        let document = self.stream.current();
        check_size(document.get_bson_len())?;
        self.has_ended = false;
        Ok(Some(document))
    }
}

/// Runs the query that the leading stages become and describes it, with the number of stages
/// that come after it.
pub(crate) fn explain(
    source: ExecutionContext<'_>,
    collection: &str,
    pipeline: impl IntoCachedQuery,
) -> Result<Document> {
    let mut query = pipeline.into_cached_query(collection)?;
    let mut stages = get_later_stages(&mut query);
    let mut explanation = match find_summary(source, collection, &query.query, stages.peek())? {
        Some(summary) => {
            stages.next();
            let mut explanation = explain_count(source, collection, query)?;
            explanation.extend(
                summary.index.map(|index| doc! { "rollupIndex": index }).unwrap_or_default(),
            );
            explanation
        }
        None => crate::executor::explain::explain(source, collection, query)?,
    };
    explanation.insert("laterStages", stages.map(|stage| stage.name()).collect::<Vec<_>>());
    Ok(explanation)
}

fn open_pipeline<'a>(
    source: ExecutionContext<'a>,
    collection: &str,
    stages: Vec<Stage>,
    hint: Option<Hint>,
) -> Result<BoxedOperator<'a>> {
    open_planned_pipeline(source, collection, CachedQuery::new_uncached(plan_stages(stages, hint)))
}

/// The operators consume their stages, so those of a cached pipeline are copied.
fn get_later_stages(planned: &mut CachedQuery) -> StageQueue {
    let stages = match planned.is_cached() {
        true => planned.later_stages.clone(),
        false => std::mem::take(&mut planned.later_stages),
    };
    stages.into_iter().peekable()
}

fn open_planned_pipeline<'a>(
    source: ExecutionContext<'a>,
    collection: &str,
    mut planned: CachedQuery,
) -> Result<BoxedOperator<'a>> {
    let mut stages = get_later_stages(&mut planned);
    let query = &planned.query;
    let is_filter_only = query.sort.is_none()
        && query.projection.is_none()
        && query.skip == 0
        && query.limit.is_none();
    let input: BoxedOperator<'a> = if let Some(Stage::Facet(facets)) =
        stages.next_if(|stage| is_filter_only && matches!(stage, Stage::Facet(_)))
    {
        // Each facet becomes a planned query of its own, so the input is not buffered.
        let facets = facets.into_iter().map(|(name, mut stages)| {
            prepend_filter(&mut stages, query.filter.clone());
            (name, open_pipeline(source, collection, stages, query.hint.clone()))
        });
        Box::new(BufferedDocuments::from_facets(facets)?)
    } else if let Some(summary) = find_summary(source, collection, query, stages.peek())? {
        stages.next();
        Box::new(summary)
    } else {
        Box::new(QuerySource::new(source, collection, planned)?)
    };
    open_stages(source, collection, input, stages)
}

fn open_stages<'a>(
    source: ExecutionContext<'a>,
    collection: &str,
    mut input: BoxedOperator<'a>,
    mut stages: StageQueue,
) -> Result<BoxedOperator<'a>> {
    while let Some(stage) = stages.next() {
        input = open_stage(source, collection, input, stage, &mut stages)?;
    }
    Ok(input)
}

/// Opens `stage`, together with any of the `later` ones that it can do the work of.
fn open_stage<'a>(
    source: ExecutionContext<'a>,
    collection: &str,
    input: BoxedOperator<'a>,
    stage: Stage,
    later: &mut StageQueue,
) -> Result<BoxedOperator<'a>> {
    let make_position_error = |what: &str| {
        Error::InvalidArgument(format!(
            "{what} needs documents as they are stored, so it must come at the start of a pipeline, \
             in the order $match, $sort, $skip and $limit, $project"
        ))
    };
    Ok(match stage {
        Stage::Match(filter) if filter.has_text() => return Err(make_position_error("$text")),
        Stage::Match(filter) => {
            let traversals = BoundTraversals::bind(source, collection, &filter)?;
            Box::new(FilterOperator { input, filter, traversals })
        }
        Stage::Project(projection) if projection.uses_meta() => {
            return Err(make_position_error("$meta"));
        }
        Stage::Project(projection) => MapOperator::boxed(input, move |document, out| {
            projection.apply(document, None, &no_meta, out)
        }),
        Stage::ReplaceRoot(root) => MapOperator::boxed(input, move |it, out| root.apply(it, out)),
        Stage::Sort(sort) if sort.uses_tree() => {
            return Err(make_position_error("a sort by $tree"));
        }
        Stage::Sort(sort) if sort.uses_text_score() => {
            return Err(make_position_error("a sort by textScore"));
        }
        Stage::Sort(sort) => {
            let (skip, limit) = take_skip_and_limit(later, 0, None);
            let row_limit = limit.map_or(u64::MAX, |limit| limit.saturating_add(skip));
            LimitOperator::boxed(
                Box::new(SortOperator::new(input, sort, row_limit, source)),
                (skip, limit),
            )
        }
        Stage::Skip(skip) => LimitOperator::boxed(input, take_skip_and_limit(later, skip, None)),
        Stage::Limit(limit) => {
            LimitOperator::boxed(input, take_skip_and_limit(later, 0, Some(limit)))
        }
        Stage::Unwind(unwind) => Box::new(UnwindOperator::new(input, unwind)),
        Stage::Group(group) => Box::new(GroupOperator::new(input, group, source)),
        Stage::Lookup(lookup) => match (lookup.has_pipeline(), lookup.fields.clone()) {
            (false, Some((local, foreign))) => {
                let probe = Box::new(
                    AdaptiveJoinProbe::new(source, &lookup.from, foreign)
                        .with_collation(lookup.collation),
                );
                Box::new(LookupOperator::new(
                    source,
                    input,
                    JoinMethod::Equal(local, probe),
                    lookup.into,
                    later,
                ))
            }
            _ => open_pipeline_lookup(source, input, *lookup),
        },
        Stage::Facet(facets) => {
            let documents = BufferedDocuments::from_input(input, source.memory_budget)?;
            let facets = facets.into_iter().map(|(name, stages)| {
                let stages = stages.into_iter().peekable();
                (name, open_stages(source, collection, Box::new(documents.clone()), stages))
            });
            Box::new(BufferedDocuments::from_facets(facets)?)
        }
        Stage::UnionWith(other, stages) => {
            let next_input = Some(open_pipeline(source, &other, stages, None)?);
            Box::new(UnionWithOperator { input, next_input })
        }
        Stage::GraphLookup(lookup) => {
            let into = lookup.into.clone();
            let search = JoinMethod::Graph(Box::new(GraphSearch::new(source, *lookup)?));
            Box::new(LookupOperator::new(source, input, search, into, later))
        }
    })
}

/// A `$lookup` that runs a pipeline for each document, or once if it depends on none.
fn open_pipeline_lookup<'a>(
    source: ExecutionContext<'a>,
    input: BoxedOperator<'a>,
    lookup: Lookup,
) -> BoxedOperator<'a> {
    let mut shared: Option<Vec<u8>> = None;
    let plan = lookup.is_correlated().then(|| CorrelatedPlan::build(&lookup)).flatten();
    MapOperator::boxed(input, move |document, out| {
        let run = |array: &mut DocBuilder| {
            let planned = plan_lookup_pipeline(&lookup, plan.as_ref(), document)?;
            let mut results = Pipeline::open(source, &lookup.from, planned)?;
            while let Some(result) = results.next_document()? {
                array.append_document("", result);
                check_joined_size(array, source.memory_budget)?;
            }
            Ok(())
        };
        if lookup.is_correlated() {
            return write_joined(document, &lookup.into, out, run);
        }
        if shared.is_none() {
            let mut array = DocBuilder::new_array();
            run(&mut array)?;
            shared = Some(array.finish());
        }
        let array = shared.as_deref().map(DocRef::stored).map(ValueRef::array);
        overwrite(out, |out| copy_with_value(document, &lookup.into, array, out))
    })
}

/// Binds the values of `document` to `plan`, or if that is not possible parses the pipeline with them.
fn plan_lookup_pipeline(
    lookup: &Lookup,
    plan: Option<&CorrelatedPlan>,
    document: DocRef<'_>,
) -> Result<CachedQuery> {
    let variables = lookup.evaluate_variables(document)?;
    let local_values =
        lookup.fields.iter().flat_map(|(local, _)| get_local_values(document, local));
    let local_values: Vec<_> = local_values.map(|value| as_compared(value).into()).collect();
    if let Some(plan) = plan
        && let Some(planned) = plan.bind_variables(&variables, &local_values)?
    {
        return Ok(planned);
    }
    let mut stages = lookup.parse_stages(variables)?;
    if let Some((_, foreign)) = &lookup.fields {
        let filter = Filter::one_of(foreign.clone(), local_values);
        prepend_filter(&mut stages, filter.with_collation(lookup.collation.as_ref()));
    }
    Ok(CachedQuery::new_uncached(plan_stages(stages, None)))
}
