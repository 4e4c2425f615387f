//! The one rule by which every operation chooses among a collection's hierarchy indexes.
//!
//! The candidates are the hierarchy indexes that support the operation. A selector chooses the
//! candidate with that name, or else keeps those with that link field. If several remain, the
//! choice is an error, unless it cannot affect the result.

use cladedb_index::{Error, Hierarchy, Index, ReadContext, Result};

use super::collections::{Catalog, ExecutionContext};
use super::entry::{CollectionEntry, IndexEntry};

/// What to do when several indexes are candidates.
#[derive(Clone, Copy)]
pub(crate) enum Ambiguity {
    /// The result depends on the index. The error tells the user to choose one with this option.
    Reject(&'static str),
    /// The index affects only speed or an unspecified order, so the oldest is used.
    UseFirst,
}

impl Catalog {
    /// Chooses among the indexes for which `as_candidate` returns a value.
    #[inline(always)]
    pub fn resolve_hierarchy_index<'a, T>(
        &'a self,
        collection: impl AsRef<[u8]>,
        selector: Option<&[u8]>,
        ambiguity: Ambiguity,
        as_candidate: impl Fn(&'a IndexEntry, &'a dyn Hierarchy) -> Option<T>,
    ) -> Result<Option<(&'a IndexEntry, T)>> {
        let Some(collection) = self.collection(collection) else { return Ok(None) };
        let (mut first, mut second) = (None, None);
        for index in collection.secondary_indexes() {
            let Some(hierarchy) = index.get_hierarchy() else { continue };
            let Some(candidate) = as_candidate(index, hierarchy) else { continue };
            match selector {
                Some(name) if name == index.name.as_bytes() => return Ok(Some((index, candidate))),
                Some(field) if field != hierarchy.edges().link.as_bytes() => {}
                _ if first.is_none() => first = Some((index, candidate)),
                _ => second = second.or(Some(index)),
            }
        }
        match (&first, second, ambiguity) {
            (Some((first, _)), Some(second), Ambiguity::Reject(option)) => {
                Err(make_ambiguity_error(collection, [first, second], option))
            }
            _ => Ok(first),
        }
    }
}

impl IndexEntry {
    /// The hierarchy of this index, if it has one and its implementation is loaded.
    #[inline]
    pub fn get_hierarchy(&self) -> Option<&dyn Hierarchy> {
        self.get_implementation()?.hierarchy()
    }
}

impl<'a> ExecutionContext<'a> {
    /// The index of type `I` that a typed handle's `selector` chooses. `kind` is for messages.
    #[inline(always)]
    pub fn select_hierarchy<I: Index>(
        self,
        collection: &str,
        selector: &str,
        kind: &str,
    ) -> Result<(&'a I, ReadContext<'a>)> {
        let resolved = self.catalog.resolve_hierarchy_index(
            collection,
            Some(selector.as_bytes()),
            Ambiguity::Reject("its name"),
            |entry, _| entry.downcast_implementation::<I>(),
        )?;
        let (entry, index) = resolved
            .ok_or_else(|| make_not_found_error(self.catalog, collection, selector, kind))?;
        Ok((index, entry.context(self.storage)))
    }
}

#[cold]
fn make_ambiguity_error(
    collection: &CollectionEntry,
    [first, second]: [&IndexEntry; 2],
    option: &str,
) -> Error {
    Error::InvalidArgument(format!(
        "collection {:?} has several hierarchy indexes, including {:?} and {:?}; choose one with \
         {option}",
        collection.name, first.name, second.name
    ))
}

#[cold]
fn make_not_found_error(catalog: &Catalog, collection: &str, selector: &str, kind: &str) -> Error {
    let is_selected_but_unavailable = |index: &&IndexEntry| {
        let has_field =
            index.definition.get_document("key").is_ok_and(|it| it.contains_key(selector));
        index.kind == kind
            && index.get_implementation().is_none()
            && (has_field || index.name == selector)
    };
    let indexes = catalog.collection(collection).map_or(&[][..], |it| it.secondary_indexes());
    if let Some(index) = indexes.iter().find(is_selected_but_unavailable) {
        return index.unavailable();
    }
    Error::IndexNotFound(format!(
        "collection {collection:?} has no {kind} index {selector:?}; see ensure_{kind}"
    ))
}
