//! The handle on a closure index: a hierarchy in which a node may have many parents.

mod links;
mod quantities;
mod relatives;

use std::fmt;
use std::ops::{Bound, RangeBounds};

use cladedb_index::closure::ClosureIndex;
use cladedb_index::{ReadContext, Result, Value, ValueRef};
use compact_str::CompactString;

use super::access::Access;
use crate::catalog::ExecutionContext;
use crate::{Collection, Database, IntoId};
pub use quantities::PartQuantity;

/// An acyclic graph in a collection, in which a node may have many parents.
///
/// A call on an id that is no node returns [`Error::NotFound`](crate::Error::NotFound). Where
/// documents are edges, an id is a node while some document of its scope mentions it.
///
/// ```
/// use cladedb::{Database, bson::Document, doc};
///
/// let words = Database::temporary()?.collection::<Document>("words");
/// let kinds = words.ensure_closure("parents")?;
/// words.insert_many([
///     doc! { "_id": "animal" },
///     doc! { "_id": "pet" },
///     doc! { "_id": "canine", "parents": ["animal"] },
///     doc! { "_id": "dog", "parents": ["canine", "pet"] },
/// ])?;
/// assert_eq!(kinds.distance("animal", "dog")?, Some(2));
/// kinds.unlink("dog", "canine")?;
/// assert!(!kinds.reaches("animal", "dog")?);
/// # Ok::<(), cladedb::Error>(())
/// ```
pub struct Closure<T, A = Database> {
    collection: Collection<T, A>,
    /// The index's field, or its name.
    selector: CompactString,
    scope: Option<Value>,
    min_depth: u32,
    max_depth: u32,
}

impl<T, A: Access> Closure<T, A> {
    /// The same graph through another access, such as `&snapshot` or `&transaction`.
    #[inline]
    pub fn with<B: Access>(&self, access: B) -> Closure<T, B> {
        Closure {
            collection: self.collection.with(access),
            selector: self.selector.clone(),
            scope: self.scope.clone(),
            min_depth: self.min_depth,
            max_depth: self.max_depth,
        }
    }

    /// The collection that holds the nodes or the edges.
    pub fn collection(&self) -> &Collection<T, A> {
        &self.collection
    }

    /// The graph of one value of the index's `scope` field. A scoped index answers only through
    /// such a handle.
    pub fn scope(&self, scope: impl IntoId) -> Result<Self> {
        Ok(Self { scope: Some(scope.into_id()?), ..self.clone() })
    }

    /// A handle that lists and counts only the relatives at these shortest distances. The default
    /// is `1..`; `0..` adds the node itself, and `1..=1` gives parents or children.
    #[must_use]
    pub fn depths(&self, depths: impl RangeBounds<u32>) -> Self {
        let min_depth = match depths.start_bound() {
            Bound::Included(first) => Some(*first),
            Bound::Excluded(before) => before.checked_add(1),
            Bound::Unbounded => Some(0),
        };
        let max_depth = match depths.end_bound() {
            Bound::Included(last) => Some(*last),
            Bound::Excluded(after) => after.checked_sub(1),
            Bound::Unbounded => Some(u32::MAX),
        };
        let (min_depth, max_depth) = min_depth.zip(max_depth).unwrap_or((1, 0));
        Self { min_depth, max_depth, ..self.clone() }
    }

    /// Whether `descendant` is `ancestor` itself or lies below it.
    #[inline]
    pub fn reaches(&self, ancestor: impl IntoId, descendant: impl IntoId) -> Result<bool> {
        Ok(self.distance(ancestor, descendant)?.is_some())
    }

    /// The number of edges on the shortest path down from `ancestor` to `descendant`.
    #[inline]
    pub fn distance(&self, ancestor: impl IntoId, descendant: impl IntoId) -> Result<Option<u32>> {
        let (ancestor, descendant) = (ancestor.into_id()?, descendant.into_id()?);
        self.collection.access().read(|source| {
            let (index, context) = self.resolve_index(source)?;
            index.distance(context, self.scope_value(), ancestor.as_ref(), descendant.as_ref())
        })
    }

    /// The number of pairs of ancestor and descendant in all scopes, which `maxPairs` limits.
    pub fn pair_count(&self) -> Result<u64> {
        self.collection.access().read(|source| {
            let (index, context) = self.resolve_index(source)?;
            index.pair_count(context)
        })
    }
}

impl<T, A> Closure<T, A> {
    pub(super) fn new(collection: Collection<T, A>, selector: &str) -> Self {
        let selector = CompactString::new(selector);
        Self { collection, selector, scope: None, min_depth: 1, max_depth: u32::MAX }
    }

    #[inline]
    fn scope_value(&self) -> Option<ValueRef<'_>> {
        self.scope.as_ref().map(Value::as_ref)
    }

    #[inline]
    pub(super) fn resolve_index<'s>(
        &self,
        source: ExecutionContext<'s>,
    ) -> Result<(&'s ClosureIndex, ReadContext<'s>)> {
        source.select_hierarchy(self.collection.name(), &self.selector, "closure")
    }
}

impl<T, A: Access> Clone for Closure<T, A> {
    fn clone(&self) -> Self {
        self.with(self.collection.access().clone())
    }
}

impl<T, A: fmt::Debug> fmt::Debug for Closure<T, A> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Closure");
        fields.field("collection", &self.collection).field("index", &self.selector);
        fields
            .field("scope", &self.scope)
            .field("depths", &(self.min_depth..=self.max_depth))
            .finish()
    }
}
