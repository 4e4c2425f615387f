//! Projections: those of `find`, and the stages that reshape one document at a time.

use cladedb_index::{DocBuilder, DocRef, MAX_WRAPPED_NESTING, Path, Result, ValueRef};
use smallvec::{SmallVec, smallvec};

use super::expression::{
    Bindings, Context, Expression, ExpressionParser, MetaSource, get_bound_collation,
};
use super::filter::{Filter, no_hierarchy};
use super::operand::{
    get_slice_range, increment_depth, is_truthy, leading_operator, make_invalid_argument,
    make_operand_error, name_text,
};
use super::output::{check_size, rebuild};
use super::path_trie::{PathTrie, TrieEntry, TrieNode};

#[derive(Clone, Debug)]
pub(crate) struct Projection {
    fields: PathTrie<ProjectionAction>,
    /// Whether the fields that are not named stay.
    keeps_others: bool,
    adds_fields: bool,
    uses_meta: bool,
    uses_tree: bool,
    needs_position: bool,
}

#[derive(Clone, Debug)]
enum ProjectionAction {
    Include,
    Exclude,
    Compute(Expression),
    Slice(i64, Option<i64>),
    /// `$elemMatch`, as a filter on the whole document.
    FirstMatch(Filter),
    /// `path.$`.
    Positional,
}

/// Where a projection is written, which decides what it can hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProjectionDialect {
    Find,
    Project,
    AddFields,
}

impl ProjectionAction {
    fn adds_field(&self) -> bool {
        matches!(self, Self::Compute(_) | Self::FirstMatch(_))
    }
}

impl Projection {
    /// Parses the projection of a `find`. An empty one keeps everything.
    #[cfg(test)]
    pub(crate) fn parse(projection: DocRef<'_>) -> Result<Self> {
        Self::parse_as(ProjectionDialect::Find, projection, &[])
    }

    pub(super) fn parse_as(
        dialect: ProjectionDialect,
        projection: DocRef<'_>,
        bindings: Bindings<'_>,
    ) -> Result<Self> {
        let mut projection_parser = ProjectionParser {
            dialect,
            parser: ExpressionParser::new(bindings),
            actions: Vec::new(),
        };
        projection_parser.read(projection, None, 0)?;
        let ProjectionParser { mut actions, parser, .. } = projection_parser;

        let is_neutral = |(path, action): &&(Path, ProjectionAction)| match action {
            ProjectionAction::Include | ProjectionAction::Exclude => path.is_id(),
            ProjectionAction::Compute(Expression::Meta(_)) => dialect == ProjectionDialect::Find,
            action => matches!(action, ProjectionAction::Slice(..)),
        };
        let deciding = || actions.iter().filter(|entry| !is_neutral(entry));
        let excluded = deciding().find(|(_, action)| matches!(action, ProjectionAction::Exclude));
        let included = deciding().find(|(_, action)| !matches!(action, ProjectionAction::Exclude));
        let keeps_others = match (included, excluded) {
            _ if dialect == ProjectionDialect::AddFields => true,
            (Some((included, _)), Some((excluded, _))) => {
                return Err(make_invalid_argument(format!(
                    "a projection cannot both include {included:?} and exclude {excluded:?}"
                )));
            }
            (None, None) => {
                !actions.iter().any(|(_, action)| matches!(action, ProjectionAction::Include))
            }
            (_, excluded) => excluded.is_some(),
        };
        if !keeps_others && !actions.iter().any(|(path, _)| path.starts_with(&Path::id())) {
            actions.push((Path::id(), ProjectionAction::Include));
        }
        let positionals =
            actions.iter().filter(|it| matches!(it.1, ProjectionAction::Positional)).count();
        if positionals > 1 {
            return Err(make_invalid_argument("a projection can have only one positional $"));
        }
        Ok(Self {
            keeps_others,
            adds_fields: actions.iter().any(|(_, action)| action.adds_field()),
            uses_meta: parser.uses_meta,
            uses_tree: parser.uses_tree,
            needs_position: positionals == 1,
            fields: PathTrie::build(actions)?,
        })
    }

    /// Whether [`apply`](Self::apply) asks for `$meta` values.
    pub(crate) fn uses_meta(&self) -> bool {
        self.uses_meta
    }

    /// Whether one of those values needs a tree index.
    pub(crate) fn uses_tree(&self) -> bool {
        self.uses_tree
    }

    /// Whether [`apply`](Self::apply) needs the filter's [position](Filter::position).
    pub(crate) fn needs_position(&self) -> bool {
        self.needs_position
    }

    /// Replaces the contents of `out` with the projected document.
    pub(crate) fn apply(
        &self,
        document: DocRef<'_>,
        position: Option<usize>,
        meta: MetaSource<'_>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let context = Context::with_meta(document, meta);
        let run = ProjectionApplier { projection: self, root: document, context, position };
        rebuild(out, |out| run.level(&self.fields, document, NestingState::ROOT, out))
    }
}

/// Flattens a projection into dotted paths.
struct ProjectionParser<'a> {
    dialect: ProjectionDialect,
    parser: ExpressionParser<'a>,
    actions: Vec<(Path, ProjectionAction)>,
}

impl ProjectionParser<'_> {
    fn read(&mut self, level: DocRef<'_>, prefix: Option<&str>, depth: usize) -> Result<()> {
        for (name, value) in level {
            let name = name_text(name)?;
            let joined = prefix.map(|prefix| format!("{prefix}.{name}"));
            let path = joined.as_deref().unwrap_or(name);
            let nested = value.as_document().filter(|nested| {
                let is_literal = nested.is_empty() && self.dialect == ProjectionDialect::AddFields;
                leading_operator(*nested).is_none() && nested.get("$meta").is_none() && !is_literal
            });
            match (
                nested,
                path.strip_suffix(".$").filter(|_| self.dialect == ProjectionDialect::Find),
            ) {
                (Some(nested), _) if nested.is_empty() => {
                    return Err(make_invalid_argument(format!(
                        "the projection of {path:?} is empty"
                    )));
                }
                (Some(nested), _) => self.read(nested, Some(path), increment_depth(depth)?)?,
                (None, Some(array)) => match self.action(path, value, depth)? {
                    ProjectionAction::Include => {
                        self.actions.push((Path::parse(array)?, ProjectionAction::Positional))
                    }
                    _ => {
                        return Err(make_operand_error(
                            "a positional projection",
                            "1 or true",
                            value,
                        ));
                    }
                },
                (None, None) => {
                    let action = self.action(path, value, depth)?;
                    self.actions.push((Path::parse(path)?, action));
                }
            }
        }
        Ok(())
    }

    fn action(
        &mut self,
        path: &str,
        value: ValueRef<'_>,
        depth: usize,
    ) -> Result<ProjectionAction> {
        if self.dialect != ProjectionDialect::AddFields
            && (value.is_number() || value.as_bool().is_some())
        {
            return Ok(if is_truthy(value) {
                ProjectionAction::Include
            } else {
                ProjectionAction::Exclude
            });
        }
        let operators = value.as_document().filter(|it| it.iter().nth(1).is_none());
        let operator = operators.and_then(|it| it.iter().next());
        match operator.filter(|_| self.dialect == ProjectionDialect::Find) {
            Some((b"$elemMatch", _)) if path.contains('.') => {
                return Err(make_invalid_argument(format!(
                    "$elemMatch cannot project the nested field {path:?}"
                )));
            }
            Some((b"$elemMatch", _)) => {
                let collation = get_bound_collation(self.parser.bindings)?;
                let mut filter = DocBuilder::new();
                filter.append(path, value);
                return Filter::parse_pure(DocRef::stored(&filter.finish())).map(|filter| {
                    ProjectionAction::FirstMatch(filter.with_collation(collation.as_ref()))
                });
            }
            Some((b"$slice", operand)) => {
                let numbers = operand.as_array().into_iter().flatten().map(ValueRef::as_truncated);
                match (operand.as_truncated(), &numbers.collect::<Vec<_>>()[..]) {
                    (Some(count), _) => return Ok(ProjectionAction::Slice(count, None)),
                    (_, &[Some(skip), Some(count @ 1..)]) => {
                        return Ok(ProjectionAction::Slice(skip, Some(count)));
                    }
                    (_, [Some(_), ..]) => {
                        return Err(make_operand_error(
                            "$slice",
                            "a position and a positive count",
                            operand,
                        ));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        self.parser.expression(value, depth).map(ProjectionAction::Compute)
    }
}

/// The position of a projection in the nesting of a document.
#[derive(Clone, Copy)]
struct NestingState {
    levels_left: usize,
    /// `$slice` does not reach into an array that is directly inside another.
    is_in_nested_array: bool,
    /// A positional `$` applies to the first array on its path.
    is_in_array: bool,
}

impl NestingState {
    const ROOT: Self =
        Self { levels_left: MAX_WRAPPED_NESTING, is_in_nested_array: false, is_in_array: false };
}

/// One application of a projection.
struct ProjectionApplier<'a> {
    projection: &'a Projection,
    root: DocRef<'a>,
    context: Context<'a>,
    position: Option<usize>,
}

impl ProjectionApplier<'_> {
    fn level(
        &self,
        tree: &PathTrie<ProjectionAction>,
        document: DocRef<'_>,
        nesting: NestingState,
        out: &mut DocBuilder,
    ) -> Result<()> {
        let Projection { keeps_others, adds_fields, .. } = *self.projection;
        let mut is_done: SmallVec<[bool; 16]> = smallvec![false; tree.fields().len()];
        let mut fields_left = is_done.len();
        for (name, value) in document {
            let Some(at) = tree.find(name) else {
                if keeps_others {
                    out.append(name, value);
                }
                continue;
            };
            let field = &tree.fields()[at];
            // An inclusion puts its computed fields last.
            if keeps_others || !matches!(&field.node, TrieNode::Leaf(action) if action.adds_field())
            {
                self.field(field, Some(value), nesting, out)?;
                is_done[at] = true;
            }
            fields_left = fields_left.saturating_sub(1);
            if fields_left == 0 && !keeps_others {
                break;
            }
        }
        if !adds_fields {
            return Ok(());
        }
        let rest = tree.fields().iter().zip(is_done).filter(|(_, is_done)| !is_done);
        let mut rest: SmallVec<[_; 16]> = rest.map(|(field, _)| field).collect();
        rest.sort_unstable_by_key(|field| field.position);
        rest.into_iter().try_for_each(|field| self.field(field, None, nesting, out))
    }

    fn field(
        &self,
        field: &TrieEntry<ProjectionAction>,
        value: Option<ValueRef<'_>>,
        nesting: NestingState,
        out: &mut DocBuilder,
    ) -> Result<()> {
        let name = &field.name[..];
        let elements = value.and_then(ValueRef::as_array);
        if let Some(mut elements) = elements.clone()
            && self.projection.needs_position
            && !nesting.is_in_array
            && field.any_leaf(|action| matches!(action, ProjectionAction::Positional))
        {
            let element = self.position.and_then(|position| elements.nth(position));
            let element = element.ok_or_else(|| {
                make_invalid_argument(
                    "a positional projection needs the filter to match an element of its array",
                )
            })?;
            out.begin_array(name);
            self.field(field, Some(element), NestingState { is_in_array: true, ..nesting }, out)?;
            out.end();
            return Ok(());
        }
        match (&field.node, value, elements) {
            (TrieNode::Branch(tree), ..) => self.branch(field, tree, value, nesting, out)?,
            (TrieNode::Leaf(ProjectionAction::Compute(expression)), ..) => {
                if let Some(value) = expression.evaluate(&self.context)?.get() {
                    out.append(name, value);
                }
                check_size(out.size())?;
            }
            (TrieNode::Leaf(ProjectionAction::FirstMatch(filter)), ..) => {
                let position = filter.position(self.root, &no_hierarchy)?;
                if let Some(element) =
                    position.and_then(|at| self.root.get(name)?.as_array()?.nth(at))
                {
                    out.begin_array(name);
                    out.push(element);
                    out.end();
                }
            }
            (TrieNode::Leaf(ProjectionAction::Slice(first, count)), _, Some(elements))
                if !nesting.is_in_nested_array =>
            {
                let kept = get_slice_range(elements.clone().count(), *first, *count);
                out.begin_array(name);
                elements.take(kept.end).skip(kept.start).for_each(|element| out.push(element));
                out.end();
            }
            (TrieNode::Leaf(ProjectionAction::Exclude), ..) | (_, None, _) => {}
            (_, Some(value), _) => out.append(name, value),
        }
        Ok(())
    }

    fn branch(
        &self,
        field: &TrieEntry<ProjectionAction>,
        tree: &PathTrie<ProjectionAction>,
        value: Option<ValueRef<'_>>,
        mut nesting: NestingState,
        out: &mut DocBuilder,
    ) -> Result<()> {
        nesting.levels_left = (nesting.levels_left.checked_sub(1))
            .ok_or_else(|| make_invalid_argument("a document nests too deeply to project"))?;
        if let Some(elements) = value.and_then(ValueRef::as_array) {
            out.begin_array(&field.name);
            for element in elements {
                let is_in_nested_array = nesting.is_in_nested_array || element.is_array();
                let nesting = NestingState { is_in_nested_array, is_in_array: true, ..nesting };
                self.branch(field, tree, Some(element), nesting, out)?;
            }
            out.end();
            return Ok(());
        }
        let is_made =
            || self.projection.adds_fields && field.any_leaf(ProjectionAction::adds_field);
        match value.and_then(ValueRef::as_document).or_else(|| is_made().then_some(DocRef::EMPTY)) {
            Some(document) => {
                out.begin_document(&field.name);
                self.level(tree, document, nesting, out)?;
                out.end();
            }
            None => {
                if let Some(value) = value.filter(|_| self.projection.keeps_others) {
                    out.append(&field.name, value);
                }
            }
        }
        Ok(())
    }
}
