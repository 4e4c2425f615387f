//! The libFuzzer entry point of `cladedb_fuzz::import`.

#![no_main]

cladedb_fuzz::target!(import);
