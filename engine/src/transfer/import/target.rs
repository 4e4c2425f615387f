//! The collection that an import writes, as it was before the import.

use std::path::Path;

use bson::{Bson, Document};
use cladedb_index::{DocRef, ValueRef};

use crate::{Result, Snapshot};

pub(super) struct ImportTarget<'a> {
    pub snapshot: Snapshot,
    pub collection: &'a str,
    pub spill_directory: &'a Path,
}

impl ImportTarget<'_> {
    /// Visits the stored documents while `visit` returns true.
    pub fn scan_documents(&self, mut visit: impl FnMut(DocRef<'_>) -> Result<bool>) -> Result<()> {
        let collection = self.snapshot.collection::<Document>(self.collection);
        for document in collection.find(Document::new()).run_raw()? {
            if !visit(document?)? {
                break;
            }
        }
        Ok(())
    }

    pub fn contains_id(&self, id: ValueRef<'_>) -> Result<bool> {
        let source = self.snapshot.source();
        Ok(source.catalog.collection(self.collection).is_some()
            && source.row_of(self.collection, id)?.is_some())
    }

    /// The fields of the stored hierarchy indexes, and of those in `new_definitions`.
    pub fn list_hierarchy_fields(&self, new_definitions: &[Document]) -> HierarchyIndexFields {
        let entry = self.snapshot.source().catalog.collection(self.collection);
        let stored = entry.iter().flat_map(|entry| entry.secondary_indexes());
        let mut fields = HierarchyIndexFields::default();
        stored.for_each(|index| fields.add_index(&index.describe()));
        new_definitions.iter().for_each(|definition| fields.add_index(definition));
        fields
    }
}

/// The fields that tree and closure indexes read.
#[derive(Default)]
pub(super) struct HierarchyIndexFields {
    /// Each holds the `_id` of a parent.
    pub tree_links: Vec<String>,
    /// Each holds one `_id` or an array of them.
    pub closure_links: Vec<String>,
    /// The two ends of edge documents, whose ids are unrelated to `_id`.
    pub edge_ends: Vec<String>,
    pub order_fields: Vec<String>,
}

impl HierarchyIndexFields {
    fn add_index(&mut self, definition: &Document) {
        for (field, kind) in definition.get_document("key").into_iter().flatten() {
            match (kind.as_str(), definition.get_str("node")) {
                (Some("tree"), _) => self.tree_links.push(field.clone()),
                (Some("closure"), Ok(node)) => self.edge_ends.extend([field.clone(), node.into()]),
                (Some("closure"), _) => self.closure_links.push(field.clone()),
                _ => {}
            }
        }
        match definition.get("orderBy") {
            Some(Bson::String(field)) => self.order_fields.push(field.clone()),
            Some(Bson::Document(sort)) => self.order_fields.extend(sort.keys().cloned()),
            _ => {}
        }
    }

    pub fn iterate_all(&self) -> impl Iterator<Item = &str> {
        let lists = [&self.tree_links, &self.closure_links, &self.edge_ends, &self.order_fields];
        lists.into_iter().flatten().map(String::as_str)
    }
}
