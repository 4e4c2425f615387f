//! The libFuzzer entry point of `cladedb_fuzz::plans`.

#![no_main]

cladedb_fuzz::target!(plans);
