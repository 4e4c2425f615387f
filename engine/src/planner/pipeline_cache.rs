//! Plans pipelines through the plan cache: whole pipelines by their shape, and the pipeline of a
//! correlated `$lookup` once for all its documents.

use bson::oid::ObjectId;
use bson::spec::ElementType;
use cladedb_index::{DocRef, Result, Value, ValueRef};
use smallvec::SmallVec;

use super::pipeline_rewrite::{move_stages_before_joins, prepend_filter, take_leading_query};
use super::plan_cache::{CachedQuery, IntoCachedQuery, PlannedQuery, count_expression_regexes};
use crate::query::Filter;
use crate::query::pipeline::{self, Lookup, Stage};
use crate::query::prepared::Hint;
use crate::query::shape_cache::{
    CacheSource, MAX_CACHED_DOCUMENT_BYTES, Parameter, REGEX_WEIGHT, ShapeWriter,
};
use crate::query::timestamp::contains_timestamp;

/// The first bytes of shapes, which differ from that of a query's shape.
const PIPELINE_TAG: u8 = 0xFE;
const CORRELATED_TAG: u8 = 0xFF;

/// Turns the leading stages into a query.
pub(crate) fn plan_stages(stages: Vec<Stage>, hint: Option<Hint>) -> PlannedQuery {
    let mut stages = move_stages_before_joins(stages).into_iter().peekable();
    let query = take_leading_query(&mut stages, hint);
    PlannedQuery::new(query, stages.collect())
}

/// A pipeline with its options, unparsed.
#[derive(Clone, Copy)]
pub(crate) struct PipelineSpec<'a> {
    pub stages: ValueRef<'a>,
    pub hint: Option<ValueRef<'a>>,
    pub collation: Option<ValueRef<'a>>,
}

impl IntoCachedQuery for PipelineSpec<'_> {
    fn into_cached_query(self, collection: &str) -> Result<CachedQuery> {
        CachedQuery::acquire(&PipelineCacheSource { collection, spec: self })
    }
}

/// The parameters are those of a first `$match`. Every other stage is part of the shape.
struct PipelineCacheSource<'a> {
    collection: &'a str,
    spec: PipelineSpec<'a>,
}

impl<'a> CacheSource for PipelineCacheSource<'a> {
    type Parsed = PlannedQuery;
    type Parameters = SmallVec<[Parameter<'a>; 4]>;

    fn write_shape(&self, shape: &mut Vec<u8>) -> Option<Self::Parameters> {
        let PipelineSpec { stages, hint, collation } = self.spec;
        let length = stages.payload().len() + hint.map_or(0, |hint| hint.payload().len());
        // The parser replaces `$$NOW` with the current time.
        if collation.is_some()
            || length > MAX_CACHED_DOCUMENT_BYTES
            || stages.payload().array_windows().any(|window| window == b"$$NOW")
        {
            return None;
        }
        shape.push(PIPELINE_TAG);
        let (mut writer, mut stages) = (ShapeWriter::new(shape), stages.as_array()?.peekable());
        let filter = stages.peek().and_then(|stage| get_match_filter(*stage));
        writer.write_filter(filter.unwrap_or(DocRef::EMPTY), 0)?;
        writer.write_optional(Some(filter.is_some().into()));
        stages.skip(filter.is_some().into()).for_each(|stage| writer.write_optional(Some(stage)));
        writer.write_optional(None);
        writer.write_optional(hint);
        let parameters = writer.parameters;
        shape.extend_from_slice(self.collection.as_bytes());
        Some(parameters)
    }

    fn parse(&self) -> Result<PlannedQuery> {
        let stages = pipeline::parse(self.spec.stages, self.spec.collation)?;
        Ok(plan_stages(stages, self.spec.hint.map(Hint::parse).transpose()?))
    }

    fn get_weight(
        &self,
        parsed: &mut PlannedQuery,
        parameters: &Self::Parameters,
    ) -> Option<usize> {
        let weight = 1 + REGEX_WEIGHT * count_expression_regexes(self.spec.stages, true);
        parsed.query.filter.accepts_parameters(parameters).then_some(weight)
    }

    fn bind_parameters(&self, parsed: &mut PlannedQuery, parameters: &Self::Parameters) {
        parsed.bind_parameters(parameters);
        debug_assert_eq!(
            format!("{:?}", Some(&parsed.query)),
            format!("{:?}", self.parse().ok().map(|it| it.query)),
            "the cached pipeline differs from a new parse"
        );
    }
}

fn get_match_filter(stage: ValueRef<'_>) -> Option<DocRef<'_>> {
    let mut fields = stage.as_document()?.iter();
    let (Some((b"$match", filter)), None) = (fields.next(), fields.next()) else { return None };
    filter.as_document()
}

/// The pipeline of a `$lookup`, parsed with a unique marker in place of each variable.
pub(crate) struct CorrelatedPlan {
    id: ObjectId,
    template: PlannedQuery,
    /// For each [constant](Filter::for_each_constant) of the leading filter, the number of the
    /// variable that it stands for. The value of the local field is the last variable.
    variable_numbers: Vec<Option<usize>>,
}

impl CorrelatedPlan {
    /// Returns `None` unless every use of a variable is a constant of the leading filter.
    pub fn build(lookup: &Lookup) -> Option<Self> {
        if lookup.collation.is_some() {
            return None;
        }
        let (variable_count, reference_count) = lookup.count_variables();
        let markers: Vec<Value> = (0..=variable_count).map(|_| ObjectId::new().into()).collect();
        let variables = markers[..variable_count].iter().cloned().map(Some).collect();
        let mut stages = lookup.parse_stages(variables).ok()?;
        if let Some((_, foreign)) = &lookup.fields {
            prepend_filter(
                &mut stages,
                Filter::equals(foreign.clone(), markers[variable_count].as_ref()),
            );
        }
        let mut template = plan_stages(stages, None);
        let (mut variable_numbers, mut found_count) = (Vec::new(), 0);
        template.query.filter.for_each_constant(&mut |constant, is_in_expression| {
            let number = markers.iter().position(|marker| marker == constant);
            found_count += usize::from(is_in_expression && number.is_some());
            variable_numbers.push(number);
        });
        (found_count == reference_count).then(|| Self {
            id: ObjectId::new(),
            template,
            variable_numbers,
        })
    }

    /// The query for one document. Returns `None` if a value would be parsed differently from a
    /// marker, or if `local_values` has several.
    pub fn bind_variables(
        &self,
        variables: &[Option<Value>],
        local_values: &[Value],
    ) -> Result<Option<CachedQuery>> {
        let is_bindable = |value: &ValueRef<'_>| {
            !matches!(value.element_type(), ElementType::Array | ElementType::Undefined)
                && !contains_timestamp(*value)
        };
        let values = variables.iter().map(Option::as_ref).chain(local_values.iter().map(Some));
        let values: Option<SmallVec<_>> =
            values.map(|it| it.map(Value::as_ref).filter(is_bindable)).collect();
        let values = values.filter(|_| local_values.len() <= 1);
        values
            .map(|values| CachedQuery::acquire(&CorrelatedCacheSource { plan: self, values }))
            .transpose()
    }
}

struct CorrelatedCacheSource<'a> {
    plan: &'a CorrelatedPlan,
    values: SmallVec<[ValueRef<'a>; 4]>,
}

impl CacheSource for CorrelatedCacheSource<'_> {
    type Parsed = PlannedQuery;
    type Parameters = ();

    fn write_shape(&self, shape: &mut Vec<u8>) -> Option<()> {
        shape.push(CORRELATED_TAG);
        shape.extend_from_slice(&self.plan.id.bytes());
        Some(())
    }

    fn parse(&self) -> Result<PlannedQuery> {
        let PlannedQuery { query, later_stages, .. } = &self.plan.template;
        let mut parsed = PlannedQuery::new(query.clone(), later_stages.clone());
        self.bind_parameters(&mut parsed, &());
        Ok(parsed)
    }

    fn get_weight(&self, parsed: &mut PlannedQuery, (): &()) -> Option<usize> {
        Some(1 + REGEX_WEIGHT * parsed.query.filter.count_compiled_regexes())
    }

    fn bind_parameters(&self, parsed: &mut PlannedQuery, (): &()) {
        let mut numbers = self.plan.variable_numbers.iter();
        parsed.query.filter.for_each_constant(&mut |constant, _| {
            if let Some(&Some(number)) = numbers.next() {
                *constant = self.values[number].into();
            }
        });
    }
}
