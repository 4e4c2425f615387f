//! A subtree as one document, in which each node holds its children.

use cladedb_index::{DocBuilder, DocRef, Error, MAX_DOCUMENT_BYTES, MAX_NESTING, Result};
use serde::de::DeserializeOwned;

use super::Tree;
use crate::IntoId;
use crate::api::access::Access;

/// Each level takes a document and an array.
const MAX_LEVELS: u32 = MAX_NESTING as u32 / 2;

impl<T, A: Access> Tree<T, A> {
    /// A node with an array of its children in the field `children`, and so on down to `max_depth`
    /// levels below it, where the arrays are empty. `U` is a document, or any recursive serde type.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Menu {
    ///     title: String,
    ///     items: Vec<Menu>,
    /// }
    ///
    /// let pages = Database::temporary()?.collection::<Document>("pages");
    /// pages.insert_one(doc! { "_id": 1, "title": "Home" })?;
    /// pages.insert_one(doc! { "_id": 2, "title": "About", "parent": 1 })?;
    /// let menu: Menu = pages.ensure_tree("parent")?.nested(1, "items", 3)?;
    /// assert_eq!(menu.items[0].title, "About");
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The result is one document, so it fails past 16 MiB or 50 levels, or if a node has a field
    /// of its own named as `children` is. [`walk`](Self::walk) has no such limits.
    pub fn nested<U: DeserializeOwned + 'static>(
        &self,
        id: impl IntoId,
        children: &str,
        max_depth: u32,
    ) -> Result<U> {
        if children.contains('\0') {
            return Err(Error::InvalidArgument("a field name cannot hold a NUL".into()));
        }
        self.read_node(id, |nodes, row| {
            let (mut walk, mut out) = (nodes.walk(Some(row), 0..=max_depth)?, DocBuilder::new());
            // The arrays and the documents within the outermost one that have not yet ended.
            let mut open = 0;
            while let Some(step) = walk.step()? {
                if step.depth >= MAX_LEVELS || out.size() > MAX_DOCUMENT_BYTES {
                    return Err(Error::LimitExceeded(format!(
                        "a nested subtree holds at most {MAX_LEVELS} levels and 16 MiB; \
                         lower max_depth, or walk the subtree"
                    )));
                }
                if step.depth > 0 {
                    (2 * step.depth - 1..open).for_each(|_| out.end());
                    out.begin_document("");
                }
                nodes.document(step.row)?.iter().for_each(|(name, value)| out.append(name, value));
                out.begin_array(children);
                open = 2 * step.depth + 1;
            }
            DocRef::validate(&out.finish())?.decode_in(self.collection.name())
        })
    }
}
