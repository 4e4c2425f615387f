//! Imports a file into a collection, in one transaction.
//!
//! `job` drives the stages: `input` decompresses and decodes the stream; `source` parses it into
//! documents; `field_mapper` converts their fields; `hierarchy_format` derives their parent
//! references; and a bulk load or an upsert stores them.

mod bson_dump;
mod csv;
mod dump_directory;
mod error;
mod field_checks;
mod field_mapper;
mod field_path;
mod format_detection;
mod hierarchy_format;
mod index_definitions;
mod input;
mod job;
mod json_stream;
mod line_buffer;
mod options;
mod outline;
mod producer_thread;
mod source;
mod target;
mod value_spool;

use cladedb_index::DocRef;

pub use index_definitions::read_definitions;
pub use job::ImportReport;
pub use options::{Apostrophes, EmptyLevels, Import, MissingParents, TotalsRow};

use crate::Result;

/// Receives each document of an import, with the number of its first line.
type DocumentSink<'a> = &'a mut dyn FnMut(u64, DocRef<'_>) -> Result<()>;
