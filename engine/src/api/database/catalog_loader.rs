//! Keeps the catalog of a read-only database in step with the commits that it follows.

use std::sync::Arc;

use cladedb_index::Result;
use cladedb_index::storage::Storage;

use crate::catalog::{Catalog, Kinds};
use crate::store::MetadataLoader;

pub(super) fn make_catalog_loader(kinds: Kinds, memory_budget: usize) -> MetadataLoader {
    Box::new(move |snapshot, is_table_unchanged| {
        if is_table_unchanged
            && let Some(catalog) = snapshot.get_version_metadata().downcast_ref()
            && !has_newly_stale_index(catalog, snapshot)?
        {
            return Ok(None);
        }
        Ok(Some(Arc::new(Catalog::load(snapshot, kinds.clone(), memory_budget)?)))
    })
}

/// A writer that lacks an index's implementation makes it stale without changing its record.
fn has_newly_stale_index(catalog: &Catalog, storage: &dyn Storage) -> Result<bool> {
    for index in catalog.collections().flat_map(|entry| entry.secondary_indexes()) {
        if let (None, Some(table)) = (index.get_pending_changes(), index.record.pending)
            && storage.len(table)? > 0
        {
            return Ok(true);
        }
    }
    Ok(false)
}
