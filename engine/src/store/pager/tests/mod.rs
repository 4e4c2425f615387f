//! Unit tests of the pager, without the B+tree or the log.

mod frame_cache;
mod page_table;
mod page_writer;
