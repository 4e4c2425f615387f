//! Writes a new data file, for a backup or a compaction.
//!
//! The file is built under a name that is no database, by one transaction that commits by
//! checkpoint, and gets its real name last. So a crash leaves the old state or the new one.

use std::path::Path;
use std::sync::Arc;

use cladedb_index::storage::{Entry, Storage, StorageMut, TableId};
use cladedb_index::{Direction, Error, Result};
use cladedb_wal::{Access, NamedFile};
use fixedbitset::FixedBitSet;

use crate::store::commit::limits::MemoryLimits;
use crate::store::commit::recovery;
use crate::store::error::StoreError;
use crate::store::format::meta::Superblock;
use crate::store::format::page::BODY;
use crate::store::handle::{Config, Durability, Store, StoreSnapshot, StoreTransaction};
use crate::store::pager::files;
use crate::store::pager::files::{DATA, LOG, StoreFiles};
use crate::store::table::TableRoot;
use crate::store::table::page_visitor::{PageContents, visit_pages};

const BATCH_BYTES: usize = 1 << 20;

impl Store {
    /// Copies the visible version to a new database in `directory`, while writes go on.
    pub fn backup(&self, directory: &Path) -> Result<()> {
        let (file_system, snapshot) = (&*self.config.file_system, self.snapshot());
        let superblock = Superblock::new(bson::Uuid::new().bytes());
        snapshot.tables()?;
        let source = snapshot.0.reader.files.data.path();
        let _locks = StoreFiles::lock_backup_directory(file_system, directory, source)?;
        let data =
            files::create_unfinished_database(file_system, directory, &superblock, Some(source))?;
        // The copy gets new checksums, which must not conceal corruption since a page's first use.
        snapshot.0.reader.page_table.forget_verified();
        self.write_data_file(data, directory, superblock, &snapshot, |mut copy| {
            (0..snapshot.0.tables.get_table_count() as TableId)
                .try_for_each(|id| copy.copy_table(&snapshot, id))?;
            copy.commit(Durability::Sync)
        })
    }

    /// Closes the store, and replaces its data file by one with the same tables, which `fill`
    /// fills and commits.
    pub fn rewrite(
        &self,
        fill: impl FnOnce(&StoreSnapshot, StoreTransaction<'_>) -> Result<()>,
    ) -> Result<()> {
        self.check_writable()?;
        self.close()?;
        let snapshot = self.snapshot();
        let mut superblock = Superblock::new(self.lock_writer()?.superblock.identity.uuid);
        superblock.log_generation.sequence = snapshot.0.sequence;
        superblock.reserved_page_sequence = snapshot.0.page_sequence;
        let (file_system, source) =
            (&*self.config.file_system, snapshot.0.reader.files.data.path());
        let data =
            files::create_data_file(file_system, &self.directory, &superblock, Some(source))?;
        let path = data.path().to_owned();
        self.write_data_file(data, &self.directory, superblock, &snapshot, |copy| {
            let result = file_system.copy_permissions(source, &path);
            result.map_err(|source| Error::Io { path, source })?;
            fill(&snapshot, copy)
        })
    }

    /// The log in `directory` must belong to `superblock`'s database, and have no records.
    fn write_data_file(
        &self,
        data: NamedFile,
        directory: &Path,
        superblock: Superblock,
        like: &StoreSnapshot,
        fill: impl FnOnce(StoreTransaction<'_>) -> Result<()>,
    ) -> Result<()> {
        let file_system = &*self.config.file_system;
        let unfinished = data.path().to_owned();
        let outcome = self.fill_data_file(data, directory, superblock, like, fill);
        if outcome.is_err() {
            // Only space is at stake, and the first error is the one to report.
            let _ = files::remove_unfinished_files(file_system, directory);
        }
        outcome?;
        Ok(files::rename(file_system, &unfinished, &directory.join(DATA))?)
    }

    fn fill_data_file(
        &self,
        data: NamedFile,
        directory: &Path,
        superblock: Superblock,
        like: &StoreSnapshot,
        fill: impl FnOnce(StoreTransaction<'_>) -> Result<()>,
    ) -> Result<()> {
        let log = NamedFile::open(&*self.config.file_system, directory.join(LOG), Access::Write);
        let files = Arc::new(StoreFiles::new(
            data,
            Some(Arc::new(log.map_err(StoreError::from)?)),
            Vec::new(),
        ));
        let mut state = recovery::at_checkpoint(
            &files,
            superblock,
            MemoryLimits::from_budget(self.config.memory_budget),
        )?;
        state.enable_writing()?;
        let copy =
            Self::from_state(state, directory, Config { read_only: false, ..self.config.clone() });
        let mut transaction = copy.begin()?;
        transaction.state.transaction.stop_logging();
        transaction.state.transaction.tables =
            like.0.tables.iter().map(TableRoot::emptied).collect();
        transaction.set_version_metadata(Arc::clone(like.get_version_metadata()));
        fill(transaction)
    }
}

impl StoreTransaction<'_> {
    /// Fills an empty table from the one with the same id in `source`, in full pages.
    pub fn copy_table(&mut self, source: &StoreSnapshot, id: TableId) -> Result<()> {
        match source.0.tables.get(id) {
            Some(TableRoot::Tree(_)) => self.copy_tree(source, id),
            Some(&table @ TableRoot::Array(array)) => Ok(visit_pages(
                &source.0.reader,
                table,
                &mut FixedBitSet::default(),
                &mut |visited| {
                    if let PageContents::Records(ordinal, page) = visited.contents? {
                        let (first, bytes) = array.page_span(ordinal);
                        self.patch(id, first, 0, &page[BODY..][..bytes])?;
                    }
                    Ok(())
                },
            )?),
            Some(TableRoot::Unused) => Ok(()),
            None => Err(Error::Inconsistent(format!("table {id} is missing"))),
        }
    }

    fn copy_tree(&mut self, source: &StoreSnapshot, id: TableId) -> Result<()> {
        let mut cursor = source.range(id, &[], None, Direction::Ascending)?;
        let (mut keys, mut spans) = (Vec::new(), Vec::new());
        loop {
            let mut bytes = 0;
            while bytes < BATCH_BYTES
                && let Some((key, value)) = cursor.next()?
            {
                spans.push((keys.len()..keys.len() + key.len(), value));
                keys.extend_from_slice(key);
                bytes += size_of::<Entry<'_, '_>>() + key.len() + value.len();
            }
            if spans.is_empty() {
                return Ok(());
            }
            let entries: Vec<_> = spans.drain(..).map(|(key, value)| (&keys[key], value)).collect();
            self.put_sorted(id, &entries)?;
            keys.clear();
        }
    }
}
