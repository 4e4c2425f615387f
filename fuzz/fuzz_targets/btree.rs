//! The libFuzzer entry point of `cladedb_fuzz::btree`.

#![no_main]

cladedb_fuzz::target!(btree);
