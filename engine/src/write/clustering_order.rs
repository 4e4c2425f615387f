//! The order in which a bulk load stores its documents. It decides speed, and never an answer.

use cladedb_index::{Clustering, DocRef, IndexTableIds, Result, RowId, WriteContext};

use crate::catalog::{Ambiguity, Catalog, CollectionEntry, IndexEntry};

type BuildClusteringIndex<'a> = Box<dyn FnOnce(&mut WriteContext<'_>) -> Result<()> + 'a>;

/// A permutation. An empty one is the identity.
#[derive(Default)]
pub(super) struct Permutation(Vec<u32>);

impl Permutation {
    #[inline]
    pub fn get(&self, index: usize) -> u32 {
        self.0.get(index).copied().unwrap_or(index as u32)
    }
}

#[derive(Default)]
pub(super) struct ClusteringOrder<'a> {
    /// From a row to the position at which its document arrived.
    pub order: Permutation,
    /// The inverse of `order`.
    pub rows: Permutation,
    /// Builds the index that chose the order, from the state that computing the order left.
    pub build: Option<(IndexTableIds, BuildClusteringIndex<'a>)>,
}

impl<'a> ClusteringOrder<'a> {
    /// The name of the index that orders a load: the clustered one, or else a tree.
    pub fn choose_index(catalog: &Catalog, collection: &str) -> Result<Option<String>> {
        let tree =
            catalog.resolve_hierarchy_index(collection, None, Ambiguity::UseFirst, |_, it| {
                it.forest()
            })?;
        let clustered = catalog.collection(collection).and_then(CollectionEntry::clustered_index);
        Ok(clustered.or(tree.map(|(index, _)| index)).map(|index| index.name.clone()))
    }

    /// The order that `index` prefers, if it has one.
    pub fn from_index(index: &'a IndexEntry, documents: &[DocRef<'_>]) -> Option<Self> {
        let Clustering { order, build, .. } = index.get_implementation()?.cluster(documents)?;
        let rows = Permutation(invert_permutation(&order, documents.len())?);
        Some(Self { order: Permutation(order), rows, build: build.map(|it| (index.table_ids, it)) })
    }
}

/// The row of each position, unless `order` loses or repeats one, as a kind from outside might.
fn invert_permutation(order: &[u32], length: usize) -> Option<Vec<RowId>> {
    let mut rows = vec![RowId::MAX; length];
    for (row, &position) in (0..).zip(order) {
        *rows.get_mut(position as usize)? = row;
    }
    (order.len() == length && !rows.contains(&RowId::MAX)).then_some(rows)
}
