//! The nodes whose path of names matches a glob pattern.

use cladedb_index::key::Glob;
use cladedb_index::tree::Nodes;
use cladedb_index::{DocumentIterator, Path, Result, ValueRef};
use serde::de::DeserializeOwned;

use super::Tree;
use super::paging::find_parent_row;
use crate::api::access::{Access, BorrowAccess};
use crate::api::decode::make_decoder;
use crate::{Cursor, IntoId};

impl<T: DeserializeOwned + 'static, A: Access> Tree<T, A> {
    /// The nodes whose path of `field` values, from a root down, matches `pattern`, depth first.
    ///
    /// `*`, `?`, `[a-z]` and `{a,b}` match within one name, and `\` escapes. `**` matches any number
    /// of names, and at least one at the end. Names compare under the index's collation.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let tree = Database::temporary()?.collection::<Document>("files").ensure_tree("parent")?;
    /// tree.ensure_path("name", &["docs", "2027", "a.pdf"], |_| doc! {})?;
    /// tree.ensure_path("name", &["docs", "b.txt"], |_| doc! {})?;
    /// assert_eq!(tree.glob("name", "docs/**/*.pdf")?.count(), 1);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn glob(&self, field: &str, pattern: &str) -> Result<Cursor<T>> {
        self.glob_under(bson::Bson::Null, field, pattern)
    }

    /// As [`glob`](Self::glob), with paths that begin at the children of `start`.
    pub fn glob_under(&self, start: impl IntoId, field: &str, pattern: &str) -> Result<Cursor<T>> {
        let start = start.into_id()?;
        self.collection.access().iterate(|source| {
            let matches = find_matches(self.nodes(source)?, start.as_ref(), field, pattern)?;
            Ok(Box::new(matches.map(make_decoder(&self.collection.name))))
        })
    }
}

impl<'a, T, A: BorrowAccess<'a>> Tree<T, A> {
    /// As [`glob`](Self::glob), but the documents are borrowed, not copied.
    pub fn glob_raw(&self, field: &str, pattern: &str) -> Result<DocumentIterator<'a>> {
        find_matches(self.borrow_nodes()?, ValueRef::NULL, field, pattern)
    }
}

fn find_matches<'s>(
    nodes: Nodes<'s>,
    start: ValueRef<'_>,
    field: &str,
    pattern: &str,
) -> Result<DocumentIterator<'s>> {
    let (field, glob) = (Path::parse(field)?, Glob::parse(pattern)?);
    Ok(nodes.documents_of(nodes.find_glob_matches(
        find_parent_row(nodes, start)?,
        &field,
        &glob,
    )?))
}
