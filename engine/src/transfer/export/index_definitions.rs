//! Lists the definitions that accompany an export.

use bson::{Document, doc};

use crate::{Result, Snapshot};

/// Lists a collection's indexes and views as `{"indexes": [..]}`, with its `options` if it has any.
/// [`Import::definitions`](crate::transfer::Import::definitions) accepts this, and also the
/// metadata that `mongodump` writes.
pub fn definitions(snapshot: &Snapshot, collection: &str) -> Result<Document> {
    let entry = snapshot.source().catalog.require(collection)?;
    let indexes: Vec<_> = entry.secondary_indexes().iter().map(|index| index.describe()).collect();
    let mut definitions = doc! { "indexes": indexes };
    if !entry.options.document.is_empty() {
        definitions.insert("options", entry.options.document.clone());
    }
    Ok(definitions)
}
