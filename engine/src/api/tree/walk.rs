//! A depth-first walk that the caller steers.

use std::fmt;

use cladedb_index::tree::{Nodes, Rollup, Step, Walk};
use cladedb_index::{Direction, DocRef, Path, Result, RowId};
use serde::de::DeserializeOwned;

use super::Tree;
use crate::IntoId;
use crate::api::access::BorrowAccess;

impl<'a, T, A: BorrowAccess<'a>> Tree<T, A> {
    /// Walks a subtree depth first, from the node itself at depth 0 down to `max_depth`.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let db = Database::temporary()?;
    /// let files = db.collection::<Document>("files");
    /// let tree = files.ensure_tree("parent")?;
    /// files.insert_many([
    ///     doc! { "_id": "repo" },
    ///     doc! { "_id": ".git", "parent": "repo" },
    ///     doc! { "_id": "HEAD", "parent": ".git" },
    ///     doc! { "_id": "src", "parent": "repo" },
    /// ])?;
    ///
    /// let snapshot = db.snapshot();
    /// let mut walker = tree.with(&snapshot).walk("repo", u32::MAX)?;
    /// let mut shown = Vec::new();
    /// while let Some(visit) = walker.next().transpose()? {
    ///     match visit.document().id().and_then(|id| id.as_str()) {
    ///         Some(name) if !name.starts_with('.') => shown.push((visit.depth(), name)),
    ///         _ => walker.skip_children()?,
    ///     }
    /// }
    /// assert_eq!(shown, [(0, "repo"), (1, "src")]);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn walk(&self, id: impl IntoId, max_depth: u32) -> Result<Walker<'a>> {
        let nodes = self.borrow_nodes()?;
        Walker::new(nodes, Some(nodes.row(id.into_id()?.as_ref())?), max_depth)
    }

    /// Walks all the trees in order, from their roots at depth 0 down to `max_depth`.
    pub fn walk_forest(&self, max_depth: u32) -> Result<Walker<'a>> {
        Walker::new(self.borrow_nodes()?, None, max_depth)
    }
}

/// Iterates over nodes depth first, and can pass over a branch in logarithmic time. It ends after
/// its first error.
#[derive(derive_more::Debug)]
#[debug("Walker {{ .. }}")]
#[must_use = "a walker does nothing until it is iterated"]
pub struct Walker<'a> {
    nodes: Nodes<'a>,
    top: Option<RowId>,
    walk: Option<Walk<'a>>,
    last: Option<Step>,
}

impl<'a> Walker<'a> {
    fn new(nodes: Nodes<'a>, top: Option<RowId>, max_depth: u32) -> Result<Self> {
        Ok(Self { nodes, top, walk: Some(nodes.walk(top, 0..=max_depth)?), last: None })
    }

    /// Passes over the descendants of the node that was yielded last.
    pub fn skip_children(&mut self) -> Result<()> {
        self.walk.as_mut().map_or(Ok(()), Walk::skip_children)
    }

    /// Passes over the descendants and the later siblings of the node that was yielded last.
    pub fn skip_siblings(&mut self) -> Result<()> {
        self.walk
            .as_mut()
            .zip(self.last.take())
            .map_or(Ok(()), |(walk, last)| walk.skip_siblings(last))
    }

    fn visit(&mut self) -> Result<Option<Visit<'a>>> {
        self.last = self.walk.as_mut().map_or(Ok(None), Walk::step)?;
        let Some(step) = self.last else { return Ok(None) };
        let (nodes, is_top) = (self.nodes, self.top == Some(step.row));
        Ok(Some(Visit { nodes, step, is_top, document: nodes.document(step.row)? }))
    }
}

impl<'a> Iterator for Walker<'a> {
    type Item = Result<Visit<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.visit().inspect_err(|_| self.walk = None).transpose()
    }
}

/// A node that a [`Walker`] has come to.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    nodes: Nodes<'a>,
    step: Step,
    is_top: bool,
    document: DocRef<'a>,
}

impl<'a> Visit<'a> {
    /// The node's document.
    pub fn document(&self) -> DocRef<'a> {
        self.document
    }

    /// The node as a Rust value. Nodes that are not decoded cost no deserialization.
    pub fn decode<T: DeserializeOwned + 'static>(&self) -> Result<T> {
        self.document.decode()
    }

    /// The distance from the top of the walk.
    pub fn depth(&self) -> u32 {
        self.step.depth
    }

    /// Whether the node has children, even if the walk will not go so deep.
    pub fn has_children(&self) -> bool {
        self.step.has_children
    }

    /// Whether no sibling follows in the walk.
    pub fn is_last(&self) -> Result<bool> {
        Ok(self.is_top || self.nodes.sibling(self.step.row, Direction::Ascending)?.is_none())
    }

    /// The number of children. They are counted, but their documents are not read.
    pub fn child_count(&self) -> Result<u64> {
        Ok(self.nodes.children(Some(self.step.row))?.into_rows()?.len() as u64)
    }

    /// As [`Tree::descendant_count`].
    pub fn descendant_count(&self) -> Result<u64> {
        if self.has_children() { self.nodes.descendant_count(self.step.row) } else { Ok(0) }
    }

    /// As [`Tree::rollup`].
    pub fn rollup(&self, field: &str) -> Result<Rollup> {
        self.nodes.rollup(self.step.row, &Path::parse(field)?)
    }
}

impl fmt::Debug for Visit<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Visit");
        fields.field("depth", &self.depth()).field("document", &self.document).finish()
    }
}
