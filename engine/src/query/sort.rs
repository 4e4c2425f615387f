//! Sort orders, and the byte keys that realise them.

use std::cmp::Ordering;

use bson::spec::ElementType;
use cladedb_index::key::Collation;
use cladedb_index::{Direction, DocRef, Error, Path, Result, ValueRef, key};
use smallvec::SmallVec;

use super::operand::{is_text_score, make_invalid_argument, make_operand_error, name_text};

const MAX_FIELDS: usize = 32;
/// What an empty array sorts as, which is before null.
const UNDEFINED: ValueRef<'static> = ValueRef::new(ElementType::Undefined, &[]);

#[derive(Clone, Debug, Default)]
pub(crate) struct Sort {
    fields: Vec<(SortField, Direction)>,
    collation: Option<Collation>,
}

#[derive(Clone, Debug)]
pub(crate) enum SortField {
    Path(Path),
    /// `$tree`: the depth-first order of the collection's tree index.
    Tree,
    /// `{"$meta": "textScore"}`, which always descends.
    TextScore,
}

/// How far a sort field has been followed into a document.
#[derive(Clone, Copy)]
enum SortKeyStep<'a> {
    Done(ValueRef<'a>),
    /// At an array, with this much of the path left.
    Array {
        array: ValueRef<'a>,
        rest: Option<&'a [u8]>,
        is_nested: bool,
    },
}

type SortKeySteps<'a> = SmallVec<[SortKeyStep<'a>; 4]>;

pub(super) fn direction(operator: &str, operand: ValueRef<'_>) -> Result<Direction> {
    match operand.as_whole() {
        Some(1) => Ok(Direction::Ascending),
        Some(-1) => Ok(Direction::Descending),
        _ => Err(make_operand_error(operator, "1 or -1", operand)),
    }
}

pub(super) fn directed(order: Ordering, direction: Direction) -> Ordering {
    if direction == Direction::Descending { order.reverse() } else { order }
}

impl Sort {
    /// Parses an order. An empty one leaves the documents as they come.
    pub(crate) fn parse(sort: DocRef<'_>) -> Result<Self> {
        if sort.iter().nth(MAX_FIELDS).is_some() {
            return Err(Error::LimitExceeded(format!(
                "a sort can have at most {MAX_FIELDS} fields"
            )));
        }
        let mut fields = Vec::with_capacity(1);
        for (name, operand) in sort {
            if is_text_score(operand) {
                fields.push((SortField::TextScore, Direction::Descending));
                continue;
            }
            let field = match name_text(name)? {
                "$tree" => SortField::Tree,
                name => SortField::Path(Path::parse(name)?),
            };
            fields.push((field, direction("a sort field", operand)?));
        }
        let sort = Self { fields, collation: None };
        if sort.uses_text_score() && sort.uses_tree() {
            return Err(make_invalid_argument("a sort cannot have both $tree and textScore"));
        }
        Ok(sort)
    }

    pub(crate) fn with_collation(self, collation: Option<Collation>) -> Self {
        Self { collation, ..self }
    }

    #[inline]
    pub(crate) fn get_collation(&self) -> Option<&Collation> {
        self.collation.as_ref()
    }

    /// The fields, most significant first.
    pub(crate) fn fields(&self) -> &[(SortField, Direction)] {
        &self.fields
    }

    pub(crate) fn uses_tree(&self) -> bool {
        self.fields.iter().any(|(field, _)| matches!(field, SortField::Tree))
    }

    pub(crate) fn uses_text_score(&self) -> bool {
        self.fields.iter().any(|(field, _)| matches!(field, SortField::TextScore))
    }

    /// Whether the text score is the only field.
    pub(crate) fn is_by_relevance(&self) -> bool {
        matches!(self.fields[..], [(SortField::TextScore, _)])
    }

    /// Appends bytes that sort as the document does. `index_key` is the value of the field that
    /// comes from an index: the position for `$tree`, or the bits of the text score.
    ///
    /// A document with an array sorts by the element that comes first in this order. Fields that
    /// lead into one array take their values from the same element.
    pub(crate) fn append_key(
        &self,
        document: DocRef<'_>,
        index_key: u64,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let mut steps = SortKeySteps::new();
        for (field, _) in &self.fields {
            steps.push(match field {
                SortField::Path(path) => descend(document, path.as_bytes()),
                SortField::Tree | SortField::TextScore => SortKeyStep::Done(ValueRef::NULL),
            });
        }
        if steps.iter().any(|step| step.array().is_some()) {
            let mut least = SortKeySteps::new();
            self.find_least(&steps, &mut least)?;
            steps = least;
        }
        for ((field, direction), step) in self.fields.iter().zip(&steps) {
            let start = out.len();
            match field {
                SortField::Path(_) => {
                    Collation::encode_with(self.get_collation(), step.value(), out)
                }
                SortField::Tree | SortField::TextScore => {
                    out.extend_from_slice(&index_key.to_be_bytes())
                }
            }
            if *direction == Direction::Descending {
                key::invert(&mut out[start..]);
            }
        }
        Ok(())
    }

    /// Each call takes every unfinished step further along its path, which bounds the recursion.
    fn find_least<'a>(
        &self,
        steps: &[SortKeyStep<'a>],
        least: &mut SortKeySteps<'a>,
    ) -> Result<()> {
        let mut arrays = steps.iter().filter_map(|step| step.array());
        let Some(array) = arrays.next() else {
            let orders = self.fields.iter().zip(steps.iter().zip(least.iter()));
            let order = orders
                .map(|(field, (step, least))| {
                    directed(
                        Collation::compare_with(self.get_collation(), step.value(), least.value()),
                        field.1,
                    )
                })
                .find(|order| order.is_ne());
            if least.is_empty() || order == Some(Ordering::Less) {
                *least = steps.iter().copied().collect();
            }
            return Ok(());
        };
        if arrays.any(|other| !std::ptr::eq(other.payload(), array.payload())) {
            return Err(make_invalid_argument(
                "cannot sort by two fields that lead to different arrays",
            ));
        }
        let elements = DocRef::stored(array.payload());
        let fixed: SmallVec<[_; 4]> = steps.iter().map(|step| step.fixed(elements)).collect();
        let tries = if fixed.iter().all(Option::is_some) { 1 } else { usize::MAX };
        let mut values = elements.values();
        let first = values.next().unwrap_or(UNDEFINED);
        std::iter::once(first).chain(values).take(tries).try_for_each(|element| {
            let next = steps.iter().zip(&fixed);
            let next = next.map(|(step, fixed)| fixed.unwrap_or_else(|| step.enter(element)));
            self.find_least(&next.collect::<SortKeySteps<'a>>(), least)
        })
    }
}

impl<'a> SortKeyStep<'a> {
    fn array(self) -> Option<ValueRef<'a>> {
        matches!(self, Self::Array { .. }).then(|| self.value())
    }

    fn value(self) -> ValueRef<'a> {
        match self {
            Self::Done(value) | Self::Array { array: value, .. } => value,
        }
    }

    /// The next step, if it is the same for all `elements`, as when the path names a position.
    fn fixed(self, elements: DocRef<'a>) -> Option<Self> {
        match self {
            Self::Done(_) => Some(self),
            Self::Array { array, rest: None, is_nested } => {
                (is_nested && !elements.is_empty()).then_some(Self::Done(array))
            }
            Self::Array { rest: Some(path), .. } => {
                let position = path.split(|&byte| byte == b'.').next()?;
                let is_nested = elements.get(position)?.is_array();
                Some(match descend(elements, path) {
                    Self::Array { array, rest, .. } => Self::Array { array, rest, is_nested },
                    done => done,
                })
            }
        }
    }

    fn enter(self, element: ValueRef<'a>) -> Self {
        match (self, element.as_document()) {
            (Self::Array { rest: Some(path), .. }, Some(document)) => descend(document, path),
            (Self::Array { rest: Some(_), .. }, None) => Self::Done(ValueRef::NULL),
            _ => Self::Done(element),
        }
    }
}

/// Follows a path to its end or to the first array.
#[inline]
fn descend<'a>(mut document: DocRef<'a>, mut path: &'a [u8]) -> SortKeyStep<'a> {
    loop {
        let end = path.iter().position(|&byte| byte == b'.').unwrap_or(path.len());
        let (value, rest) =
            (document.get(&path[..end]).unwrap_or(ValueRef::NULL), path.get(end + 1..));
        match (value.as_document(), rest) {
            _ if value.is_array() => {
                return SortKeyStep::Array { array: value, rest, is_nested: false };
            }
            (_, None) => return SortKeyStep::Done(value),
            (None, Some(_)) => return SortKeyStep::Done(ValueRef::NULL),
            (Some(inner), Some(rest)) => (document, path) = (inner, rest),
        }
    }
}
