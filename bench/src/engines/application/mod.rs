//! The engines of the application rows, behind one interface.

mod clade;
mod sqlite;

use std::path::Path;

use anyhow::Result;

use self::clade::CladeBackend;
use self::sqlite::SqliteBackend;
use crate::harness::runner::Candidate;
use crate::workload::application::{Request, Response};

/// An application's storage layer.
pub trait Backend {
    fn execute_request(&self, request: &Request) -> Result<Response>;

    /// Does the work that commits have deferred. The caller then syncs the files.
    fn write_checkpoint(&self) -> Result<()>;

    fn close_database(self: Box<Self>) -> Result<()>;
}

/// Creates an empty database, with its indexes, in a directory.
type CreateBackend = fn(&Path) -> Result<Box<dyn Backend>>;

/// Every engine and schema, with those of one engine adjacent.
pub const BACKENDS: [(Candidate, CreateBackend); 3] = [
    (Candidate { engine: "cladedb", schema: "tree" }, CladeBackend::create_database),
    (Candidate { engine: "sqlite", schema: "rowid" }, |directory| {
        SqliteBackend::create_database(directory, "")
    }),
    (Candidate { engine: "sqlite", schema: "without-rowid" }, |directory| {
        SqliteBackend::create_database(directory, "WITHOUT ROWID")
    }),
];
