//! The options of an export.

use crate::transfer::Format;

/// One of the classic ways to store a tree in its documents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pattern {
    /// `parent`: the parent's id, or null.
    Parent,
    /// `children`: the children's ids, in order.
    Children,
    /// `ancestors`: the ancestors' ids, root first.
    Ancestors,
    /// `path`: the ancestors' ids as `,Books,Programming,`, or null for a root.
    Path,
    /// `left` and `right`: the bounds of a nested set.
    NestedSet,
}

/// How to write a collection to a file; [`run`](Self::run) does it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Export {
    pub(super) format: Format,
    pub(super) patterns: Vec<Pattern>,
    pub(super) index: Option<String>,
}

impl Export {
    /// Writes JSON Lines that an import reads back with every type intact.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the format.
    pub fn format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// Chooses the tree index by its name or parent field. Patterns and nested JSON require this if
    /// the collection has several.
    pub fn index(self, selector: &str) -> Self {
        Self { index: Some(selector.to_owned()), ..self }
    }

    /// Adds a pattern's fields to each document, in place of any stored fields of those names.
    pub fn with(mut self, pattern: Pattern) -> Self {
        if !self.patterns.contains(&pattern) {
            self.patterns.push(pattern);
        }
        self
    }
}
