//! The libFuzzer entry point of `cladedb_fuzz::values`.

#![no_main]

cladedb_fuzz::target!(values);
