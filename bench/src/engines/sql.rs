//! SQLite as an expert would run it: a write-ahead log, exclusive locking, a memory map, a 2 GB
//! cache, statements that are prepared once, and bulk loads without a journal.

use std::path::Path;

use anyhow::{Context, Result};
use rusqlite::types::FromSql;
use rusqlite::{CachedStatement, Connection, Params, Row, ToSql};

use crate::datasets::checksum::hit;

const ROWS_PER_INSERT: usize = 64;

/// Creates a database under `dir`, has `fill` load it in one transaction, and readies it for use.
pub fn create(dir: &Path, fill: impl FnOnce(&Connection) -> Result<()>) -> Result<Connection> {
    let connection = Connection::open(dir.join("sqlite.db"))?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch(
        "PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF;
         PRAGMA foreign_keys=OFF; PRAGMA temp_store=MEMORY; PRAGMA cache_size=-64000; BEGIN",
    )?;
    fill(&connection)?;
    connection.execute_batch(
        "COMMIT; PRAGMA journal_mode=WAL; PRAGMA cache_size=-2000000; PRAGMA mmap_size=17179869184",
    )?;
    Ok(connection)
}

/// Copies the log into the database, and keeps the log's file for reuse.
pub fn checkpoint(connection: &Connection) -> Result<()> {
    Ok(connection.query_row("PRAGMA wal_checkpoint(RESTART)", [], |_| Ok(()))?)
}

/// Binds the columns of one row of a bulk insert.
pub type Bind<'a> = &'a mut dyn FnMut(&[&dyn ToSql]) -> rusqlite::Result<()>;

/// Inserts a row for each item, many to a statement.
pub fn insert_all<T>(
    connection: &Connection,
    table: &str,
    items: impl ExactSizeIterator<Item = T>,
    mut row: impl FnMut(T, Bind) -> rusqlite::Result<()>,
) -> Result<()> {
    let columns = connection.prepare(&format!("SELECT * FROM {table}"))?.column_count();
    let one = format!("({})", vec!["?"; columns].join(","));
    let mut items = items;
    for len in [ROWS_PER_INSERT, 1] {
        let text = format!("INSERT INTO {table} VALUES {}", vec![one.as_str(); len].join(","));
        let mut statement = connection.prepare(&text)?;
        while items.len() >= len {
            let mut slot = 0;
            for item in items.by_ref().take(len) {
                row(item, &mut |values| {
                    values.iter().try_for_each(|value| {
                        slot += 1;
                        statement.raw_bind_parameter(slot, value)
                    })
                })?;
            }
            statement.raw_execute()?;
        }
    }
    Ok(())
}

/// Runs statements, which it finds by the address of their text, so that nothing is hashed.
pub struct Sql<'c> {
    connection: &'c Connection,
    prepared: Vec<(&'static str, CachedStatement<'c>)>,
}

impl<'c> Sql<'c> {
    pub fn new(connection: &'c Connection) -> Self {
        Self { connection, prepared: Vec::new() }
    }

    #[inline]
    fn statement(&mut self, text: &'static str) -> Result<&mut CachedStatement<'c>> {
        let known = self.prepared.iter().position(|known| std::ptr::eq(known.0, text));
        let index = known.unwrap_or(self.prepared.len());
        if known.is_none() {
            self.prepared.push((text, self.connection.prepare_cached(text).context(text)?));
        }
        Ok(&mut self.prepared[index].1)
    }

    /// Returns the number of rows changed.
    pub fn execute(&mut self, text: &'static str, params: impl Params) -> Result<usize> {
        Ok(self.statement(text)?.execute(params)?)
    }

    /// Runs `work` in a transaction.
    pub fn transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.execute("BEGIN", [])?;
        let result = work(self)?;
        self.execute("COMMIT", [])?;
        Ok(result)
    }

    pub fn for_each(
        &mut self,
        text: &'static str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> rusqlite::Result<()>,
    ) -> Result<()> {
        let mut rows = self.statement(text)?.query(params)?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    /// The first column of the first row.
    pub fn value<T: FromSql>(&mut self, text: &'static str, params: impl Params) -> Result<T> {
        Ok(self.statement(text)?.query_row(params, |row| row.get(0))?)
    }

    pub fn number(&mut self, text: &'static str, params: impl Params) -> Result<u64> {
        Ok(self.value::<i64>(text, params)? as u64)
    }

    pub fn pair(&mut self, text: &'static str, params: impl Params) -> Result<(u32, u32)> {
        Ok(self.statement(text)?.query_row(params, |row| Ok((row.get(0)?, row.get(1)?)))?)
    }

    /// Streams the first column of each row, a document's size, to the application.
    pub fn hits(&mut self, text: &'static str, params: impl Params) -> Result<u64> {
        let mut answer = 0;
        self.for_each(text, params, |row| row.get(0).map(|size| answer += hit(size)))?;
        Ok(answer)
    }
}
