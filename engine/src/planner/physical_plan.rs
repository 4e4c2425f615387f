//! The plan of a query shape: an owned value that is valid for any operands and any snapshot with the
//! same generation of the catalog.
//!
//! It holds the decisions that depend only on the shape and the index definitions. Row counts and
//! the exactness of predicates depend on the operands and the data, so each execution takes them
//! from new offers; see [`instantiation`](super::instantiation).

use std::cmp::Reverse;

use bson::{Bson, Document};
use cladedb_index::{Error, Path, Result, ValueRef};
use smallvec::SmallVec;

use crate::catalog::{CollectionEntry, IndexEntry, PRIMARY_INDEX};
use crate::query::prepared::{Hint, Query};
use crate::query::{Conjunct, FieldPredicate, Sort, SortField};

pub(crate) struct PhysicalPlan {
    /// The catalog generation that the index positions refer to.
    pub generation: u64,
    /// The position of a conjunct that fixes `_id`, which makes every index unnecessary.
    pub id_conjunct: Option<usize>,
    /// The indexes that the hint allows, in the order in which they are asked for offers.
    pub indexes: SmallVec<[RankedIndex; 8]>,
    /// Whether a deferred index could serve the filter. Such an index can become usable while the
    /// documents are unchanged.
    pub may_use_deferred_index: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct RankedIndex {
    /// The position in [`CollectionEntry::indexes`].
    pub position: u8,
    /// Whether every conjunct is on the prefix of the key that bounds a range scan.
    pub matches_all_conjuncts: bool,
}

impl PhysicalPlan {
    pub fn build(query: &Query, collection: &CollectionEntry, generation: u64) -> Result<Self> {
        let conjuncts = query.filter.clauses();
        let is_id_equality = |conjunct: &Conjunct| matches!(conjunct, Conjunct::Field(path, FieldPredicate::Equals(_)) if path.is_id());
        let id_conjunct =
            conjuncts.iter().position(is_id_equality).filter(|_| query.hint.is_none());
        let positions = match &query.hint {
            Some(Hint::Scan) => 0..0,
            Some(Hint::Index(hint)) => {
                find_hinted_index(collection, (**hint).as_ref()).map(|it| it..it + 1)?
            }
            None if id_conjunct.is_some() => 0..0,
            _ => 0..collection.indexes.len(),
        };
        let may_use_deferred_index = collection.indexes[positions.clone()]
            .iter()
            .any(|index| may_use_deferred_index(index, conjuncts));
        let mut key_matches: SmallVec<[_; 8]> = positions
            .map(|position| (Reverse(match_key(&collection.indexes[position], query)), position))
            .collect();
        key_matches.sort_unstable();
        let indexes = key_matches.iter().map(|(Reverse(key_match), position)| RankedIndex {
            position: *position as u8,
            matches_all_conjuncts: key_match.conjunct_count >= conjuncts.len(),
        });
        let indexes = indexes.collect();
        Ok(Self { generation, id_conjunct, indexes, may_use_deferred_index })
    }
}

/// How well the key of an index fits a query. A greater value is a better fit.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct KeyMatch {
    is_unique_lookup: bool,
    /// The conjuncts on the leading equality fields, and on the field after them.
    conjunct_count: usize,
    has_sort_field: bool,
    unused_field_count: Reverse<usize>,
}

fn match_key(index: &IndexEntry, query: &Query) -> KeyMatch {
    let sort = query.sort.as_ref().map_or(&[][..], Sort::fields);
    let is_sort_field = |field: &str| {
        sort.iter()
            .any(|it| matches!(&it.0, SortField::Path(path) if path.as_bytes() == field.as_bytes()))
    };
    let mut key_match = KeyMatch { is_unique_lookup: true, ..KeyMatch::default() };
    let mut fields = list_key_fields(index);
    for field in &mut fields {
        let mut has_equality = false;
        for conjunct in query.filter.clauses() {
            if let Conjunct::Field(path, predicate) = conjunct
                && path.as_bytes() == field.as_bytes()
            {
                key_match.conjunct_count += 1;
                has_equality |=
                    matches!(predicate, FieldPredicate::Equals(_) | FieldPredicate::In(_));
            }
        }
        key_match.has_sort_field |= is_sort_field(field);
        if !has_equality {
            key_match.is_unique_lookup = false;
            break;
        }
    }
    key_match.is_unique_lookup = key_match.is_unique_lookup
        && (index.name == PRIMARY_INDEX
            || index.definition.get("unique") == Some(&Bson::Boolean(true)));
    key_match.unused_field_count = Reverse(fields.filter(|field| !is_sort_field(field)).count());
    key_match
}

/// The field names of the `key` of `index`.
pub(super) fn list_key_fields(index: &IndexEntry) -> impl Iterator<Item = &str> {
    let key = index.definition.get("key").and_then(Bson::as_document);
    key.into_iter().flat_map(Document::keys).map(String::as_str)
}

/// Whether `hint` is the name or the `key` of `index`.
pub(super) fn matches_hint(index: &IndexEntry, hint: ValueRef<'_>) -> bool {
    hint.as_str().map_or_else(|| index.has_key(hint), |name| name == index.name)
}

fn find_hinted_index(collection: &CollectionEntry, hint: ValueRef<'_>) -> Result<usize> {
    collection.indexes.iter().position(|index| matches_hint(index, hint)).ok_or_else(|| {
        Error::IndexNotFound(format!("the hint {hint} names no index of {:?}", collection.name))
    })
}

fn may_use_deferred_index(index: &IndexEntry, conjuncts: &[Conjunct]) -> bool {
    let has_root_field = |path: &Path| {
        list_key_fields(index).any(|it| it.split('.').next() == path.as_str().split('.').next())
    };
    index.get_pending_changes().is_some()
        && conjuncts.iter().any(|conjunct| match conjunct {
            Conjunct::Field(path, _) => {
                has_root_field(path) || index.definition.contains_key("partialFilterExpression")
            }
            Conjunct::Or(branches) => branches.iter().any(|it| may_use_deferred_index(index, it)),
            Conjunct::ContainsAll(..) | Conjunct::Not(_) | Conjunct::Expr(_) => false,
        })
}
