//! Binds the hierarchy operators and the `$text` of a filter to their indexes and scopes.

use std::cell::{Cell, OnceCell};

use cladedb_index::key::Key;
use cladedb_index::{
    Error, Forest, Hierarchy, Path, ReachableSet, ReadContext, Result, RowId, Traversal, ValueRef,
    key,
};
use foldhash::HashSet;
use smallvec::SmallVec;

use super::row_stream::BoxedRowIdStream;
use super::text_binding::BoundText;
use crate::catalog::{Ambiguity, ExecutionContext, IndexEntry};
use crate::query::prepared::Query;
use crate::query::{
    Conjunct, FieldPredicate, Filter, Projection, Sort, TraversalSpec, as_compared,
};

/// About how many ids can be listed in the time that it takes the index to test one.
const LISTED_IDS_PER_PROBE: u64 = 4;

/// The heap bytes that one listed id is taken to need.
const BYTES_PER_ID: u64 = 160;

/// The nodes that one operator reaches.
pub(crate) struct BoundTraversal<'a> {
    pub index: &'a IndexEntry,
    pub nodes: Box<dyn ReachableSet<'a> + 'a>,
    /// Whether the nodes are the queried documents themselves.
    pub are_rows: bool,
    pub is_forest: bool,
    /// Present if the operator is `$text`.
    pub text: Option<BoundText<'a>>,
    estimate: OnceCell<u64>,
    /// How many ids the memory budget has room for.
    capacity: u64,
    /// The ids, once testing them one by one has cost as much as listing them does.
    listed: OnceCell<HashSet<Key>>,
    pub tests: Cell<u64>,
}

impl<'a> BoundTraversal<'a> {
    /// The rows, of an operator whose nodes [are rows](Self::are_rows).
    #[inline]
    pub fn rows(&self) -> Result<BoxedRowIdStream<'a>> {
        self.nodes.rows()?.ok_or_else(|| make_listing_error(&self.index.name))
    }

    pub fn estimate(&self) -> u64 {
        *self.estimate.get_or_init(|| self.nodes.estimate())
    }

    /// Gives `keep` each id, and returns whether they all fitted in memory.
    pub fn list_ids(&self, mut keep: impl FnMut(ValueRef<'_>)) -> Result<bool> {
        let mut bytes_left = (self.capacity * BYTES_PER_ID).checked_sub(1);
        if self.estimate() > self.capacity {
            return Ok(false);
        }
        self.nodes.for_each_id(&mut |id| {
            let size = BYTES_PER_ID + id.payload().len() as u64;
            bytes_left = bytes_left.and_then(|left| left.checked_sub(size));
            if bytes_left.is_some() {
                keep(id);
            }
            Ok(())
        })?;
        Ok(bytes_left.is_some())
    }

    fn contains(&self, id: ValueRef<'_>) -> Result<bool> {
        let id = as_compared(id);
        if let Some(ids) = self.listed.get() {
            return Ok(ids.contains(&key::of(id)));
        }
        self.tests.set(self.tests.get() + 1);
        // A lone test is spared the estimate.
        if self.tests.get() > 1 && self.tests.get() == 2 + self.estimate() / LISTED_IDS_PER_PROBE {
            let mut ids = HashSet::default();
            if self.list_ids(|id| _ = ids.insert(key::of(id)))? {
                self.tests.set(self.tests.get() + ids.len() as u64);
                self.listed.get_or_init(|| ids);
            }
        }
        self.nodes.contains(id)
    }
}

/// What each hierarchy operator of one filter reaches.
#[derive(Default)]
pub(crate) struct BoundTraversals<'a>(pub(crate) Vec<BoundTraversal<'a>>);

impl<'a> BoundTraversals<'a> {
    /// `collection` is the queried one, where an operator with no `$from` finds its hierarchy.
    #[inline]
    pub fn bind(source: ExecutionContext<'a>, collection: &str, filter: &Filter) -> Result<Self> {
        let mut bound = Vec::with_capacity(filter.traversals().len());
        for (number, spec) in filter.traversals().iter().enumerate() {
            let from = spec.from.as_deref().unwrap_or(collection);
            let mut text = None;
            let (index, nodes, are_rows, is_forest) = if let Some(query) = spec.get_text_query() {
                let (index, matches) =
                    BoundText::bind(source, from, spec.index.as_deref(), &query)?;
                text = Some(matches.clone());
                (index, Box::new(matches) as Box<dyn ReachableSet<'a> + 'a>, true, false)
            } else {
                let (index, hierarchy) = match spec.glob {
                    None => find_hierarchy(source, from, spec.index.as_deref())?,
                    Some(_) => find_index(
                        source,
                        from,
                        spec.index.as_deref(),
                        "tree index, which $glob needs",
                        |it| it.forest().and(Some(it)),
                    )?,
                };
                let edges = hierarchy.edges();
                let mut starts = SmallVec::<[_; 2]>::new();
                spec.starts.iter().for_each(|start| starts.push(start.as_ref()));
                let mut traversal = Traversal::new(&starts, spec.toward);
                (traversal.min_depth, traversal.max_depth) = (spec.min_depth, spec.max_depth);
                traversal.scope = resolve_scope(filter, number, spec, edges.scope, index)?;
                let context = index.context(source.storage);
                let nodes = match (&spec.glob, hierarchy.forest()) {
                    (Some(glob), Some(forest)) => forest.match_glob(
                        context,
                        starts.first().copied(),
                        &glob.field,
                        &glob.pattern,
                    )?,
                    _ => hierarchy.reach(context, &traversal)?,
                };
                (
                    index,
                    nodes,
                    from == collection && edges.node.is_id(),
                    hierarchy.forest().is_some(),
                )
            };
            bound.push(BoundTraversal {
                index,
                nodes,
                are_rows,
                is_forest,
                text,
                estimate: OnceCell::new(),
                capacity: (source.memory_budget / filter.traversals().len()) as u64 / BYTES_PER_ID,
                listed: OnceCell::new(),
                tests: Cell::new(0),
            });
        }
        Ok(Self(bound))
    }

    /// The filter's `Membership`.
    #[inline]
    pub fn contains(&self, traversal: usize, id: ValueRef<'_>) -> Result<bool> {
        self.0[traversal].contains(id)
    }

    /// The number of the operator that `clause` is, if it reaches the queried documents themselves.
    #[inline]
    pub(crate) fn find_row_traversal(&self, clause: &Conjunct) -> Option<usize> {
        let Conjunct::Field(path, FieldPredicate::Reached(traversal)) = clause else { return None };
        (path.is_id() && self.0[*traversal].are_rows).then_some(*traversal)
    }

    /// Returns the matches of the filter's `$text`, which `textScore` needs.
    pub fn require_text(&self) -> Result<&BoundText<'a>> {
        self.0.iter().find_map(|bound| bound.text.as_ref()).ok_or_else(|| {
            Error::InvalidArgument("$meta \"textScore\" needs $text in the filter".into())
        })
    }

    /// The tree that `$tree` and `$meta` read: one that the filter walks, or else the only one.
    pub(crate) fn resolve_forest(
        &self,
        source: ExecutionContext<'a>,
        collection: &str,
    ) -> Result<BoundForest<'a>> {
        let walked = self.0.iter().find(|bound| bound.are_rows && bound.is_forest);
        let name = walked.map(|bound| bound.index.name.as_str());
        let needed = "tree index, which $tree and $meta need";
        let (index, forest) = find_index(source, collection, name, needed, |it| it.forest())?;
        Ok(BoundForest { index, forest, context: index.context(source.storage) })
    }
}

/// The hierarchies that a query reads, resolved on one snapshot.
pub(crate) struct BoundQuery<'a> {
    pub source: ExecutionContext<'a>,
    pub traversals: BoundTraversals<'a>,
    pub tree: Option<BoundForest<'a>>,
}

impl<'a> BoundQuery<'a> {
    /// With `is_count`, the sort and the projection are ignored.
    #[inline]
    pub fn bind(
        source: ExecutionContext<'a>,
        collection: &str,
        query: &Query,
        is_count: bool,
    ) -> Result<Self> {
        let traversals = BoundTraversals::bind(source, collection, &query.filter)?;
        let uses_tree = query.sort.as_ref().is_some_and(Sort::uses_tree)
            || query.projection.as_deref().is_some_and(Projection::uses_tree);
        let tree = (uses_tree && !is_count).then(|| traversals.resolve_forest(source, collection));
        Ok(Self { source, tree: tree.transpose()?, traversals })
    }

    pub fn compute_text_score(&self, row: RowId) -> Result<f64> {
        self.traversals.require_text()?.matches.compute_score(row)
    }
}

/// The hierarchy behind `$tree` and `$meta`.
#[derive(Clone, Copy)]
pub(crate) struct BoundForest<'a> {
    pub index: &'a IndexEntry,
    pub forest: &'a dyn Forest,
    pub context: ReadContext<'a>,
}

#[cold]
pub(crate) fn make_listing_error(index: &str) -> Error {
    Error::Inconsistent(format!("index {index:?} cannot list its documents"))
}

fn find_hierarchy<'a>(
    source: ExecutionContext<'a>,
    collection: &str,
    name: Option<&str>,
) -> Result<(&'a IndexEntry, &'a dyn Hierarchy)> {
    find_index(source, collection, name, "hierarchy index", Some)
}

/// Resolves `name` among the indexes whose hierarchy has `as_candidate`. `needed` is for messages.
fn find_index<'a, T>(
    source: ExecutionContext<'a>,
    collection: &str,
    name: Option<&str>,
    needed: &str,
    as_candidate: impl Fn(&'a dyn Hierarchy) -> Option<T>,
) -> Result<(&'a IndexEntry, T)> {
    let resolved = source.catalog.resolve_hierarchy_index(
        collection,
        name.map(str::as_bytes),
        Ambiguity::Reject("$index beside a hierarchy operator in the filter"),
        |_, hierarchy| as_candidate(hierarchy),
    )?;
    if let Some((index, found)) = resolved {
        return index.require(source.storage).map(|_| (index, found));
    }
    let indexes =
        source.catalog.collection(collection).map_or(&[][..], |it| it.secondary_indexes());
    let mut named = indexes.iter().filter(|index| name.is_none_or(|name| index.name == name));
    Err(match (named.find(|index| index.get_implementation().is_none()), name) {
        (Some(absent), _) => absent.unavailable(),
        (None, Some(name)) => {
            Error::IndexNotFound(format!("{collection:?} has no {needed} named {name:?}"))
        }
        (None, None) => Error::IndexNotFound(format!(
            "{collection:?} has no {needed}; create one, such as {{\"key\": {{\"parent\": \"tree\"}}}}"
        )),
    })
}

fn resolve_scope<'f>(
    filter: &'f Filter,
    traversal: usize,
    spec: &'f TraversalSpec,
    field: Option<&Path>,
    index: &IndexEntry,
) -> Result<Option<ValueRef<'f>>> {
    let invalid = |problem| Error::InvalidArgument(format!("index {:?} {problem}", index.name));
    match (field, &spec.scope) {
        (None, None) => Ok(None),
        (None, Some(_)) => Err(invalid("has no scope, so $scope cannot be given".into())),
        (Some(_), Some(scope)) => Ok(Some(scope.as_ref())),
        (Some(field), None) => match find_scope(filter.clauses(), traversal, Some(field)) {
            Some(Some(scope)) => Ok(Some(scope)),
            _ => Err(invalid(format!("needs a scope: add an equality on {field}, or give $scope"))),
        },
    }
}

/// If the operator is among `clauses`: the nearest equality on `field` that must hold with it.
fn find_scope<'f>(
    clauses: &'f [Conjunct],
    traversal: usize,
    field: Option<&Path>,
) -> Option<Option<ValueRef<'f>>> {
    let inner = clauses.iter().find_map(|clause| match clause {
        Conjunct::Field(_, FieldPredicate::Reached(number)) => {
            (*number == traversal).then_some(None)
        }
        // The fields of an element are not those of the document.
        Conjunct::Field(
            _,
            FieldPredicate::ElementValue(inner) | FieldPredicate::ElementFields(inner),
        ) => find_scope(inner, traversal, None),
        Conjunct::Or(branches) => branches.iter().find_map(|it| find_scope(it, traversal, field)),
        Conjunct::Not(inner) => find_scope(inner, traversal, field),
        _ => None,
    })?;
    Some(inner.or_else(|| {
        clauses.iter().find_map(|clause| match clause {
            Conjunct::Field(path, test) if Some(path) == field => {
                test.get_equality_operand().map(|it| it.as_ref())
            }
            _ => None,
        })
    }))
}
