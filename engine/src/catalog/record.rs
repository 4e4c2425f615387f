//! The stored form of a collection: one record, under the collection's name.
//!
//! A record is bincode, followed by a BSON document of attributes unless it has none. Format 1
//! records have no attributes.

use bincode::{Decode, Encode};
use bson::Document;
use cladedb_index::storage::{Layout, TableId};
use cladedb_index::{DocBuilder, DocRef, Error, IndexTableIds, Result, ShapeRegistry};

use crate::store::codec;

#[derive(Clone, Debug, Default)]
pub(crate) struct CollectionRecord {
    pub documents: TableId,
    /// The first of the tables of `_id_`.
    pub ids: TableId,
    /// Every index but `_id_`, oldest first.
    pub indexes: Vec<IndexRecord>,
    /// Optional state by name. `options` holds the options of `create` and `collMod`.
    pub attributes: Document,
}

/// The attribute that holds the first table of the [`ShapeRegistry`].
const SHAPES_ATTRIBUTE: &str = "shapes";

impl CollectionRecord {
    /// The collection's shapes. A format 1 collection has none until its documents are written.
    pub fn get_shapes(&self) -> Option<ShapeRegistry> {
        let first_table = self.attributes.get_i64(SHAPES_ATTRIBUTE).ok()?.try_into().ok()?;
        Some(ShapeRegistry { first_table })
    }

    pub fn set_shapes(&mut self, shapes: ShapeRegistry) {
        self.attributes.insert(SHAPES_ATTRIBUTE, i64::from(shapes.first_table));
    }

    /// The table ids for the index whose own tables begin at `first_table`.
    pub fn make_table_ids(&self, first_table: TableId) -> IndexTableIds {
        let Self { documents, ids, .. } = *self;
        IndexTableIds { documents, ids, first_table, shapes: self.get_shapes() }
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let mut bytes = codec::encode(&(self.documents, self.ids, &self.indexes))?;
        if !self.attributes.is_empty() {
            let attributes = DocBuilder::encode(&self.attributes)?;
            bytes.extend_from_slice(DocRef::validate(&attributes)?.as_bytes());
        }
        Ok(bytes)
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self> {
        let (documents, ids, indexes) = codec::take(&mut bytes)?;
        let attributes = match bytes {
            [] => Document::new(),
            _ => DocRef::validate(bytes).and_then(DocRef::to_document).map_err(|error| {
                Error::Inconsistent(format!("a collection's attributes are malformed: {error}"))
            })?,
        };
        Ok(Self { documents, ids, indexes, attributes })
    }
}

/// All that a process without the index's implementation needs in order to keep it safe.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct IndexRecord {
    pub name: String,
    pub kind: String,
    /// The kind's version when the tables were built, or `None` if they await a rebuild.
    pub version: Option<String>,
    /// `key` and the kind's options, as BSON.
    pub definition: Vec<u8>,
    pub deferred: bool,
    pub first_table: TableId,
    /// For each table its record width, or `None` for a tree.
    pub widths: Vec<Option<u16>>,
    /// The tree from each row that the index has missed to the document that it last saw there.
    /// An index that enforces a constraint has none, because it may miss nothing.
    pub pending: Option<TableId>,
}

impl IndexRecord {
    pub fn widths_of(layouts: &[Layout]) -> Vec<Option<u16>> {
        layouts.iter().map(|layout| layout.width()).collect()
    }

    /// The index's own tables, then its pending tree.
    pub fn tables(&self) -> impl Iterator<Item = (TableId, Layout)> {
        let layouts = self.widths.iter().map(|width| width.map_or(Layout::Tree, Layout::Array));
        let own = (self.first_table..=TableId::MAX).zip(layouts);
        own.chain(self.pending.map(|tree| (tree, Layout::Tree)))
    }
}
