//! Deletes the documents that an index with `expireAfterSeconds` makes due.
//!
//! The deletes are ordinary statements, so indexes and `onDelete` rules apply. Under `refuse` a
//! document stays while another links to it, and is examined again when that one is deleted.

use std::sync::Arc;

use bson::{DateTime, doc};
use cladedb_index::{
    DocBuilder, DocRef, Error, Hierarchy, Result, RowId, Traversal, TraversalDirection, ValueRef,
};

use super::context::StatementContext;
use crate::catalog::{CollectionEntry, ExecutionContext, IndexEntry};
use crate::executor::{self, Query};
use crate::query::{Filter, no_hierarchy};

/// The text that the serializer stores for a chrono or jiff timestamp.
const TIMESTAMP_PATTERN: &str = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z\z";

/// The expired documents of one collection at one time.
pub(crate) struct ExpiryScan<'c> {
    entry: &'c CollectionEntry,
    /// One filter for each index with `expireAfterSeconds`.
    filters: Vec<Filter>,
    /// The hierarchies that refuse to delete a document while another links to it.
    refusing_hierarchies: Vec<(&'c IndexEntry, &'c dyn Hierarchy)>,
}

impl<'c> ExpiryScan<'c> {
    pub fn new(entry: &'c CollectionEntry, now: DateTime) -> Result<Self> {
        let filters = entry.indexes.iter().filter_map(|index| {
            index.expiry_seconds.map(|seconds| make_expiry_filter(index, seconds, now))
        });
        let refusing_hierarchies = entry.indexes.iter().filter_map(|index| {
            let hierarchy = index.get_hierarchy().filter(|it| it.edges().node.is_id())?;
            let on_delete = index.definition.get_str("onDelete").unwrap_or("refuse");
            (on_delete == "refuse").then_some((index, hierarchy))
        });
        Ok(Self {
            entry,
            filters: filters.collect::<Result<_>>()?,
            refusing_hierarchies: refusing_hierarchies.collect(),
        })
    }

    /// Returns the rows of at most `limit` expired documents that can be deleted now, in order.
    pub fn find_rows(&self, source: ExecutionContext<'_>, limit: usize) -> Result<Vec<RowId>> {
        let mut rows = Vec::new();
        for filter in &self.filters {
            let mut cursor = executor::find(source, &self.entry.name, Query::new(filter.clone()))?;
            while rows.len() < limit
                && let Some((row, document)) = cursor.next_stored()?
            {
                if !self.has_referrer(source, document)? {
                    rows.push(row);
                }
            }
        }
        rows.sort_unstable();
        rows.dedup();
        Ok(rows)
    }

    fn has_referrer(&self, source: ExecutionContext<'_>, document: DocRef<'_>) -> Result<bool> {
        for (index, hierarchy) in &self.refusing_hierarchies {
            let (edges, starts) = (hierarchy.edges(), [document.stored_id()?]);
            let direction = match edges.link_leads {
                TraversalDirection::Ancestors => TraversalDirection::Descendants,
                TraversalDirection::Descendants => TraversalDirection::Ancestors,
            };
            let mut traversal = Traversal::new(&starts, direction);
            traversal.max_depth = 1;
            traversal.scope =
                edges.scope.map(|scope| scope.get(document).unwrap_or(ValueRef::NULL));
            let mut is_referenced = false;
            hierarchy.reach(index.context(source.storage), &traversal)?.for_each_id(&mut |_| {
                is_referenced = true;
                Ok(())
            })?;
            if is_referenced {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Appends the rows that the document in `row` links to in the refusing hierarchies.
    fn collect_link_targets(
        &self,
        source: ExecutionContext<'_>,
        row: RowId,
        targets: &mut Vec<RowId>,
    ) -> Result<()> {
        let context = self.entry.context(source.storage);
        for (_, hierarchy) in &self.refusing_hierarchies {
            let mut ids = Vec::new();
            hierarchy.edges().link.for_each(context.document(row)?, |it| ids.extend(it.value()));
            for id in ids {
                targets.extend(context.row_of(id)?);
            }
        }
        Ok(())
    }

    fn is_deletable(&self, source: ExecutionContext<'_>, row: RowId) -> Result<bool> {
        let Some(document) = self.entry.context(source.storage).try_document(row)? else {
            return Ok(false);
        };
        for filter in &self.filters {
            if filter.matches(document, &no_hierarchy)? {
                return Ok(!self.has_referrer(source, document)?);
            }
        }
        Ok(false)
    }
}

/// Matches the documents of `index` that have a date, or a timestamp in its stored text form, at
/// least `seconds` before `now`.
fn make_expiry_filter(index: &IndexEntry, seconds: u32, now: DateTime) -> Result<Filter> {
    let cutoff = DateTime::from_millis(now.timestamp_millis() - i64::from(seconds) * 1000);
    let fields = index.definition.get_document("key")?.keys();
    let text_cutoff = jiff::Timestamp::from_millisecond(cutoff.timestamp_millis())
        .map_err(|error| Error::InvalidArgument(format!("the expiry cutoff {cutoff}: {error}")))?;
    // Without the pattern, any text that sorts before the cutoff would expire.
    let is_due_text = doc! { "$lte": format!("{text_cutoff:.9}"), "$regex": TIMESTAMP_PATTERN };
    let make_conjunct = |field: &String| {
        let mut is_due_scalar = is_due_text.clone();
        is_due_scalar.insert("$not", doc! { "$type": "array" });
        doc! { "$or": [
            { field: { "$lte": cutoff } },
            { field: is_due_scalar },
            { field: { "$elemMatch": &is_due_text } },
        ] }
    };
    let mut conjuncts: Vec<_> = fields.map(make_conjunct).collect();
    conjuncts.extend(index.definition.get_document("partialFilterExpression").ok().cloned());
    Filter::parse(DocRef::stored(&DocBuilder::encode(&doc! { "$and": conjuncts })?))
}

impl StatementContext<'_> {
    /// Deletes up to `batch_size` expired documents of `collection`, and the expired ones that only
    /// they linked to. Returns their number, without those that a cascade removed.
    pub fn delete_expired(&mut self, collection: &str, batch_size: usize) -> Result<u64> {
        let catalog = Arc::clone(&self.catalog);
        let Some(entry) = catalog.collection(collection) else { return Ok(0) };
        let scan = ExpiryScan::new(entry, DateTime::now())?;
        let mut rows = scan.find_rows(self.source(), batch_size)?;
        if rows.is_empty() {
            return Ok(0);
        }
        self.statement(collection, |statement| {
            let (mut deleted_count, mut targets) = (0, Vec::new());
            while !rows.is_empty() {
                for row in rows.drain(..) {
                    scan.collect_link_targets(statement.source(), row, &mut targets)?;
                    statement.delete(row)?;
                    deleted_count += 1;
                }
                targets.sort_unstable();
                targets.dedup();
                for row in targets.drain(..) {
                    if scan.is_deletable(statement.source(), row)? {
                        rows.push(row);
                    }
                }
            }
            Ok(deleted_count)
        })
    }
}
