//! The maintenance methods of [`Database`]: check, statistics, backup, compaction and salvage.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::time::Duration;

use cladedb_index::{DocRef, Result};
use cladedb_wal::PermissionLimit;

use crate::api::maintenance::{CheckReport, Stats, check_integrity, collect_stats};
use crate::store::FILE_NAMES;
use crate::write::compact_store;
use crate::{Database, Options, Snapshot};

impl Database {
    /// The file names that a database reserves in its directory: the unfinished data file of a
    /// creation, backup or compaction, then the data file, the log and the lock file.
    pub const FILE_NAMES: [&str; 4] = FILE_NAMES;

    /// Verifies every page and document, and compares every index with the documents. It reads a
    /// snapshot, so writes go on meanwhile.
    ///
    /// ```
    /// let db = cladedb::Database::temporary()?;
    /// assert!(db.check()?.is_ok());
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn check(&self) -> Result<CheckReport> {
        check_integrity(self.store())
    }

    /// Measures the database, each collection and each index. It visits every page in use.
    pub fn stats(&self) -> Result<Stats> {
        collect_stats(self.store())
    }

    /// Copies the database, as of its latest commit, into a directory that holds none. Writes go
    /// on meanwhile. The copy is durable on return, and is no database until it is complete.
    /// Its permissions are no wider than those of this database.
    pub fn backup(&self, destination: impl AsRef<Path>) -> Result<()> {
        self.store().backup(destination.as_ref())
    }

    /// Creates the file `path` for an export, or fails if it exists. Its permissions are no wider
    /// than those of this database, nor of `replaced_file`, which it will be renamed over.
    pub fn create_export_file(
        &self,
        path: &Path,
        replaced_file: Option<&Metadata>,
    ) -> io::Result<File> {
        let [_, data_file_name, ..] = FILE_NAMES;
        let limit = PermissionLimit::from_source_file(&self.path().join(data_file_name));
        replaced_file.into_iter().fold(limit, PermissionLimit::intersect_with).create_file(path)
    }

    /// Returns the free space of the data file to the file system, while other threads and processes
    /// go on reading and writing. It moves pages from the end of the file, 16 MiB in each
    /// transaction, and needs no extra disk space. Unlike [`compact`](Self::compact), it neither
    /// reorders documents nor refills pages.
    ///
    /// Pages that an open snapshot or cursor can see stay in the file, and the truncation waits for
    /// the first checkpoint after such a snapshot is dropped.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let db = Database::temporary()?;
    /// let files = db.collection::<Document>("files");
    /// files.insert_one(doc! { "_id": 1, "text": "x".repeat(1 << 20) })?;
    /// files.delete(1)?;
    /// db.shrink()?;
    /// assert!(db.stats()?.file_bytes < 1 << 20);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn shrink(&self) -> Result<()> {
        self.store().shrink()
    }

    /// Rewrites the database at `path`, which must not be open for writing. That returns its free
    /// space, puts documents back in clustered or depth-first order, and rebuilds every index. An
    /// index whose kind `options` lacks is rebuilt when it is next opened with it.
    ///
    /// It needs room for a second copy. After a crash the database is the old one or the new one.
    ///
    /// ```
    /// use cladedb::{Database, Options};
    ///
    /// # let directory = tempfile::tempdir().unwrap();
    /// # let path = directory.path().join("shop.clade");
    /// Database::open(&path)?.close()?;
    /// Database::compact(&path, &Options::new())?;
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn compact(path: impl AsRef<Path>, options: &Options) -> Result<()> {
        let database = options.clone().create(false).expiry_interval(Duration::MAX).open(path)?;
        compact_store(database.store())
    }

    /// Rescues what can be read of a damaged collection, using no index. `visit` gets each intact
    /// document, and an error for each page or document that is lost; it stops the salvage by
    /// returning an error of its own. If the database does not open, use
    /// [`Options::open_for_salvage`].
    pub fn salvage(
        &self,
        collection: &str,
        mut visit: impl FnMut(Result<DocRef<'_>>) -> Result<()>,
    ) -> Result<()> {
        let inspection = self.store().inspect()?;
        let snapshot = Snapshot(inspection.snapshot.clone());
        let source = snapshot.source();
        let (entry, mut buffer) = (source.catalog.require(collection)?, Vec::new());
        self.store().log_damage().map_or(Ok(()), |damage| visit(Err(damage)))?;
        inspection.salvage(entry.documents, &mut |bytes| match bytes
            .and_then(|bytes| entry.context(source.storage).decode_stored(bytes))
        {
            Ok(document) => visit(DocRef::validate(document.expand_into(&mut buffer).as_bytes())),
            Err(error) => visit(Err(error)),
        })
    }
}
