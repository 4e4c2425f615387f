//! The order of siblings: the `orderBy` fields under the index's collation, and then `_id`.
//!
//! Values compare whole, so an array sorts as an array and not by one of its elements. `_id` always
//! ascends, and compares by code point.

use std::cmp::Ordering;

use bson::Bson;
use smallvec::SmallVec;

use crate::contract::definition::Definition;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::document::owned::Value;
use crate::document::path::Path;
use crate::error::Result;
use crate::key::{self, Collation};
use crate::storage::Direction;

const MAX_ORDER_FIELDS: usize = 32;

/// The value of each order field, and then the `_id`.
pub type SortValues<'d> = SmallVec<[ValueRef<'d>; 3]>;

/// The parsed `orderBy` and `collation` of a tree index.
#[derive(Debug)]
pub struct SiblingOrder {
    fields: Vec<(Path, Direction)>,
    collation: Option<Collation>,
    /// Whether the index has the table of rows with an array on the path of an order field. It does
    /// if it has a sort document or a collation, neither of which format 1 has.
    pub(super) tracks_arrays: bool,
}

impl SiblingOrder {
    pub(super) fn parse(definition: &Definition<'_>) -> Result<Self> {
        let order_by = definition.document().get("orderBy");
        let mut fields = Vec::new();
        match order_by {
            None => {}
            Some(Bson::String(name)) => fields.push((Path::parse(name)?, Direction::Ascending)),
            Some(Bson::Document(sort)) if (1..=MAX_ORDER_FIELDS).contains(&sort.len()) => {
                for (name, value) in sort {
                    let direction = match Value::from_bson(value)?.as_ref().as_whole() {
                        Some(1) => Direction::Ascending,
                        Some(-1) => Direction::Descending,
                        _ => {
                            let problem = format!("orderBy.{name} must be 1 or -1, not {value}");
                            return Err(definition.invalid(problem));
                        }
                    };
                    fields.push((Path::parse(name)?, direction));
                }
            }
            Some(_) => {
                return Err(definition.invalid(format!(
                    "orderBy must be a field name, or a sort document of 1 to {MAX_ORDER_FIELDS} \
                     fields such as {{\"score\": -1}}"
                )));
            }
        }
        let collation = definition.get_collation()?;
        let tracks_arrays = matches!(order_by, Some(Bson::Document(_))) || collation.is_some();
        Ok(Self { fields, collation, tracks_arrays })
    }

    /// The order fields, most significant first.
    pub fn get_fields(&self) -> &[(Path, Direction)] {
        &self.fields
    }

    /// The collation of the order fields, and of names in paths.
    #[inline]
    pub fn get_collation(&self) -> Option<&Collation> {
        self.collation.as_ref()
    }

    /// Returns the values by which `document` sorts. An absent one is null.
    #[inline]
    pub fn get_sort_values<'d>(&self, document: DocRef<'d>) -> SortValues<'d> {
        let mut values = SortValues::new();
        self.fields.iter().for_each(|(path, _)| values.push(get_order_value(path, document)));
        values.push(document.id().unwrap_or(ValueRef::NULL));
        values
    }

    /// Orders a node with the given [sort values](Self::get_sort_values) against `document`.
    #[inline(always)]
    pub(super) fn compare_values(&self, values: &[ValueRef<'_>], document: DocRef<'_>) -> Ordering {
        for (index, value) in values.iter().enumerate().take(self.fields.len()) {
            let order = self.compare_field(index, *value, document);
            if order.is_ne() {
                return order;
            }
        }
        let id = values.last().copied().unwrap_or(ValueRef::NULL);
        id.compare(document.id().unwrap_or(ValueRef::NULL))
    }

    /// Orders `value` against the order field at `index` of `document`, in that field's direction.
    #[inline(always)]
    pub(super) fn compare_field(
        &self,
        index: usize,
        value: ValueRef<'_>,
        document: DocRef<'_>,
    ) -> Ordering {
        let (path, direction) = &self.fields[index];
        let order =
            Collation::compare_with(self.get_collation(), value, get_order_value(path, document));
        if *direction == Direction::Ascending { order } else { order.reverse() }
    }

    /// Whether two documents have equal values in every order field.
    #[inline]
    pub(super) fn have_equal_fields(&self, left: DocRef<'_>, right: DocRef<'_>) -> bool {
        let mut paths = self.fields.iter().map(|(path, _)| path);
        paths.all(|path| get_order_value(path, left) == get_order_value(path, right))
    }

    /// Sorts `positions` in the order of their `documents`.
    pub(super) fn sort_positions(&self, positions: &mut [u32], documents: &[DocRef<'_>]) {
        let get_values = |position: &u32| self.get_sort_values(documents[*position as usize]);
        if self.collation.is_none() && matches!(self.fields[..], [] | [(_, Direction::Ascending)]) {
            return positions.sort_by_cached_key(|position| {
                let values = get_values(position);
                (values[0], values.get(1).copied())
            });
        }
        positions.sort_by_cached_key(|position| {
            let (values, mut bytes) = (get_values(position), Vec::with_capacity(32));
            for ((_, direction), value) in self.fields.iter().zip(&values) {
                let start = bytes.len();
                Collation::encode_with(self.get_collation(), *value, &mut bytes);
                if *direction == Direction::Descending {
                    key::invert(&mut bytes[start..]);
                }
            }
            key::encode(values[self.fields.len()], &mut bytes);
            bytes
        });
    }

    /// Whether the path of an order field ends at an array of `document`, or passes through one.
    pub(super) fn has_array(&self, document: DocRef<'_>) -> bool {
        self.fields.iter().any(|(path, _)| {
            let mut parent = Some(document);
            path.parts().any(|part| {
                let value = parent.and_then(|parent| parent.get(part));
                parent = value.and_then(ValueRef::as_document);
                value.is_some_and(ValueRef::is_array)
            })
        })
    }
}

#[inline(always)]
fn get_order_value<'d>(path: &Path, document: DocRef<'d>) -> ValueRef<'d> {
    path.get(document).unwrap_or(ValueRef::NULL)
}
