//! The log file: its format, its reader and its writer.

pub(crate) mod format;
pub(crate) mod reader;
pub(crate) mod writer;
