//! Pages in memory and in the file: resolution, allocation, copy-on-write and write-back.

pub(crate) mod checkpoint_pin;
pub(crate) mod files;
pub(crate) mod flush;
pub(crate) mod frame_cache;
pub(crate) mod free_list;
pub(crate) mod mapped_header;
pub(crate) mod memory;
pub(crate) mod ownership;
pub(crate) mod page_reader;
pub(crate) mod page_writer;
mod slabs;
#[cfg(test)]
mod tests;
