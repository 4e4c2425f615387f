//! Paths of names, such as `["docs", "a.txt"]`, from a root down.
//!
//! Names compare under the index's collation. A step is a binary search if siblings sort by the name
//! field. Otherwise it is a query on the parent and name fields, which an index on both can serve.

use bson::Bson;
use cladedb_index::{DocBuilder, DocRef, Error, Path, Result, Value, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Tree;
use super::edit::insert_with;
use super::paging::find_parent_row;
use super::position::{PositionFields, check_parent_id};
use crate::api::access::{Access, WriteAccess};
use crate::catalog::ExecutionContext;
use crate::executor;
use crate::executor::Query;
use crate::query::Filter;
use crate::write::serialize;

impl<T: DeserializeOwned + 'static, A: Access> Tree<T, A> {
    /// The node at the end of a path, in which the first name is a root's value of `field`, the
    /// next is that of one of its children, and so on.
    ///
    /// Names compare under the index's collation. Each step is a binary search if `field` is the
    /// first `orderBy` field. Otherwise it reads a node's children, unless an ordered index covers
    /// the parent field and `field`. Make that index unique to keep siblings' names distinct.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidArgument`] if two siblings on the way have the same name.
    pub fn resolve(&self, field: &str, names: &[impl AsRef<str>]) -> Result<Option<T>> {
        let field = Path::parse(field)?;
        self.collection.access().read(|source| {
            let mut node = None;
            for name in names {
                let parent = node.map_or(Ok(ValueRef::NULL), |node: DocRef<'_>| {
                    check_parent_id(node.stored_id()?)
                })?;
                node = self.find_child_by_name(source, parent, &field, name.as_ref())?;
                if node.is_none() {
                    break;
                }
            }
            node.map(|node| node.decode_in(self.collection.name())).transpose()
        })
    }
}

impl<T: Serialize, A: WriteAccess> Tree<T, A> {
    /// Follows a path as [`resolve`](Self::resolve) does, creates the nodes that are missing, and
    /// returns the `_id` of the last. `create` is given the names down to a missing node, and makes
    /// its document; its parent field and `field` are then set.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let tree = Database::temporary()?.collection::<Document>("files").ensure_tree("parent")?;
    /// tree.ensure_path("name", &["docs", "a.txt"], |_| doc! {})?;
    /// tree.ensure_path("name", &["docs", "b.txt"], |_| doc! {})?;
    /// let docs = tree.resolve("name", &["docs"])?.unwrap();
    /// assert_eq!(tree.descendant_count(docs.get("_id").unwrap())?, 2);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn ensure_path<S: AsRef<str>>(
        &self,
        field: &str,
        names: &[S],
        mut create: impl FnMut(&[S]) -> T,
    ) -> Result<Bson> {
        let field = Path::parse(field)?;
        if names.is_empty() {
            return Err(Error::InvalidArgument("a path needs at least one name".into()));
        }
        self.write(|statement| {
            let parent_field = self.nodes(statement.source())?.index().parent_field().clone();
            let mut id = Value::null();
            for (at, name) in names.iter().map(S::as_ref).enumerate() {
                if at > 0 {
                    check_parent_id(id.as_ref())?;
                }
                id = match self.find_child_by_name(statement.source(), id.as_ref(), &field, name)? {
                    Some(child) => child.stored_id()?.into(),
                    None => {
                        let fields = PositionFields::from_buf([
                            (parent_field.clone(), id),
                            (field.clone(), name.into()),
                        ]);
                        let mut bytes = Vec::new();
                        serialize(&create(&names[..=at]), &mut bytes)?;
                        insert_with(statement, &bytes, &fields)?
                    }
                };
            }
            id.as_ref().to_bson()
        })
    }
}

impl<T, A> Tree<T, A> {
    fn find_child_by_name<'s>(
        &self,
        source: ExecutionContext<'s>,
        parent: ValueRef<'_>,
        field: &Path,
        name: &str,
    ) -> Result<Option<DocRef<'s>>> {
        let nodes = self.nodes(source)?;
        if nodes.is_ordered_by(field) {
            let rows = nodes.find_children_by_name(find_parent_row(nodes, parent)?, field, name)?;
            return select_only_child(nodes.documents_of(rows), field, name);
        }
        let (parent_field, value) = (nodes.index().parent_field(), Value::from(name));
        let mut filter = DocBuilder::new();
        for (path, value) in [(parent_field, parent), (field, value.as_ref())] {
            // `$eq`, so that an id that is a document is never read as operators.
            filter.begin_document(path.as_bytes());
            filter.append("$eq", value);
            filter.end();
        }
        let collation = nodes.index().get_order().get_collation();
        let query =
            Query::new(Filter::parse(DocRef::stored(&filter.finish()))?.with_collation(collation));
        let mut found = executor::find(source, self.collection.name(), query)?;
        let children = std::iter::from_fn(|| found.next_stored().transpose());
        // The filter also collates the parent's id, which the tree compares by code point.
        let has_parent = |child: &DocRef<'_>| {
            collation.is_none() || parent.is_null() || parent_field.get(*child) == Some(parent)
        };
        let children = children
            .map(|child| Ok(child?.1))
            .filter(|child| child.as_ref().map_or(true, has_parent));
        select_only_child(children, field, name)
    }
}

/// Returns the first of the `children` that have `name` in `field`, and fails if there is a second.
fn select_only_child<'s>(
    mut children: impl Iterator<Item = Result<DocRef<'s>>>,
    field: &Path,
    name: &str,
) -> Result<Option<DocRef<'s>>> {
    let Some(child) = children.next().transpose()? else { return Ok(None) };
    let Some(other) = children.next().transpose()? else { return Ok(Some(child)) };
    Err(Error::InvalidArgument(format!(
        "the path is ambiguous: the siblings {} and {} both have the {field} {name:?}",
        child.stored_id()?,
        other.stored_id()?
    )))
}
