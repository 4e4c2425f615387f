//! Drives one index through its contract, in the order that the engine does.

use std::any::Any;

use bson::{Bson, Document, doc};
use serde::Serialize;

use super::tables::MemoryStorage;
use crate::contract::change::{Change, FollowUp};
use crate::contract::context::{IndexTableIds, ReadContext, WriteContext};
use crate::contract::definition::Definition;
use crate::contract::index::{Index, IndexKind};
use crate::contract::maintenance::{ChangeWriter, FollowUpTarget, MaintainedIndex, run_follow_ups};
use crate::document::borrowed::DocRef;
use crate::document::builder::DocBuilder;
use crate::document::owned::Value;
use crate::document::path::Path;
use crate::error::{Error, Result};
use crate::kinds::primary::PrimaryIndex;
use crate::storage::{Layout, RowId};

const TABLE_IDS: IndexTableIds =
    IndexTableIds { documents: 0, ids: 1, first_table: 3, shapes: None };

const PRIMARY_INDEX: MemoryIndex<'static> =
    MemoryIndex(&PrimaryIndex, IndexTableIds { first_table: TABLE_IDS.ids, ..TABLE_IDS });

/// A collection with one index, for tests. Every document needs an `_id`.
///
/// The writing methods admit and apply one change. End a statement with
/// [`follow_up`](Self::follow_up) and a transaction with [`finish`](Self::finish), or let
/// [`transaction`](Self::transaction) do both.
#[derive(derive_more::Debug)]
#[debug("MemoryCollection {{ .. }}")]
pub struct MemoryCollection {
    storage: MemoryStorage,
    index: Box<dyn Index>,
    index_name: String,
    write_count: u64,
    next_row: RowId,
    memory_budget: usize,
}

impl MemoryCollection {
    /// An empty collection.
    ///
    /// # Panics
    ///
    /// If the index fails to build over no documents.
    pub fn new(index: Box<dyn Index>) -> Self {
        let mut storage = MemoryStorage::new();
        storage.create_tables(&[Layout::Tree]);
        storage.create_tables(&PrimaryIndex::TABLES);
        storage.create_tables(&index.tables());
        let mut collection = Self {
            storage,
            index,
            index_name: "unnamed".into(),
            write_count: 0,
            next_row: 0,
            memory_budget: 256 << 20,
        };
        collection.rebuild().expect("an index builds over no documents");
        collection
    }

    /// An empty collection with an index of this kind, which is named after it.
    pub fn open(kind: &dyn IndexKind, definition: &Document) -> Result<Self> {
        let index = kind.open(&Definition::new(kind.name(), definition))?;
        Ok(Self { index_name: kind.name().into(), ..Self::new(index) })
    }

    /// Sets the budget that the index is told.
    pub fn set_memory_budget(&mut self, bytes: usize) {
        self.memory_budget = bytes;
    }

    /// The index.
    pub fn index(&self) -> &dyn Index {
        &*self.index
    }

    /// The index, if it has this type.
    pub fn index_as<T: Index>(&self) -> Option<&T> {
        (self.index() as &dyn Any).downcast_ref()
    }

    /// The tables: documents, the two of `_id_`, and then those of the index.
    pub fn storage(&self) -> &MemoryStorage {
        &self.storage
    }

    /// What the index is lent for reading.
    pub fn read(&self) -> ReadContext<'_> {
        ReadContext::new(&self.storage, TABLE_IDS)
    }

    /// What the index is lent for writing, with which a test can damage it.
    pub fn write(&mut self) -> WriteContext<'_> {
        WriteContext::new(&mut self.storage, TABLE_IDS, self.memory_budget)
    }

    /// The row of the document with this `_id`, or [`Error::NotFound`].
    pub fn row_of(&self, id: impl Serialize) -> Result<RowId> {
        let id = Value::from_serialize(&id)?;
        let row = self.read().row_of(id.as_ref())?;
        row.map_or_else(|| Err(Error::NotFound(Box::new(id.as_ref().to_bson()?))), Ok)
    }

    /// Every document, in row order.
    pub fn documents(&self) -> Result<Vec<Document>> {
        self.read().documents(0)?.map(|item| item?.1.to_document()).collect()
    }

    /// Adds a document, and returns its row.
    pub fn insert(&mut self, document: &Document) -> Result<RowId> {
        let row = self.row_for_new(document)?;
        self.write_row(row, Some(document), false).map(|()| row)
    }

    /// Overwrites the document that has the same `_id`, as a user's replacement does.
    pub fn replace(&mut self, document: &Document) -> Result<()> {
        self.write_row(self.row_of(id_of(document)?)?, Some(document), true)
    }

    /// Overwrites the document that has the same `_id`, as update operators do.
    pub fn update(&mut self, document: &Document) -> Result<()> {
        self.write_row(self.row_of(id_of(document)?)?, Some(document), false)
    }

    /// Removes the document with this `_id`.
    pub fn delete(&mut self, id: impl Serialize) -> Result<()> {
        self.write_row(self.row_of(id)?, None, false)
    }

    /// Ends a statement: makes the writes that the index asks for.
    ///
    /// # Errors
    ///
    /// [`Error::Inconsistent`] if the index asks only for writes that change nothing.
    pub fn follow_up(&mut self) -> Result<()> {
        run_follow_ups(&mut MemoryStatement(self))
    }

    /// Ends a statement and its transaction. An error rolls nothing back.
    pub fn finish(&mut self) -> Result<()> {
        self.follow_up()?;
        self.index.finish(&mut WriteContext::new(&mut self.storage, TABLE_IDS, self.memory_budget))
    }

    /// Runs `writes` and [`finish`](Self::finish), and undoes everything if either fails. It
    /// copies the collection first.
    pub fn transaction<T>(&mut self, writes: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.storage.clone();
        let outcome = writes(self).and_then(|value| self.finish().map(|()| value));
        if outcome.is_err() {
            self.storage = before;
        }
        outcome
    }

    /// Adds documents without telling the index, and then [rebuilds](Self::rebuild) it.
    pub fn load(&mut self, documents: impl IntoIterator<Item = Document>) -> Result<()> {
        for document in documents {
            let row = self.row_for_new(&document)?;
            let bytes = DocBuilder::encode(&document)?;
            let change = Change::new(row, None, Some(DocRef::validate(&bytes)?));
            ChangeWriter {
                storage: &mut self.storage,
                document_table: TABLE_IDS.documents,
                indexes: &[PRIMARY_INDEX],
                memory_budget: self.memory_budget,
                write_count: &mut self.write_count,
            }
            .write_change(&change)?;
        }
        self.rebuild()
    }

    /// Empties the index's tables, builds them in bulk, and ends the transaction.
    pub fn rebuild(&mut self) -> Result<()> {
        let mut context = WriteContext::new(&mut self.storage, TABLE_IDS, self.memory_budget);
        for table in 0..self.index.tables().len() {
            context.clear(table as u32)?;
        }
        self.index.build(&mut context)?;
        self.index.finish(&mut context)
    }

    /// The faults that the index finds in itself.
    pub fn verify(&self) -> Result<Vec<String>> {
        let mut faults = Vec::new();
        self.index.verify(self.read(), &mut |fault| faults.push(fault))?;
        Ok(faults)
    }

    fn row_for_new(&mut self, document: &Document) -> Result<RowId> {
        let id = id_of(document)?;
        if self.row_of(id).is_ok() {
            let key = Box::new(doc! {"_id": id}.into());
            return Err(Error::DuplicateKey { index: "_id_".into(), key });
        }
        self.next_row += 1;
        Ok(self.next_row - 1)
    }

    fn write_row(
        &mut self,
        row: RowId,
        new: Option<&Document>,
        is_replacement: bool,
    ) -> Result<()> {
        let old = self.read().try_document(row)?.map(|document| document.as_bytes().to_vec());
        let new = new.map(DocBuilder::encode).transpose()?;
        let change = Change {
            row,
            old: old.as_deref().map(DocRef::stored),
            new: new.as_deref().map(DocRef::validate).transpose()?,
            is_replacement,
        };
        ChangeWriter {
            storage: &mut self.storage,
            document_table: TABLE_IDS.documents,
            indexes: &[PRIMARY_INDEX, MemoryIndex(&*self.index, TABLE_IDS)],
            memory_budget: self.memory_budget,
            write_count: &mut self.write_count,
        }
        .write_change(&change)
    }
}

/// An index with its tables. It is never deferred.
struct MemoryIndex<'a>(&'a dyn Index, IndexTableIds);

impl MaintainedIndex<MemoryStorage> for MemoryIndex<'_> {
    fn get_implementation(&self) -> Option<&dyn Index> {
        Some(self.0)
    }

    fn get_table_ids(&self) -> IndexTableIds {
        self.1
    }
}

/// Keeps the methods of [`FollowUpTarget`] out of the public API of [`MemoryCollection`].
struct MemoryStatement<'a>(&'a mut MemoryCollection);

impl FollowUpTarget for MemoryStatement<'_> {
    fn get_write_count(&self) -> u64 {
        self.0.write_count
    }

    fn get_index_count(&self) -> usize {
        1
    }

    fn get_index_name(&self, _position: usize) -> &str {
        &self.0.index_name
    }

    fn get_follow_ups(&self, _position: usize) -> Result<Vec<FollowUp>> {
        self.0.index.follow_ups(self.0.read())
    }

    fn contains_row(&self, row: RowId) -> Result<bool> {
        Ok(self.0.read().try_document(row)?.is_some())
    }

    fn delete_row(&mut self, row: RowId) -> Result<()> {
        self.0.write_row(row, None, false)
    }

    fn set_field(&mut self, row: RowId, path: &Path, value: &Bson) -> Result<()> {
        let old = self.0.read().document(row)?;
        let new = with_field(old.to_document()?, path.as_str(), value.clone())?;
        if DocBuilder::encode(&new)? == old.as_bytes() {
            return Ok(());
        }
        self.0.write_row(row, Some(&new), false)
    }
}

fn no_id() -> Error {
    Error::InvalidDocument("it has no _id".into())
}

fn id_of(document: &Document) -> Result<&Bson> {
    document.get("_id").ok_or_else(no_id)
}

fn with_field(mut document: Document, path: &str, value: Bson) -> Result<Document> {
    let mut names = path.split('.');
    let last = names.next_back().unwrap_or(path);
    let mut inner = &mut document;
    for name in names {
        let field = inner.entry(name.to_owned()).or_insert_with(|| Document::new().into());
        inner = field
            .as_document_mut()
            .ok_or_else(|| Error::InvalidDocument(format!("{name} in {path} is no document")))?;
    }
    inner.insert(last, value);
    Ok(document)
}
