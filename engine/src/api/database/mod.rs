//! The open database, and the access that makes a snapshot or a transaction for each call.

mod catalog_loader;
mod expiry_worker;
mod maintenance;
mod read_scope;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use cladedb_index::{Error, Result};

use self::catalog_loader::make_catalog_loader;
use self::expiry_worker::ExpiryWorker;
use super::access::{Access, WriteAccess, WriteScope};
use crate::catalog::Catalog;
use crate::store::{Store, TemporaryDirectory};
use crate::write;
use crate::write::StatementContext;
use crate::{Collection, Durability, Options, Snapshot, Transaction};

/// An open database. Clones share it, and can be sent to other threads.
///
/// It closes when the last clone, and the last handle made from one, is dropped.
///
/// ```
/// use cladedb::{Database, bson::Document, doc};
///
/// let db = Database::temporary()?;
/// let books = db.collection::<Document>("books");
/// books.insert_one(doc! { "_id": 1, "title": "Emma" })?;
/// assert_eq!(books.count_documents(doc! { "title": "Emma" })?, 1);
/// # Ok::<(), cladedb::Error>(())
/// ```
#[derive(Clone)]
pub struct Database(Arc<DatabaseState>);

struct DatabaseState {
    /// Declared before the store, so that its thread has ended when the store closes.
    _expiry_worker: Arc<ExpiryWorker>,
    store: Arc<Store>,
    durability: Durability,
    /// Declared after the store, so that it is removed after the store has closed.
    _temporary: Option<TemporaryDirectory>,
}

impl Database {
    /// Opens or creates the database in the directory `path`, with the default [`Options`].
    ///
    /// # Errors
    ///
    /// [`Error::Locked`] if it is open for writing elsewhere.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    /// Whether the directory `path` holds a database.
    pub fn exists(path: impl AsRef<Path>) -> bool {
        Store::exists(path.as_ref())
    }

    /// An empty database for tests. It never syncs, and is deleted with its last handle.
    pub fn temporary() -> Result<Self> {
        Options::new().durability(Durability::Os).open_temporary()
    }

    pub(crate) fn open_with(
        path: &Path,
        options: &Options,
        temporary: Option<TemporaryDirectory>,
    ) -> Result<Self> {
        Self::from_store(Store::open(path, options.store_config())?, options, temporary)
    }

    pub(crate) fn from_store(
        store: Store,
        options: &Options,
        temporary: Option<TemporaryDirectory>,
    ) -> Result<Self> {
        let kinds = options.kinds.clone();
        let mut catalog = Catalog::load(&store.snapshot(), kinds, options.memory_budget)?;
        let store = Arc::new(store);
        let expiry_worker = ExpiryWorker::new(Arc::clone(&store), options.expiry_interval);
        catalog.spill_directory = store.directory().to_owned();
        catalog.expiry_listener = (!options.read_only).then(|| expiry_worker.make_listener());
        let catalog = Arc::new(catalog);
        store.initialize_version_metadata(catalog.clone());
        catalog.notify_expiry_listener();
        store
            .set_metadata_loader(make_catalog_loader(options.kinds.clone(), options.memory_budget));
        let durability = options.durability;
        let database = Self(Arc::new(DatabaseState {
            _expiry_worker: expiry_worker,
            store,
            durability,
            _temporary: temporary,
        }));
        if !options.read_only {
            database.restore_indexes();
        }
        Ok(database)
    }

    /// Updates indexes with a restored or changed implementation. One that fails stays unavailable,
    /// so that the database still opens and the index can be dropped.
    fn restore_indexes(&self) {
        for (collection, index) in write::indexes_to_restore(self.snapshot().source()) {
            if let Err(error) = self.write(|writer| writer.restore_index(&collection, &index)) {
                tracing::warn!(collection, index, %error, "the index could not be brought up to date");
            }
        }
    }

    /// The directory that holds the database.
    pub fn path(&self) -> &Path {
        self.0.store.directory()
    }

    /// A handle on a collection, whose every call is a snapshot or a transaction of its own. The
    /// collection is created by its first write, and until then reads as empty.
    pub fn collection<T>(&self, name: &str) -> Collection<T> {
        Collection::new(self.clone(), name)
    }

    /// The names of the collections, in order.
    pub fn list_collection_names(&self) -> Vec<String> {
        self.snapshot().list_collection_names()
    }

    /// The state after the latest commit. It never waits for a writer.
    ///
    /// On a read-only handle it first applies the commits of the writing process. If that fails,
    /// each read of the snapshot returns the error.
    #[inline]
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.0.store.snapshot())
    }

    /// Begins a write transaction, after waiting for any other to end.
    ///
    /// # Errors
    ///
    /// [`Error::NestedWrite`] if this thread has one open, and [`Error::ReadOnly`].
    pub fn begin(&self) -> Result<Transaction<'_>> {
        Ok(Transaction::new(self.writer()?, self.0.durability, self.path()))
    }

    /// As [`begin`](Self::begin), but waits for the writer lock for at most `timeout`. With
    /// [`Duration::ZERO`] it begins only if no other transaction is open.
    ///
    /// # Errors
    ///
    /// [`Error::WriterTimeout`] if `timeout` elapses, and the errors of [`begin`](Self::begin).
    pub fn begin_timeout(&self, timeout: Duration) -> Result<Transaction<'_>> {
        let writer = StatementContext::begin_timeout(self.store(), timeout)?;
        Ok(Transaction::new(writer, self.0.durability, self.path()))
    }

    /// Runs `body` in a transaction, which commits if it returns `Ok` and rolls back if it fails
    /// or panics. To return an error type of your own, use
    /// [`try_transaction`](Self::try_transaction).
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let db = Database::temporary()?;
    /// let accounts = db.collection::<Document>("accounts");
    /// accounts.insert_many([doc! { "_id": "a", "coins": 5 }, doc! { "_id": "b", "coins": 0 }])?;
    /// db.transaction(|txn| {
    ///     let accounts = accounts.with(txn);
    ///     accounts.update("a", doc! { "$inc": { "coins": -2 } })?;
    ///     accounts.update("b", doc! { "$inc": { "coins": 2 } })
    /// })?;
    /// assert_eq!(accounts.get("b")?, Some(doc! { "_id": "b", "coins": 2 }));
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn transaction<R>(&self, body: impl FnOnce(&Transaction<'_>) -> Result<R>) -> Result<R> {
        self.try_transaction(body)
    }

    /// As [`transaction`](Self::transaction), but `body` returns the caller's error type `E`.
    /// An error from beginning or committing is converted into `E`.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let db = Database::temporary()?;
    /// let result = db.try_transaction(|txn| -> Result<u32, Box<dyn std::error::Error>> {
    ///     txn.collection::<Document>("orders").insert_one(doc! { "item": "tea" })?;
    ///     Ok("two".parse()?)
    /// });
    /// assert!(result.unwrap_err().is::<std::num::ParseIntError>());
    /// assert!(db.list_collection_names().is_empty());
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn try_transaction<R, E: From<Error>>(
        &self,
        body: impl FnOnce(&Transaction<'_>) -> Result<R, E>,
    ) -> Result<R, E> {
        let transaction = self.begin()?;
        let result = body(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    /// Writes every commit into the main file and syncs it, which also makes durable the commits
    /// of [`Durability::Os`]. The database does so by itself as its log fills, and on closing.
    pub fn checkpoint(&self) -> Result<()> {
        self.0.store.checkpoint()
    }

    /// Checkpoints and stops all writing, and reports the errors that dropping cannot. The
    /// directory stays locked until the other handles and snapshots are dropped too.
    pub fn close(self) -> Result<()> {
        self.0.store.close()
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.0.store
    }

    #[inline]
    fn writer(&self) -> Result<StatementContext<'_>> {
        StatementContext::begin(self.store())
    }
}

impl Access for Database {}

impl WriteAccess for Database {}

impl WriteScope for Database {
    fn directory(&self) -> &Path {
        self.path()
    }

    #[inline]
    fn write<R>(
        &self,
        operation: impl FnOnce(&mut StatementContext<'_>) -> Result<R>,
    ) -> Result<R> {
        let mut writer = self.writer()?;
        let result = operation(&mut writer)?;
        writer.commit(self.0.durability)?;
        Ok(result)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Database").field("path", &self.path()).finish_non_exhaustive()
    }
}
