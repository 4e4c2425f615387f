//! Updates: operators, replacements, pipelines, and the document that an upsert starts from.

mod apply;
mod array;
mod cache;
mod operator;
mod patch;
mod pipeline;

use cladedb_index::key::Collation;
use cladedb_index::{DocBuilder, DocRef, Error, Path, Result, ValueRef};

use self::apply::{Operators, array_identifier};
use self::operator::Operator;
use self::pipeline::UpdatePipeline;
use super::filter::{Conjunct, Filter};
use super::operand::{
    array_operand, document_operand, leading_operator, make_invalid_argument, make_operand_error,
    name_text,
};
use super::output::rebuild;
use super::path_trie::{PathTrie, TrieNode};
use super::timestamp::compare_with_operand;

#[derive(Clone, Debug)]
pub(crate) struct Update(UpdateKind);

#[derive(Clone, Debug)]
enum UpdateKind {
    Operators(Operators),
    Replacement(Vec<u8>),
    Pipeline(UpdatePipeline),
}

impl Update {
    /// Parses the `u` of an update command, with its `arrayFilters`.
    pub(crate) fn parse(update: ValueRef<'_>, array_filters: Option<ValueRef<'_>>) -> Result<Self> {
        if update.is_array() {
            if array_filters.is_some() {
                return Err(make_invalid_argument("an update pipeline cannot have arrayFilters"));
            }
            return Ok(Self(UpdateKind::Pipeline(UpdatePipeline::parse(update)?)));
        }
        let update = document_operand("an update", update)?;
        match leading_operator(update) {
            Some(_) => Self::operators(update, array_filters),
            None => Self::replacement(update),
        }
    }

    /// Parses a document of update operators.
    pub(crate) fn operators(
        update: DocRef<'_>,
        array_filters: Option<ValueRef<'_>>,
    ) -> Result<Self> {
        if update.is_empty() {
            return Err(make_invalid_argument("an update needs an operator, such as $set"));
        }
        let mut leaves = smallvec::SmallVec::<[_; 2]>::new();
        let mut renamed_paths = Vec::new();
        for (name, fields) in update {
            let name = name_text(name)?;
            let parse = operator::parser(name)?;
            for (path, operand) in document_operand(name, fields)? {
                let path = update_path(name_text(path)?)?;
                if name == "$rename" {
                    renamed_paths.push(path.clone());
                    leaves.push((rename_target(&path, operand)?, Operator::RenameTo(path.clone())));
                }
                leaves.push((path, parse(name, operand)?));
            }
        }
        let fields = PathTrie::build(leaves)?;
        let array_filters = array_filters.map_or(Ok(Vec::new()), parse_array_filters)?;
        let operators = Operators { fields, array_filters, renamed_paths, collation: None };
        operators.check_array_filters()?;
        Ok(Self(UpdateKind::Operators(operators)))
    }

    /// An update that puts `document` in the place of another, and keeps that one's `_id`.
    pub(crate) fn replacement(document: DocRef<'_>) -> Result<Self> {
        if let Some((name, _)) = document.iter().find(|(name, _)| name.starts_with(b"$")) {
            let name = name_text(name)?;
            return Err(make_invalid_argument(format!(
                "a replacement cannot have the operator {name}"
            )));
        }
        Ok(Self(UpdateKind::Replacement(document.as_bytes().to_vec())))
    }

    /// `$set` of these fields.
    pub(crate) fn set(fields: &[(&Path, ValueRef<'_>)]) -> Result<Self> {
        let leaves =
            fields.iter().map(|&(path, value)| (path.clone(), Operator::Set(value.into())));
        let fields = PathTrie::build(leaves)?;
        Ok(Self(UpdateKind::Operators(Operators {
            fields,
            array_filters: Vec::new(),
            renamed_paths: Vec::new(),
            collation: None,
        })))
    }

    /// Returns a copy that compares strings under the `collation` option.
    pub(crate) fn with_collation(&self, collation: ValueRef<'_>) -> Result<Self> {
        let mut update = self.clone();
        match &mut update.0 {
            UpdateKind::Operators(operators) => {
                operators.collation = Collation::parse(collation)?;
                for (_, filter) in &mut operators.array_filters {
                    *filter = std::mem::take(filter).with_collation(operators.collation.as_ref());
                }
            }
            UpdateKind::Pipeline(pipeline) => pipeline.set_collation(collation)?,
            UpdateKind::Replacement(_) => {}
        }
        Ok(update)
    }

    pub(crate) fn is_replacement(&self) -> bool {
        matches!(self.0, UpdateKind::Replacement(_))
    }

    /// Whether the update drops fields that it does not name.
    #[inline]
    pub(crate) fn may_omit_fields(&self) -> bool {
        match &self.0 {
            UpdateKind::Operators(_) => false,
            UpdateKind::Replacement(_) => true,
            UpdateKind::Pipeline(pipeline) => pipeline.may_omit_fields,
        }
    }

    /// The fields that `$rename` removes.
    #[inline]
    pub(crate) fn get_renamed_paths(&self) -> &[Path] {
        match &self.0 {
            UpdateKind::Operators(operators) => &operators.renamed_paths,
            UpdateKind::Replacement(_) | UpdateKind::Pipeline(_) => &[],
        }
    }

    /// Whether [`apply`](Self::apply) needs the filter's [position](Filter::position).
    pub(crate) fn needs_position(&self) -> bool {
        matches!(&self.0, UpdateKind::Operators(it) if it.fields.any(&|field| *field.name == *b"$"))
    }

    /// As [`apply`](Self::apply), if the update only overwrites fixed-width top-level values other
    /// than `_id`. The result is then valid.
    #[inline]
    pub(crate) fn try_patch<'d>(
        &self,
        old: DocRef<'_>,
        output: &'d mut Vec<u8>,
    ) -> Option<DocRef<'d>> {
        let UpdateKind::Operators(operators) = &self.0 else { return None };
        operators.patch_fields(old.as_bytes(), output).map(|()| DocRef::stored(output))
    }

    /// Replaces the contents of `out` with the updated document, which is not yet validated.
    /// Tells whether it counts as modified; if it does not, it is the old one byte for byte.
    pub(crate) fn apply(
        &self,
        old: DocRef<'_>,
        position: Option<usize>,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        if position.is_none() && self.needs_position() {
            return Err(make_invalid_argument(
                "a positional $ needs the filter to match an element of an array",
            ));
        }
        Ok(self.write(old, position, false, out)? || out != old.as_bytes())
    }

    /// Replaces the contents of `out` with the document to insert when `filter` matches none:
    /// the fields that the filter fixes, updated. Its `_id` may be absent, or not first.
    pub(crate) fn upsert(&self, filter: &Filter, out: &mut Vec<u8>) -> Result<()> {
        if self.needs_position() {
            return Err(make_invalid_argument(
                "a positional $ cannot be used when an upsert inserts",
            ));
        }
        let mut fixed = Vec::new();
        for clause in filter.clauses() {
            if let Conjunct::Field(path, test) = clause
                && let Some(value) = test.get_equality_operand()
                && (!self.is_replacement() || path.starts_with(&Path::id()))
            {
                Path::parse(path.as_str())?;
                fixed.push((path, value.as_ref()));
            }
        }
        let mut seed = Vec::new();
        Self::set(&fixed)?.write(DocRef::EMPTY, None, true, &mut seed)?;
        self.write(DocRef::stored(&seed), None, true, out).map(drop)
    }

    /// Tells whether the update counts as a modification whatever its result.
    fn write(
        &self,
        old: DocRef<'_>,
        position: Option<usize>,
        is_insert: bool,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let mut is_modified = false;
        out.reserve((old.as_bytes().len() + 64).saturating_sub(out.len()));
        rebuild(out, |out| match &self.0 {
            UpdateKind::Operators(operators) => {
                apply::run(operators, old, position, is_insert, out).map(|it| is_modified = it)
            }
            UpdateKind::Replacement(new) => {
                // MongoDB compares a replacement as it was given, before it has the old `_id`.
                is_modified = new != old.as_bytes();
                append_replacement(old, DocRef::stored(new), out);
                Ok(())
            }
            UpdateKind::Pipeline(pipeline) => {
                append_replacement(old, DocRef::stored(&pipeline.apply(old)?), out);
                Ok(())
            }
        })?;
        match old.id() {
            Some(id) if DocRef::stored(out).id() != Some(id) => {
                Err(Error::ImmutableId(id.to_bson()?.into()))
            }
            _ => Ok(is_modified),
        }
    }
}

/// Appends the fields of `new`, with its `_id` or else that of `old` first.
fn append_replacement(old: DocRef<'_>, new: DocRef<'_>, out: &mut DocBuilder) {
    // A timestamp id keeps the fraction width with which it was stored.
    let id = match (old.id(), new.id()) {
        (Some(old), Some(new)) if old != new && compare_with_operand(old, new).is_eq() => Some(old),
        (old, new) => new.or(old),
    };
    id.into_iter().for_each(|id| out.append("_id", id));
    new.iter().filter(|it| it.0 != b"_id").for_each(|it| out.append(it.0, it.1));
}

fn update_path(text: &str) -> Result<Path> {
    if !text.contains('$') {
        return Path::parse(text);
    }
    let path = Path::parse_any(text)?;
    let is_allowed = |(at, part): (usize, &[u8])| match part {
        b"$" | b"$id" | b"$ref" | b"$db" => at > 0,
        [b'$', ..] => at > 0 && array_identifier(part).is_some(),
        _ => !part.is_empty(),
    };
    if path.parts().enumerate().all(is_allowed) && path.parts().filter(|it| it == b"$").count() < 2
    {
        return Ok(path);
    }
    Err(make_invalid_argument(format!(
        "cannot update {text:?}: a part is empty, or a $ is out of place"
    )))
}

fn rename_target(source: &Path, target: ValueRef<'_>) -> Result<Path> {
    Path::parse(source.as_str())?;
    Path::parse(target.as_str().ok_or_else(|| make_operand_error("$rename", "a new name", target))?)
}

fn parse_array_filters(filters: ValueRef<'_>) -> Result<Vec<(String, Filter)>> {
    let parse = |filter| {
        let parsed = Filter::parse_pure(document_operand("arrayFilters", filter)?)?;
        let mut names = Vec::new();
        first_parts(parsed.clauses(), &mut names);
        names.dedup();
        let [name] = names[..] else {
            return Err(make_operand_error(
                "each of arrayFilters",
                "exactly one identifier",
                filter,
            ));
        };
        Ok((super::expression::variable_name(name_text(name)?)?.to_owned(), parsed))
    };
    let mut filters =
        array_operand("arrayFilters", filters)?.map(parse).collect::<Result<Vec<_>>>()?;
    filters.sort_by(|left, right| left.0.cmp(&right.0));
    match filters.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(pair) => {
            Err(make_invalid_argument(format!("two array filters are named {:?}", pair[0].0)))
        }
        None => Ok(filters),
    }
}

fn first_parts<'a>(clauses: &'a [Conjunct], names: &mut Vec<&'a [u8]>) {
    for clause in clauses {
        match clause {
            Conjunct::Field(path, _) | Conjunct::ContainsAll(path, _) => {
                names.extend(path.parts().next())
            }
            Conjunct::Or(branches) => branches.iter().for_each(|branch| first_parts(branch, names)),
            Conjunct::Not(clauses) => first_parts(clauses, names),
            Conjunct::Expr(_) => names.push(b"$expr"),
        }
    }
}

impl Operators {
    /// Checks that the identifiers in paths and in `arrayFilters` are the same.
    fn check_array_filters(&self) -> Result<()> {
        let mut is_used = vec![false; self.array_filters.len()];
        self.check_level(&self.fields, &mut is_used)?;
        match is_used.iter().position(|is_used| !is_used) {
            Some(at) => Err(make_invalid_argument(format!(
                "array filter {:?} is unused",
                self.array_filters[at].0
            ))),
            None => Ok(()),
        }
    }

    fn check_level(&self, level: &PathTrie<Operator>, is_used: &mut [bool]) -> Result<()> {
        let mut selects_elements = None;
        for field in level.fields() {
            let identifier = array_identifier(&field.name);
            if *selects_elements.get_or_insert(identifier.is_some()) != identifier.is_some() {
                return Err(make_invalid_argument(
                    "$[...] conflicts with another path into the same array",
                ));
            }
            if let Some(identifier) = identifier.filter(|identifier| !identifier.is_empty()) {
                let name = name_text(identifier)?;
                let at = self.array_filter(identifier);
                is_used[at.ok_or_else(|| {
                    make_invalid_argument(format!("no array filter is named {name:?}"))
                })?] = true;
            }
            if let TrieNode::Branch(branch) = &field.node {
                self.check_level(branch, is_used)?;
            }
        }
        Ok(())
    }
}
