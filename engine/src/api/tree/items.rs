//! Counts and roll-ups of the documents of another collection, which name nodes in a field.

use bson::Bson;
use cladedb_index::tree::{ItemAccumulator, Rollup};
use cladedb_index::{ItemSpec, Path, Result};

use super::Tree;
use crate::IntoId;
use crate::api::access::Access;
use crate::executor::subtree_items::{SubtreeItemReader, compute_all_totals};

/// The items of one node's subtree, from [`Tree::list_item_totals`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NodeTotals {
    /// The node's `_id`.
    pub id: Bson,
    /// The number of its ancestors.
    pub depth: u32,
    /// The number of documents that name the node or a descendant.
    pub item_count: u64,
    /// The roll-up of their field, which is empty if none was given.
    pub rollup: Rollup,
}

impl<T, A: Access> Tree<T, A> {
    /// The number of documents in the collection `from` whose field `on` names the node or one of
    /// its descendants. A document that names several counts once. An index on `on` is used.
    pub fn count_items(&self, id: impl IntoId, from: &str, on: &str) -> Result<u64> {
        self.read_items(id, &parse_item_spec(from, on, None)?, |items| Ok(items.get_item_count()))
    }

    /// The roll-up of `field` over the documents that [`count_items`](Self::count_items) counts.
    pub fn rollup_items(
        &self,
        id: impl IntoId,
        from: &str,
        on: &str,
        field: &str,
    ) -> Result<Rollup> {
        self.read_items(id, &parse_item_spec(from, on, Some(field))?, |items| items.to_rollup())
    }

    /// [`count_items`](Self::count_items) and [`rollup_items`](Self::rollup_items) for every node,
    /// in depth-first order. It reads each item once, at any depth.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let db = Database::temporary()?;
    /// let categories = db.collection::<Document>("categories");
    /// categories.insert_many([doc! { "_id": "Books" }, doc! { "_id": "Poetry", "parent": "Books" }])?;
    /// db.collection::<Document>("products").insert_one(doc! { "category": "Poetry", "stock": 4 })?;
    ///
    /// let tree = categories.ensure_tree("parent")?;
    /// let totals = tree.list_item_totals("products", "category", Some("stock"))?;
    /// assert_eq!((totals[0].item_count, totals[0].rollup.sum_as_i64()), (1, Some(4)));
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn list_item_totals(
        &self,
        from: &str,
        on: &str,
        field: Option<&str>,
    ) -> Result<Vec<NodeTotals>> {
        let spec = parse_item_spec(from, on, field)?;
        self.collection.access().read(|source| {
            let nodes = self.nodes(source)?;
            let totals = compute_all_totals(source, nodes, &spec)?;
            let mut documents = nodes.documents(nodes.walk(None, 0..=u32::MAX)?);
            let mut walk = nodes.walk(None, 0..=u32::MAX)?;
            let mut results = Vec::with_capacity(totals.get_node_count());
            while let Some((step, document)) = walk.step()?.zip(documents.next()) {
                let items = totals.get_subtree_items(step.row);
                results.push(NodeTotals {
                    id: document?.stored_id()?.to_bson()?,
                    depth: step.depth,
                    item_count: items.get_item_count(),
                    rollup: items.to_rollup()?,
                });
            }
            Ok(results)
        })
    }

    fn read_items<R>(
        &self,
        id: impl IntoId,
        spec: &ItemSpec,
        convert: impl Fn(&ItemAccumulator<'_>) -> Result<R>,
    ) -> Result<R> {
        let id = id.into_id()?;
        self.collection.access().read(|source| {
            let nodes = self.nodes(source)?;
            let row = nodes.row(id.as_ref())?;
            convert(&SubtreeItemReader::new(source, nodes, spec.clone())?.read_subtree(row)?)
        })
    }
}

fn parse_item_spec(from: &str, on: &str, field: Option<&str>) -> Result<ItemSpec> {
    let field = field.map(Path::parse).transpose()?;
    Ok(ItemSpec { collection: from.into(), reference: Path::parse(on)?, field })
}
