//! One collection and its indexes, parsed and ready for use.

use std::any::Any;
use std::sync::Arc;

use bson::{Document, doc};
use cladedb_index::primary::PrimaryIndex;
use cladedb_index::storage::{Storage, TableId};
use cladedb_index::{
    Definition, DocRef, Error, Index, IndexKind, IndexTableIds, ReadContext, Result, ShapeRegistry,
    Value, ValueRef,
};

use super::collection_options::CollectionOptions;
use super::journal::Journal;
use super::kind_registry::{Kinds, is_clustered, open_index, parse_expiry_seconds};
use super::record::{CollectionRecord, IndexRecord};

/// The name of the index that every collection has.
pub(crate) const PRIMARY_INDEX: &str = PrimaryIndex::NAME;

pub(crate) struct CollectionEntry {
    pub name: String,
    pub documents: TableId,
    pub ids: TableId,
    pub shapes: Option<ShapeRegistry>,
    /// The first is `_id_`.
    pub indexes: Vec<IndexEntry>,
    pub options: CollectionOptions,
    /// The change feed, if it is enabled.
    pub journal: Option<Journal>,
    /// See [`CollectionRecord::attributes`].
    pub attributes: Document,
}

impl CollectionEntry {
    pub(super) fn open(
        name: &str,
        record: CollectionRecord,
        kinds: &Kinds,
        storage: &dyn Storage,
    ) -> Result<Self> {
        let options = CollectionOptions::from_record(&record)?;
        let primary_ids = record.make_table_ids(record.ids);
        let CollectionRecord { documents, ids, indexes: records, attributes } = record;
        let mut indexes = vec![IndexEntry::primary(primary_ids)];
        for record in records {
            let table_ids = IndexTableIds { first_table: record.first_table, ..primary_ids };
            indexes.push(IndexEntry::open(record, table_ids, kinds, storage)?);
        }
        let journal = options
            .retain_seconds
            .map(|seconds| Journal::open(&attributes, seconds))
            .transpose()?;
        Ok(Self {
            name: name.to_owned(),
            journal,
            documents,
            ids,
            shapes: primary_ids.shapes,
            indexes,
            options,
            attributes,
        })
    }

    #[inline]
    pub fn index(&self, name: &str) -> Option<&IndexEntry> {
        self.indexes.iter().find(|index| index.name == name)
    }

    /// Every index but `_id_`.
    pub fn secondary_indexes(&self) -> &[IndexEntry] {
        &self.indexes[1..]
    }

    /// The index that was declared `clustered`. There is at most one.
    pub fn clustered_index(&self) -> Option<&IndexEntry> {
        self.indexes.iter().find(|index| index.is_clustered)
    }

    /// Whether an index has `expireAfterSeconds`.
    pub fn has_expiry(&self) -> bool {
        self.indexes.iter().any(|index| index.expiry_seconds.is_some())
    }

    /// Access to the documents, by row and by `_id`.
    #[inline]
    pub fn context<'a>(&self, storage: &'a dyn Storage) -> ReadContext<'a> {
        let Self { documents, ids, shapes, .. } = *self;
        ReadContext::new(storage, IndexTableIds { documents, ids, first_table: ids, shapes })
    }

    /// The table of documents, and those of their shapes.
    pub fn list_document_tables(&self) -> impl Iterator<Item = TableId> + use<> {
        let shape_tables = self.shapes.into_iter().flat_map(ShapeRegistry::list_tables);
        std::iter::once(self.documents).chain(shape_tables)
    }

    pub fn record(&self) -> CollectionRecord {
        let indexes = self.secondary_indexes().iter().map(|index| index.record.clone()).collect();
        let attributes = self.attributes.clone();
        CollectionRecord { documents: self.documents, ids: self.ids, indexes, attributes }
    }
}

pub(crate) struct IndexEntry {
    pub name: String,
    pub kind: String,
    /// `key` and the options, without `name` and `deferred`.
    pub definition: Document,
    pub is_clustered: bool,
    /// The option `expireAfterSeconds`.
    pub expiry_seconds: Option<u32>,
    pub table_ids: IndexTableIds,
    pub record: IndexRecord,
    state: IndexState,
}

/// Whether an index has an implementation in this process, and how writes maintain it.
enum IndexState {
    /// Each write is applied to the index.
    Immediate { implementation: Arc<dyn Index> },
    /// Writes are recorded in `pending_changes`, because the index is declared `deferred` or has
    /// yet to apply changes that were made while it was unavailable.
    Deferred { implementation: Arc<dyn Index>, pending_changes: TableId },
    /// This process lacks the kind, in the version that built the tables. An index that enforces
    /// a constraint has no `pending_changes`, so its collection rejects writes.
    Unavailable { unavailable_reason: String, pending_changes: Option<TableId> },
}

impl IndexEntry {
    fn primary(table_ids: IndexTableIds) -> Self {
        Self {
            name: PRIMARY_INDEX.into(),
            kind: "primary".into(),
            definition: doc! { "key": { "_id": 1 } },
            is_clustered: false,
            expiry_seconds: None,
            table_ids,
            state: IndexState::Immediate { implementation: Arc::new(PrimaryIndex) },
            record: IndexRecord {
                first_table: table_ids.ids,
                widths: IndexRecord::widths_of(&PrimaryIndex::TABLES),
                ..IndexRecord::default()
            },
        }
    }

    fn open(
        record: IndexRecord,
        table_ids: IndexTableIds,
        kinds: &Kinds,
        storage: &dyn Storage,
    ) -> Result<Self> {
        let definition = DocRef::validate(&record.definition)?.to_document()?;
        let implementation = open_implementation(&record, &definition, kinds).map(Arc::from);
        let state = match (implementation, record.pending) {
            (Ok(implementation), Some(table)) if record.deferred || storage.len(table)? > 0 => {
                IndexState::Deferred { implementation, pending_changes: table }
            }
            (Ok(implementation), _) => IndexState::Immediate { implementation },
            (Err(unavailable_reason), pending_changes) => {
                IndexState::Unavailable { unavailable_reason, pending_changes }
            }
        };
        let (name, kind) = (record.name.clone(), record.kind.clone());
        let is_clustered = is_clustered(&name, &definition)?;
        let expiry_seconds = parse_expiry_seconds(&name, &kind, &definition)?;
        Ok(Self { name, kind, definition, is_clustered, expiry_seconds, table_ids, record, state })
    }

    #[inline]
    pub fn context<'a>(&self, storage: &'a dyn Storage) -> ReadContext<'a> {
        ReadContext::new(storage, self.table_ids)
    }

    /// Returns the implementation, if it is available, whether or not the index is stale.
    #[inline]
    pub fn get_implementation(&self) -> Option<&dyn Index> {
        match &self.state {
            IndexState::Immediate { implementation }
            | IndexState::Deferred { implementation, .. } => Some(&**implementation),
            IndexState::Unavailable { .. } => None,
        }
    }

    /// Returns the pending-change table, if writes are recorded there instead of being applied.
    #[inline]
    pub fn get_pending_changes(&self) -> Option<TableId> {
        match self.state {
            IndexState::Immediate { .. } => None,
            IndexState::Deferred { pending_changes, .. } => Some(pending_changes),
            IndexState::Unavailable { pending_changes, .. } => pending_changes,
        }
    }

    /// All the tables that the index owns.
    pub fn tables(&self) -> impl Iterator<Item = TableId> {
        self.record.tables().map(|(table, _)| table)
    }

    /// The implementation as its own type, whether or not the index is stale.
    #[inline]
    pub fn downcast_implementation<I: Index>(&self) -> Option<&I> {
        (self.get_implementation()? as &dyn Any).downcast_ref()
    }

    /// Whether there are writes that the index has not seen.
    #[inline]
    pub fn is_stale(&self, storage: &dyn Storage) -> Result<bool> {
        self.get_pending_changes().map_or(Ok(false), |table| Ok(storage.len(table)? > 0))
    }

    /// The index, unless its implementation is absent or it is stale.
    #[inline]
    pub fn usable(&self, storage: &dyn Storage) -> Result<Option<&dyn Index>> {
        Ok(if self.is_stale(storage)? { None } else { self.get_implementation() })
    }

    /// The index, or the reason why it cannot answer.
    #[inline]
    pub fn require(&self, storage: &dyn Storage) -> Result<&dyn Index> {
        self.usable(storage)?.ok_or_else(|| self.unavailable())
    }

    #[cold]
    pub fn unavailable(&self) -> Error {
        let reason = match &self.state {
            IndexState::Immediate { .. } | IndexState::Deferred { .. } => {
                "it is behind the documents; a one-call read of a writable database updates it"
            }
            IndexState::Unavailable { unavailable_reason, .. } => unavailable_reason,
        };
        Error::IndexUnavailable(format!("index {:?} is unavailable: {reason}", self.name))
    }

    /// Whether the definition's `key` is this one.
    pub fn has_key(&self, key: ValueRef<'_>) -> bool {
        let own = self.definition.get("key").and_then(|own| Value::from_bson(own).ok());
        own.is_some_and(|own| own.as_ref() == key)
    }

    /// The definition as `createIndexes` takes it.
    pub fn describe(&self) -> Document {
        let mut description = doc! { "name": &self.name };
        description.extend(self.definition.clone());
        if self.record.deferred {
            description.insert("deferred", true);
        }
        description
    }
}

/// The version under which `kind` builds an index: its own, and that of the index's collator.
pub(crate) fn get_index_version(kind: &dyn IndexKind, definition: &Document) -> String {
    match Definition::new("", definition).get_collation() {
        Ok(Some(collation)) => format!("{}+{}", kind.version(), collation.get_version()),
        _ => kind.version().to_owned(),
    }
}

/// The implementation that can read the tables of `record`, or else the reason why there is none.
fn open_implementation(
    record: &IndexRecord,
    definition: &Document,
    kinds: &Kinds,
) -> Result<Box<dyn Index>, String> {
    let Some(kind) = kinds.get(&record.kind) else {
        return Err(format!(
            "its kind {:?} is not registered; register it when opening, or drop the index",
            record.kind
        ));
    };
    let implementation =
        open_index(kind, &record.name, definition).map_err(|error| error.to_string())?;
    let version = get_index_version(kind, definition);
    let is_current = record.version.as_ref() == Some(&version)
        && record.widths == IndexRecord::widths_of(&implementation.tables())
        && record.pending.is_none() == implementation.enforces_constraint();
    if !is_current {
        return Err(format!("it awaits a rebuild with version {version:?} of its kind"));
    }
    Ok(implementation)
}
