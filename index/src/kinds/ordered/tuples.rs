//! Finds the tuples of values under which a document is indexed, as MongoDB does.
//!
//! Fields that pass through one array take their values from the same element. Two different
//! arrays would need every pair of elements, and are refused.

use smallvec::{SmallVec, smallvec};

use super::definition::OrderedIndex;
use crate::document::borrowed::{DocRef, ValueRef};
use crate::error::{Error, Result};
use crate::support::multikey_paths::{MultikeyPaths, NO_ELEMENT};

/// The bytes that one document's keys may take in one index. A long value beside a long array
/// repeats for each element, so the size of the document is no bound.
const MAX_KEY_BYTES: usize = 128 << 20;
const BYTES_FOR_EACH_VALUE: usize = 8;

/// How far one field has been followed.
#[derive(Clone, Copy)]
enum FieldState<'d> {
    Found(Option<ValueRef<'d>>),
    /// An array, after this many parts of the path.
    Array(ValueRef<'d>, usize),
}

type FieldStates<'d> = SmallVec<[FieldState<'d>; 4]>;
type TupleVisitor<'v, 'd> = dyn FnMut(&[Option<ValueRef<'d>>]) + 'v;

pub(super) struct TupleEnumerator<'i> {
    index: &'i OrderedIndex,
    /// What the document has shown of each field so far.
    pub shapes: SmallVec<[MultikeyPaths; 4]>,
    bytes: usize,
}

impl<'i> TupleEnumerator<'i> {
    pub fn new(index: &'i OrderedIndex) -> Self {
        Self { index, shapes: smallvec![MultikeyPaths::PLAIN; index.fields.len()], bytes: 0 }
    }

    pub fn run<'d>(
        &mut self,
        document: DocRef<'d>,
        visit: &mut TupleVisitor<'_, 'd>,
    ) -> Result<()> {
        let mut slots = FieldStates::new();
        for (field, spec) in self.index.fields.iter().enumerate() {
            slots.push(match spec.path.get(document) {
                Some(value) if !value.is_array() => self.arrive(field, value),
                _ => match spec.path.first_value(document) {
                    None => FieldState::Found(None),
                    Some(array) if array.is_array() => {
                        self.shapes[field].note_array(1);
                        FieldState::Array(array, 1)
                    }
                    Some(value) => self.follow(field, value, 1),
                },
            });
        }
        self.expand(document, &slots, visit)
    }

    /// Follows a path from its part `depth` on, up to its end or the next array.
    fn follow<'d>(
        &mut self,
        field: usize,
        mut value: ValueRef<'d>,
        mut depth: usize,
    ) -> FieldState<'d> {
        for part in self.index.fields[field].path.parts().skip(depth) {
            let Some(inner) = value.as_document().and_then(|inner| inner.get(part)) else {
                return FieldState::Found(None);
            };
            (value, depth) = (inner, depth + 1);
            if value.is_array() {
                self.shapes[field].note_array(depth);
                return FieldState::Array(value, depth);
            }
        }
        self.arrive(field, value)
    }

    fn arrive<'d>(&mut self, field: usize, value: ValueRef<'d>) -> FieldState<'d> {
        self.shapes[field].note_value(value);
        FieldState::Found(Some(value))
    }

    /// Each call finishes a field or goes a level deeper into the document, so few are nested.
    fn expand<'d>(
        &mut self,
        document: DocRef<'d>,
        slots: &[FieldState<'d>],
        visit: &mut TupleVisitor<'_, 'd>,
    ) -> Result<()> {
        let fields = &self.index.fields;
        let mut shared: Option<(usize, ValueRef<'d>)> = None;
        for (field, slot) in slots.iter().enumerate() {
            let FieldState::Array(array, _) = *slot else { continue };
            if fields[field].is_positional {
                return self.expand_positional(document, slots, field, visit);
            }
            let (first, other) = *shared.get_or_insert((field, array));
            if !std::ptr::eq(other.payload(), array.payload()) {
                return Err(Error::InvalidDocument(format!(
                    "index {} cannot index the parallel arrays at {} and {}",
                    self.index.name, fields[first].path, fields[field].path
                )));
            }
        }
        let Some((_, array)) = shared else { return self.emit(slots, visit) };

        let elements = DocRef::stored(array.payload());
        let mut inner = FieldStates::from_slice(slots);
        for element in elements.values().map(Some).chain(elements.is_empty().then_some(None)) {
            for (field, slot) in slots.iter().enumerate() {
                let FieldState::Array(_, depth) = *slot else { continue };
                inner[field] = match element {
                    Some(element) => self.follow(field, element, depth),
                    None if depth < fields[field].path.parts().count() => FieldState::Found(None),
                    None => FieldState::Found(Some(NO_ELEMENT)),
                };
            }
            self.expand(document, &inner, visit)?;
        }
        Ok(())
    }

    /// A path with a position takes whatever a filter finds there, apart from the other fields.
    fn expand_positional<'d>(
        &mut self,
        document: DocRef<'d>,
        slots: &[FieldState<'d>],
        field: usize,
        visit: &mut TupleVisitor<'_, 'd>,
    ) -> Result<()> {
        let mut inner = FieldStates::from_slice(slots);
        let mut outcome = None;
        self.index.fields[field].path.any(document, |found, _| {
            let Some(value) = found.value() else { return false };
            self.shapes[field].note_value(value);
            inner[field] = FieldState::Found(Some(value));
            outcome.insert(self.expand(document, &inner, visit)).is_err()
        });
        outcome.unwrap_or_else(|| {
            inner[field] = FieldState::Found(None);
            self.expand(document, &inner, visit)
        })
    }

    fn emit<'d>(
        &mut self,
        slots: &[FieldState<'d>],
        visit: &mut TupleVisitor<'_, 'd>,
    ) -> Result<()> {
        let mut tuple = SmallVec::<[_; 4]>::new();
        for slot in slots {
            let FieldState::Found(value) = *slot else { continue };
            self.bytes += BYTES_FOR_EACH_VALUE + value.map_or(0, |value| value.payload().len());
            tuple.push(value);
        }
        if self.bytes > MAX_KEY_BYTES {
            return Err(Error::LimitExceeded(format!(
                "a document's keys in index {} would take more than {} MiB",
                self.index.name,
                MAX_KEY_BYTES >> 20
            )));
        }
        visit(&tuple);
        Ok(())
    }
}

impl OrderedIndex {
    /// Visits the values of each key. `None` is a missing field.
    pub(super) fn for_each_tuple<'d>(
        &self,
        document: DocRef<'d>,
        mut visit: impl FnMut(&[Option<ValueRef<'d>>]),
    ) -> Result<()> {
        TupleEnumerator::new(self).run(document, &mut |tuple| {
            if !self.is_sparse || tuple.iter().any(Option::is_some) {
                visit(tuple);
            }
        })
    }
}
