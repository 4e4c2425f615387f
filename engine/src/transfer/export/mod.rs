//! Exports a collection, in depth-first order if it has a tree index, or a whole database.

mod csv;
mod documents;
mod dump;
mod index_definitions;
mod options;
mod writer;

pub use dump::export_dump;
pub use index_definitions::definitions;
pub use options::{Export, Pattern};
pub use writer::ExportReport;
