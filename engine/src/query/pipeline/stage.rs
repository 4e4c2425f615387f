//! Pipeline stages and their parser. A `$lookup` contains stages, so it is defined here too.

use cladedb_index::key::Collation;
use cladedb_index::{DocBuilder, DocRef, Error, Path, Result, Value, ValueRef};

use super::bucket::{parse_bucket, parse_sort_by_count};
use super::group::GroupSpec;
use super::join::GraphLookup;
use super::unwind::Unwind;
use crate::query::expression::{
    Bindings, Context, Expression, UNBOUND_MARKER, bind_collation, get_bound_collation, plain_name,
    variable_name,
};
use crate::query::filter::Filter;
use crate::query::operand::{
    array_operand, count_operand, document_operand, make_invalid_argument, make_operand_error,
    name_text, one_or_many, options, path_operand, required, string_operand,
};
use crate::query::projection::{Projection, ProjectionDialect};
use crate::query::sort::Sort;

/// Each stage of a run, and of the `$lookup` pipelines inside it, takes a frame of the stack.
const MAX_STAGES: usize = 200;

#[derive(Clone, Debug)]
pub(crate) enum Stage {
    Match(Filter),
    /// `$project`, `$addFields`, `$set` and `$unset`.
    Project(Projection),
    ReplaceRoot(NewRoot),
    Sort(Sort),
    Skip(u64),
    Limit(u64),
    Unwind(Unwind),
    /// `$group` and `$count`.
    Group(GroupSpec),
    Lookup(Box<Lookup>),
    GraphLookup(Box<GraphLookup>),
    /// Each output field with its pipeline.
    Facet(Vec<(String, Vec<Stage>)>),
    /// The other collection, and the pipeline for its documents.
    UnionWith(String, Vec<Stage>),
}

impl Stage {
    /// What `explain` calls it.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Match(_) => "$match",
            Self::Project(_) => "$project",
            Self::ReplaceRoot(_) => "$replaceRoot",
            Self::Sort(_) => "$sort",
            Self::Skip(_) => "$skip",
            Self::Limit(_) => "$limit",
            Self::Unwind(_) => "$unwind",
            Self::Group(_) => "$group",
            Self::Lookup(_) => "$lookup",
            Self::GraphLookup(_) => "$graphLookup",
            Self::Facet(_) => "$facet",
            Self::UnionWith(..) => "$unionWith",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct NewRoot(Expression);

impl NewRoot {
    /// Replaces the contents of `out` with the document that takes the place of `document`.
    pub(crate) fn apply(&self, document: DocRef<'_>, out: &mut Vec<u8>) -> Result<()> {
        let root = self.0.evaluate(&Context::new(document))?;
        out.clear();
        out.extend_from_slice(document_operand("$replaceRoot", root.or_null())?.as_bytes());
        Ok(())
    }
}

/// Parses an array of stages. Each `$match` moves ahead of any `$sort` just before it, and joins
/// any `$match` there. `$$NOW` is the time of this call.
pub(crate) fn parse(pipeline: ValueRef<'_>, collation: Option<ValueRef<'_>>) -> Result<Vec<Stage>> {
    let bindings = &mut bind_collation(collation)?;
    bindings.push(("NOW".to_owned(), Some(bson::DateTime::now().into())));
    PipelineParser { bindings, stages_left: &mut { MAX_STAGES } }.stages(pipeline)
}

struct PipelineParser<'a> {
    bindings: Bindings<'a>,
    stages_left: &'a mut usize,
}

impl PipelineParser<'_> {
    fn stages(&mut self, pipeline: ValueRef<'_>) -> Result<Vec<Stage>> {
        let mut stages = Vec::new();
        for stage in array_operand("a pipeline", pipeline)? {
            *self.stages_left = self.stages_left.checked_sub(1).ok_or_else(|| {
                Error::LimitExceeded(format!("a pipeline can have at most {MAX_STAGES} stages"))
            })?;
            let mut fields = document_operand("a stage", stage)?.iter();
            let (Some((name, operand)), None) = (fields.next(), fields.next()) else {
                return Err(make_operand_error("a stage", "exactly one field", stage));
            };
            if let b"$bucket" | b"$sortByCount" = name {
                let parse = if name == b"$bucket" { parse_bucket } else { parse_sort_by_count };
                let (group, sort) = parse(operand, self.bindings)?;
                stages.extend([Stage::Group(group), Stage::Sort(sort)]);
                *self.stages_left = self.stages_left.saturating_sub(1);
                continue;
            }
            match self.stage(name_text(name)?, operand)? {
                Stage::Match(filter) => add_match(&mut stages, filter),
                // A projection does not change the score, and the score needs stored documents.
                Stage::Sort(sort) if sort.is_by_relevance() => {
                    let projections =
                        stages.iter().rev().take_while(|it| matches!(it, Stage::Project(_)));
                    stages.insert(stages.len() - projections.count(), Stage::Sort(sort));
                }
                stage => stages.push(stage),
            }
        }
        Ok(stages)
    }

    fn stage(&mut self, name: &str, operand: ValueRef<'_>) -> Result<Stage> {
        let bindings = self.bindings;
        let fields = || {
            let fields = operand.as_document().filter(|fields| !fields.is_empty());
            fields.ok_or_else(|| make_operand_error(name, "a document with a field", operand))
        };
        let new_root = |root| Ok(Stage::ReplaceRoot(NewRoot(Expression::parse(root, bindings)?)));
        Ok(match name {
            "$match" => {
                Stage::Match(Filter::parse_with(document_operand(name, operand)?, bindings)?)
            }
            "$project" => Stage::Project(Projection::parse_as(
                ProjectionDialect::Project,
                fields()?,
                bindings,
            )?),
            "$addFields" | "$set" => {
                let fields = document_operand(name, operand)?;
                Stage::Project(Projection::parse_as(
                    ProjectionDialect::AddFields,
                    fields,
                    bindings,
                )?)
            }
            "$unset" => Stage::Project(unset(operand)?),
            "$replaceWith" => return new_root(operand),
            "$replaceRoot" => {
                let [root] = options(name, operand, ["newRoot"])?;
                return new_root(required(name, "newRoot", root)?);
            }
            "$sort" => {
                Stage::Sort(Sort::parse(fields()?)?.with_collation(get_bound_collation(bindings)?))
            }
            "$skip" => Stage::Skip(count_operand(name, operand)?),
            "$limit" => match count_operand(name, operand)? {
                0 => return Err(make_operand_error(name, "a positive number", operand)),
                limit => Stage::Limit(limit),
            },
            "$unwind" => Stage::Unwind(Unwind::parse(operand)?),
            "$count" => Stage::Group(GroupSpec::count(plain_name(string_operand(name, operand)?)?)),
            "$group" => Stage::Group(GroupSpec::parse(fields()?, bindings)?),
            "$lookup" => Stage::Lookup(Box::new(Lookup::parse(operand, self)?)),
            "$graphLookup" => Stage::GraphLookup(Box::new(GraphLookup::parse(operand, bindings)?)),
            "$facet" => self.parse_facet(fields()?)?,
            "$unionWith" => {
                let [collection, pipeline] = match operand.as_str() {
                    Some(_) => [Some(operand), None],
                    None => options(name, operand, ["coll", "pipeline"])?,
                };
                let collection = string_operand("coll", required(name, "coll", collection)?)?;
                self.enter_nesting_level();
                let stages = pipeline.map(|pipeline| self.stages(pipeline)).transpose()?;
                Stage::UnionWith(collection.to_owned(), stages.unwrap_or_default())
            }
            _ => return Err(make_invalid_argument(format!("unknown pipeline stage {name}"))),
        })
    }

    fn parse_facet(&mut self, fields: DocRef<'_>) -> Result<Stage> {
        self.enter_nesting_level();
        let mut facets = Vec::new();
        for (name, pipeline) in fields {
            let stages = self.stages(pipeline)?;
            if stages.is_empty() || stages.iter().any(|stage| matches!(stage, Stage::Facet(_))) {
                return Err(make_operand_error(
                    "$facet",
                    "pipelines with a stage and no $facet",
                    pipeline,
                ));
            }
            facets.push((plain_name(name_text(name)?)?.to_owned(), stages));
        }
        Ok(Stage::Facet(facets))
    }

    /// Parsing a nested pipeline takes much more of the stack than running a stage does.
    fn enter_nesting_level(&mut self) {
        const STAGES_PER_LEVEL: usize = 10;
        *self.stages_left = self.stages_left.saturating_sub(STAGES_PER_LEVEL);
    }
}

fn add_match(stages: &mut Vec<Stage>, filter: Filter) {
    let sorts = stages.iter().rev().take_while(|stage| matches!(stage, Stage::Sort(_))).count();
    let at = stages.len() - sorts;
    match stages[..at].last_mut() {
        Some(Stage::Match(earlier)) => earlier.and(filter),
        _ => stages.insert(at, Stage::Match(filter)),
    }
}

fn unset(operand: ValueRef<'_>) -> Result<Projection> {
    let mut exclusion = DocBuilder::new();
    for path in one_or_many(operand) {
        exclusion.append(path_operand("$unset", path)?.as_bytes(), false.into());
    }
    let exclusion = exclusion.finish();
    if DocRef::stored(&exclusion).is_empty() {
        return Err(make_operand_error("$unset", "a field", operand));
    }
    Projection::parse_as(ProjectionDialect::Project, DocRef::stored(&exclusion), &[])
}

#[derive(Clone, Debug)]
pub(crate) struct Lookup {
    pub from: String,
    pub into: Path,
    /// The local field, and the foreign one that must equal it.
    pub fields: Option<(Path, Path)>,
    pub collation: Option<Collation>,
    pipeline: Option<Correlated>,
}

impl Lookup {
    fn parse(operand: ValueRef<'_>, parser: &mut PipelineParser<'_>) -> Result<Self> {
        let names = ["from", "as", "localField", "foreignField", "let", "pipeline"];
        let [from, into, local, foreign, variables, pipeline] = options("$lookup", operand, names)?;
        let path = |name, value| path_operand(name, required("$lookup", name, value)?);
        let fields = match (local, foreign, pipeline) {
            (None, None, Some(_)) => None,
            _ => Some((path("localField", local)?, path("foreignField", foreign)?)),
        };
        if variables.is_some() && pipeline.is_none() {
            return Err(make_invalid_argument("$lookup takes \"let\" only with a \"pipeline\""));
        }
        Ok(Self {
            from: string_operand("from", required("$lookup", "from", from)?)?.into(),
            into: path("as", into)?,
            fields,
            collation: get_bound_collation(parser.bindings)?,
            pipeline: pipeline.map(|it| Correlated::parse(it, variables, parser)).transpose()?,
        })
    }

    pub(crate) fn has_pipeline(&self) -> bool {
        self.pipeline.is_some()
    }

    /// Whether the joined documents depend on the local one.
    pub(crate) fn is_correlated(&self) -> bool {
        self.fields.is_some() || self.pipeline.as_ref().is_some_and(|it| !it.variables.is_empty())
    }

    /// The value of each `let` variable for `document`.
    pub(crate) fn evaluate_variables(&self, document: DocRef<'_>) -> Result<Vec<Option<Value>>> {
        let variables = self.pipeline.iter().flat_map(|pipeline| &pipeline.variables);
        variables
            .map(|(_, it)| Ok(it.evaluate(&Context::new(document))?.get().map(Value::from)))
            .collect()
    }

    /// The stages that the foreign documents go through, for these values of the variables.
    pub(crate) fn parse_stages(&self, values: Vec<Option<Value>>) -> Result<Vec<Stage>> {
        self.pipeline.as_ref().map_or(Ok(Vec::new()), |pipeline| pipeline.bind(values))
    }

    /// The number of `let` variables, and of the strings in the pipeline that name one of them.
    pub(crate) fn count_variables(&self) -> (usize, usize) {
        self.pipeline
            .as_ref()
            .map_or((0, 0), |it| (it.variables.len(), it.count_references(it.source.as_ref())))
    }
}

/// The pipeline of a `$lookup`. It is parsed with values for its variables, so that they are
/// constants to the planner.
#[derive(Clone, Debug)]
struct Correlated {
    source: Value,
    outer: Vec<(String, Option<Value>)>,
    variables: Vec<(String, Expression)>,
    /// The stages with every variable missing.
    unbound: Vec<Stage>,
}

impl Correlated {
    fn parse(
        source: ValueRef<'_>,
        variables: Option<ValueRef<'_>>,
        parser: &mut PipelineParser<'_>,
    ) -> Result<Self> {
        let variable = |(name, value)| {
            let name = variable_name(name_text(name)?)?.to_owned();
            Ok((name, Expression::parse(value, parser.bindings)?))
        };
        let variables = variables.map_or(Ok(DocRef::EMPTY), |it| document_operand("let", it))?;
        let variables = variables.iter().map(variable).collect::<Result<Vec<_>>>()?;
        let outer = parser.bindings.to_vec();
        let mut bindings = outer.clone();
        bindings.extend(variables.iter().map(|(name, _)| (name.clone(), None)));
        if !variables.is_empty() {
            bindings.push((UNBOUND_MARKER.to_owned(), None));
        }
        parser.enter_nesting_level();
        let unbound = PipelineParser { bindings: &bindings, stages_left: parser.stages_left }
            .stages(source)?;
        Ok(Self { source: source.into(), outer, variables, unbound })
    }

    fn count_references(&self, value: ValueRef<'_>) -> usize {
        if value.is_array() || value.as_document().is_some() {
            return DocRef::stored(value.payload())
                .values()
                .map(|it| self.count_references(it))
                .sum();
        }
        let name = value.as_str().and_then(|text| text.strip_prefix("$$")?.split('.').next());
        usize::from(self.variables.iter().any(|(variable, _)| Some(variable.as_str()) == name))
    }

    fn bind(&self, values: Vec<Option<Value>>) -> Result<Vec<Stage>> {
        if self.variables.is_empty() {
            return Ok(self.unbound.clone());
        }
        let mut bindings = self.outer.clone();
        bindings.extend(self.variables.iter().map(|(name, _)| name.clone()).zip(values));
        PipelineParser { bindings: &bindings, stages_left: &mut { MAX_STAGES } }
            .stages(self.source.as_ref())
    }
}
