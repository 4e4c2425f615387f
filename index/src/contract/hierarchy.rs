//! What the planner asks of an index that holds a hierarchy, whatever its kind.

use bson::Bson;

use super::change::Change;
use super::context::ReadContext;
use super::rollup::Rollup;
use crate::document::borrowed::ValueRef;
use crate::document::owned::Value;
use crate::document::path::Path;
use crate::error::{Error, Result};
use crate::key::Glob;
use crate::storage::rows::RowIdStream;
use crate::storage::{Direction, RowId};

/// Which way a walk goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraversalDirection {
    /// Down, from parents to children.
    Descendants,
    /// Up, from children to parents.
    Ancestors,
}

/// The nodes whose shortest distance from any one of the starts lies within the bounds.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Traversal<'a> {
    /// The ids to start from. An unknown id reaches nothing.
    pub starts: &'a [ValueRef<'a>],
    /// The way to go.
    pub toward: TraversalDirection,
    /// The least distance; 0 admits a start itself.
    pub min_depth: u32,
    /// The greatest distance, or `u32::MAX` for any.
    pub max_depth: u32,
    /// The graph to walk, in a scoped hierarchy.
    pub scope: Option<ValueRef<'a>>,
}

impl<'a> Traversal<'a> {
    /// Everything beyond `starts`, at any distance.
    pub fn new(starts: &'a [ValueRef<'a>], toward: TraversalDirection) -> Self {
        Self { starts, toward, min_depth: 1, max_depth: u32::MAX, scope: None }
    }
}

/// A set of reached nodes, which can be listed or tested. Making one lists nothing.
pub trait ReachableSet<'a> {
    /// About how many nodes there are, found in far less time than listing them all would take.
    fn estimate(&self) -> u64;

    /// The number of nodes, if that is known without listing them.
    fn count(&self) -> Option<u64>;

    /// Whether the node with this id is in the set.
    fn contains(&self, id: ValueRef<'_>) -> Result<bool>;

    /// Whether the document in `row` is in the set, if that can be told without its id. It spares
    /// the planner a fetch for each candidate.
    fn contains_row(&self, _row: RowId) -> Result<Option<bool>> {
        Ok(None)
    }

    /// Visits each node's id once.
    fn for_each_id(&self, visit: &mut dyn FnMut(ValueRef<'_>) -> Result<()>) -> Result<()>;

    /// The rows of the nodes, if the nodes are the collection's documents. A [`Forest`] lists
    /// them in depth-first order.
    fn rows(&self) -> Result<Option<Box<dyn RowIdStream + 'a>>>;
}

/// The fields from which a hierarchy takes its edges.
#[derive(Clone, Copy, Debug)]
pub struct Edges<'a> {
    /// The field that holds a node's own id: `_id`, unless the documents are edges.
    pub node: &'a Path,
    /// The field that holds the id or ids at the other end.
    pub link: &'a Path,
    /// Where following `link` leads.
    pub link_leads: TraversalDirection,
    /// The field whose every value is a graph of its own.
    pub scope: Option<&'a Path>,
}

/// An acyclic graph over ids.
pub trait Hierarchy {
    /// The fields that define it.
    fn edges(&self) -> Edges<'_>;

    /// Prepares the set of nodes that `reach` describes.
    fn reach<'a>(
        &'a self,
        context: ReadContext<'a>,
        reach: &Traversal<'_>,
    ) -> Result<Box<dyn ReachableSet<'a> + 'a>>;

    /// The further abilities of a hierarchy with one parent for each node and ordered siblings.
    fn forest(&self) -> Option<&dyn Forest> {
        None
    }
}

/// A value that a `$meta` projection computes from a node's place.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum NodeProperty {
    /// The number of ancestors.
    Depth,
    /// The ancestors from the root down, as ids or as the values of a field.
    Ancestors(Option<Path>),
    /// The children in order, as ids or as the values of a field.
    Children(Option<Path>),
    /// The ancestors' ids as `,Books,Programming,`, or null for a root. An id whose text contains
    /// a comma is an error.
    Path,
    /// The left bound as a nested set.
    Left,
    /// The right bound as a nested set.
    Right,
    /// The number of descendants.
    DescendantCount,
    /// Count, sum, minimum and maximum of a field over the node and its descendants.
    Rollup(Path),
    /// A field's value in the node or its nearest ancestor where it is not absent or null.
    Inherited(Path),
    /// The count or the roll-up of the subtree's items. The engine computes it.
    Items(Box<ItemSpec>),
}

/// The items of a tree: the documents of a collection that name its nodes in a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ItemSpec {
    /// The collection of the items.
    pub collection: String,
    /// The field that holds the id or ids of an item's nodes.
    pub reference: Path,
    /// The field to roll up, or `None` to count the items.
    pub field: Option<Path>,
}

/// Appends `id` and the separator to a [`NodeProperty::Path`].
pub(crate) fn append_path_segment(path: &mut String, id: ValueRef<'_>) -> Result<()> {
    let segment = match id.to_bson()? {
        Bson::String(text) => text,
        Bson::ObjectId(id) => id.to_hex(),
        Bson::Binary(binary) if let Ok(bytes) = binary.bytes[..].try_into() => {
            bson::Uuid::from_bytes(bytes).to_string()
        }
        other => other.to_string(),
    };
    if segment.contains(',') {
        return Err(Error::InvalidArgument(format!(
            "cannot build \"path\": the ancestor id {id} contains the separator \",\"; use \
             \"ancestors\", which is an array"
        )));
    }
    path.push_str(&segment);
    path.push(',');
    Ok(())
}

/// A hierarchy of all the collection's documents, in a depth-first order.
pub trait Forest {
    /// Every row in depth-first order, or its reverse.
    fn depth_first<'a>(
        &'a self,
        context: ReadContext<'a>,
        direction: Direction,
    ) -> Result<Box<dyn RowIdStream + 'a>>;

    /// The number of nodes before `row` in depth-first order.
    fn position(&self, context: ReadContext<'_>, row: RowId) -> Result<u64>;

    /// Computes a `$meta` value.
    fn meta(&self, context: ReadContext<'_>, row: RowId, meta: &NodeProperty) -> Result<Value>;

    /// Returns the roll-up of `field` over `row` and its descendants. The default parses the result
    /// of [`meta`](Self::meta), and returns `None` if that is not a roll-up document.
    fn get_rollup(
        &self,
        context: ReadContext<'_>,
        row: RowId,
        field: &Path,
    ) -> Result<Option<Rollup>> {
        let value = self.meta(context, row, &NodeProperty::Rollup(field.clone()))?;
        Ok(Rollup::from_meta_value(value.as_ref()))
    }

    /// Returns the nodes whose path of `field` values matches `glob`, in depth-first order. Paths
    /// begin at the children of `start`, or at the roots if it is null. `None` matches nothing.
    fn match_glob<'a>(
        &'a self,
        _context: ReadContext<'a>,
        _start: Option<ValueRef<'_>>,
        _field: &Path,
        _glob: &Glob,
    ) -> Result<Box<dyn ReachableSet<'a> + 'a>> {
        Err(Error::InvalidArgument("this kind of index does not support $glob".into()))
    }

    /// Whether roll-ups of `field` come from summaries, in logarithmic time.
    fn summarizes(&self, field: &Path) -> bool;
}

/// Rejects a replacement that omits a `field` in which the old document has a value, as a struct
/// without that field does. `consequence` is what the omission would do to the hierarchy.
#[inline]
pub(crate) fn check_field_retained(
    change: &Change<'_>,
    field: &Path,
    consequence: &str,
) -> Result<()> {
    let (true, Some(old), Some(new)) = (change.is_replacement, change.old, change.new) else {
        return Ok(());
    };
    let is_empty = |value: ValueRef<'_>| {
        value.is_null() || value.as_array().is_some_and(|mut elements| elements.next().is_none())
    };
    if field.get(new).is_some()
        || field.get(old).is_none_or(is_empty)
        || field.any(new, |found, _| found.value().is_some())
    {
        return Ok(());
    }
    Err(Error::InvalidDocument(format!(
        "the replacement of {} omits {field}, which would {consequence}; \
         include the field, or set it to null",
        new.stored_id()?
    )))
}
