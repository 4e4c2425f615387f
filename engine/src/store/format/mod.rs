//! The byte layouts of the data file. No module here knows of frames, versions or transactions.

pub(crate) mod array_directory;
pub mod codec;
pub(crate) mod durable_sequence;
pub(crate) mod meta;
pub(crate) mod node;
pub(crate) mod page;
