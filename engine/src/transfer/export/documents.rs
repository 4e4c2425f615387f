//! The documents of an export, in order and with the fields of their patterns.

use cladedb_index::{Direction, DocRef, Forest, NodeProperty, Path, ReadContext, RowId, ValueRef};

use super::options::{Export, Pattern};
use crate::catalog::{Ambiguity, ExecutionContext};
use crate::query::rebuild;
use crate::transfer::Format;
use crate::{Error, Result};

pub(super) struct ExportSource<'a> {
    collection: &'a str,
    context: ReadContext<'a>,
    tree: Option<ExportedTree<'a>>,
    /// The fields to add; one with no `NodeProperty` is the parent.
    added: Vec<(&'static str, Option<NodeProperty>)>,
}

#[derive(Clone, Copy)]
pub(super) struct ExportedTree<'a> {
    forest: &'a dyn Forest,
    parent: &'a Path,
    context: ReadContext<'a>,
}

impl<'a> ExportSource<'a> {
    pub fn new(source: ExecutionContext<'a>, collection: &'a str, export: &Export) -> Result<Self> {
        let entry = source.catalog.require(collection)?;
        let (patterns, selector) = (&export.patterns, export.index.as_deref());
        let needs_tree =
            !patterns.is_empty() || export.format == Format::NestedJson || selector.is_some();
        let resolved = source.catalog.resolve_hierarchy_index(
            collection,
            selector.map(str::as_bytes),
            if needs_tree {
                Ambiguity::Reject("--index or Export::index")
            } else {
                Ambiguity::UseFirst
            },
            |_, hierarchy| Some((hierarchy.forest()?, hierarchy.edges().link)),
        )?;
        let tree = match (resolved, selector) {
            (Some((index, _)), _) if !needs_tree && index.is_stale(source.storage)? => None,
            (Some((index, (forest, parent))), _) => {
                index.require(source.storage)?;
                Some(ExportedTree { forest, parent, context: index.context(source.storage) })
            }
            (None, Some(selector)) => {
                let message = format!("collection {collection:?} has no tree index {selector:?}");
                return Err(Error::IndexNotFound(message));
            }
            (None, None) => None,
        };
        let fields = |pattern: &Pattern| match pattern {
            Pattern::Parent => vec![("parent", None)],
            Pattern::Children => vec![("children", Some(NodeProperty::Children(None)))],
            Pattern::Ancestors => vec![("ancestors", Some(NodeProperty::Ancestors(None)))],
            Pattern::Path => vec![("path", Some(NodeProperty::Path))],
            Pattern::NestedSet => {
                vec![("left", Some(NodeProperty::Left)), ("right", Some(NodeProperty::Right))]
            }
        };
        let added = patterns.iter().flat_map(fields).collect();
        let documents = Self { collection, context: entry.context(source.storage), tree, added };
        if needs_tree {
            documents.require_tree()?;
        }
        Ok(documents)
    }

    fn require_tree(&self) -> Result<ExportedTree<'a>> {
        self.tree.ok_or_else(|| {
            Error::IndexNotFound(format!(
                "nesting and patterns need a tree index, and {:?} has none",
                self.collection
            ))
        })
    }

    pub fn get_depth(&self, row: RowId) -> Result<u64> {
        let ExportedTree { forest, context, .. } = self.require_tree()?;
        Ok(forest
            .meta(context, row, &NodeProperty::Depth)?
            .as_ref()
            .as_i64()
            .map_or(0, i64::unsigned_abs))
    }

    /// Whether a pattern writes the field `name`.
    pub fn is_added_field(&self, name: &[u8]) -> bool {
        self.added.iter().any(|(added, _)| added.as_bytes() == name)
    }

    /// Returns the number of documents.
    pub fn for_each(&self, mut visit: impl FnMut(RowId, DocRef<'_>) -> Result<()>) -> Result<u64> {
        let (mut count, mut bytes) = (0, Vec::new());
        let Some(tree) = self.tree else {
            for entry in self.context.documents(0)? {
                let (row, document) = entry?;
                visit(row, document.expand_into(&mut bytes))?;
                count += 1;
            }
            return Ok(count);
        };
        let mut rows = tree.forest.depth_first(tree.context, Direction::Ascending)?;
        let mut batch = Vec::new();
        loop {
            rows.fill(&mut batch, 256)?;
            if batch.is_empty() {
                return Ok(count);
            }
            for row in batch.drain(..) {
                let document = self.context.document(row)?;
                if self.added.is_empty() {
                    visit(row, document.expand_into(&mut bytes))?;
                } else {
                    self.add_fields(tree, row, document, &mut bytes)?;
                    visit(row, DocRef::stored(&bytes))?;
                }
                count += 1;
            }
        }
    }

    fn add_fields(
        &self,
        tree: ExportedTree<'_>,
        row: RowId,
        document: DocRef<'_>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        rebuild(bytes, |extended| {
            for (name, value) in document.iter().filter(|&(name, _)| !self.is_added_field(name)) {
                extended.append(name, value);
            }
            for (name, meta) in &self.added {
                match meta {
                    Some(meta) => {
                        extended.append(name, tree.forest.meta(tree.context, row, meta)?.as_ref())
                    }
                    None => {
                        extended.append(name, tree.parent.get(document).unwrap_or(ValueRef::NULL))
                    }
                }
            }
            Ok(())
        })
    }
}
