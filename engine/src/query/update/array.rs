//! The update operators that edit an array.

use std::collections::BTreeSet;

use cladedb_index::key::Collation;
use cladedb_index::{Direction, DocBuilder, DocRef, Elements, Result, Value, ValueRef};

use crate::query::element_order::ElementOrder;
use crate::query::filter::{Filter, is_field_operator, no_hierarchy};
use crate::query::operand::{
    array_operand, get_slice_range, leading_operator, options, required, whole_operand,
};
use crate::query::output::rebuild;
use crate::query::sort::direction;
use crate::query::timestamp::{compare_with_operand, contains_timestamp, list_representations};

/// The name under which `$pull` tests an element.
const ELEMENT: &str = "element";

#[derive(Clone, Debug)]
pub(super) enum ArrayEdit {
    Push(Push),
    /// The values are distinct.
    AddToSet(Vec<Value>),
    PopFirst,
    PopLast,
    PullValues(ValueSet),
    /// Operators, as a filter on a document that has the element under [`ELEMENT`].
    PullPassing(Filter),
    PullDocuments(Filter),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Push {
    values: Vec<Value>,
    position: Option<i64>,
    sort: Option<ElementOrder>,
    slice: Option<i64>,
}

/// Operands that match by equality, with their timestamps at any fraction width.
#[derive(Clone, Debug, Default)]
pub(super) struct ValueSet {
    sorted: Vec<Value>,
    /// The operands that have too many representations to be listed in `sorted`.
    unlisted: Vec<Value>,
}

impl ValueSet {
    fn new<'a>(operands: impl IntoIterator<Item = ValueRef<'a>>) -> Self {
        let mut set = Self::default();
        for operand in operands {
            match contains_timestamp(operand).then(|| list_representations(operand)) {
                None => set.sorted.push(operand.into()),
                Some(Some(representations)) => set.sorted.extend(representations),
                Some(None) => set.unlisted.push(operand.into()),
            }
        }
        set.sorted.sort();
        set
    }

    fn contains(&self, element: ValueRef<'_>) -> bool {
        self.sorted.binary_search_by(|value| value.as_ref().compare(element)).is_ok()
            || self.unlisted.iter().any(|it| compare_with_operand(element, it.as_ref()).is_eq())
    }
}

/// Whether one of the sorted `elements` equals `operand`, with timestamps at any fraction width.
fn contains_operand(elements: &[ValueRef<'_>], operand: ValueRef<'_>) -> bool {
    let contains = |value: ValueRef<'_>| elements.binary_search_by(|it| it.compare(value)).is_ok();
    match contains_timestamp(operand).then(|| list_representations(operand)) {
        None => contains(operand),
        Some(Some(representations)) => representations.iter().any(|it| contains(it.as_ref())),
        Some(None) => elements.iter().any(|it| compare_with_operand(*it, operand).is_eq()),
    }
}

/// Whether `filter` passes a document that has just `element`, under `name`.
pub(super) fn element_passes(
    filter: &Filter,
    name: &str,
    element: ValueRef<'_>,
    scratch: &mut Vec<u8>,
) -> Result<bool> {
    rebuild(scratch, |wrapper| {
        wrapper.append(name, element);
        Ok(())
    })?;
    filter.matches(DocRef::stored(scratch), &no_hierarchy)
}

impl ArrayEdit {
    pub fn parse(name: &str, operand: ValueRef<'_>) -> Result<Self> {
        let has_each = operand.as_document().is_some_and(|it| it.get("$each").is_some());
        Ok(match name {
            "$push" if has_each => Self::Push(Push::parse(operand)?),
            "$push" => Self::Push(Push { values: vec![operand.into()], ..Push::default() }),
            "$addToSet" if has_each => {
                let [each] = options(name, operand, ["$each"])?;
                let mut seen = BTreeSet::new();
                let values = array_operand("$each", required(name, "$each", each)?)?;
                Self::AddToSet(
                    values.filter(|value| seen.insert(*value)).map(Value::from).collect(),
                )
            }
            "$addToSet" => Self::AddToSet(vec![operand.into()]),
            "$pop" => match direction(name, operand)? {
                Direction::Ascending => Self::PopLast,
                Direction::Descending => Self::PopFirst,
            },
            "$pullAll" => Self::PullValues(ValueSet::new(array_operand(name, operand)?)),
            _ => match operand.as_document() {
                Some(filter) if !leading_operator(filter).is_some_and(is_field_operator) => {
                    Self::PullDocuments(Filter::parse_pure(filter)?)
                }
                None if operand.as_regex().is_none() => Self::PullValues(ValueSet::new([operand])),
                _ => {
                    let mut filter = DocBuilder::new();
                    filter.append(ELEMENT, operand);
                    Self::PullPassing(Filter::parse_pure(DocRef::stored(&filter.finish()))?)
                }
            },
        })
    }

    /// Whether it adds elements, and so makes the array if that is missing.
    pub fn adds(&self) -> bool {
        matches!(self, Self::Push(_) | Self::AddToSet(_))
    }

    /// Whether MongoDB counts it as a modification even if the array ends up as it was.
    pub fn always_modifies(&self) -> bool {
        matches!(self, Self::Push(push) if !push.values.is_empty() || push.sort.is_some())
    }

    pub fn apply(&self, old: Elements<'_>) -> Result<Value> {
        let mut new = DocBuilder::new_array();
        let mut scratch = Vec::new();
        match self {
            Self::Push(push) => {
                push.apply(old, None).into_iter().for_each(|element| new.push(element))
            }
            Self::AddToSet(values) => {
                let mut present: Vec<_> = old.inspect(|element| new.push(*element)).collect();
                if let [value] = &values[..] {
                    if !present.iter().any(|it| compare_with_operand(*it, value.as_ref()).is_eq()) {
                        new.push(value.as_ref());
                    }
                } else {
                    present.sort_unstable();
                    let values = values.iter().map(Value::as_ref);
                    values
                        .filter(|it| !contains_operand(&present, *it))
                        .for_each(|it| new.push(it));
                }
            }
            Self::PopFirst => old.skip(1).for_each(|element| new.push(element)),
            Self::PopLast => {
                old.clone().zip(old.skip(1)).for_each(|(element, _)| new.push(element))
            }
            _ => {
                for element in old {
                    if !self.pulls(element, &mut scratch)? {
                        new.push(element);
                    }
                }
            }
        }
        Ok(new.finish_value())
    }

    /// As [`apply`](Self::apply), with strings compared under `collation`.
    pub fn apply_collated(&self, old: Elements<'_>, collation: &Collation) -> Result<Value> {
        let collate_filter = |filter: &Filter| filter.clone().with_collation(Some(collation));
        let to_sort_value = |value: &ValueRef<'_>| collation.to_sort_value(*value);
        let elements: Vec<_> = match self {
            Self::Push(push) => push.apply(old, Some(collation)),
            Self::AddToSet(values) => {
                let mut present: BTreeSet<_> = old.clone().map(|it| to_sort_value(&it)).collect();
                let added =
                    values.iter().map(Value::as_ref).filter(|it| present.insert(to_sort_value(it)));
                old.chain(added).collect()
            }
            Self::PullValues(values) => {
                let pulled: BTreeSet<_> =
                    values.sorted.iter().map(|it| to_sort_value(&it.as_ref())).collect();
                old.filter(|it| !pulled.contains(&to_sort_value(it)) && !values.contains(*it))
                    .collect()
            }
            Self::PullPassing(filter) => {
                return Self::PullPassing(collate_filter(filter)).apply(old);
            }
            Self::PullDocuments(filter) => {
                return Self::PullDocuments(collate_filter(filter)).apply(old);
            }
            Self::PopFirst | Self::PopLast => return self.apply(old),
        };
        let mut new = DocBuilder::new_array();
        elements.into_iter().for_each(|element| new.push(element));
        Ok(new.finish_value())
    }

    fn pulls(&self, element: ValueRef<'_>, scratch: &mut Vec<u8>) -> Result<bool> {
        match (self, element.as_document()) {
            (Self::PullValues(values), _) => Ok(values.contains(element)),
            (Self::PullPassing(filter), _) => element_passes(filter, ELEMENT, element, scratch),
            (Self::PullDocuments(filter), Some(document)) => {
                filter.matches(document, &no_hierarchy)
            }
            _ => Ok(false),
        }
    }
}

impl Push {
    fn parse(operand: ValueRef<'_>) -> Result<Self> {
        let [each, position, sort, slice] =
            options("$push", operand, ["$each", "$position", "$sort", "$slice"])?;
        let sort = sort.map(|sort| ElementOrder::parse("$sort", sort)).transpose()?;
        Ok(Self {
            values: array_operand("$each", required("$push", "$each", each)?)?
                .map(Value::from)
                .collect(),
            position: position.map(|position| whole_operand("$position", position)).transpose()?,
            sort,
            slice: slice.map(|slice| whole_operand("$slice", slice)).transpose()?,
        })
    }

    fn apply<'a>(&'a self, old: Elements<'a>, collation: Option<&Collation>) -> Vec<ValueRef<'a>> {
        let mut elements: Vec<_> = old.collect();
        let length = elements.len();
        let at = self
            .position
            .map_or(length, |position| get_slice_range(length, position, Some(0)).start);
        elements.splice(at..at, self.values.iter().map(Value::as_ref));
        if let Some(order) = &self.sort {
            order.sort(&mut elements, collation);
        }
        if let Some(slice) = self.slice {
            let kept = get_slice_range(elements.len(), slice, None);
            elements.truncate(kept.end);
            elements.drain(..kept.start);
        }
        elements
    }
}
