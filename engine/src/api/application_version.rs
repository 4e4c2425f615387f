//! The version number that an application keeps in the database for its own migrations.

use cladedb_index::Result;

use super::access::{ReadScope, WriteScope};
use crate::{Database, Snapshot, Transaction};

impl Database {
    /// Returns the number that [`Transaction::set_application_version`] last stored, or 0.
    pub fn get_application_version(&self) -> Result<u32> {
        self.snapshot().get_application_version()
    }
}

impl Snapshot {
    /// Returns the application version as of this snapshot.
    pub fn get_application_version(&self) -> Result<u32> {
        self.source().get_application_version()
    }
}

impl Transaction<'_> {
    /// Returns the application version, with the writes of this transaction.
    pub fn get_application_version(&self) -> Result<u32> {
        ReadScope::read(&self, |source| source.get_application_version())
    }

    /// Stores `version`, which commits or rolls back with the migration that it numbers.
    ///
    /// ```
    /// use cladedb::{Database, bson::Document, doc};
    ///
    /// let db = Database::temporary()?;
    /// db.transaction(|txn| {
    ///     if txn.get_application_version()? < 1 {
    ///         txn.collection::<Document>("users").create_index(doc! { "key": { "email": 1 } })?;
    ///         txn.set_application_version(1)?;
    ///     }
    ///     Ok(())
    /// })?;
    /// assert_eq!(db.get_application_version()?, 1);
    /// # Ok::<(), cladedb::Error>(())
    /// ```
    pub fn set_application_version(&self, version: u32) -> Result<()> {
        WriteScope::write(&self, |writer| writer.set_application_version(version))
    }
}
