//! The libFuzzer entry point of `cladedb_fuzz::damage`.

#![no_main]

cladedb_fuzz::target!(damage);
