//! Copies a document, applying update operators on the way.
//!
//! Through `$`, `$[]` and `$[identifier]`, several paths can lead to one field, so each step
//! carries all the nodes that apply. The recursion is as deep as the longest path.

use cladedb_index::key::Collation;
use cladedb_index::{DocBuilder, DocRef, Error, Path, Result, ValueRef};
use smallvec::SmallVec;

use super::array::element_passes;
use super::operator::{FieldEdit, FieldTarget, Operator};
use crate::query::filter::Filter;
use crate::query::operand::{make_invalid_argument, type_name};
use crate::query::output::check_size;
use crate::query::path_trie::{PathTrie, TrieEntry, TrieNode, array_position, name_order};

/// The most nulls that setting a position past the end of an array adds.
const MAX_PADDING: usize = 1_500_000;

#[derive(Clone, Debug)]
pub(super) struct Operators {
    pub fields: PathTrie<Operator>,
    /// Each identifier, and its filter on a document with the element under that name.
    pub array_filters: Vec<(String, Filter)>,
    /// The old names in `$rename`.
    pub renamed_paths: Vec<Path>,
    pub collation: Option<Collation>,
}

impl Operators {
    pub fn array_filter(&self, identifier: &[u8]) -> Option<usize> {
        self.array_filters.binary_search_by(|(name, _)| name.as_bytes().cmp(identifier)).ok()
    }
}

/// The identifier in `$[identifier]`, which is empty in `$[]`.
pub(super) fn array_identifier(part: &[u8]) -> Option<&[u8]> {
    part.strip_prefix(b"$[")?.strip_suffix(b"]")
}

type OperatorTrie = PathTrie<Operator>;
type TrieEntries<'a> = SmallVec<[&'a TrieEntry<Operator>; 2]>;

/// Tells whether an operator was applied that always counts as a modification.
pub(super) fn run(
    operators: &Operators,
    root: DocRef<'_>,
    position: Option<usize>,
    is_insert: bool,
    out: &mut DocBuilder,
) -> Result<bool> {
    let position = position.map(|position| position.to_string());
    let mut run = UpdateApplier {
        operators,
        target: FieldTarget { root, is_insert, collation: operators.collation.as_ref() },
        position: position.as_ref().map(String::as_bytes),
        arrays_entered: 0,
        is_modified: false,
        scratch: Vec::new(),
        out,
    };
    run.members(&[&operators.fields], root, false)?;
    Ok(run.is_modified)
}

struct UpdateApplier<'a> {
    operators: &'a Operators,
    target: FieldTarget<'a>,
    /// The name that `$` stands for.
    position: Option<&'a [u8]>,
    arrays_entered: usize,
    is_modified: bool,
    scratch: Vec<u8>,
    out: &'a mut DocBuilder,
}

impl<'a> UpdateApplier<'a> {
    /// Writes the fields of a document or the elements of an array: the old ones, then new ones.
    fn members(
        &mut self,
        trees: &[&'a OperatorTrie],
        old: DocRef<'a>,
        is_array: bool,
    ) -> Result<()> {
        let mut pending: SmallVec<[_; 4]> = SmallVec::new();
        let mut selectors = TrieEntries::new();
        for field in trees.iter().flat_map(|tree| tree.fields()) {
            match (&field.name[..], self.position) {
                (b"$", Some(position)) => pending.push((position, field, false)),
                (name, _) if array_identifier(name).is_some() => selectors.push(field),
                (name, _) => pending.push((name, field, false)),
            }
        }
        if trees.len() > 1 || self.position.is_some() {
            pending.sort_by(|left, right| name_order(left.0, right.0));
        }
        if !selectors.is_empty() && !is_array {
            return Err(needs_array());
        }

        let mut length = 0;
        for (name, value) in old {
            length += 1;
            let mut fields = TrieEntries::new();
            let first = match pending.len() {
                ..8 => pending.iter().position(|it| it.0 == name).unwrap_or(pending.len()),
                _ => pending.partition_point(|it| name_order(it.0, name).is_lt()),
            };
            for (_, field, is_seen) in pending[first..].iter_mut().take_while(|it| it.0 == name) {
                fields.push(*field);
                *is_seen = true;
            }
            for selector in &selectors {
                if self.selects(selector, value)? {
                    fields.push(selector);
                }
            }
            if fields.is_empty() {
                self.out.append(name, value);
            } else {
                self.member(name, Some(value), &fields, is_array)?;
            }
        }

        for same_name in pending.chunk_by(|left, right| left.0 == right.0).filter(|it| !it[0].2) {
            let name = same_name[0].0;
            let fields: TrieEntries<'a> = same_name.iter().map(|it| it.1).collect();
            if is_array {
                let Some(position) = array_position(name) else {
                    self.check_blocked(name, ValueRef::array(old), &fields)?;
                    continue;
                };
                if self.creates(&fields) {
                    self.pad(position.saturating_sub(length))?;
                    length = position + 1;
                }
            }
            self.member(name, None, &fields, is_array)?;
        }
        Ok(())
    }

    fn member(
        &mut self,
        name: &[u8],
        old: Option<ValueRef<'a>>,
        fields: &[&'a TrieEntry<Operator>],
        is_element: bool,
    ) -> Result<()> {
        let mut trees = SmallVec::<[&OperatorTrie; 2]>::new();
        for field in fields {
            match &field.node {
                TrieNode::Branch(tree) => trees.push(tree),
                TrieNode::Leaf(operator) if fields.len() == 1 => {
                    return self.leaf(name, old, operator, is_element);
                }
                TrieNode::Leaf(_) => {
                    let name = String::from_utf8_lossy(name);
                    return Err(make_invalid_argument(format!(
                        "two paths of the update conflict at {name:?}"
                    )));
                }
            }
        }
        match old {
            Some(array) if array.is_array() => {
                self.out.begin_array(name);
                self.arrays_entered += 1;
                self.members(&trees, DocRef::stored(array.payload()), true)?;
                self.arrays_entered -= 1;
            }
            Some(scalar) if scalar.as_document().is_none() => {
                for field in trees.iter().flat_map(|tree| tree.fields()) {
                    self.check_blocked(&field.name, scalar, &[field])?;
                }
                self.out.append(name, scalar);
                return Ok(());
            }
            None if !self.creates(fields) => return check_no_selector(fields),
            _ => {
                self.out.begin_document(name);
                let document = old.and_then(ValueRef::as_document).unwrap_or(DocRef::EMPTY);
                self.members(&trees, document, false)?;
            }
        }
        self.out.end();
        Ok(())
    }

    fn leaf(
        &mut self,
        name: &[u8],
        old: Option<ValueRef<'a>>,
        operator: &'a Operator,
        is_element: bool,
    ) -> Result<()> {
        self.is_modified |= matches!(operator, Operator::Array(edit) if edit.always_modifies());
        match operator.apply(name, old, self.target, self.arrays_entered > 0)? {
            FieldEdit::Keep => old.into_iter().for_each(|old| self.out.append(name, old)),
            FieldEdit::Remove if is_element => self.out.push(ValueRef::NULL),
            FieldEdit::Remove => {}
            FieldEdit::Put(new) => self.out.append(name, new),
            FieldEdit::PutNew(new) => self.out.append(name, new.as_ref()),
        }
        check_size(self.out.size())
    }

    fn selects(&mut self, selector: &TrieEntry<Operator>, element: ValueRef<'_>) -> Result<bool> {
        let at =
            array_identifier(&selector.name).and_then(|name| self.operators.array_filter(name));
        let Some((name, filter)) = at.map(|at| &self.operators.array_filters[at]) else {
            return Ok(true);
        };
        element_passes(filter, name, element, &mut self.scratch)
    }

    fn creates(&self, fields: &[&TrieEntry<Operator>]) -> bool {
        fields.iter().any(|field| field.any_leaf(|operator| operator.creates(self.target)))
    }

    /// Fails if `fields` need to get past `holder`, which cannot have a field called `name`.
    fn check_blocked(
        &self,
        name: &[u8],
        holder: ValueRef<'_>,
        fields: &[&TrieEntry<Operator>],
    ) -> Result<()> {
        check_no_selector(fields)?;
        if fields.iter().any(|field| field.any_leaf(|operator| operator.needs_way(self.target))) {
            let (name, found) = (String::from_utf8_lossy(name), type_name(holder));
            return Err(make_invalid_argument(format!(
                "cannot update field {name:?} inside a value of type {found}"
            )));
        }
        Ok(())
    }

    fn pad(&mut self, nulls: usize) -> Result<()> {
        if nulls > MAX_PADDING {
            let message =
                format!("an update cannot pad an array with more than {MAX_PADDING} nulls");
            return Err(Error::LimitExceeded(message));
        }
        (0..nulls).for_each(|_| self.out.push(ValueRef::NULL));
        check_size(self.out.size())
    }
}

fn check_no_selector(fields: &[&TrieEntry<Operator>]) -> Result<()> {
    let is_selector = |field: &TrieEntry<Operator>| array_identifier(&field.name).is_some();
    if fields.iter().any(|field| field.any(&is_selector)) { Err(needs_array()) } else { Ok(()) }
}

fn needs_array() -> Error {
    make_invalid_argument("$[] and $[identifier] need an array that exists")
}
