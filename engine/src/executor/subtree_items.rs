//! Reads the items of a tree's nodes: the documents of a collection that name them in a field.

use cladedb_index::offer::{Condition, Request, Test};
use cladedb_index::tree::{ItemAccumulator, ItemTotals, Nodes};
use cladedb_index::{DocumentIterator, ItemSpec, Result, RowId};

use crate::catalog::ExecutionContext;

/// Totals the items of every subtree, in one scan of their collection.
pub(crate) fn compute_all_totals<'a>(
    source: ExecutionContext<'a>,
    nodes: Nodes<'a>,
    spec: &ItemSpec,
) -> Result<ItemTotals<'a>> {
    let (reference, field) = (&spec.reference, spec.field.as_ref());
    let Some(collection) = source.catalog.collection(&spec.collection) else {
        return nodes.compute_item_totals(std::iter::empty(), reference, field);
    };
    let (context, mut rows) = (collection.context(source.storage), Vec::new());
    context.rows_from(0, context.document_count()?.try_into().unwrap_or(u32::MAX), &mut rows)?;
    nodes.compute_item_totals(DocumentIterator::listed(context, rows), reference, field)
}

/// Answers for one subtree at a time. It uses an index on the items while that has cost less than a
/// scan would, and then totals every subtree at once.
pub(crate) struct SubtreeItemReader<'a> {
    source: ExecutionContext<'a>,
    nodes: Nodes<'a>,
    pub spec: ItemSpec,
    /// How many more nodes and items may be read through an index.
    remaining_lookups: u64,
    all_totals: Option<ItemTotals<'a>>,
}

impl<'a> SubtreeItemReader<'a> {
    pub fn new(source: ExecutionContext<'a>, nodes: Nodes<'a>, spec: ItemSpec) -> Result<Self> {
        /// About how many items a scan reads in the time of one look-up.
        const SCANNED_ITEMS_PER_LOOKUP: u64 = 4;
        let collection = source.catalog.collection(&spec.collection);
        let item_count =
            collection.map_or(Ok(0), |it| it.context(source.storage).document_count())?;
        let remaining_lookups = (item_count + nodes.get_node_count()?) / SCANNED_ITEMS_PER_LOOKUP;
        Ok(Self { source, nodes, spec, remaining_lookups, all_totals: None })
    }

    /// Totals the items of the subtree of `row`.
    pub fn read_subtree(&mut self, row: RowId) -> Result<ItemAccumulator<'a>> {
        if let Some(all_totals) = &self.all_totals {
            return Ok(all_totals.get_subtree_items(row).clone());
        }
        if let Some(total) = self.read_through_index(row)? {
            return Ok(total);
        }
        self.all_totals = Some(compute_all_totals(self.source, self.nodes, &self.spec)?);
        self.read_subtree(row)
    }

    /// Returns `None` if no index finds exactly these items, or if that is no longer worthwhile.
    fn read_through_index(&mut self, row: RowId) -> Result<Option<ItemAccumulator<'a>>> {
        let (nodes, storage) = (self.nodes, self.source.storage);
        let remaining_lookups =
            self.remaining_lookups.checked_sub(nodes.descendant_count(row)? + 1);
        let collection = self.source.catalog.collection(&self.spec.collection);
        let Some((remaining_lookups, collection)) = remaining_lookups.zip(collection) else {
            return Ok(None);
        };
        let mut ids = Vec::new();
        for document in nodes.documents(nodes.walk(Some(row), 0..=u32::MAX)?) {
            ids.extend(document?.id().filter(|id| !id.is_null()));
        }
        let conditions = [Condition::new(self.spec.reference.as_str(), Test::In(ids))];
        for index in &collection.indexes {
            let Some(implementation) = index.usable(storage)? else { continue };
            let offers =
                implementation.offers(index.context(storage), &Request::new(&conditions))?;
            let Some(offer) = offers.into_iter().find(|it| it.facts().settled & 1 == 1) else {
                continue;
            };
            let mut total = ItemAccumulator::default();
            for item in DocumentIterator::new(collection.context(storage), offer.open()?) {
                let item = item?;
                total.add_item(self.spec.field.as_ref().and_then(|field| field.get(item)));
            }
            self.remaining_lookups = remaining_lookups.saturating_sub(total.get_item_count());
            return Ok(Some(total));
        }
        Ok(None)
    }
}
