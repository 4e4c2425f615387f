//! The store: numbered tables of bytes in copy-on-write pages, behind a write-ahead log.
//!
//! There is one writer and any number of snapshot readers, and neither waits for the other.
//! Commits become visible in order, each once it is as durable as it asked to be. The first
//! failure of a write or a sync stops all writing until the store is opened again.
//!
//! Each layer imports only those after it: `maintenance`, `handle`, `commit`, `table`, `btree` and
//! `array`, `pager`, `format`. The remaining modules are leaves that any layer may use.

mod array;
pub mod background_writer;
mod btree;
mod commit;
mod error;
mod format;
mod handle;
mod maintenance;
mod page_size;
mod pager;
mod prefetch;
mod table;
mod temporary_directory;
#[cfg(test)]
mod tests;

pub use self::commit::manifest::CATALOG;
pub use self::format::codec;
pub use self::handle::{
    Config, Durability, MetadataLoader, Store, StoreSnapshot, StoreTransaction,
};
pub use self::pager::files::FILE_NAMES;
pub use self::pager::memory::MappedTempFile;
pub use self::temporary_directory::TemporaryDirectory;
